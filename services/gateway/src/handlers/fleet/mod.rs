//! The fleet as the caller may see it: filtered, counted, sorted and paged here, so that a page costs a browser the
//! same in any fleet.

mod applications;
mod groups;
mod members;

use std::sync::Arc;

use serde_json::Value;

use self::members::{Member, members};
use super::{flux::Visible, polling};
use crate::{
    call::{Call, Stream},
    error::{Error, Result},
};

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE_SIZE: usize = 500;

pub async fn get(call: Call) -> Result<Value> {
    super::lists::version(&call).await?;
    let sets = if call.text("view") == "sets" { super::sets::all(&call).await? } else { Arc::default() };
    let snapshot = call.api.foreign.snapshot().await;
    let work = tokio::task::spawn_blocking(move || {
        let mut entries = call.api.applications.page(&[], "", usize::MAX, |_| true);
        entries.retain(|entry| call.may_get(entry));
        let hub = Visible { call: &call, snapshot: &snapshot };
        let members = members(&hub, &entries);
        match call.text("view") {
            "" | "applications" => applications::view(&call, members),
            "sources" => groups::sources(&call, &members),
            "projects" => groups::projects(&call, &members),
            "sets" => groups::sets(&call, &members, &sets),
            "clusters" => groups::clusters(&call, &members),
            other => {
                Err(Error::invalid(format!("view is {other:?}: use applications, sources, projects, sets or clusters")))
            }
        }
    });
    work.await?
}

pub async fn watch(call: Call) -> Result<Stream> {
    polling::watch(call, get).await
}

pub fn page<'a, T>(call: &Call, all: &'a [T]) -> Result<&'a [T]> {
    let read =
        |field| usize::try_from(call.number(field)).map_err(|_| Error::invalid(format!("{field} cannot be negative")));
    let limit = match read("limit")? {
        0 => DEFAULT_PAGE,
        limit @ ..=MAX_PAGE_SIZE => limit,
        _ => return Err(Error::invalid(format!("limit is at most {MAX_PAGE_SIZE}: use offset for the rest"))),
    };
    let rest = all.get(read("offset")?..).unwrap_or_default();
    Ok(&rest[..rest.len().min(limit)])
}

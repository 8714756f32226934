//! The fleet as the caller may see it: filtered, counted, sorted and paged here, so that a page costs a browser the
//! same in any fleet.

mod applications;
mod groups;
mod members;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use self::members::{Member, members};
pub use self::{applications::Fleet, groups::Groups};
use super::{flux::Visible, polling};
use crate::{
    call::Call,
    error::{Error, Result},
    reply::Stream,
    requests::swell::FleetQuery,
};

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE_SIZE: usize = 500;

/// This says how many rows have one value.
#[derive(Serialize, JsonSchema)]
pub struct Count {
    pub value: String,
    pub count: usize,
}

pub async fn get(call: Call, query: FleetQuery) -> Result<Value> {
    super::lists::version(&call).await?;
    let sets = if query.view == "sets" { super::sets::all(&call).await? } else { Arc::default() };
    let snapshot = call.api.foreign.snapshot().await;
    call.compute(move |call| {
        let mut entries = call.api.applications.page(&[], "", usize::MAX, |_| true);
        entries.retain(|entry| call.may_get(entry));
        let hub = Visible { call, snapshot: &snapshot };
        let members = members(&hub, &entries);
        let groups = match query.view.as_str() {
            "" | "applications" => return applications::view(&query, members),
            "sources" => groups::sources(call, &members),
            "projects" => groups::projects(call, &members),
            "sets" => groups::sets(call, &members, &sets),
            "clusters" => groups::clusters(call, &members),
            other => {
                let message = format!("view is {other:?}: use applications, sources, projects, sets or clusters");
                return Err(Error::invalid(message));
            }
        };
        Ok(json!(groups.show(&query)?))
    })
    .await
}

pub async fn watch(call: Call, query: FleetQuery) -> Result<Stream> {
    polling::watch(call, move |call| get(call, query.clone())).await
}

pub fn page<T>(all: &[T], offset: i64, limit: i64) -> Result<&[T]> {
    let read = |field: &str, number: i64| {
        usize::try_from(number).map_err(|_| Error::invalid(format!("{field} cannot be negative")))
    };
    let limit = match read("limit", limit)? {
        0 => DEFAULT_PAGE,
        limit @ ..=MAX_PAGE_SIZE => limit,
        _ => return Err(Error::invalid(format!("limit is at most {MAX_PAGE_SIZE}: use offset for the rest"))),
    };
    let rest = all.get(read("offset", offset)?..).unwrap_or_default();
    Ok(&rest[..rest.len().min(limit)])
}

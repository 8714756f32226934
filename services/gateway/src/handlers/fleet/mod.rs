//! The fleet as the caller may see it: filtered, counted, sorted and paged here, so that a page costs a browser the
//! same in any fleet.

mod applications;
mod groups;

use std::{
    borrow::Cow,
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::{
    cache::Entry,
    call::{Call, Stream},
    error::{Error, Result},
    row::Row,
};

const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 500;
/// Shards, sets and the age of a wait change with no Application changing.
const POLL: Duration = Duration::from_secs(3);
const LEAST_PAUSE: Duration = Duration::from_millis(200);

/// An Application that the caller may get.
struct Member<'a> {
    entry: &'a Entry,
    row: Cow<'a, Row>,
    /// The name of its cluster, however its destination gives it.
    cluster: &'a str,
}

pub async fn get(call: Call) -> Result<Value> {
    super::lists::version(&call).await?;
    let sets = if call.text("view") == "sets" { super::sets::all(&call).await? } else { Arc::default() };
    let work = tokio::task::spawn_blocking(move || {
        let mut entries = call.api.applications.page(&[], "", usize::MAX, |_| true);
        entries.retain(|entry| call.may_get(entry));
        let members = members(&call, &entries);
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
    let events = call.api.applications.subscribe();
    let first = get(call.clone()).await?;
    let later = stream::try_unfold(
        (call, events, first.clone(), LEAST_PAUSE),
        |(mut call, mut events, last, mut pause)| async move {
            loop {
                tokio::time::sleep(pause).await;
                let _ = tokio::time::timeout(POLL, events.recv()).await;
                (events, call.world) = (events.resubscribe(), call.api.world()?);
                let started = Instant::now();
                let next = get(call.clone()).await?;
                pause = LEAST_PAUSE.max(started.elapsed() * 20);
                if next != last {
                    return Ok(Some((next.clone(), (call, events, next, pause))));
                }
            }
        },
    );
    Ok(stream::iter([Ok(first)]).chain(later).boxed())
}

fn members<'a>(call: &'a Call, entries: &'a [Arc<Entry>]) -> Vec<Member<'a>> {
    let mut names = HashMap::new();
    let member = |entry: &'a Arc<Entry>| {
        let Row { server, cluster_name, .. } = &entry.row;
        let cluster = *names.entry((server, cluster_name)).or_insert_with(|| {
            match call.world.clusters.resolve(server, cluster_name) {
                Ok(cluster) if cluster.name.is_empty() => cluster.server.as_str(),
                Ok(cluster) => &cluster.name,
                Err(_) if server.is_empty() => cluster_name,
                Err(_) => server,
            }
        });
        let row = if entry.row.ages() { Cow::Owned(Row::of(&entry.object())) } else { Cow::Borrowed(&entry.row) };
        Member { entry, row, cluster }
    };
    entries.iter().map(member).collect()
}

fn page<'a, T>(call: &Call, all: &'a [T]) -> Result<&'a [T]> {
    let read =
        |field| usize::try_from(call.number(field)).map_err(|_| Error::invalid(format!("{field} cannot be negative")));
    let limit = match read("limit")? {
        0 => DEFAULT_PAGE,
        limit @ ..=LARGEST_PAGE => limit,
        _ => return Err(Error::invalid(format!("limit is at most {LARGEST_PAGE}: use offset for the rest"))),
    };
    let rest = all.get(read("offset")?..).unwrap_or_default();
    Ok(&rest[..rest.len().min(limit)])
}

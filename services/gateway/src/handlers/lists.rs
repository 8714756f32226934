//! Lists and streams of Applications, from the cache alone.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::json;
use swell_policy::{Selector, normalize_url};
use tokio::sync::broadcast::error::RecvError;

use crate::{
    WATCH_TIMEOUT,
    cache::{Entry, Event, Term},
    call::Call,
    error::{Error, Result},
    masking::Answer,
    reply::Reply,
    requests::application::Query,
};

/// A list is masked and encoded a page of about this size at a time, so that other clients get their turns.
const PAGE_BYTES: usize = 64 << 10;

struct Filter {
    /// An Application must have one term of each.
    choices: Vec<Vec<Term>>,
    selector: Selector,
    search: String,
}

impl Filter {
    fn read(call: &Call, query: &Query) -> Result<Self> {
        let selector = Selector::parse(&query.selector).map_err(Error::invalid)?;
        let (namespace, name) = query.name.split_once('/').unwrap_or((&query.app_namespace, &query.name));
        let namespace = if namespace.is_empty() && !name.is_empty() { &call.world.namespace } else { namespace };
        let terms = |texts: &[String], term: fn(String) -> Term| {
            texts.iter().filter(|text| !text.is_empty()).cloned().map(term).collect::<Vec<_>>()
        };
        let mut choices = vec![
            terms(&[name.into()], Term::Name),
            terms(&[namespace.into()], Term::Namespace),
            terms(&[&query.projects[..], &query.project].concat(), Term::Project),
            terms(&[normalize_url(&query.repo)], Term::Repository),
            terms(&query.health, Term::Health),
            terms(&query.sync, Term::Sync),
        ];
        choices.extend(selector.0.iter().filter(|wanted| !wanted.negated).map(|wanted| match &wanted.values {
            Some(values) => values.iter().map(|value| Term::Label(wanted.key.clone(), value.clone())).collect(),
            None => vec![Term::HasLabel(wanted.key.clone())],
        }));
        choices.retain(|terms| !terms.is_empty());
        Ok(Self { choices, selector, search: query.search.to_lowercase() })
    }

    fn keeps(&self, call: &Call, entry: &Entry) -> bool {
        self.choices.iter().all(|terms| terms.iter().any(|term| entry.terms.contains(term)))
            && entry.name.contains(&self.search)
            && self.selector.matches(&entry.labels)
            && call.may_get(entry)
    }

    fn page(&self, call: &Call, after: &str, limit: usize) -> Vec<Arc<Entry>> {
        call.api.applications.page(&self.choices, after, limit, |entry| self.keeps(call, entry))
    }
}

pub async fn version(call: &Call) -> Result<u64> {
    let listed = tokio::time::timeout(WATCH_TIMEOUT, call.api.applications.listed()).await;
    listed.map_err(|_| Error::unavailable("the gateway has not listed the Applications yet: see its log"))
}

pub async fn list(call: Call, query: Query) -> Result<Reply> {
    let (filter, version) = (Filter::read(&call, &query)?, version(&call).await?);
    let limit = match usize::try_from(query.limit).map_err(|_| Error::invalid("limit cannot be negative"))? {
        0 => usize::MAX - 1,
        limit => limit,
    };
    call.compute(move |call| {
        let mut entries = filter.page(call, &query.r#continue, limit + 1);
        let mut metadata = json!({"resourceVersion": version.to_string()});
        if entries.len() > limit {
            entries.pop();
            metadata["continue"] = entries.last().map(|last| &*last.key).into();
        }
        Ok(Reply::List { metadata, pages: pages(entries, query.fields.into()) })
    })
    .await
}

fn pages(entries: Vec<Arc<Entry>>, fields: Arc<str>) -> Vec<Answer> {
    let (mut pages, mut page, mut bytes) = (Vec::new(), Vec::new(), 0);
    for entry in entries {
        bytes += entry.size();
        page.push(entry);
        if bytes >= PAGE_BYTES {
            pages.push(Answer::Page(std::mem::take(&mut page), fields.clone()));
            bytes = 0;
        }
    }
    if !page.is_empty() {
        pages.push(Answer::Page(page, fields));
    }
    pages
}

/// Sends what has changed since `resourceVersion`, or everything, and then each change.
pub async fn watch(mut call: Call, query: Query) -> Result<Reply> {
    let filter = Filter::read(&call, &query)?;
    version(&call).await?;
    let changes = call.api.applications.subscribe();
    let since: u64 = query.resource_version.parse().unwrap_or_default();
    let find = move |call: &Call| {
        let mut present = filter.page(call, "", usize::MAX);
        present.retain(|entry| entry.version >= since);
        Ok((present, filter))
    };
    let (present, filter) = call.compute(find).await?;
    let present = present.into_iter().map(|entry| Ok(Event { kind: "ADDED", entry }));
    let changes = stream::unfold(changes, |mut changes| async {
        match changes.recv().await {
            Ok(event) => Some((Ok(event), changes)),
            Err(RecvError::Lagged(_)) => {
                Some((Err(Error::unavailable("the stream fell behind: connect again")), changes))
            }
            Err(RecvError::Closed) => None,
        }
    });
    let fields: Arc<str> = query.fields.into();
    let events = stream::iter(present).chain(changes).filter_map(move |event| {
        let mut show = |event: Event| {
            // The policy may have changed since the stream began.
            call.world = call.api.world().ok()?;
            let is_shown = event.entry.version >= since && filter.keeps(&call, &event.entry);
            is_shown.then(|| Answer::Event(event, fields.clone()))
        };
        std::future::ready(event.map(&mut show).transpose())
    });
    Ok(Reply::Stream(events.boxed()))
}

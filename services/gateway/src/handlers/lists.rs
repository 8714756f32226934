//! Lists and streams of Applications, from the cache alone.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use swell_policy::Selector;
use swell_policy::normalize_url;
use tokio::sync::broadcast::error::RecvError;

use crate::{
    WATCH_TIMEOUT,
    cache::{Entry, Event, Term},
    call::{Call, Stream},
    error::{Error, Result},
};

struct Filter {
    /// An Application must have one term of each.
    choices: Vec<Vec<Term>>,
    selector: Selector,
    search: String,
}

impl Filter {
    fn read(call: &Call) -> Result<Self> {
        let selector = Selector::parse(call.text("selector")).map_err(Error::invalid)?;
        let (namespace, name) =
            call.text("name").split_once('/').unwrap_or((call.text("appNamespace"), call.text("name")));
        let namespace = if namespace.is_empty() && !name.is_empty() { &call.world.namespace } else { namespace };
        let terms = |texts: Vec<&str>, term: fn(String) -> Term| {
            texts.into_iter().filter(|text| !text.is_empty()).map(|text| term(text.into())).collect::<Vec<_>>()
        };
        let mut choices = vec![
            terms(vec![name], Term::Name),
            terms(vec![namespace], Term::Namespace),
            terms([call.texts("projects"), call.texts("project")].concat(), Term::Project),
            terms(vec![&normalize_url(call.text("repo"))], Term::Repository),
            terms(call.texts("health"), Term::Health),
            terms(call.texts("sync"), Term::Sync),
        ];
        choices.extend(selector.0.iter().filter(|wanted| !wanted.negated).map(|wanted| match &wanted.values {
            Some(values) => values.iter().map(|value| Term::Label(wanted.key.clone(), value.clone())).collect(),
            None => vec![Term::HasLabel(wanted.key.clone())],
        }));
        choices.retain(|terms| !terms.is_empty());
        Ok(Self { choices, selector, search: call.text("search").to_lowercase() })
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

pub async fn list(call: Call) -> Result<Value> {
    let (filter, version) = (Filter::read(&call)?, version(&call).await?);
    let limit = match usize::try_from(call.number("limit")).map_err(|_| Error::invalid("limit cannot be negative"))? {
        0 => usize::MAX - 1,
        limit => limit,
    };
    let mut entries = filter.page(&call, call.text("continue"), limit + 1);
    let mut list = json!({"metadata": {"resourceVersion": version.to_string()}});
    if entries.len() > limit {
        entries.pop();
        list["metadata"]["continue"] = entries.last().map(|last| &*last.key).into();
    }
    list["items"] = entries.iter().map(|entry| entry.object()).collect();
    Ok(list)
}

/// Keeps the paths in `fields`, such as `items.metadata.name,items.spec`; or after a leading `-`, drops them.
pub fn narrow(mut app: Value, fields: &str, prefix: &str) -> Value {
    if fields.is_empty() {
        return app;
    }
    let mut kept = json!({});
    for path in fields.trim_start_matches('-').split(',').filter_map(|path| path.strip_prefix(prefix)) {
        let (parents, last) = path.rsplit_once('.').unwrap_or(("", path));
        let parents = || parents.split('.').filter(|part| !part.is_empty());
        let parent = parents().try_fold(&mut app, |value, part| value.get_mut(part));
        if let Some(value) = parent.and_then(Value::as_object_mut).and_then(|parent| parent.remove(last)) {
            parents().fold(&mut kept, |value, part| &mut value[part])[last] = value;
        }
    }
    if fields.starts_with('-') { app } else { kept }
}

/// First what has changed since `resourceVersion`, or everything; then each change.
pub async fn watch(call: Call) -> Result<Stream> {
    let filter = Filter::read(&call)?;
    version(&call).await?;
    let changes = call.api.applications.subscribe();
    let since: u64 = call.text("resourceVersion").parse().unwrap_or_default();
    let present = filter.page(&call, "", usize::MAX).into_iter().map(|entry| Ok(Event { kind: "ADDED", entry }));
    let changes = stream::unfold(changes, |mut changes| async {
        match changes.recv().await {
            Ok(event) => Some((Ok(event), changes)),
            Err(RecvError::Lagged(_)) => {
                Some((Err(Error::unavailable("the stream fell behind: connect again")), changes))
            }
            Err(RecvError::Closed) => None,
        }
    });
    let mut call = call;
    let events = stream::iter(present).chain(changes).filter_map(move |event| {
        let mut show = |Event { kind, entry }| {
            // The policy may have changed since the stream began.
            call.world = call.api.world().ok()?;
            (entry.version >= since && filter.keeps(&call, &entry))
                .then(|| json!({"type": kind, "application": entry.object()}))
        };
        std::future::ready(event.map(&mut show).transpose())
    });
    Ok(events.boxed())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_kept_or_dropped() {
        let app = json!({"metadata": {"name": "web", "uid": "1"}, "spec": {"project": "a"}});
        let kept = narrow(
            app.clone(),
            "metadata.resourceVersion,items.metadata.name,items.metadata.name.x,items.no.such",
            "items.",
        );
        assert_eq!(kept, json!({"metadata": {"name": "web"}}));
        assert_eq!(narrow(app, "-items.metadata", "items."), json!({"spec": {"project": "a"}}));
    }
}

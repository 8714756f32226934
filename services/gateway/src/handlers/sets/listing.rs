//! Lists and streams of sets, from one watch that starts with the first of them.

use std::{collections::HashMap, sync::Arc};

use futures::{StreamExt, stream};
use serde_json::Value;
use swell_cluster::{Change, Hub, Resource, Selection, Watched, loaded};
use swell_manifest::Object;
use swell_policy::Selector;
use tokio::sync::watch::{Sender, channel};

use super::{NAMESPACES, RESOURCE, holds_sets};
use crate::{
    WATCH_TIMEOUT,
    cache::labels_of,
    call::{Call, project_of_set},
    error::{Error, Result},
    hub::without_managed_fields,
    masking::Answer,
    reply::Reply,
    requests::applicationset::{ListQuery, WatchQuery},
    world::World,
};

/// In order of namespace and name.
type Sets = Vec<Value>;

/// Watches the whole cluster while the settings name other namespaces.
async fn follow(hub: Hub, mut world: Watched<World>, sender: Sender<Option<Arc<Sets>>>) {
    let is_wide = |world: &World| !world.parameter(NAMESPACES).is_empty();
    let start = |is_wide| {
        hub.watch(&Resource::application_sets(), Selection::in_namespace(if is_wide { "" } else { &hub.namespace }))
    };
    let mut was_wide = is_wide(&*loaded(&mut world).await);
    let mut store = start(was_wide).keeping(|set| Arc::new(without_managed_fields(set.clone())));
    loop {
        tokio::select! {
            Some(change) = store.next() => {
                if let Change::Failed(error) = change {
                    tracing::warn!(%error, "the gateway cannot watch ApplicationSets");
                }
                if let Some(listed) = store.listed() {
                    sender.send_replace(Some(Arc::new(listed.values().map(|set| Value::clone(set)).collect())));
                }
            }
            Ok(()) = world.changed() => {
                if is_wide(&*loaded(&mut world).await) != was_wide {
                    was_wide = !was_wide;
                    store.switch_to(start(was_wide));
                }
            }
            () = sender.closed() => return,
        }
    }
}

async fn watched(call: &Call) -> Watched<Sets> {
    let start = async || {
        let (sender, receiver) = channel(None);
        tokio::spawn(follow(call.api.hub.clone(), call.api.world.clone(), sender));
        receiver
    };
    call.api.sets.get_or_init(start).await.clone()
}

async fn first_listing(sets: &mut Watched<Sets>) -> Result<Arc<Sets>> {
    let listed = tokio::time::timeout(WATCH_TIMEOUT, loaded(sets)).await;
    listed.map_err(|_| Error::unavailable("the gateway cannot list ApplicationSets: see its log"))
}

fn may_get(call: &Call, set: &Value) -> bool {
    holds_sets(&call.world, set.namespace()) && call.may(RESOURCE, "get", &call.rbac_name_of_set(set))
}

/// Those that the caller may get.
pub async fn all(call: &Call) -> Result<Arc<Sets>> {
    let sets = first_listing(&mut watched(call).await).await?;
    call.compute(move |call| Ok(Arc::new(sets.iter().filter(|set| may_get(call, set)).cloned().collect()))).await
}

/// Waits until the watch shows a write, so that the writer's next list has it.
pub async fn settle(call: &Call, written: &Value, is_seen: impl Fn(Option<&Value>) -> bool) {
    let mut sets = watched(call).await;
    let is_it = |set: &&Value| set.uid() == written.uid();
    let seen = sets.wait_for(|sets| sets.as_ref().is_some_and(|sets| is_seen(sets.iter().find(is_it))));
    let _ = tokio::time::timeout(WATCH_TIMEOUT, seen).await;
}

/// An empty field keeps everything.
struct Filter {
    name: String,
    namespace: String,
    projects: Vec<String>,
    selector: Selector,
}

impl Filter {
    fn keeps(&self, call: &Call, set: &Value) -> bool {
        ["", set.name()].contains(&self.name.as_str())
            && ["", set.namespace()].contains(&self.namespace.as_str())
            && (self.projects.is_empty() || self.projects.iter().any(|project| project == project_of_set(set)))
            && self.selector.matches(&labels_of(set))
            && may_get(call, set)
    }
}

pub async fn list(call: Call, query: ListQuery) -> Result<Answer> {
    let selector = Selector::parse(&query.selector).map_err(Error::invalid)?;
    let filter = Filter { name: String::new(), namespace: query.appset_namespace, projects: query.projects, selector };
    let sets = first_listing(&mut watched(&call).await).await?;
    call.compute(move |call| {
        let mut kept: Vec<_> = sets.iter().filter(|set| filter.keeps(call, set)).cloned().collect();
        kept.sort_by(|one, other| one.name().cmp(other.name()));
        Ok(Answer::Sets(kept))
    })
    .await
}

/// What happened between two moments, as a watch's events. A burst of changes to one set collapses to its last.
fn changes<'a>(before: &'a [Value], after: &'a [Value]) -> Vec<(&'static str, &'a Value)> {
    let mut gone: HashMap<_, _> = before.iter().map(|set| (set.uid(), set)).collect();
    let mut changed = Vec::new();
    for set in after {
        match gone.remove(set.uid()) {
            None => changed.push(("ADDED", set)),
            Some(old) if old.resource_version() != set.resource_version() => changed.push(("MODIFIED", set)),
            Some(_) => {}
        }
    }
    // A set that was replaced goes before its namesake comes.
    gone.into_values().map(|set| ("DELETED", set)).chain(changed).collect()
}

/// Sends the sets that have changed since `resourceVersion`, or all, and then each change.
pub async fn watch(call: Call, query: WatchQuery) -> Result<Reply> {
    let selector = Selector::parse(&query.selector).map_err(Error::invalid)?;
    let since: u64 = match query.resource_version.as_str() {
        "" => 0,
        version => version.parse().map_err(|_| Error::invalid("resourceVersion must be a number"))?,
    };
    let (namespace, name) = query.name.split_once('/').unwrap_or((&query.app_set_namespace, &query.name));
    let filter = Filter { name: name.into(), namespace: namespace.into(), projects: query.projects, selector };
    let mut sets = watched(&call).await;
    first_listing(&mut sets).await?;
    sets.mark_changed();
    let watcher = Watcher { call, filter: Arc::new(filter), since, sets, seen: Arc::default() };
    let batches = stream::unfold(watcher, |mut watcher| async move {
        watcher.sets.changed().await.ok()?;
        let events: Vec<_> = match watcher.events().await {
            Ok(events) => events.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        Some((stream::iter(events), watcher))
    });
    Ok(Reply::Stream(batches.flatten().boxed()))
}

/// The state of one stream.
struct Watcher {
    call: Call,
    filter: Arc<Filter>,
    since: u64,
    sets: Watched<Sets>,
    seen: Arc<Sets>,
}

impl Watcher {
    async fn events(&mut self) -> Result<Vec<Answer>> {
        let after = loaded(&mut self.sets).await;
        let before = std::mem::replace(&mut self.seen, after.clone());
        // The policy may have changed since the stream began.
        self.call.world = self.call.api.world()?;
        let (filter, since) = (self.filter.clone(), self.since);
        let find = move |call: &Call| {
            let mut events = changes(&before, &after);
            events
                .retain(|(kind, set)| (*kind == "DELETED" || set.version_number() >= since) && filter.keeps(call, set));
            Ok(events.into_iter().map(|(kind, set)| Answer::SetEvent(kind, set.clone())).collect::<Vec<_>>())
        };
        self.call.compute(find).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn two_moments_give_a_watchs_events() {
        let set = |uid: &str, version: &str| json!({"metadata": {"uid": uid, "resourceVersion": version}});
        let before = [set("same", "1"), set("changed", "2"), set("gone", "3")];
        let after = [set("same", "1"), set("changed", "4"), set("new", "5")];
        let events: Vec<_> = changes(&before, &after).into_iter().map(|(kind, set)| (kind, set.uid())).collect();
        assert_eq!(events, [("DELETED", "gone"), ("MODIFIED", "changed"), ("ADDED", "new")]);
    }
}

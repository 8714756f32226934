//! Every Application, kept by a watch and indexed, so that a page of a list costs the same in any fleet.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound,
    sync::Arc,
};

use futures::StreamExt;
use parking_lot::RwLock;
use serde_json::Value;
use swell_api::names;
use swell_cluster::{Change, Data, Hub, Resource, Selection, Watched, loaded};
use swell_manifest::Object;
use swell_policy::normalize_url;
use tokio::sync::{broadcast, watch};

use crate::{hub::without_managed_fields, row::Row, world::World};

/// A stream that falls this far behind is ended, and its client starts again.
const BACKLOG: usize = 4096;

/// An Application as text, which is a tenth of its size as a tree, and what lists ask about it.
pub struct Entry {
    /// `name/namespace`: the order of lists.
    pub key: Arc<str>,
    pub name: String,
    pub namespace: String,
    pub project: String,
    pub version: u64,
    pub labels: Data,
    /// Its annotation [`names::COMPILED_FROM`].
    pub compiled_from: Option<String>,
    pub terms: Vec<Term>,
    pub row: Row,
    json: Box<str>,
}

/// A term is one property by which Applications are indexed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Term {
    Name(String),
    Namespace(String),
    Project(String),
    Repository(String),
    Health(String),
    Sync(String),
    Label(String, String),
    HasLabel(String),
}

pub fn key_of(object: &Value) -> String {
    format!("{}/{}", object.name(), object.namespace())
}

pub fn project_of(app: &Value) -> &str {
    Some(app.str_at("/spec/project")).filter(|project| !project.is_empty()).unwrap_or("default")
}

pub fn labels_of(object: &Value) -> Data {
    serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default()
}

impl Entry {
    fn new(app: Value) -> Self {
        let labels = labels_of(&app);
        let mut terms = vec![
            Term::Name(app.name().into()),
            Term::Namespace(app.namespace().into()),
            Term::Project(project_of(&app).into()),
            Term::Health(app.str_at("/status/health/status").into()),
            Term::Sync(app.str_at("/status/sync/status").into()),
        ];
        let sources = app.list_at("/spec/sources").iter().chain(app.pointer("/spec/source"));
        let hydrated = ["drySource", "syncSource"].map(|source| &app["spec"]["sourceHydrator"][source]);
        let sources = sources.chain(hydrated.into_iter().filter(|source| source["repoURL"].is_string()));
        terms.extend(sources.map(|source| Term::Repository(normalize_url(source.str_at("/repoURL")))));
        terms.extend(
            labels
                .iter()
                .flat_map(|(key, value)| [Term::Label(key.clone(), value.clone()), Term::HasLabel(key.clone())]),
        );
        Self {
            key: key_of(&app).into(),
            name: app.name().into(),
            namespace: app.namespace().into(),
            project: project_of(&app).into(),
            version: app.version_number(),
            labels,
            compiled_from: app.annotation(names::COMPILED_FROM).map(String::from),
            terms,
            row: Row::of(&app),
            json: without_managed_fields(app).to_string().into(),
        }
    }

    /// The length of the Application as JSON, in bytes.
    pub fn size(&self) -> usize {
        self.json.len()
    }

    pub fn object(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }
}

/// An event says that one Application has changed.
#[derive(Clone)]
pub struct Event {
    /// ADDED, MODIFIED or DELETED.
    pub kind: &'static str,
    pub entry: Arc<Entry>,
}

/// Returns at the next event of the Application with this key, or once one may have been missed.
pub async fn next_change(events: &mut broadcast::Receiver<Event>, key: &str) {
    while events.recv().await.is_ok_and(|event| *event.entry.key != *key) {}
}

#[derive(Default)]
struct Index {
    entries: BTreeMap<Arc<str>, Arc<Entry>>,
    by_term: HashMap<Term, BTreeSet<Arc<str>>>,
}

impl Index {
    fn remove(&mut self, key: &str) -> Option<Arc<Entry>> {
        let entry = self.entries.remove(key)?;
        for term in &entry.terms {
            if self.by_term.get_mut(term).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.by_term.remove(term);
            }
        }
        Some(entry)
    }
}

/// The cache holds every Application, and announces each change.
pub struct Cache {
    index: RwLock<Index>,
    events: broadcast::Sender<Event>,
    /// The highest resourceVersion seen; none before the first listing.
    version: watch::Sender<Option<u64>>,
}

impl Default for Cache {
    fn default() -> Self {
        Self { index: RwLock::default(), events: broadcast::channel(BACKLOG).0, version: watch::channel(None).0 }
    }
}

impl Cache {
    pub async fn follow(&self, hub: &Hub, mut world: Watched<World>) {
        let is_wide = |world: &World| !world.application_namespaces.is_empty();
        let watch = |is_wide| {
            hub.watch(&Resource::applications(), Selection::in_namespace(if is_wide { "" } else { &hub.namespace }))
        };
        let mut was_wide = is_wide(&*loaded(&mut world).await);
        let mut applications = watch(was_wide);
        loop {
            tokio::select! {
                Some(change) = applications.next() => self.apply(change),
                Ok(()) = world.changed() => {
                    if is_wide(&*loaded(&mut world).await) != was_wide {
                        was_wide = !was_wide;
                        applications.switch_to(watch(was_wide));
                    }
                }
            }
        }
    }

    fn apply(&self, change: Change) {
        match change {
            Change::Listing => {}
            Change::Listed => {
                let highest = self.index.read().entries.values().map(|entry| entry.version).max();
                self.version.send_modify(|version| *version = (*version).max(highest).or(Some(0)));
            }
            Change::Put(app) => {
                let entry = Arc::new(Entry::new(app));
                let mut index = self.index.write();
                let before = index.remove(&entry.key);
                for term in &entry.terms {
                    index.by_term.entry(term.clone()).or_default().insert(entry.key.clone());
                }
                index.entries.insert(entry.key.clone(), entry.clone());
                drop(index);
                match before {
                    None => self.announce("ADDED", entry),
                    Some(before) if before.version != entry.version => self.announce("MODIFIED", entry),
                    Some(_) => {}
                }
            }
            Change::Deleted(app) => {
                let last_seen = self.index.write().remove(&key_of(&app));
                // A deletion that the watch missed comes without the Application's content.
                let entry = if app.resource_version().is_empty() { last_seen } else { Some(Arc::new(Entry::new(app))) };
                entry.into_iter().for_each(|entry| self.announce("DELETED", entry));
            }
            Change::Failed(error) => tracing::warn!(%error, "the gateway cannot watch Applications"),
        }
    }

    fn announce(&self, kind: &'static str, entry: Arc<Entry>) {
        self.version.send_modify(|version| *version = version.map(|version| version.max(entry.version)));
        let _ = self.events.send(Event { kind, entry });
    }

    /// Waits for the first listing, and returns the highest resourceVersion seen.
    pub async fn listed(&self) -> u64 {
        self.version.subscribe().wait_for(Option::is_some).await.ok().and_then(|version| *version).unwrap_or_default()
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Entry>> {
        self.index.read().entries.get(format!("{name}/{namespace}").as_str()).cloned()
    }

    /// Waits until `accept` likes the Application, or its absence.
    pub async fn wait(&self, key: &str, accept: impl Fn(Option<&Entry>) -> bool) -> Option<Arc<Entry>> {
        let mut events = self.subscribe();
        loop {
            let entry = self.index.read().entries.get(key).cloned();
            if accept(entry.as_deref()) {
                return entry;
            }
            next_change(&mut events, key).await;
        }
    }

    /// The first `limit` entries after the key `after` that `keep` accepts. It must accept only
    /// entries with a term of each of `choices`, so that only the rarest choice's entries need be read.
    pub fn page(
        &self,
        choices: &[Vec<Term>],
        after: &str,
        limit: usize,
        keep: impl Fn(&Entry) -> bool,
    ) -> Vec<Arc<Entry>> {
        let index = self.index.read();
        let range = (Bound::Excluded(after), Bound::Unbounded);
        let sets = |terms: &Vec<Term>| terms.iter().filter_map(|term| index.by_term.get(term)).collect::<Vec<_>>();
        let Some(rarest) =
            choices.iter().map(sets).min_by_key(|sets| sets.iter().map(|keys| keys.len()).sum::<usize>())
        else {
            return index
                .entries
                .range::<str, _>(range)
                .map(|(_, entry)| entry)
                .filter(|entry| keep(entry))
                .take(limit)
                .cloned()
                .collect();
        };
        let firsts = rarest.into_iter().flat_map(|keys| {
            keys.range::<str, _>(range).filter_map(|key| index.entries.get(key)).filter(|entry| keep(entry)).take(limit)
        });
        let merged: BTreeMap<_, _> = firsts.map(|entry| (&entry.key, entry)).collect();
        merged.into_values().take(limit).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::json;

    use super::*;

    fn app(number: usize, team: &str) -> Value {
        json!({"metadata": {"name": format!("app-{number:04}"), "namespace": "hub", "labels": {"team": team}}})
    }

    #[test]
    fn a_page_reads_only_its_own_entries_and_follows_changes() {
        let cache = Cache::default();
        for number in 0..1000 {
            cache.apply(Change::Put(app(number, &format!("t{}", number % 100))));
        }
        cache.apply(Change::Put(app(107, "moved")));
        cache.apply(Change::Deleted(app(108, "t8")));

        let teams = [
            vec![Term::Namespace("hub".into())],
            ["t7", "t8"].map(|team| Term::Label("team".into(), team.into())).into(),
        ];
        let read = Cell::new(0);
        let page = cache.page(&teams, "app-0007/hub", 3, |_| read.replace(read.get() + 1) < usize::MAX);
        assert_eq!(
            page.iter().map(|entry| entry.name.as_str()).collect::<Vec<_>>(),
            ["app-0008", "app-0207", "app-0208"]
        );
        assert_eq!(read.get(), 6);
    }
}

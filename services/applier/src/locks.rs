//! Settles which hub writes an Application's objects, where several with one `installationID` deploy to a cluster.
//!
//! They share one record in that cluster, which lists each hub's Applications beside the Lease by which it holds the
//! cluster. A hub's entry counts for as long as that Lease is renewed. A hub removes another's entry only on the version
//! of the record that it read before it found the Lease expired, and a shard rewrites its entry whenever it gets its
//! Lease back. So one of the two writes conflicts, and the loser sees the winner.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use parking_lot::Mutex;
use serde_json::{Value, json};
use swell_cluster::{Client, IN_CLUSTER};
use swell_manifest::{Digest, Object};

use crate::lease::Lease;

/// Each hub's entry is an annotation whose key starts with this.
const ENTRY_PREFIX: &str = "hubs.swell.cd/";
/// An Application is listed by so many digits of its name's digest. Annotations then have room for about 20,000.
const ID_DIGITS: usize = 12;
/// Above so many Applications, hubs that are gone are removed even if nobody wants theirs.
const CROWDED: usize = 10_000;

/// `Locks` holds the Applications that may be written while one Lease is held.
pub struct Locks {
    /// This hub's Lease, if it is in the cluster itself, where other hubs can read it.
    pub lease: Option<String>,
    /// It differs each time that the Lease is acquired, so that its first entry is a write.
    pub term: String,
    pub locked: Mutex<HashSet<String>>,
    /// Other hubs' Leases, by key.
    pub rivals: tokio::sync::Mutex<HashMap<String, Lease>>,
}

/// An `Entry` is one hub's part of the record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    /// Names the hub in messages.
    pub hub: String,
    pub term: String,
    pub applications: BTreeSet<String>,
}

/// The `Record` holds the entries, by the key of each hub's Lease.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record(pub BTreeMap<String, Entry>);

pub fn id_of(text: &str) -> String {
    format!("{:.ID_DIGITS$}", Digest::of_bytes(text).to_string())
}

impl Record {
    pub fn read(object: &Value) -> Self {
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        let entries = annotations.filter(|(key, _)| key.starts_with(ENTRY_PREFIX)).filter_map(|(_, text)| {
            let entry: Value = serde_json::from_str(text.as_str()?).ok()?;
            let ids = entry.str_at("/applications").as_bytes().chunks(ID_DIGITS);
            let applications = ids.map(|id| String::from_utf8_lossy(id).into_owned()).collect();
            let [lease, hub, term] = ["/lease", "/hub", "/term"].map(|field| entry.str_at(field).to_owned());
            Some((lease, Entry { hub, term, applications }))
        });
        Self(entries.collect())
    }

    pub fn annotations(&self) -> Value {
        let annotation = |(lease, Entry { hub, term, applications }): (&String, &Entry)| {
            let ids: String = applications.iter().map(String::as_str).collect();
            let entry = json!({"lease": lease, "hub": hub, "term": term, "applications": ids});
            (format!("{ENTRY_PREFIX}{}", id_of(lease)), entry.to_string())
        };
        self.0.iter().map(annotation).collect()
    }

    /// The Leases of the other hubs that must be looked at.
    pub fn rivals(&self, own: &str, wanted: &BTreeSet<String>) -> Vec<String> {
        let is_crowded = self.0.values().map(|entry| entry.applications.len()).sum::<usize>() > CROWDED;
        let others = self.0.iter().filter(|(lease, _)| *lease != own);
        let rivals = others.filter(|(_, entry)| is_crowded || !entry.applications.is_disjoint(wanted));
        rivals.map(|(lease, _)| lease.clone()).collect()
    }

    /// Makes `wanted` this hub's entry, without what others have. Returns the Lease of whoever has each of those.
    pub fn lock(&mut self, own: &str, mut wanted: Entry) -> HashMap<String, String> {
        self.0.remove(own);
        let mut refused = HashMap::new();
        for (lease, entry) in &self.0 {
            refused.extend(entry.applications.intersection(&wanted.applications).map(|id| (id.clone(), lease.clone())));
        }
        wanted.applications.retain(|id| !refused.contains_key(id));
        if !wanted.applications.is_empty() {
            self.0.insert(own.to_owned(), wanted);
        }
        refused
    }
}

impl Locks {
    pub fn new(cluster: &str, lease: &Lease, client: &Client) -> Self {
        let is_shared = !client.is_read_only() && (cluster == IN_CLUSTER || lease.server() == client.server());
        Self {
            lease: is_shared.then(|| lease.key()),
            term: format!("{:016x}", rand::random::<u64>()),
            locked: Mutex::default(),
            rivals: tokio::sync::Mutex::default(),
        }
    }

    pub fn allows(&self, application: &str) -> bool {
        self.locked.lock().contains(application)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanting(names: &[&str]) -> Entry {
        Entry { applications: names.iter().map(|name| id_of(name)).collect(), ..Entry::default() }
    }

    #[test]
    fn the_first_hub_keeps_an_application_until_it_lets_go_and_the_rest_is_free() {
        let mut record = Record::default();
        assert!(record.lock("old/lease", wanting(&["shop", "blog"])).is_empty());
        assert_eq!(record.rivals("new/lease", &wanting(&["wiki"]).applications), [""; 0]);
        assert_eq!(record.rivals("new/lease", &wanting(&["shop"]).applications), ["old/lease"]);

        let refused = record.lock("new/lease", wanting(&["shop", "wiki"]));
        assert_eq!(refused, [(id_of("shop"), "old/lease".into())].into());
        assert_eq!(record.0["new/lease"], wanting(&["wiki"]));
        assert_eq!(Record::read(&json!({"metadata": {"annotations": record.annotations()}})), record);

        assert!(record.lock("old/lease", wanting(&["blog"])).is_empty());
        assert!(record.lock("new/lease", wanting(&["shop", "wiki"])).is_empty());
        assert_eq!(record.lock("old/lease", wanting(&["shop", "blog"])).len(), 1);
    }
}

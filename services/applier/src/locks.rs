//! Settles which hub writes an Application's objects, where several with one `installationID` deploy to a cluster.
//!
//! They share one record in that cluster, which lists each hub's Applications beside the Lease by which it holds the
//! cluster. A hub's entry counts for as long as that Lease is renewed. A hub removes another's entry only on the version
//! of the record that it read before it found the Lease expired, and a shard rewrites its entry whenever it gets its
//! Lease back. So one of the two writes conflicts, and the loser sees the winner.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use parking_lot::Mutex;
use serde_json::{Value, json};
use swell_cluster::{ApiError, Client, IN_CLUSTER, Resource};
use swell_manifest::{Digest, Object, ObjectKey};
use swell_proto::{LockAnswer, LockRequest, locks_server};
use tonic::{Request, Response, Status};

use crate::{
    held_lease::{Failure, Fenced, HeldLease, deposed},
    lease::{Lease, if_allowed},
    service::Service,
    write::HOUSEKEEPING,
};

const NAMESPACE: &str = "kube-system";
/// Each hub's entry is an annotation whose key starts with this.
const ENTRY_PREFIX: &str = "hubs.swell.cd/";
/// An Application is listed by so many digits of its name's digest. Annotations then have room for about 20,000.
const ID_DIGITS: usize = 12;
/// Above so many Applications, hubs that are gone are removed even if nobody wants theirs.
const CROWDED: usize = 10_000;
const MAX_ATTEMPTS: usize = 20;

/// The Applications that may be written while one Lease is held.
pub struct Locks {
    /// This hub's Lease, if it is in the cluster itself, where other hubs can read it.
    lease: Option<String>,
    /// It differs each time that the Lease is acquired, so that its first entry is a write.
    term: String,
    locked: Mutex<HashSet<String>>,
    /// Other hubs' Leases, by key.
    rivals: tokio::sync::Mutex<HashMap<String, Lease>>,
}

/// One hub's part of the record.
#[derive(Clone, Debug, Default, PartialEq)]
struct Entry {
    /// Names the hub in messages.
    hub: String,
    term: String,
    applications: BTreeSet<String>,
}

/// The entries, by the key of each hub's Lease.
#[derive(Clone, Debug, Default, PartialEq)]
struct Record(BTreeMap<String, Entry>);

fn id_of(text: &str) -> String {
    format!("{:.ID_DIGITS$}", Digest::of_bytes(text).to_string())
}

impl Record {
    fn read(object: &Value) -> Self {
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

    fn annotations(&self) -> Value {
        let annotation = |(lease, Entry { hub, term, applications }): (&String, &Entry)| {
            let ids: String = applications.iter().map(String::as_str).collect();
            let entry = json!({"lease": lease, "hub": hub, "term": term, "applications": ids});
            (format!("{ENTRY_PREFIX}{}", id_of(lease)), entry.to_string())
        };
        self.0.iter().map(annotation).collect()
    }

    /// The Leases of the other hubs that must be looked at.
    fn rivals(&self, own: &str, wanted: &BTreeSet<String>) -> Vec<String> {
        let is_crowded = self.0.values().map(|entry| entry.applications.len()).sum::<usize>() > CROWDED;
        let others = self.0.iter().filter(|(lease, _)| *lease != own);
        let rivals = others.filter(|(_, entry)| is_crowded || !entry.applications.is_disjoint(wanted));
        rivals.map(|(lease, _)| lease.clone()).collect()
    }

    /// Makes `wanted` this hub's entry, without what others have. Returns the Lease of whoever has each of those.
    fn lock(&mut self, own: &str, mut wanted: Entry) -> HashMap<String, String> {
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

    async fn lock(&self, held_lease: &HeldLease, hub: &str, request: LockRequest) -> Result<LockAnswer, Failure> {
        let mut rivals = self.rivals.lock().await;
        let mut wanted: HashSet<_> = request.applications.iter().cloned().collect();
        self.locked.lock().retain(|application| wanted.contains(application));
        let mut attempts = 1;
        let held_by = loop {
            let Some(own) = &self.lease else { break BTreeMap::new() };
            match self.update_record(held_lease, (own, hub), &request, &mut rivals).await {
                Err(Failure::Api(error)) if error.is_conflict() && attempts < MAX_ATTEMPTS => attempts += 1,
                outcome => break outcome?,
            }
        };
        wanted.retain(|application| !held_by.contains_key(application));
        *self.locked.lock() = wanted;
        Ok(LockAnswer { held_by })
    }

    /// Credentials that may not read the record lock everything, and those that may not write it lock what is free.
    async fn update_record(
        &self,
        held_lease: &HeldLease,
        (own, hub): (&str, &str),
        request: &LockRequest,
        rivals: &mut HashMap<String, Lease>,
    ) -> Result<BTreeMap<String, String>, Failure> {
        let (client, leases) = (&held_lease.reader, Resource::leases());
        let name = format!("swell-hubs-{}", id_of(&request.installation));
        let Some(stored) = if_allowed(client, || client.get(&leases, NAMESPACE, &name)).await? else {
            return Ok(BTreeMap::new());
        };
        let before = stored.as_ref().map(Record::read).unwrap_or_default();
        let applications = request.applications.iter().map(|application| id_of(application)).collect();
        let (mut record, mut holders) = (before.clone(), HashMap::new());
        for key in before.rivals(own, &applications) {
            match observe(client, &key, rivals).await? {
                Some(holder) => drop(holders.insert(key, holder)),
                None => drop(record.0.remove(&key)),
            }
        }
        let refused = record.lock(own, Entry { hub: hub.to_owned(), term: self.term.clone(), applications });

        if record != before {
            let metadata = json!({"namespace": NAMESPACE, "name": name});
            let blank = json!({"apiVersion": leases.api_version(), "kind": leases.kind, "metadata": metadata});
            let mut object = stored.clone().unwrap_or(blank);
            object["metadata"]["annotations"] = record.annotations();
            let write = if stored.is_some() { Fenced::Replace(&object) } else { Fenced::Create(&object) };
            match held_lease.write(&leases, &ObjectKey::of(&object), write, HOUSEKEEPING).await {
                Err(Failure::Api(error)) if error.is_forbidden() => {}
                written => drop(written?),
            }
        }
        let describe = |application: &String| {
            let lease = refused.get(&id_of(application))?;
            let holder = holders.get(lease).filter(|holder| !holder.is_empty());
            let shard = holder.map(|holder| format!(", which {holder} holds")).unwrap_or_default();
            Some((application.clone(), format!("{}, with the Lease {lease}{shard}", record.0.get(lease)?.hub)))
        };
        Ok(request.applications.iter().filter_map(describe).collect())
    }
}

/// The holder of another hub's Lease, or `None` if that hub is gone. One whose Lease cannot be read is never gone.
async fn observe(client: &Client, key: &str, rivals: &mut HashMap<String, Lease>) -> Result<Option<String>, ApiError> {
    let (namespace, name) = key.split_once('/').unwrap_or((NAMESPACE, key));
    let lease = rivals.entry(key.to_owned()).or_insert_with(|| Lease::new(client, namespace, name.to_owned(), ""));
    match lease.observe().await {
        Err(error) if error.is_forbidden() => Ok(Some(String::new())),
        observed => observed,
    }
}

#[tonic::async_trait]
impl locks_server::Locks for Service {
    async fn lock(&self, request: Request<LockRequest>) -> Result<Response<LockAnswer>, Status> {
        let request = request.into_inner();
        let held_lease = self.held_lease(&request.cluster)?;
        match held_lease.locks.lock(&held_lease, &self.describe_hub(), request).await {
            Ok(answer) => Ok(Response::new(answer)),
            Err(Failure::Deposed) => Err(deposed()),
            Err(Failure::Api(error)) if error.is_unanswered() => Err(Status::unavailable(error.message)),
            Err(Failure::Api(error)) => Err(Status::failed_precondition(error.message)),
        }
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

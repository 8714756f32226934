//! Answers the planner's requests for [`Locks`], by reading and writing the record that the hubs share.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::json;
use swell_cluster::{ApiError, Client, Resource};
use swell_manifest::ObjectKey;
use swell_proto::{LockAnswer, LockRequest, locks_server};
use tonic::{Request, Response, Status};

use crate::{
    held_lease::{Failure, Fenced, HeldLease, deposed},
    lease::{Lease, if_allowed},
    locks::{Entry, Locks, Record, id_of},
    service::Service,
    write::HOUSEKEEPING,
};

const NAMESPACE: &str = "kube-system";
const MAX_ATTEMPTS: usize = 20;

impl Locks {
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
                Some(holder) => {
                    holders.insert(key, holder);
                }
                None => {
                    record.0.remove(&key);
                }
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
                written => {
                    written?;
                }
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

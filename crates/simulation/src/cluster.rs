//! The target cluster: an API server with the preconditions as they were measured, its controllers, and a watch that lags.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;
use swell_api::names;
use swell_health::Status;
use swell_manifest::{Object, ObjectKey};
use swell_sync::{Live, Observed, Tracking};

use crate::{Simulation, clock::Channel};

pub const NAMESPACE: &str = "ns";

#[derive(Clone)]
pub struct Stored {
    pub object: Value,
    pub live: Live,
}

impl Stored {
    pub fn health(&self) -> Status {
        self.live.health.as_ref().map_or(Status::Healthy, |health| health.status)
    }

    pub fn is_held(&self) -> bool {
        self.object.list_at("/metadata/finalizers").contains(&names::HOOK_FINALIZER.into())
    }
}

pub type Objects = BTreeMap<ObjectKey, Stored>;

/// Holds the API server's objects. A copy of it is a backup.
#[derive(Clone, Default)]
pub struct Cluster {
    pub objects: Objects,
    revision: u64,
    /// The changes that nothing has reacted to yet.
    changes: Vec<(ObjectKey, Option<Stored>)>,
}

/// Holds what the health-assessor has seen.
#[derive(Default)]
pub struct Watch {
    pub objects: Objects,
    pub is_failing: bool,
    /// Changes from before the last listing are lost.
    listing: u64,
    pub undelivered: usize,
    pub changed_at: Timestamp,
}

impl Watch {
    pub fn observed(&self, key: &ObjectKey) -> Observed {
        match self.objects.get(key) {
            _ if self.is_failing => Observed::Unreadable("the watch failed".into()),
            Some(stored) => Observed::Present(Box::new(stored.live.clone())),
            None => Observed::Absent,
        }
    }
}

pub struct Conflict;

impl Cluster {
    /// Stores a new version. Only workloads have a health.
    pub fn put(&mut self, mut object: Value, health: Status) {
        self.revision += 1;
        object["metadata"]["resourceVersion"] = (self.revision + 1).to_string().into();
        if object.uid().is_empty() {
            object["metadata"]["uid"] = format!("{}-{}-{}", object.name(), object["spec"], self.revision).into();
        }
        let key = ObjectKey::of(&object);
        let health = (key.kind != "ConfigMap").then(|| health.because(""));
        let stored = Stored { live: Live { health, ..Live::of(&object, &Tracking::default()) }, object };
        self.changes.push((key.clone(), Some(stored.clone())));
        self.objects.insert(key, stored);
    }

    pub fn change(&mut self, key: &ObjectKey, change: impl FnOnce(&mut Value)) {
        let mut stored = self.objects[key].clone();
        change(&mut stored.object);
        let health = stored.health();
        self.put(stored.object, health);
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        self.objects.remove(key);
        self.changes.push((key.clone(), None));
    }

    pub fn apply(&mut self, mut body: Value) -> Result<(), Conflict> {
        let current = self.objects.get(&ObjectKey::of(&body));
        let matches = |sent: &str, stored: Option<&str>| sent.is_empty() || Some(sent) == stored;
        let same_uid = matches(body.uid(), current.map(|stored| stored.object.uid()));
        if !same_uid
            || current.is_some_and(|stored| !matches(body.resource_version(), Some(stored.object.resource_version())))
        {
            return Err(Conflict);
        }
        let unchanged = current.filter(|stored| stored.object["spec"] == body["spec"]).map(Stored::health);
        body["metadata"]["uid"] = current.map_or("", |stored| stored.object.uid()).into();
        self.put(body, unchanged.unwrap_or(Status::Progressing));
        Ok(())
    }

    /// Marks the object as going; [`Self::remove`] ends that later.
    pub fn delete(&mut self, key: &ObjectKey, options: &Value) -> Result<(), Conflict> {
        let metadata = &self.objects.get(key).ok_or(Conflict)?.object["metadata"];
        let mut preconditions = options["preconditions"].as_object().into_iter().flatten();
        if preconditions.any(|(field, expected)| metadata[field] != *expected) {
            return Err(Conflict);
        }
        self.change(key, |object| object["metadata"]["deletionTimestamp"] = "now".into());
        Ok(())
    }

    /// Whether the object has the manifest's content, and is this Application's.
    pub fn has(&self, manifest: &Value, app: &str) -> bool {
        let stored = self.objects.get(&ObjectKey::new("", manifest.kind(), NAMESPACE, manifest.name()));
        stored.is_some_and(|stored| stored.object["spec"] == manifest["spec"] && *stored.live.owner == *app)
    }
}

impl Simulation {
    /// Lets the watch and the cluster's controllers react to what the last action has changed.
    pub fn spread_cluster_changes(&mut self) {
        for (key, stored) in std::mem::take(&mut self.cluster.changes) {
            let state =
                stored.as_ref().map(|new| (&new.object["spec"], &new.live.owner, new.health(), new.live.terminating));
            trace!(self, "cluster: {} is {state:?}", key.name);
            self.witness.look(&self.cluster.objects);
            stored.iter().for_each(|stored| self.run_controllers(&key, stored));
            let listing = self.watch.listing;
            self.watch.undelivered += 1;
            self.clock.send(Channel::ClusterWatch, move |sim| {
                sim.watch.undelivered -= 1;
                if sim.watch.listing == listing && !sim.watch.is_failing {
                    for _ in 0..if sim.clock.fault(0.1) { 2 } else { 1 } {
                        sim.show(&key, stored.clone(), false);
                    }
                }
            });
        }
    }

    fn run_controllers(&mut self, key: &ObjectKey, stored: &Stored) {
        let (delay, health) = match stored.health() {
            _ if stored.live.terminating && stored.is_held() => return,
            _ if stored.live.terminating => (50..2000, None),
            Status::Progressing if self.clock.fault(0.1) => (100..2000, Some(Status::Degraded)),
            Status::Progressing if self.clock.fault(0.15) => {
                self.narrow_project_now_and_then();
                (20_000..60_000, Some(Status::Healthy))
            }
            Status::Progressing => (100..2000, Some(Status::Healthy)),
            Status::Degraded if !stored.live.hook => (2000..15_000, Some(Status::Healthy)),
            // A finished Job's time to live runs out.
            _ if stored.live.hook && self.clock.fault(0.5) => (1..500, Some(stored.health())),
            _ => return,
        };
        let (key, stored) = (key.clone(), stored.clone());
        self.clock.after(delay, move |sim| {
            if sim.cluster.objects.get(&key).is_none_or(|now| now.live != stored.live) {
                return;
            }
            match health {
                None => sim.cluster.remove(&key),
                Some(health) if health == stored.health() => assert!(sim.cluster.delete(&key, &Value::Null).is_ok()),
                Some(health) => sim.cluster.put(stored.object, health),
            }
        });
    }

    /// Tells the applier and the planner of one object. `is_news` does so even if the object is as it was.
    fn show(&mut self, key: &ObjectKey, stored: Option<Stored>, is_news: bool) {
        let after = stored.as_ref().map(|stored| stored.live.clone());
        let before = match stored {
            Some(stored) => self.watch.objects.insert(key.clone(), stored),
            None => self.watch.objects.remove(key),
        };
        let before = before.map(|stored| stored.live);
        self.watch.changed_at = self.clock.now;
        self.show_to_applier(key);
        let differs = before.as_ref().zip(after.as_ref()).map_or(before != after, |(old, new)| old.differs_from(new));
        if is_news || differs {
            self.show_to_planners(key, &Vec::from_iter(before.into_iter().chain(after).map(|live| live.owner)));
        }
    }

    /// Lists the cluster again, or with `is_failing` fails to. Every change that was not delivered is lost.
    pub fn relist(&mut self, is_failing: bool) {
        let is_news = std::mem::replace(&mut self.watch.is_failing, is_failing) != is_failing;
        self.watch.listing += 1;
        let mut keys: Vec<_> = self.cluster.objects.keys().chain(self.watch.objects.keys()).cloned().collect();
        keys.extend(
            self.applier.followed_keys().chain(self.shards.iter().flat_map(|shard| shard.asked_keys())).cloned(),
        );
        keys.sort();
        keys.dedup();
        for key in keys {
            self.show(&key, self.cluster.objects.get(&key).cloned(), is_news);
        }
    }

    pub fn restore_cluster(&mut self, backup: &Cluster) {
        for (key, stored) in &backup.objects {
            self.run_controllers(key, stored);
        }
        self.cluster = Cluster { changes: Vec::new(), ..backup.clone() };
        self.witness.forget_hooks();
        self.witness.restored_at = self.clock.now;
        self.witness.unprotected_until = self.git.head();
    }
}

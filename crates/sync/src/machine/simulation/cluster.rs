//! A model of an API server, with the preconditions as they were measured, and a watch that lags.

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;
use swell_api::names;
use swell_health::Status;
use swell_manifest::{Object, ObjectKey};

use crate::{Live, Observed, Tracking};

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

#[derive(Clone, Default)]
pub struct Cluster {
    pub objects: BTreeMap<ObjectKey, Stored>,
    revision: u64,
    /// Changes that the watch has not shown yet.
    pub undelivered: VecDeque<(ObjectKey, Observed)>,
}

pub struct Conflict;

impl Cluster {
    pub fn sighting(&self, key: &ObjectKey) -> Observed {
        self.objects.get(key).map_or(Observed::Absent, |stored| Observed::Present(Box::new(stored.live.clone())))
    }

    /// Stores a new version. Only workloads have a health.
    pub fn put(&mut self, mut object: Value, health: Status) {
        self.revision += 1;
        object["metadata"]["resourceVersion"] = (self.revision + 1).to_string().into();
        if object.uid().is_empty() {
            object["metadata"]["uid"] = format!("uid-{}", self.revision).into();
        }
        let key = ObjectKey::of(&object);
        let health = (key.kind != "ConfigMap").then(|| health.because(""));
        self.objects
            .insert(key.clone(), Stored { live: Live { health, ..Live::of(&object, &Tracking::default()) }, object });
        self.undelivered.push_back((key.clone(), self.sighting(&key)));
    }

    pub fn change(&mut self, key: &ObjectKey, change: impl FnOnce(&mut Value)) {
        let mut stored = self.objects[key].clone();
        change(&mut stored.object);
        let health = stored.health();
        self.put(stored.object, health);
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        self.objects.remove(key);
        self.undelivered.push_back((key.clone(), Observed::Absent));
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
        if options["preconditions"]
            .as_object()
            .into_iter()
            .flatten()
            .any(|(field, expected)| metadata[field] != *expected)
        {
            return Err(Conflict);
        }
        self.change(key, |object| object["metadata"]["deletionTimestamp"] = "now".into());
        Ok(())
    }
}

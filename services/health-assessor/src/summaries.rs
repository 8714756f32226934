//! The images and addresses of what is live.
//!
//! A workload names its images. A custom resource often does not, so once an Application has one, the cluster's Pods are
//! watched, and so is each kind that stands between a Pod and its topmost owner.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;
use swell_manifest::{Object, ObjectKey};
use swell_sync::{GroupKind, Live, Summary};

/// A uid is shared between the maps that mention its object.
pub type Uid = Arc<str>;

/// These records hold what tracked objects name, and what was made for them. They do no I/O.
#[derive(Default)]
pub struct Summaries {
    tracked: HashMap<ObjectKey, Tracked>,
    /// The Application of each tracked custom resource.
    operated: HashMap<Uid, Box<str>>,
    dependents: HashMap<Uid, Dependent>,
    children: HashMap<Uid, HashSet<Uid>>,
    /// The kinds that are watched for their owner references.
    pub followed: HashSet<GroupKind>,
}

struct Tracked {
    summary: Summary,
    /// Set for a custom resource.
    uid: Option<Uid>,
}

/// An object that has an owner.
#[derive(PartialEq)]
struct Dependent {
    owners: Vec<Uid>,
    /// Only a Pod that has not ended has any.
    images: BTreeSet<String>,
}

fn may_have_operator(key: &ObjectKey) -> bool {
    let is_argos = key.group == "argoproj.io" && ["Application", "ApplicationSet", "AppProject"].contains(&&*key.kind);
    !swell_drift::is_built_in(&key.group) && !is_argos
}

impl Summaries {
    /// Returns whether the object is a custom resource that an Application tracks. A hook has run, and is left out.
    pub fn put_tracked(&mut self, key: &ObjectKey, object: Option<(&Value, &Live)>) -> bool {
        if let Some(uid) = self.tracked.remove(key).and_then(|old| old.uid) {
            self.operated.remove(&uid);
        }
        let Some((object, live)) = object.filter(|(_, live)| !live.owner.is_empty() && !live.hook) else {
            return false;
        };
        let (summary, uid) = (Summary::of([object].into_iter()), may_have_operator(key).then(|| Uid::from(&*live.uid)));
        self.operated.extend(uid.clone().map(|uid| (uid, live.owner.clone())));
        let is_operated = uid.is_some();
        if is_operated || summary != Summary::default() {
            self.tracked.insert(key.clone(), Tracked { summary, uid });
        }
        is_operated
    }

    /// Sets or, with `None`, removes an object that may have an owner. Returns the Applications that this concerns.
    pub fn put_dependent(&mut self, uid: &Uid, object: Option<&Value>) -> Vec<Box<str>> {
        let new = object.map(Dependent::of).filter(|new| !new.owners.is_empty());
        if self.dependents.get(uid) == new.as_ref() {
            return Vec::new();
        }
        let mut concerned = self.applications_above(uid);
        for owner in self.dependents.remove(uid).into_iter().flat_map(|old| old.owners) {
            if self.children.get_mut(&owner).is_some_and(|children| children.remove(uid) && children.is_empty()) {
                self.children.remove(&owner);
            }
        }
        if let Some(new) = new {
            for owner in &new.owners {
                self.children.entry(owner.clone()).or_default().insert(uid.clone());
            }
            self.dependents.insert(uid.clone(), new);
            concerned.extend(self.applications_above(uid));
        }
        concerned
    }

    fn applications_above(&self, uid: &Uid) -> Vec<Box<str>> {
        let owners = reachable(uid, |uid| self.dependents.get(uid).into_iter().flat_map(|dependent| &dependent.owners));
        owners.into_iter().filter_map(|owner| self.operated.get(owner).cloned()).collect()
    }

    pub fn of<'a>(&self, keys: impl IntoIterator<Item = &'a ObjectKey>) -> Summary {
        let mut whole = Summary::default();
        for Tracked { summary, uid } in keys.into_iter().filter_map(|key| self.tracked.get(key)) {
            whole.images.extend(summary.images.iter().cloned());
            whole.urls.extend(summary.urls.iter().cloned());
            let below = uid.iter().flat_map(|uid| reachable(uid, |uid| self.children.get(uid).into_iter().flatten()));
            whole
                .images
                .extend(below.filter_map(|uid| self.dependents.get(uid)).flat_map(|made| made.images.iter().cloned()));
        }
        whole
    }
}

/// Owner references may go in a circle.
fn reachable<'a, I: Iterator<Item = &'a Uid>>(start: &'a Uid, next: impl Fn(&'a Uid) -> I) -> HashSet<&'a Uid> {
    let (mut seen, mut open) = (HashSet::from([start]), vec![start]);
    while let Some(uid) = open.pop() {
        open.extend(next(uid).filter(|other| seen.insert(*other)));
    }
    seen
}

impl Dependent {
    fn of(object: &Value) -> Self {
        let runs = object.kind() == "Pod" && !["Succeeded", "Failed"].contains(&object.str_at("/status/phase"));
        Self {
            owners: object
                .list_at("/metadata/ownerReferences")
                .iter()
                .map(|owner| owner.str_at("/uid").into())
                .collect(),
            images: Summary::of(runs.then_some(object).into_iter()).images,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owned(kind: &str, owner: &str, image: &str, phase: &str) -> Value {
        json!({
            "kind": kind, "metadata": {"ownerReferences": [{"uid": owner}]},
            "spec": {"containers": [{"image": image}]}, "status": {"phase": phase},
        })
    }

    #[test]
    fn an_operators_running_pods_count_however_deep_they_are() {
        let (mut summaries, key) = (Summaries::default(), GroupKind::new("db.example.com", "Database").key("ns", "db"));
        let live = Live { uid: "db".into(), owner: "shop".into(), ..Live::default() };
        assert!(summaries.put_tracked(&key, Some((&json!({}), &live))));
        let mut put = |uid: &str, object: Option<Value>| {
            let concerned = summaries.put_dependent(&uid.into(), object.as_ref());
            (concerned.contains(&"shop".into()), Vec::from_iter(summaries.of([&key]).images).join(" "))
        };
        assert_eq!(put("pod", Some(owned("Pod", "set", "db:1", "Running"))), (false, String::new()));
        assert_eq!(put("set", Some(owned("PodSet", "db", "template", ""))), (true, "db:1".into()));
        assert_eq!(put("done", Some(owned("Pod", "db", "backup", "Succeeded"))).1, "db:1");
        assert_eq!(put("other", Some(owned("Pod", "stranger", "x", "Running"))), (false, "db:1".into()));
        assert_eq!(put("db", Some(owned("Database", "pod", "circle", ""))).1, "db:1");
        assert_eq!(put("pod", None), (true, String::new()));
    }
}

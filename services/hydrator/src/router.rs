//! Sorts the Applications that have a hydrator into groups, and keeps a task running for each.

use std::{collections::HashMap, sync::Arc};

use futures::StreamExt;
use swell_api::hydrator::SourceHydrator;
use swell_bus::{Address, Update, stage};
use swell_cluster::{Change, Resource, Selection};
use swell_hydration::{GroupKey, Member};
use swell_manifest::Object;
use swell_proto::Sources;
use tokio::{sync::watch, task::JoinSet};

use crate::{
    Shared,
    group::{self, Group, Seat},
};

/// The controller has found an Application valid with this hydrator, in this project, and is in charge of it.
#[derive(PartialEq)]
pub struct Admission {
    pub address: Address,
    /// As in the Application's `Sources`.
    pub spec_json: String,
    spec: SourceHydrator,
    project: String,
}

impl Admission {
    fn read(address: Address, sources: Sources) -> Option<Self> {
        let spec = serde_json::from_str(&sources.source_hydrator_json).ok()?;
        Some(Self { address, spec_json: sources.source_hydrator_json, spec, project: sources.project })
    }

    fn covers(&self, member: &Member) -> bool {
        self.spec == member.spec && self.project == member.project
    }
}

struct Router {
    shared: Arc<Shared>,
    /// By uid, as is the next.
    members: HashMap<String, Arc<Member>>,
    admissions: HashMap<String, Arc<Admission>>,
    groups: HashMap<GroupKey, watch::Sender<Group>>,
    tasks: JoinSet<()>,
    /// No task starts before the first listing and the first replay have ended, or a group would be hydrated in parts.
    is_started: bool,
}

pub async fn run(shared: &Arc<Shared>, other_namespaces: &str) {
    let namespace = if other_namespaces.is_empty() { shared.hub.namespace.as_str() } else { "" };
    let mut applications = shared.hub.watch(&Resource::applications(), Selection::in_namespace(namespace));
    let mut sources = shared.bus.subscribe(stage::SOURCES);
    let mut router = Router {
        shared: shared.clone(),
        members: HashMap::new(),
        admissions: HashMap::new(),
        groups: HashMap::new(),
        tasks: JoinSet::new(),
        is_started: false,
    };
    let mut is_replayed = false;
    loop {
        tokio::select! {
            Some(change) = applications.next() => match change {
                Change::Listing | Change::Listed => {}
                Change::Put(app) => router.set_member(app.uid(), Member::read(&app)),
                Change::Deleted(app) => router.set_member(app.uid(), None),
                Change::Failed(error) => tracing::warn!(service = "hydrator", %error, "cannot watch Applications"),
            },
            update = sources.next() => match update {
                // What a replay lacks has not been withdrawn, and the repo-watcher renders only what still holds.
                Update::Reset => {}
                Update::CaughtUp => is_replayed = true,
                Update::Put { address, event, .. } => router.set_admission(&address, Admission::read(address.clone(), event)),
                Update::Removed { address } => router.set_admission(&address, None),
            },
            Some(_) = router.tasks.join_next() => {}
        }
        if !router.is_started && is_replayed && applications.is_listed() {
            router.is_started = true;
            for member in router.members.clone().values() {
                router.seat(member);
            }
        }
    }
}

impl Router {
    fn set_member(&mut self, uid: &str, member: Option<Member>) {
        if self.members.get(uid).map(Arc::as_ref) == member.as_ref() {
            return;
        }
        let left = self.members.remove(uid).map(|before| before.key());
        if let Some(key) = left.filter(|key| member.as_ref().is_none_or(|member| member.key() != *key))
            && let Some(group) = self.groups.get(&key)
        {
            group.send_modify(|group| drop(group.remove(uid)));
            if group.borrow().is_empty() {
                self.groups.remove(&key);
            }
        }
        if let Some(member) = member.map(Arc::new) {
            self.members.insert(uid.to_owned(), member.clone());
            self.seat(&member);
        }
    }

    fn set_admission(&mut self, address: &Address, admission: Option<Admission>) {
        let (uid, known) = (&address.name, self.admissions.get(&address.name));
        match admission {
            Some(admission) if known.is_some_and(|known| **known == admission) => return,
            Some(admission) => drop(self.admissions.insert(uid.clone(), Arc::new(admission))),
            // An Application that moves to another cluster is withdrawn from the old one afterwards.
            None if known.is_some_and(|known| known.address == *address) => drop(self.admissions.remove(uid)),
            None => return,
        }
        if let Some(member) = self.members.get(uid).cloned() {
            self.seat(&member);
        }
    }

    fn seat(&mut self, member: &Arc<Member>) {
        if !self.is_started {
            return;
        }
        let admission = self.admissions.get(&member.uid).filter(|admission| admission.covers(member)).cloned();
        let group = self.groups.entry(member.key()).or_insert_with_key(|key| {
            let (sender, receiver) = watch::channel(Group::new());
            self.tasks.spawn(group::run(self.shared.clone(), key.clone(), receiver));
            sender
        });
        group.send_modify(|group| drop(group.insert(member.uid.clone(), Seat { member: member.clone(), admission })));
    }
}

//! What the Applications of one cluster share.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};
use swell_api::ApplicationSpec;
use swell_proto::{ClusterSettings, Desired, Intent};
use swell_sync::{Catalog, Claims, GroupKind, Position, key_digest, tier_of};
use tokio::sync::watch;

use crate::{link::Link, locks::Locks, mailbox::Mailbox, turn::Turns};

pub struct Cluster {
    pub id: String,
    pub link: watch::Sender<Link>,
    pub catalog: watch::Sender<Arc<Catalog>>,
    pub settings: watch::Sender<Option<Arc<ClusterSettings>>>,
    pub turns: Turns,
    pub locks: Locks,
    members: Mutex<Members>,
}

#[derive(Default)]
pub struct Members {
    pub claims: Claims,
    mailboxes: HashMap<String, Arc<Mailbox>>,
    /// Who is to be woken at an Application's next change of claims.
    dependents: HashMap<String, HashSet<String>>,
    /// Those with prunes ahead, which any claim, and losing the bus, can change.
    pruning: HashSet<String>,
}

impl Members {
    pub fn wake(&self, app: &str) {
        if let Some(mailbox) = self.mailboxes.get(app) {
            mailbox.wake.notify_one();
        }
    }

    pub fn wake_on_change(&mut self, app: &str, of: &str) {
        self.dependents.entry(of.to_owned()).or_default().insert(app.to_owned());
    }

    pub fn wake_while_pruning(&mut self, app: &str) {
        self.pruning.insert(app.to_owned());
    }

    pub fn wake_pruners(&mut self) {
        std::mem::take(&mut self.pruning).iter().for_each(|app| self.wake(app));
    }

    pub fn claims_changed(&mut self, app: &str) {
        self.wake_pruners();
        self.wake_dependents(app);
    }

    pub fn unreserve(&mut self, app: &str) {
        if self.claims.unreserve(app) {
            self.wake_dependents(app);
        }
    }

    fn wake_dependents(&mut self, app: &str) {
        self.dependents.remove(app).into_iter().flatten().for_each(|dependent| self.wake(&dependent));
    }

    /// An Application that was deleted and made again has a new mailbox under the old name.
    pub fn is_member(&self, app: &str, mailbox: &Arc<Mailbox>) -> bool {
        self.mailboxes.get(app).is_some_and(|current| Arc::ptr_eq(current, mailbox))
    }
}

impl Cluster {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            link: watch::Sender::new(Link::Standby),
            catalog: watch::Sender::default(),
            settings: watch::Sender::default(),
            turns: Turns::default(),
            locks: Locks::default(),
            members: Mutex::default(),
        }
    }

    pub fn members(&self) -> MutexGuard<'_, Members> {
        self.members.lock()
    }

    /// Its number of Applications.
    pub fn load(&self) -> usize {
        self.members().mailboxes.len()
    }

    pub fn join(&self, app: &str, mailbox: Arc<Mailbox>, position: Position) {
        let mut members = self.members();
        members.mailboxes.insert(app.to_owned(), mailbox);
        members.claims.remove(app);
        members.claims.set_position(app, position);
        members.claims_changed(app);
    }

    pub fn leave(&self, mailbox: &Arc<Mailbox>) {
        let Some(intent) = mailbox.read().intent else { return };
        let (app, mut members) = (&intent.instance_name, self.members());
        if members.is_member(app, mailbox) {
            members.mailboxes.remove(app);
            members.claims.remove(app);
            members.claims_changed(app);
        }
    }
}

/// Where an Application stands on its branches. One that is invalid stands nowhere, so that nobody
/// waits for it.
pub fn position(intent: &Intent, spec: &ApplicationSpec, desired: Option<&Desired>) -> Position {
    let desired = desired.filter(|desired| desired.slot_id == intent.target_slot_id);
    let (project, contested) = (spec.project.clone(), intent.contested.clone());
    if intent.suspended {
        return Position { project, contested, ..Position::default() };
    }
    let (revisions, defaults) =
        desired.map(|desired| (&desired.revisions[..], &desired.default_branches[..])).unwrap_or_default();
    Position {
        application: key_digest(&GroupKind::new("argoproj.io", "Application").key(&intent.namespace, &intent.name)),
        commits: swell_policy::branches_with_aliases(spec.all_sources(), revisions, defaults),
        sequence: desired.map_or(0, |desired| desired.sequence),
        failed: false,
        namespace: spec.destination.namespace.clone(),
        tier: tier_of(&intent.annotations),
        project,
        is_deleting: intent.deletion.is_some(),
        contested,
        broken_since: intent.broken_since,
        synced_at: intent.synced_at,
    }
}

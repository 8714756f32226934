//! What the tasks of one cluster's Applications share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use swell_proto::{ClusterSettings, Intent};
use swell_reconcile::{ClusterState, Link, Members};
use swell_sync::Catalog;
use tokio::sync::watch;

use crate::{locks::Locks, mailbox::Mailbox};

/// A `Cluster` is a destination cluster, whether or not this shard holds it.
pub struct Cluster {
    pub id: String,
    pub link: watch::Sender<Link>,
    pub catalog: watch::Sender<Arc<Catalog>>,
    pub settings: watch::Sender<Option<Arc<ClusterSettings>>>,
    pub locks: Locks,
    pub state: ClusterState,
    /// By the Application's uid.
    mailboxes: Mutex<HashMap<String, Arc<Mailbox>>>,
}

impl Cluster {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            link: watch::Sender::default(),
            catalog: watch::Sender::default(),
            settings: watch::Sender::default(),
            locks: Locks::default(),
            state: ClusterState::default(),
            mailboxes: Mutex::default(),
        }
    }

    /// Returns its number of Applications.
    pub fn load(&self) -> usize {
        self.state.members().count()
    }

    pub fn join(&self, uid: &str, intent: &Intent, mailbox: Arc<Mailbox>) {
        self.mailboxes.lock().insert(uid.to_owned(), mailbox);
        self.change(|members| members.join(uid, intent));
    }

    pub fn leave(&self, uid: &str, name: &str) {
        self.mailboxes.lock().remove(uid);
        self.change(|members| members.leave(uid, name));
    }

    /// Changes what the Applications share, and wakes those whom that concerns.
    pub fn change(&self, change: impl FnOnce(&mut Members)) {
        let mut members = self.state.members();
        change(&mut members);
        members.take_woken().iter().for_each(|uid| self.wake(uid));
    }

    pub fn wake(&self, uid: &str) {
        if let Some(mailbox) = self.mailboxes.lock().get(uid) {
            mailbox.changed.notify_one();
        }
    }

    /// Finds an Application by its name in tracking ids.
    pub fn mailbox_of(&self, name: &str) -> Option<Arc<Mailbox>> {
        let members = self.state.members();
        self.mailboxes.lock().get(members.uid_of(name)?).cloned()
    }
}

//! Sorts the bus's events into mailboxes, and starts a task for each cluster and Application.

use std::{collections::HashMap, sync::Arc};

use futures::StreamExt;
use swell_bus::{Address, Question, Ready, Update, stage};
use swell_proto::{ClusterSettings, Desired, Intent, Report};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Shard, answering,
    app::App,
    cluster::{Cluster, position},
    link,
    mailbox::{Letters, Mailbox, keep_newer},
};

struct Router {
    shard: Arc<Shard>,
    shutdown: CancellationToken,
    mailboxes: HashMap<Address, Arc<Mailbox>>,
    clusters: HashMap<String, Arc<Cluster>>,
    /// A cluster is competed for, and watched, only while it has Applications.
    links: HashMap<String, DropGuard>,
}

pub async fn run(shard: Arc<Shard>, ready: Ready, shutdown: CancellationToken) -> anyhow::Result<()> {
    let bus = shard.bus.clone();
    let mut router =
        Router { shard, shutdown, mailboxes: HashMap::new(), clusters: HashMap::new(), links: HashMap::new() };
    let (mut intents, mut desired, mut pinned) =
        (bus.subscribe(stage::INTENT), bus.subscribe(stage::DESIRED), bus.subscribe(stage::PINNED));
    let (mut reports, mut settings) = (bus.subscribe(stage::REPORT), bus.subscribe(stage::SETTINGS));

    // No Application acts before all are known: each decides by what the others claim, and by what its
    // predecessor reported.
    let mut caught_up = [false; 5];
    let mut connection = bus.connection_changes();
    let mut questions = std::pin::pin!(bus.questions().await?);
    let mut waiting = Some(Vec::new());
    loop {
        let mut born = None;
        tokio::select! {
            update = intents.next() => born = router.intent(note(&mut caught_up[0], update)),
            update = desired.next() => router.render(note(&mut caught_up[1], update), |letters| &mut letters.desired),
            update = pinned.next() => router.render(note(&mut caught_up[2], update), |letters| &mut letters.pinned),
            update = reports.next() => router.report(note(&mut caught_up[3], update)),
            update = settings.next() => router.settings(note(&mut caught_up[4], update)),
            Some(question) = questions.next() => router.question(question),
            Ok(()) = connection.changed() => router.clusters.values().for_each(|cluster| cluster.members().wake_pruners()),
        }
        match &mut waiting {
            Some(waiting) => waiting.extend(born),
            None => born.into_iter().for_each(|app| router.start(app)),
        }
        if let Some(apps) = waiting.take_if(|_| caught_up == [true; 5]) {
            apps.into_iter().for_each(|app| router.start(app));
            ready.set();
        }
    }
}

fn note<E>(caught_up: &mut bool, update: Update<E>) -> Update<E> {
    *caught_up |= matches!(update, Update::CaughtUp);
    update
}

impl Router {
    fn cluster(&mut self, id: &str) -> Arc<Cluster> {
        self.clusters.entry(id.to_owned()).or_insert_with(|| Arc::new(Cluster::new(id))).clone()
    }

    fn mailbox(&mut self, address: &Address) -> Arc<Mailbox> {
        self.mailboxes.entry(address.clone()).or_default().clone()
    }

    fn start(&mut self, app: Box<App>) {
        let cluster = app.cluster.clone();
        if cluster.has_members() && !self.links.contains_key(&cluster.id) {
            let stop = self.shutdown.child_token();
            self.links.insert(cluster.id.clone(), stop.clone().drop_guard());
            tokio::spawn(stop.run_until_cancelled_owned(link::maintain(self.shard.clone(), cluster)));
        }
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(app.run()));
    }

    /// Returns the Application, if this is the first that is heard of it.
    fn intent(&mut self, update: Update<Intent>) -> Option<Box<App>> {
        match update {
            Update::Put { address, event, .. } => {
                let (cluster, mailbox) = (self.cluster(&address.cluster), self.mailbox(&address));
                let is_new = !mailbox.has_intent();
                if is_new {
                    cluster.join(&event.instance_name, mailbox.clone(), position(&event, None));
                }
                let name = event.instance_name.clone();
                mailbox.post(|letters| letters.intent = Some(Arc::new(event)));
                is_new.then(|| Box::new(App::new(self.shard.clone(), cluster, address, name, mailbox)))
            }
            Update::Removed { address } => {
                let mailbox = self.mailboxes.remove(&address)?;
                let cluster = self.cluster(&address.cluster);
                cluster.leave(&mailbox);
                mailbox.post(|letters| letters.removed = true);
                if !cluster.has_members() {
                    self.links.remove(&cluster.id);
                    cluster.link.send_replace(link::Link::Standby);
                }
                None
            }
            Update::Reset | Update::CaughtUp => None,
        }
    }

    fn render(&mut self, update: Update<Desired>, slot: fn(&mut Letters) -> &mut Option<Arc<Desired>>) {
        match update {
            Update::Put { address, event, trace } => self.mailbox(&address).post(|letters| {
                if keep_newer(slot(letters), event) {
                    letters.trace = Some(trace);
                }
            }),
            Update::Removed { address } => self.clear(&address, |letters| *slot(letters) = None),
            Update::Reset | Update::CaughtUp => {}
        }
    }

    fn report(&mut self, update: Update<Report>) {
        match update {
            Update::Put { address, event, .. } if event.shard == self.shard.id => {
                if let Some(mailbox) = self.mailboxes.get(&address) {
                    mailbox.clear_foreign_report();
                }
            }
            Update::Put { address, event, .. } => {
                self.mailbox(&address).post(|letters| letters.foreign_report = Some(Arc::new(event)))
            }
            Update::Removed { address } => self.clear(&address, |letters| letters.foreign_report = None),
            Update::Reset | Update::CaughtUp => {}
        }
    }

    /// Drops the mailbox too, if a straggling event was all that it held.
    fn clear(&mut self, address: &Address, clear: impl FnOnce(&mut Letters)) {
        let Some(mailbox) = self.mailboxes.get(address) else { return };
        let mut is_empty = false;
        mailbox.post(|letters| {
            clear(letters);
            is_empty = letters.intent.is_none()
                && letters.desired.is_none()
                && letters.pinned.is_none()
                && letters.foreign_report.is_none();
        });
        if is_empty {
            self.mailboxes.remove(address);
        }
    }

    /// Only the shard that holds the cluster has a snapshot, and so only it answers.
    fn question(&mut self, question: Question) {
        if let Some(snapshot) = self.mailboxes.get(&question.address).and_then(|mailbox| mailbox.snapshot()) {
            let answer =
                answering::answer(self.shard.clone(), self.cluster(&question.address.cluster), snapshot, question);
            tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(answer));
        }
    }

    fn settings(&mut self, update: Update<ClusterSettings>) {
        if let Update::Put { address, event, .. } = update {
            let settings = Some(Arc::new(event));
            self.cluster(&address.cluster)
                .settings
                .send_if_modified(|held| std::mem::replace(held, settings.clone()) != settings);
        }
    }
}

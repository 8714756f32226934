//! Sorts the bus's events into mailboxes, and starts a task for each Application.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering},
};

use futures::StreamExt;
use swell_bus::{Address, Question, Update, stage};
use swell_proto::{ClusterSettings, Desired, Intent, Report};
use swell_service::Ready;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Shard, answering,
    app::App,
    cluster::{Cluster, position},
    freshness::Unconfirmed,
    mailbox::{Letters, Mailbox, keep_newer},
    sharing::Candidates,
};

struct Router {
    shard: Arc<Shard>,
    shutdown: CancellationToken,
    mailboxes: HashMap<Address, Arc<Mailbox>>,
    clusters: HashMap<String, Arc<Cluster>>,
    /// A cluster is competed for, and watched, only while it has Applications.
    candidates: watch::Sender<Candidates>,
    unconfirmed: Unconfirmed,
    /// The clusters whose settings say that the controller cannot watch the hub.
    stale: HashSet<String>,
}

pub async fn run(
    shard: Arc<Shard>,
    candidates: watch::Sender<Candidates>,
    ready: Ready,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let bus = shard.bus.clone();
    let mut router = Router {
        shard,
        shutdown,
        mailboxes: HashMap::new(),
        clusters: HashMap::new(),
        candidates,
        unconfirmed: Unconfirmed::new(bus.clone()),
        stale: HashSet::new(),
    };
    let (mut intents, mut desired, mut pinned) =
        (bus.subscribe_to_confirmed_intents(), bus.subscribe(stage::DESIRED), bus.subscribe(stage::PINNED));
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
            update = desired.next() => router.desired(note(&mut caught_up[1], update), caught_up[1]),
            confirmed = router.unconfirmed.next(), if caught_up[1] => router.confirm(confirmed),
            update = pinned.next() => router.render(note(&mut caught_up[2], update), |letters| &mut letters.pinned),
            update = reports.next() => router.report(note(&mut caught_up[3], update)),
            update = settings.next() => router.settings(note(&mut caught_up[4], update)),
            Some(question) = questions.next() => router.question(question),
            Ok(()) = connection.changed() => {
                // Each connection is followed by a replay, which may have begun by now.
                if !bus.is_connected() {
                    caught_up = [false; 5];
                }
                router.wake_pruners();
            }
        }
        let is_caught_up = caught_up == [true; 5];
        let is_current = is_caught_up && !router.is_hub_stale();
        if router.shard.is_caught_up.swap(is_current, Ordering::AcqRel) != is_current {
            router.wake_pruners();
        }
        match &mut waiting {
            Some(waiting) => waiting.extend(born),
            None => born.into_iter().for_each(|app| router.start(app)),
        }
        if let Some(apps) = waiting.take_if(|_| is_caught_up) {
            apps.into_iter().for_each(|app| router.start(app));
            let clusters = router.clusters.iter().filter(|(_, cluster)| router.is_candidate(cluster));
            router.candidates.send_replace(Some(clusters.map(|(id, cluster)| (id.clone(), cluster.clone())).collect()));
            ready.set();
        }
    }
}

fn note<E>(caught_up: &mut bool, update: Update<E>) -> Update<E> {
    match update {
        Update::Reset => *caught_up = false,
        Update::CaughtUp => *caught_up = true,
        Update::Put { .. } | Update::Removed { .. } => {}
    }
    update
}

impl Router {
    fn cluster(&mut self, id: &str) -> Arc<Cluster> {
        self.clusters.entry(id.to_owned()).or_insert_with(|| Arc::new(Cluster::new(id))).clone()
    }

    fn mailbox(&mut self, address: &Address) -> Arc<Mailbox> {
        self.mailboxes.entry(address.clone()).or_default().clone()
    }

    fn wake_pruners(&self) {
        self.clusters.values().for_each(|cluster| cluster.members().wake_pruners());
    }

    /// Nobody renews the settings of a cluster that has no Applications.
    fn is_hub_stale(&self) -> bool {
        self.stale.iter().any(|id| self.clusters.get(id).is_some_and(|cluster| cluster.load() > 0))
    }

    fn is_candidate(&self, cluster: &Cluster) -> bool {
        let is_spoke = self.shard.bus.spoke().is_some();
        cluster.load() > 0 && cluster.settings.borrow().as_ref().is_some_and(|settings| settings.spoke == is_spoke)
    }

    fn review(&self, cluster: &Arc<Cluster>) {
        let is_candidate = self.is_candidate(cluster);
        self.candidates.send_if_modified(|candidates| match candidates {
            Some(candidates) if is_candidate => candidates.insert(cluster.id.clone(), cluster.clone()).is_none(),
            Some(candidates) => candidates.remove(&cluster.id).is_some(),
            None => false,
        });
    }

    fn start(&mut self, app: Box<App>) {
        self.review(&app.cluster);
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(app.run()));
    }

    /// Returns the Application, if this is the first that is heard of it.
    fn intent(&mut self, update: Update<Intent>) -> Option<Box<App>> {
        match update {
            Update::Put { address, event, .. } => {
                let (cluster, mailbox) = (self.cluster(&address.cluster), self.mailbox(&address));
                let is_new = !mailbox.has_intent();
                if is_new {
                    let spec = serde_json::from_str(&event.spec_json).unwrap_or_default();
                    cluster.join(&event.instance_name, mailbox.clone(), position(&event, &spec, None));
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
                self.review(&cluster);
                None
            }
            Update::Reset | Update::CaughtUp => None,
        }
    }

    /// A render that arrives after the replay, `is_live`, has just been made. One in the replay may be of any age.
    fn desired(&mut self, update: Update<Desired>, is_live: bool) {
        match &update {
            Update::Put { address, event, trace } if is_live => {
                self.unconfirmed.remove(address);
                return self.mailbox(address).post(|letters| {
                    letters.confirmed = letters.confirmed.max(Some(event.sequence));
                    if keep_newer(&mut letters.desired, event.clone()) {
                        letters.trace = Some(trace.clone());
                    }
                });
            }
            Update::Put { address, .. } => {
                let mut is_confirmed = false;
                self.mailbox(address).post(|letters| {
                    // Another shard may have deployed newer renders while this one was not listening.
                    if letters.foreign_report.is_some() {
                        letters.confirmed = None;
                    }
                    is_confirmed = letters.confirmed.is_some();
                });
                if !is_confirmed {
                    self.unconfirmed.insert(address.clone());
                }
            }
            Update::Removed { address } => self.unconfirmed.remove(address),
            Update::Reset | Update::CaughtUp => {}
        }
        self.render(update, |letters| &mut letters.desired);
    }

    fn confirm(&self, confirmed: Vec<(Address, u64)>) {
        for (address, sequence) in confirmed {
            if let Some(mailbox) = self.mailboxes.get(&address) {
                mailbox.post(|letters| letters.confirmed = letters.confirmed.max(Some(sequence)));
            }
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
        if let Update::Put { address, mut event, .. } = update {
            // It is kept apart, since any change of the settings makes the shard list the cluster again.
            if std::mem::take(&mut event.hub_is_stale) {
                self.stale.insert(address.cluster.clone());
            } else {
                self.stale.remove(&address.cluster);
            }
            let settings = Some(Arc::new(event));
            let cluster = self.cluster(&address.cluster);
            cluster.settings.send_if_modified(|held| std::mem::replace(held, settings.clone()) != settings);
            self.review(&cluster);
        }
    }
}

//! Sorts the bus's events into mailboxes, and starts a task for each Application.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::StreamExt;
use swell_bus::{Address, Question, Update, stage};
use swell_proto::{ClusterSettings, Desired, Intent, Report};
use swell_reconcile::Levels;
use swell_service::Ready;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    answering, calls::Caller, cluster::Cluster, freshness::Unconfirmed, mailbox::Mailbox, shard::Shard,
    sharing::Candidates, task::Task,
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
    /// All that the bus holds has been read since the connection was last made, and the controller can see the hub.
    is_in_touch: bool,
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
        is_in_touch: false,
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
            update = pinned.next() => router.pinned(note(&mut caught_up[2], update)),
            update = reports.next() => router.report(note(&mut caught_up[3], update)),
            update = settings.next() => router.settings(note(&mut caught_up[4], update)),
            Some(question) = questions.next() => router.question(question),
            Ok(()) = connection.changed() => {
                // Each connection is followed by a replay, which may have begun by now.
                if !bus.is_connected() {
                    caught_up = [false; 5];
                }
            }
        }
        let is_caught_up = caught_up == [true; 5];
        router.set_in_touch(is_caught_up && bus.is_connected() && !router.is_hub_stale());
        match &mut waiting {
            Some(waiting) => waiting.extend(born),
            None => born.into_iter().for_each(|task| router.start(task)),
        }
        if let Some(tasks) = waiting.take_if(|_| is_caught_up) {
            tasks.into_iter().for_each(|task| router.start(task));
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
        let create = || {
            let cluster = Cluster::new(id);
            cluster.change(|members| members.set_in_touch(self.is_in_touch));
            Arc::new(cluster)
        };
        self.clusters.entry(id.to_owned()).or_insert_with(create).clone()
    }

    fn mailbox(&mut self, address: &Address) -> Arc<Mailbox> {
        self.mailboxes.entry(address.clone()).or_default().clone()
    }

    fn set_in_touch(&mut self, is_in_touch: bool) {
        if std::mem::replace(&mut self.is_in_touch, is_in_touch) != is_in_touch {
            self.clusters.values().for_each(|cluster| cluster.change(|members| members.set_in_touch(is_in_touch)));
        }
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

    fn start(&mut self, task: Box<Task>) {
        self.review(task.cluster());
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(task.run()));
    }

    fn caller(&mut self, cluster: &str) -> Caller {
        Caller { shard: self.shard.clone(), cluster: self.cluster(cluster) }
    }

    /// Returns the Application's task, if this is the first that is heard of it.
    fn intent(&mut self, update: Update<Intent>) -> Option<Box<Task>> {
        match update {
            Update::Put { address, event, .. } => {
                let (intent, mailbox) = (Arc::new(event), self.mailbox(&address));
                if mailbox.post(|levels| levels.intent.replace(intent.clone())).is_some() {
                    return None;
                }
                let caller = self.caller(&address.cluster);
                caller.cluster.join(&address.name, &intent, mailbox.clone());
                Some(Task::new(caller, address, intent.instance_name.clone(), mailbox))
            }
            Update::Removed { address } => {
                let mailbox = self.mailboxes.remove(&address)?;
                let cluster = self.cluster(&address.cluster);
                cluster.leave(&address.name, &mailbox.levels().intent?.instance_name);
                mailbox.post(|levels| levels.is_removed = true);
                self.review(&cluster);
                None
            }
            Update::Reset | Update::CaughtUp => None,
        }
    }

    fn desired(&mut self, update: Update<Desired>, is_caught_up: bool) {
        match update {
            Update::Put { address, event, trace } => {
                let mailbox = self.mailbox(&address);
                mailbox.post_render(trace, |levels| levels.receive_desired(event, !is_caught_up));
                match mailbox.levels().confirmed {
                    Some(_) => self.unconfirmed.remove(&address),
                    None => self.unconfirmed.insert(address),
                }
            }
            Update::Removed { address } => {
                self.unconfirmed.remove(&address);
                self.clear(&address, |levels| levels.desired = None);
            }
            Update::Reset | Update::CaughtUp => {}
        }
    }

    fn confirm(&self, confirmed: Vec<(Address, u64)>) {
        for (address, sequence) in confirmed {
            if let Some(mailbox) = self.mailboxes.get(&address) {
                mailbox.post(|levels| levels.confirm(sequence));
            }
        }
    }

    fn pinned(&mut self, update: Update<Desired>) {
        match update {
            Update::Put { address, event, trace } => {
                self.mailbox(&address).post_render(trace, |levels| levels.receive_pinned(event));
            }
            Update::Removed { address } => self.clear(&address, |levels| levels.pinned = None),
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
                self.mailbox(&address).post(|levels| levels.foreign_report = Some(Arc::new(event)))
            }
            Update::Removed { address } => self.clear(&address, |levels| levels.foreign_report = None),
            Update::Reset | Update::CaughtUp => {}
        }
    }

    /// Drops the mailbox too, if a straggling event was all that it held.
    fn clear(&mut self, address: &Address, clear: impl FnOnce(&mut Levels)) {
        let Some(mailbox) = self.mailboxes.get(address) else { return };
        mailbox.post(clear);
        if mailbox.levels().is_empty() {
            self.mailboxes.remove(address);
        }
    }

    /// Only the shard that holds the cluster has a snapshot, and so only it answers.
    fn question(&mut self, question: Question) {
        let Some(snapshots) = self.mailboxes.get(&question.address).map(|mailbox| mailbox.snapshot.subscribe()) else {
            return;
        };
        let snapshot = snapshots.borrow().clone();
        if let Some(snapshot) = snapshot {
            let answer = answering::answer(self.caller(&question.address.cluster), snapshot, snapshots, question);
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

//! Has the applier hold a cluster and, while it does, the health-assessor watch it.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use swell_api::Reason;
use swell_proto::{HoldRequest, WatchRequest};
use swell_reconcile::{Link, Outage, Session};
use swell_shard::Wire;
use swell_sync::{GroupKind, KindInfo, Settings};
use swell_util::Backoff;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};

use crate::{cluster::Cluster, locks, shard::Shard};

/// A service of the shard that is merely restarting is not worth a condition on every Application.
const RESTART_GRACE: Duration = Duration::from_secs(15);

/// A `Linker` keeps one cluster's [`Link`] up to date.
struct Linker {
    shard: Arc<Shard>,
    cluster: Arc<Cluster>,
    holds_lease: AtomicBool,
}

/// A `Claim` competes for a cluster, and serves it once it is won.
pub struct Claim {
    linker: Arc<Linker>,
    task: AbortOnDropHandle<()>,
}

impl Claim {
    pub fn stake(shard: Arc<Shard>, cluster: Arc<Cluster>) -> Self {
        let linker = Arc::new(Linker { shard, cluster, holds_lease: AtomicBool::new(false) });
        Self { task: AbortOnDropHandle::new(tokio::spawn(maintain(linker.clone()))), linker }
    }

    /// Whether this shard reports on the cluster's Applications, if only to say what is wrong.
    pub fn is_attended(&self) -> bool {
        self.linker.holds_lease.load(Ordering::Relaxed) || matches!(*self.linker.cluster.link.borrow(), Link::Down(_))
    }

    pub async fn give_up(self) {
        self.task.abort();
        let _ = self.task.await;
        self.linker.set(Link::Standby);
    }
}

/// A `Reconnect` paces the tries at one service, and decides when its absence is worth reporting.
struct Reconnect {
    backoff: Backoff,
    since: Option<Instant>,
}

impl Reconnect {
    fn new() -> Self {
        Self { backoff: Backoff::new(Duration::from_millis(20), Duration::from_secs(2)), since: None }
    }

    fn link(&mut self, service: &str, status: &Status) -> Link {
        match status.code() {
            Code::FailedPrecondition | Code::Unauthenticated => down(Reason::ClusterUnusable, status.message()),
            _ if self.since.get_or_insert_with(Instant::now).elapsed() < RESTART_GRACE => Link::Standby,
            _ => down(Reason::ClusterUnusable, format!("the shard's {service} does not answer")),
        }
    }
}

fn down(reason: Reason, message: impl Into<String>) -> Link {
    Link::Down(Outage { reason, message: message.into() })
}

async fn maintain(linker: Arc<Linker>) {
    let mut reconnect = Reconnect::new();
    loop {
        let Err(status) = linker.hold(&mut reconnect).await;
        linker.holds_lease.store(false, Ordering::Relaxed);
        linker.set(reconnect.link("applier", &status));
        reconnect.backoff.wait().await;
    }
}

impl Linker {
    fn set(&self, link: Link) {
        self.cluster.link.send_if_modified(|current| match (&*current, &link) {
            (Link::Standby, Link::Standby) => false,
            (Link::Down(old), Link::Down(new)) if old == new => false,
            _ => {
                *current = link;
                true
            }
        });
    }

    async fn hold(&self, reconnect: &mut Reconnect) -> Result<Infallible, Status> {
        let mut states =
            self.shard.applier.clone().hold(HoldRequest { cluster: self.cluster.id.clone() }).await?.into_inner();
        let mut held = false;
        loop {
            let state = tokio::select! {
                state = states.message() => state?.ok_or_else(|| Status::unavailable("the applier let go"))?,
                never = self.watch_forever(), if held => match never {},
            };
            *reconnect = Reconnect::new();
            held = state.held;
            self.holds_lease.store(held, Ordering::Relaxed);
            let reason = if state.is_unanswered { Reason::ClusterUnreachable } else { Reason::ClusterUnusable };
            self.set(if state.error.is_empty() { Link::Standby } else { down(reason, state.error) });
        }
    }

    async fn watch_forever(&self) -> Infallible {
        let mut reconnect = Reconnect::new();
        let mut settings = self.cluster.settings.subscribe();
        loop {
            let current = settings.borrow_and_update().clone();
            let watch = async {
                match current {
                    Some(current) => {
                        let installation = Settings::parse(&current.data).tracking.installation;
                        let cluster = &self.cluster;
                        let wake = |name: &str| {
                            cluster.mailbox_of(name).iter().for_each(|mailbox| mailbox.changed.notify_one())
                        };
                        tokio::select! {
                            ended = self.watch(&current, &mut reconnect) => ended,
                            never = locks::keep(&self.shard, &cluster.id, &cluster.locks, installation, wake) => match never {},
                        }
                    }
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                Err(status) = watch => {
                    self.set(reconnect.link("health-assessor", &status));
                    reconnect.backoff.wait().await;
                }
                _ = settings.changed() => self.set(Link::Standby),
            }
        }
    }

    async fn watch(
        &self,
        settings: &swell_proto::ClusterSettings,
        reconnect: &mut Reconnect,
    ) -> Result<Infallible, Status> {
        let request = WatchRequest { cluster: self.cluster.id.clone(), settings: settings.data.clone() };
        let mut events = self.shard.assessor.clone().watch(request).await?.into_inner();
        let mut is_up = false;
        loop {
            let event = events.message().await?.ok_or_else(|| Status::unavailable("the watch ended"))?;
            if let Some(catalog) = event.catalog {
                self.cluster
                    .catalog
                    .send_replace(Arc::new(<(GroupKind, KindInfo)>::decode_all(catalog.kinds)?.into_iter().collect()));
                if !std::mem::replace(&mut is_up, true) {
                    *reconnect = Reconnect::new();
                    let mut parsed = Settings::parse(&settings.data);
                    parsed.warnings.extend(catalog.problems);
                    self.set(Link::Up(Arc::new(Session {
                        settings_id: settings.id.clone(),
                        settings: Arc::new(parsed),
                    })));
                }
            }
            for mailbox in event.changed.iter().filter_map(|name| self.cluster.mailbox_of(name)) {
                mailbox.live_changed.notify_one();
            }
        }
    }
}

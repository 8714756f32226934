//! Has the applier hold a cluster and, while it does, the health-assessor watch it.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use swell_proto::{HoldRequest, WatchRequest};
use swell_shard::Wire;
use swell_sync::{GroupKind, KindInfo, Settings};
use swell_util::Backoff;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};

use crate::{Shard, cluster::Cluster, locks};

/// A service of the shard that is merely restarting is not worth a condition on every Application.
const RESTART_GRACE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub enum Link {
    /// Another shard holds the cluster, or nothing is known yet. Say nothing.
    Standby,
    Down(String),
    Up(Arc<Session>),
}

/// An unbroken spell of holding and watching a cluster under one set of settings.
pub struct Session {
    pub settings_id: String,
    pub settings: Arc<Settings>,
}

struct Keeper {
    shard: Arc<Shard>,
    cluster: Arc<Cluster>,
    holds_lease: AtomicBool,
}

/// Competes for a cluster, and serves it once it is won.
pub struct Claim {
    keeper: Arc<Keeper>,
    task: AbortOnDropHandle<()>,
}

impl Claim {
    pub fn stake(shard: Arc<Shard>, cluster: Arc<Cluster>) -> Self {
        let keeper = Arc::new(Keeper { shard, cluster, holds_lease: AtomicBool::new(false) });
        Self { task: AbortOnDropHandle::new(tokio::spawn(maintain(keeper.clone()))), keeper }
    }

    /// Whether this shard reports on the cluster's Applications, if only to say what is wrong.
    pub fn is_attended(&self) -> bool {
        self.keeper.holds_lease.load(Ordering::Relaxed) || matches!(*self.keeper.cluster.link.borrow(), Link::Down(_))
    }

    pub async fn give_up(self) {
        self.task.abort();
        let _ = self.task.await;
        self.keeper.set(Link::Standby);
    }
}

/// Paces the tries at one service, and decides when its absence is worth reporting.
struct Outage {
    backoff: Backoff,
    since: Option<Instant>,
}

impl Outage {
    fn new() -> Self {
        Self { backoff: Backoff::new(Duration::from_millis(20), Duration::from_secs(2)), since: None }
    }

    fn link(&mut self, service: &str, status: &Status) -> Link {
        match status.code() {
            Code::FailedPrecondition | Code::Unauthenticated => Link::Down(status.message().to_owned()),
            _ if self.since.get_or_insert_with(Instant::now).elapsed() < RESTART_GRACE => Link::Standby,
            _ => Link::Down(format!("the shard's {service} does not answer")),
        }
    }
}

async fn maintain(keeper: Arc<Keeper>) {
    let mut outage = Outage::new();
    loop {
        let Err(status) = keeper.hold(&mut outage).await;
        keeper.holds_lease.store(false, Ordering::Relaxed);
        keeper.set(outage.link("applier", &status));
        outage.backoff.wait().await;
    }
}

impl Keeper {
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

    async fn hold(&self, outage: &mut Outage) -> Result<Infallible, Status> {
        let mut states =
            self.shard.applier.clone().hold(HoldRequest { cluster: self.cluster.id.clone() }).await?.into_inner();
        let mut held = false;
        loop {
            let state = tokio::select! {
                state = states.message() => state?.ok_or_else(|| Status::unavailable("the applier let go"))?,
                never = self.watch_forever(), if held => match never {},
            };
            *outage = Outage::new();
            held = state.held;
            self.holds_lease.store(held, Ordering::Relaxed);
            self.set(if state.error.is_empty() { Link::Standby } else { Link::Down(state.error) });
        }
    }

    async fn watch_forever(&self) -> Infallible {
        let mut outage = Outage::new();
        let mut settings = self.cluster.settings.subscribe();
        loop {
            let current = settings.borrow_and_update().clone();
            let watch = async {
                match current {
                    Some(current) => {
                        let installation = Settings::parse(&current.data).tracking.installation;
                        tokio::select! {
                            ended = self.watch(&current, &mut outage) => ended,
                            never = locks::keep(&self.shard, &self.cluster, installation) => match never {},
                        }
                    }
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                Err(status) = watch => {
                    self.set(outage.link("health-assessor", &status));
                    outage.backoff.wait().await;
                }
                _ = settings.changed() => self.set(Link::Standby),
            }
        }
    }

    async fn watch(&self, settings: &swell_proto::ClusterSettings, outage: &mut Outage) -> Result<Infallible, Status> {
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
                    *outage = Outage::new();
                    let mut parsed = Settings::parse(&settings.data);
                    parsed.warnings.extend(catalog.problems);
                    self.set(Link::Up(Arc::new(Session {
                        settings_id: settings.id.clone(),
                        settings: Arc::new(parsed),
                    })));
                }
            }
            let members = self.cluster.members();
            event.changed.iter().for_each(|app| members.wake(app));
        }
    }
}

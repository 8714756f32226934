//! Notices a bus that has stalled, a repo-watcher in trouble, and clusters that no shard reports on, so that an old
//! report does not pass for the present.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use swell_api::{Condition, SyncCode, SyncStatus};
use swell_bus::{Bus, Heard};
use swell_proto::{self as proto, Comparison, Report};
use tokio::time::{Interval, MissedTickBehavior};

use crate::{application::Application, join::join, world::World};

/// In seconds of listening. Longer than a takeover, which is not worth two writes to every status.
const TIMEOUT: u32 = 25;
/// For the same reason, longer than a restart of NATS.
const STALL_TIMEOUT: Duration = Duration::from_secs(15);
const PING_INTERVAL: Duration = Duration::from_secs(2);
const UNATTENDED: &str = "its state is not known";
const OVERSIZED: &str = "it is too large for NATS: raise max_payload there, or move inline values to a file";

pub struct ShardLiveness {
    bus: Bus,
    heartbeats: BoxStream<'static, Heard>,
    pings: BoxStream<'static, Option<String>>,
    seconds: Interval,
    /// For each cluster that has Applications.
    silent_for: HashMap<String, u32>,
    /// Those that have been attended since this process started.
    heard_of: HashSet<String>,
    /// The shards whose next heartbeat is news.
    awaited_shards: HashSet<String>,
    /// By cluster, why the shard that holds it cannot report.
    stalled_shards: HashMap<String, String>,
    /// Why nothing passes the bus, once that has lasted.
    stall: Option<String>,
    /// Why the repo-watcher may miss commits, and for how many seconds of listening.
    repo_watcher_trouble: Option<(String, u32)>,
}

impl ShardLiveness {
    pub async fn start(bus: &Bus) -> Self {
        let heartbeats = match bus.all_heartbeats().await {
            Ok(heartbeats) => heartbeats.boxed(),
            // Only a connection that has been closed for good refuses, and then no second is counted.
            Err(_) => futures::stream::pending().boxed(),
        };
        let pings = futures::stream::unfold(bus.clone(), |bus| async move {
            tokio::time::sleep(PING_INTERVAL).await;
            let trouble = bus.repo_watcher_trouble().await;
            Some((trouble, bus))
        });
        let mut seconds = tokio::time::interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            bus: bus.clone(),
            heartbeats,
            pings: pings.boxed(),
            seconds,
            silent_for: HashMap::new(),
            heard_of: HashSet::new(),
            awaited_shards: HashSet::new(),
            stalled_shards: HashMap::new(),
            stall: None,
            repo_watcher_trouble: None,
        }
    }

    /// Starts the clock for a cluster, unless it runs.
    pub fn expect(&mut self, cluster: &str) {
        self.silent_for.entry(cluster.to_owned()).or_default();
    }

    /// Stops the clock for a cluster that has no Applications, since no shard attends those.
    pub fn excuse(&mut self, cluster: &str) {
        self.silent_for.remove(cluster);
        self.stalled_shards.remove(cluster);
    }

    /// The shard's next heartbeat counts as a change of its clusters.
    pub fn await_shard(&mut self, shard: &str) {
        self.awaited_shards.insert(shard.to_owned());
    }

    pub fn awaits_shard(&self, shard: &str) -> bool {
        self.awaited_shards.contains(shard)
    }

    /// Waits for clusters to fall silent or come back, and returns them. Safe to use in `select!`.
    pub async fn changed(&mut self) -> HashSet<String> {
        let mut changed = HashSet::new();
        while changed.is_empty() {
            let before = (self.stall.clone(), self.warning());
            tokio::select! {
                Some(heard) = self.heartbeats.next() => self.hear(heard, &mut changed),
                Some(trouble) = self.pings.next() => {
                    let seconds = self.repo_watcher_trouble.as_ref().map_or(0, |(_, seconds)| *seconds);
                    self.repo_watcher_trouble = trouble.map(|trouble| (trouble, seconds));
                }
                _ = self.seconds.tick() => self.count_second(&mut changed),
            }
            if before != (self.stall.clone(), self.warning()) {
                changed.extend(self.silent_for.keys().cloned());
            }
        }
        changed
    }

    fn hear(&mut self, Heard { shard, heartbeat }: Heard, changed: &mut HashSet<String>) {
        if !heartbeat.attended.is_empty() && self.awaited_shards.remove(&shard) {
            changed.extend(heartbeat.attended.iter().cloned());
        }
        for cluster in heartbeat.attended {
            if !heartbeat.stall.is_empty() {
                self.stalled_shards.insert(cluster, heartbeat.stall.clone());
                continue;
            }
            self.stalled_shards.remove(&cluster);
            let silence = self.silent_for.get_mut(&cluster).map(std::mem::take);
            if self.heard_of.insert(cluster.clone()) || silence >= Some(TIMEOUT) {
                changed.insert(cluster);
            }
        }
    }

    fn count_second(&mut self, changed: &mut HashSet<String>) {
        let stall = self.bus.stall();
        self.stall = stall.as_ref().filter(|stall| stall.duration >= STALL_TIMEOUT).map(ToString::to_string);
        // While the bus itself fails, nobody else is to blame for being silent.
        if stall.is_some() || !self.bus.is_connected() {
            return;
        }
        for (cluster, silence) in &mut self.silent_for {
            *silence = silence.saturating_add(1);
            changed.extend((*silence == TIMEOUT).then(|| cluster.clone()));
        }
        if let Some((_, seconds)) = &mut self.repo_watcher_trouble {
            *seconds = seconds.saturating_add(1);
        }
    }

    /// For every Application, while the repo-watcher may miss commits.
    pub fn warning(&self) -> Option<Condition> {
        let (trouble, _) = self.repo_watcher_trouble.as_ref().filter(|(_, seconds)| *seconds >= TIMEOUT)?;
        Some(Condition::new(Condition::STALE, trouble))
    }

    /// The report, with Unknown in place of its comparison if nobody stands behind it. `is_oversized` tells that the
    /// Application's Intent does not pass the bus.
    pub fn vet<'a>(
        &self,
        cluster: Option<&str>,
        app: &Application,
        is_oversized: bool,
        report: Option<&'a Report>,
        world: &World,
    ) -> Option<Cow<'a, Report>> {
        // What an earlier process found stands until the cluster is heard of.
        let was_unattended = || app.status.conditions.iter().any(|condition| condition.message.contains(UNATTENDED));
        let is_unattended = |cluster: &&str| {
            self.silent_for.get(*cluster) >= Some(&TIMEOUT) || (!self.heard_of.contains(*cluster) && was_unattended())
        };
        let is_unknown = self.stall.is_some() || is_oversized || cluster.as_ref().is_some_and(is_unattended);
        let Some(joined) = is_unknown.then(|| join(app, world).ok()).flatten() else {
            return report.map(Cow::Borrowed);
        };
        let (message, refresh) = match &self.stall {
            // The refresh stays asked for, so that it is carried out when the bus is back.
            Some(stall) => (stall.clone(), String::new()),
            None if is_oversized => (OVERSIZED.to_owned(), app.refresh.clone()),
            None => {
                let why = self.why_unattended(joined.cluster);
                (format!("cluster {}: {UNATTENDED}, because {why}", joined.cluster.server), app.refresh.clone())
            }
        };
        let sync = SyncStatus { status: SyncCode::Unknown, ..app.status.sync.clone() };
        let comparison = Comparison {
            slot_id: joined.target_slot_id,
            refresh,
            sync_json: serde_json::to_string(&sync).unwrap_or_default(),
            health: "Unknown".into(),
            conditions: vec![proto::Condition { r#type: Condition::COMPARISON_ERROR.into(), message }],
            ..Comparison::default()
        };
        Some(Cow::Owned(Report { comparison: Some(comparison), writing: false, ..report.cloned().unwrap_or_default() }))
    }

    fn why_unattended(&self, cluster: &swell_cluster::ClusterEntry) -> String {
        if let Some(stall) = self.stalled_shards.get(&cluster.id) {
            return format!("its shard cannot report: {stall:.500}");
        }
        let why = match &cluster.spoke {
            None => "no shard holds it: check that a planner, an applier and a health-assessor run and reach NATS",
            Some(signer) if signer == swell_cluster::REVOKED => {
                "its spoke has been revoked: `swell spoke add --replace` issues new credentials"
            }
            Some(_) if !self.bus.admits_spokes() => {
                "it is a spoke, and the hub takes none: start the hub with --spoke-listen or --spokes"
            }
            Some(_) => "its spoke is not in touch with the hub: check that it runs and reaches NATS",
        };
        why.to_owned()
    }
}

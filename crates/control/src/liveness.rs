//! Notices a bus that has stalled, a repo-watcher in trouble, and clusters that no shard reports on, so that an old
//! report does not pass for the present.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use swell_api::{Condition, Reason, SyncCode, SyncStatus};
use swell_proto::{Comparison, Heartbeat, Report};

use crate::{
    application::Application,
    join::join,
    world::{Cluster, ClusterKind, World},
};

/// In seconds of listening. Longer than a takeover, which is not worth two writes to every status.
const TIMEOUT: u32 = 25;
/// For the same reason, longer than a restart of NATS.
const STALL_TIMEOUT: Duration = Duration::from_secs(15);
const OVERSIZED: &str = "it is too large for NATS: raise max_payload there, or move inline values to a file";

/// Describes the controller's own connection to the bus.
#[derive(Clone, Debug, Default)]
pub struct BusHealth {
    pub is_connected: bool,
    /// Why every write to it has failed, and for how long.
    pub stall: Option<(String, Duration)>,
    pub admits_spokes: bool,
}

/// Knows which clusters a running shard reports on.
#[derive(Default)]
pub struct ShardLiveness {
    admits_spokes: bool,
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
    /// Starts the clock for a cluster, unless it runs.
    pub fn track(&mut self, cluster: &str) {
        self.silent_for.entry(cluster.to_owned()).or_default();
    }

    /// Stops the clock for a cluster that has no Applications, since no shard attends those.
    pub fn untrack(&mut self, cluster: &str) {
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

    /// Returns the clusters whose Applications must be looked at again.
    pub fn set_repo_watcher_trouble(&mut self, trouble: Option<String>) -> BTreeSet<String> {
        let before = self.warning();
        let seconds = self.repo_watcher_trouble.as_ref().map_or(0, |(_, seconds)| *seconds);
        self.repo_watcher_trouble = trouble.map(|trouble| (trouble, seconds));
        if before == self.warning() { BTreeSet::new() } else { self.silent_for.keys().cloned().collect() }
    }

    /// Returns the clusters that have come back.
    pub fn hear(&mut self, shard: &str, heartbeat: Heartbeat) -> BTreeSet<String> {
        let mut changed = BTreeSet::new();
        if !heartbeat.attended.is_empty() && self.awaited_shards.remove(shard) {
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
        changed
    }

    /// Returns the clusters whose Applications must be looked at again.
    pub fn count_second(&mut self, bus: &BusHealth) -> BTreeSet<String> {
        let before = (self.stall.take(), self.warning());
        let mut changed = BTreeSet::new();
        self.admits_spokes = bus.admits_spokes;
        self.stall = bus.stall.clone().filter(|(_, duration)| *duration >= STALL_TIMEOUT).map(|(cause, _)| cause);
        // While the bus itself fails, nobody else is to blame for being silent.
        if bus.is_connected && bus.stall.is_none() {
            for (cluster, silence) in &mut self.silent_for {
                *silence = silence.saturating_add(1);
                changed.extend((*silence == TIMEOUT).then(|| cluster.clone()));
            }
            if let Some((_, seconds)) = &mut self.repo_watcher_trouble {
                *seconds = seconds.saturating_add(1);
            }
        }
        if before != (self.stall.clone(), self.warning()) {
            changed.extend(self.silent_for.keys().cloned());
        }
        changed
    }

    /// For every Application, while the repo-watcher may miss commits.
    pub fn warning(&self) -> Option<Condition> {
        let (trouble, _) = self.repo_watcher_trouble.as_ref().filter(|(_, seconds)| *seconds >= TIMEOUT)?;
        Some(Condition::new(Condition::STALE, trouble))
    }

    /// The report, with Unknown in place of its comparison if no running shard confirms it. `is_oversized` tells that the
    /// Application's Intent does not pass the bus.
    pub fn mark_stale<'a>(
        &self,
        cluster: Option<&str>,
        app: &Application,
        is_oversized: bool,
        report: Option<&'a Report>,
        world: &World,
    ) -> Option<Cow<'a, Report>> {
        // What an earlier process found stands until the cluster is heard of.
        let was_unattended =
            || app.status.conditions.iter().any(|condition| condition.cause.reason == Reason::ClusterUnattended);
        let is_unattended = |cluster: &&str| {
            self.silent_for.get(*cluster) >= Some(&TIMEOUT) || (!self.heard_of.contains(*cluster) && was_unattended())
        };
        let is_unknown = self.stall.is_some() || is_oversized || cluster.as_ref().is_some_and(is_unattended);
        let Some(joined) = is_unknown.then(|| join(app, world).ok()).flatten() else {
            return report.map(Cow::Borrowed);
        };
        let (cause, message, refresh) = match &self.stall {
            // The refresh stays asked for, so that it is carried out when the bus is back.
            Some(stall) => (Reason::BusStalled.into(), stall.clone(), String::new()),
            None if is_oversized => (Reason::TooLarge.into(), OVERSIZED.to_owned(), app.refresh.clone()),
            None => {
                let why = self.why_unattended(&joined.cluster);
                let server = &joined.cluster.server;
                let message = format!("cluster {server}: its state is not known, because {why}");
                (Reason::ClusterUnattended.naming(server), message, app.refresh.clone())
            }
        };
        let sync = SyncStatus { status: SyncCode::Unknown, ..app.status.sync.clone() };
        let comparison = Comparison {
            slot_id: joined.target_slot_id,
            refresh,
            sync_json: serde_json::to_string(&sync).unwrap_or_default(),
            health: "Unknown".into(),
            conditions: vec![Condition::new(Condition::COMPARISON_ERROR, message).because(cause).into()],
            ..Comparison::default()
        };
        Some(Cow::Owned(Report { comparison: Some(comparison), writing: false, ..report.cloned().unwrap_or_default() }))
    }

    fn why_unattended(&self, cluster: &Cluster) -> String {
        if let Some(stall) = self.stalled_shards.get(&cluster.id) {
            return format!("its shard cannot report: {stall:.500}");
        }
        let why = match cluster.kind {
            ClusterKind::Direct => {
                "no shard holds it: check that a planner, an applier and a health-assessor run and reach NATS"
            }
            ClusterKind::RevokedSpoke => {
                "its spoke has been revoked: `swell spoke add --replace` issues new credentials"
            }
            ClusterKind::Spoke if !self.admits_spokes => {
                "it is a spoke, and the hub takes none: start the hub with --spoke-listen or --spokes"
            }
            ClusterKind::Spoke => "its spoke is not in touch with the hub: check that it runs and reaches NATS",
        };
        why.to_owned()
    }
}

//! Notices clusters that no shard reports on, so that an old report does not pass for the present.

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
const PATIENCE: u32 = 25;
const UNATTENDED: &str = "its state is not known";

pub struct Attendance {
    bus: Bus,
    heartbeats: BoxStream<'static, Heard>,
    seconds: Interval,
    /// For each cluster that has Applications.
    silent_for: HashMap<String, u32>,
    /// Those that have been attended since this process started.
    heard_of: HashSet<String>,
}

impl Attendance {
    pub async fn start(bus: &Bus) -> Self {
        let heartbeats = match bus.all_heartbeats().await {
            Ok(heartbeats) => heartbeats.boxed(),
            // Only a connection that has been closed for good refuses, and then no second is counted.
            Err(_) => futures::stream::pending().boxed(),
        };
        let mut seconds = tokio::time::interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { bus: bus.clone(), heartbeats, seconds, silent_for: HashMap::new(), heard_of: HashSet::new() }
    }

    /// Starts the clock for a cluster, unless it runs.
    pub fn expect(&mut self, cluster: &str) {
        self.silent_for.entry(cluster.to_owned()).or_default();
    }

    /// Stops the clock for a cluster that has no Applications, since no shard attends those.
    pub fn excuse(&mut self, cluster: &str) {
        self.silent_for.remove(cluster);
    }

    /// Waits for clusters to fall silent or come back, and returns them. Safe to use in `select!`.
    pub async fn changed(&mut self) -> HashSet<String> {
        let mut changed = HashSet::new();
        while changed.is_empty() {
            tokio::select! {
                Some(heard) = self.heartbeats.next() => {
                    for cluster in heard.heartbeat.attended {
                        let silence = self.silent_for.get_mut(&cluster).map(std::mem::take);
                        if self.heard_of.insert(cluster.clone()) || silence >= Some(PATIENCE) {
                            changed.insert(cluster);
                        }
                    }
                }
                _ = self.seconds.tick() => {
                    for (cluster, silence) in self.silent_for.iter_mut().filter(|_| self.bus.is_connected()) {
                        *silence = silence.saturating_add(1);
                        changed.extend((*silence == PATIENCE).then(|| cluster.clone()));
                    }
                }
            }
        }
        changed
    }

    /// The report, with Unknown in place of its comparison if nobody stands behind it.
    pub fn vet<'a>(
        &self,
        cluster: Option<&str>,
        app: &Application,
        report: Option<&'a Report>,
        world: &World,
    ) -> Option<Cow<'a, Report>> {
        // What an earlier process found stands until the cluster is heard of.
        let was_unattended = || app.status.conditions.iter().any(|condition| condition.message.contains(UNATTENDED));
        let is_unattended = |cluster: &&str| {
            self.silent_for.get(*cluster) >= Some(&PATIENCE) || (!self.heard_of.contains(*cluster) && was_unattended())
        };
        let Some(joined) = cluster.filter(is_unattended).and_then(|_| join(app, world).ok()) else {
            return report.map(Cow::Borrowed);
        };
        let why = match &joined.cluster.spoke {
            None => "no shard holds it: check that a planner, an applier and a health-assessor run and reach NATS",
            Some(signer) if signer == swell_cluster::REVOKED => {
                "its spoke has been revoked: `swell spoke add --replace` issues new credentials"
            }
            Some(_) if !self.bus.admits_spokes() => {
                "it is a spoke, and the hub takes none: start the hub with --spoke-listen or --spokes"
            }
            Some(_) => "its spoke is not in touch with the hub: check that it runs and reaches NATS",
        };
        let message = format!("cluster {}: {UNATTENDED}, because {why}", joined.cluster.server);
        let sync = SyncStatus { status: SyncCode::Unknown, ..app.status.sync.clone() };
        let comparison = Comparison {
            slot_id: joined.target_slot_id,
            refresh: app.refresh.clone(),
            sync_json: serde_json::to_string(&sync).unwrap_or_default(),
            health: "Unknown".into(),
            conditions: vec![proto::Condition { r#type: Condition::COMPARISON_ERROR.into(), message }],
            ..Comparison::default()
        };
        Some(Cow::Owned(Report { comparison: Some(comparison), writing: false, ..report.cloned().unwrap_or_default() }))
    }
}

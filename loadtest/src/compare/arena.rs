//! One contender on fresh clusters, and the work that it is timed at. Each trial checks the clusters afterwards.

use std::{
    collections::HashMap,
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;
use swell_manifest::Object;
use swell_testbed::{AuditEntry, Cluster, Daemon};

use super::{
    contenders::{Contender, USER},
    fleet::{App, Fleet, RELEASE, SETTINGS},
};
use crate::{
    bench::start_cluster,
    measure::Calls,
    usage::{Spending, cpu_time},
    workload::verify,
};

/// A contender is quiet when it uses less than this share of a core.
const QUIET: f64 = 0.1;
const QUIET_FOR: Duration = Duration::from_secs(3);
/// One that polls may never be.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);
/// For any one change to land. A peer may work through all other Applications first.
const MAX_WAIT: Duration = Duration::from_secs(900);

/// Times one contender on clusters of its own.
pub struct Arena {
    pub contender: Box<dyn Contender>,
    pub clusters: Vec<Cluster>,
}

/// Records what a restart cost a contender.
pub struct Restart {
    pub took: Duration,
    pub renders: Option<usize>,
    pub writes: usize,
}

/// Sees each Application's release as soon as the API server does.
pub struct Releases {
    events: Receiver<Value>,
    live: HashMap<String, Value>,
}

impl Releases {
    fn wait<'a>(&mut self, apps: impl IntoIterator<Item = &'a App>) -> Result<()> {
        for app in apps {
            let wanted = &app.objects()[0]["data"][RELEASE];
            while self.live.get(&app.name) != Some(wanted) {
                self.next().with_context(|| format!("{} did not get release {wanted}", app.name))?;
            }
        }
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        let map = &self.events.recv_timeout(MAX_WAIT)?["object"];
        if map.name() == SETTINGS {
            self.live.insert(map.namespace().into(), map["data"][RELEASE].clone());
        }
        Ok(())
    }
}

impl Arena {
    pub fn new(fleet: &Fleet, start: impl FnOnce(&[Cluster]) -> Result<Box<dyn Contender>>) -> Result<Self> {
        let clusters = (0..fleet.clusters()).map(|_| start_cluster()).collect::<Result<Vec<_>>>()?;
        Ok(Self { contender: start(&clusters)?, clusters })
    }

    pub fn daemons(&self) -> Vec<&Daemon> {
        self.contender.services().into_iter().chain(self.contender.store()).collect()
    }

    pub fn verify(&self, fleet: &Fleet) -> Result<()> {
        self.clusters.iter().enumerate().try_for_each(|(index, cluster)| {
            let apps = fleet.apps.iter().filter(|app| app.cluster == index);
            verify(&cluster.api, &apps.flat_map(App::objects).collect::<Vec<_>>())
        })
    }

    /// Does the work, and prints its requests to the hub and what each process spent on it.
    pub fn profiled<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let daemons = self.daemons().into_iter().chain(self.clusters.iter().flat_map(Cluster::servers)).collect();
        let (mut spending, since) = (Spending::begin(daemons)?, Timestamp::now());
        let result = work()?;
        spending.print()?;
        println!("{}", Calls::of(&self.calls(since)?));
        Ok(result)
    }

    /// So that what one trial left to do is not charged to the next.
    pub fn settle(&self) -> Result<()> {
        let start = Instant::now();
        loop {
            let before = cpu_time(&self.daemons())?;
            std::thread::sleep(QUIET_FOR);
            if cpu_time(&self.daemons())? - before < QUIET_FOR.mul_f64(QUIET) || start.elapsed() > SETTLE_TIMEOUT {
                return Ok(());
            }
        }
    }

    /// From asking for the Applications until the contender says that all are in sync and healthy.
    pub fn cold(&self, fleet: &Fleet) -> Result<Duration> {
        let start = Instant::now();
        self.contender.deploy(fleet)?;
        self.contender.converged(fleet)?;
        let took = start.elapsed();
        self.verify(fleet).map(|()| took)
    }

    pub fn releases(&self, fleet: &Fleet) -> Result<Releases> {
        let mut releases = Releases { events: self.clusters[0].api.watch("ConfigMap", "")?, live: HashMap::new() };
        releases.wait(&fleet.apps).map(|()| releases)
    }

    /// From the webhook until the last change is applied.
    pub fn commit(&self, fleet: &mut Fleet, changed: Vec<usize>, releases: &mut Releases) -> Result<Duration> {
        let push = fleet.commit(changed)?;
        let start = Instant::now();
        self.contender.announce(fleet, &push)?;
        releases.wait(push.changed.iter().map(|index| &fleet.apps[*index]))?;
        Ok(start.elapsed())
    }

    /// From the end of an apply that changes a ConfigMap until it is as it was, by the contender's doing or by `repair`.
    pub fn drift(&self, app: &App, releases: &mut Releases, repair: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let mut drifted = app.objects().swap_remove(0);
        drifted["data"][RELEASE] = "by hand".into();
        self.clusters[0].api.apply("drift", "", &drifted)?;
        let start = Instant::now();
        repair()?;
        while releases.live[&app.name] != drifted["data"][RELEASE] {
            releases.next()?;
        }
        releases.wait([app]).map(|()| start.elapsed())
    }

    pub fn stop(&self) {
        std::thread::scope(|scope| {
            self.contender.services().into_iter().for_each(|service| drop(scope.spawn(|| service.stop())))
        });
    }

    pub fn start(&self) -> Result<()> {
        self.contender.services().into_iter().try_for_each(Daemon::start)
    }

    /// Statuses stay Synced over a restart, so a refresh of each is asked for while nothing runs. That shows when each
    /// has really been compared again.
    pub fn restart(&self, fleet: &Fleet) -> Result<Restart> {
        self.stop();
        self.contender.ask_for_refresh(fleet)?;
        let (renders, since, start) = (self.contender.renders(), Timestamp::now(), Instant::now());
        let took = self.profiled(|| {
            self.start()?;
            self.contender.converged(fleet).map(|()| start.elapsed())
        })?;
        self.settle()?;
        let is_to_target =
            |call: &&AuditEntry| call.is_write() && fleet.apps.iter().any(|app| app.name == call.namespace);
        let writes = self.calls(since)?.iter().filter(is_to_target).count();
        Ok(Restart { took, renders: self.contender.renders().zip(renders).map(|(now, before)| now - before), writes })
    }

    /// The contender's requests to the hub.
    pub fn calls(&self, since: Timestamp) -> Result<Vec<AuditEntry>> {
        self.daemons().into_iter().try_for_each(Daemon::check_alive)?;
        self.clusters[0].audit.entries(|entry| entry.user == USER && entry.received >= since)
    }
}

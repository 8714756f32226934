//! What people do and what breaks, at random.

use rand::{
    RngExt,
    seq::{IndexedRandom, IteratorRandom},
};
use serde_json::{Value, json};
use swell_api::names;
use swell_control::Event;
use swell_manifest::Object;

use crate::{
    Simulation,
    bus::Bus,
    cluster::Cluster,
    git::{Damage, revision},
    hub::{MARK, Restriction},
    witness::{REQUEST_INFO, is_running},
};

/// Holds old copies, any of which may be restored.
#[derive(Default)]
pub struct Backups {
    cluster: Cluster,
    bus: Bus,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestKind {
    Manual,
    /// It calls itself automated, asks for a hard refresh, and clears the record.
    Kargo,
    Rollback,
}

impl Simulation {
    /// Does one thing, and schedules the next.
    pub fn disturb(&mut self) {
        if !self.clock.is_stormy {
            return;
        }
        // Bursts find Swell at work, and pauses let it settle.
        let pause = if self.clock.chance(0.6) { 1..1500 } else { 1500..14_000 };
        self.clock.after(pause, Self::disturb);
        let is_busy = self.clock.chance(0.6);
        let apps = self.hub.apps.iter();
        let busy = apps.clone().filter(|(_, object)| is_busy && is_running(object)).choose(&mut self.clock.random);
        let Some((&app, _)) = busy.or_else(|| apps.choose(&mut self.clock.random)) else { return };
        match self.clock.random.random_range(0..100) {
            0..32 => self.push(),
            32..38 => self.request(app, RequestKind::Manual),
            38..45 => {
                if self.clock.chance(0.5) {
                    self.push();
                }
                self.request(app, RequestKind::Kargo);
            }
            45..47 => self.request(app, RequestKind::Rollback),
            47..54 => self.terminate(app),
            54..59 => self.withdraw_request(app),
            59..70 => self.meddle(),
            70..74 => {
                let choices = [Restriction::None, Restriction::None, Restriction::Deployments, Restriction::Window];
                let restriction = *choices.choose(&mut self.clock.random).unwrap();
                self.restrict(restriction);
            }
            74..78 => self.backups = Backups { cluster: self.cluster.clone(), bus: self.bus.clone() },
            _ => self.break_something(),
        }
    }

    fn push(&mut self) {
        // Only a file that gave a deployed object is damaged. Hidden damage is found only by a shard that saw the file.
        let damage = if self.shards.len() == 1 && self.clock.chance(0.5) { Damage::Hidden } else { Damage::Visible };
        let deployed = Vec::from_iter(self.hub.apps.keys().copied().filter(|app| self.is_deployed(*app)));
        let change =
            self.git.commit(&mut self.clock.random, |app| if deployed.contains(&app) { damage } else { Damage::None });
        trace!(self, "commit {} {change}", self.git.head());
        self.witness.count("a file is damaged", change.starts_with("damages"));
        self.clock.after(10..3000, Self::fetch);
    }

    pub fn request(&mut self, app: usize, kind: RequestKind) {
        trace!(self, "app-{app}: a request: {kind:?}");
        let is_automatic = is_running(&self.hub.apps[&app]) && self.hub.apps[&app]["operation"].is_null();
        self.witness.count("Kargo asks during an automatic sync", kind == RequestKind::Kargo && is_automatic);
        let mut operation = json!({
            "initiatedBy": {"username": "someone", "automated": kind == RequestKind::Kargo},
            "info": [{"name": REQUEST_INFO, "value": self.open_request(app, kind)}],
            "sync": {"prune": kind == RequestKind::Manual, "syncOptions": self.hub.apps[&app]["spec"]["syncPolicy"]["syncOptions"]},
        });
        if kind == RequestKind::Rollback {
            operation["sync"]["revision"] = revision(self.clock.random.random_range(0..=self.git.head())).into();
            operation["sync"]["syncStrategy"] = json!({"apply": {}});
        }
        // The API clears the record too, and kubectl does not.
        let clears_record = kind == RequestKind::Kargo || self.clock.chance(0.5);
        self.edit_app(app, |object| {
            object["operation"] = operation;
            if clears_record {
                json_patch::merge(object, &json!({"status": {"operationState": null}}));
            }
            if kind == RequestKind::Kargo {
                object.set_annotation(names::REFRESH, "hard");
            }
        });
    }

    pub fn terminate(&mut self, app: usize) {
        if is_running(&self.hub.apps[&app]) {
            self.expect_end(app);
            self.edit_app(app, |object| object["status"]["operationState"]["phase"] = "Terminating".into());
        }
    }

    fn withdraw_request(&mut self, app: usize) {
        if self.hub.apps[&app]["operation"].is_object() {
            self.witness.count("a request is withdrawn", true);
            self.expect_withdrawal(app);
            self.edit_app(app, |object| json_patch::merge(object, &json!({"operation": null})));
        }
    }

    pub fn restrict(&mut self, restriction: Restriction) {
        let former = std::mem::replace(&mut self.hub.restriction, restriction);
        if former != restriction {
            self.witness.was_narrowed = [former, restriction].contains(&Restriction::Deployments);
            if former == Restriction::Deployments {
                self.witness.unprotected_until = self.git.head();
            }
            trace!(self, "the project forbids {restriction:?}");
            self.witness.restricted_at = self.clock.now;
            self.tell_controller(Event::World(self.hub.world()));
        }
    }

    /// Called when a workload is slow, so that a narrowed project finds a sync between its waves.
    pub fn narrow_project_now_and_then(&mut self) {
        if self.clock.fault(0.15) {
            self.clock.after(100..2000, |sim| sim.restrict(Restriction::Deployments));
            self.clock.after(30_000..50_000, |sim| sim.restrict(Restriction::None));
        }
    }

    /// Somebody edits, deletes, touches or takes an object.
    fn meddle(&mut self) {
        let Some((key, stored)) = self.cluster.objects.clone().into_iter().choose(&mut self.clock.random) else {
            return;
        };
        trace!(self, "somebody meddles with {}", key.name);
        let is_wanted = self.git.0.iter().flatten().any(|folder| folder.files.contains_key(&key.name));
        match self.clock.random.random_range(0..4) {
            _ if stored.live.hook || stored.live.terminating => self.cluster.change(&key, |_| {}),
            _ if !is_wanted => self.cluster.change(&key, |object| object.set_label(MARK, "another")),
            _ if !self.git.holds(&key.name) => {
                let id = format!("another:/{}:{}/{}", key.kind, key.namespace, key.name);
                self.cluster.change(&key, |object| object.set_annotation(names::TRACKING_ID, id));
            }
            0 => assert!(self.cluster.delete(&key, &Value::Null).is_ok()),
            1 => self.cluster.change(&key, |_| {}),
            _ => self.cluster.change(&key, |object| object["spec"] = "drifted".into()),
        }
    }

    fn break_something(&mut self) {
        let shard = self.lease.holder.unwrap_or(0);
        let downtime = if self.clock.chance(0.15) { 30_000..45_000 } else { 3000..8000 };
        let fault = match self.clock.random.random_range(0..12) {
            0 | 1 => {
                self.crash_shard(shard, downtime);
                "the planner crashes"
            }
            2 | 3 => {
                self.crash_applier();
                "the applier crashes"
            }
            4 | 5 => {
                self.crash_controller(100..8000);
                "the controller crashes"
            }
            6 => {
                self.lose_lease(downtime, false);
                "the Lease is lost"
            }
            7 => {
                self.lose_lease(downtime, true);
                "the cluster is down"
            }
            8 => {
                self.relist(true);
                self.clock.after(100..5000, |sim| sim.relist(false));
                "the watch fails"
            }
            9 => {
                // Every request is cut off, and has ended by the time that the backup is in place.
                self.lose_lease(4000..8000, true);
                self.clock.after(2000..2001, |sim| sim.restore_cluster(&sim.backups.cluster.clone()));
                "the cluster is restored"
            }
            _ => {
                let restarts_shards = self.clock.chance(0.7);
                self.restore_bus(self.backups.bus.clone(), restarts_shards);
                "the bus is restored"
            }
        };
        trace!(self, "{fault}");
        self.witness.count(fault, true);
    }
}

//! A model of the applier's requests: each reads, and later writes on the strength of that read.

use serde_json::Value;
use swell_manifest::ObjectKey;

use super::cluster::{Cluster, Stored};
use crate::{
    Action, Live, Phase, Plan, fence,
    gate::{Fate, Neighbours},
    machine::{Effect, Machine, Outcome, Verb},
};

pub enum Write {
    Apply(Value),
    Delete(Value),
}

/// A write that the cluster has taken.
pub enum Landed {
    Applied {
        stored: Stored,
        phase: Phase,
        created: bool,
    },
    /// Holds the version that was deleted.
    Pruned(Stored),
}

pub struct Request {
    pub effect: Effect,
    pub key: ObjectKey,
    /// The object as it was last seen or read.
    basis: Option<Live>,
    neighbours: Neighbours,
    /// Past the fence, and on its way.
    pub sent: Option<Write>,
    /// Answered, though the machine has not heard yet.
    pub outcome: Option<Outcome>,
}

impl Request {
    pub fn new(effect: Effect, plan: &Plan, machine: &Machine) -> Self {
        let (basis, neighbours) = (machine.live(effect.task).cloned(), machine.neighbours(effect.task));
        Self { effect, key: plan.tasks[effect.task].key.clone(), basis, neighbours, sent: None, outcome: None }
    }

    pub fn step(&mut self, plan: &Plan, cluster: &mut Cluster) -> Option<Landed> {
        match self.sent.take() {
            Some(write) => return self.land(write, plan, cluster),
            None => self.outcome = self.decide(plan, cluster),
        }
        None
    }

    fn read(&mut self, cluster: &Cluster) {
        self.basis = cluster.sighting(&self.key).live().cloned();
    }

    fn decide(&mut self, plan: &Plan, cluster: &mut Cluster) -> Option<Outcome> {
        let task = &plan.tasks[self.effect.task];
        if task.is_hook() && (self.basis.is_some() || self.effect.verb != Verb::Write) || self.effect.verb == Verb::Read
        {
            self.read(cluster);
        }
        let release =
            |cluster: &mut Cluster, key| cluster.change(key, |object| object["metadata"]["finalizers"] = Value::Null);
        self.sent = Some(match (self.effect.verb, &self.basis) {
            (Verb::DryRun | Verb::ValidateOnly, _) => return Some(Outcome::Done),
            (Verb::Read, Some(live)) => return Some(Outcome::Found(Box::new(live.clone()))),
            (Verb::Read | Verb::Prune, None) => return Some(Outcome::Gone),
            (Verb::Release | Verb::Discard, live) => {
                if live.as_ref().is_some_and(|live| plan.started(task, live)) {
                    release(cluster, &self.key);
                    if self.effect.verb == Verb::Discard {
                        let _ = cluster.delete(&self.key, &Value::Null);
                    }
                }
                return Some(Outcome::Done);
            }
            (Verb::Prune, Some(live)) => match plan.fate(task, live, &self.neighbours) {
                Fate::Delete(_) if live.terminating => return Some(Outcome::Deleted { uid: live.uid.clone() }),
                Fate::Delete(permit) => Write::Delete(permit.delete_options(plan.propagation)),
                other => return other.reason().map(Outcome::Spared),
            },
            (Verb::Write, None) => Write::Apply(fence::if_absent(task.manifest.clone())),
            (Verb::Write, Some(live)) if task.is_hook() && *live.hook_run == plan.hook_run(task) => {
                return Some(Outcome::Written { live: Box::new(live.clone()), before: None });
            }
            (Verb::Write, Some(live)) if task.is_hook() => {
                let uid = live.uid.clone();
                release(cluster, &self.key);
                let _ = cluster.delete(&self.key, &Value::Null);
                return Some(Outcome::Deleted { uid });
            }
            (Verb::Write, Some(live)) if live.terminating => return Some(Outcome::Deleted { uid: live.uid.clone() }),
            (Verb::Write, Some(live)) => Write::Apply(fence::if_unchanged(task.manifest.clone(), live)),
        });
        None
    }

    fn land(&mut self, write: Write, plan: &Plan, cluster: &mut Cluster) -> Option<Landed> {
        let task = &plan.tasks[self.effect.task];
        let before = cluster.objects.get(&self.key).cloned();
        if !self.arrive(write, cluster) {
            self.read(cluster);
            return None;
        }
        let after = cluster.objects[&self.key].clone();
        let (outcome, landed) = match before {
            Some(before) if task.action == Action::Prune => {
                (Outcome::Deleted { uid: before.live.uid.clone() }, Landed::Pruned(before))
            }
            before => {
                let (live, created) = (Box::new(after.live.clone()), before.is_none());
                let outcome = Outcome::Written { live, before: before.map(|before| Box::new(before.live)) };
                (outcome, Landed::Applied { stored: after, phase: task.phase, created })
            }
        };
        self.outcome = Some(outcome);
        Some(landed)
    }

    /// Returns whether the server took it, which may be long after its sender has died.
    pub fn arrive(&self, write: Write, cluster: &mut Cluster) -> bool {
        let version = cluster.objects.get(&self.key).map(|stored| stored.live.version.clone());
        let landed = match write {
            Write::Apply(body) => cluster.apply(body).is_ok(),
            Write::Delete(options) => cluster.delete(&self.key, &options).is_ok(),
        };
        let is_as_read = version == self.basis.as_ref().map(|live| live.version.clone());
        assert!(!landed || is_as_read, "guarantee 5: {} was changed since it was read", self.key);
        landed
    }
}

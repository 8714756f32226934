//! The applier around the real sync machine. Each of its requests reads, and later writes on the strength of that read.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use swell_manifest::ObjectKey;
use swell_proto::Judgement;
use swell_reconcile::Answer;
use swell_sync::{
    Action, Control, Live, Plan, Task, fence,
    gate::{Fate, Neighbours},
    machine::{Effect, Machine, Outcome, Verb},
    refusal::Refusal,
};

use crate::{
    Simulation,
    clock::{Channel, Timer},
    hub::name,
    shard::Caller,
};

struct Run {
    plan: Arc<Plan>,
    machine: Machine,
    timer: Timer,
    written: Vec<Judgement>,
    /// The requests that get no answer.
    hanging: Vec<Effect>,
}

/// Holds the plans that are being carried out, all of which a crash loses.
#[derive(Default)]
pub struct Applier(BTreeMap<Caller, Run>);

impl Applier {
    pub fn followed_keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.0.values().flat_map(|run| &run.plan.tasks).map(|task| &task.key)
    }
}

struct Request {
    caller: Caller,
    plan: Arc<Plan>,
    effect: Effect,
    /// The object as it was last seen or read.
    basis: Option<Live>,
    neighbours: Neighbours,
}

enum Next {
    Apply(Value),
    Delete(Value),
    Done(Outcome),
}

fn judgement(key: &ObjectKey, live: Option<&Live>, in_sync: bool) -> Judgement {
    let ObjectKey { group, kind, namespace, name } = key.clone();
    Judgement {
        key: Some(swell_proto::ObjectKey { group, kind, namespace, name }),
        resource_version: live.map(|live| live.version.to_string()).unwrap_or_default(),
        fingerprint: live.map_or(0, |live| live.fingerprint),
        in_sync,
        ..Judgement::default()
    }
}

impl Simulation {
    /// A dry run sees the truth, though the watch may lag.
    pub fn judge(&self, app: usize, task: &Task) -> Judgement {
        judgement(&task.key, self.read(&task.key).as_ref(), self.cluster.has(&task.manifest, &name(app)))
    }

    fn read(&self, key: &ObjectKey) -> Option<Live> {
        self.cluster.objects.get(key).map(|stored| stored.live.clone())
    }

    pub fn start_plan(&mut self, caller: Caller, plan: Plan, control: Control) {
        self.clock.send(Channel::ToApplier, move |sim| {
            if sim.lease.holder != Some(caller.shard) {
                return sim.break_off(caller);
            }
            let tasks = Vec::from_iter(plan.tasks.iter().map(|task| (&task.key.name, task.step(), &task.action)));
            trace!(sim, "app-{}: plan {} {tasks:?}", caller.app, plan.run);
            let plan = Arc::new(plan);
            sim.begin_attempt(caller.app, &plan);
            let mut machine = Machine::new(plan.clone());
            machine.steer(control);
            plan.tasks.iter().for_each(|task| machine.see(task.key.clone(), sim.watch.observed(&task.key)));
            sim.applier.0.insert(
                caller,
                Run { plan, machine, timer: Timer::default(), written: Vec::new(), hanging: Vec::new() },
            );
            sim.advance(caller);
        });
    }

    pub fn steer_plan(&mut self, caller: Caller, control: Control) {
        self.clock.send(Channel::ToApplier, move |sim| {
            if let Some(run) = sim.applier.0.get_mut(&caller) {
                run.machine.steer(control);
                sim.advance(caller);
            }
        });
    }

    pub fn cancel_plan(&mut self, caller: Caller) {
        self.clock.send(Channel::ToApplier, move |sim| {
            sim.applier.0.remove(&caller);
        });
    }

    pub fn crash_applier(&mut self) {
        for caller in Vec::from_iter(self.applier.0.keys().copied()) {
            self.witness.count("a plan is cut off", true);
            self.break_off(caller);
        }
    }

    /// Ends a call with no answer, and with it any plan that it carries.
    pub fn break_off(&mut self, caller: Caller) {
        self.applier.0.remove(&caller);
        self.clock.send(Channel::ToPlanner, move |sim| sim.answer(caller, Answer::Unavailable));
    }

    pub fn show_to_applier(&mut self, key: &ObjectKey) {
        for caller in Vec::from_iter(self.applier.0.keys().copied()) {
            let run = self.applier.0.get_mut(&caller).unwrap();
            if run.plan.tasks.iter().any(|task| task.key == *key) {
                run.machine.see(key.clone(), self.watch.observed(key));
                self.advance(caller);
            }
        }
    }

    fn advance(&mut self, caller: Caller) {
        let Some(mut run) = self.applier.0.remove(&caller) else { return };
        for effect in run.machine.advance(self.clock.now) {
            self.check_start(caller.app, &run.plan, effect, run.machine.live(effect.task));
            let (basis, neighbours) = (run.machine.live(effect.task).cloned(), run.machine.neighbours(effect.task));
            let request = Request { caller, plan: run.plan.clone(), effect, basis, neighbours };
            if self.clock.fault(0.004) {
                trace!(self, "app-{}: {effect:?} hangs", caller.app);
                self.witness.count("a write hangs", true);
                self.hanging.push(caller);
                run.hanging.push(effect);
            } else {
                self.clock.after(1..20, move |sim| sim.send_request(request));
            }
        }
        // A terminated plan gives up on its requests, but for those that deal with its hooks.
        let may_give_up =
            |effect: &mut Effect| run.machine.is_terminated() && !matches!(effect.verb, Verb::Release | Verb::Discard);
        for effect in run.hanging.extract_if(.., may_give_up) {
            self.clock.after(1..3000, move |sim| sim.complete(caller, effect, Outcome::Abandoned));
        }
        if run.machine.is_progress_due() {
            let (progress, written) = (Box::new(run.machine.take_progress()), std::mem::take(&mut run.written));
            let answer = Answer::Progress { progress, written, trace_id: String::new() };
            self.clock.send(Channel::ToPlanner, move |sim| sim.answer(caller, answer));
        }
        if let Some(moment) = run.timer.set(run.machine.wake_at()) {
            self.clock.at(moment, move |sim| {
                if sim.applier.0.get_mut(&caller).is_some_and(|run| run.timer.fires(moment)) {
                    sim.witness.activity.timers += 1;
                    sim.advance(caller);
                }
            });
        }
        if !run.machine.is_finished() {
            self.applier.0.insert(caller, run);
        }
    }

    /// A write that is past the fence lands even if its applier has died since, and perhaps after a successor's.
    fn send_request(&mut self, mut request: Request) {
        if !self.applier.0.contains_key(&request.caller) {
            return;
        }
        let next = self.decide(&mut request);
        self.interfere(&request, &next);
        let delay = if self.clock.fault(0.05) { 100..1500 } else { 1..20 };
        self.clock.after(delay, move |sim| {
            let Some(outcome) = sim.land(next, &request) else {
                request.basis = sim.read(&request.plan.tasks[request.effect.task].key);
                return sim.send_request(request);
            };
            sim.clock.after(1..20, move |sim| sim.complete(request.caller, request.effect, outcome));
        });
    }

    /// Chance alone would seldom hit these moments: between a read and its write, and just after a hook is let go.
    fn interfere(&mut self, request: &Request, next: &Next) {
        let key = &request.plan.tasks[request.effect.task].key;
        if request.effect.verb == Verb::Release && self.clock.fault(0.05) {
            self.crash_shard(request.caller.shard, 100..3000);
        } else if !matches!(next, Next::Done(_)) && self.cluster.objects.contains_key(key) && self.clock.fault(0.1) {
            self.cluster.change(key, |_| {});
        } else if !matches!(next, Next::Done(_)) && self.clock.fault(0.03) {
            self.crash_applier();
        }
    }

    fn complete(&mut self, caller: Caller, effect: Effect, outcome: Outcome) {
        let Some(run) = self.applier.0.get_mut(&caller) else { return };
        let task = &run.plan.tasks[effect.task];
        match &outcome {
            Outcome::Written { live, .. } if task.action == Action::Apply => {
                run.written.push(judgement(&task.key, Some(live), true));
            }
            Outcome::Spared(_) => self.witness.excuse(caller.app, &run.plan, task),
            _ => {}
        }
        run.machine.complete(effect, outcome, self.clock.now);
        self.advance(caller);
    }

    fn decide(&mut self, request: &mut Request) -> Next {
        let Request { plan, effect: Effect { task, verb }, basis, neighbours, .. } = request;
        let task = &plan.tasks[*task];
        if *verb == Verb::Prune && self.cluster.objects.get(&task.key).is_some_and(|stored| stored.is_held()) {
            self.release_hook(&task.key, false);
            *basis = self.read(&task.key);
        }
        if *verb == Verb::Read || (task.is_hook() && (basis.is_some() || *verb != Verb::Write)) {
            *basis = self.read(&task.key);
        }
        let is_taken = |live: &Live| {
            plan.yields
                && !live.owner.is_empty()
                && *live.owner != plan.writing.app
                && *live.owner != task.planned_owner
        };
        Next::Done(match (*verb, &*basis) {
            (Verb::DryRun | Verb::Write | Verb::Prune, _) if self.clock.fault(0.02) => {
                Outcome::Refused(if self.clock.chance(0.5) {
                    Refusal::permanent("denied")
                } else {
                    Refusal::transient("busy")
                })
            }
            (Verb::DryRun | Verb::ValidateOnly, _) => Outcome::Done,
            (Verb::Read, Some(live)) => Outcome::Found(Box::new(live.clone())),
            (Verb::Read | Verb::Prune, None) => Outcome::Gone,
            (Verb::Release | Verb::Discard, live) => {
                if live.as_ref().is_some_and(|live| plan.started(task, live)) {
                    self.release_hook(&task.key, *verb == Verb::Discard);
                }
                Outcome::Done
            }
            (Verb::Prune, Some(live)) => match plan.fate(task, live, neighbours) {
                Fate::Delete(_) if live.terminating => Outcome::Deleted { uid: live.uid.clone() },
                Fate::Delete(permit) => return Next::Delete(permit.delete_options(plan.propagation)),
                other => Outcome::Spared(other.reason().unwrap_or_default()),
            },
            (Verb::Write, None) => return Next::Apply(fence::if_absent(task.manifest.clone())),
            (Verb::Write, Some(live)) if task.is_hook() && *live.hook_run == plan.hook_run(task) => {
                Outcome::Written { live: Box::new(live.clone()), before: None }
            }
            (Verb::Write, Some(live)) if task.is_hook() => {
                self.release_hook(&task.key, true);
                Outcome::Deleted { uid: live.uid.clone() }
            }
            (Verb::Write, Some(live)) if is_taken(live) => Outcome::Spared("it is part of another application".into()),
            (Verb::Write, Some(live)) if live.terminating => Outcome::Deleted { uid: live.uid.clone() },
            (Verb::Write, Some(live)) => return Next::Apply(fence::if_unchanged(task.manifest.clone(), live)),
        })
    }

    fn release_hook(&mut self, key: &ObjectKey, deletes: bool) {
        self.witness.activity.cluster_writes += 1;
        self.cluster.change(key, |object| object["metadata"]["finalizers"] = Value::Null);
        assert!(!deletes || self.cluster.delete(key, &Value::Null).is_ok());
    }

    /// Returns `None` after a conflict.
    fn land(&mut self, next: Next, request: &Request) -> Option<Outcome> {
        let task = &request.plan.tasks[request.effect.task];
        let before = self.cluster.objects.get(&task.key).cloned();
        let is_stray = !self.applier.0.contains_key(&request.caller);
        match next {
            Next::Done(outcome) => return Some(outcome),
            Next::Apply(body) => self.cluster.apply(body).ok()?,
            Next::Delete(options) => self.cluster.delete(&task.key, &options).ok()?,
        }
        let version = |live: &Live| live.version.clone();
        let is_as_read = before.as_ref().map(|before| version(&before.live)) == request.basis.as_ref().map(version);
        assert!(is_as_read, "guarantee 5: {} was changed since it was read", task.key);
        self.witness.count("a dead applier's write lands", is_stray);
        self.check_write(request.caller.app, &request.plan, task, before.as_ref(), is_stray);
        Some(match before {
            Some(before) if task.action == Action::Prune => Outcome::Deleted { uid: before.live.uid },
            before => Outcome::Written {
                live: Box::new(self.read(&task.key)?),
                before: before.map(|before| Box::new(before.live)),
            },
        })
    }
}

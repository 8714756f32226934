//! Drives the machine by hand through what the simulation's small, orderly plans do not reach.

use serde_json::{Value, json};
use swell_api::{EndReason, SyncOperation, names};
use swell_health::Status;
use swell_manifest::Object;

use super::*;
use crate::fixtures::*;

const UNAUTHORIZED: &str = r#"configmaps "x" is forbidden: User "deployer" cannot patch resource "configmaps""#;
const DENIED: &str = r#"admission webhook "policy" denied the request: no"#;

/// A machine for a plan that creates these objects, none of which exists.
struct Run {
    machine: Machine,
    now: Timestamp,
}

impl Run {
    fn new(wanted: Vec<Value>) -> Self {
        Self::resuming(wanted, &[])
    }

    fn resuming(wanted: Vec<Value>, resumed: &[ResourceResult]) -> Self {
        let (fixture, sync) = (Fixture::new(scope(json!({})), wanted, vec![]), SyncOperation::default());
        let request = request(&sync, "1".into(), resumed);
        let plan = crate::plan(&fixture.scope, &fixture.comparison(), &fixture.manifests, &request).unwrap();
        let mut machine = Machine::new(Arc::new(plan));
        fixture.observation.into_iter().for_each(|(key, observed)| machine.see(key, observed));
        Self { machine, now: Timestamp::UNIX_EPOCH }
    }

    fn advance(&mut self) -> Vec<Effect> {
        self.machine.advance(self.now)
    }

    fn verbs(&mut self) -> Vec<Verb> {
        self.advance().iter().map(|effect| effect.verb).collect()
    }

    fn sleep(&mut self) {
        self.now = self.machine.wake_at().unwrap();
    }

    fn show(&mut self, task: usize, health: Status) -> Box<Live> {
        let planned = &self.machine.plan.tasks[task];
        let live = Live::of(&planned.manifest, &Default::default());
        let live = Box::new(Live { health: Some(health.because("")), version: "5".into(), ..live });
        self.machine.see(planned.key.clone(), Observed::Present(live.clone()));
        live
    }

    fn accept(&mut self, effect: Effect, health: Status) {
        let outcome = match effect.verb {
            Verb::Write => Outcome::Written { live: self.show(effect.task, health), before: None },
            _ => Outcome::Done,
        };
        self.machine.complete(effect, outcome, self.now);
    }

    fn accept_all(&mut self, health: Status) {
        self.advance().into_iter().for_each(|effect| self.accept(effect, health));
    }

    /// Refuses the effects of the object `x`, and accepts the others.
    fn refuse_x(&mut self, message: &str) {
        for effect in self.advance() {
            match self.machine.plan.tasks[effect.task].key.name.as_str() {
                "x" => self.machine.complete(effect, Outcome::Refused(Refusal::permanent(message)), self.now),
                _ => self.accept(effect, Status::Healthy),
            }
        }
    }

    fn terminate(&mut self, recorded: u64) {
        let stop = Some(Ending::new(EndReason::Terminated, "stop"));
        self.machine.steer(Control { stop, recorded, ..Control::default() });
    }

    fn end_reason(&mut self) -> Option<EndReason> {
        self.machine.take_progress().ending.map(|ending| ending.reason)
    }
}

fn object(api_version: &str, kind: &str, namespace: &str, wave: i64) -> Value {
    let mut object = manifest(kind, "other", wave);
    object["apiVersion"] = api_version.into();
    object["metadata"]["namespace"] = namespace.into();
    object
}

fn binding(namespace: &str, wave: i64) -> Value {
    object("rbac.authorization.k8s.io/v1", "RoleBinding", namespace, wave)
}

fn hook() -> Value {
    annotated(manifest("Job", "hook", 0), names::HOOK, "PreSync")
}

#[test]
fn an_event_wakes_one_task_and_reports_hold_only_changes() {
    const COUNT: usize = 1000;
    let deployments = (0..COUNT).map(|index| manifest("Deployment", &format!("d{index:04}"), 0));
    let mut run = Run::new(deployments.chain([manifest("ConfigMap", "last", 1)]).collect());
    run.accept_all(Status::Progressing);
    run.accept_all(Status::Progressing);
    let mut reports = Vec::new();
    for task in 0..COUNT {
        assert_eq!(run.advance(), []);
        if run.machine.is_progress_due() {
            reports.push(run.machine.take_progress());
        }
        run.now = after(run.now, Duration::from_millis(5));
        run.show(task, Status::Healthy);
        assert_eq!(Vec::from_iter(&run.machine.wave.due), [&task]);
    }
    run.accept_all(Status::Healthy);
    run.advance();
    reports.push(run.machine.take_progress());

    assert!(reports[0].wait.as_ref().unwrap().message.ends_with("d0000 (and 999 more)"));
    assert_eq!(reports.len(), 6, "one each second, and the last");
    assert_eq!(reports.iter().map(|report| report.results.0.len()).sum::<usize>(), 2 * COUNT + 1);
    let mut results = Results::default();
    reports.into_iter().for_each(|report| results.merge(report.results));
    let has_succeeded = |result: &&ResourceResult| result.hook_phase == Some(swell_api::OperationPhase::Succeeded);
    assert_eq!(results.to_vec().iter().filter(has_succeeded).count(), COUNT, "the last wave is not awaited");
}

#[test]
fn a_kind_is_sent_only_when_the_kinds_before_it_are_written() {
    let mut run = Run::new(["Deployment", "ConfigMap", "Service"].map(|kind| manifest(kind, "x", 0)).into());
    run.accept_all(Status::Healthy);
    for task in 0..3 {
        let effect = Effect { task, verb: Verb::Write };
        assert_eq!(run.advance(), [effect]);
        assert_eq!(run.advance(), []);
        run.accept(effect, Status::Progressing);
    }
}

#[test]
fn a_denied_dry_run_counts_unless_an_earlier_step_may_change_who_is_allowed_what() {
    let policy = |wave| object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "", wave);
    for (other, message, is_excused) in [
        (binding("ns", -1), UNAUTHORIZED, true),
        (hook(), UNAUTHORIZED, true),
        (binding("ns", 1), UNAUTHORIZED, false),
        (binding("elsewhere", -1), UNAUTHORIZED, false),
        (manifest("Namespace", "ns", -1), UNAUTHORIZED, false),
        (manifest("ConfigMap", "other", -1), UNAUTHORIZED, false),
        (binding("ns", -1), DENIED, false),
        (binding("ns", -1), "ConfigMap \"x\" is invalid: data: Forbidden: no", false),
        (policy(-1), DENIED, true),
        (object("kyverno.io/v2", "PolicyException", "elsewhere", -1), DENIED, true),
        (manifest("Namespace", "ns", -1), "pods \"x\" is forbidden: violates PodSecurity", true),
        (manifest("LimitRange", "other", -1), "pods \"x\" is forbidden: maximum cpu usage is 1", true),
        (policy(1), DENIED, false),
        (hook(), DENIED, false),
    ] {
        let case = format!("{} in wave {:?}, {message}", other.kind(), other.annotation(names::SYNC_WAVE));
        let mut run = Run::new(vec![other, manifest("ConfigMap", "x", 0)]);
        run.refuse_x(message);
        assert_eq!(run.verbs() == [Verb::Write], is_excused, "{case}");
        assert_eq!(run.machine.is_finished(), !is_excused, "{case}");
    }
}

#[test]
fn a_write_is_repeated_for_a_few_seconds_until_new_rights_are_in_force() {
    for (refusals, reason) in [(6, EndReason::Succeeded), (7, EndReason::TaskFailed)] {
        let mut run = Run::new(vec![binding("ns", -1), manifest("ConfigMap", "x", 0)]);
        run.refuse_x(UNAUTHORIZED);
        run.accept_all(Status::Healthy);
        for _ in 0..refusals {
            run.refuse_x(UNAUTHORIZED);
            assert_eq!(run.advance(), []);
            run.now = run.machine.wake_at().unwrap_or(run.now);
        }
        run.accept_all(Status::Healthy);
        run.advance();
        assert_eq!((run.end_reason(), run.now.as_millisecond()), (Some(reason), 6300));
    }
}

#[test]
fn a_terminate_ends_the_plan_though_no_effect_is_ever_answered() {
    // It comes during the dry runs, during the hook's write, and while the hook runs.
    for answered in 0..3 {
        let mut run = Run::new(vec![hook(), manifest("ConfigMap", "x", 0)]);
        (0..answered).for_each(|_| run.accept_all(Status::Progressing));
        run.advance();
        run.terminate(u64::MAX);
        let mut verbs = run.verbs();
        run.machine.take_progress();
        run.sleep();
        verbs.extend(run.verbs());
        assert_eq!((run.end_reason(), run.now.as_second()), (Some(EndReason::Terminated), 5));
        assert_eq!(verbs, if answered == 0 { vec![] } else { vec![Verb::Discard] });
    }
}

#[test]
fn a_successor_deletes_a_hook_that_was_cut_short_whatever_its_result_says() {
    let wanted = || vec![hook(), manifest("ConfigMap", "x", 0)];
    let mut first = Run::new(wanted());
    (0..2).for_each(|_| first.accept_all(Status::Progressing));
    first.terminate(0);
    assert_eq!(first.advance(), [], "the result is not stored yet");
    let mut results = first.machine.take_progress().results.to_vec();
    results[0].message = "reworded".into();

    for (health, is_deleted) in [(Status::Progressing, true), (Status::Degraded, false)] {
        let mut second = Run::resuming(wanted(), &results);
        second.show(0, health);
        second.terminate(u64::MAX);
        assert_eq!(second.verbs().contains(&Verb::Discard), is_deleted);
    }
}

#[test]
fn a_paused_plan_gives_way_even_before_its_namespace_is_made() {
    let key = crate::GroupKind::namespace().key("", "ns");
    let task = crate::Task { key: key.clone(), action: crate::Action::EnsureNamespace, ..Default::default() };
    let machine = Machine::new(Arc::new(Plan { tasks: vec![task], ..Plan::default() }));
    let mut run = Run { machine, now: Timestamp::UNIX_EPOCH };
    run.machine.see(key, Observed::Absent);
    let stop = Some(Ending::new(EndReason::Superseded, "a newer commit"));
    let paused = Some(Wait::new(swell_api::Reason::Window, "a window is closed"));
    run.machine.steer(Control { stop, paused, ..Control::default() });
    assert_eq!((run.advance(), run.end_reason()), (vec![], Some(EndReason::Superseded)));
}

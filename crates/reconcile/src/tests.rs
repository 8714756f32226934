//! Single situations, with calls that are answered, or left hanging, by hand. The simulation covers their combinations.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use swell_api::{EndReason, Ending, Operation, OperationId, OperationPhase, OperationState, SyncOperation, SyncResult};
use swell_proto::{Desired, Intent, Report};
use swell_sync::{Control, Live, Observed, gate::Claim, machine::Progress};

use crate::{spec::to_json, *};

struct Bench {
    state: AppState,
    cluster: ClusterState,
    inputs: Inputs,
    now: Timestamp,
    manifests: Vec<Value>,
    /// The calls that have not been answered. Preparations and observations are answered at once.
    calls: BTreeMap<CallId, Call>,
    preparations: usize,
    /// Further objects that exist, and that the Application tracks.
    tracked: Vec<swell_manifest::ObjectKey>,
    control: Option<Control>,
    report: Report,
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

fn source() -> Value {
    json!({"repoURL": "https://git.example/shop", "path": "."})
}

impl Bench {
    /// An Application without automatic sync, of which only the object `live` exists.
    fn new(manifests: Vec<Value>) -> Self {
        let identity = Identity { uid: "1".into(), name: "shop".into(), cluster: "c".into(), shard: "s".into() };
        let intent = Intent {
            instance_name: "shop".into(),
            spec_json: json!({"source": source(), "destination": {"namespace": "shop"}}).to_string(),
            project_json: json!({"destinations": [{"server": "*", "namespace": "*"}]}).to_string(),
            server: "https://cluster.example".into(),
            ..Intent::default()
        };
        let cluster = ClusterState::default();
        cluster.members().join("1", &intent);
        let session = Session { settings_id: String::new(), settings: Arc::default() };
        let mut inputs = Inputs { link: Link::Up(Arc::new(session)), lock: Lock::Ours, ..Inputs::default() };
        inputs.levels.intent = Some(Arc::new(intent));
        let mut bench = Self {
            state: AppState::new(identity, Stored::default()),
            cluster,
            inputs,
            now: Timestamp::UNIX_EPOCH,
            manifests,
            calls: BTreeMap::new(),
            preparations: 0,
            tracked: Vec::new(),
            control: None,
            report: Report::default(),
        };
        bench.commit(1, "bundle");
        bench
    }

    fn commit(&mut self, sequence: u64, bundle: &str) {
        let desired =
            Desired { sequence, revisions: vec![sequence.to_string()], bundle: bundle.into(), ..Desired::default() };
        self.inputs.levels.receive_desired(desired, false);
        self.send(Event::Changed(Box::new(self.inputs.clone())));
    }

    fn change_intent(&mut self, change: impl FnOnce(&mut Intent)) {
        change(Arc::make_mut(self.inputs.levels.intent.as_mut().unwrap()));
        self.send(Event::Changed(Box::new(self.inputs.clone())));
    }

    /// Records a request to sync the first commit, in this phase.
    fn record(&mut self, phase: OperationPhase) {
        let request =
            Operation { sync: Some(SyncOperation { prune: true, ..Default::default() }), ..Operation::default() };
        let sources = [serde_json::from_value(source()).unwrap()];
        let state = OperationState {
            phase,
            sync_result: Some(SyncResult::of(&sources, &["1".into()], false)),
            ..OperationState::begin(request, OperationId { sequence: 1, digest: 0 }, self.now.into())
        };
        self.change_intent(|intent| intent.operation_state_json = to_json(&state));
    }

    fn send(&mut self, event: Event) {
        let mut answers = Vec::new();
        for effect in step(&mut self.state, &self.cluster, event, self.now) {
            match effect {
                Effect::Call(id, Call::Prepare(preparation)) => {
                    self.preparations += 1;
                    let preparation = Preparation { source: Source::Bundle([].into()), ..preparation };
                    let rendered = preparation.run(|_| Ok::<_, ComparisonError>(self.manifests.clone()));
                    answers.push((id, Answer::Rendered(rendered.unwrap())));
                }
                Effect::Call(id, Call::Observe(query)) => {
                    let observe = |key: swell_manifest::ObjectKey| match key.name.as_str() {
                        "live" => (key, Observed::Present(Box::default())),
                        _ => (key, Observed::Absent),
                    };
                    let tracked = Observed::Present(Box::new(Live { owner: "shop".into(), ..Live::default() }));
                    let tracked = self.tracked.iter().map(|key| (key.clone(), tracked.clone()));
                    let observation = query.keys().into_iter().map(observe).chain(tracked).collect();
                    answers.push((id, Answer::Observed(View { observation, ..View::default() })));
                }
                Effect::Call(id, call) => {
                    if let Call::Execute(_, control) = &call {
                        self.control = Some(control.clone());
                    }
                    self.calls.insert(id, call);
                }
                Effect::Cancel(id) => {
                    self.calls.remove(&id);
                }
                Effect::Steer(_, control) => self.control = Some(control),
                Effect::Publish { report, .. } => self.report = *report,
                _ => {}
            }
        }
        answers.into_iter().for_each(|(id, answer)| self.send(Event::Answer(id, answer)));
    }

    fn pass(&mut self, seconds: i64) {
        let end = self.now + SignedDuration::from_secs(seconds);
        while let Some(moment) = self.state.wake_at().filter(|moment| *moment <= end) {
            self.now = moment;
            self.send(Event::Timer);
        }
        self.now = end;
    }

    fn is_judging(&self) -> bool {
        self.calls.values().any(|call| matches!(call, Call::DryRun(_)))
    }

    fn reported_end(&self) -> Option<EndReason> {
        self.report.operations().last()?.end_reason
    }
}

#[test]
fn manifests_are_prepared_once_for_each_digest() {
    let mut bench = Bench::new(vec![config_map("new")]);
    bench.commit(2, "bundle");
    bench.commit(1, "bundle");
    bench.change_intent(|intent| intent.refresh = "again".into());
    bench.send(Event::LiveChanged);
    assert_eq!(bench.preparations, 1);
    bench.commit(3, "other");
    assert_eq!(bench.preparations, 2);
}

#[test]
fn a_request_is_terminated_while_its_dry_runs_hang() {
    let mut bench = Bench::new(vec![config_map("live")]);
    bench.record(OperationPhase::Running);
    assert!(bench.is_judging() && bench.state.phase() == AppPhase::Starting);
    bench.record(OperationPhase::Terminating);
    bench.pass(2);
    assert_eq!((bench.reported_end(), bench.state.phase()), (Some(EndReason::Terminated), AppPhase::Watching));
    assert!(bench.is_judging() && bench.control.is_none());
}

#[test]
fn a_terminated_operation_ends_though_the_applier_never_answers() {
    let mut bench = Bench::new(vec![config_map("new")]);
    bench.record(OperationPhase::Running);
    assert_eq!(bench.state.phase(), AppPhase::Syncing);
    bench.record(OperationPhase::Terminating);
    assert_eq!(bench.control.clone().unwrap().stop.unwrap().reason, EndReason::Terminated);
    assert_eq!(bench.reported_end(), None);
    bench.pass(10);
    assert_eq!(bench.reported_end(), Some(EndReason::Terminated));
    assert!(bench.calls.values().any(|call| matches!(call, Call::Execute(..))), "it may still remove its hooks");
}

#[test]
fn a_narrowed_project_stops_the_plan_before_the_manifests_are_prepared_again() {
    let mut bench = Bench::new(vec![config_map("new")]);
    bench.record(OperationPhase::Running);
    Arc::make_mut(bench.inputs.levels.intent.as_mut().unwrap()).project_json = "{}".into();
    let effects = step(&mut bench.state, &bench.cluster, Event::Changed(Box::new(bench.inputs)), bench.now);
    assert!(effects.iter().any(|effect| matches!(effect, Effect::Steer(_, control) if control.stop.is_some())));
}

#[test]
fn a_comparison_that_hangs_becomes_a_condition() {
    let mut bench = Bench::new(vec![config_map("new")]);
    bench.manifests = vec![config_map("live")];
    bench.commit(2, "other");
    let conditions = |bench: &Bench| bench.report.comparison.clone().unwrap().conditions;
    bench.pass(29);
    assert_eq!(conditions(&bench), []);
    bench.pass(1);
    assert!(conditions(&bench)[0].message.contains("the dry runs of 1 objects"), "{:?}", conditions(&bench));
    assert_eq!(bench.state.wake_at(), None);
}

#[test]
fn a_slow_application_keeps_no_other_from_its_turn() {
    let mut bench = Bench::new(vec![config_map("live")]);
    let others = Vec::from_iter((0..members::TURNS_AT_ONCE).map(|index| format!("other-{index}")));
    others.iter().for_each(|uid| bench.cluster.members().enqueue("", uid));
    let has_turn = |bench: &Bench| bench.cluster.members().has_turn("", others.last().unwrap());
    assert!(!has_turn(&bench));
    bench.pass(5);
    assert!(has_turn(&bench) && bench.is_judging());
}

#[test]
fn a_request_does_not_prune_what_a_newer_commit_has_brought_back() {
    let key = swell_manifest::ObjectKey::new("", "ConfigMap", "shop", "back");
    let mut bench = Bench::new(vec![config_map("new")]);
    bench.tracked.push(key.clone());
    bench.record(OperationPhase::Running);
    let is_kept = |bench: &Bench| matches!(bench.control.as_ref().unwrap().neighbours[&key].claim, Claim::WantedBy(_));
    assert!(!is_kept(&bench));
    bench.manifests.push(config_map("back"));
    bench.commit(2, "mended");
    assert!(is_kept(&bench));
}

#[test]
fn a_request_is_refused_while_a_cascade_waits() {
    let mut bench = Bench::new(vec![config_map("new")]);
    bench.tracked.push(swell_manifest::ObjectKey::new("", "ConfigMap", "shop", "old"));
    let deletion = swell_proto::Deletion { propagation: "foreground".into(), ..Default::default() };
    bench.change_intent(|intent| intent.deletion = Some(deletion));
    assert!(bench.calls.values().any(|call| matches!(call, Call::Execute(..))));
    bench.record(OperationPhase::Running);
    assert_eq!(bench.reported_end(), Some(EndReason::Terminated));
}

#[test]
fn manifests_that_never_arrive_become_a_condition() {
    let mut bench = Bench::new(vec![config_map("new")]);
    bench.inputs.levels.receive_desired(Desired { sequence: 2, bundle: "other".into(), ..Desired::default() }, false);
    step(&mut bench.state, &bench.cluster, Event::Changed(Box::new(bench.inputs.clone())), bench.now);
    bench.pass(30);
    let conditions = bench.report.comparison.unwrap().conditions;
    assert!(conditions[0].message.contains("the manifests to be fetched"), "{conditions:?}");
}

#[test]
fn a_first_comparison_that_hangs_becomes_a_condition() {
    let mut bench = Bench::new(vec![config_map("live")]);
    bench.pass(29);
    assert_eq!(bench.report.comparison, None);
    bench.pass(1);
    let conditions = bench.report.comparison.unwrap().conditions;
    assert!(conditions[0].message.contains("the dry runs of 1 objects"), "{conditions:?}");
}

#[test]
fn no_automatic_sync_goes_back_behind_a_request_whose_render_came_first() {
    let mut bench = Bench::new(vec![config_map("new")]);
    let request = Operation { sync: Some(Default::default()), ..Operation::default() };
    let mut state = OperationState::begin(request, OperationId { sequence: 1, digest: 0 }, bench.now.into());
    state.sync_result = Some(SyncResult::of(&[serde_json::from_value(source()).unwrap()], &[String::new()], false));
    let pinned = Desired { sequence: 3, revisions: vec!["2".into()], bundle: "newer".into(), ..Desired::default() };
    bench.inputs.levels.receive_pinned(pinned);
    bench.change_intent(|intent| {
        let spec = json!({"source": source(), "destination": {"namespace": "shop"}, "syncPolicy": {"automated": {}}});
        intent.spec_json = spec.to_string();
        intent.operation_state_json = to_json(&state);
    });
    let call = *bench.calls.iter().find(|(_, call)| matches!(call, Call::Execute(..))).unwrap().0;
    let progress = Progress { ending: Some(Ending::new(EndReason::Succeeded, "")), ..Progress::default() };
    let answer = Answer::Progress { progress: Box::new(progress), written: Vec::new(), trace_id: String::new() };
    bench.send(Event::Answer(call, answer));
    assert_eq!((bench.reported_end(), bench.state.phase()), (Some(EndReason::Succeeded), AppPhase::Watching));
    bench.commit(4, "newest");
    assert_eq!(bench.state.phase(), AppPhase::Syncing);
}

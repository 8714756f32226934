//! The task of one Application: it judges every version, writes what is due, and keeps the ledger.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::{OperationId, OperationState};
use swell_cluster::{Patch, Resource};
use swell_credentials::Key;
use swell_manifest::Object;
use swell_telemetry::metrics::{Counters, Queue, Waiting};
use swell_util::Backoff;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep_until, timeout, timeout_at},
};
use tracing::{Instrument, info_span};

use crate::{
    Shared, WRITES,
    courier::DROPPED,
    fields::Problems,
    helpers,
    ledger::{Ledger, Letter, Verdict, judge},
    subscriptions::{self, Destination},
    warnings::Warnings,
    world::World,
};

/// Most letters are delivered within this, and then one write records all of it.
const SAVE_DELAY: Duration = Duration::from_secs(1);
/// How often conditions that read the clock are judged, as in Argo CD.
const REVIEW: Duration = Duration::from_secs(60);
/// At a shutdown, which may take 20 s in all: for the requests in flight, and then for the last write.
const LAST_DELIVERIES: Duration = Duration::from_secs(3);
const LAST_SAVE: Duration = Duration::from_secs(10);

static UNSENT: Queue = Queue::new("notifications");
static EVALUATIONS: Counters = Counters::new(
    "argocd_notifications_trigger_eval_total",
    "Times that a trigger's condition was judged for a subscription.",
    &["name", "triggered"],
);

pub struct Task {
    shared: Arc<Shared>,
    /// The latest version, as text, which takes a tenth of the memory.
    app: Box<str>,
    /// Namespace, name and uid.
    identity: [String; 3],
    key: Key,
    warnings: Warnings,
    /// Read once. From then on the annotations follow it.
    ledger: Ledger,
    /// The last operation that was seen; `None` before the first look.
    operation: Option<Option<OperationId>>,
    commits: Value,
    review_at: Option<Instant>,
    save_at: Option<Instant>,
    /// The version that the last save made.
    saved: u64,
    failed_saves: Backoff,
    /// The letter that each recipient is being sent. The next waits for it, which keeps them in order.
    under_way: HashMap<Destination, u64>,
    deliveries: JoinSet<(Destination, bool)>,
    waiting: HashMap<u64, Waiting>,
}

impl Task {
    pub fn new(shared: Arc<Shared>, app: &Value) -> Box<Self> {
        let (key, warnings) = (shared.key.derive(app.uid()), shared.warnings.about(app));
        let (ledger, problem) = Ledger::read(app, &key);
        if let Some(problem) = problem {
            warnings.say("NotificationDropped", &problem, &shared.courier.world.borrow().config);
        }
        Box::new(Self {
            shared,
            app: "".into(),
            identity: [app.namespace(), app.name(), app.uid()].map(String::from),
            key,
            warnings,
            ledger,
            operation: None,
            commits: json!({}),
            review_at: None,
            save_at: None,
            saved: 0,
            failed_saves: Backoff::new(SAVE_DELAY, REVIEW),
            under_way: HashMap::new(),
            deliveries: JoinSet::new(),
            waiting: HashMap::new(),
        })
    }

    /// `versions` ends when the Application is deleted. What is unsent by then is still delivered.
    pub async fn run(mut self: Box<Self>, mut versions: mpsc::UnboundedReceiver<Box<str>>) {
        let (mut worlds, shutdown) = (self.shared.courier.world.clone(), self.shared.courier.shutdown.clone());
        let mut exists = true;
        while exists || !self.ledger.unsent.is_empty() {
            self.dispatch();
            let due = |moment: Option<Instant>| async move {
                match moment.filter(|_| exists) {
                    Some(moment) => sleep_until(moment).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = shutdown.cancelled() => return Box::pin(self.part(exists)).await,
                Some(Ok(ended)) = self.deliveries.join_next() => self.on_delivery(ended),
                () = due(self.save_at) => drop(shutdown.run_until_cancelled(Box::pin(self.save())).await),
                version = versions.recv(), if exists => match version {
                    Some(version) => {
                        self.app = version;
                        Box::pin(self.review()).await;
                    }
                    None => exists = false,
                },
                Ok(()) = worlds.changed(), if exists => Box::pin(self.review()).await,
                () = due(self.review_at) => Box::pin(self.review()).await,
            }
        }
    }

    async fn review(&mut self) {
        self.review_at = None;
        let Ok(app) = serde_json::from_str::<Value>(&self.app) else { return };
        let (world, problems) = (self.shared.courier.world.borrow().clone(), Problems::default());
        if app.version_number() >= self.saved && !self.ledger.is_kept_in(&app) {
            self.save_within(SAVE_DELAY);
        }
        let subscriptions = subscriptions::of(&app, world.project_of(&app), &world.config, &problems);
        let mut problems = problems.into_inner();
        if subscriptions.is_empty() {
            self.operation = None;
            return self.warnings.set(problems, &world.config);
        }
        let lacks_commit = world.config.triggers_read_commits && !self.learn_commits(&app).await;
        let state = serde_json::from_value::<OperationState>(app["status"]["operationState"].clone()).ok();
        let previous = self.operation.replace(state.as_ref().map(OperationState::id));
        let started = state.as_ref().map_or(0, |state| state.started_at.timestamp().as_second());
        let variables = world.variables(app, &self.commits);
        let verdicts = judge(&subscriptions, &world.config, &variables);

        // A quick operation is over before its start is written, but triggers count on seeing it run.
        let is_unseen = |state: &OperationState| !state.is_from_argo() && previous != Some(Some(state.id()));
        if state.is_some_and(|state| state.is_finished() && is_unseen(&state)) {
            let running = while_running(&variables);
            let mut passing = judge(&subscriptions, &world.config, &running);
            self.rearm(&passing, if previous.is_some() { i64::MAX } else { started });
            let mut lasting = verdicts.iter().map(|verdict| verdict.holds);
            passing.retain(|_| lasting.next() == Some(false) && previous.is_some());
            problems.extend(self.write_letters(&passing, running, started, &world).await);
        }
        self.rearm(&verdicts, i64::MAX);
        problems.extend(self.write_letters(&verdicts, variables, started, &world).await);
        self.ledger.trim(&verdicts);

        for Verdict { subscription, holds, .. } in &verdicts {
            EVALUATIONS.add(&[&subscription.trigger, &holds.to_string()], 1);
        }
        // A message that could not be written may have lacked only a commit's metadata.
        let may_change = verdicts.iter().any(|verdict| {
            let mut expressions = verdict.condition.once_per.iter().chain([&verdict.condition.when]);
            expressions.any(|expression| expression.reads_clock) || self.ledger.is_due(verdict)
        });
        self.review_at = (may_change || lacks_commit).then(|| Instant::now() + REVIEW);
        self.warnings.set(problems, &world.config);
    }

    fn rearm(&mut self, verdicts: &[Verdict<'_>], before: i64) {
        if self.ledger.rearm(verdicts, before) {
            self.save_within(SAVE_DELAY);
        }
    }

    /// Returns whether it has all of them.
    async fn learn_commits(&mut self, app: &Value) -> bool {
        let (mut known, mut has_all) = (std::mem::replace(&mut self.commits, json!({})), true);
        for revision in ["/status/sync/revision", "/status/operationState/syncResult/revision"].map(|at| app.str_at(at))
        {
            if revision.is_empty() || !app.str_at("/spec/source/chart").is_empty() || self.commits[revision].is_object()
            {
                continue;
            }
            let commit = match known.get_mut(revision) {
                Some(commit) => Some(commit.take()),
                None => {
                    let described = self.shared.inquiry.describe_commit(app, revision);
                    self.shared.courier.shutdown.run_until_cancelled(described).await.flatten()
                }
            };
            match commit {
                Some(commit) => self.commits[revision] = commit,
                None => has_all = false,
            }
        }
        has_all
    }

    /// Returns why some could not be written. Those stay due.
    async fn write_letters(
        &mut self,
        verdicts: &[Verdict<'_>],
        mut variables: Value,
        started: i64,
        world: &Arc<World>,
    ) -> Vec<String> {
        if world.config.templates_read_commits && verdicts.iter().any(|verdict| self.ledger.is_due(verdict)) {
            self.learn_commits(&variables["app"]).await;
            variables["repo"] = helpers::all(&self.commits)["repo"].take();
        }
        let mut problems = Vec::new();
        for verdict in verdicts {
            if !self.ledger.is_due(verdict) {
                continue;
            }
            if variables["diagnosis"].is_null() {
                variables["diagnosis"] = self.shared.inquiry.diagnose(&variables["app"]).await;
            }
            let (trigger, to) = (verdict.subscription.trigger.clone(), verdict.subscription.to.clone());
            let inputs = (world.clone(), verdict.condition.templates.clone(), to.clone(), variables.clone());
            let project = variables["app"].str_at("/spec/project");
            let composed = swell_pool::try_run(project, move || inputs.0.compose(&inputs.1, &inputs.2, inputs.3)).await;
            match composed.unwrap_or_else(|panicked| Err(panicked.to_string())) {
                Ok(message) => {
                    let written = Timestamp::now().as_second();
                    // Whatever the clocks, a mark must not look older than its operation.
                    self.ledger.marks.insert(verdict.mark.clone(), written.max(started));
                    self.ledger.unsent.push(Letter { id: rand::random(), trigger, to, written, message });
                    self.save_within(SAVE_DELAY);
                }
                Err(error) => problems.push(format!("cannot write {trigger} for {}: {error}", to.service)),
            }
        }
        problems
    }

    fn dispatch(&mut self) {
        self.waiting.retain(|id, _| self.ledger.unsent.iter().any(|letter| letter.id == *id));
        for letter in &self.ledger.unsent {
            self.waiting.entry(letter.id).or_insert_with(|| UNSENT.enter());
            if !self.under_way.contains_key(&letter.to) {
                self.under_way.insert(letter.to.clone(), letter.id);
                let span = info_span!("notify", service = "notifier", app = self.identity[1]);
                let (shared, letter, warnings) = (self.shared.clone(), letter.clone(), self.warnings.clone());
                let deliver = async move { (letter.to.clone(), shared.courier.deliver(&letter, &warnings).await) };
                self.deliveries.spawn(deliver.instrument(span));
            }
        }
    }

    fn on_delivery(&mut self, (to, is_done): (Destination, bool)) {
        if is_done && let Some(id) = self.under_way.remove(&to) {
            self.ledger.unsent.retain(|letter| letter.id != id);
            self.save_within(if self.ledger.unsent.is_empty() { Duration::ZERO } else { SAVE_DELAY });
        }
    }

    fn save_within(&mut self, delay: Duration) {
        self.save_at = self.save_at.into_iter().chain([Instant::now() + delay]).min();
    }

    async fn save(&mut self) {
        let (shared, world) = (self.shared.clone(), self.shared.courier.world.borrow().clone());
        let (annotations, dropped) = self.ledger.annotations(&self.key);
        for Letter { trigger, to, .. } in dropped {
            DROPPED.add(&[], 1);
            let message = format!("gave up {trigger} for {to}: too many messages are waiting");
            self.warnings.say("NotificationDropped", &message, &world.config);
        }
        let [namespace, name, uid] = &self.identity;
        // With the uid, a successor of the same name is left alone.
        let patch = json!({"metadata": {"uid": uid, "annotations": annotations}});
        let _turn = shared.writes.acquire().await;
        let answer =
            shared.hub.client.patch(&Resource::applications(), (namespace, name), Patch::Merge, &patch, WRITES).await;
        self.save_at = None;
        match answer {
            Ok(app) => {
                self.saved = app.version_number();
                self.failed_saves.reset();
            }
            Err(error) if error.is_not_found() => {}
            Err(error) => {
                tracing::warn!(app = name, %error, "cannot record what was notified");
                self.save_at = Some(Instant::now() + self.failed_saves.next_delay());
            }
        }
    }

    async fn part(&mut self, exists: bool) {
        let deadline = Instant::now() + LAST_DELIVERIES;
        while let Ok(Some(Ok(ended))) = timeout_at(deadline, self.deliveries.join_next()).await {
            self.on_delivery(ended);
        }
        if exists && self.save_at.is_some() {
            let _ = timeout(LAST_SAVE, self.save()).await;
        }
    }
}

/// The variables as they were before the operation ended.
fn while_running(variables: &Value) -> Value {
    let mut variables = variables.clone();
    let app = &mut variables["app"];
    app["operation"] = app["status"]["operationState"]["operation"].clone();
    if let Some(state) = app["status"]["operationState"].as_object_mut() {
        state.remove("finishedAt");
        state.extend([("phase".into(), "Running".into()), ("message".into(), "one or more tasks are running".into())]);
    }
    variables["diagnosis"] = json!({"summary": "", "findings": []});
    variables
}

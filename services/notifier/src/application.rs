//! The task of one Application: it evaluates the triggers on every version, and queues and records what is due.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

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
    config::Config,
    delivery_log::{ConditionResult, DeliveryLog, evaluate_triggers},
    dispatcher::DROPPED,
    fields::Problems,
    helpers,
    hub_state::{ComposeError, HubState},
    receivers::{Destination, Notification},
    subscriptions::{self, Subscription},
    warnings::Warnings,
};

/// Most notifications are delivered within this, and then one write records all of it.
const SAVE_DELAY: Duration = Duration::from_secs(1);
/// How often conditions that read the clock are judged, as in Argo CD.
const REVIEW_INTERVAL: Duration = Duration::from_secs(60);
/// A shutdown may take 20 s in all. These bound the requests in flight, and then the last write.
const SHUTDOWN_DELIVERY_TIMEOUT: Duration = Duration::from_secs(3);
const SHUTDOWN_SAVE_TIMEOUT: Duration = Duration::from_secs(10);

static UNSENT: Queue = Queue::new("notifications");
static EVALUATIONS: Counters = Counters::new(
    "argocd_notifications_trigger_eval_total",
    "Times that a trigger's condition was judged for a subscription.",
    &["name", "triggered"],
);

/// Evaluates the triggers of one Application, and sends its notifications.
pub struct Task {
    shared: Arc<Shared>,
    /// The latest version, as text, which takes a tenth of the memory.
    app: Box<str>,
    /// Namespace, name and uid.
    identity: [String; 3],
    key: Key,
    warnings: Warnings,
    /// This is read from the annotations once. From then on it is the source of truth, and they are its copy.
    delivery_log: DeliveryLog,
    /// The last operation that was seen; `None` before the first look.
    operation: Option<Option<OperationId>>,
    commits: Value,
    review_at: Option<Instant>,
    save_at: Option<Instant>,
    /// The version that the last save made.
    saved: u64,
    failed_saves: Backoff,
    /// The notification that each recipient is being sent. The next waits for it, which keeps them in order.
    under_way: HashMap<Destination, u64>,
    deliveries: JoinSet<(Destination, bool)>,
    waiting: HashMap<u64, Waiting>,
}

/// Holds one set of settings, the hub's or a tenant's, with the subscriptions that it serves.
#[derive(Clone, Copy)]
struct Round<'a> {
    hub_state: &'a Arc<HubState>,
    config: &'a Config,
    subscriptions: &'a [Subscription],
    /// The task's `operation` before this review.
    previous: Option<Option<OperationId>>,
}

/// Collects what the rounds of one review have found.
#[derive(Default)]
struct Review {
    /// Each is redacted with the Secret of the settings that it is about.
    problems: Vec<String>,
    marks: BTreeSet<String>,
    may_change: bool,
}

impl Task {
    pub fn new(shared: Arc<Shared>, app: &Value) -> Box<Self> {
        let (key, warnings) = (shared.key.derive(app.uid()), shared.warnings.about(app));
        let (delivery_log, problem) = DeliveryLog::read(app, &key);
        if let Some(problem) = problem {
            warnings.report("NotificationDropped", &problem, &shared.dispatcher.hub_state.borrow().config);
        }
        Box::new(Self {
            shared,
            app: "".into(),
            identity: [app.namespace(), app.name(), app.uid()].map(String::from),
            key,
            warnings,
            delivery_log,
            operation: None,
            commits: json!({}),
            review_at: None,
            save_at: None,
            saved: 0,
            failed_saves: Backoff::new(SAVE_DELAY, REVIEW_INTERVAL),
            under_way: HashMap::new(),
            deliveries: JoinSet::new(),
            waiting: HashMap::new(),
        })
    }

    /// `versions` ends when the Application is deleted. What is unsent by then is still delivered.
    pub async fn run(mut self: Box<Self>, mut versions: mpsc::UnboundedReceiver<Box<str>>) {
        let (mut hub_states, shutdown) =
            (self.shared.dispatcher.hub_state.clone(), self.shared.dispatcher.shutdown.clone());
        let mut exists = true;
        while exists || !self.delivery_log.unsent.is_empty() {
            self.dispatch();
            let due = |moment: Option<Instant>| async move {
                match moment {
                    Some(moment) if exists => sleep_until(moment).await,
                    _ => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = shutdown.cancelled() => return Box::pin(self.shut_down(exists)).await,
                Some(Ok(ended)) = self.deliveries.join_next() => self.on_delivery(ended),
                () = due(self.save_at) => drop(shutdown.run_until_cancelled(Box::pin(self.save())).await),
                version = versions.recv(), if exists => match version {
                    Some(version) => {
                        self.app = version;
                        Box::pin(self.review()).await;
                    }
                    None => exists = false,
                },
                Ok(()) = hub_states.changed(), if exists => Box::pin(self.review()).await,
                () = due(self.review_at) => Box::pin(self.review()).await,
            }
        }
    }

    async fn review(&mut self) {
        self.review_at = None;
        let Ok(app) = serde_json::from_str::<Value>(&self.app) else { return };
        let hub_state = self.shared.dispatcher.hub_state.borrow().clone();
        if app.version_number() >= self.saved && !self.delivery_log.is_kept_in(&app) {
            self.save_within(SAVE_DELAY);
        }
        let (hubs, tenants) = (&hub_state.config, hub_state.tenants.get(app.namespace()).map(Arc::as_ref));
        let (previous, mut review) = (self.operation.take(), Review::default());
        for (config, other) in [(Some(hubs), tenants), (tenants, Some(hubs))] {
            let Some(config) = config else { continue };
            let problems = Problems::default();
            let subscriptions = subscriptions::of(&app, hub_state.project_of(&app, config), config, other, &problems);
            let mut problems = problems.into_inner();
            if !subscriptions.is_empty() {
                let round = Round { hub_state: &hub_state, config, subscriptions: &subscriptions, previous };
                problems.extend(self.judge(app.clone(), round, &mut review).await);
                // The administrator's messages do not wait for a tenant's templates.
                self.dispatch();
            }
            review.problems.extend(problems.iter().map(|problem| config.redact(problem)));
        }
        if self.operation.is_some() {
            self.delivery_log.trim(&review.marks);
        }
        self.review_at = review.may_change.then(|| Instant::now() + REVIEW_INTERVAL);
        self.warnings.set(review.problems, &Config::default());
    }

    /// Judges the triggers of one set of settings, queues what is due, and returns the problems.
    async fn judge(&mut self, app: Value, round: Round<'_>, review: &mut Review) -> Vec<String> {
        let Round { hub_state, config, subscriptions, previous } = round;
        let lacks_commit = config.triggers_read_commits && !self.learn_commits(&app).await;
        let state = serde_json::from_value::<OperationState>(app["status"]["operationState"].clone()).ok();
        self.operation = Some(state.as_ref().map(OperationState::id));
        let started = state.as_ref().map_or(0, |state| state.started_at.timestamp().as_second());
        let (variables, mut problems) = (hub_state.variables(app, &self.commits, config), Vec::new());
        let results = evaluate_triggers(subscriptions, config, &variables, &mut problems);

        // A quick operation is over before its start is written, but triggers count on seeing it run.
        let is_unseen = |state: &OperationState| !state.is_from_argo() && previous != Some(Some(state.id()));
        if state.is_some_and(|state| state.is_finished() && is_unseen(&state)) {
            let running = while_running(&variables);
            let mut transient_results = evaluate_triggers(subscriptions, config, &running, &mut problems);
            self.rearm(&transient_results, if previous.is_some() { i64::MAX } else { started });
            let mut lasting = results.iter().map(|result| result.holds);
            transient_results.retain(|_| lasting.next() == Some(false) && previous.is_some());
            problems.extend(self.queue_notifications(&transient_results, running, started, round).await);
        }
        self.rearm(&results, i64::MAX);
        problems.extend(self.queue_notifications(&results, variables, started, round).await);

        for ConditionResult { subscription, holds, mark, .. } in &results {
            EVALUATIONS.add(&[&subscription.trigger, &holds.to_string()], 1);
            review.marks.insert(mark.clone());
        }
        // A message that could not be written may have lacked only a commit's metadata.
        let may_change = results.iter().any(|result| {
            let mut expressions = result.condition.once_per.iter().chain([&result.condition.when]);
            expressions.any(|expression| expression.reads_clock) || self.delivery_log.is_due(result)
        });
        review.may_change |= may_change || lacks_commit;
        problems
    }

    fn rearm(&mut self, results: &[ConditionResult<'_>], before: i64) {
        if self.delivery_log.rearm(results, before) {
            self.save_within(SAVE_DELAY);
        }
    }

    /// Looks up the compared and the synced commit. Returns whether both are known.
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
                    let described = self.shared.details.describe_commit(app, revision);
                    self.shared.dispatcher.shutdown.run_until_cancelled(described).await.flatten()
                }
            };
            match commit {
                Some(commit) => self.commits[revision] = commit,
                None => has_all = false,
            }
        }
        has_all
    }

    /// Composes and queues the notifications that are due. Returns the errors of those that stay due.
    async fn queue_notifications(
        &mut self,
        results: &[ConditionResult<'_>],
        mut variables: Value,
        started: i64,
        Round { hub_state, config, .. }: Round<'_>,
    ) -> Vec<String> {
        if config.templates_read_commits && results.iter().any(|result| self.delivery_log.is_due(result)) {
            self.learn_commits(&variables["app"]).await;
            variables["repo"] = helpers::all(&self.commits)["repo"].take();
        }
        let mut problems = Vec::new();
        for result in results {
            if !self.delivery_log.is_due(result) {
                continue;
            }
            if variables["diagnosis"].is_null() {
                variables["diagnosis"] = self.shared.details.diagnose(&variables["app"]).await;
            }
            let (trigger, to) = (result.subscription.trigger.clone(), result.subscription.to.clone());
            let inputs = (hub_state.clone(), result.condition.templates.clone(), to.clone(), variables.clone());
            // A tenant can name any project, and must not use up that project's turns.
            let turn = match config.is_tenants() {
                true => format!("namespace/{}", config.tenant),
                false => variables["app"].str_at("/spec/project").to_owned(),
            };
            let composed = swell_pool::try_run(&turn, move || inputs.0.compose(&inputs.1, &inputs.2, inputs.3)).await;
            match composed.unwrap_or_else(|panicked| Err(ComposeError::Panicked(panicked))) {
                Ok(message) => {
                    let written = Timestamp::now().as_second();
                    // Whatever the clocks, a mark must not look older than its operation.
                    self.delivery_log.marks.insert(result.mark.clone(), written.max(started));
                    self.delivery_log.unsent.push(Notification { id: rand::random(), trigger, to, written, message });
                    self.save_within(SAVE_DELAY);
                }
                Err(error) => problems.push(format!("cannot write {trigger} for {}: {error}", to.service)),
            }
        }
        problems
    }

    fn dispatch(&mut self) {
        self.waiting.retain(|id, _| self.delivery_log.unsent.iter().any(|notification| notification.id == *id));
        for notification in &self.delivery_log.unsent {
            self.waiting.entry(notification.id).or_insert_with(|| UNSENT.enter());
            if !self.under_way.contains_key(&notification.to) {
                self.under_way.insert(notification.to.clone(), notification.id);
                let span = info_span!("notify", service = "notifier", app = self.identity[1]);
                let (shared, notification, warnings) =
                    (self.shared.clone(), notification.clone(), self.warnings.clone());
                let deliver =
                    async move { (notification.to.clone(), shared.dispatcher.deliver(&notification, &warnings).await) };
                self.deliveries.spawn(deliver.instrument(span));
            }
        }
    }

    fn on_delivery(&mut self, (to, is_done): (Destination, bool)) {
        if is_done && let Some(id) = self.under_way.remove(&to) {
            self.delivery_log.unsent.retain(|notification| notification.id != id);
            self.save_within(if self.delivery_log.unsent.is_empty() { Duration::ZERO } else { SAVE_DELAY });
        }
    }

    fn save_within(&mut self, delay: Duration) {
        self.save_at = self.save_at.into_iter().chain([Instant::now() + delay]).min();
    }

    async fn save(&mut self) {
        let (shared, hub_state) = (self.shared.clone(), self.shared.dispatcher.hub_state.borrow().clone());
        let (annotations, dropped) = self.delivery_log.annotations(&self.key);
        for Notification { trigger, to, .. } in dropped {
            DROPPED.add(&[], 1);
            let message = format!("gave up {trigger} for {to}: too many messages are waiting");
            self.warnings.report("NotificationDropped", &message, &hub_state.config);
        }
        let [namespace, name, uid] = &self.identity;
        // With the uid, a successor of the same name is left alone.
        let patch = json!({"metadata": {"uid": uid, "annotations": annotations}});
        let _permit = shared.writes.acquire().await;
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

    async fn shut_down(&mut self, exists: bool) {
        let deadline = Instant::now() + SHUTDOWN_DELIVERY_TIMEOUT;
        while let Ok(Some(Ok(ended))) = timeout_at(deadline, self.deliveries.join_next()).await {
            self.on_delivery(ended);
        }
        if exists && self.save_at.is_some() {
            let _ = timeout(SHUTDOWN_SAVE_TIMEOUT, self.save()).await;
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

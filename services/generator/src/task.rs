//! One task for each set, so that a slow or broken one delays no other.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use swell_api::set::{REFRESH, SetStatus};
use swell_cluster::{ApiError, Patch, Resource};
use swell_manifest::Object;
use swell_pool::panics::catch;
use swell_sets::{Change, Generation, Plan, Set, Situation};
use swell_telemetry::TraceParent;
use swell_util::Backoff;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    Shared,
    answers::Answers,
    applications::Live,
    world::World,
    write::{self, WRITES},
};

/// The router's end of a task, which stops when this is dropped.
pub struct Handle {
    pub uid: String,
    object: Arc<Mutex<Arc<Value>>>,
    wake: Arc<Notify>,
    deleted: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Handle {
    pub fn start(shared: Arc<Shared>, object: Value) -> Self {
        shared.progress.begin(&object);
        let (uid, object, wake) =
            (object.uid().to_owned(), Arc::new(Mutex::new(Arc::new(object))), Arc::new(Notify::new()));
        let deleted = Arc::new(Notify::new());
        let task = Task {
            world: shared.world.clone(),
            shared,
            object: object.clone(),
            answers: Answers::new(wake.clone()),
            wake: wake.clone(),
            deleted: deleted.clone(),
            generated: None,
            is_refreshing: false,
            refusals: BTreeMap::new(),
            last_changes: Vec::new(),
            retry_at: None,
            backoff: Backoff::new(Duration::from_millis(200), Duration::from_secs(60)),
            status_at: None,
        };
        Self { uid, object, wake, deleted, _task: AbortOnDropHandle::new(tokio::spawn(task.run())) }
    }

    pub fn update(&self, object: Value) {
        let is_deleting = object.is_deleting();
        let before = std::mem::replace(&mut *self.object.lock(), Arc::new(object));
        if is_deleting && !before.is_deleting() {
            self.deleted.notify_one();
        }
        self.wake();
    }

    pub fn wake(&self) {
        self.wake.notify_one();
    }
}

struct Task {
    shared: Arc<Shared>,
    object: Arc<Mutex<Arc<Value>>>,
    wake: Arc<Notify>,
    /// A set that may not delete must release its Applications before the garbage collector gets to them.
    deleted: Arc<Notify>,
    world: watch::Receiver<Arc<World>>,
    answers: Answers,
    generated: Option<Arc<Generated>>,
    is_refreshing: bool,
    refusals: BTreeMap<String, String>,
    last_changes: Vec<(String, Change)>,
    /// Until then, changes that were already tried are not tried again.
    retry_at: Option<Instant>,
    backoff: Backoff,
    /// When a status that only follows the Applications' own is due.
    status_at: Option<Instant>,
}

/// A generation, and what it was made from. Only a change to that renders the templates again.
struct Generated {
    spec: Value,
    world: Arc<World>,
    set: Arc<Set>,
    generation: Generation,
    trace: Mutex<TraceParent>,
}

impl Task {
    async fn run(mut self) {
        let mut series = crate::metrics::Series::of(&self.object.lock());
        loop {
            let started = Instant::now();
            if let Err(error) = self.reconcile().await {
                if !error.is_conflict() && !error.is_not_found() {
                    tracing::warn!(set = self.object.lock().name(), %error, "cannot update the set; will try again");
                }
                self.retry_at = Some(Instant::now() + self.backoff.next_delay());
            }
            series.reconciled(&self.object.lock(), started.elapsed());
            // Lets a burst of events collapse, and bounds the share of a core that one set can take.
            let pause = (started.elapsed() * 3).clamp(Duration::from_millis(10), Duration::from_millis(250));
            let _ = timeout(pause, self.deleted.notified()).await;
            let due = [self.retry_at, self.status_at].into_iter().flatten().filter(|due| *due > started).min();
            tokio::select! {
                () = self.wake.notified() => {}
                Ok(()) = self.world.changed() => {}
                () = sleep_until(due.unwrap_or(started)), if due.is_some() => {}
            }
        }
    }

    async fn reconcile(&mut self) -> Result<(), ApiError> {
        let object = self.object.lock().clone();
        // Taken first, so that the generation is at least as new.
        let commits = self.answers.commits();
        let Some(generated) = self.generate(&object).await else { return Ok(()) };
        let Some(live) = self.shared.applications.snapshot(object.namespace()) else {
            return self.report_stale(&object, &generated).await;
        };
        let plan = self.plan(&object, &generated, &live).await;
        self.shared.progress.note(&object, commits, &generated.generation, &plan, &live, &self.refusals);
        let Plan { changes, finalizers, status } = plan;
        let is_due = self.retry_at.is_none_or(|due| due <= Instant::now());
        let is_repeat = !changes.is_empty() && changes == self.last_changes;

        if changes.is_empty() {
            self.last_changes.clear();
            if !std::mem::take(&mut self.refusals).is_empty() {
                self.wake.notify_one();
                return Ok(());
            }
        }
        // A hold is on record before anything else happens, since the changes could hide its cause.
        let is_urgent = changes.is_empty()
            || is_repeat
            || status.conditions.iter().any(|condition| condition.r#type == "DeletionHeld");
        if is_urgent && self.write_status(&object, &status).await? {
            return Ok(());
        }
        if let Some(finalizers) = finalizers {
            return self.patch_metadata(&object, json!({"finalizers": finalizers})).await;
        }
        if !changes.is_empty() && (is_due || !is_repeat) && self.may_write(&object, &changes).await? {
            let span = tracing::info_span!("generate", service = "generator", set = object.name());
            let span = std::mem::take(&mut *generated.trace.lock()).adopt(span);
            self.refusals = write::carry_out(&self.shared, &object, &changes, &live).instrument(span).await;
            // The same changes again mean that they were refused, or that something undoes them.
            if !is_repeat {
                self.backoff.reset();
            }
            self.retry_at = Some(Instant::now() + self.backoff.next_delay());
            self.last_changes = changes;
            self.wake.notify_one();
        } else if self.is_refreshing {
            self.patch_metadata(&object, json!({"annotations": {REFRESH: null}})).await?;
            self.is_refreshing = false;
        }
        Ok(())
    }

    /// Nothing can be planned while the Applications are not known. Once that lasts, the generation says why.
    async fn report_stale(&mut self, object: &Arc<Value>, generated: &Arc<Generated>) -> Result<(), ApiError> {
        if self.shared.hub.stale.borrow().first().is_none() || generated.generation.is_complete {
            return Ok(());
        }
        let plan = self.plan(object, generated, &self.shared.applications.last_seen(object.namespace())).await;
        self.write_status(object, &plan.status).await.map(drop)
    }

    async fn generate(&mut self, object: &Value) -> Option<Arc<Generated>> {
        let (world, wants_refresh) = (self.world.borrow_and_update().clone(), object.annotation(REFRESH).is_some());
        if wants_refresh && !self.is_refreshing {
            self.answers = Answers::new(self.wake.clone());
            self.generated = None;
        }
        self.is_refreshing = wants_refresh;
        let is_fresh = |known: &&Arc<Generated>| known.spec == object["spec"] && Arc::ptr_eq(&known.world, &world);
        if let Some(known) = self.generated.as_ref().filter(is_fresh)
            && !self.answers.has_news()
        {
            return Some(known.clone());
        }
        self.generated = None;
        let set = world.read_set(object).await;
        let (generation, trace) = if object.is_deleting() {
            Default::default()
        } else {
            self.answers.generate(&self.shared, &set, &world).await?
        };
        if let Some(error) = generation.errors().next() {
            tracing::warn!(set = set.name, errors = generation.errors().count(), "{error}");
        }
        let generated = Generated { spec: object["spec"].clone(), world, set, generation, trace: Mutex::new(trace) };
        Some(self.generated.insert(Arc::new(generated)).clone())
    }

    /// Plans on the pool, since that may run users' jq expressions.
    async fn plan(&self, object: &Arc<Value>, generated: &Arc<Generated>, live: &Live) -> Plan {
        let project = &generated.set.project;
        let (object, generated, live, refusals) =
            (object.clone(), generated.clone(), live.clone(), self.refusals.clone());
        let work = move || {
            let is_registered = &|destination: &_| generated.world.is_registered(destination);
            let situation =
                Situation { object: &object, live: &live, is_registered, refusals: &refusals, now: Timestamp::now() };
            let plan = |generation: &Generation| swell_sets::plan(&generated.set, generation, &situation);
            catch(|| plan(&generated.generation)).unwrap_or_else(|panicked| plan(&Generation::failed(panicked)))
        };
        swell_pool::run(project, work).await
    }

    /// The watch of sets may lag behind that of Applications, and a deleted set must not make its own again.
    async fn may_write(&self, object: &Value, changes: &[(String, Change)]) -> Result<bool, ApiError> {
        // Releasing Applications destroys nothing, and cannot wait.
        if object.is_deleting() && changes.iter().all(|(_, change)| is_release(change)) {
            return Ok(true);
        }
        let now = self.shared.hub.client.get(&Resource::application_sets(), object.namespace(), object.name()).await?;
        Ok(now.is_some_and(|now| now.resource_version() == object.resource_version()))
    }

    /// Returns whether it wrote. The watch then brings the set back, and the work goes on from there.
    async fn write_status(&mut self, object: &Value, status: &SetStatus) -> Result<bool, ApiError> {
        let before = swell_api::read::<SetStatus>("status", &object["status"]).unwrap_or_default().0;
        if before == *status {
            self.status_at = None;
            return Ok(false);
        }
        // The larger a status, the dearer its write, and the more often it changes.
        let delay = Duration::from_millis(500 + 10 * status.resources.len() as u64);
        let is_minor = before.conditions == status.conditions && before.resources_count == status.resources_count;
        if is_minor && *self.status_at.get_or_insert_with(|| Instant::now() + delay) > Instant::now() {
            return Ok(false);
        }
        // A merge patch keeps what it does not name, so each old field is named.
        let old_keys = object["status"].as_object().into_iter().flat_map(|fields| fields.keys());
        let mut fields: serde_json::Map<_, _> = old_keys.map(|key| (key.clone(), Value::Null)).collect();
        fields.extend(json!(status).as_object_mut().map(std::mem::take).unwrap_or_default());
        let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": fields});
        let name = (object.namespace(), object.name());
        let written = self.shared.hub.client.patch_status(&Resource::application_sets(), name, &patch, WRITES).await?;
        self.status_at = None;
        Ok(self.adopt(object, written))
    }

    async fn patch_metadata(&self, object: &Value, mut metadata: Value) -> Result<(), ApiError> {
        metadata["resourceVersion"] = object.resource_version().into();
        let (name, patch) = ((object.namespace(), object.name()), json!({"metadata": metadata}));
        self.adopt(
            object,
            self.shared.hub.client.patch(&Resource::application_sets(), name, Patch::Merge, &patch, WRITES).await?,
        );
        Ok(())
    }

    /// Takes a write's answer as the set, unless the watch was quicker. Returns whether the write changed it.
    fn adopt(&self, before: &Value, written: Value) -> bool {
        let (mut current, is_changed) = (self.object.lock(), written.resource_version() != before.resource_version());
        if current.resource_version() == before.resource_version() {
            *current = Arc::new(written);
        }
        is_changed
    }
}

fn is_release(change: &Change) -> bool {
    matches!(change, Change::Update(fields) if fields.iter().all(|(path, _)| *path == "/metadata/ownerReferences"))
}

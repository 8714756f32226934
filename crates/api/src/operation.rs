//! A request to sync (`.operation`), and its record (`.status.operationState`).

use serde::{Deserialize, Serialize};
use swell_manifest::{Digest, ObjectKey};

use crate::{
    Cause, EndReason, Ending, Info, NamespaceMetadata, RetryStrategy, Time, Wait, WriteFailure, names,
    source::ApplicationSource,
};

argo_struct! {
    /// A request to sync. Swell removes it when the sync has ended.
    pub struct Operation {
        pub initiated_by: Initiator,
        pub retry: RetryStrategy,
    }
    omitted_when_empty {
        pub sync: Option<SyncOperation>,
        pub info: Vec<Info>,
    }
}

argo_struct! {
    /// Says who asked for an operation.
    pub struct Initiator {
        pub username: String,
        pub automated: bool,
    }
}

argo_struct! {
    /// Says what to sync, and how.
    pub struct SyncOperation {
        /// Overrides the source's targetRevision.
        pub revision: String,
        pub revisions: Vec<String>,
        /// Overrides the spec's source, as a rollback does.
        pub source: Option<ApplicationSource>,
        pub sources: Vec<ApplicationSource>,
        pub prune: bool,
        pub dry_run: bool,
        pub sync_strategy: Option<SyncStrategy>,
        /// Sync only these objects, and run no hooks.
        pub resources: Vec<SelectedResource>,
        /// Manifests to use instead of the sources.
        pub manifests: Vec<String>,
        pub sync_options: Vec<String>,
        #[serde(rename = "autoHealAttemptsCount")]
        pub self_heal_attempts_count: i64,
    }
}

impl SyncOperation {
    pub fn is_forced(&self) -> bool {
        let strategy = self.sync_strategy.as_ref();
        strategy.and_then(|strategy| strategy.apply.as_ref().or(strategy.hook.as_ref())).is_some_and(|how| how.force)
    }

    pub fn runs_hooks(&self) -> bool {
        self.resources.is_empty() && self.sync_strategy.as_ref().is_none_or(|strategy| strategy.apply.is_none())
    }

    pub fn selects(&self, key: &ObjectKey) -> bool {
        self.resources.is_empty() || self.resources.iter().any(|selected| selected.matches(key))
    }
}

argo_struct! {
    /// Chooses between a sync with hooks and a plain apply.
    pub struct SyncStrategy {
        /// Run no hooks.
        pub apply: Option<Force>,
        pub hook: Option<Force>,
    }
}

argo_struct! {
    /// Says whether an object that cannot be patched is deleted and created again.
    pub struct Force {
        /// Delete and create again an object that cannot be changed in place.
        pub force: bool,
    }
}

argo_struct! {
    /// Names one object of a partial sync.
    pub struct SelectedResource {
        pub kind: String,
        pub name: String,
    }
    omitted_when_empty {
        pub group: String,
        /// Empty selects the name in any namespace.
        pub namespace: String,
    }
}

impl SelectedResource {
    pub fn matches(&self, key: &ObjectKey) -> bool {
        (&self.group, &self.kind, &self.name) == (&key.group, &key.kind, &key.name)
            && (self.namespace.is_empty() || self.namespace == key.namespace)
    }
}

impl From<&ObjectKey> for SelectedResource {
    fn from(key: &ObjectKey) -> Self {
        let ObjectKey { group, kind, namespace, name } = key.clone();
        Self { group, kind, namespace, name }
    }
}

/// Says how far an operation or a hook has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum OperationPhase {
    #[default]
    #[serde(alias = "")]
    Running,
    Terminating,
    Succeeded,
    Failed,
    Error,
}

impl OperationPhase {
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Running | Self::Terminating)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Error)
    }
}

/// Records an operation: the request, how far it has got, and how it ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OperationState {
    pub operation: Operation,
    pub phase: OperationPhase,
    pub started_at: Time,
    /// The message is for people only. Change it together with the reasons, through the methods.
    pub message: String,
    pub sync_result: Option<SyncResult>,
    /// Also set, with the phase Running, while a retry is awaited.
    pub finished_at: Option<Time>,
    pub retry_count: i64,
    /// Why the last attempt ended. It is set whenever `finished_at` is.
    pub end_reason: Option<EndReason>,
    /// What a running attempt waits for, unless it is only busy.
    pub wait: Option<Cause>,
}

/// Argo CD's CRD drops unknown status fields, so the id is kept among the operation's `info`.
const ID_INFO: &str = "swell.cd/operation";

const REQUEST_INFO: &str = "swell.cd/request";
const TRACE_INFO: &str = "swell.cd/trace";
const WAVES_INFO: &str = "swell.cd/waves";
const SHORTENED_INFO: &str = "swell.cd/shortened";
const UNCONFIRMED_INFO: &str = "swell.cd/unconfirmed-prunes";
const APPROVALS_INFO: &str = "swell.cd/approvals";
const MAX_UNCONFIRMED: usize = 500;
/// Every status write carries the timeline, so it is kept short.
const MAX_TIMED_WAVES: usize = 50;

/// When a wave of an operation ran, in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct WaveTime {
    pub phase: String,
    pub wave: i64,
    pub start: i64,
    pub end: Option<i64>,
}

/// `<sequence>-<digest>`. The sequence orders one Application's operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct OperationId {
    pub sequence: u64,
    pub digest: u32,
}

impl OperationId {
    /// The same inputs give the same id, so an operation that is started again finds its own hooks.
    pub fn derive<'a>(sequence: u64, inputs: impl IntoIterator<Item = &'a str>) -> Self {
        Self { sequence, digest: Digest::of_parts(inputs).short() as u32 }
    }
}

impl std::fmt::Display for OperationId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{:08x}", self.sequence, self.digest)
    }
}

/// Whether the entry belongs to the request, as opposed to what Swell records while it carries that out.
fn is_requested(info: &Info) -> bool {
    ![
        ID_INFO,
        REQUEST_INFO,
        TRACE_INFO,
        WAVES_INFO,
        SHORTENED_INFO,
        APPROVALS_INFO,
        UNCONFIRMED_INFO,
        names::REASONS_INFO,
    ]
    .contains(&info.name.as_str())
}

impl OperationState {
    pub fn begin(mut operation: Operation, id: OperationId, now: Time) -> Self {
        operation.info.retain(is_requested);
        operation.info.push(Info { name: ID_INFO.into(), value: id.to_string() });
        Self { operation, started_at: now, ..Self::default() }
    }

    fn info(&self, name: &str) -> &str {
        self.operation.info.iter().find(|info| info.name == name).map_or("", |info| &info.value)
    }

    fn set_info(&mut self, name: &str, value: String) {
        self.operation.info.retain(|info| info.name != name);
        self.operation.info.extend((!value.is_empty()).then(|| Info { name: name.into(), value }));
        self.operation.info.sort_by_key(|info| [TRACE_INFO, WAVES_INFO].iter().position(|own| *own == info.name));
    }

    /// Whether results were left out to save room. An object with no result may then have been applied all the same.
    pub fn is_shortened(&self) -> bool {
        !self.info(SHORTENED_INFO).is_empty()
    }

    pub fn mark_shortened(&mut self) {
        if !self.is_shortened() {
            self.set_info(SHORTENED_INFO, "true".into());
        }
    }

    pub fn trace_id(&self) -> &str {
        self.info(TRACE_INFO)
    }

    pub fn set_trace_id(&mut self, id: &str) {
        self.set_info(TRACE_INFO, id.into());
    }

    /// Of the present attempt. Each is kept as `<phase> <wave> <start> <duration>`, with commas between.
    pub fn waves(&self) -> Vec<WaveTime> {
        let parse = |text: &str| {
            let mut words = text.split(' ');
            let (phase, mut number) = (words.next()?.to_owned(), || words.next()?.parse::<i64>().ok());
            let (wave, start) = (number()?, number()?);
            Some(WaveTime { phase, wave, start, end: number().map(|duration| start.saturating_add(duration)) })
        };
        self.info(WAVES_INFO).split(',').filter_map(parse).collect()
    }

    /// A successor knows only the waves that it ran itself, so the earlier ones stay, and so does each start.
    pub fn add_waves(&mut self, newer: Vec<WaveTime>) {
        let mut waves = self.waves();
        for wave in newer {
            match waves.iter_mut().find(|known| (&known.phase, known.wave) == (&wave.phase, wave.wave)) {
                Some(known) => known.end = known.end.or(wave.end),
                None => waves.push(wave),
            }
        }
        let write = |WaveTime { phase, wave, start, end }: &WaveTime| {
            let duration = end.map(|end| format!(" {}", end.saturating_sub(*start).max(0))).unwrap_or_default();
            format!("{phase} {wave} {start}{duration}")
        };
        let kept = &waves[waves.len().saturating_sub(MAX_TIMED_WAVES)..];
        self.set_info(WAVES_INFO, kept.iter().map(write).collect::<Vec<_>>().join(","));
    }

    pub fn clear_waves(&mut self) {
        self.set_info(WAVES_INFO, String::new());
    }

    /// The prunes that wait for approval, kept as a JSON array of `group/Kind/namespace/name`.
    pub fn set_unconfirmed_prunes(&mut self, keys: &[ObjectKey]) {
        let write =
            |ObjectKey { group, kind, namespace, name }: &ObjectKey| format!("{group}/{kind}/{namespace}/{name}");
        let list: serde_json::Value = keys.iter().take(MAX_UNCONFIRMED).map(write).collect();
        self.set_info(UNCONFIRMED_INFO, if keys.is_empty() { String::new() } else { list.to_string() });
    }

    /// Which prunes were shown for approval, and which were approved, as the planner writes it. Empty if none needed any.
    pub fn approvals(&self) -> &str {
        self.info(APPROVALS_INFO)
    }

    pub fn set_approvals(&mut self, json: String) {
        if self.approvals() != json {
            self.set_info(APPROVALS_INFO, json);
        }
    }

    /// A record left by Argo CD has none of its own, and gets one from its start time.
    pub fn id(&self) -> OperationId {
        let parse = |info: &Info| {
            let (sequence, digest) = info.value.split_once('-')?;
            Some(OperationId { sequence: sequence.parse().ok()?, digest: u32::from_str_radix(digest, 16).ok()? })
        };
        let own = self.operation.info.iter().find(|info| info.name == ID_INFO).and_then(parse);
        own.unwrap_or_else(|| OperationId::derive(0, [self.started_at.to_string().as_str()]))
    }

    /// Whether it came from `.operation`, as opposed to being started by the planner.
    pub fn is_request(&self) -> bool {
        !self.operation.initiated_by.automated || !self.info(REQUEST_INFO).is_empty()
    }

    /// Records that it came from `.operation`, though it may call itself automated.
    pub fn mark_request(&mut self) {
        if self.info(REQUEST_INFO).is_empty() {
            self.set_info(REQUEST_INFO, "true".into());
        }
    }

    pub fn is_from_argo(&self) -> bool {
        self.id().sequence == 0
    }

    pub fn is_finished(&self) -> bool {
        self.phase.is_finished()
    }

    pub fn awaits_retry(&self) -> bool {
        !self.is_finished() && self.finished_at.is_some()
    }

    /// Whether this is the record of that request.
    pub fn answers(&self, request: &Operation) -> bool {
        let bare = |operation: &Operation| {
            let mut operation = operation.clone();
            operation.info.retain(|info| is_requested(info) && info.name != names::SELF_HEALS_INFO);
            operation
        };
        bare(&self.operation) == bare(request)
    }

    pub fn results(&self) -> &[ResourceResult] {
        self.sync_result.as_ref().map_or(&[], |result| &result.resources)
    }

    /// Says what the running attempt waits for.
    pub fn set_wait(&mut self, wait: Wait) {
        self.wait = Some(wait.cause);
        self.message = wait.message;
    }

    /// Says that the running attempt is busy, and waits for nothing.
    pub fn set_progress(&mut self, message: impl Into<String>) {
        self.wait = None;
        self.message = message.into();
    }

    pub fn waits_for(&self, reason: crate::Reason) -> bool {
        self.wait.as_ref().is_some_and(|cause| cause.reason == reason)
    }

    /// Ends the operation, with no retry.
    pub fn end(&mut self, ending: Ending, now: Time) {
        self.phase = ending.reason.phase();
        self.end_reason = Some(ending.reason);
        self.finished_at = Some(now);
        self.set_progress(ending.message);
        self.set_unconfirmed_prunes(&[]);
    }

    /// Whether it gave way to a newer commit, a request or a pause.
    pub fn was_superseded(&self) -> bool {
        self.end_reason == Some(EndReason::Superseded)
    }
}

argo_struct! {
    /// Records what an operation synced, and the result for each object.
    pub struct SyncResult {
        pub revision: String,
    }
    omitted_when_empty {
        pub revisions: Vec<String>,
        pub source: Option<ApplicationSource>,
        pub sources: Vec<ApplicationSource>,
        pub resources: Vec<ResourceResult>,
        pub managed_namespace_metadata: Option<NamespaceMetadata>,
    }
}

impl SyncResult {
    /// Argo CD uses the plural fields only for an Application with `sources`.
    pub fn of(sources: &[ApplicationSource], revisions: &[String], multi_source: bool) -> Self {
        if multi_source {
            return Self { sources: sources.to_vec(), revisions: revisions.to_vec(), ..Self::default() };
        }
        Self {
            source: sources.first().cloned(),
            revision: revisions.first().cloned().unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn all_sources(&self) -> &[ApplicationSource] {
        if self.sources.is_empty() { self.source.as_slice() } else { &self.sources }
    }

    pub fn all_revisions(&self) -> &[String] {
        if self.sources.is_empty() { std::slice::from_ref(&self.revision) } else { &self.revisions }
    }
}

/// Says what a sync did to one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum ResultCode {
    Synced,
    SyncFailed,
    Pruned,
    PruneSkipped,
}

argo_struct! {
    /// Records the result of a sync for one object or hook.
    pub struct ResourceResult {
        pub group: String,
        pub version: String,
        pub kind: String,
        pub namespace: String,
        pub name: String,
        /// Why the write failed, if the status is SyncFailed. It is stored with the operation's other reasons.
        #[serde(skip)]
        pub failure: Option<WriteFailure>,
    }
    omitted_when_empty {
        pub status: Option<ResultCode>,
        pub message: String,
        pub hook_type: String,
        /// The state of the task, for hooks and ordinary objects alike.
        pub hook_phase: Option<OperationPhase>,
        pub sync_phase: String,
        /// The images of the containers that the manifest names.
        pub images: Vec<String>,
    }
}

impl ResourceResult {
    pub fn key(&self) -> ObjectKey {
        let Self { group, kind, namespace, name, .. } = self;
        ObjectKey { group: group.clone(), kind: kind.clone(), namespace: namespace.clone(), name: name.clone() }
    }
}

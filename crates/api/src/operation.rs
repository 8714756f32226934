//! A request to sync (`.operation`), and its record (`.status.operationState`).

use serde::{Deserialize, Serialize};
use swell_manifest::{Digest, ObjectKey};

use crate::{Info, NamespaceMetadata, RetryStrategy, Time, source::ApplicationSource};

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
    pub struct Initiator {
        pub username: String,
        pub automated: bool,
    }
}

argo_struct! {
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
    pub struct SyncStrategy {
        /// Run no hooks.
        pub apply: Option<Force>,
        pub hook: Option<Force>,
    }
}

argo_struct! {
    pub struct Force {
        /// Delete and create again an object that cannot be changed in place.
        pub force: bool,
    }
}

argo_struct! {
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

argo_struct! {
    pub struct OperationState {
        pub operation: Operation,
        pub phase: OperationPhase,
        pub started_at: Time,
    }
    omitted_when_empty {
        pub message: String,
        pub sync_result: Option<SyncResult>,
        /// Also set, with the phase Running, while a retry is awaited.
        pub finished_at: Option<Time>,
        pub retry_count: i64,
    }
}

/// Argo CD's CRD drops unknown status fields, so the id is kept among the operation's `info`.
const ID_INFO: &str = "swell.cd/operation";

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

impl OperationState {
    pub fn begin(mut operation: Operation, id: OperationId, now: Time) -> Self {
        operation.info.retain(|info| info.name != ID_INFO);
        operation.info.push(Info { name: ID_INFO.into(), value: id.to_string() });
        Self { operation, started_at: now, ..Self::default() }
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
            operation.info.retain(|info| info.name != ID_INFO);
            operation
        };
        bare(&self.operation) == bare(request)
    }

    pub fn results(&self) -> &[ResourceResult] {
        self.sync_result.as_ref().map_or(&[], |result| &result.resources)
    }

    pub fn finish(&mut self, phase: OperationPhase, message: impl Into<String>, now: Time) {
        (self.phase, self.message, self.finished_at) = (phase, message.into(), Some(now));
    }
}

argo_struct! {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum ResultCode {
    Synced,
    SyncFailed,
    Pruned,
    PruneSkipped,
}

argo_struct! {
    pub struct ResourceResult {
        pub group: String,
        pub version: String,
        pub kind: String,
        pub namespace: String,
        pub name: String,
    }
    omitted_when_empty {
        pub status: Option<ResultCode>,
        pub message: String,
        pub hook_type: String,
        /// The state of the task, for hooks and ordinary objects alike.
        pub hook_phase: Option<OperationPhase>,
        pub sync_phase: String,
    }
}

impl ResourceResult {
    pub fn key(&self) -> ObjectKey {
        let Self { group, kind, namespace, name, .. } = self;
        ObjectKey { group: group.clone(), kind: kind.clone(), namespace: namespace.clone(), name: name.clone() }
    }
}

//! An Intent, parsed.

use std::sync::Arc;

use jiff::Timestamp;
use swell_api::{ApplicationSpec, OperationId, OperationState, ProjectSpec, SyncResult, handover, names};
use swell_manifest::Digest;
use swell_policy::{Target, Windows};
use swell_proto::{Desired, Intent};
use swell_sync::{GroupKind, Scope, Settings, auto};

use crate::inputs::Identity;

/// An `OpenRequest` is a sync that was asked for, and that the durable record shows as unfinished.
#[derive(Clone, Copy)]
pub(crate) struct OpenRequest {
    pub id: OperationId,
    pub prunes: bool,
}

/// A `Spec` is what the hub asks of one Application, under the settings of its cluster.
pub struct Spec {
    pub intent: Arc<Intent>,
    pub scope: Scope,
    /// The id of the operation in the durable record.
    pub(crate) recorded: Option<OperationId>,
    pub(crate) request: Option<OpenRequest>,
    windows: Option<Windows>,
    /// Why the project's sync windows cannot be read.
    windows_error: Option<String>,
    pub(crate) warnings: Vec<String>,
    /// Why nothing may be concluded about this Application.
    pub(crate) error: Option<String>,
    /// It changes when manifests must be prepared again.
    pub(crate) placement: Digest,
    /// It changes when a check that is under way no longer holds.
    pub(crate) digest: Digest,
}

impl Spec {
    pub(crate) fn parse(
        identity: &Identity,
        intent: Arc<Intent>,
        settings: Arc<Settings>,
        record: Option<&OperationState>,
    ) -> Self {
        let recorded = record.map(OperationState::id);
        let request = record.filter(|state| state.is_request() && !state.is_finished()).map(|state| OpenRequest {
            id: state.id(),
            prunes: state.operation.sync.as_ref().is_some_and(|sync| sync.prune),
        });
        let spec = serde_json::from_str::<ApplicationSpec>(&intent.spec_json);
        let project = serde_json::from_str::<ProjectSpec>(&intent.project_json);
        let unreadable = spec.as_ref().err().or(project.as_ref().err());
        let error = unreadable
            .map(|error| format!("the planner cannot read what the controller sent: {error}"))
            .or(settings.errors.first().cloned());
        let scope = Scope {
            uid: identity.uid.clone(),
            app: identity.name.clone(),
            own_key: match identity.cluster.as_str() {
                "in-cluster" => GroupKind::new("argoproj.io", "Application").key(&intent.namespace, &intent.name),
                _ => Default::default(),
            },
            spec: spec.unwrap_or_default(),
            annotations: intent.annotations.clone(),
            user: intent.user.clone(),
            project: Arc::new(project.unwrap_or_default()),
            cluster: Target { server: intent.server.clone(), name: intent.cluster_name.clone() },
            settings,
            is_deleting: intent.deletion.is_some(),
        };

        let placement = Digest::of_parts([
            &scope.spec.destination.namespace,
            &scope.spec.project,
            &to_json(&scope.spec.ignore_differences),
            &intent.project_json,
            &intent.cluster_name,
            &intent.settings_id,
        ]);
        let is_refresh = |name: &str| name == names::REFRESH || name == names::REFRESH_TIMESTAMP;
        let annotations = intent.annotations.iter().filter(|(name, _)| !is_refresh(name));
        let fields = [&intent.spec_json, &intent.project_json, &intent.cluster_name, &intent.user];
        let digest = Digest::of_parts(fields.into_iter().chain(annotations.flat_map(|(name, value)| [name, value])));

        let windows = Windows::compile(&scope.project.sync_windows);
        let windows_error = windows.as_ref().err().map(ToString::to_string);
        let warnings = scope.problems().into_iter().chain(windows_error.clone()).collect();
        Self {
            intent,
            scope,
            recorded,
            request,
            windows: windows.ok(),
            windows_error,
            warnings,
            error,
            placement,
            digest,
        }
    }

    /// Returns whether the controller has paused the Application, because another controller or a restore is at work.
    pub(crate) fn is_paused(&self) -> bool {
        self.intent.suspended && self.intent.annotations.contains_key(handover::PAUSED)
    }

    /// Names the move to Argo CD for which it is paused.
    pub(crate) fn stop_id(&self) -> Option<&str> {
        self.intent.annotations.get(swell_api::switching::STOP_ID).filter(|_| self.is_paused()).map(String::as_str)
    }

    /// Returns why a sync may not go on now.
    pub(crate) fn window_refusal(&self, now: Timestamp, manual: bool, started: Option<Timestamp>) -> Option<String> {
        match &self.windows_error {
            Some(error) => Some(format!("blocked by {error}")),
            None => self.windows.as_ref()?.refusal(now, manual, started),
        }
    }

    pub(crate) fn next_window_change(&self, now: Timestamp) -> Option<Timestamp> {
        self.windows.as_ref()?.next_change(now)
    }

    /// Returns the Application's sources, at the revisions of this render.
    pub(crate) fn sources_at(&self, desired: &Desired) -> SyncResult {
        SyncResult::of(self.scope.spec.all_sources(), &desired.revisions, self.scope.spec.is_multi_source())
    }

    /// Returns whether a sync of `began` is a sync of this render.
    pub(crate) fn is_render_of(&self, desired: &Desired, began: &SyncResult) -> bool {
        let wanted = self.sources_at(desired);
        began.all_revisions() == wanted.all_revisions() && auto::same_sources(began, &wanted)
    }
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data serialises")
}

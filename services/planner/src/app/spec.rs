//! An Intent, parsed.

use std::sync::Arc;

use swell_api::{ApplicationSpec, OperationState, ProjectSpec};
use swell_manifest::Digest;
use swell_policy::{Target, Windows};
use swell_proto::Intent;
use swell_sync::{GroupKind, Scope};

use super::App;
use crate::mailbox::Letters;

pub struct Spec {
    pub intent: Arc<Intent>,
    pub scope: Scope,
    /// The id of the operation in the durable record.
    pub recorded: Option<swell_api::OperationId>,
    pub windows: Result<Windows, String>,
    pub problems: Vec<String>,
    /// Why nothing may be concluded about this Application.
    pub error: Option<String>,
    /// Changes when manifests must be placed and stamped anew.
    pub digest: Digest,
}

impl App {
    pub(super) fn read_intent(&mut self, letters: &Letters, intent: Arc<Intent>) -> Arc<Spec> {
        let reported = letters.foreign_report.as_ref().filter(|_| self.execution.is_none());
        let known = self.spec.clone().filter(|spec| spec.intent == intent);
        if let Some(spec) = known.as_ref().filter(|_| reported.is_none()) {
            return spec.clone();
        }
        if let Some(report) = reported {
            let operations: Vec<_> =
                report.operations_json.iter().filter_map(|json| serde_json::from_str(json).ok()).collect();
            self.clearance = super::Clearance::after_report(&operations);
            self.journal.learn_report(operations);
            self.journal.learn_ended_requests(report.ended_requests.iter().cloned());
            self.deleting.learn(report.deletion.as_ref());
        }
        let record = serde_json::from_str::<OperationState>(&intent.operation_state_json).ok();
        if let Some(record) = &record {
            self.journal.learn_record(record, self.execution.as_ref().and_then(|execution| execution.operation));
        }
        let spec = known.unwrap_or_else(|| Arc::new(self.parse(intent, record.as_ref())));
        self.spec.insert(spec).clone()
    }

    fn parse(&self, intent: Arc<Intent>, record: Option<&OperationState>) -> Spec {
        let spec = serde_json::from_str::<ApplicationSpec>(&intent.spec_json);
        let project = serde_json::from_str::<ProjectSpec>(&intent.project_json);
        let settings = self.session.as_ref().map(|session| session.settings.clone()).unwrap_or_default();
        let unreadable = spec.as_ref().err().or(project.as_ref().err());
        let error = unreadable
            .map(|error| format!("the planner cannot read what the controller sent: {error}"))
            .or(settings.errors.first().cloned());
        let scope = Scope {
            uid: self.address.name.clone(),
            app: self.name.clone(),
            own_key: match self.cluster.id.as_str() {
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
        let placement = [
            &scope.spec.destination.namespace,
            &scope.spec.project,
            &intent.project_json,
            &intent.cluster_name,
            &intent.settings_id,
        ];
        Spec {
            digest: Digest::of_parts(placement),
            recorded: record.map(OperationState::id),
            windows: Windows::compile(&scope.project.sync_windows).map_err(|error| error.to_string()),
            problems: [scope.expression_problems(), scope.problems()].concat(),
            error,
            scope,
            intent,
        }
    }
}

impl Spec {
    /// Why a sync may not go on now.
    pub fn window_refusal(&self, manual: bool, started: Option<jiff::Timestamp>) -> Option<String> {
        match &self.windows {
            Ok(windows) => windows.refusal(jiff::Timestamp::now(), manual, started),
            Err(error) => Some(format!("blocked by {error}")),
        }
    }

    pub fn next_window_change(&self) -> Option<jiff::Timestamp> {
        self.windows.as_ref().ok()?.next_change(jiff::Timestamp::now())
    }
}

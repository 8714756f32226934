//! One cause, as every client shows it.

use serde::Serialize;
use serde_json::Value;
use swell_manifest::ObjectKey;

use crate::Automation;

/// More would only bury the cause.
const MAX_LINES: usize = 10;

/// Says how urgent a finding is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Info,
    Warning,
    Critical,
}

/// Names one cause, with its evidence, its symptoms and what to do about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// For programs. It never changes its meaning.
    pub code: &'static str,
    pub severity: Severity,
    /// Equal for all Applications that one thing holds up.
    pub cause: String,
    #[schemars(with = "Option<swell_api::SelectedResource>")]
    pub object: Option<ObjectKey>,
    pub field: String,
    /// What the cluster or a tool said.
    pub evidence: Vec<String>,
    pub next_step: String,
    pub fix: Option<Fix>,
    pub symptoms: Vec<String>,
    /// Symptoms beyond those that are listed.
    pub more_symptoms: usize,
    /// Another Application to look at, as `namespace/name`.
    pub application: String,
}

/// A sync that prunes nothing, and deploys nothing that was not already meant to go out.
#[derive(Clone, Debug, PartialEq, Serialize, schemars::JsonSchema)]
pub struct Fix {
    pub label: String,
    /// The body for the Application's sync route.
    pub sync: Value,
}

impl Fix {
    /// A sync takes the newest commit, which only an Application that syncs by itself is meant to get.
    pub(crate) fn new(label: &str, app: &Value, mut sync: Value) -> Self {
        let compared = &app["status"]["sync"];
        match compared["revisions"].as_array() {
            _ if Automation::of(app) == Automation::Automatic => {}
            Some(revisions) => {
                (sync["sourcePositions"], sync["revisions"]) =
                    ((1..=revisions.len()).collect(), revisions.clone().into());
            }
            None => sync["revision"] = compared["revision"].as_str().unwrap_or_default().into(),
        }
        Self { label: label.into(), sync }
    }
}

impl Finding {
    pub(crate) fn new(
        code: &'static str,
        severity: Severity,
        cause: impl Into<String>,
        next: impl Into<String>,
    ) -> Self {
        Self { code, severity, cause: cause.into(), next_step: next.into(), ..Self::default() }
    }

    pub(crate) fn about(self, object: ObjectKey) -> Self {
        Self { object: Some(object), ..self }
    }

    pub(crate) fn quoting(mut self, line: impl Into<String>) -> Self {
        self.add_evidence(line.into());
        self
    }

    pub(crate) fn add_evidence(&mut self, line: String) {
        if !line.is_empty() && self.evidence.len() < MAX_LINES && !self.evidence.contains(&line) {
            self.evidence.push(line);
        }
    }

    pub(crate) fn add_symptom(&mut self, symptom: String) {
        if self.symptoms.len() >= MAX_LINES {
            self.more_symptoms += 1;
        } else if !self.symptoms.contains(&symptom) {
            self.symptoms.push(symptom);
        }
    }

    pub(crate) fn superseding(mut self, others: Vec<Self>) -> Self {
        for other in others.into_iter().filter(|other| other.severity == Severity::Critical) {
            self.add_symptom(format!("Also: {}", other.cause));
        }
        self
    }
}

/// `1 object is`, or `3 objects are`.
pub fn objects_are(count: usize) -> String {
    if count == 1 { "1 object is".into() } else { format!("{count} objects are") }
}

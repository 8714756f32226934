//! What the fleet's views show of one Application. It is worked out once for each change, not for each request.

use jiff::Timestamp;
use serde_json::Value;
use swell_diagnosis::{Automation, Evidence, Severity, State, diagnose};
use swell_manifest::{Digest, Object};

use crate::handlers::kinds::without_password;

#[derive(Clone)]
pub struct Row {
    pub state: State,
    pub automation: Automation,
    pub sync: Box<str>,
    pub health: Box<str>,
    /// The destination.
    pub server: Box<str>,
    pub cluster_name: Box<str>,
    pub namespace: Box<str>,
    pub sources: Vec<Source>,
    /// The ApplicationSet that owns it.
    pub set: Box<str>,
    /// Gravest first.
    pub causes: Vec<Cause>,
}

#[derive(Clone, serde::Serialize)]
pub struct Source {
    pub repo: String,
    /// Or the chart.
    pub path: Box<str>,
    pub target: Box<str>,
}

#[derive(Clone, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub id: String,
    pub code: &'static str,
    pub severity: Severity,
    pub cause: String,
    pub next_step: String,
}

impl Row {
    pub fn of(app: &Value) -> Self {
        let source = |source: &Value| Source {
            repo: without_password(source.str_at("/repoURL")),
            path: source["chart"].as_str().unwrap_or(source.str_at("/path")).into(),
            target: source["targetRevision"].as_str().filter(|target| !target.is_empty()).unwrap_or("HEAD").into(),
        };
        let sources = match app.list_at("/spec/sources") {
            [] => app.pointer("/spec/source").map(source).into_iter().collect(),
            several => several.iter().map(source).collect(),
        };
        let causes = diagnose(app, &Evidence::default(), Timestamp::now()).into_iter().map(|finding| Cause {
            id: format!("{:016x}", Digest::of_parts([finding.code, &finding.cause]).short()),
            code: finding.code,
            severity: finding.severity,
            cause: finding.cause,
            next_step: finding.next_step,
        });
        let or_unknown =
            |pointer| Some(app.str_at(pointer)).filter(|word| !word.is_empty()).unwrap_or("Unknown").into();
        let owner = app.list_at("/metadata/ownerReferences").iter().find(|owner| owner["kind"] == "ApplicationSet");
        Self {
            state: State::of(app),
            automation: Automation::of(app),
            sync: or_unknown("/status/sync/status"),
            health: or_unknown("/status/health/status"),
            server: app.str_at("/spec/destination/server").into(),
            cluster_name: app.str_at("/spec/destination/name").into(),
            namespace: app.str_at("/spec/destination/namespace").into(),
            sources,
            set: owner.map_or("", |owner| owner.str_at("/name")).into(),
            causes: causes.collect(),
        }
    }

    /// Whether it may grow graver with no change to the Application.
    pub fn ages(&self) -> bool {
        self.causes.iter().any(|cause| match cause.code {
            "terminating" => cause.severity < Severity::Critical,
            code => cause.severity == Severity::Info && code.ends_with("-waiting") && code != "dependency-waiting",
        })
    }
}

//! What the fleet's views show of one Application or Flux object.
//!
//! An Application's is worked out once for each change. A Flux object's depends on which others the caller may see.

use jiff::Timestamp;
use serde_json::Value;
use swell_api::inputs;
use swell_diagnosis::{Automation, Evidence, Finding, Severity, State, diagnose, flux};
use swell_manifest::{Digest, Object};
use swell_mask::without_logins;

/// A row holds what the fleet filters and sorts by.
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

/// A source says where manifests come from.
#[derive(Clone, serde::Serialize, schemars::JsonSchema)]
pub struct Source {
    pub repo: String,
    /// The path, or the name of the chart.
    pub path: Box<str>,
    pub target: Box<str>,
}

/// A cause is a finding, with an id that is the same for all Applications that it holds up.
#[derive(Clone, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub id: String,
    pub code: &'static str,
    pub severity: Severity,
    pub cause: String,
    pub next_step: String,
}

impl From<Finding> for Cause {
    fn from(finding: Finding) -> Self {
        Self {
            id: format!("{:016x}", Digest::of_parts([finding.code, &finding.cause]).short()),
            code: finding.code,
            severity: finding.severity,
            cause: finding.cause,
            next_step: finding.next_step,
        }
    }
}

impl Row {
    pub fn of(app: &Value) -> Self {
        let source = |source: &Value| Source {
            repo: without_logins(source.str_at("/repoURL")),
            path: source["chart"].as_str().unwrap_or(source.str_at("/path")).into(),
            target: source["targetRevision"].as_str().filter(|target| !target.is_empty()).unwrap_or("HEAD").into(),
        };
        let sources = match app.list_at("/spec/sources") {
            _ if let Some(dry) = app.pointer("/spec/sourceHydrator/drySource") => vec![source(dry)],
            [] => app.pointer("/spec/source").map(source).into_iter().collect(),
            // The inputs of a compiled Application are no repository.
            several => several.iter().filter(|own| own["repoURL"] != inputs::URL).map(source).collect(),
        };
        let causes = diagnose(app, &Evidence::default(), Timestamp::now()).into_iter().map(Cause::from);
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

    pub fn of_flux(object: &Value, hub: &dyn flux::Neighbours) -> Self {
        let sources = flux::sources_of(object, hub);
        let chain: Vec<_> =
            [object].into_iter().chain(sources.iter().filter_map(|(_, source)| source.found())).collect();
        let first = |pointers: &[&str]| {
            let mut texts = chain.iter().flat_map(|link| pointers.iter().map(|pointer| link.str_at(pointer)));
            texts.find(|text| !text.is_empty())
        };
        let versions = ["/spec/chart/spec/version", "/spec/version"];
        let references = ["commit", "digest", "name", "semver", "tag", "branch"].map(|key| format!("/spec/ref/{key}"));
        let source = first(&["/spec/url", "/spec/endpoint"]).map(|url| Source {
            repo: url.into(),
            path: first(&["/spec/path", "/spec/chart/spec/chart", "/spec/chart", "/spec/bucketName"])
                .unwrap_or_default()
                .into(),
            target: first(&versions).or(first(&references.each_ref().map(String::as_str))).unwrap_or_default().into(),
        });
        let (sync, health) = flux::sync_and_health_of(object);
        Self {
            state: flux::state_of(object),
            automation: if flux::is_suspended(object) { Automation::Suspended } else { Automation::Automatic },
            sync: sync.into(),
            health: health.into(),
            server: Box::default(),
            cluster_name: Box::default(),
            namespace: object["spec"]["targetNamespace"].as_str().unwrap_or(object.namespace()).into(),
            sources: source.into_iter().collect(),
            set: Box::default(),
            causes: flux::diagnose(object, hub, Timestamp::now()).into_iter().map(Cause::from).collect(),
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

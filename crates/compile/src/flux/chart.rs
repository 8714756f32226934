//! HelmCharts: which version of a chart is meant.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_manifest::{Object, yaml};

use super::{
    Ready, project_of,
    source::{self, Artifact, clean},
};
use crate::{
    Pass, Question, Stop,
    conditions::Status,
    json::{is_on, or, words},
    pass::Result,
};

/// A chart's source is always in its own namespace.
pub fn source_of(pass: &Pass, chart: &Value) -> Result<Arc<Value>> {
    let reference = &chart["spec"]["sourceRef"];
    source::find(pass, reference.kind(), chart.namespace(), reference.str_at("/name"))
}

pub fn reconcile(pass: &mut Pass, chart: &Value, status: &mut Status) -> Result<Ready> {
    let source = source_of(pass, chart).map_err(|stop| stop.because("SourceUnavailable"))?;
    let (name, range) = (chart.str_at("/spec/chart"), or(chart.str_at("/spec/version"), "*"));
    let artifact = if source.kind() == "HelmRepository" {
        // Until then, its credentials may not be in place. A new index is a reason to look again.
        let index = match source::is_registry(&source) {
            true => super::readiness(&source).map(|()| String::new()).map_err(Stop::Waiting)?,
            false => Artifact::of(&source).map_err(|stop| stop.because("SourceUnavailable"))?.revision,
        };
        let url = source::url_of(&source);
        let wanted = json!({"repoURL": url, "chart": name, "targetRevision": range, "name": index});
        let (version, _) = source::track(pass, chart, wanted, false).map_err(|stop| stop.because("ChartPullError"))?;
        Artifact { url, revision: version.clone(), pin: version }
    } else {
        from_folder(pass, chart, Artifact::of(&source).map_err(|stop| stop.because("SourceUnavailable"))?)?
    };
    artifact.publish(pass, chart, status);
    status.fields["observedChartName"] = name.into();
    Ok(("ChartPullSucceeded", format!("pulled '{name}' chart with version '{}'", artifact.revision)))
}

/// By default, a commit that leaves the chart's version alone changes nothing.
fn from_folder(pass: &Pass, chart: &Value, source: Artifact) -> Result<Artifact> {
    let failed = |why: String| Stop::failed("ChartPackageError", why);
    let path = clean(&format!("{}/Chart.yaml", chart.str_at("/spec/chart")));
    let files = pass.ask(Question::Files {
        repository: source.url.clone(),
        revision: source.pin.clone(),
        project: project_of(chart),
        pattern: format!("^{}$", regex::escape(&path)),
        prefix: path.clone(),
    });
    let files = files.map_err(|stop| stop.because("ChartPackageError"))?.unwrap_or_default();
    let text = files[&path].as_str().ok_or_else(|| failed(format!("there is no {path} at {}", source.revision)))?;
    let metadata = yaml::read_one(text.as_bytes()).map_err(|error| failed(format!("{path}: {error}")))?;
    let version = metadata["version"].as_str().map_or_else(|| metadata["version"].to_string(), String::from);
    if chart["spec"]["reconcileStrategy"] == "Revision" {
        let revision = format!("{version}+{:.12}", source.pin.trim_start_matches("sha256:"));
        return Ok(Artifact { revision, ..source });
    }
    let is_same_chart = chart["status"]["observedChartName"] == chart["spec"]["chart"];
    let published = Artifact::of(chart).ok().filter(|_| chart["status"]["artifact"]["metadata"].is_object());
    let unchanged = published.filter(|old| is_same_chart && (&old.revision, &old.url) == (&version, &source.url));
    Ok(unchanged.unwrap_or(Artifact { revision: version, ..source }))
}

/// The chart that it has resolved to, as an Application's source.
pub fn as_source(chart: &Value, artifact: &Artifact) -> Value {
    let (name, is_packaged) = (chart.str_at("/spec/chart"), chart["spec"]["sourceRef"]["kind"] == "HelmRepository");
    let mut source = match is_packaged {
        true => json!({"repoURL": artifact.url, "chart": name, "targetRevision": artifact.pin}),
        false => artifact.folder(name),
    };
    // In a repository they are relative to its root.
    let root = if is_packaged { "" } else { "/" };
    let files: Vec<_> =
        words(chart.list_at("/spec/valuesFiles")).map(|file| format!("{root}{}", clean(file))).collect();
    if !files.is_empty() {
        source["helm"] =
            json!({"valueFiles": files, "ignoreMissingValueFiles": is_on(chart, "/spec/ignoreMissingValuesFiles")});
    }
    source
}

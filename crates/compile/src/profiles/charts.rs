//! One entry of `helmCharts`.

use serde_json::{Value, json};
use swell_api::{inputs::Release, names};
use swell_manifest::Object;

use super::{
    content,
    parts::{Compiler, Part},
};
use crate::{
    Pass, Stop,
    application::Compiled,
    credentials::Credentials,
    flux::source::{self, Artifact},
    json::{is_on, merge, or, remove},
    owner::Owner,
    pass::Result,
    releases,
    world::SECRET,
};

impl Compiler<'_> {
    /// Compiles an entry of `helmCharts`. Returns `None` for one that is to be uninstalled.
    pub(super) fn chart(
        &self,
        pass: &mut Pass,
        owner: &mut Owner,
        index: usize,
        chart: &Value,
    ) -> Result<Option<Part>> {
        if chart["helmChartAction"] == "Uninstall" {
            return Ok(None);
        }
        let (templates, path) = (&self.templates, format!("spec.helmCharts[{index}]"));
        let mut inline = chart.clone();
        remove(&mut inline, "valuesFrom");
        let inline = templates.render_fields(pass, &path, &inline)?;
        let (name, namespace, options) =
            (inline.str_at("/releaseName"), inline.str_at("/releaseNamespace"), &inline["options"]);
        releases::check_name(name).map_err(|stop| stop.about(&path))?;

        let mut values =
            releases::read_values(inline.str_at("/values")).map_err(|stop| stop.about(format!("{path}.values")))?;
        for (place, _, text) in content::entries(pass, templates, chart.list_at("/valuesFrom"))? {
            merge(&mut values, releases::read_values(&text).map_err(|stop| stop.about(place))?);
        }

        let mut compiled = self.begin(pass, owner, &format!("{name} {namespace}"), false)?;
        let (mut source, credentials) = locate(self, pass, &inline).map_err(|stop| stop.about(&path))?;
        credentials.keep(pass, owner, &compiled.project)?;
        source["helm"] = json!({
            "releaseName": name,
            "skipCrds": is_on(options, "/skipCRDs"),
            "skipSchemaValidation": is_on(options, "/skipSchemaValidation"),
        });
        (compiled.source, compiled.namespace) = (source, namespace.into());
        compiled.inputs.release = Some(Release {
            storage_namespace: namespace.into(),
            values,
            history: options.int_at("/upgradeOptions/maxHistory").unwrap_or(2).try_into().unwrap_or(0),
            disable_hooks: is_on(options, "/disableHooks"),
            salt: String::new(),
        });
        if is_on(options, "/wait") {
            compiled.await_objects();
        }
        compiled.annotate(names::KEEP_UNSTABLE_FIELDS, true);
        // Half a release is of no use, whatever `continueOnConflict` says.
        compiled.options = vec!["FailOnSharedResource=true"];
        compiled
            .options
            .extend((options["installOptions"]["createNamespace"] != false).then_some("CreateNamespace=true"));
        compiled.options.extend(is_on(options, "/disableOpenAPIValidation").then_some("Validate=false"));
        adopt(pass, owner, &mut compiled, name)?;
        Ok(Some(Part { compiled, waits: is_on(options, "/wait").then(|| is_on(options, "/waitForJobs")) }))
    }
}

/// The chart as an Application's source.
fn locate(compiler: &Compiler, pass: &Pass, chart: &Value) -> Result<(Value, Credentials)> {
    let url = chart.str_at("/repositoryURL").trim();
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    if ["gitrepository", "ocirepository", "bucket"].contains(&scheme.to_lowercase().as_str()) {
        let mut parts = rest.splitn(3, '/');
        let (namespace, name) =
            compiler.templates.address(pass, &json!({"namespace": parts.next(), "name": parts.next()}))?;
        let origin = source::find(pass, scheme, &namespace, &name)?;
        return Ok((
            Artifact::of(&origin)?.folder(parts.next().unwrap_or_default()),
            source::credentials(pass, &origin)?,
        ));
    }
    let (name, version) =
        (chart.str_at("/chartName").rsplit('/').next().unwrap_or_default(), chart.str_at("/chartVersion"));
    if name.is_empty() || version.is_empty() {
        return Err(Stop::invalid("chartName and chartVersion are required"));
    }
    let url = if scheme == "oci" { rest.trim_end_matches('/') } else { url };
    let (mut credentials, config) = (Credentials::new(url), &chart["registryCredentialsConfig"]);
    for reference in [&config["credentials"], &config["ca"]].into_iter().filter(|reference| reference.is_object()) {
        let (namespace, name) = compiler.templates.address(pass, reference)?;
        let secret = pass.require(SECRET, &namespace, &name)?;
        let usual = if secret["data"]["config.json"].is_null() { ".dockerconfigjson" } else { "config.json" };
        credentials.add(&secret, or(config.str_at("/key"), usual))?;
    }
    for (theirs, ours) in [("/insecureSkipTLSVerify", "insecure"), ("/plainHTTP", "insecureOCIForceHttp")] {
        if is_on(config, theirs) {
            credentials.set(ours, "true");
        }
    }
    Ok((json!({"repoURL": url, "chart": name, "targetRevision": version}), credentials))
}

/// Looks for a release that is there already, but only once: that takes a watch on the cluster.
fn adopt(pass: &Pass, owner: &Owner, compiled: &mut Compiled, name: &str) -> Result {
    if let Some(live) = owner.application(&compiled.name) {
        compiled.carry_inheritance(Some(live));
        return Ok(());
    }
    match releases::records(pass, &compiled.server, &compiled.namespace, name) {
        Ok(records) => records.first().into_iter().for_each(|newest| releases::inherit(compiled, newest, name)),
        Err(Stop::Pending) => return Err(Stop::Pending),
        // As on a spoke. It costs only the pruning of what the old revision alone had.
        Err(_) => {}
    }
    Ok(())
}

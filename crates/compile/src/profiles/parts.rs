//! The Applications of one profile on one cluster: one for its plain manifests, one for each chart and kustomization.

use std::time::Duration;

use serde_json::{Value, json};
use swell_api::{inputs::Build, names};
use swell_manifest::{Object, yaml};

use super::{clusters::Cluster, content, profile::Profile, templates::Templates};
use crate::{
    Pass, Question, Stop,
    application::{Automation, Compiled, Reach, ensure_project},
    flux::source::{self, Artifact, clean},
    json::{data_of, or, pick, texts},
    owner::Owner,
    pass::{Result, name_of},
    world::HUB,
};

const RETRY_EVERY: Duration = Duration::from_secs(60);
/// A HelmRelease has it too, so neither takes from the other.
const HIGHEST_TIER: i64 = crate::owner::YIELDS - 1;

/// Holds one of a profile's Applications on one cluster.
pub struct Part {
    pub compiled: Compiled,
    /// For a chart that is awaited: whether its Jobs are too.
    pub waits: Option<bool>,
}

/// Compiles one profile for one cluster.
pub struct Compiler<'a> {
    pub profile: &'a Profile,
    /// The profile's, or for OneTime the one that was frozen.
    pub spec: &'a Value,
    pub cluster: &'a Cluster,
    pub server: &'a str,
    pub templates: Templates,
}

impl Compiler<'_> {
    /// In the order in which they are deployed.
    pub fn parts(&self, pass: &mut Pass, owner: &mut Owner, feature: &str) -> Vec<Result<Part>> {
        let plain = |compiled| Part { compiled, waits: None };
        let listed = |field: &str| self.spec[field].as_array().into_iter().flatten().enumerate();
        let parts: Vec<Result<Option<Part>>> = match feature {
            "Resources" => [true, false].map(|is_local| Ok(self.resources(pass, owner, is_local)?.map(plain))).into(),
            "Helm" => listed("helmCharts").map(|(index, chart)| self.chart(pass, owner, index, chart)).collect(),
            _ => listed("kustomizationRefs")
                .map(|(_, reference)| Ok(self.kustomization(pass, owner, reference)?.map(plain)))
                .collect(),
        };
        let mut parts: Vec<_> = parts.into_iter().filter_map(Result::transpose).collect();
        for index in 0..parts.len() {
            let name = |part: &Result<Part>| part.as_ref().ok().map(|part| part.compiled.name.clone());
            if name(&parts[index])
                .is_some_and(|this| parts[..index].iter().any(|other| name(other).as_ref() == Some(&this)))
            {
                parts[index] =
                    Err(Stop::invalid(format!("two entries of {feature} name the same release or folder: remove one")));
            }
        }
        parts
    }

    /// What all parts share. `identity` tells it from the summary's other parts.
    pub fn begin(&self, pass: &mut Pass, owner: &Owner, identity: &str, is_local: bool) -> Result<Compiled> {
        let (namespace, server) = (self.profile.0.namespace(), if is_local { HUB } else { self.server });
        let (project, reach) = match namespace {
            "" => ("profiles".into(), Reach::Anywhere),
            _ if server == HUB => (format!("profiles.{namespace}.local"), Reach::HubNamespace(namespace)),
            _ => (format!("profiles.{namespace}"), Reach::Anywhere),
        };
        ensure_project(pass, owner, &project, reach)?;
        let readable = format!("{}-{}-{identity}", self.profile.name(), self.cluster.name());
        let mode = or(self.spec.str_at("/syncMode"), "Continuous");
        let automation = Automation {
            prune: true,
            self_heal: mode == "ContinuousWithDriftDetection",
            retry_every: Some(RETRY_EVERY),
        };
        let mut compiled = Compiled {
            name: owner.application_name(&readable, &format!("{identity}/{is_local}")),
            namespace: if let Reach::HubNamespace(own) = reach { own } else { "default" }.into(),
            project,
            server: server.into(),
            automation: (mode != "DryRun").then_some(automation),
            ignored: self.spec.list_at("/driftExclusions").to_vec(),
            ..Compiled::default()
        };
        let tier = self.spec.int_at("/tier").unwrap_or(100).clamp(1, HIGHEST_TIER);
        // A dry run must make nobody yield.
        compiled.annotate(names::TIER, if mode == "DryRun" { crate::owner::YIELDS } else { tier });
        compiled.options.extend((self.spec["continueOnConflict"] != true).then_some("FailOnSharedResource=true"));
        compiled.inputs.labels = texts(&self.spec["extraLabels"]);
        compiled.inputs.annotations = texts(&self.spec["extraAnnotations"]);
        let patches = self.patches(pass)?;
        compiled.inputs.overlays.extend((!patches.is_empty()).then(|| json!({ "patches": patches })));
        Ok(compiled)
    }

    fn patches(&self, pass: &Pass) -> Result<Vec<Value>> {
        let mut patches =
            self.templates.render_fields(pass, "spec.patches", &self.spec["patches"])?.list_at("").to_vec();
        for (_, _, text) in content::entries(pass, &self.templates, self.spec.list_at("/patchesFrom"))? {
            let with_target = yaml::read_one(text.as_bytes()).ok().filter(|entry| entry["patch"].is_string());
            patches
                .push(with_target.map_or_else(|| json!({ "patch": text }), |entry| pick(&entry, &["patch", "target"])));
        }
        Ok(patches)
    }

    /// Sveltos's marks, by which it would know the objects as this profile's.
    fn mark(&self, compiled: &mut Compiled) {
        let name = format!("{}/{}", self.profile.0.namespace(), self.profile.name());
        let marks = [("owner-kind", self.profile.0.kind()), ("owner-name", name.trim_start_matches('/'))];
        compiled
            .inputs
            .annotations
            .extend(marks.map(|(key, value)| (format!("projectsveltos.io/{key}"), value.into())));
        compiled.annotate(names::CREATE_NAMESPACES, true);
    }

    fn resources(&self, pass: &mut Pass, owner: &mut Owner, is_local: bool) -> Result<Option<Compiled>> {
        let all = self.spec.list_at("/policyRefs").iter();
        let references: Vec<_> = all.filter(|reference| (reference["deploymentType"] == "Local") == is_local).collect();
        if references.is_empty() {
            return Ok(None);
        }
        let mut compiled = self.begin(pass, owner, if is_local { "local" } else { "resources" }, is_local)?;
        let mut text = String::new();
        for reference in references {
            let Some(origin) = content::find(pass, &self.templates, reference)? else { continue };
            let files = match content::is_holder(reference) {
                true => data_of(&origin),
                false => self.files_of(pass, owner, &origin, reference, &compiled.project)?,
            };
            for (place, _, file) in content::rendered(pass, &self.templates, &origin, files)? {
                content::manifests(&place, &file)?
                    .iter()
                    .for_each(|object| text += &format!("---\n{}", yaml::write(object)));
            }
        }
        compiled.inputs.files.insert("manifests.yaml".into(), text);
        self.mark(&mut compiled);
        Ok(Some(compiled))
    }

    fn files_of(
        &self,
        pass: &mut Pass,
        owner: &mut Owner,
        origin: &Value,
        reference: &Value,
        project: &str,
    ) -> Result<crate::json::Texts> {
        let artifact = Artifact::of(origin)?;
        source::credentials(pass, origin)?.keep(pass, owner, project)?;
        let path = clean(&self.templates.render(pass, reference.str_at("/path"))?);
        let within = if path.is_empty() { String::new() } else { format!("{}(/|$)", regex::escape(&path)) };
        let files = pass.ask(Question::Files {
            repository: artifact.url,
            revision: artifact.pin,
            project: project.into(),
            pattern: format!("^{within}(.*\\.(ya?ml|json))?$"),
            prefix: path.clone(),
        });
        let files = texts(&files.map_err(|stop| stop.about(name_of(origin)))?.unwrap_or_default());
        if files.is_empty() {
            return Err(Stop::failed(
                "NotFound",
                format!("{} has no manifests in {path:?} at {}", name_of(origin), artifact.revision),
            ));
        }
        Ok(files)
    }

    fn kustomization(&self, pass: &mut Pass, owner: &mut Owner, reference: &Value) -> Result<Option<Compiled>> {
        let Some(origin) = content::find(pass, &self.templates, reference)? else { return Ok(None) };
        let fields = pick(reference, &["path", "targetNamespace", "components", "values"]);
        let fields = self.templates.render_fields(pass, "spec.kustomizationRefs", &fields)?;
        let (path, namespace) = (clean(fields.str_at("/path")), fields.str_at("/targetNamespace"));
        let identity = format!("{} {path} {namespace} {} {}", origin.name(), origin.kind(), origin.namespace());
        let mut compiled = self.begin(pass, owner, &identity, reference["deploymentType"] == "Local")?;
        if content::is_holder(reference) {
            (compiled.inputs.files, compiled.folder) = (content::unpack(&origin)?, path);
        } else {
            compiled.source = Artifact::of(&origin)?.folder(&path);
            source::credentials(pass, &origin)?.keep(pass, owner, &compiled.project)?;
        }
        let mut kustomization = pick(&fields, &["components"]);
        if !namespace.is_empty() {
            kustomization["namespace"] = namespace.into();
        }
        let ignore = origin["spec"]["ignore"].as_str().map(String::from);
        compiled.inputs.build = Some(Build { kustomization, ignore, ..Build::default() });
        compiled.inputs.template_values = texts(&fields["values"]);
        let more = content::entries(pass, &self.templates, reference.list_at("/valuesFrom"))?;
        compiled.inputs.template_values.extend(more.into_iter().map(|(_, key, text)| (key, text)));
        self.mark(&mut compiled);
        Ok(Some(compiled))
    }
}

//! Turns rendered manifests into what is applied: placed, normalised, and stamped.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;
use swell_api::{Condition, names};
use swell_manifest::{Digest, Object, ObjectKey, split_api_version};

use crate::{
    Action, Catalog, Child, Directives, GroupKind, KindInfo, Manifests, Options, Phase, Role, Scope, Task, autoscaling,
    flux,
};

/// A `Target` is what is known of one manifest without reading its body from [`Manifests`].
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// For a hook with `generateName`, the name is that prefix.
    pub key: ObjectKey,
    pub version: Box<str>,
    pub digest: u64,
    pub directives: Directives,
    pub generated_name: bool,
    /// Its CRD is among the manifests.
    pub crd_included: bool,
    /// An autoscaler among the manifests scales it.
    pub autoscaled: bool,
    /// Why the project forbids it. Such an object is not even read.
    pub forbidden: Option<Box<str>>,
}

impl Target {
    pub fn is_ordinary(&self) -> bool {
        self.directives.role == Role::Ordinary
    }

    /// It stands for a Helm release.
    pub fn is_marker(&self) -> bool {
        self.is_ordinary() && swell_release::marker::release_of(&self.key).is_some()
    }

    /// Returns a task with what a dry run of this target alone needs. `options` are the Application's.
    pub fn trial(&self, manifest: Value, options: &Options) -> Task {
        Task {
            key: self.key.clone(),
            version: self.version.to_string(),
            action: if self.is_ordinary() { Action::Apply } else { Action::Hook(Default::default()) },
            validate: !options.is_off("Validate") && !self.directives.options.is_off("Validate"),
            autoscaled: self.autoscaled,
            create_only: flux::only_creates(&manifest),
            skip_if: flux::opt_outs(&manifest),
            manifest,
            ..Task::default()
        }
    }

    pub fn phases(&self) -> &[Phase] {
        match &self.directives.role {
            Role::Ordinary => &[Phase::Sync],
            Role::Hook { phases, .. } => phases,
            Role::Skip => &[],
        }
    }
}

/// `Targets` lists what one render wants on the cluster, with the warnings about its manifests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Targets {
    pub list: Vec<Target>,
    pub children: Vec<Child>,
    pub conditions: Vec<Condition>,
}

/// An `InvalidManifest` says why a render cannot be applied at all. Only a change to the manifest helps.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidManifest {
    #[error("the manifest of {object} needs apiVersion, kind and metadata")]
    Incomplete { object: String },
    #[error("a {kind} has no metadata.name; only a hook may use generateName ({prefix:?})")]
    Unnamed { kind: String, prefix: String },
    #[error("{origin}: the {kind} has no metadata.name, which only a hook can do without")]
    Nameless { origin: String, kind: String },
    #[error("{object}: metadata.namespace must be a string: put it in quotes")]
    NamespaceNotString { object: String },
    #[error("{object}: a name, namespace or version may not be . or .., or hold / or %")]
    UnsafePath { object: String },
    #[error("{object}: metadata.{field} must be a map")]
    NotMap { object: String, field: &'static str },
    #[error("{object}: metadata.{field}[{key:?}] must be a string: put its value in quotes")]
    ValueNotString { object: String, field: &'static str, key: String },
    #[error("{object} is nested more than {MAX_DEPTH} levels deep")]
    TooDeep { object: String },
}

/// More warnings than this would bury the rest of the status.
const MAX_WARNINGS: usize = 20;

/// The JSON parser reads no deeper.
const MAX_DEPTH: usize = 127;

impl Targets {
    /// Returns the targets and, in the same order, their bodies.
    pub fn prepare(
        rendered: Vec<Value>,
        scope: &Scope,
        catalog: &Catalog,
    ) -> Result<(Self, Manifests), InvalidManifest> {
        let is_crd = |manifest: &&Value| GroupKind::crd().is(&ObjectKey::of(manifest));
        let included: Catalog = rendered.iter().filter(is_crd).map(KindInfo::from_crd).collect();

        let mut conditions = Vec::new();
        let mut prepared: Vec<Option<(Target, Value)>> = Vec::new();
        let mut positions = HashMap::new();
        let mut repeats = BTreeMap::new();
        for mut manifest in rendered {
            check_shape(&manifest)?;
            let kind = GroupKind::of(&ObjectKey::of(&manifest));
            // A kind that nothing defines yet is taken to be namespaced, as most are.
            let namespaced = catalog.get(&kind).or(included.get(&kind)).map(|info| info.namespaced);
            let target = Self::prepare_one(&mut manifest, namespaced, included.contains_key(&kind), scope)?;
            let key = &target.key;
            if scope.excludes(key) {
                let message = format!("Resource {kind} {} is excluded in the settings", key.name);
                conditions.push(Condition::new(Condition::EXCLUDED_RESOURCE, message));
                continue;
            }
            if namespaced == Some(true) && key.namespace.is_empty() && !target.phases().is_empty() {
                conditions.push(Condition::new(Condition::INVALID_SPEC, missing_namespace(&manifest)));
            }
            let problems = target.directives.problems(&manifest).into_iter();
            conditions.extend(
                problems.map(|problem| Condition::new(Condition::CONFIGURATION_WARNING, format!("{key}: {problem}"))),
            );

            // Charts often ship one object twice: as a hook, to have it early, and for good.
            if !target.generated_name
                && let Some(earlier) = positions.insert((key.clone(), target.phases().to_vec()), prepared.len())
            {
                prepared[earlier] = None;
                *repeats.entry(key.clone()).or_insert(1) += 1;
            }
            prepared.push(Some((target, manifest)));
        }
        conditions.truncate(MAX_WARNINGS);
        for (ObjectKey { group, kind, namespace, name }, count) in repeats.into_iter().take(MAX_WARNINGS) {
            let message = format!(
                "Resource {group}/{kind}/{namespace}/{name} appeared {count} times among application resources."
            );
            conditions.push(Condition::new(Condition::REPEATED_RESOURCE, message));
        }

        let (mut list, manifests): (Vec<_>, Vec<_>) = prepared.into_iter().flatten().unzip();
        list.shrink_to_fit();
        let scaled: HashSet<_> = manifests.iter().filter_map(autoscaling::scaled_by).collect();
        list.iter_mut().for_each(|target| target.autoscaled = scaled.contains(&target.key));
        let children =
            manifests.iter().enumerate().filter_map(|(index, manifest)| Child::of(index, manifest)).collect();
        Ok((Self { list, children, conditions }, Manifests::pack(manifests)))
    }

    fn prepare_one(
        manifest: &mut Value,
        namespaced: Option<bool>,
        crd_included: bool,
        scope: &Scope,
    ) -> Result<Target, InvalidManifest> {
        swell_drift::normalize(manifest);
        let destination = &scope.spec.destination.namespace;
        if namespaced == Some(false) {
            manifest["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
        } else if manifest.namespace().is_empty() && !destination.is_empty() {
            manifest["metadata"]["namespace"] = destination.as_str().into();
        }

        let mut directives = Directives::of(manifest);
        if flux::skips(manifest) {
            directives.role = Role::Skip;
        }
        let generated_name = manifest.name().is_empty();
        if generated_name {
            let prefix = manifest.str_at("/metadata/generateName").to_owned();
            if directives.role == Role::Ordinary {
                let kind = manifest.kind().to_owned();
                if !prefix.is_empty() {
                    return Err(InvalidManifest::Unnamed { kind, prefix });
                }
                let origin = manifest.annotation(names::ORIGIN).unwrap_or("the manifests").to_owned();
                return Err(InvalidManifest::Nameless { origin, kind });
            }
            if manifest.annotation(names::ORIGIN).is_some() {
                manifest.remove_annotation(names::ORIGIN);
            }
            manifest["metadata"]["name"] = prefix.into();
        }
        let key = ObjectKey::of(manifest);
        // Pruning a CRD would delete every resource of its kind, so CRDs are not tracked.
        if !GroupKind::crd().is(&key) {
            scope.settings.tracking.stamp(manifest, &scope.app, destination);
        }
        let forbidden = match namespaced {
            Some(true) if key.namespace.is_empty() => Some(missing_namespace(manifest)),
            _ => scope.permits(&key).err().map(|error| error.to_string()),
        };
        Ok(Target {
            version: split_api_version(manifest.api_version()).1.into(),
            digest: Digest::of_json(manifest).short(),
            forbidden: forbidden.map(Into::into),
            key,
            directives,
            generated_name,
            crd_included,
            autoscaled: false,
        })
    }

    pub fn has_hooks(&self, phase: Phase) -> bool {
        self.list.iter().any(|target| !target.is_ordinary() && target.phases().contains(&phase))
    }

    /// The keys whose live objects may be read.
    pub fn readable_keys(&self) -> impl Iterator<Item = &ObjectKey> {
        let is_used =
            |target: &&Target| !target.generated_name && target.forbidden.is_none() && !target.phases().is_empty();
        self.list.iter().filter(is_used).map(|target| &target.key)
    }
}

fn missing_namespace(manifest: &Value) -> String {
    let ((group, version), name, kind) = (split_api_version(manifest.api_version()), manifest.name(), manifest.kind());
    format!("Namespace for {name} {group}/{version}, Kind={kind} is missing. Set it, or spec.destination.namespace")
}

/// A wave written as a bare number would otherwise be read as no wave at all.
fn check_shape(manifest: &Value) -> Result<(), InvalidManifest> {
    let object = || format!("{} {:?}", manifest.kind(), manifest.name());
    if manifest.api_version().is_empty() || manifest.kind().is_empty() || !manifest["metadata"].is_object() {
        return Err(InvalidManifest::Incomplete { object: object() });
    }
    if !(manifest["metadata"]["namespace"].is_string() || manifest["metadata"]["namespace"].is_null()) {
        return Err(InvalidManifest::NamespaceNotString { object: object() });
    }
    // Each becomes a part of a request's path, which the project has been asked about.
    let parts = [manifest.name(), manifest.namespace(), split_api_version(manifest.api_version()).1];
    if parts.iter().any(|part| matches!(*part, "." | "..") || part.contains(['/', '%'])) {
        return Err(InvalidManifest::UnsafePath { object: object() });
    }
    for field in ["annotations", "labels"] {
        match &manifest["metadata"][field] {
            Value::Null => {}
            Value::Object(entries) => {
                if let Some((key, _)) = entries.iter().find(|(_, value)| !value.is_string() && !value.is_null()) {
                    return Err(InvalidManifest::ValueNotString { object: object(), field, key: key.clone() });
                }
            }
            _ => return Err(InvalidManifest::NotMap { object: object(), field }),
        }
    }
    if is_deeper_than(manifest, MAX_DEPTH) {
        return Err(InvalidManifest::TooDeep { object: object() });
    }
    Ok(())
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_deeper_than(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|field| is_deeper_than(field, levels - 1)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_name_cannot_lead_to_another_object() {
        for name in ["..", "x/../../../other/secrets/y", "x%2F.."] {
            let error =
                Targets::prepare(vec![manifest("ConfigMap", name, 0)], &scope(json!({})), &catalog()).unwrap_err();
            assert!(matches!(error, InvalidManifest::UnsafePath { .. }), "{error}");
        }
    }

    #[test]
    fn only_a_hook_may_have_no_name() {
        let nameless = annotated(manifest("Job", "", 0), names::ORIGIN, "job.yaml: line 2");
        let prepare = |manifest| Targets::prepare(vec![manifest], &scope(json!({})), &catalog());
        let error = prepare(nameless.clone()).unwrap_err().to_string();
        assert!(error.starts_with("job.yaml: line 2: the Job has no metadata.name"), "{error}");
        let (targets, bodies) = prepare(annotated(nameless, names::HOOK, "PreSync")).unwrap();
        assert!(targets.list[0].generated_name);
        assert_eq!(bodies.iter().next().unwrap().annotation(names::ORIGIN), None);
    }

    #[test]
    fn each_object_that_lacks_a_namespace_is_an_invalid_spec() {
        let mut scope = scope(json!({}));
        scope.spec.destination.namespace.clear();
        let wanted = ["ConfigMap", "Service", "Namespace"].map(|kind| manifest(kind, "x", 0));
        let (targets, _) = Targets::prepare(wanted.into(), &scope, &catalog()).unwrap();
        let types = Vec::from_iter(targets.conditions.iter().map(|condition| &condition.r#type));
        assert_eq!(types, [Condition::INVALID_SPEC; 2]);
        assert!(targets.conditions[0].message.starts_with("Namespace for x /v1, Kind=ConfigMap is missing."));
    }

    #[test]
    fn a_manifest_is_accepted_only_if_it_can_be_read_back() {
        let prepare = |depth: usize| {
            let mut deep = manifest("ConfigMap", "deep", 0);
            deep["spec"] = (1..depth).fold(json!(1), |inner, _| json!([inner]));
            Targets::prepare(vec![deep], &scope(json!({})), &catalog()).map(|(_, bodies)| bodies.iter().count())
        };
        assert_eq!(prepare(MAX_DEPTH), Ok(1));
        assert!(matches!(prepare(MAX_DEPTH + 1), Err(InvalidManifest::TooDeep { .. })));
    }
}

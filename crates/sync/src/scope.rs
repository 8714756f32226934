//! One Application, with everything around it that decisions depend on.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use swell_api::{ApplicationSpec, ProjectSpec, names, parse_duration};
use swell_drift::{ignore, ownership::KUBECTL_APPLY};
use swell_manifest::ObjectKey;

use crate::{GroupKind, Inheritance, Options, Settings, Writing};

/// A `Scope` holds one Application with its project, its cluster and the settings.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub uid: String,
    /// The name in tracking ids.
    pub app: String,
    /// The Application object itself, which may be among its own manifests.
    pub own_key: ObjectKey,
    pub spec: ApplicationSpec,
    pub annotations: BTreeMap<String, String>,
    pub project: Arc<ProjectSpec>,
    pub cluster: swell_policy::Target,
    /// Whom the project's requests impersonate there; empty for nobody.
    pub user: String,
    pub settings: Arc<Settings>,
    pub is_deleting: bool,
}

/// An Application's tier, from its annotations.
pub fn tier_of(annotations: &BTreeMap<String, String>) -> Option<i64> {
    annotations.get(names::TIER)?.parse().ok()
}

impl Scope {
    pub fn options(&self) -> Options {
        Options::from_list(self.spec.sync_options())
    }

    pub fn permits(&self, key: &ObjectKey) -> Result<(), swell_policy::NotPermitted> {
        swell_policy::object_allowed(&self.project, &self.spec.project, &self.cluster, key)
    }

    pub fn excludes(&self, key: &ObjectKey) -> bool {
        self.settings.excludes(&GroupKind::of(key), &self.cluster.server)
    }

    pub fn namespace_key(&self) -> Option<ObjectKey> {
        let name = &self.spec.destination.namespace;
        (!name.is_empty()).then(|| GroupKind::namespace().key("", name))
    }

    /// The destination Namespace, if `managedNamespaceMetadata` makes it the Application's without a manifest. It may
    /// have a tracking id, so that the cascade deletes it, and is wanted until then.
    pub fn managed_namespace(&self) -> Option<ObjectKey> {
        let is_managed =
            self.spec.sync_policy.as_ref().is_some_and(|policy| policy.managed_namespace_metadata.is_some());
        if is_managed && !self.is_deleting { self.namespace_key() } else { None }
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }

    /// The namespaces of these objects, if a sync is to create those that are missing and the project allows it.
    pub fn namespaces_to_create<'a>(&self, objects: impl Iterator<Item = &'a ObjectKey>) -> BTreeSet<ObjectKey> {
        if self.annotation(names::CREATE_NAMESPACES).is_none_or(|value| value == "false") {
            return BTreeSet::new();
        }
        let names: BTreeSet<_> = objects.map(|key| &key.namespace).filter(|name| !name.is_empty()).collect();
        let keys = names.into_iter().map(|name| GroupKind::namespace().key("", name));
        keys.filter(|key| self.may_touch(key)).collect()
    }

    pub(crate) fn may_touch(&self, key: &ObjectKey) -> bool {
        !self.excludes(key) && self.permits(key).is_ok()
    }

    pub fn tier(&self) -> Option<i64> {
        tier_of(&self.annotations)
    }

    /// Leaves out what the project or the settings forbid. If the annotation does not parse, nothing is inherited.
    pub fn inheritance(&self) -> Inheritance {
        let parsed = self.annotation(names::INHERITS).and_then(|json| Inheritance::parse(json).ok());
        let mut inheritance = parsed.unwrap_or_default();
        inheritance.keys.retain(|key| self.may_touch(key));
        inheritance
    }

    /// When deletions were last approved.
    pub fn deletion_approved(&self) -> Option<jiff::Timestamp> {
        self.annotation(names::DELETION_APPROVED)?.parse().ok()
    }

    pub fn deadline(&self) -> Option<Duration> {
        match self.annotation(names::SYNC_DEADLINE).map(parse_duration) {
            Some(Ok(own)) => Some(own).filter(|deadline| !deadline.is_zero()),
            _ => self.settings.deadline,
        }
    }

    /// How this Application's objects are compared and written under these options. `kept` are
    /// fields whose live values are never overwritten.
    pub fn writing(&self, options: &Options, kept: &[ignore::Rule]) -> Writing {
        let own = self.spec.ignore_differences.iter().cloned().map(|rule| ignore::Rule {
            group: rule.group,
            kind: rule.kind,
            name: rule.name,
            namespace: rule.namespace,
            json_pointers: rule.json_pointers,
            jq_path_expressions: rule.jq_path_expressions,
            managed_fields_managers: rule.managed_fields_managers,
            ..ignore::Rule::default()
        });
        let ignored: Vec<_> = own.chain(self.settings.ignore_rules.iter().chain(kept).cloned()).collect();
        let manager = self.annotation(names::MIGRATION_MANAGER).unwrap_or(KUBECTL_APPLY);
        let compare_options = Options::from_annotation(self.annotation(names::COMPARE_OPTIONS).unwrap_or_default());
        Writing {
            app: self.app.clone(),
            project: self.spec.project.clone(),
            user: self.user.clone(),
            tracking: self.settings.tracking.clone(),
            respected: if options.is_on("RespectIgnoreDifferences") { ignored.clone() } else { kept.to_vec() },
            ignored,
            client_side_manager: (!options.is_off("ClientSideApplyMigration")).then(|| manager.to_owned()),
            revert_manual_edits: self.annotation(names::REVERT_MANUAL_EDITS) == Some("true"),
            takes_over: [names::COMPILED_FROM, names::INHERITS].iter().any(|name| self.annotation(name).is_some()),
            compare_webhook_changes: compare_options.is_on("IncludeMutationWebhook"),
            compare_custom_status: self.settings.compare_custom_status,
        }
    }

    /// Returns warnings about ignore rules that are not valid. It compiles their jq expressions, which may be slow.
    pub fn expression_problems(&self) -> Vec<String> {
        ignore::Rules::compile(self.writing(&Options::default(), &[]).ignored).1
    }

    /// Returns warnings about the other options and settings that are invalid or have no effect.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = self.options().application_problems();
        problems.extend(self.settings.warnings.iter().cloned());

        let policy = self.spec.sync_policy.as_ref();
        if policy.is_some_and(|policy| policy.managed_namespace_metadata.is_some())
            && !self.options().is_on("CreateNamespace")
        {
            problems.push("managedNamespaceMetadata has no effect without the sync option CreateNamespace=true".into());
        }
        let backoff = policy.and_then(|policy| policy.retry.as_ref()?.backoff.as_ref());
        let durations = [
            (names::SYNC_DEADLINE, self.annotation(names::SYNC_DEADLINE)),
            ("retry.backoff.duration", backoff.map(|backoff| backoff.duration.as_str())),
            ("retry.backoff.maxDuration", backoff.map(|backoff| backoff.max_duration.as_str())),
        ];
        for (name, text) in durations {
            if let Some(Err(error)) = text.filter(|text| !text.is_empty()).map(parse_duration) {
                problems.push(format!("{name}: {error}"));
            }
        }
        if let Some(text) =
            self.annotation(names::DELETION_APPROVED).filter(|text| text.parse::<jiff::Timestamp>().is_err())
        {
            problems.push(format!("{}: {text:?} is not a time such as 2030-01-31T12:00:00Z", names::DELETION_APPROVED));
        }
        if let Some(text) = self.annotation(names::TIER)
            && self.tier().is_none()
        {
            problems.push(format!("{}: {text:?} is not a whole number, so there is no tier", names::TIER));
        }
        if let Some(Err(error)) = self.annotation(names::INHERITS).map(Inheritance::parse) {
            problems.push(format!("{}: nothing is inherited: {error}", names::INHERITS));
        }
        problems
    }
}

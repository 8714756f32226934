//! An ApplicationSet, read and checked.

use serde_json::Value;
use swell_api::set::SetSpec;
use swell_drift::ignore::{Rule, Rules};
use swell_manifest::Object;

use crate::{Settings, settings::Policy, step::Step};

/// A set holds the spec of an ApplicationSet, with the settings that apply to it and what is wrong with either.
pub struct Set {
    pub name: String,
    pub namespace: String,
    /// As [`Set::project_of`] gives it.
    pub project: String,
    pub(crate) uid: String,
    pub(crate) spec: SetSpec,
    pub(crate) settings: Settings,
    pub(crate) policy: Policy,
    /// `None` unless it is a RollingSync.
    pub(crate) steps: Option<Vec<Step>>,
    pub(crate) deletes_in_reverse: bool,
    pub(crate) ignored: Rules,
    /// Why nothing can be generated.
    pub(crate) errors: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Set {
    /// The project of the set's template, as it is written. The set's work takes its turns under this name.
    pub fn project_of(object: &Value) -> &str {
        object.str_at("/spec/template/spec/project")
    }

    /// Never fails: what is wrong comes out in the [`Generation`](crate::Generation). It compiles jq, so it may block.
    pub fn read(object: &Value, settings: &Settings) -> Self {
        let mut errors = Vec::new();
        let (mut spec, unknown) = swell_api::read::<SetSpec>("spec", &object["spec"]).unwrap_or_else(|error| {
            errors.push(error.to_string());
            Default::default()
        });
        if errors.is_empty() && !object["spec"]["generators"].is_array() {
            errors.push("spec.generators is missing".into());
        }
        errors.extend(settings.stop.clone());
        // Reading drops nulls, which list elements and Helm values may mean.
        spec.generators = object.list_at("/spec/generators").to_vec();
        let mut warnings = settings.problems.clone();
        warnings.extend(unknown.iter().map(|field| unknown_field(field)));

        let own_policy = Policy::named(&spec.sync_policy.applications_sync).unwrap_or_else(|problem| {
            errors.push(format!("spec.syncPolicy.applicationsSync: {problem}"));
            Policy::CREATE_ONLY
        });
        let has_own = !spec.sync_policy.applications_sync.is_empty();
        let policy = if has_own && settings.sets_override_policy {
            own_policy
        } else if settings.sets_narrow_policy {
            let Policy { update, delete } = settings.policy;
            Policy { update: update && own_policy.update, delete: delete && own_policy.delete }
        } else {
            settings.policy
        };
        if has_own && policy != own_policy {
            warnings.push("spec.syncPolicy.applicationsSync is overridden by applicationsetcontroller.policy".into());
        }

        let mut chooses = |field: &str, text: &str, other: &'static str| {
            if ![other, "AllAtOnce", ""].contains(&text) {
                let hint = swell_api::suggest(text, [other, "AllAtOnce"]);
                errors.push(format!("spec.strategy.{field}: {text:?} is not known: {hint}"));
            }
            text == other
        };
        let is_rolling = chooses("type", &spec.strategy.r#type, "RollingSync");
        let is_reverse = chooses("deletionOrder", &spec.strategy.deletion_order, "Reverse");
        let steps = spec.strategy.rolling_sync.steps.iter().enumerate().filter_map(|(index, step)| {
            let report = |problem| errors.push(format!("spec.strategy.rollingSync.steps[{index}].{problem}"));
            Step::read(step).map_err(report).ok()
        });
        let steps =
            Some(steps.collect::<Vec<_>>()).filter(|steps| is_rolling && settings.rolling_sync && !steps.is_empty());
        if steps.is_none() && (is_rolling || is_reverse || !spec.strategy.rolling_sync.steps.is_empty()) {
            let needs = "it needs the type RollingSync, some steps, and progressive syncs not to be turned off";
            warnings.push(format!("spec.strategy has no effect: {needs}"));
        }

        let rules = spec.ignore_application_differences.iter().map(|ignored| Rule {
            group: "argoproj.io".into(),
            kind: "Application".into(),
            name: ignored.name.clone(),
            json_pointers: ignored.json_pointers.clone(),
            jq_path_expressions: ignored.jq_path_expressions.clone(),
            ..Rule::default()
        });
        // Going on without a rule would overwrite what it was to protect.
        let (ignored, problems) = Rules::compile(rules.collect());
        errors.extend(problems.iter().map(|problem| format!("spec.ignoreApplicationDifferences: {problem}")));

        Self {
            name: object.name().to_owned(),
            namespace: object.namespace().to_owned(),
            project: Self::project_of(object).to_owned(),
            uid: object.uid().to_owned(),
            settings: settings.clone(),
            policy,
            deletes_in_reverse: is_reverse && steps.is_some(),
            steps,
            ignored,
            errors,
            warnings,
            spec,
        }
    }
}

pub fn unknown_field(path: &str) -> String {
    format!("{path} is not a known field, and has no effect")
}

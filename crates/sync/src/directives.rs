//! What an object's annotations say about when and how it is synced.

use serde_json::Value;
use swell_api::{closest, names, suggest};
use swell_manifest::Object;

use crate::{Options, flux};

/// A `Phase` is a part of a sync or of a deletion. The variants are in the order in which they run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    PreSync,
    #[default]
    Sync,
    PostSync,
    SyncFail,
    PreDelete,
    PostDelete,
}

impl Phase {
    pub const ALL: [Self; 6] =
        [Self::PreSync, Self::Sync, Self::PostSync, Self::SyncFail, Self::PreDelete, Self::PostDelete];

    pub fn name(self) -> &'static str {
        match self {
            Self::PreSync => "PreSync",
            Self::Sync => "Sync",
            Self::PostSync => "PostSync",
            Self::SyncFail => "SyncFail",
            Self::PreDelete => "PreDelete",
            Self::PostDelete => "PostDelete",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|phase| phase.name() == name)
    }

    fn from_helm(name: &str) -> Option<Self> {
        match name {
            "pre-install" | "pre-upgrade" => Some(Self::PreSync),
            "post-install" | "post-upgrade" => Some(Self::PostSync),
            "pre-delete" => Some(Self::PreDelete),
            "post-delete" => Some(Self::PostDelete),
            _ => None,
        }
    }

    pub fn is_deletion(self) -> bool {
        matches!(self, Self::PreDelete | Self::PostDelete)
    }
}

/// A `DeletePolicy` says when a hook's object is deleted. Success and failure are the operation's, not the hook's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeletePolicy {
    pub before_creation: bool,
    pub on_success: bool,
    pub on_failure: bool,
}

/// A `Role` says whether an object is synced as usual, is a hook, or is skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Ordinary,
    /// With no phases, as for Helm's tests, it is never run.
    Hook { phases: Vec<Phase>, policy: DeletePolicy },
    /// Never applied, pruned or counted.
    Skip,
}

/// `Directives` holds what Argo CD's annotations on one object ask for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Directives {
    pub role: Role,
    pub wave: i64,
    pub options: Options,
    pub compare_options: Options,
}

const POLICIES: [(&str, &str); 3] = [
    ("BeforeHookCreation", "before-hook-creation"),
    ("HookSucceeded", "hook-succeeded"),
    ("HookFailed", "hook-failed"),
];
const COMPARE_OPTIONS: [&str; 4] =
    ["IgnoreExtraneous", "ServerSideDiff=true", "ServerSideDiff=false", "IncludeMutationWebhook=true"];
const OBJECT_ANNOTATIONS: [&str; 5] =
    [names::SYNC_WAVE, names::SYNC_OPTIONS, names::COMPARE_OPTIONS, names::HOOK, names::HOOK_DELETE_POLICY];

fn list<'a>(object: &'a Value, annotation: &str) -> impl Iterator<Item = &'a str> {
    object.annotation(annotation).unwrap_or_default().split(',').map(str::trim).filter(|word| !word.is_empty())
}

impl Directives {
    pub fn of(object: &Value) -> Self {
        let number = |annotation| object.annotation(annotation)?.parse().ok();
        let options = |annotation| Options::from_annotation(object.annotation(annotation).unwrap_or_default());
        Self {
            role: role(object),
            wave: number(names::SYNC_WAVE).or_else(|| number(names::HELM_HOOK_WEIGHT)).unwrap_or(0),
            options: options(names::SYNC_OPTIONS),
            compare_options: options(names::COMPARE_OPTIONS),
        }
    }

    /// Annotations that were probably meant to do something, and do not.
    pub fn problems(&self, object: &Value) -> Vec<String> {
        let mut problems = self.options.object_problems();
        if let Some(wave) = object.annotation(names::SYNC_WAVE).filter(|wave| wave.parse::<i64>().is_err()) {
            let hint = wave
                .trim()
                .parse::<f64>()
                .map_or("use a whole number".into(), |number| format!("did you mean \"{}\"?", number as i64));
            problems.push(format!("sync-wave {wave:?} is not an integer, so the wave is {}: {hint}", self.wave));
        }
        let mut check = |annotation: &str, known: &[&str]| {
            for word in list(object, annotation).filter(|word| !known.contains(word)) {
                problems.push(format!("{annotation} {word:?} is not known: {}", suggest(word, known.iter().copied())));
            }
        };
        check(names::HOOK, &[&Phase::ALL.map(Phase::name)[..], &["Skip"]].concat());
        check(names::HOOK_DELETE_POLICY, &POLICIES.map(|(argo, _)| argo));
        check(names::COMPARE_OPTIONS, &COMPARE_OPTIONS);

        const PREFIX: &str = "argocd.argoproj.io/";
        let known = || OBJECT_ANNOTATIONS.into_iter().filter_map(|annotation| annotation.strip_prefix(PREFIX));
        let written = object["metadata"]["annotations"].as_object().into_iter().flatten();
        for name in written.filter_map(|(name, _)| name.strip_prefix(PREFIX)) {
            if let Some(meant) = closest(name, known()).filter(|meant| *meant != name) {
                problems.push(format!("annotation {PREFIX}{name} has no effect: did you mean {PREFIX}{meant}?"));
            }
        }
        problems
    }
}

fn role(object: &Value) -> Role {
    // A Kustomization applies a rendered chart's hooks like any other object.
    let is_helm_hook =
        object.annotation(names::HELM_HOOK).is_some_and(|hook| hook != "crd-install") && !flux::is_labelled(object);
    if object.annotation(names::HOOK).is_none() && !is_helm_hook {
        return Role::Ordinary;
    }
    let mut phases: Vec<_> = list(object, names::HOOK).filter_map(Phase::from_name).collect();
    if phases.is_empty() && list(object, names::HOOK).any(|word| word == "Skip") {
        return Role::Skip;
    }
    if phases.is_empty() {
        phases.extend(list(object, names::HELM_HOOK).filter_map(Phase::from_helm));
    }
    phases.sort();
    phases.dedup();

    let [before_creation, on_success, on_failure] = POLICIES.map(|(argo, helm)| {
        list(object, names::HOOK_DELETE_POLICY).any(|word| word == argo)
            || list(object, names::HELM_HOOK_DELETE_POLICY).any(|word| word == helm)
    });
    let before_creation = before_creation || !(on_success || on_failure);
    Role::Hook { phases, policy: DeletePolicy { before_creation, on_success, on_failure } }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(annotations: Value) -> Value {
        json!({"metadata": {"annotations": annotations}})
    }

    fn phases(annotations: Value) -> Option<Vec<Phase>> {
        match Directives::of(&object(annotations)).role {
            Role::Hook { phases, .. } => Some(phases),
            _ => None,
        }
    }

    #[test]
    fn helm_hooks_count_only_where_argo_gives_no_phase() {
        assert_eq!(phases(json!({names::HELM_HOOK: "pre-install, pre-upgrade"})), Some(vec![Phase::PreSync]));
        assert_eq!(
            phases(json!({names::HELM_HOOK: "pre-install", names::HOOK: "PostSync"})),
            Some(vec![Phase::PostSync])
        );
        assert_eq!(phases(json!({names::HELM_HOOK: "test"})), Some(vec![]));
        assert_eq!(phases(json!({names::HELM_HOOK: "crd-install"})), None);
    }

    #[test]
    fn a_wave_that_is_no_integer_falls_back_and_is_reported() {
        let object = object(
            json!({names::SYNC_WAVE: " 5", names::HELM_HOOK_WEIGHT: "-2", "argocd.argoproj.io/sync_options": ""}),
        );
        let directives = Directives::of(&object);
        assert_eq!(directives.wave, -2);
        assert_eq!(
            directives.problems(&object),
            [
                r#"sync-wave " 5" is not an integer, so the wave is -2: did you mean "5"?"#,
                "annotation argocd.argoproj.io/sync_options has no effect: did you mean argocd.argoproj.io/sync-options?",
            ]
        );
    }
}

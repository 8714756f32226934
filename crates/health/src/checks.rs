//! Chooses the rule that judges an object.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use serde_json::Value;
use swell_api::names;
use swell_manifest::Object;

use crate::{
    Health, Status, builtin, condition::is_kubernetes_group, kstatus, lua::Script, operators, scripts::Scripts,
};

/// Holds the scripts of a folder in Argo CD's layout: `GROUP/KIND/health.lua` and `GROUP/KIND/actions/`.
#[derive(Clone, Debug, Default)]
pub struct ScriptFolder(Arc<Scripts>);

impl ScriptFolder {
    /// Each problem names its file, and the other files still apply.
    pub fn read(dir: &Path) -> (Self, Vec<String>) {
        let mut problems = Vec::new();
        let scripts = Scripts::from_dir(dir, &mut problems);
        (Self(Arc::new(scripts)), problems)
    }
}

/// Users' scripts and settings, on top of the rules that Swell brings.
#[derive(Clone, Debug)]
pub struct Checks {
    scripts: Scripts,
    folder: ScriptFolder,
    applications: bool,
    conventions: bool,
    table: bool,
}

impl Default for Checks {
    fn default() -> Self {
        Self {
            scripts: Scripts::default(),
            folder: ScriptFolder::default(),
            applications: true,
            conventions: true,
            table: true,
        }
    }
}

impl Checks {
    /// Reads the data of `argocd-cm`. Each problem names its key, and the other keys still apply.
    pub fn from_settings(settings: &BTreeMap<String, String>) -> (Self, Vec<String>) {
        let mut problems = Vec::new();
        let mut checks = Self { scripts: Scripts::from_settings(settings, &mut problems), ..Self::default() };
        for (key, value) in settings {
            let switch = match key.strip_prefix("swell.health.") {
                Some("applications") => &mut checks.applications,
                Some("conventions") => &mut checks.conventions,
                Some(_) => {
                    problems.push(format!(
                        "{key}: no such setting; there are swell.health.applications and swell.health.conventions"
                    ));
                    continue;
                }
                None => continue,
            };
            match value.trim().to_ascii_lowercase().parse() {
                Ok(on) => *switch = on,
                Err(_) => problems.push(format!("{key}: must be \"true\" or \"false\"")),
            }
        }
        (checks, problems)
    }

    /// Reads a folder of `GROUP/KIND/health.lua` and `GROUP/KIND/actions/`. Each problem names its file.
    pub fn from_dir(dir: &Path) -> (Self, Vec<String>) {
        let (folder, problems) = ScriptFolder::read(dir);
        (Self::default().with_folder(folder), problems)
    }

    /// Adds scripts for the kinds that the settings have none for.
    pub fn with_folder(self, folder: ScriptFolder) -> Self {
        Self { folder, ..self }
    }

    /// The scripts that win come first.
    pub(crate) fn layers(&self) -> [&Scripts; 2] {
        [&self.scripts, &self.folder.0]
    }

    fn script(&self, group: &str, kind: &str) -> Option<&Script> {
        self.layers().into_iter().find_map(|scripts| scripts.health(group, kind))
    }

    /// Turns the table of known operators off, so that the conventions can be measured alone.
    pub fn without_table(self) -> Self {
        Self { table: false, ..self }
    }

    /// Whether [`Self::assess`] runs a script for this kind, and so may block for a second.
    pub fn is_scripted(&self, group: &str, kind: &str) -> bool {
        self.script(group, kind).is_some()
    }

    /// `None` is no opinion: the object holds no wave up and adds nothing to its Application's health.
    pub fn assess(&self, object: &Value) -> Option<Health> {
        if let Some(deleting) = deleting(object) {
            return Some(deleting);
        }
        // To kstatus, a Pod that still runs or has failed is Current, which would end a hook's wait.
        let is_hook = || [names::HOOK, names::HELM_HOOK].iter().any(|name| object.annotation(name).is_some());
        if object.annotation(names::HEALTH_RULES) == Some("kstatus") && !is_hook() {
            return Some(kstatus(object));
        }
        let (group, kind) = (object.group(), object.kind());
        if let Some(script) = self.script(group, kind) {
            return Some(script.assess(object));
        }
        if (group, kind) == ("argoproj.io", "Application") {
            return if self.applications { builtin::application::assess(object) } else { None };
        }
        if is_kubernetes_group(group) || (group, kind) == ("argoproj.io", "Workflow") {
            return builtin::assess(object);
        }
        let row = if self.table { operators::Row::find(group, kind) } else { None };
        self.conventions.then(|| operators::assess(object, row)).flatten()
    }
}

/// The hook finalizer keeps a deleted hook so that its result can still be read.
fn deleting(object: &Value) -> Option<Health> {
    object.at("/metadata/deletionTimestamp")?.as_str()?;
    let finalizers: Vec<_> = object.list_at("/metadata/finalizers").iter().filter_map(Value::as_str).collect();
    match finalizers.as_slice() {
        held if held.contains(&names::HOOK_FINALIZER) => None,
        [] => Some(Status::Progressing.because("Pending deletion")),
        held => Some(Status::Progressing.because(format!("Pending deletion; waiting for {}", held.join(", ")))),
    }
}

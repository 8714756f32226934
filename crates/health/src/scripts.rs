//! Finds users' Lua scripts, in `argocd-cm` or in a folder, and the one that belongs to a kind.

use std::{collections::BTreeMap, fs, path::Path};

use globset::{Glob, GlobMatcher};
use serde::Deserialize;
use serde_json::Value;
use swell_manifest::yaml;

use crate::lua::Script;

const CUSTOMIZATIONS: &str = "resource.customizations";
/// `GROUP/KIND/actions/NAME/action.lua` is the deepest file.
const DEEPEST_FOLDER: usize = 4;

/// Scripts by `group/Kind`, or by `Kind` alone for the core group.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scripts {
    health: BTreeMap<String, Script>,
    /// The most specific pattern comes first.
    health_by_pattern: Vec<(GlobMatcher, Script)>,
    actions: BTreeMap<String, ScriptedActions>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ScriptedActions {
    pub discovery: Option<Script>,
    pub definitions: BTreeMap<String, Script>,
    pub merge_builtin: bool,
}

/// The YAML under an `actions` key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ActionsSetting {
    #[serde(rename = "discovery.lua")]
    discovery: Option<String>,
    definitions: Option<Vec<ActionSetting>>,
    #[serde(default)]
    merge_builtin_actions: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ActionSetting {
    name: String,
    #[serde(rename = "action.lua")]
    source: String,
}

fn target(group: &str, kind: &str) -> String {
    if group.is_empty() { kind.to_owned() } else { format!("{group}/{kind}") }
}

impl Scripts {
    pub fn health(&self, group: &str, kind: &str) -> Option<&Script> {
        let target = target(group, kind);
        let by_pattern = || self.health_by_pattern.iter().find(|(pattern, _)| pattern.is_match(&target));
        self.health.get(&target).or_else(|| by_pattern().map(|(_, script)| script))
    }

    pub fn actions(&self, group: &str, kind: &str) -> Option<&ScriptedActions> {
        self.actions.get(&target(group, kind))
    }

    pub fn from_settings(settings: &BTreeMap<String, String>, problems: &mut Vec<String>) -> Self {
        let mut loader = Loader { scripts: Self::default(), problems };
        // The combined key sorts first, so a key for one kind overrides it.
        for (key, text) in settings {
            match key.strip_prefix(CUSTOMIZATIONS) {
                Some("") => loader.combined_key(text),
                Some(rest) if rest.starts_with('.') => loader.split_key(key, &rest[1..], text),
                _ => {}
            }
        }
        loader.finish()
    }

    pub fn from_dir(dir: &Path, problems: &mut Vec<String>) -> Self {
        let mut loader = Loader { scripts: Self::default(), problems };
        loader.folder(dir, &[]);
        loader.finish()
    }
}

struct Loader<'a> {
    scripts: Scripts,
    problems: &'a mut Vec<String>,
}

impl Loader<'_> {
    fn report(&mut self, origin: &str, problem: impl std::fmt::Display) {
        self.problems.push(format!("{origin}: {problem}"));
    }

    /// A broken script is kept: it gives Unknown, where the rules behind it might open a wave.
    fn script(&mut self, origin: &str, name: &str, source: &str) -> Script {
        let (script, syntax_error) = Script::new(name, source);
        if let Some(error) = syntax_error {
            self.report(origin, error);
        }
        script
    }

    fn health(&mut self, origin: &str, target: &str, source: &str) {
        if !source.trim().is_empty() {
            let script = self.script(origin, "health.lua", source);
            self.scripts.health.insert(target.to_owned(), script);
        }
    }

    fn actions(&mut self, origin: &str, target: &str, setting: &Value) {
        let parsed = match setting {
            Value::String(text) => yaml::read_one(text.as_bytes()).map_err(|error| error.to_string()),
            other => Ok(other.clone()),
        };
        let read = |value| serde_json::from_value::<Option<ActionsSetting>>(value).map_err(|error| error.to_string());
        let setting = match parsed.and_then(read) {
            Ok(Some(setting)) => setting,
            Ok(None) => return,
            Err(error) => return self.report(origin, error),
        };
        if is_pattern(target) {
            return self.report(origin, "actions belong to one kind; wildcards work only for health");
        }
        let discovery = setting.discovery.map(|source| self.script(origin, "discovery.lua", &source));
        let definitions = (setting.definitions.into_iter().flatten())
            .map(|action| {
                let script = self.script(&format!("{origin}: {}", action.name), "action.lua", &action.source);
                (action.name, script)
            })
            .collect();
        let actions = ScriptedActions { discovery, definitions, merge_builtin: setting.merge_builtin_actions };
        self.scripts.actions.insert(target.to_owned(), actions);
    }

    /// `resource.customizations.<type>.<group>_<Kind>`.
    fn split_key(&mut self, key: &str, rest: &str, text: &str) {
        let (customization, subject) = rest.split_once('.').unwrap_or((rest, ""));
        let target = match subject.split('_').collect::<Vec<_>>()[..] {
            ["all"] => "*/*".to_owned(),
            [kind] if !kind.is_empty() && !kind.contains('.') => kind.to_owned(),
            [group, kind] if !kind.is_empty() => target(group, kind),
            _ => return self.report(key, "the key must end in .<group>_<Kind>, or in .<Kind> for the core group"),
        };
        match customization {
            "health" => self.health(key, &target, text),
            "actions" => self.actions(key, &target, &text.into()),
            // Every script gets the safe libraries. The other three concern drift.
            "useOpenLibs" | "ignoreDifferences" | "ignoreResourceUpdates" | "knownTypeFields" => {}
            _ => self.report(key, format!("there is no customization called {customization}")),
        }
    }

    /// The older form, one YAML map for all kinds, and the only one that can hold wildcards.
    fn combined_key(&mut self, text: &str) {
        let entries = match yaml::read_one(text.as_bytes()) {
            Ok(Value::Object(entries)) => entries,
            Ok(Value::Null) => return,
            Ok(_) => return self.report(CUSTOMIZATIONS, "must be a map from group/Kind to its customizations"),
            Err(error) => return self.report(CUSTOMIZATIONS, error),
        };
        for (target, entry) in &entries {
            let origin = format!("{CUSTOMIZATIONS}: {target}");
            let Some(fields) = entry.as_object() else {
                self.report(&origin, "must be a map, with a key such as health.lua");
                continue;
            };
            let target = target.trim_start_matches('/');
            for (field, value) in fields {
                match (field.as_str(), value) {
                    ("health.lua", Value::String(source)) => self.health(&origin, target, source),
                    ("health.lua", _) => self.report(&origin, "health.lua must be text"),
                    ("actions", _) => self.actions(&origin, target, value),
                    (
                        "health.lua.useOpenLibs" | "ignoreDifferences" | "ignoreResourceUpdates" | "knownTypeFields",
                        _,
                    ) => {}
                    _ => self.report(&origin, format!("there is no customization called {field}")),
                }
            }
        }
    }

    fn folder(&mut self, dir: &Path, above: &[&str]) {
        let entries = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<_> = match entries {
            Ok(paths) => paths,
            Err(error) => return self.report(&dir.display().to_string(), error),
        };
        paths.sort();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let steps = [above, &[&name]].concat();
            if name.starts_with('.') {
                continue;
            } else if path.is_dir() && steps.len() <= DEEPEST_FOLDER {
                self.folder(&path, &steps);
            } else if name.ends_with(".lua") {
                let origin = path.display().to_string();
                match fs::read(&path) {
                    Ok(bytes) => self.file(&origin, &steps, &yaml::decode(&bytes)),
                    Err(error) => self.report(&origin, error),
                }
            }
        }
    }

    /// File names cannot portably hold `*`, so in a folder's name `_` stands for it.
    fn file(&mut self, origin: &str, steps: &[&str], source: &str) {
        match steps {
            [target @ .., "health.lua"] if matches!(target.len(), 1 | 2) => {
                self.health(origin, &target.join("/").replace('_', "*"), source);
            }
            [target @ .., "actions", _] | [target @ .., "actions", _, _]
                if target.iter().any(|step| step.contains('_')) =>
            {
                self.report(origin, "actions belong to one kind; wildcards work only for health");
            }
            [target @ .., "actions", "discovery.lua"] if matches!(target.len(), 1 | 2) => {
                let script = self.script(origin, "discovery.lua", source);
                self.scripts.actions.entry(target.join("/")).or_default().discovery = Some(script);
            }
            [target @ .., "actions", name, "action.lua"] if matches!(target.len(), 1 | 2) => {
                let script = self.script(origin, "action.lua", source);
                self.scripts
                    .actions
                    .entry(target.join("/"))
                    .or_default()
                    .definitions
                    .insert((*name).to_owned(), script);
            }
            _ => self.report(origin, "not used; a check belongs in GROUP/KIND/health.lua"),
        }
    }

    fn finish(mut self) -> Scripts {
        let mut patterns: Vec<_> = self.scripts.health.extract_if(.., |target, _| is_pattern(target)).collect();
        patterns.sort_by_key(|(pattern, _)| std::cmp::Reverse(pattern.replace('*', "").len()));
        for (pattern, script) in patterns {
            match Glob::new(&pattern) {
                Ok(glob) => self.scripts.health_by_pattern.push((glob.compile_matcher(), script)),
                Err(error) => self.report(&pattern, error.kind()),
            }
        }
        self.scripts
    }
}

fn is_pattern(target: &str) -> bool {
    target.contains(['*', '?', '[', '{'])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Checks, Status,
        testing::{configured, object, with_problems},
    };

    fn says(message: &str) -> String {
        format!("return {{status = 'Suspended', message = '{message}'}}")
    }

    fn said(checks: &Checks, kind: &str) -> Option<String> {
        checks.assess(&object(kind, "")).map(|health| health.message)
    }

    #[test]
    fn the_most_specific_script_wins() {
        let combined = serde_json::json!({
            "*.example/*": {"health.lua": says("any")},
            "*.db.example/*": {"health.lua": says("databases"), "health.lua.useOpenLibs": true},
            "a.db.example/Db": {"health.lua": says("overridden")},
        });
        let checks = configured(&[
            ("resource.customizations", &combined.to_string()),
            ("resource.customizations.health.a.db.example_Db", &says("exact")),
            ("resource.customizations.health.Pod", &says("core")),
        ]);
        assert_eq!(said(&checks, "a.db.example/v1 Db").unwrap(), "exact");
        assert_eq!(said(&checks, "b.db.example/v1 Db").unwrap(), "databases");
        assert_eq!(said(&checks, "x.example/v1 Db").unwrap(), "any");
        assert_eq!(said(&checks, "v1 Pod").unwrap(), "core");
        assert!(checks.is_scripted("", "Pod") && !checks.is_scripted("apps", "Deployment"));
    }

    #[test]
    fn each_problem_names_its_key_and_spoils_nothing_else() {
        let broken = [
            ("resource.customizations", "a: b: c"),
            ("resource.customizations.actions.Pod", "discovery: return {}"),
            ("resource.customizations.health.x.example.Db", "return {}"),
            ("resource.customizations.health.x.example_Broken", "if then"),
            ("resource.customizations.helth.Pod", "return {}"),
            ("swell.health.application", "false"),
            ("swell.health.conventions", "nope"),
        ];
        let good = says("fine");
        let (checks, problems) =
            with_problems(&[&broken[..], &[("resource.customizations.health.Pod", &good)]].concat());
        let keys: Vec<_> = problems.iter().map(|problem| problem.split(':').next().unwrap()).collect();
        assert_eq!(keys, broken.map(|(key, _)| key));
        assert_eq!(said(&checks, "v1 Pod").unwrap(), "fine");
        assert_eq!(checks.assess(&object("x.example/v1 Broken", "")).unwrap().status, Status::Unknown);
    }

    #[test]
    fn a_folder_holds_exact_and_wildcard_checks() {
        let dir = tempfile::tempdir().unwrap();
        for (path, source) in [
            ("a.db.example/Db/health.lua", format!("\u{FEFF}{}\r\n", says("exact"))),
            ("_.db.example/_/health.lua", says("wild")),
            ("a.db.example/Db/helth.lua", says("misspelt")),
        ] {
            let path = dir.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, source).unwrap();
        }
        let (checks, problems) = Checks::from_dir(dir.path());
        assert_eq!(said(&checks, "a.db.example/v1 Db").unwrap(), "exact");
        assert_eq!(said(&checks, "b.db.example/v1 User").unwrap(), "wild");
        assert!(matches!(&problems[..], [only] if only.contains("helth.lua: not used")), "{problems:?}");
        assert_eq!(Checks::from_dir(&dir.path().join("absent")).1.len(), 1);
    }
}

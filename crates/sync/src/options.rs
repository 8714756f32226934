//! Sync options, on an Application or on one object.

use serde_json::Value;
use swell_api::closest;
use swell_manifest::Object;

/// A `Guard` is the value of `Prune=` or `Delete=`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guard {
    #[default]
    Allowed,
    Confirm,
    Never,
}

/// Each option and the values that it takes. They are case-sensitive, as in Argo CD.
const KNOWN: &[(&str, &[&str])] = &[
    ("ApplyOutOfSyncOnly", SWITCH),
    ("ClientSideApplyMigration", SWITCH),
    ("CreateNamespace", SWITCH),
    ("Delete", GUARD),
    ("FailOnSharedResource", SWITCH),
    ("Force", SWITCH),
    ("Prune", GUARD),
    ("PruneLast", SWITCH),
    ("PrunePropagationPolicy", &["foreground", "background", "orphan"]),
    ("Replace", SWITCH),
    ("RespectIgnoreDifferences", SWITCH),
    ("ServerSideApply", SWITCH),
    ("SkipDryRunOnMissingResource", SWITCH),
    ("Validate", SWITCH),
];
const SWITCH: &[&str] = &["true", "false"];
const GUARD: &[&str] = &["true", "false", "confirm"];

const APPLICATION_ONLY: [&str; 6] = [
    "ApplyOutOfSyncOnly",
    "ClientSideApplyMigration",
    "CreateNamespace",
    "FailOnSharedResource",
    "PrunePropagationPolicy",
    "RespectIgnoreDifferences",
];

/// A list of `Name=value`, kept as the comma-separated text of the annotation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options(Box<str>);

impl Options {
    pub fn from_annotation(text: &str) -> Self {
        Self(text.into())
    }

    pub fn from_list(options: &[String]) -> Self {
        Self(options.join(",").into())
    }

    /// Adds options that hold where these say nothing.
    pub(crate) fn or(self, defaults: &str) -> Self {
        Self(format!("{},{defaults}", self.0).into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn entries(&self) -> impl Iterator<Item = &str> {
        self.0.split(',').map(str::trim).filter(|entry| !entry.is_empty())
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.entries().find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.value(name) == Some("true")
    }

    pub fn is_off(&self, name: &str) -> bool {
        self.value(name) == Some("false")
    }

    /// For a bare word, as in `compare-options`.
    pub fn has(&self, entry: &str) -> bool {
        self.entries().any(|candidate| candidate == entry)
    }

    /// `name` is `Prune` or `Delete`. The object's own option wins over its Application's.
    pub fn guard(&self, name: &str, application: &Options) -> Guard {
        let guard = |value| match value {
            "true" => Some(Guard::Allowed),
            "false" => Some(Guard::Never),
            "confirm" => Some(Guard::Confirm),
            _ => None,
        };
        [self, application].into_iter().find_map(|options| options.value(name).and_then(guard)).unwrap_or_default()
    }

    /// What is wrong with an Application's options.
    pub fn application_problems(&self) -> Vec<String> {
        let mut problems = self.spelling_problems();
        if self.is_on("Force") {
            problems.push("sync option Force=true works only as an object's annotation".into());
        }
        problems
    }

    /// What is wrong with an object's options.
    pub fn object_problems(&self) -> Vec<String> {
        let misplaced = APPLICATION_ONLY.into_iter().filter(|name| self.value(name).is_some());
        let misplaced = misplaced.map(|name| format!("sync option {name} works only in the Application's syncOptions"));
        self.spelling_problems().into_iter().chain(misplaced).collect()
    }

    fn spelling_problems(&self) -> Vec<String> {
        let problem = |entry: &str| {
            let (name, value) = entry.split_once(['=', ':']).unwrap_or((entry, ""));
            let Some(name) = closest(name.trim(), KNOWN.iter().map(|(name, _)| *name)) else {
                return Some(format!("sync option {entry:?} is not known, and has no effect"));
            };
            let values = KNOWN.iter().find(|(known, _)| *known == name)?.1;
            let meant = format!(
                "{name}={}",
                closest(value.trim(), values.iter().copied()).map_or(values.join("|"), String::from)
            );
            (meant != entry).then(|| format!("sync option {entry:?} has no effect: did you mean {meant}?"))
        };
        self.entries().filter_map(problem).collect()
    }
}

/// A `Switch` is set on an object that has this label or annotation, with this value in any case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Switch {
    pub key: String,
    pub value: String,
}

pub(crate) fn is_set(object: &Value, key: &str, value: &str) -> bool {
    [object.label(key), object.annotation(key)].into_iter().flatten().any(|set| set.eq_ignore_ascii_case(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_option_is_off_and_names_the_right_one() {
        for (written, meant) in [
            ("prunelast=true", "PruneLast=true"),
            ("Prune=False", "Prune=false"),
            ("CreateNamspace: true", "CreateNamespace=true"),
        ] {
            let options = Options::from_annotation(written);
            assert_eq!(
                options.application_problems(),
                [format!("sync option {written:?} has no effect: did you mean {meant}?")]
            );
        }
        assert!(!Options::from_annotation("prunelast=true").is_on("PruneLast"));
        assert!(Options::from_annotation("Prune=confirm, PruneLast=true").object_problems().is_empty());
    }

    #[test]
    fn an_objects_guard_wins() {
        let application = Options::from_annotation("Prune=false");
        assert_eq!(Options::default().guard("Prune", &application), Guard::Never);
        assert_eq!(Options::from_annotation("Prune=confirm").guard("Prune", &application), Guard::Confirm);
        assert_eq!(Options::from_annotation("PruneLast=false").guard("Prune", &Options::default()), Guard::Allowed);
    }
}

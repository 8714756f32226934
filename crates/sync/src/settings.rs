//! The settings that bear on tracking, comparing and syncing.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use swell_api::{parse_duration, suggest};
use swell_drift::ignore;
use swell_manifest::yaml;
use swell_policy::glob_matches;

use crate::{GroupKind, Method, Tracking};

/// Holds the settings of `argocd-cm` that decide how Applications are compared and synced.
#[derive(Clone, Debug)]
pub struct Settings {
    pub tracking: Tracking,
    pub ignore_rules: Vec<ignore::Rule>,
    pub compare_custom_status: bool,
    /// Annotations of Secrets whose values are never shown.
    pub sensitive_annotations: Vec<String>,
    exclusions: Vec<Filter>,
    inclusions: Vec<Filter>,
    /// A newer commit replaces an automatic sync that is waiting.
    pub supersede: bool,
    pub retry_transient_failures: bool,
    pub protect_shared_objects: bool,
    pub hold_mass_prunes: bool,
    /// Objects that `ApplyOutOfSyncOnly` skips still hold up later waves.
    pub gate_unchanged_objects: bool,
    /// How long a changed object with no observedGeneration gets to stop looking healthy.
    pub settle: Duration,
    pub wave_delay: Duration,
    pub deadline: Option<Duration>,
    /// How long in sync makes the next self-heal immediate again.
    pub self_heal_recovery: Duration,
    pub self_heal_pauses: SelfHealPauses,
    /// Settings that were not understood, and that are safe to do without.
    pub warnings: Vec<String>,
    /// Settings that were not understood, and without which the wrong objects could be deleted.
    pub errors: Vec<String>,
}

/// How long a self-heal waits after the last sync.
#[derive(Clone, Copy, Debug)]
pub enum SelfHealPauses {
    /// Every one waits so long.
    Fixed(Duration),
    /// The first does not wait. In seconds.
    Growing { first: u64, factor: u64, longest: u64 },
}

impl SelfHealPauses {
    /// After so many self-heals in a row.
    pub fn after(self, attempts: i64) -> Duration {
        match self {
            Self::Fixed(pause) => pause,
            Self::Growing { .. } if attempts <= 0 => Duration::ZERO,
            Self::Growing { first, factor, longest } => {
                let pause = factor.max(1).saturating_pow(attempts.min(64) as u32 - 1).saturating_mul(first);
                Duration::from_secs(if longest == 0 { pause } else { pause.min(longest) })
            }
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Filter {
    api_groups: Vec<String>,
    kinds: Vec<String>,
    clusters: Vec<String>,
}

impl Filter {
    fn is_about(&self, server: &str) -> bool {
        self.clusters.is_empty() || self.clusters.iter().any(|cluster| glob_matches(cluster, server))
    }

    fn matches(&self, kind: &GroupKind) -> bool {
        (self.api_groups.is_empty() || self.api_groups.iter().any(|group| glob_matches(group, &kind.group)))
            && (self.kinds.is_empty() || self.kinds.iter().any(|name| name == "*" || *name == kind.kind))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::parse(&BTreeMap::new())
    }
}

struct Reader<'a> {
    data: &'a BTreeMap<String, String>,
    known: Vec<&'static str>,
    warnings: Vec<String>,
    errors: Vec<String>,
}

impl Reader<'_> {
    fn text(&mut self, key: &'static str) -> Option<String> {
        self.known.push(key);
        self.data.get(key).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn on_by_default(&mut self, key: &'static str) -> bool {
        self.text(key).is_none_or(|text| {
            text.parse().unwrap_or_else(|_| {
                self.warnings.push(format!("argocd-cm {key}: {text:?} is neither true nor false"));
                true
            })
        })
    }

    fn duration(&mut self, key: &'static str) -> Option<Duration> {
        parse_duration(&self.text(key)?).map_err(|error| self.warnings.push(format!("argocd-cm {key}: {error}"))).ok()
    }

    /// A key of `argocd-cmd-params-cm`.
    fn number(&mut self, key: &'static str) -> Option<u64> {
        let warn = |_| self.warnings.push(format!("argocd-cmd-params-cm {key} is not a whole number"));
        self.data.get(key).map(|text| text.trim()).filter(|text| !text.is_empty())?.parse().map_err(warn).ok()
    }

    fn self_heal_pauses(&mut self) -> SelfHealPauses {
        match self.number("controller.self.heal.timeout.seconds") {
            Some(seconds @ 1..) => SelfHealPauses::Fixed(Duration::from_secs(seconds)),
            _ => SelfHealPauses::Growing {
                first: self.number("controller.self.heal.backoff.timeout.seconds").unwrap_or(2),
                factor: self.number("controller.self.heal.backoff.factor").unwrap_or(3),
                longest: self.number("controller.self.heal.backoff.cap.seconds").unwrap_or(300),
            },
        }
    }

    fn filters(&mut self, key: &'static str) -> Vec<Filter> {
        self.text(key);
        let value =
            yaml::read_one(self.data.get(key).map_or("", String::as_str).as_bytes()).map_err(|error| error.to_string());
        let filters = value.and_then(|value| {
            if value.is_null() {
                Ok(Default::default())
            } else {
                swell_api::read::<Vec<Filter>>("", &value).map_err(|error| error.to_string())
            }
        });
        let (filters, unknown) =
            filters.map_err(|error| self.errors.push(format!("argocd-cm {key}: {error}"))).unwrap_or_default();
        self.warnings.extend(unknown.iter().map(|field| format!("argocd-cm {key}: unknown field {field}")));
        filters
    }

    fn tracking(&mut self) -> Tracking {
        const KEY: &str = "application.resourceTrackingMethod";
        let method = match self.text(KEY).as_deref() {
            None | Some("annotation") => Method::Annotation,
            Some("label") => Method::Label,
            Some("annotation+label") => Method::AnnotationAndLabel,
            Some(other) => {
                self.errors.push(format!(
                    "argocd-cm {KEY}: {other:?}: {}",
                    suggest(other, ["annotation", "label", "annotation+label"])
                ));
                Method::Annotation
            }
        };
        let label = self.text("application.instanceLabelKey").unwrap_or(Tracking::default().label);
        Tracking { method, label, installation: self.text("installationID").unwrap_or_default() }
    }

    fn compares_custom_status(&mut self) -> bool {
        const KEY: &str = "resource.compareoptions";
        let options = yaml::read_one(self.data.get(KEY).map_or("", String::as_str).as_bytes());
        let options =
            options.map_err(|error| self.warnings.push(format!("argocd-cm {KEY}: {error}"))).unwrap_or_default();
        let field = &options["ignoreResourceStatusField"];
        *field == false || matches!(field.as_str(), Some("none" | "crd" | "off" | "false"))
    }
}

impl Settings {
    pub fn parse(data: &BTreeMap<String, String>) -> Self {
        let (ignore_rules, warnings) = ignore::rules_from_settings(data);
        let mut read = Reader { data, known: Vec::new(), warnings, errors: Vec::new() };
        let sensitive = read.text("resource.sensitive.mask.annotations").unwrap_or_default();
        let mut settings = Self {
            tracking: read.tracking(),
            ignore_rules,
            compare_custom_status: read.compares_custom_status(),
            sensitive_annotations: sensitive
                .split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(String::from)
                .collect(),
            exclusions: read.filters("resource.exclusions"),
            inclusions: read.filters("resource.inclusions"),
            supersede: read.on_by_default("swell.sync.supersede"),
            retry_transient_failures: read.on_by_default("swell.sync.retryPassingFailures"),
            protect_shared_objects: read.on_by_default("swell.sync.protectSharedObjects"),
            hold_mass_prunes: read.on_by_default("swell.sync.holdMassPrunes"),
            gate_unchanged_objects: read.on_by_default("swell.sync.gateUnchangedObjects"),
            settle: read.duration("swell.sync.settleTime").unwrap_or(Duration::from_secs(2)),
            deadline: read
                .duration("swell.sync.deadline")
                .or_else(|| read.number("controller.sync.timeout.seconds").map(Duration::from_secs))
                .filter(|deadline| !deadline.is_zero()),
            self_heal_recovery: read.duration("swell.sync.selfHealRecovery").unwrap_or(Duration::from_secs(30)),
            wave_delay: Duration::from_secs(read.number("controller.sync.wave.delay.seconds").unwrap_or(0)),
            self_heal_pauses: read.self_heal_pauses(),
            warnings: Vec::new(),
            errors: Vec::new(),
        };
        let own = || read.known.iter().copied().filter(|key| key.starts_with("swell.sync."));
        for key in data.keys().filter(|key| key.starts_with("swell.sync.") && !read.known.contains(&key.as_str())) {
            read.warnings.push(format!("argocd-cm {key} is not known: {}", suggest(key, own())));
        }
        settings.warnings = read.warnings;
        settings.errors = read.errors;
        settings
    }

    /// An excluded kind is neither watched, applied nor pruned.
    pub fn excludes(&self, kind: &GroupKind, server: &str) -> bool {
        let always = matches!(
            (kind.group.as_str(), kind.kind.as_str()),
            ("", "Event") | ("events.k8s.io" | "metrics.k8s.io", _) | ("coordination.k8s.io", "Lease")
        );
        let mut inclusions = self.inclusions.iter().filter(|filter| filter.is_about(server)).peekable();
        always
            || self.exclusions.iter().any(|filter| filter.is_about(server) && filter.matches(kind))
            || (inclusions.peek().is_some() && !inclusions.any(|filter| filter.matches(kind)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(entries: &[(&str, &str)]) -> Settings {
        Settings::parse(&entries.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect())
    }

    #[test]
    fn an_exclusion_wins_and_inclusions_are_per_cluster() {
        let settings = parse(&[
            ("resource.inclusions", "- apiGroups: ['', apps]\n  clusters: [https://edge*]"),
            ("resource.exclusions", "- kinds: [Secret]"),
        ]);
        let excluded = |group, kind, server| settings.excludes(&GroupKind::new(group, kind), server);
        assert!(excluded("", "Secret", "https://edge1"));
        assert!(!excluded("apps", "Deployment", "https://edge1"));
        assert!(excluded("batch", "Job", "https://edge1"));
        assert!(!excluded("batch", "Job", "https://core"));
    }

    #[test]
    fn the_controllers_parameters_time_syncs_and_self_heals() {
        let pauses = |entries| [0, 1, 2, 9].map(|attempts| parse(entries).self_heal_pauses.after(attempts).as_secs());
        assert_eq!(pauses(&[]), [0, 2, 6, 300]);
        assert_eq!(pauses(&[("controller.self.heal.timeout.seconds", "60")]), [60; 4]);
        let backoff = [
            ("controller.self.heal.backoff.timeout.seconds", "100"),
            ("controller.self.heal.backoff.cap.seconds", "900"),
        ];
        assert_eq!(pauses(&backoff), [0, 100, 300, 900]);
        let timeout = ("controller.sync.timeout.seconds", "90");
        assert_eq!(parse(&[timeout]).deadline, Some(Duration::from_secs(90)));
        assert_eq!(parse(&[timeout, ("swell.sync.deadline", "1m")]).deadline, Some(Duration::from_secs(60)));
    }

    #[test]
    fn a_broken_exclusion_is_an_error_and_a_misspelt_switch_a_warning() {
        let settings = parse(&[("resource.exclusions", "kinds: Secret"), ("swell.sync.supercede", "false")]);
        assert_eq!(settings.errors.len(), 1);
        assert_eq!(
            settings.warnings,
            ["argocd-cm swell.sync.supercede is not known: did you mean swell.sync.supersede?"]
        );
        assert!(settings.supersede);
    }
}

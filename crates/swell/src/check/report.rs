//! What `swell check` says. No I/O.

use std::fmt;

use serde::Serialize;
use swell_api::{ApplicationStatus, Condition, OperationState, ResourceStatus, SyncCode, names};
use swell_controller::{Finding, Findings, Outcome};
use swell_generator::SetPreview;
use swell_manifest::ObjectKey;

const RETIREMENT: &str = "\
Swell would keep Argo CD running, and deleting the Application would take all others with it. Before you switch:
    1. Turn off its automatic sync, in Git if a parent or a set makes it, and remove its finalizers.
    2. Move the CRDs, projects, sets, ConfigMaps and Secrets that you still need to another Application.
    3. Scale Argo CD's controllers to 0 and start Swell. Later, `swell app delete NAME --cascade=false`.";

/// Lists what would change if Swell took over.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Swell agrees about every Application, would write nothing and honours every restriction, and nothing installs Argo CD.
    pub ready: bool,
    applications: Vec<Entry>,
    application_sets: Vec<Entry>,
    #[serde(flatten)]
    settings: SettingsReport,
}

/// The settings that would not do what they do under Argo CD.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SettingsReport {
    /// Each stops some work.
    pub restrictions_not_honoured: Vec<String>,
    pub settings_not_honoured: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    /// Where Swell's status would not be Argo CD's.
    differences: Vec<String>,
    /// On the first day.
    writes: Vec<String>,
    /// Also why it could not be checked.
    errors: Vec<String>,
    warnings: Vec<String>,
    installs_argo_cd: bool,
}

impl Report {
    pub fn new(findings: Findings, sets: Vec<SetPreview>, settings: SettingsReport) -> Self {
        let mut applications: Vec<_> = findings.into_values().map(Entry::of_application).collect();
        applications.sort_by(|one, other| one.name.cmp(&other.name));
        let application_sets: Vec<_> = sets.into_iter().map(Entry::of_set).collect();
        let ready = applications.iter().chain(&application_sets).all(Entry::is_ready)
            && settings.restrictions_not_honoured.is_empty();
        Self { ready, applications, application_sets, settings }
    }
}

impl Entry {
    fn is_ready(&self) -> bool {
        self.differences.is_empty() && self.writes.is_empty() && self.errors.is_empty() && !self.installs_argo_cd
    }

    fn of_application(Finding { name, status: theirs, outcome }: Finding) -> Self {
        let mut entry = Self { name, installs_argo_cd: installs_argo_cd(&theirs), ..Self::default() };
        match outcome {
            Outcome::Pending => entry.errors.push("it was not compared in time: raise --timeout".into()),
            Outcome::Skipped => {
                entry.warnings.push(format!("it has {}, so Swell leaves it alone too", names::SKIP_RECONCILE))
            }
            Outcome::Paused => entry
                .warnings
                .push(format!("its cluster's Secret has {}, so Swell leaves it alone too", names::SKIP_RECONCILE)),
            Outcome::Deleting => entry.writes.push("finish its deletion".into()),
            Outcome::Compared { status: ours, operation } => {
                entry.installs_argo_cd |= installs_argo_cd(&ours);
                entry.differences = differences(&theirs, &ours);
                for Condition { r#type: kind, message, .. } in &ours.conditions {
                    // What fails under Argo CD too is no reason to stay.
                    let is_new =
                        kind.ends_with("Error") && !theirs.conditions.iter().any(|known| known.r#type == *kind);
                    if is_new { &mut entry.errors } else { &mut entry.warnings }.push(format!("{kind}: {message}"));
                }
                operation.into_iter().for_each(|operation| entry.add_dry_run(&operation));
            }
        }
        entry
    }

    fn add_dry_run(&mut self, operation: &OperationState) {
        for result in operation.results() {
            let verb = match result.message.strip_suffix(" (dry run)").and_then(|done| done.rsplit(' ').next()) {
                Some("created" | "configured") if !result.hook_type.is_empty() => "run the hook",
                Some("created") => "create",
                Some("configured") => "change",
                Some("pruned") => "prune",
                _ => continue,
            };
            self.writes.push(format!("{verb} {}", result.key()));
        }
        if operation.phase.is_failure() || operation.awaits_retry() {
            self.errors.push(format!("its sync would fail: {}", operation.message));
        }
    }

    fn of_set(SetPreview { name, changes }: SetPreview) -> Self {
        let mut entry = Self { name, ..Self::default() };
        for change in changes.unwrap_or_else(|error| {
            entry.errors.push(error.to_string());
            Vec::new()
        }) {
            let fields: Vec<_> = change.changes.iter().map(|field| field.path.as_str()).collect();
            let detail = match () {
                () if change.is_held => ", once that is confirmed".to_owned(),
                () if fields.is_empty() => String::new(),
                () => format!(": {}", fields.join(", ")),
            };
            entry.writes.push(format!("{} the Application {}{detail}", change.action, change.application));
        }
        entry
    }
}

fn installs_argo_cd(status: &ApplicationStatus) -> bool {
    let is_controller =
        |resource: &ResourceStatus| resource.group == "apps" && resource.name.ends_with("-application-controller");
    status.resources.iter().any(|resource| is_controller(resource) && resource.name.contains("argo"))
}

fn differences(theirs: &ApplicationStatus, ours: &ApplicationStatus) -> Vec<String> {
    let mut found = Vec::new();
    // Neither can compare it. Argo CD calls that Healthy if nothing is deployed.
    if [theirs, ours].iter().all(|status| status.sync.status == SyncCode::Unknown) {
        return found;
    }
    let mut compare = |what: &str, theirs: String, ours: String| {
        if theirs != ours {
            let theirs = if theirs.is_empty() { "nothing" } else { &theirs };
            found.push(format!(
                "{what}: Argo CD says {theirs}, Swell {}",
                if ours.is_empty() { "nothing" } else { &ours }
            ));
        }
    };
    compare("sync", format!("{:?}", theirs.sync.status), format!("{:?}", ours.sync.status));
    compare("health", theirs.health.status.clone(), ours.health.status.clone());
    if [theirs, ours].iter().any(|status| status.sync.status == SyncCode::Unknown) {
        return found;
    }
    let objects = |status: &ApplicationStatus| -> std::collections::BTreeMap<ObjectKey, String> {
        let entry = |resource: &ResourceStatus| {
            let ResourceStatus { group, kind, namespace, name, .. } = resource.clone();
            let state =
                if resource.requires_pruning { "to be pruned".into() } else { format!("{:?}", resource.status?) };
            Some((ObjectKey { group, kind, namespace, name }, state))
        };
        status.resources.iter().filter(|resource| !resource.hook).filter_map(entry).collect()
    };
    let (mut theirs, ours) = (objects(theirs), objects(ours));
    for (key, state) in ours {
        compare(&key.to_string(), theirs.remove(&key).unwrap_or_default(), state);
    }
    theirs.into_iter().for_each(|(key, state)| compare(&key.to_string(), state, String::new()));
    found
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (kind, entries) in [("Application", &self.applications), ("ApplicationSet", &self.application_sets)] {
            for entry in entries.iter().filter(|entry| !entry.is_ready() || !entry.warnings.is_empty()) {
                writeln!(f, "{kind} {}", entry.name)?;
                let lists = [
                    ("error", &entry.errors),
                    ("differs", &entry.differences),
                    ("would", &entry.writes),
                    ("warning", &entry.warnings),
                ];
                for (label, line) in lists.iter().flat_map(|(label, lines)| lines.iter().map(move |line| (label, line)))
                {
                    // Messages quote users' text, which must not steer a terminal.
                    writeln!(f, "  {label:<8} {}", line.replace(char::is_control, " "))?;
                }
                if entry.installs_argo_cd {
                    writeln!(f, "  It installs Argo CD itself. {RETIREMENT}")?;
                }
                writeln!(f)?;
            }
        }
        for (title, lines) in [
            ("Restrictions that Swell cannot honour", &self.settings.restrictions_not_honoured),
            ("Settings that Swell does not honour", &self.settings.settings_not_honoured),
        ] {
            if !lines.is_empty() {
                writeln!(f, "{title}\n  {}\n", lines.join("\n  "))?;
            }
        }
        let count = |entries: &[Entry]| (entries.iter().filter(|entry| entry.is_ready()).count(), entries.len());
        let ((apps, all_apps), (sets, all_sets)) = (count(&self.applications), count(&self.application_sets));
        writeln!(
            f,
            "{apps} of {all_apps} Applications and {sets} of {all_sets} ApplicationSets can switch with no change."
        )
    }
}

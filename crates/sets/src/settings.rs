//! What `argocd-cm` and `argocd-cmd-params-cm` say about sets.

use std::collections::BTreeMap;

use swell_api::set::PreservedFields;

const HOLD: &str = "swell.sets.holdMassDeletions";
const PREFIX: &str = "applicationsetcontroller.";

/// What a set may do to Applications besides creating them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    pub update: bool,
    pub delete: bool,
}

impl Policy {
    pub const CREATE_ONLY: Self = Self { update: false, delete: false };

    pub(crate) fn named(name: &str) -> Result<Self, String> {
        const NAMES: [&str; 4] = ["sync", "create-only", "create-update", "create-delete"];
        match name {
            "" | "sync" => Ok(Self { update: true, delete: true }),
            _ if NAMES.contains(&name) => Ok(Self { update: name == "create-update", delete: name == "create-delete" }),
            _ => Err(format!("{name:?} is not a policy: {}", swell_api::suggest(name, NAMES))),
        }
    }
}

/// These settings hold for all sets.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub hold_mass_deletions: bool,
    pub(crate) policy: Policy,
    pub(crate) sets_override_policy: bool,
    /// A set's own policy can take rights away, though it cannot add any.
    pub sets_narrow_policy: bool,
    pub(crate) dry_run: bool,
    pub(crate) rolling_sync: bool,
    pub(crate) preserved: PreservedFields,
    /// In the patterns of git files, `*` stops at a slash and `**` does not.
    pub new_file_globbing: bool,
    pub(crate) submodules: bool,
    /// Git generators find folders whose names start with a dot.
    pub(crate) hidden_folders: bool,
    pub(crate) providers_enabled: bool,
    /// Why no set may generate or write anything.
    pub(crate) stop: Option<String>,
    /// Why the list of clusters may be out of date, so that no generator may use it.
    pub stale_clusters: Option<String>,
    /// Why no set may ask a Git host.
    pub(crate) providers_stop: Option<String>,
    /// The only `api` URLs that sets may name; empty for any.
    pub(crate) allowed_providers: Vec<String>,
    /// A `tokenRef` must name a Secret of the type `scm-creds`.
    pub strict_tokens: bool,
    /// A set in any other namespace is a tenant's. Without a hub, no set is.
    pub hub_namespace: Option<String>,
    pub(crate) problems: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::new(&BTreeMap::new(), &BTreeMap::new())
    }
}

impl Settings {
    pub fn new(config: &BTreeMap<String, String>, parameters: &BTreeMap<String, String>) -> Self {
        let text = |key: &str| parameters.get(&format!("{PREFIX}{key}")).map_or("", |text| text.trim());
        let list =
            |key| text(key).split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect();
        let mut problems = Vec::new();
        for key in config.keys().filter(|key| key.starts_with("swell.sets.") && *key != HOLD) {
            problems.push(format!("argocd-cm {key} is not known: {}", swell_api::suggest(key, [HOLD])));
        }
        if !text("scm.root.ca.path").is_empty() {
            problems.push(format!("argocd-cmd-params-cm {PREFIX}scm.root.ca.path is not supported"));
        }
        let policy = Policy::named(text("policy")).unwrap_or_else(|problem| {
            problems.push(format!("argocd-cmd-params-cm {PREFIX}policy: {problem} Using create-only meanwhile"));
            Policy::CREATE_ONLY
        });
        let mut switch = |key: &str, text: &str, default| match text.to_lowercase().as_str() {
            "" => default,
            text => text.parse().unwrap_or_else(|_| {
                problems.push(format!("the setting {key} must be true or false, not {text:?}"));
                default
            }),
        };
        let hold_mass_deletions = switch(HOLD, config.get(HOLD).map_or("", |text| text.trim()), true);
        const HIDDEN: &str = "reposerver.include.hidden.directories";
        let hidden_folders = switch(HIDDEN, parameters.get(HIDDEN).map_or("", |text| text.trim()), false);
        let mut flag = |key: &str, default| switch(&format!("{PREFIX}{key}"), text(key), default);
        Self {
            hold_mass_deletions,
            policy,
            sets_override_policy: flag("enable.policy.override", text("policy").is_empty()),
            sets_narrow_policy: false,
            dry_run: flag("dryrun", false),
            rolling_sync: flag("enable.progressive.syncs", true),
            preserved: PreservedFields {
                annotations: list("global.preserved.annotations"),
                labels: list("global.preserved.labels"),
            },
            new_file_globbing: flag("enable.new.git.file.globbing", false),
            submodules: flag("enable.git.submodule", true),
            hidden_folders,
            providers_enabled: flag("enable.scm.providers", true),
            stop: None,
            stale_clusters: None,
            providers_stop: None,
            allowed_providers: list("allowed.scm.providers"),
            strict_tokens: flag("enable.tokenref.strict.mode", false),
            hub_namespace: None,
            problems,
        }
    }

    /// Whether sets in this namespace are written by tenants, and not by the hub's administrators.
    pub fn is_tenants(&self, namespace: &str) -> bool {
        self.hub_namespace.as_ref().is_some_and(|hub| hub != namespace)
    }

    /// Stops all sets, or their questions to Git hosts, each for the reason given.
    pub fn stopped(self, stop: Option<String>, providers_stop: Option<String>) -> Self {
        Self { dry_run: self.dry_run || stop.is_some(), stop, providers_stop, ..self }
    }
}

//! The settings that Swell reads: for the manual, and for telling which of Argo CD's it does not.

use swell_cluster::Data;

/// The key, in which a last `*` stands for anything; the default; the meaning; and the page that tells more.
pub type Setting = (&'static str, &'static str, &'static str, &'static str);

pub const CONFIG_MAPS: [(&str, &[Setting]); 2] = [("argocd-cm", CONFIG), ("argocd-cmd-params-cm", PARAMETERS)];

#[rustfmt::skip]
const CONFIG: &[Setting] = &[
    ("accounts.*", "", "Local accounts", "access"),
    ("admin.enabled", "true", "The account `admin`", "access"),
    ("application.instanceLabelKey", "app.kubernetes.io/instance", "The tracking label", "syncing"),
    ("application.resourceTrackingMethod", "annotation", "Or `label`, or `annotation+label`", "syncing"),
    ("application.sync.impersonation.enabled", "false", "Write as the project's service accounts", "tenancy"),
    ("application.sync.impersonation.enforced", "true", "Refuse a destination that has no such account", "tenancy"),
    ("application.sync.requireOverridePrivilegeForRevisionSync", "false", "Syncing another revision needs `override`", "access"),
    ("helm.enable", "true", "Render charts", "sources"),
    ("helm.valuesFileSchemes", "https,http", "Schemes allowed in `valueFiles`", "sources"),
    ("installationID", "", "Tells this installation's objects from another's", "syncing"),
    ("jsonnet.enable", "true", "Render Jsonnet", "sources"),
    ("kustomize.buildOptions*", "", "Such as `--enable-helm`; with `.VERSION`, for that `kustomize.version`", "sources"),
    ("kustomize.enable", "true", "Render kustomizations", "sources"),
    ("kustomize.path.*", "", "The program for a `kustomize.version`", "sources"),
    ("oidc.config", "", "Single sign-on", "access"),
    ("resource.compareoptions", "", "What comparisons leave out", "drift"),
    ("resource.customizations*", "", "Health checks, actions and `ignoreDifferences` for a kind", "health"),
    ("resource.exclusions", "", "Kinds that are neither watched nor synced", "drift"),
    ("resource.ignoreResourceUpdatesEnabled", "", "Not needed: a status change costs no comparison", "drift"),
    ("resource.inclusions", "", "The only kinds that are", "drift"),
    ("resource.sensitive.mask.annotations", "", "Annotations of Secrets to mask too", "drift"),
    ("server.rbac.disableApplicationFineGrainedRBACInheritance", "true", "`update` and `delete` do not cover an Application's objects", "access"),
    ("server.rbac.rollback.enforce.enable", "false", "A rollback needs `rollback`, not `sync`", "access"),
    ("swell.applications.orderSiblings", "false", "`sync-wave` orders the Applications of one set or Helm release", "syncing"),
    ("swell.flux.defaultServiceAccount", "", "For an object with no `serviceAccountName`", "flux"),
    ("swell.flux.enabled", "false", "Run Flux's objects", "flux"),
    ("swell.flux.noCrossNamespaceRefs", "false", "Refuse references to other namespaces", "flux"),
    ("swell.health.applications", "true", "Waves wait for child Applications", "health"),
    ("swell.health.conventions", "true", "Judge custom resources that have no script", "health"),
    ("swell.mirrors", "", "URL prefixes, and where to fetch them instead", "sources"),
    ("swell.plugin.*", "", "A `plugin.yaml`", "sources"),
    ("swell.profiles.enabled", "", "Run Sveltos's profiles, or do not, whatever else is installed", "profiles"),
    ("swell.remoteInputs.outsideProject", "refuse", "`anonymous` fetches what `sourceRepos` does not list, without credentials", "sources"),
    ("swell.sets.holdMassDeletions", "true", "A set's mass deletion waits for approval", "applicationsets"),
    ("swell.sync.deadline", "", "How long an operation may take, retries included", "syncing"),
    ("swell.sync.gateUnchangedObjects", "true", "With `ApplyOutOfSyncOnly`, unchanged objects still gate later waves", "compatibility"),
    ("swell.sync.holdMassPrunes", "true", "A mass prune waits for approval", "compatibility"),
    ("swell.sync.protectSharedObjects", "true", "Leave an object that another Application still wants", "compatibility"),
    ("swell.sync.retryPassingFailures", "true", "Sync again when a passing cause clears", "compatibility"),
    ("swell.sync.selfHealRecovery", "30s", "How long in sync makes the next self-heal immediate", "syncing"),
    ("swell.sync.settleTime", "2s", "For a changed object with no `observedGeneration`", "syncing"),
    ("swell.sync.supersede", "true", "A newer commit replaces a stuck sync", "compatibility"),
    ("swell.ui.traceURL", "", "Where a trace is shown", "ui"),
    ("timeout.reconciliation", "120s", "Time between polls; `0s` turns them off", "sources"),
    ("timeout.reconciliation.jitter", "", "The most that is added to it; by default a tenth", "sources"),
    ("url", "", "The gateway's address, as users see it", "access"),
    ("users.session.duration", "24h", "How long a login lasts", "access"),
    ("webhook.maxPayloadSizeMB", "50", "The largest webhook", "webhooks"),
];

#[rustfmt::skip]
const PARAMETERS: &[Setting] = &[
    ("application.namespaces", "", "Where else Applications may live", "tenancy"),
    ("applicationsetcontroller.allowed.scm.providers", "", "The only Git hosts that sets may ask", "applicationsets"),
    ("applicationsetcontroller.dryrun", "false", "Sets write only their statuses", "applicationsets"),
    ("applicationsetcontroller.enable.new.git.file.globbing", "false", "For `files`, `*` stops at a slash, and `**` and `{a,b}` work", "applicationsets"),
    ("applicationsetcontroller.enable.policy.override", "", "A set's own policy counts; by default, if `policy` is unset", "applicationsets"),
    ("applicationsetcontroller.enable.progressive.syncs", "true", "RollingSync is honoured", "applicationsets"),
    ("applicationsetcontroller.enable.scm.providers", "true", "Sets may ask Git hosts", "applicationsets"),
    ("applicationsetcontroller.enable.tokenref.strict.mode", "false", "A `tokenRef` must name a Secret of the type `scm-creds`", "applicationsets"),
    ("applicationsetcontroller.global.preserved.annotations", "", "Preserved in every set", "applicationsets"),
    ("applicationsetcontroller.global.preserved.labels", "", "Preserved in every set", "applicationsets"),
    ("applicationsetcontroller.policy", "sync", "The policy of every set", "applicationsets"),
    ("notificationscontroller.selfservice.enabled", "false", "Namespaces may configure their own notifications", "notifications"),
];

/// Each as `ConfigMap key`. `data` is that of [`CONFIG_MAPS`].
pub fn not_honoured(data: [&Data; 2]) -> Vec<String> {
    let mut found = Vec::new();
    for ((map, settings), data) in CONFIG_MAPS.into_iter().zip(data) {
        let names = |name: &str, key: &str| name.strip_suffix('*').map_or(key == name, |start| key.starts_with(start));
        // What is empty or off asks for nothing, unless it is on by default.
        let asks =
            |key: &str, value: &str| !value.is_empty() && (value != "false") != (key == "cluster.inClusterEnabled");
        let unread = data
            .iter()
            .filter(|(key, value)| asks(key, value.trim()) && !settings.iter().any(|(name, ..)| names(name, key)));
        found.extend(unread.map(|(key, _)| format!("{map} {key}")));
    }
    found
}

//! Annotations, labels and finalizers.

pub const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";
pub const HOOK: &str = "argocd.argoproj.io/hook";
pub const HOOK_DELETE_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";
pub const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
pub const INSTALLATION_ID: &str = "argocd.argoproj.io/installation-id";
pub const IGNORE_HEALTH: &str = "argocd.argoproj.io/ignore-healthcheck";
pub const REFRESH: &str = "argocd.argoproj.io/refresh";
pub const REFRESH_TIMESTAMP: &str = "argocd.argoproj.io/refresh-timestamp";
/// On an Application, as `normal` or `hard`: asks the hydrator to look at its dry source now.
pub const HYDRATE: &str = "argocd.argoproj.io/hydrate";
/// Tells one such request from the next.
pub const HYDRATE_TIMESTAMP: &str = "argocd.argoproj.io/hydrate-timestamp";
pub const DELETION_APPROVED: &str = "argocd.argoproj.io/deletion-approved";
pub const MIGRATION_MANAGER: &str = "argocd.argoproj.io/client-side-apply-migration-manager";
/// The name, and the `app.kubernetes.io/name`, of the workload that Swell takes the place of.
pub const ARGO_CONTROLLER: &str = "argocd-application-controller";
pub const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";
pub const MANIFEST_GENERATE_PATHS: &str = "argocd.argoproj.io/manifest-generate-paths";

/// The label that says what a Secret registers: a cluster, a repository, or credentials.
pub const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";
/// Its values on the Secrets that only the hydrator may read: for one repository, and for all below a URL.
pub const WRITE_SECRET_TYPES: [&str; 2] = ["repository-write", "repo-write-creds"];

pub const HELM_HOOK: &str = "helm.sh/hook";
pub const HELM_HOOK_WEIGHT: &str = "helm.sh/hook-weight";
pub const HELM_HOOK_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
pub const HELM_RESOURCE_POLICY: &str = "helm.sh/resource-policy";

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// On a hook: the operation, attempt and phase that created it.
pub const HOOK_RUN: &str = "swell.cd/hook-run";
/// On a rendered object with no name, which is never applied: the file that it came from.
pub const ORIGIN: &str = "swell.cd/origin";
/// On an Application: those that must be Synced and Healthy first, as `NAME` or `NAMESPACE/NAME`, with commas.
pub const DEPENDS_ON: &str = "swell.cd/depends-on";
/// On an Application: who suspended its automatic sync. While it is there, its set leaves it suspended.
pub const SUSPENDED: &str = "swell.cd/suspended";
/// On an Application: how long one of its operations may take.
pub const SYNC_DEADLINE: &str = "swell.cd/sync-deadline";
/// On an Application: unless it is `false`, fields that differ between identical renders keep their live values.
pub const KEEP_UNSTABLE_FIELDS: &str = "swell.cd/keep-unstable-fields";
/// In an operation's `info`: the generated fields that get new values, as `all` or a list of `KIND/NAME[/POINTER]`.
pub const REGENERATE: &str = "swell.cd/regenerate";
/// In an operation's `info`: why it ended or waits, and which of its writes failed for a transient cause.
pub const REASONS_INFO: &str = "swell.cd/reasons";
/// In a self-heal's `info`: how often each object has been healed in a row, and when.
pub const SELF_HEALS_INFO: &str = "swell.cd/self-heals";
/// On a Secret or a ConfigMap: names the render that last changed its data.
pub const DATA_REVISION: &str = "swell.cd/data-revision";
/// On a workload: a digest of each [`DATA_REVISION`] that its Pods have been rolled for.
pub const ROLLED_FOR: &str = "swell.cd/rolled-for";
/// On an Application: fields added with `kubectl edit`, `patch` and the like are drift too.
pub const REVERT_MANUAL_EDITS: &str = "swell.cd/revert-manual-edits";

/// On an Application: it may take objects from those with a higher number. Without it, an Application neither takes nor yields.
pub const TIER: &str = "swell.cd/tier";
/// On an Application: the JSON of an [`crate::inputs::Inheritance`].
pub const INHERITS: &str = "swell.cd/inherits";
/// On an Application: a sync creates the missing namespace of each of its objects.
pub const CREATE_NAMESPACES: &str = "swell.cd/create-namespaces";
/// On an object: with the value `kstatus`, its health is judged as Flux judges it.
pub const HEALTH_RULES: &str = "swell.cd/health-rules";
/// On an Application that the generator compiled: what from, as `KIND/NAMESPACE/NAME`.
pub const COMPILED_FROM: &str = "swell.cd/compiled-from";
/// On an Application in a project with [`COMPILED`]: the account that it writes as, `NAMESPACE/NAME`.
pub const SERVICE_ACCOUNT: &str = "swell.cd/service-account";
/// The label, with the value `flux` or `profiles`, of the Applications, projects and Secrets that the generator compiles.
pub const COMPILED: &str = "swell.cd/compiled";

pub const RESOURCES_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
pub const PRE_DELETE_FINALIZER: &str = "pre-delete-finalizer.argocd.argoproj.io";
pub const POST_DELETE_FINALIZER: &str = "post-delete-finalizer.argocd.argoproj.io";
pub const HOOK_FINALIZER: &str = "argocd.argoproj.io/hook-finalizer";

/// On an Application: the reasons of its conditions, which the controller writes with them. It is not under `swell.cd/`,
/// which goes into every Intent.
pub const CONDITION_REASONS: &str = "reasons.conditions.swell.cd";

/// The notifications that have been taken care of, as Argo CD keeps them.
pub const NOTIFIED: &str = "notified.notifications.argoproj.io";
/// Those of them that are still to be delivered, sealed. It is not under `swell.cd/`, which goes into every Intent.
pub const UNSENT: &str = "unsent.notifications.swell.cd";

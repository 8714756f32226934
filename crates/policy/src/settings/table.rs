//! Every setting of Argo CD's and Swell's, and what Swell does about it. The first row that names a key counts.

use super::{
    setting::{
        Component::{Controller, Notifications, RepoServer, Server, SetController},
        Form::{Bool, List, Presence, Switch},
        Setting, Work, honoured, stops, unneeded, unsupported,
    },
    values::{not_bool, not_bytes, not_global_projects, not_highest_tls, not_lowest_tls, not_regex, not_selector},
};

pub const CONFIG_MAP: &str = "argocd-cm";
pub const PARAMETERS_MAP: &str = "argocd-cmd-params-cm";
pub const RBAC_MAP: &str = "argocd-rbac-cm";
pub const NOTIFICATIONS_MAP: &str = "argocd-notifications-cm";

/// Each ConfigMap's name, and its settings.
pub const TABLE: [(&str, &[Setting]); 4] =
    [(CONFIG_MAP, CONFIG), (PARAMETERS_MAP, PARAMETERS), (RBAC_MAP, RBAC), (NOTIFICATIONS_MAP, NOTIFICATIONS)];

#[rustfmt::skip]
const CONFIG: &[Setting] = &[
    honoured("accounts.*.enabled", "true", "The account can be used", "access").form(Bool),
    honoured("accounts.*", "", "Local accounts", "access"),
    honoured("admin.enabled", "true", "The account `admin`", "access").form(Bool),
    honoured("application.instanceLabelKey", "app.kubernetes.io/instance", "The tracking label", "syncing"),
    honoured("application.links project.links resource.links", "", "Deep links to other systems", "links"),
    honoured("application.resourceTrackingMethod", "annotation", "Or `label`, or `annotation+label`", "syncing"),
    honoured("application.sync.impersonation.enabled", "false", "Write as the project's service accounts", "tenancy"),
    honoured("application.sync.impersonation.enforced", "true", "Refuse a destination that has no such account", "tenancy"),
    honoured("application.sync.requireOverridePrivilegeForRevisionSync", "false", "Syncing another revision needs `override`", "access")
        .form(Bool).checked(not_bool, Work::ApiSyncs),
    honoured("cluster.inClusterEnabled", "true", "Applications may be sent to the hub's own cluster", "clusters"),
    honoured("commit.author.email", "argo-cd@example.com", "The author of hydrated commits", "hydrator"),
    honoured("commit.author.name", "Argo CD", "The same", "hydrator"),
    honoured("globalProjects", "", "Projects whose rules are added to those of others", "tenancy")
        .checked(not_global_projects, Work::Applications),
    honoured("helm.enable", "true", "Render charts", "sources"),
    honoured("helm.valuesFileSchemes", "https,http", "Schemes allowed in `valueFiles`", "sources"),
    honoured("installationID", "", "Tells this installation's objects from another's", "syncing"),
    honoured("jsonnet.enable", "true", "Render Jsonnet", "sources"),
    honoured("kustomize.buildOptions*", "", "Such as `--enable-helm`; with `.VERSION`, for that `kustomize.version`", "sources"),
    honoured("kustomize.enable", "true", "Render kustomizations", "sources"),
    honoured("kustomize.path.*", "", "The program for a `kustomize.version`", "sources"),
    honoured("kustomize.version.*", "", "The same", "sources"),
    honoured("oidc.config", "", "Single sign-on", "access"),
    honoured("passwordPattern", "", "A regular expression that a new password must match", "access")
        .checked(not_regex, Work::PasswordChanges),
    honoured("resource.compareoptions", "", "What comparisons leave out", "drift"),
    honoured("resource.customizations*", "", "Health checks, actions, `ignoreDifferences` and `knownTypeFields` for a kind", "health"),
    honoured("resource.excludeEventLabelKeys", "", "Globs of the labels that are never copied to Events", "monitoring"),
    honoured("resource.includeEventLabelKeys", "", "Globs of the labels that Events get from their Application and its project", "monitoring"),
    honoured("resource.exclusions", "", "Kinds that are neither watched nor synced", "drift"),
    honoured("resource.inclusions", "", "The only kinds that are", "drift"),
    honoured("resource.sensitive.mask.annotations", "", "Annotations of Secrets to mask too", "drift"),
    honoured("server.rbac.disableApplicationFineGrainedRBACInheritance", "true", "`update` and `delete` do not cover an Application's objects", "access").form(Bool),
    honoured("server.rbac.rollback.enforce.enable", "false", "A rollback needs `rollback`, not `sync`", "access").form(Bool),
    honoured("statusbadge.enabled", "false", "Anyone may fetch an Application's badge", "links").form(Switch),
    honoured("statusbadge.url", "", "The gateway's address in badges' links, if it is not `url`", "links"),
    honoured("sourceHydrator.commitMessageTemplate", "", "The message of a hydrated commit", "hydrator"),
    honoured("sourceHydrator.readmeMessageTemplate", "", "The README beside hydrated manifests", "hydrator"),
    honoured("swell.applications.orderSiblings", "false", "`sync-wave` orders the Applications of one set or Helm release", "syncing"),
    honoured("swell.flux.defaultServiceAccount", "", "For an object with no `serviceAccountName`", "flux"),
    honoured("swell.flux.enabled", "false", "Run Flux's objects", "flux"),
    honoured("swell.flux.noCrossNamespaceRefs", "false", "Refuse references to other namespaces", "flux"),
    honoured("swell.health.applications", "true", "Waves wait for child Applications", "health"),
    honoured("swell.health.conventions", "true", "Judge custom resources that have no script", "health"),
    honoured("swell.mirrors", "", "URL prefixes, and where to fetch them instead", "sources"),
    honoured("swell.plugin.*", "", "A `plugin.yaml`", "sources"),
    honoured("swell.profiles.enabled", "", "Run Sveltos's profiles, or do not, whatever else is installed", "profiles"),
    honoured("swell.remoteInputs.outsideProject", "refuse", "`anonymous` fetches what `sourceRepos` does not list, without credentials", "sources"),
    honoured("swell.sets.holdMassDeletions", "true", "A set's mass deletion waits for approval", "applicationsets"),
    honoured("swell.switch.gradual", "false", "Run only what `swell switch` has moved from Argo CD", "switching"),
    honoured("swell.sync.deadline", "", "How long an operation may take, retries included", "syncing"),
    honoured("swell.sync.gateUnchangedObjects", "true", "With `ApplyOutOfSyncOnly`, unchanged objects still gate later waves", "compatibility"),
    honoured("swell.sync.holdMassPrunes", "true", "A mass prune waits for approval", "compatibility"),
    honoured("swell.sync.protectSharedObjects", "true", "Leave an object that another Application still wants", "compatibility"),
    honoured("swell.sync.retryPassingFailures", "true", "Sync again when a passing cause clears", "compatibility"),
    honoured("swell.sync.selfHealRecovery", "30s", "How long in sync makes the next self-heal immediate", "syncing"),
    honoured("swell.sync.settleTime", "2s", "For a changed object with no `observedGeneration`", "syncing"),
    honoured("swell.sync.supersede", "true", "A newer commit replaces a stuck sync", "compatibility"),
    honoured("swell.ui.traceURL", "", "Where a trace is shown", "ui"),
    honoured("timeout.hard.reconciliation", "0s", "Unless 0, the longest that a plugin's render lasts", "sources")
        .on(Controller, "app-hard-resync", "ARGOCD_HARD_RECONCILIATION_TIMEOUT"),
    honoured("timeout.reconciliation", "120s", "Time between polls; `0s` turns them off", "sources")
        .on(Controller, "app-resync", "ARGOCD_RECONCILIATION_TIMEOUT"),
    honoured("timeout.reconciliation.jitter", "", "The most that is added to it; by default a tenth", "sources")
        .on(Controller, "app-resync-jitter", "ARGOCD_RECONCILIATION_JITTER"),
    honoured("url", "", "The gateway's address, as users see it", "access"),
    honoured("users.anonymous.enabled", "false", "A caller without a valid token has the role of `policy.default`", "access").form(Switch),
    honoured("users.session.duration", "24h", "How long a login lasts", "access"),
    honoured("webhook.maxPayloadSizeMB", "50", "The largest webhook", "webhooks"),

    unsupported("additionalUrls", "", "Single sign-on returns to `url` only"),
    unsupported("application.allowedNodeLabels resource.customLabels", "", "Labels in the UI"),
    unsupported("dex.*", "", "Run Dex by itself, and name it in `oidc.config`"),
    unsupported("exec.enabled", "false", "The terminal"),
    unsupported("extension.config*", "", "Proxy extensions"),
    unsupported("ga.* help.* ui.*", "", "Argo CD's UI"),
    unsupported("oidc.tls.insecure.skip.verify", "false", "Give `rootCA` in `oidc.config`"),
    unsupported("resource.respectRBAC", "", "A kind that cannot be listed is an error"),

    unneeded("exec.shells", "It narrows a feature that Swell lacks"),
    unneeded("resource.ignoreResourceUpdatesEnabled", "A status change costs no comparison"),
    unneeded("server.maxPodLogsToRender", "It spares Argo CD's UI. Swell shows the logs of up to 10 Pods at once"),
    unneeded("webhook.refresh.*", "A push is looked at once, however many Applications it concerns"),
];

#[rustfmt::skip]
const PARAMETERS: &[Setting] = &[
    honoured("application.namespaces", "", "Where else Applications may live", "tenancy")
        .form(List(",")).on(Controller, "application-namespaces", "ARGOCD_APPLICATION_NAMESPACES"),
    honoured("applicationsetcontroller.allowed.scm.providers", "", "The only Git hosts that sets may ask", "applicationsets")
        .form(List(",")).on(SetController, "allowed-scm-providers", "ARGOCD_APPLICATIONSET_CONTROLLER_ALLOWED_SCM_PROVIDERS"),
    honoured("applicationsetcontroller.dryrun", "false", "Sets write only their statuses", "applicationsets")
        .form(Bool).checked(not_bool, Work::Sets).on(SetController, "dry-run", "ARGOCD_APPLICATIONSET_CONTROLLER_DRY_RUN"),
    honoured("applicationsetcontroller.enable.git.submodule", "true", "Git generators look into submodules", "applicationsets")
        .form(Switch).on(SetController, "", "ARGOCD_GIT_MODULES_ENABLED"),
    honoured("applicationsetcontroller.enable.new.git.file.globbing", "false", "For `files`, `*` stops at a slash, and `**` and `{a,b}` work", "applicationsets")
        .form(Switch).on(SetController, "enable-new-git-file-globbing", "ARGOCD_APPLICATIONSET_CONTROLLER_ENABLE_NEW_GIT_FILE_GLOBBING"),
    honoured("applicationsetcontroller.enable.policy.override", "", "A set's own policy counts; by default, if `policy` is unset", "applicationsets")
        .form(Switch).on(SetController, "enable-policy-override", "ARGOCD_APPLICATIONSET_CONTROLLER_ENABLE_POLICY_OVERRIDE"),
    honoured("applicationsetcontroller.enable.progressive.syncs", "true", "RollingSync is honoured", "applicationsets")
        .form(Switch).on(SetController, "enable-progressive-syncs", "ARGOCD_APPLICATIONSET_CONTROLLER_ENABLE_PROGRESSIVE_SYNCS"),
    honoured("applicationsetcontroller.enable.scm.providers", "true", "Sets may ask Git hosts", "applicationsets")
        .form(Bool).checked(not_bool, Work::GitHosts).on(SetController, "enable-scm-providers", "ARGOCD_APPLICATIONSET_CONTROLLER_ENABLE_SCM_PROVIDERS"),
    honoured("applicationsetcontroller.enable.tokenref.strict.mode", "false", "A `tokenRef` must name a Secret of the type `scm-creds`", "applicationsets")
        .form(Bool).checked(not_bool, Work::GitHosts).on(SetController, "token-ref-strict-mode", "ARGOCD_APPLICATIONSET_CONTROLLER_TOKENREF_STRICT_MODE"),
    honoured("applicationsetcontroller.global.preserved.annotations", "", "Preserved in every set", "applicationsets")
        .form(List(",")).on(SetController, "preserved-annotations", "ARGOCD_APPLICATIONSET_CONTROLLER_GLOBAL_PRESERVED_ANNOTATIONS"),
    honoured("applicationsetcontroller.global.preserved.labels", "", "Preserved in every set", "applicationsets")
        .form(List(",")).on(SetController, "preserved-labels", "ARGOCD_APPLICATIONSET_CONTROLLER_GLOBAL_PRESERVED_LABELS"),
    honoured("applicationsetcontroller.namespaces", "", "Where else ApplicationSets may live", "applicationsets")
        .form(List(",")).on(SetController, "applicationset-namespaces", "ARGOCD_APPLICATIONSET_CONTROLLER_NAMESPACES"),
    honoured("applicationsetcontroller.policy", "sync", "The policy of every set", "applicationsets")
        .on(SetController, "policy", "ARGOCD_APPLICATIONSET_CONTROLLER_POLICY"),
    honoured("controller.events", "all", "The reasons of the Events that are made for Applications, or `none`", "monitoring")
        .form(List(",")).on(Controller, "enable-k8s-event", "ARGOCD_ENABLE_K8S_EVENT"),
    honoured("controller.self.heal.backoff.cap.seconds", "300", "The longest pause between self-heals", "syncing")
        .on(Controller, "self-heal-backoff-cap-seconds", "ARGOCD_APPLICATION_CONTROLLER_SELF_HEAL_BACKOFF_CAP_SECONDS"),
    honoured("controller.self.heal.backoff.factor", "3", "By how much each pause grows", "syncing")
        .on(Controller, "self-heal-backoff-factor", "ARGOCD_APPLICATION_CONTROLLER_SELF_HEAL_BACKOFF_FACTOR"),
    honoured("controller.self.heal.backoff.timeout.seconds", "2", "The first pause", "syncing")
        .on(Controller, "self-heal-backoff-timeout-seconds", "ARGOCD_APPLICATION_CONTROLLER_SELF_HEAL_BACKOFF_TIMEOUT_SECONDS"),
    honoured("controller.self.heal.timeout.seconds", "0", "A fixed time from the last sync to a self-heal, instead of those pauses", "syncing")
        .on(Controller, "self-heal-timeout-seconds", "ARGOCD_APPLICATION_CONTROLLER_SELF_HEAL_TIMEOUT_SECONDS"),
    honoured("controller.sync.timeout.seconds", "0", "The default of `swell.sync.deadline`", "syncing")
        .on(Controller, "sync-timeout", "ARGOCD_APPLICATION_CONTROLLER_SYNC_TIMEOUT"),
    honoured("controller.sync.wave.delay.seconds", "0", "The least time from a wave's writes to the next wave", "syncing")
        .on(Controller, "", "ARGOCD_SYNC_WAVE_DELAY"),
    honoured("hydrator.enabled", "false", "Commit what `spec.sourceHydrator` renders to", "hydrator")
        .form(Switch).on(Controller, "hydrator-enabled", "ARGOCD_HYDRATOR_ENABLED"),
    honoured("notificationscontroller.app.label.selector", "", "The only Applications that people are told about", "notifications")
        .checked(not_selector, Work::Notifications).on(Notifications, "app-label-selector", ""),
    honoured("notificationscontroller.selfservice.enabled", "false", "Other namespaces may have notification settings of their own", "notifications")
        .form(Switch).on(Notifications, "self-service-notification-enabled", "ARGOCD_NOTIFICATION_CONTROLLER_SELF_SERVICE_NOTIFICATION_ENABLED"),
    honoured("reposerver.default.cache.expiration", "24h", "Stands in for a `reposerver.repo.cache.expiration` of 0", "sources")
        .on(RepoServer, "default-cache-expiration", "ARGOCD_DEFAULT_CACHE_EXPIRATION"),
    honoured("reposerver.disable.helm.manifest.max.extracted.size", "false", "Lifts that limit", "sources")
        .form(Switch).on(RepoServer, "disable-helm-manifest-max-extracted-size", "ARGOCD_REPO_SERVER_DISABLE_HELM_MANIFEST_MAX_EXTRACTED_SIZE"),
    honoured("reposerver.disable.oci.manifest.max.extracted.size", "false", "Lifts that limit", "sources")
        .form(Switch).on(RepoServer, "disable-oci-manifest-max-extracted-size", "ARGOCD_REPO_SERVER_DISABLE_OCI_MANIFEST_MAX_EXTRACTED_SIZE"),
    honoured("reposerver.enable.git.submodule", "true", "With `false`, a submodule is an empty folder", "sources")
        .form(Switch).on(RepoServer, "", "ARGOCD_GIT_MODULES_ENABLED"),
    honoured("reposerver.helm.manifest.max.extracted.size", "", "The largest chart, unpacked", "sources")
        .checked(not_bytes, Work::Renders).on(RepoServer, "helm-manifest-max-extracted-size", "ARGOCD_REPO_SERVER_HELM_MANIFEST_MAX_EXTRACTED_SIZE"),
    honoured("reposerver.include.hidden.directories", "false", "Git generators find folders whose names start with a dot", "applicationsets")
        .form(Switch).on(RepoServer, "include-hidden-directories", "ARGOCD_REPO_SERVER_INCLUDE_HIDDEN_DIRECTORIES"),
    honoured("reposerver.max.combined.directory.manifests.size", "", "The most that a folder's manifests may weigh, Jsonnet aside", "sources")
        .checked(not_bytes, Work::Renders).on(RepoServer, "max-combined-directory-manifests-size", "ARGOCD_REPO_SERVER_MAX_COMBINED_DIRECTORY_MANIFESTS_SIZE"),
    honoured("reposerver.oci.layer.media.types", "", "The only types that an OCI source's layer may have", "sources")
        .form(List(",")).on(RepoServer, "oci-layer-media-types", "ARGOCD_REPO_SERVER_OCI_LAYER_MEDIA_TYPES"),
    honoured("reposerver.oci.manifest.max.extracted.size", "", "The largest OCI source, unpacked", "sources")
        .checked(not_bytes, Work::Renders).on(RepoServer, "oci-manifest-max-extracted-size", "ARGOCD_REPO_SERVER_OCI_MANIFEST_MAX_EXTRACTED_SIZE"),
    honoured("reposerver.plugin.tar.exclusions", "", "Paths that plugins do not get, as globs between semicolons", "sources")
        .form(List(";")).on(RepoServer, "plugin-tar-exclude", "ARGOCD_REPO_SERVER_PLUGIN_TAR_EXCLUSIONS"),
    honoured("reposerver.repo.cache.expiration", "24h", "How long a plugin's render lasts", "sources")
        .on(RepoServer, "repo-cache-expiration", "ARGOCD_REPO_CACHE_EXPIRATION"),
    honoured("server.events", "all", "The reasons of the Events that are made for calls of the API, or `none`", "monitoring")
        .form(List(",")).on(Server, "enable-k8s-event", "ARGOCD_ENABLE_K8S_EVENT"),
    honoured("server.basehref", "/", "The path at which browsers see the gateway, behind a proxy that takes it off", "access")
        .on(Server, "basehref", "ARGOCD_SERVER_BASEHREF"),
    honoured("server.login.failure.window.seconds", "300", "How long an account stays locked; with 0, until its password changes", "access")
        .on(Server, "", "ARGOCD_SESSION_FAILURE_WINDOW_SECONDS"),
    honoured("server.login.max.failures", "5", "Failures in a row that lock an account", "access")
        .on(Server, "", "ARGOCD_SESSION_FAILURE_MAX_FAIL_COUNT"),
    honoured("server.rootpath", "", "The path below which the gateway serves, behind a proxy that leaves it on", "access")
        .on(Server, "rootpath", "ARGOCD_SERVER_ROOTPATH"),
    honoured("server.sync.replace.allowed", "true", "A sync through the API may have `Replace=true`", "access")
        .form(Bool).checked(not_bool, Work::ApiSyncs).on(Server, "sync-with-replace-allowed", "ARGOCD_SYNC_WITH_REPLACE_ALLOWED"),
    honoured("server.tls.ciphers", "", "The only suites of TLS 1.2, between colons", "access")
        .on(Server, "tlsciphers", "ARGOCD_TLS_CIPHERS"),
    honoured("server.tls.maxversion", "1.3", "The highest version on the gateway's TLS port", "access")
        .checked(not_highest_tls, Work::Tls).on(Server, "tlsmaxversion", "ARGOCD_TLS_MAX_VERSION"),
    honoured("server.tls.minversion", "1.2", "The lowest", "access")
        .checked(not_lowest_tls, Work::Tls).on(Server, "tlsminversion", "ARGOCD_TLS_MIN_VERSION"),

    stops("applicationsetcontroller.scm.proxy.url", "", Work::GitHosts, "Swell has no proxy for Git hosts alone")
        .form(Presence).on(SetController, "scm-proxy-url", "ARGOCD_APPLICATIONSET_CONTROLLER_SCM_PROXY_URL"),
    stops("notificationscontroller.config.map.name", "argocd-notifications-cm", Work::Notifications, "Swell reads only `argocd-notifications-cm`")
        .on(Notifications, "config-map-name", ""),
    stops("notificationscontroller.secret.name", "argocd-notifications-secret", Work::Notifications, "Swell reads only `argocd-notifications-secret`")
        .on(Notifications, "secret-name", ""),

    unsupported("applicationsetcontroller.scm.root.ca.path", "", "Use `caRef`")
        .on(SetController, "scm-root-ca-path", "ARGOCD_APPLICATIONSET_CONTROLLER_SCM_ROOT_CA_PATH"),
    unsupported("reposerver.allow.oob.symlinks", "false", "No link may leave its repository")
        .form(Switch).on(RepoServer, "allow-oob-symlinks", "ARGOCD_REPO_SERVER_ALLOW_OUT_OF_BOUNDS_SYMLINKS"),
    unsupported("server.disable.auth", "false", "Use `users.anonymous.enabled`, with `policy.default`")
        .form(Switch).on(Server, "disable-auth", "ARGOCD_SERVER_DISABLE_AUTH"),
    unsupported("server.enable.proxy.extension", "false", "Proxy extensions")
        .form(Switch).on(Server, "enable-proxy-extension", "ARGOCD_SERVER_ENABLE_PROXY_EXTENSION"),

    unneeded("*.listen.address server.insecure server.enable.gzip server.staticassets server.http.* *.profile.enabled", "Swell's own flags set its ports"),
    unneeded("server.api.content.types server.content.security.policy server.x.frame.options", "A change made with a cookie must be JSON, and no page may be framed"),
    unneeded("*.log.format *.log.level log.* otlp.* *.debug controller.metrics.* *.metrics", "Swell's own flags and variables set its logs, metrics and traces"),
    unneeded("redis.* repo.server commit.server commitserver.* dexserver.* server.dex.* controller.repo.* server.repo.* applicationsetcontroller.repo.* notificationscontroller.repo.* reposerver.tls.* reposerver.disable.tls reposerver.client.* reposerver.grpc.* *.service.config", "They connect Argo CD's parts"),
    unneeded("*.processors *.processors.count *.parallelism.limit *.reconciliations.max *.workers controller.sharding.* *.leader.election", "Swell shares its work out by itself"),
    unneeded("controller.k8s* server.k8s* applicationsetcontroller.k8s* controller.cluster.cache.* *.cache.expiration *.cache.size *.cache.lock.timeout", "They tune Argo CD's clients and caches"),
    unneeded("controller.diff.server.side controller.resource.health.persist", "Swell always does both"),
    unneeded("controller.self.heal.backoff.cooldown.seconds", "It has no effect in Argo CD either"),
    unneeded("controller.ignore.normalizer.jq.timeout reposerver.git.request.timeout reposerver.streamed.* applicationsetcontroller.status.max.resources.count --helm-registry-max-index-size ARGOCD_EXEC_TIMEOUT ARGOCD_MAX_CONCURRENT_LOGIN_REQUESTS_COUNT", "They protect Argo CD's processes, and Swell has limits of its own"),
    unneeded("applicationsetcontroller.requeue.after reposerver.enable.builtin.git.config reposerver.helm.user.agent reposerver.plugin.use.manifest.generate.paths", "They tune how Argo CD fetches and passes files"),
];

#[rustfmt::skip]
const RBAC: &[Setting] = &[
    honoured("policy.csv", "", "Roles and their holders. If a line cannot be read, only the built-in roles apply", "access"),
    honoured("policy.*.csv", "", "More of the same", "access"),
    honoured("policy.default", "", "The role of everyone who has logged in, and of anonymous callers", "access"),
    honoured("policy.matchMode", "glob", "Or `regex`", "access"),
    honoured("scopes", "[groups]", "The claims that hold a user's groups", "access"),
];

#[rustfmt::skip]
const NOTIFICATIONS: &[Setting] = &[
    honoured("context", "", "Values for templates", "notifications"),
    honoured("defaultTriggers*", "", "For a subscription that names none", "notifications"),
    honoured("service.*", "", "Where messages go", "notifications"),
    honoured("subscriptions", "", "For all Applications, or those that a selector matches", "notifications"),
    honoured("swell.appendDiagnosis", "true", "A message says why its Application is stuck", "notifications"),
    honoured("template.*", "", "What a message says", "notifications"),
    honoured("trigger.*", "", "When it is sent", "notifications"),
];

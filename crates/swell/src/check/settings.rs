//! Which of Argo CD's settings Swell reads.

use swell_cluster::Data;

/// A name that ends in a dot stands for all that begin with it. Some only spare Argo CD work that Swell never does.
const CONFIG: &[&str] = &[
    "accounts.",
    "admin.enabled",
    "application.instanceLabelKey",
    "application.resourceTrackingMethod",
    "application.sync.",
    "helm.enable",
    "helm.valuesFileSchemes",
    "installationID",
    "jsonnet.enable",
    "kustomize.",
    "oidc.config",
    "resource.compareoptions",
    "resource.customizations",
    "resource.customizations.",
    "resource.exclusions",
    "resource.ignoreResourceUpdatesEnabled",
    "resource.inclusions",
    "resource.sensitive.mask.annotations",
    "server.rbac.disableApplicationFineGrainedRBACInheritance",
    "server.rbac.rollback.enforce.enable",
    "swell.",
    "timeout.reconciliation",
    "timeout.reconciliation.jitter",
    "url",
    "users.session.duration",
    "webhook.maxPayloadSizeMB",
];

const PARAMETERS: &[&str] = &[
    "application.namespaces",
    "applicationsetcontroller.allowed.scm.providers",
    "applicationsetcontroller.dryrun",
    "applicationsetcontroller.enable.new.git.file.globbing",
    "applicationsetcontroller.enable.policy.override",
    "applicationsetcontroller.enable.progressive.syncs",
    "applicationsetcontroller.enable.scm.providers",
    "applicationsetcontroller.enable.tokenref.strict.mode",
    "applicationsetcontroller.global.preserved.",
    "applicationsetcontroller.policy",
    "notificationscontroller.selfservice.enabled",
];

/// Each as `ConfigMap key`. A setting that is empty or off asks for nothing.
pub fn not_honoured(config: &Data, parameters: &Data) -> Vec<String> {
    let mut found = Vec::new();
    for (map, data, read) in [("argocd-cm", config, CONFIG), ("argocd-cmd-params-cm", parameters, PARAMETERS)] {
        let is_read =
            |key: &str| read.iter().any(|name| key == *name || (name.ends_with('.') && key.starts_with(name)));
        let unread = data.iter().filter(|(key, value)| !is_read(key) && !matches!(value.trim(), "" | "false"));
        found.extend(unread.map(|(key, _)| format!("{map} {key}")));
    }
    // This one takes something away when it is off.
    if config.get("cluster.inClusterEnabled").is_some_and(|value| value.trim() == "false") {
        found.push("argocd-cm cluster.inClusterEnabled".into());
    }
    found
}

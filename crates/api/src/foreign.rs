//! The kinds of Flux, Sveltos and Cluster API that Swell reads, and CRDs for hubs that lack the originals.

use serde_json::{Value, json};

use crate::OWN_CRD_LABEL;

/// Names a Kubernetes kind, with what is needed to build its URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    pub group: &'static str,
    /// The one that Swell serves. Objects are read in the version that the hub prefers.
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

const fn kind(group: &'static str, version: &'static str, kind: &'static str, plural: &'static str) -> Kind {
    Kind { group, version, kind, plural }
}

const SOURCE: &str = "source.toolkit.fluxcd.io";
pub const GIT_REPOSITORY: Kind = kind(SOURCE, "v1", "GitRepository", "gitrepositories");
pub const OCI_REPOSITORY: Kind = kind(SOURCE, "v1", "OCIRepository", "ocirepositories");
pub const HELM_REPOSITORY: Kind = kind(SOURCE, "v1", "HelmRepository", "helmrepositories");
pub const HELM_CHART: Kind = kind(SOURCE, "v1", "HelmChart", "helmcharts");
pub const BUCKET: Kind = kind(SOURCE, "v1", "Bucket", "buckets");
pub const KUSTOMIZATION: Kind = kind("kustomize.toolkit.fluxcd.io", "v1", "Kustomization", "kustomizations");
pub const HELM_RELEASE: Kind = kind("helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases");
/// Those that Swell can run.
pub const FLUX: [Kind; 7] =
    [GIT_REPOSITORY, OCI_REPOSITORY, HELM_REPOSITORY, HELM_CHART, BUCKET, KUSTOMIZATION, HELM_RELEASE];

pub const EXTERNAL_ARTIFACT: Kind = kind(SOURCE, "v1", "ExternalArtifact", "externalartifacts");
pub const ALERT: Kind = kind("notification.toolkit.fluxcd.io", "v1beta3", "Alert", "alerts");
pub const FLUX_INSTANCE: Kind = kind("fluxcd.controlplane.io", "v1", "FluxInstance", "fluxinstances");

const CONFIG: &str = "config.projectsveltos.io";
const LIB: &str = "lib.projectsveltos.io";
pub const CLUSTER_PROFILE: Kind = kind(CONFIG, "v1beta1", "ClusterProfile", "clusterprofiles");
pub const PROFILE: Kind = kind(CONFIG, "v1beta1", "Profile", "profiles");
pub const CLUSTER_SUMMARY: Kind = kind(CONFIG, "v1beta1", "ClusterSummary", "clustersummaries");
pub const CLUSTER_REPORT: Kind = kind(CONFIG, "v1beta1", "ClusterReport", "clusterreports");
pub const SVELTOS_CLUSTER: Kind = kind(LIB, "v1beta1", "SveltosCluster", "sveltosclusters");
pub const EVENT_SOURCE: Kind = kind(LIB, "v1beta1", "EventSource", "eventsources");
pub const EVENT_TRIGGER: Kind = kind(LIB, "v1beta1", "EventTrigger", "eventtriggers");
pub const SVELTOS: [Kind; 7] =
    [CLUSTER_PROFILE, PROFILE, CLUSTER_SUMMARY, CLUSTER_REPORT, SVELTOS_CLUSTER, EVENT_SOURCE, EVENT_TRIGGER];

pub const CAPI_CLUSTER: Kind = kind("cluster.x-k8s.io", "v1beta2", "Cluster", "clusters");

impl Kind {
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    pub fn is_namespaced(&self) -> bool {
        ![CLUSTER_PROFILE, EVENT_SOURCE, EVENT_TRIGGER].contains(self)
    }

    /// It stores every field, so that one which Swell does not honour is refused by name and not dropped.
    pub fn crd(&self) -> Value {
        let column = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
        let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
        let (short_names, mut columns): (&[&str], _) = match *self {
            KUSTOMIZATION => (&["ks"], vec![]),
            HELM_RELEASE => (&["hr"], vec![]),
            GIT_REPOSITORY => (&["gitrepo"], vec![column("URL", ".spec.url")]),
            OCI_REPOSITORY => (&["ocirepo"], vec![column("URL", ".spec.url")]),
            HELM_REPOSITORY => (&["helmrepo"], vec![column("URL", ".spec.url")]),
            SVELTOS_CLUSTER => (&[], vec![column("Ready", ".status.ready"), column("Version", ".status.version")]),
            CLUSTER_SUMMARY => (&[], vec![column("Status", ".status.featureSummaries[*].status")]),
            _ => (&[], vec![]),
        };
        if FLUX.contains(self) {
            columns.extend([column("Ready", &ready("status")), column("Status", &ready("message"))]);
        }
        columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let mut status = open.clone();
        if FLUX.contains(self) {
            // Without it, a new object would pass for reconciled with kstatus.
            status["properties"] = json!({"observedGeneration": {"type": "integer"}});
            status["default"] = json!({"observedGeneration": -1});
        }
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{}.{}", self.plural, self.group), "labels": {OWN_CRD_LABEL.0: OWN_CRD_LABEL.1}},
            "spec": {
                "group": self.group,
                "scope": if self.is_namespaced() { "Namespaced" } else { "Cluster" },
                "names": {"kind": self.kind, "listKind": format!("{}List", self.kind), "singular": self.kind.to_lowercase(), "plural": self.plural, "shortNames": short_names},
                "versions": [{
                    "name": self.version,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": open, "status": status}}},
                }],
            },
        })
    }
}

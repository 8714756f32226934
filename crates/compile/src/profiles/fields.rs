//! The fields of Sveltos's objects.

use crate::fields::{Fields, IGNORED_PATHS, PATCHES, SELECTOR, Shape, Shape::*};

const NO_CEL: Shape = Unhonoured("Swell evaluates no CEL; write it in Lua");
const NOT_HELM: Shape = Unhonoured("Swell applies a chart's manifests itself; remove it");
const NO_SETS: Shape = Unhonoured("choose the clusters by selector or by reference");

const NO_TIERS: Shape = Fixed(100, "give each object once, or use two profiles");
const NO_URLS: Shape = Unhonoured("use a ConfigMap, a Secret or a Flux source");

const REFERENCE: Shape = Map(&[("name", Name), ("apiVersion kind namespace uid resourceVersion fieldPath", Text)]);
const WHERE: Shape = OneOf(&["Remote", "Local"]);
const HOLDER: Shape = Required(&OneOf(&["ConfigMap", "Secret"]));
const CONTENT: Shape = Required(&OneOf(&["ConfigMap", "Secret", "GitRepository", "OCIRepository", "Bucket"]));
const VALUES_FROM: Shape = List(&Map(&[("kind", HOLDER), ("name", Name), ("namespace", Text), ("optional", Flag)]));
const LABEL_FILTERS: Shape = List(&Map(&[
    ("key", Name),
    ("operation", Required(&OneOf(&["Equal", "Different", "Has", "DoesNotHave"]))),
    ("value", Text),
]));
const CHECKS: Shape = List(&Map(&[
    ("name kind", Name),
    ("featureID", Required(&OneOf(&["Resources", "Helm", "Kustomize"]))),
    ("group version namespace script", Text),
    ("labelFilters", LABEL_FILTERS),
    ("evaluateCEL", NO_CEL),
    ("jobCheck metricQueries metricSource", Unhonoured("check an object with a script instead")),
]));
const HELM_OPTIONS: Shape = Map(&[
    ("skipCRDs skipSchemaValidation wait waitForJobs disableHooks disableOpenAPIValidation", Flag),
    ("dependencyUpdate enableClientCache", Flag),
    ("timeout", Duration),
    ("atomic labels description passCredentialsAll runTests postRenderStrategy", NOT_HELM),
    (
        "installOptions",
        Map(&[
            ("createNamespace replace takeOwnership", Flag),
            ("disableHooks", NOT_HELM),
            (
                "recoverAfterConsecutiveFailures",
                Fixed(5, "a failed install leaves no release to recover from; remove it"),
            ),
        ]),
    ),
    (
        "upgradeOptions",
        Map(&[
            ("maxHistory", Number),
            ("resetValues cleanupOnFail upgradeCRDs takeOwnership", Flag),
            ("reuseValues resetThenReuseValues recreate force subNotes disableHooks", NOT_HELM),
        ]),
    ),
    (
        "uninstallOptions",
        Map(&[("deletionPropagation", OneOf(&["background"])), ("keepHistory disableHooks", NOT_HELM)]),
    ),
]);

/// What is deployed, and how.
pub const ADD_ONS: Fields = &[
    ("syncMode", OneOf(&["OneTime", "Continuous", "ContinuousWithDriftDetection", "DryRun"])),
    ("stopMatchingBehavior", OneOf(&["WithdrawPolicies", "LeavePolicies"])),
    ("tier", Number),
    ("maxUpdate", Any),
    ("continueOnConflict continueOnError reloader", Flag),
    ("dependsOn", List(&Name)),
    (
        "templateResourceRefs",
        List(&Map(&[
            ("resource", Required(&REFERENCE)),
            ("identifier", Name),
            ("optional ignoreStatusChanges", Flag),
            ("watchFields", List(&Text)),
        ])),
    ),
    (
        "policyRefs",
        List(&Map(&[
            ("kind", CONTENT),
            ("name", Name),
            ("namespace path", Text),
            ("deploymentType", WHERE),
            ("tier", NO_TIERS),
            ("remoteURL", NO_URLS),
            ("force", Unhonoured("annotate the objects with argocd.argoproj.io/sync-options: Force=true")),
            ("skipNamespaceCreation", Unhonoured("Swell creates only namespaces that are missing; remove it")),
            ("optional", Flag),
        ])),
    ),
    (
        "helmCharts",
        List(&Map(&[
            ("repositoryURL releaseName releaseNamespace", Name),
            ("repositoryName chartName chartVersion values", Text),
            ("valuesFrom", VALUES_FROM),
            ("helmChartAction", OneOf(&["Install", "Uninstall"])),
            ("options", HELM_OPTIONS),
            ("provenanceVerification signatureVerification", Unhonoured("Swell verifies no signatures")),
            (
                "registryCredentialsConfig",
                Map(&[
                    ("credentials ca", Map(&[("name", Name), ("namespace", Text)])),
                    ("key", Text),
                    ("insecureSkipTLSVerify plainHTTP", Flag),
                ]),
            ),
        ])),
    ),
    (
        "kustomizationRefs",
        List(&Map(&[
            ("kind", CONTENT),
            ("name", Name),
            ("namespace path targetNamespace", Text),
            ("components", List(&Text)),
            ("deploymentType", WHERE),
            ("tier", NO_TIERS),
            ("remoteURL", NO_URLS),
            ("force", Unhonoured("annotate the objects with kustomize.toolkit.fluxcd.io/force: enabled")),
            ("skipNamespaceCreation", Unhonoured("Swell creates only namespaces that are missing; remove it")),
            ("optional", Flag),
            ("values", TextMap),
            ("valuesFrom", VALUES_FROM),
        ])),
    ),
    ("validateHealths preDeployChecks", CHECKS),
    ("preDeleteChecks postDeleteChecks", Unhonoured("use a PreDelete or PostDelete hook among the manifests")),
    ("maxConsecutiveFailures", Unhonoured("Swell retries with a growing delay; remove it")),
    ("patches", PATCHES),
    ("patchesFrom", VALUES_FROM),
    ("driftExclusions", IGNORED_PATHS),
    ("extraLabels extraAnnotations", TextMap),
];

pub const TARGETS: Fields = &[("clusterSelector", SELECTOR), ("clusterRefs", List(&REFERENCE)), ("setRefs", NO_SETS)];

pub const TRIGGER: Fields = &[
    ("sourceClusterSelector destinationClusterSelector", SELECTOR),
    ("destinationCluster", REFERENCE),
    ("eventSourceName", Name),
    ("oneForEvent", Flag),
    ("clusterSetRefs", NO_SETS),
    ("configMapGenerator secretGenerator", Unhonoured("instantiate the ConfigMap or Secret through policyRefs")),
    ("profileNameFormat", Unhonoured("Swell names the profiles; remove it")),
    ("cloudEventAction", OneOf(&["Create"])),
];

pub const EVENT_SOURCE: Fields = &[
    ("collectResources", Flag),
    (
        "resourceSelectors",
        List(&Map(&[
            ("kind", Name),
            ("group version namespace name evaluate", Text),
            ("labelFilters", LABEL_FILTERS),
            ("evaluateCEL", NO_CEL),
        ])),
    ),
    ("aggregatedSelection", Unhonoured("filter each resource with evaluate")),
    ("messagingMatchCriteria", Unhonoured("Swell takes events from Kubernetes objects only")),
];

pub const SVELTOS_CLUSTER: Fields = &[
    ("kubeconfigName kubeconfigKeyName", Text),
    ("paused", Flag),
    ("data", TextMap),
    ("consecutiveFailureThreshold", Number),
    ("pullMode", Unhonoured("make the cluster a spoke")),
    ("activeWindow", Unhonoured("give the profiles' project a sync window")),
    ("readinessChecks livenessChecks", Unhonoured("use a profile's preDeployChecks")),
    ("tokenRequestRenewalOption workloadIdentity", Unhonoured("give a kubeconfig that is kept valid")),
];

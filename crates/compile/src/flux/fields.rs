//! The fields of Flux's objects.

use serde_json::Value;
use swell_api::foreign::{BUCKET, GIT_REPOSITORY, HELM_CHART, HELM_REPOSITORY, KUSTOMIZATION, Kind, OCI_REPOSITORY};

use crate::{
    fields::{self, Fields, IGNORED_PATHS, LOCAL_REFERENCE, PATCHES, Shape, Shape::*},
    pass::Result,
};

const NO_VERIFICATION: Shape = Unhonoured("Swell verifies no signatures; leave this object to Flux");
const NO_CEL: Shape = Unhonoured("Swell evaluates no CEL; use dependsOn, wait or healthChecks");
const NO_IDENTITY: Shape = Unhonoured("give credentials in secretRef");

const COMMON: Fields = &[("interval timeout", Duration), ("suspend", Flag)];
const SOURCE: Fields = &[("secretRef", LOCAL_REFERENCE), ("serviceAccountName", NO_IDENTITY)];
const GIT: Fields = &[
    ("url", Name),
    ("ref", Map(&[("branch tag semver name commit", Text)])),
    ("provider", OneOf(&["generic", "github"])),
    ("proxySecretRef", LOCAL_REFERENCE),
    ("ignore", Text),
    ("recurseSubmodules", Flag),
    ("verify", NO_VERIFICATION),
    ("include", Unhonoured("use a submodule, or a remote base in the kustomization")),
    ("sparseCheckout", Unhonoured("use ignore; Swell reads only the files that a build needs")),
];
const OCI: Fields = &[
    ("url", Name),
    ("ref", Map(&[("digest semver tag", Text), ("semverFilter", Unhonoured("narrow the range instead"))])),
    (
        "layerSelector",
        Map(&[
            (
                "mediaType",
                OneOf(&[
                    "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
                    "application/vnd.cncf.flux.content.v1.tar+gzip",
                ]),
            ),
            ("operation", OneOf(&["extract", "copy"])),
        ]),
    ),
    ("provider", OneOf(&["generic"])),
    ("certSecretRef proxySecretRef", LOCAL_REFERENCE),
    ("ignore", Text),
    ("insecure", Flag),
    ("verify", NO_VERIFICATION),
];
const HELM: Fields = &[
    ("url", Name),
    ("type", OneOf(&["default", "oci"])),
    ("provider", OneOf(&["generic"])),
    ("certSecretRef", LOCAL_REFERENCE),
    ("insecure", Flag),
    ("passCredentials", Unhonoured("serve the charts from the index's host")),
    ("accessFrom", Unhonoured("use the setting swell.flux.noCrossNamespaceRefs")),
];
const S3: Fields = &[
    ("endpoint bucketName", Name),
    ("prefix region ignore", Text),
    ("provider", OneOf(&["generic", "aws"])),
    ("certSecretRef proxySecretRef", LOCAL_REFERENCE),
    ("insecure", Flag),
    ("sts", NO_IDENTITY),
];
const CHART: Fields = &[
    ("chart", Name),
    ("version", Text),
    (
        "sourceRef",
        Required(&Map(&[
            ("apiVersion namespace", Text),
            ("kind", Required(&OneOf(&["HelmRepository", "GitRepository", "Bucket"]))),
            ("name", Name),
        ])),
    ),
    ("interval", Duration),
    ("reconcileStrategy", OneOf(&["ChartVersion", "Revision"])),
    ("valuesFiles", List(&Text)),
    ("ignoreMissingValuesFiles", Flag),
    ("verify", NO_VERIFICATION),
];

const METADATA: Shape = Map(&[("labels annotations", TextMap)]);
const IMAGES: Shape = List(&Map(&[("name", Name), ("newName newTag digest", Text)]));
const CONSUMER: Fields = &[
    ("dependsOn", List(&Map(&[("name", Name), ("namespace", Text), ("readyExpr", NO_CEL)]))),
    ("serviceAccountName targetNamespace", Text),
    ("commonMetadata", METADATA),
    ("kubeConfig", Unhonoured("deploy to other clusters with a ClusterProfile or an Application")),
    ("healthCheckExprs", NO_CEL),
];
const KUSTOMIZE: Fields = &[
    (
        "sourceRef",
        Required(&Map(&[
            ("apiVersion namespace", Text),
            ("kind", Required(&OneOf(&["GitRepository", "OCIRepository", "Bucket"]))),
            ("name", Name),
        ])),
    ),
    ("path namePrefix nameSuffix", Text),
    ("prune wait force ignoreMissingComponents", Flag),
    ("retryInterval", Duration),
    ("deletionPolicy", OneOf(&["MirrorPrune", "Delete", "WaitForTermination", "Orphan"])),
    ("patches", PATCHES),
    ("images", IMAGES),
    ("components", List(&Text)),
    ("healthChecks", List(&Map(&[("kind name", Name), ("apiVersion namespace", Text)]))),
    (
        "postBuild",
        Map(&[
            ("substitute", TextMap),
            (
                "substituteFrom",
                List(&Map(&[("kind", Required(&OneOf(&["ConfigMap", "Secret"]))), ("name", Name), ("optional", Flag)])),
            ),
        ]),
    ),
    (
        "decryption",
        Map(&[
            ("provider", Required(&OneOf(&["sops"]))),
            ("secretRef", Required(&LOCAL_REFERENCE)),
            ("serviceAccountName", Unhonoured("Swell decrypts with age keys only; name them in secretRef")),
        ]),
    ),
];

const NOT_HELM: Shape = Unhonoured("Swell applies a chart's manifests itself; remove it");
const CRDS: Shape = OneOf(&["Skip", "Create", "CreateReplace"]);
const RELEASE: Fields = &[
    ("chart", Map(&[("metadata", METADATA), ("spec", Required(&Map(CHART)))])),
    (
        "chartRef",
        Map(&[
            ("apiVersion namespace", Text),
            ("kind", Required(&OneOf(&["OCIRepository", "HelmChart"]))),
            ("name", Name),
        ]),
    ),
    ("releaseName storageNamespace", Text),
    ("maxHistory", Number),
    ("waitStrategy", Map(&[("name", OneOf(&["poller", "legacy"]))])),
    ("persistentClient", Flag),
    ("values", Any),
    (
        "valuesFrom",
        List(&Map(&[
            ("kind", Required(&OneOf(&["ConfigMap", "Secret"]))),
            ("name", Name),
            ("valuesKey targetPath", Text),
            ("optional", Flag),
        ])),
    ),
    ("postRenderers", List(&Map(&[("kustomize", Map(&[("patches", PATCHES), ("images", IMAGES)]))]))),
    ("driftDetection", Map(&[("mode", OneOf(&["enabled", "warn", "disabled"])), ("ignore", IGNORED_PATHS)])),
    (
        "install",
        Map(&[
            ("timeout", Duration),
            ("createNamespace skipCRDs replace serverSideApply disableWait disableWaitForJobs disableHooks", Flag),
            ("disableOpenAPIValidation disableSchemaValidation", Flag),
            ("crds", CRDS),
            ("remediation", Map(&[("retries", Number), ("remediateLastFailure ignoreTestFailures", Flag)])),
            ("strategy", Map(&[("name", OneOf(&["RemediateOnFailure"]))])),
            ("disableTakeOwnership", NOT_HELM),
        ]),
    ),
    (
        "upgrade",
        Map(&[
            ("timeout", Duration),
            ("disableWait disableWaitForJobs disableHooks cleanupOnFail", Flag),
            ("disableOpenAPIValidation disableSchemaValidation", Flag),
            ("crds", CRDS),
            (
                "remediation",
                Map(&[
                    ("retries", Number),
                    ("remediateLastFailure ignoreTestFailures", Flag),
                    ("strategy", OneOf(&["rollback", "uninstall"])),
                ]),
            ),
            ("strategy", Map(&[("name", OneOf(&["RemediateOnFailure"]))])),
            ("serverSideApply", Text),
            ("force preserveValues disableTakeOwnership", NOT_HELM),
        ]),
    ),
    (
        "rollback",
        Map(&[
            ("timeout", Duration),
            ("cleanupOnFail disableWait disableWaitForJobs", Flag),
            ("serverSideApply", Text),
            ("disableHooks recreate force", NOT_HELM),
        ]),
    ),
    (
        "uninstall",
        Map(&[
            ("timeout", Duration),
            ("disableWait", Flag),
            ("deletionPropagation", OneOf(&["background"])),
            ("disableHooks keepHistory", NOT_HELM),
        ]),
    ),
    (
        "test",
        Map(&[
            ("enable", Unhonoured("run `helm test` on the release instead")),
            ("timeout", Duration),
            ("ignoreFailures", Flag),
            ("filters", Any),
        ]),
    ),
];

pub fn check(kind: Kind, spec: &Value) -> Result {
    let groups: &[Fields] = match kind {
        GIT_REPOSITORY => &[COMMON, SOURCE, GIT],
        OCI_REPOSITORY => &[COMMON, SOURCE, OCI],
        HELM_REPOSITORY => &[COMMON, SOURCE, HELM],
        BUCKET => &[COMMON, SOURCE, S3],
        HELM_CHART => &[&[("suspend", Flag)], CHART],
        KUSTOMIZATION => &[COMMON, CONSUMER, KUSTOMIZE],
        _ => &[COMMON, CONSUMER, RELEASE],
    };
    fields::check(spec, groups)
}

//! Add-ons by cluster label. Every test has a Cluster object of its own, and all of those name one workload cluster.

mod argus;
mod clusters;
mod conflicts;
mod events;
mod modes;

use std::sync::{Arc, LazyLock};

use crate::world::*;

const CONFIG: &str = "config.projectsveltos.io/v1beta1";
const CAPI: &str = "cluster.x-k8s.io/v1beta2";

/// One test's namespace on the hub, and the same on the workload cluster.
struct Fleet {
    hub: Case,
    workload: Case,
}

fn workload_cluster() -> Arc<Cluster> {
    static CLUSTER: LazyLock<Arc<Cluster>> = LazyLock::new(start_cluster);
    CLUSTER.clone()
}

fn kubeconfig(cluster: &Cluster, user: &str) -> String {
    std::fs::read_to_string(cluster.admin_kubeconfig(user).unwrap()).unwrap()
}

impl Fleet {
    /// With the Cluster `east`.
    fn new() -> Self {
        let fleet = Self::of(add_ons(), &workload_cluster());
        fleet.add_cluster("east");
        fleet
    }

    fn of(hub: Case, cluster: &Arc<Cluster>) -> Self {
        let mut workload = hub.sibling().on(cluster);
        workload.name.clone_from(&hub.name);
        Self { hub, workload }
    }

    /// This test's profiles choose it.
    fn add_cluster(&self, name: &str) {
        let Self { hub, workload } = self;
        hub.apply(secret(&format!("{name}-kubeconfig"), json!({ "value": kubeconfig(&workload.cluster, &hub.name) })));
        hub.apply(object(CAPI, "Cluster", name, json!({ "spec": { "region": name } })).labelled("test", &hub.name));
        hub.patch_status("Cluster", name, json!({ "initialization": { "controlPlaneInitialized": true } }));
    }

    /// ClusterProfiles have no namespace to keep tests apart.
    fn name(&self, profile: &str) -> String {
        format!("{}-{profile}", self.hub.name)
    }

    fn profile(&self, name: &str, spec: Value) {
        let spec = json!({ "clusterSelector": { "matchLabels": { "test": self.hub.name } } }).with(spec);
        self.hub.apply(object(CONFIG, "ClusterProfile", &self.name(name), json!({ "spec": spec })));
    }

    /// Stores a template of these objects, placed in the test's namespace, and returns a spec that deploys it.
    fn content(&self, name: &str, objects: impl IntoIterator<Item = Value>) -> Value {
        let place = |object: Value| object.in_namespace(&self.hub.name).to_string().replace("\\\"", "`");
        let text = objects.into_iter().map(place).collect::<Vec<_>>().join("\n---\n");
        let holder = object("v1", "ConfigMap", name, json!({ "data": { "objects.yaml": text } }));
        self.hub.apply(holder.annotated("projectsveltos.io/template", "true"));
        json!({ "policyRefs": [{ "kind": "ConfigMap", "namespace": self.hub.name, "name": name }] })
    }

    /// The release `web` of the chart `shop`.
    fn chart(&self, url: &str, values: &str) -> Value {
        let chart = json!({
            "repositoryURL": url, "repositoryName": "charts", "chartName": "charts/shop", "chartVersion": "1.0.0",
            "releaseName": "web", "releaseNamespace": self.hub.name, "values": values,
        });
        json!({ "helmCharts": [chart] })
    }

    fn summary_name(&self, profile: &str, cluster: &str) -> String {
        format!("{}-capi-{cluster}", self.name(profile))
    }

    /// Waits until a profile's first feature on a cluster has this status, and this text in its message.
    #[track_caller]
    fn wait_feature(&self, profile: &str, cluster: &str, status: &str, text: &str) -> Value {
        self.hub.wait("ClusterSummary", &self.summary_name(profile, cluster), |summary| {
            let feature = &summary["status"]["featureSummaries"][0];
            feature["status"] == status && feature.str_at("/failureMessage").contains(text)
        })
    }

    #[track_caller]
    fn provisioned(&self, profile: &str) {
        self.hub.wait_reason("ClusterProfile", &self.name(profile), "Provisioned", "1 of 1");
    }

    #[track_caller]
    fn wait_value(&self, name: &str, value: &str) {
        self.workload.wait("ConfigMap", name, |map| map["data"]["value"] == value);
    }

    fn unlabel(&self, cluster: &str) {
        self.hub.patch("Cluster", cluster, json!({ "metadata": { "labels": { "test": null } } }));
    }
}

#[test]
fn prerequisites_arrive_first_and_leave_last() {
    let (fleet, charts) = (Fleet::new(), shop_repository(&["1.0.0"]));
    let Fleet { hub, workload } = &fleet;
    let after = json!({ "dependsOn": [fleet.name("network")], "syncMode": "ContinuousWithDriftDetection" });
    fleet.profile("app", fleet.content("app", [config_map("app", "{{ .Cluster.spec.region }}")]).with(after));
    fleet.wait_feature("app", "east", "Provisioning", "-network, which does not exist");

    let script = "function evaluate() return {healthy = obj.status.readyReplicas == 1, message = 'not ready'} end";
    let check = json!({ "name": "up", "featureID": "Helm", "group": "apps", "version": "v1", "kind": "Deployment", "namespace": hub.name, "script": script });
    let network =
        fleet.chart(&charts.http.url(), "image: web:hold\ndata: {value: '{{ .Cluster.metadata.name }}.local'}");
    fleet.profile("network", network.with(json!({ "clusterSelector": null, "validateHealths": [check] })));
    fleet.wait_feature("network", "east", "Provisioning", "/web: not ready");
    assert!(!workload.exists("ConfigMap", "app"));
    workload.release("web");
    fleet.provisioned("app");
    assert_eq!((workload.value("app"), workload.value("settings")), (json!("east"), json!("east.local")));
    assert!(workload.run(swell_tools::Tool::HELM, "list").contains("shop-1.0.0"));

    workload.delete("ConfigMap", "app");
    fleet.wait_value("app", "east");
    hub.patch("Cluster", "east", json!({ "spec": { "region": "moved" } }));
    fleet.wait_value("app", "moved");

    workload.patch("ConfigMap", "app", json!({ "metadata": { "finalizers": ["example.com/slow"] } }));
    fleet.unlabel("east");
    fleet.wait_feature("app", "east", "Removing", "example.com/slow");
    assert!(workload.exists("Deployment", "web"));
    workload.patch("ConfigMap", "app", json!({ "metadata": { "finalizers": null } }));
    hub.until("both summaries to go", || hub.list("ClusterSummary").is_empty());
    assert!(!workload.exists("Deployment", "web") && workload.revisions().is_empty());
}

#[test]
fn a_template_follows_what_it_reads_and_an_error_stays_with_its_cluster() {
    let fleet = Fleet::new();
    let Fleet { hub, workload } = &fleet;
    fleet.add_cluster("west");
    let reference = json!({ "identifier": "Own", "resource": { "apiVersion": "v1", "kind": "Secret", "name": "{{ .Cluster.metadata.name }}-own" } });
    let content = fleet
        .content("own", [config_map("{{ .Cluster.metadata.name }}", r#"{{ getField "Own" "data.word" | b64dec }}"#)]);
    let patch = json!({ "target": { "kind": "ConfigMap" }, "patch": r#"[{"op": "add", "path": "/data/patched", "value": "{{ .Cluster.kind }}"}]"# });
    let spec = content.with(
        json!({ "templateResourceRefs": [reference], "patches": [patch], "stopMatchingBehavior": "LeavePolicies" }),
    );
    fleet.profile("own", spec.clone());
    hub.apply(secret("east-own", json!({ "word": "one" })));
    fleet.wait_feature(
        "own",
        "west",
        "Failed",
        &format!("templateResourceRefs Own: Secret {}/west-own not found", hub.name),
    );
    fleet.wait_value("east", "one");
    assert_eq!(workload.get("ConfigMap", "east")["data"]["patched"], "Cluster");
    hub.apply(secret("east-own", json!({ "word": "two" })));
    fleet.wait_value("east", "two");
    let uid = workload.get("ConfigMap", "east").uid().to_owned();

    fleet.content("own", [config_map("east", "{{ .Cluster.spec.nothing }}")]);
    fleet.wait_feature("own", "east", "Failed", &format!("ConfigMap {}/own, objects.yaml: line 1", hub.name));
    hub.delete("ConfigMap", "own");
    fleet.wait_feature("own", "east", "Failed", "/own not found");
    fleet.profile("own", spec.clone().with(json!({ "setRefs": ["some"], "policyRefs": [] })));
    hub.wait_reason("ClusterProfile", &fleet.name("own"), "InvalidSpec", "spec.setRefs is not honoured");
    fleet.profile("own", spec);
    fleet.unlabel("east");
    hub.wait_gone("ClusterSummary", &fleet.summary_name("own", "east"));
    assert_eq!(workload.get("ConfigMap", "east").uid(), uid);
}

#[test]
fn a_source_gives_manifests_and_kustomizations_and_a_move_deletes_nothing() {
    let fleet = Fleet::new();
    let Fleet { hub, workload } = &fleet;
    let plain = config_map("plain", "from git").in_namespace(&hub.name);
    let (templated, over) = (config_map("built", "{{ .region }}"), json!({ "resources": ["../base"] }));
    let base = json!({ "resources": ["built.yaml"] });
    hub.commit([
        ("plain/a.yaml", plain),
        ("base/built.yaml", templated),
        ("base/kustomization.yaml", base),
        ("over/kustomization.yaml", over),
    ]);
    hub.apply(crate::flux::git_source(hub, "1h"));
    let git = |more: Value| json!([json!({ "kind": "GitRepository", "name": "git" }).with(more)]);
    let spec = |path: &str| {
        let built = git(
            json!({ "path": path, "targetNamespace": hub.name, "values": { "region": "{{ .Cluster.spec.region }}" } }),
        );
        json!({ "policyRefs": git(json!({ "path": "./plain" })), "kustomizationRefs": built })
    };
    fleet.profile("git", spec("base"));
    fleet.provisioned("git");
    assert_eq!((workload.value("plain"), workload.value("built")), (json!("from git"), json!("east")));

    let before = workload.get("ConfigMap", "built");
    fleet.profile("git", spec("over"));
    fleet.provisioned("git");
    hub.wait("ClusterSummary", &fleet.summary_name("git", "east"), |summary| {
        summary.annotation("swell.cd/applications").is_some_and(|names| names.split(',').count() == 2)
    });
    let after = workload.get("ConfigMap", "built");
    assert_eq!(after.uid(), before.uid());
    assert_ne!(after["metadata"]["annotations"], before["metadata"]["annotations"]);
}

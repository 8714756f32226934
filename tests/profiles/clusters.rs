//! How clusters are found, and what a tenant's kubeconfig cannot do.

use swell_testbed::Scratch;

use super::*;

const LIB: &str = "lib.projectsveltos.io/v1beta1";

#[test]
fn a_tenants_kubeconfig_runs_nothing_and_must_be_an_administrators() {
    let fleet = Fleet::of(add_ons(), &workload_cluster());
    let (Fleet { hub, workload }, scratch) = (&fleet, Scratch::new("exec").unwrap());
    let (good, trace) = (kubeconfig(&workload.cluster, &hub.name), scratch.path().join("ran"));
    let mut with_program = yaml(&good);
    with_program["users"][0]["user"]["exec"] =
        json!({ "apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace] });
    let weak = std::fs::read_to_string(workload.cluster.plain_kubeconfig("nobody").unwrap()).unwrap();
    hub.apply(object(LIB, "SveltosCluster", "edge", json!({ "spec": {} })));
    let spec = fleet.content("own", [config_map("own", "{{ .Cluster.kind }}")]);
    let spec = spec.with(json!({ "clusterRefs": [{ "kind": "SveltosCluster", "name": "edge" }] }));
    hub.apply(object(CONFIG, "Profile", "own", json!({ "spec": spec })));
    for (kubeconfig, why) in [(with_program.to_string(), "exec is refused"), (weak, "not a cluster administrator's")] {
        hub.apply(secret("edge-sveltos-kubeconfig", json!({ "any": kubeconfig })));
        hub.wait("SveltosCluster", "edge", |edge| edge.str_at("/status/failureMessage").contains(why));
        hub.wait_reason("Profile", "own", "ClustersFailed", why);
    }
    assert!(!trace.exists() && !workload.exists("ConfigMap", "own"));

    hub.apply(secret("edge-sveltos-kubeconfig", json!({ "any": good })));
    let edge = hub.wait("SveltosCluster", "edge", |edge| edge["status"]["ready"] == true);
    assert!(edge.str_at("/status/version").starts_with("v1."));
    fleet.wait_value("own", "SveltosCluster");
    assert!(hub.exists("ClusterSummary", "p--own-sveltos-edge"));

    hub.commit_objects([config_map("stray", "x")]);
    hub.create_app(json!({ "spec": { "destination": { "server": workload.cluster.url() } } }));
    hub.wait_condition("InvalidSpecError", "was found for profiles only");

    let foreign = json!([{ "kind": "ConfigMap", "namespace": "kube-public", "name": "any" }]);
    hub.patch("Profile", "own", json!({ "spec": { "policyRefs": foreign } }));
    hub.wait_reason("Profile", "own", "ClustersFailed", "cannot read kube-public/any");
    hub.delete("SveltosCluster", "edge");
    hub.wait_gone("ClusterSummary", "p--own-sveltos-edge");
    assert!(workload.exists("ConfigMap", "own"));
}

#[test]
fn an_argo_cluster_secret_is_chosen_by_its_labels() {
    let hub = add_ons();
    let cluster = hub.cluster.clone();
    let fleet = Fleet::of(hub, &cluster);
    let hub = &fleet.hub;
    let registration = typed_secret(
        "cluster",
        &hub.name,
        json!({ "name": "in-cluster", "server": "https://kubernetes.default.svc", "config": "{}" }),
    );
    hub.apply_in_hub(registration.labelled("test", &hub.name));
    fleet.profile(
        "seen",
        fleet.content("content", [config_map("seen", "{{ .Cluster.spec.name }} {{ keys .Cluster | sortAlpha }}")]),
    );
    fleet.wait_value("seen", "in-cluster [apiVersion kind metadata spec]");
    hub.delete("ClusterProfile", &fleet.name("seen"));
    hub.wait_gone("ClusterProfile", &fleet.name("seen"));
    assert!(!hub.exists("ConfigMap", "seen"));
}

#[test]
fn max_update_holds_a_change_back_until_the_first_cluster_has_it() {
    let fleet = Fleet::new();
    let Fleet { hub, workload } = &fleet;
    fleet.add_cluster("west");
    let version = |name: &str| {
        let spec = fleet.content(name, [config_map("{{ .Cluster.metadata.name }}", name)]);
        let gate = json!({ "name": "gate", "featureID": "Resources", "version": "v1", "kind": "Secret", "namespace": hub.name });
        fleet.profile(
            "rolled",
            spec.with(
                json!({ "maxUpdate": "50%", "validateHealths": if name == "one" { json!([]) } else { json!([gate]) } }),
            ),
        );
    };
    version("one");
    hub.wait_reason("ClusterProfile", &fleet.name("rolled"), "Provisioned", "2 of 2");
    version("two");
    fleet.wait_feature("rolled", "east", "Provisioning", "check gate: there is no such Secret yet");
    assert_eq!((workload.value("east"), workload.value("west")), (json!("two"), json!("one")));
    workload.apply(secret("gate", json!({})));
    fleet.wait_value("west", "two");
}

#[test]
fn a_swell_with_no_settings_serves_profiles() {
    let case = Case::new();
    case.create_namespace();
    case.apply(object(CONFIG, "Profile", "none", json!({ "spec": {} })));
    case.wait_reason("Profile", "none", "Provisioned", "0 of 0 clusters");
    case.delete("Profile", "none");
    case.wait_gone("Profile", "none");
}

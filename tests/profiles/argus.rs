//! The profiles and Kustomizations of RPCU/argus, unchanged, from the checkout that `SWELL_TEST_ARGUS` names.

use std::{collections::BTreeMap, path::PathBuf, process::Command};

use swell_api::foreign::{FLUX_INSTANCE, KUSTOMIZATION};
use swell_testbed::{Chart, FileServer, Registry, RegistryAuth, ServerOptions};
use swell_tools::{Tool, output};

use super::*;
use crate::flux::flux_object;

fn checkout() -> PathBuf {
    std::env::var_os("SWELL_TEST_ARGUS").expect("set SWELL_TEST_ARGUS to a checkout of RPCU/argus").into()
}

/// Every outside host is mapped to a server that has nothing, unless `mirrors` names a longer prefix.
fn start(nothing: &FileServer, mirrors: Value) -> Case {
    let url = nothing.http.url();
    let all =
        json!({ "https://": format!("{url}/"), "oci://": format!("oci://{}/", url.trim_start_matches("http://")) });
    start_add_ons(Private::up(), json!({ "swell.mirrors": all.with(mirrors).to_string() }))
}

#[test]
#[ignore = "needs a checkout of RPCU/argus"]
fn its_profiles_bootstrap_a_workload_cluster() {
    let (files, registry) =
        (FileServer::start(ServerOptions::default()).unwrap(), Registry::start(RegistryAuth::Open).unwrap());
    let stand_in = |name: &str, version| {
        let values = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{values: {{{{ toJson .Values | quote }}}} }} }}"
        );
        Chart::package(name, version, &[("templates/values.yaml", &values)]).unwrap()
    };
    files.publish(&stand_in("cilium", "1.20.1")).unwrap();
    registry.push_chart("charts", &stand_in("flux-operator", "0.58.1")).unwrap();
    let charts = format!("{}/charts", registry.host());
    let hub = start(
        &files,
        json!({ "https://helm.cilium.io": files.http.url(), "oci://ghcr.io/controlplaneio-fluxcd/charts": format!("oci://{charts}") }),
    );
    hub.apply_in_hub(typed_secret(
        "repository",
        "charts",
        json!({ "url": charts, "enableOCI": "true", "insecureOCIForceHttp": "true" }),
    ));
    let fleet = Fleet::of(hub, &start_cluster());
    let Fleet { hub, workload } = &fleet;
    for kind in [FLUX_INSTANCE, KUSTOMIZATION] {
        workload.apply(kind.crd());
    }
    fleet.add_cluster("east");
    const OIDC: &str = "sveltos.argus.rpcu.io/oidc-rbac";
    let spec = json!({ "controlPlaneEndpoint": { "host": "10.0.0.1", "port": 6443 }, "clusterNetwork": { "pods": { "cidrBlocks": ["10.244.0.0/16"] } } });
    let cluster = json!({ "spec": spec }).labelled("type", "workload").labelled(OIDC, "enabled");
    hub.patch("Cluster", "east", cluster.annotated("chihiro.io/groups", "ops, dev"));
    hub.apply(namespace("projectsveltos"));
    let mut build = Command::new(Tool::KUSTOMIZE.ensure().unwrap());
    let built = output(build.arg("build").arg(checkout().join("infrastructure/sveltos/clusterprofiles"))).unwrap();
    for document in swell_manifest::yaml::read_documents(built.as_bytes()).unwrap() {
        hub.apply(document.value);
    }

    let profiles = ["cilium", "flux", "flux-instance", "gateway-api-crds", "oidc-rbac"];
    for profile in profiles {
        hub.wait("ClusterSummary", &format!("{profile}-capi-east"), |summary| {
            summary["status"]["featureSummaries"][0]["status"] == "Provisioned"
        });
    }
    assert_eq!(hub.list("ClusterSummary").len(), profiles.len());
    let in_order = [
        ("Secret", "kube-system/sh.helm.release.v1.cilium.v1"),
        ("ConfigMap", "flux-system/flux-operator"),
        ("FluxInstance", "flux-system/flux"),
        ("Kustomization", "flux-system/gateway-api"),
    ];
    let versions = in_order.map(|(kind, name)| workload.get(kind, name).version_number());
    assert!(versions[0] > 0 && versions.is_sorted(), "{versions:?}");
    let values = yaml(workload.get("ConfigMap", "kube-system/cilium").str_at("/data/values"));
    assert_eq!((&values["k8sServicePort"], &values["clusterDomain"]), (&json!("6443"), &json!("east.local")));

    let of_oidc = || {
        let all = ["ClusterRole", "ClusterRoleBinding"].into_iter().flat_map(|kind| workload.list(kind));
        all.filter(|one| one.annotation("projectsveltos.io/owner-name") == Some("oidc-rbac")).count()
    };
    assert_eq!(of_oidc(), 3 + 2);
    workload.delete("ClusterRoleBinding", "oidc-group-dev");
    workload.wait_exists("ClusterRoleBinding", "oidc-group-dev");
    hub.patch("Cluster", "east", json!({ "metadata": { "labels": { OIDC: null } } }));
    hub.wait_gone("ClusterSummary", "oidc-rbac-capi-east");
    assert_eq!(of_oidc(), 0);
    for object in ["ClusterProfile", "EventTrigger"].into_iter().flat_map(|kind| hub.list(kind)) {
        assert_eq!(truth(&object, "Ready"), "True", "{}: {}", object.name(), object["status"]);
    }
}

#[test]
#[ignore = "needs a checkout of RPCU/argus"]
fn its_root_kustomization_makes_its_children() {
    let nothing = FileServer::start(ServerOptions::default()).unwrap();
    let case = start(&nothing, json!({}));
    let root = checkout();
    let files =
        walkdir::WalkDir::new(&root).into_iter().filter_entry(|entry| entry.file_name() != ".git").map(Result::unwrap);
    let text = |file: walkdir::DirEntry| {
        Some((file.path().strip_prefix(&root).ok()?.to_str()?.to_owned(), std::fs::read_to_string(file.path()).ok()?))
    };
    case.commit(files.filter_map(text));
    case.apply(namespace("flux-system"));
    let placed = |object: Value| object.in_namespace("flux-system");
    case.apply(placed(flux_object(
        "GitRepository",
        "flux-system",
        json!({ "url": case.repo.url(), "ref": { "branch": "main" } }),
    )));
    let source = json!({ "kind": "GitRepository", "name": "flux-system" });
    case.apply(placed(flux_object(
        "Kustomization",
        "root",
        json!({ "sourceRef": source, "path": "./clusters/mgmt", "prune": true }),
    )));
    case.wait_reason("Kustomization", "flux-system/root", "ReconciliationSucceeded", "");

    let children = || {
        let all = case.cluster.api.list("Kustomization", "").unwrap().into_iter().filter(|one| one.name() != "root");
        all.map(|one| (one.name().to_owned(), one)).collect::<BTreeMap<_, _>>()
    };
    let ready = |child: &Value| status_condition(child, "Ready").clone();
    let is_at_rest = |child: &Value| {
        ready(child)["status"] != "Unknown" && !ready(child).is_null() || truth(child, "Healthy") == "Unknown"
    };
    case.eventually(
        "the children",
        || children().values().filter(|child| !is_at_rest(child)).map(ready).collect::<Vec<_>>(),
        Vec::is_empty,
    );
    let children = children();
    assert_eq!(children.len(), 44);
    let mut behind_a_remote_build = 0;
    for (name, child) in &children {
        println!("{name}: {} {:.150}", ready(child).str_at("/reason"), ready(child).str_at("/message"));
        assert_ne!(ready(child)["reason"], "InvalidSpec");
        if child.list_at("/spec/dependsOn").iter().any(|other| {
            children.get(other.str_at("/name")).is_some_and(|other| ready(other)["reason"] == "BuildFailed")
        }) {
            assert_eq!(ready(child)["reason"], "DependencyNotReady", "{name}");
            behind_a_remote_build += 1;
        }
    }
    assert!(behind_a_remote_build > 0);
    for kind in ["HelmRepository", "HelmRelease"] {
        for object in case.cluster.api.list(kind, "").unwrap() {
            assert_ne!(ready(&object)["reason"], "InvalidSpec", "{}", object["status"]);
        }
    }
}

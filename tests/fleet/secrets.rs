//! Argo CD's cluster Secrets.

use jiff::Timestamp;
use swell_testbed::Scratch;

use super::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Makes a service account in the pushed cluster, and returns its token.
fn account(name: &str) -> String {
    pushed().api.apply(HAND, "default", &object("v1", "ServiceAccount", name, json!({}))).unwrap();
    token_of(&pushed(), "default", name)
}

/// Lets it do anything in a namespace, or with none, everywhere.
fn grant(name: &str, namespace: &str) {
    let binding = json!({
        "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "kind": "ServiceAccount", "namespace": "default", "name": name }],
    });
    let kind = if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
    pushed().api.apply(HAND, namespace, &object(RBAC, kind, name, binding)).unwrap();
}

fn admin_token(name: &str) -> String {
    grant(name, "");
    account(name)
}

fn exec_provider(script: &str, env: Value) -> Value {
    let version = "client.authentication.k8s.io/v1";
    json!({ "execProviderConfig": { "command": "/bin/sh", "args": ["-c", script], "env": env, "apiVersion": version } })
}

/// Who has written the case's `settings` since a moment, without the prefix of service accounts.
fn writers(case: &Case, since: Timestamp) -> Vec<String> {
    let writes = case.audit(|entry| entry.is_write() && entry.namespace == case.name && entry.name == "settings");
    writes.since(since).iter().map(|entry| entry.user.rsplit(':').next().unwrap().to_owned()).collect()
}

#[test]
fn every_kind_of_credentials_works_and_no_cluster_waits_for_another() {
    let hub = Private::up().start();
    let start = Timestamp::now();

    // These two hang for all of the test.
    let (silent, stuck) = (Remote::new("silent"), Remote::new("stuck"));
    silent.link.cut();
    silent.register(&hub, certificate("silent"), json!({}));
    let folder = Scratch::new("exec").unwrap();
    let env = json!({ "GATE": folder.write("gate", "").unwrap() });
    stuck.register(&hub, exec_provider(r#"while [ -e "$GATE" ]; do /bin/sleep 1; done"#, env), json!({}));
    let (on_silent, on_stuck) = (silent.deploy(&hub), stuck.deploy(&hub));

    let by_token = Remote::new("token");
    by_token.register(&hub, json!({ "bearerToken": admin_token("first") }), json!({}));
    let on_token = by_token.deploy(&hub);

    let by_exec = Remote::new("exec");
    let status = json!({ "token": admin_token("from-exec") });
    let answer = json!({ "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status });
    by_exec.register(&hub, exec_provider(r#"echo "$ANSWER""#, json!({ "ANSWER": answer.to_string() })), json!({}));
    let on_exec = by_exec.deploy(&hub);

    // An Application may come before its cluster.
    let by_certificate = Remote::new("certificate");
    let on_certificate = hub.sibling().on(&pushed());
    on_certificate.commit_objects([config_map("settings", "one")]);
    on_certificate.create_app(json!({ "spec": { "destination": { "server": by_certificate.server() + "/" } } }));
    on_certificate.wait_condition("InvalidSpecError", "not found");
    by_certificate.register(&hub, certificate("certified"), json!({}));

    for (case, user) in [(&on_token, "first"), (&on_exec, "from-exec"), (&on_certificate, "certified")] {
        case.synced();
        assert_eq!(writers(case, start), [user]);
    }
    let (own, on_hub) = by_token.leases(&hub);
    assert!(!own.is_null() && on_hub.is_null());

    // A cluster that falls silent while it is held.
    by_certificate.link.cut();
    drift_and_heal(&on_exec);

    by_token.register(&hub, json!({ "bearerToken": "not-a-token" }), json!({}));
    wait_unknown(&on_token, "Unauthorized");
    let changed = Timestamp::now();
    by_token.register(&hub, json!({ "bearerToken": admin_token("second") }), json!({}));
    on_token.push_objects([config_map("settings", "two")]);
    on_token.synced();
    assert_eq!(writers(&on_token, changed), ["second"]);

    limited_to_a_namespace(&hub);
    refused_by_a_server_that_is_not_ready(&hub);

    for case in [&on_silent, &on_stuck, &on_certificate] {
        wait_unknown(case, "does not answer");
    }
    silent.link.mend();
    by_certificate.link.mend();
    stuck.register(&hub, certificate("unstuck"), json!({}));
    for case in [&on_silent, &on_stuck, &on_certificate] {
        case.synced();
    }
    assert!(!hub.log(ALL).contains("not-a-token"));
}

fn limited_to_a_namespace(hub: &Case) {
    let (limited, case) = (Remote::new("limited"), hub.sibling().on(&pushed()));
    case.create_namespace();
    grant("limited", &case.name);
    limited.register(hub, json!({ "bearerToken": account("limited") }), json!({ "namespaces": case.name }));
    case.commit_objects([config_map("settings", "one"), config_map("old", "x")]);
    case.create_app(to("limited").with(policy(json!({ "syncOptions": ["PrunePropagationPolicy=background"] }))));
    case.synced();
    drift_and_heal(&case);
    case.push_objects([config_map("settings", "one")]);
    case.synced();
    assert!(!case.exists("ConfigMap", "old"));

    let (own, on_hub) = limited.leases(hub);
    assert!(own.is_null() && !on_hub.is_null());
    let beyond = case.audit(|entry| {
        let is_for_objects = ["configmaps", "secrets", "namespaces"].contains(&entry.resource.as_str());
        entry.user.ends_with(":limited") && is_for_objects && entry.namespace != case.name
    });
    assert_eq!(beyond.summary(), [""; 0]);
}

/// Until a starting server has loaded its roles, it forbids everything, even `/readyz`.
fn refused_by_a_server_that_is_not_ready(hub: &Case) {
    let api = &pushed().api;
    let public = ["system:public-info-viewer", "system:discovery"].map(|name| {
        let subjects = api.get("ClusterRoleBinding", "", name).unwrap().unwrap()["subjects"].take();
        api.patch("ClusterRoleBinding", "", name, &json!({ "subjects": [] })).unwrap();
        (name, subjects)
    });
    let starting = Remote::new("starting");
    starting.register(hub, json!({ "bearerToken": account("starting") }), json!({}));
    let case = starting.deploy(hub);
    wait_unknown(&case, "the API server is not ready");

    grant("starting", "");
    case.synced();
    let (own, on_hub) = starting.leases(hub);
    assert!(!own.is_null() && on_hub.is_null());
    for (name, subjects) in public {
        api.patch("ClusterRoleBinding", "", name, &json!({ "subjects": subjects })).unwrap();
    }
}

#[test]
fn check_writes_nothing_to_other_clusters_either() {
    let (hub, remote) = (Private::up().start(), Remote::new("checked"));
    remote.register(&hub, certificate("swell"), json!({}));
    let case = remote.deploy(&hub);
    case.synced();
    hub.swell().stop(ALL).unwrap();
    remote.register(&hub, certificate(&case.name), json!({}));
    case.commit_objects([config_map("settings", "two")]);

    let (code, text) = crate::switching::check(&case, &[]);
    assert!(code == 2 && text.contains("would    change ConfigMap"), "{text}");
    assert_eq!(crate::switching::writes_of(&pushed(), &case.name), [""; 0]);
}

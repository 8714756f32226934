//! Registering clusters through the API.

use swell_testbed::{Port, Proxy};

use super::*;

const HUB: &str = "https://kubernetes.default.svc";

/// The token in a Secret of a new ServiceAccount `manager`, which may do anything.
fn manager_token(case: &Case) -> String {
    const RBAC: &str = "rbac.authorization.k8s.io";
    case.create_namespace();
    case.apply(object("v1", "ServiceAccount", "manager", json!({ "secrets": [{ "name": "first" }] })));
    let binding = json!({
        "roleRef": { "apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "kind": "ServiceAccount", "namespace": case.name, "name": "manager" }],
    });
    case.apply(object(&format!("{RBAC}/v1"), "ClusterRoleBinding", &case.name, binding));
    let secret = json!({
        "type": "kubernetes.io/service-account-token",
        "metadata": { "annotations": { "kubernetes.io/service-account.name": "manager" } },
    });
    case.apply(object("v1", "Secret", "first", secret));
    let filled = case.wait("Secret", "first", |secret| !secret.str_at("/data/token").is_empty());
    String::from_utf8(BASE64_STANDARD.decode(filled.str_at("/data/token")).unwrap()).unwrap()
}

#[test]
fn a_cluster_is_tried_before_it_is_stored_and_its_token_can_be_replaced() {
    let case = Private::up().start();
    let (admin, token) = (User::admin(&case), manager_token(&case));
    let link = Proxy::start(case.cluster.url()).unwrap();
    let tls = json!({ "caData": BASE64_STANDARD.encode(case.cluster.authority().pem()) });
    let config = json!({ "bearerToken": token, "tlsClientConfig": tls });
    let cluster = json!({ "name": "far", "server": format!("https://{}", link.address()), "config": config });

    let closed = Port::reserve().unwrap();
    for (mistake, complaint) in [
        (json!({ "server": "far" }), "must be a URL"),
        (json!({ "server": format!("https://{}", closed.address()) }), "error getting server version"),
        (json!({ "config": { "bearerToken": "wrong" } }), "Unauthorized"),
        (json!({ "config": { "awsAuthConfig": { "clusterName": "far" } } }), "use execProviderConfig"),
    ] {
        let (status, refusal) = admin.call("POST", "/clusters", cluster.clone().with(mistake));
        assert_line(&format!("{status} {refusal}"), &["400", complaint]);
    }
    assert_eq!(admin.get("/clusters").list_at("/items").len(), 1);

    let created = admin.ok("POST", "/clusters", cluster.clone());
    assert_eq!(created["info"]["connectionState"]["status"], "Successful");
    assert!(created.str_at("/info/serverVersion").starts_with("v1.") && !created.to_string().contains(&token));
    admin.ok("POST", "/clusters", cluster.clone());
    assert_eq!(admin.call("POST", "/clusters", cluster.with(json!({ "name": "other" }))).0, 400);

    // A client that sends back what it got leaves the credentials as they are.
    let far = |rest: &str| format!("/clusters/far{rest}?id.type=name");
    admin.ok("PUT", &far(""), created.with(json!({ "annotations": { "team": "a" } })));
    let masked = json!({ "name": "ignored", "labels": { "tier": "test" } });
    let updated = admin.ok("PUT", &format!("{}&updatedFields=labels", far("")), masked);
    assert_eq!([&updated["name"], &updated["annotations"]["team"], &updated["labels"]["tier"]], ["far", "a", "test"]);

    case.commit_objects([config_map("settings", "one")]);
    case.create_app(crate::fleet::to("far"));
    case.synced();
    let info = admin.get(&far(""))["info"].clone();
    assert!(info["applicationsCount"] == 1 && info.list_at("/apiVersions").contains(&json!("apps/v1")), "{info}");

    let manager = format!("system:serviceaccount:{}:manager", case.name);
    let is_listing =
        |entry: &AuditEntry| entry.user == manager && entry.verb == "list" && entry.resource == "configmaps";
    let asked = jiff::Timestamp::now();
    assert!(admin.ok("POST", &far("/invalidate-cache"), Value::Null)["refreshRequestedAt"].is_string());
    case.until("a new listing", || !case.audit(is_listing).since(asked).is_empty());

    admin.ok("POST", &far("/rotate-auth"), Value::Null);
    let secrets = case.list("Secret");
    assert!(matches!(&secrets[..], [only] if only.name().starts_with("manager-token-")), "{}", secrets.len());
    assert_eq!(case.get("ServiceAccount", "manager")["secrets"], json!([{ "name": secrets[0].name() }]));
    case.push_objects([config_map("settings", "two")]);
    case.synced();

    let (status, refusal) = admin.call("POST", "/clusters/in-cluster/rotate-auth?id.type=name", Value::Null);
    assert_line(&format!("{status} {refusal}"), &["400", "does not use bearer token"]);
    admin.ok("DELETE", &far(""), Value::Null);
    assert_eq!(admin.status(&far("")), 403);
}

#[test]
fn a_tenant_may_name_the_hubs_cluster_but_gains_nothing_and_reaches_no_other() {
    let case = Private::up().settings(json!({ "accounts.tenant": "apiKey" })).start();
    let (admin, name) = (User::admin(&case), &case.name);
    let in_project = case.project(json!({ "destinations": [{ "name": "ours", "namespace": "*" }] }));
    let theirs = json!({ "name": "theirs", "server": "https://127.0.0.1:1", "project": "other" });
    case.apply_in_hub(typed_secret("cluster", "theirs", theirs));
    let tenant = admin.account("tenant");

    let ours = json!({ "name": "ours", "server": HUB, "project": name });
    // A right counts for a change as soon as it is granted.
    case.apply_in_hub(policy(&format!("p, tenant, clusters, *, {name}/*, allow")));
    tenant.ok("POST", "/clusters", ours.clone());
    let narrowed = ours.with(json!({ "namespaces": ["only"] }));
    assert_eq!(tenant.call("POST", "/clusters?upsert=true", narrowed).0, 403);
    let paused = json!({ "annotations": { "argocd.argoproj.io/skip-reconcile": "true" } });
    assert_eq!(tenant.call("PUT", "/clusters/ours?id.type=name&updatedFields=annotations", paused).0, 403);
    let states = |user: &User| {
        let state = |it: &Value| format!("{} {}", it.str_at("/name"), it.str_at("/connectionState/status"));
        user.get("/clusters").list_at("/items").iter().map(state).collect::<Vec<_>>()
    };
    assert_eq!(states(&tenant), ["ours Successful"]);
    let all = ["theirs Failed", "in-cluster Successful", "ours Successful"];
    case.eventually("every cluster's state", || states(&admin), |states| *states == all);

    for cluster in ["theirs", "in-cluster", "absent"] {
        for (method, verb) in [("GET", ""), ("DELETE", ""), ("POST", "/rotate-auth"), ("POST", "/invalidate-cache")] {
            let path = format!("/clusters/{cluster}{verb}?id.type=name");
            assert_eq!(tenant.call(method, &path, Value::Null).0, 403, "{method} {path}");
        }
    }

    // The name leads to the hub's cluster, which the project must still allow as what it is.
    case.commit_objects([config_map("settings", "one")]);
    case.create_app(crate::fleet::to("ours").with(in_project));
    case.wait_condition("InvalidSpecError", "allowed destinations");
    case.project(json!({}));
    case.synced();
}

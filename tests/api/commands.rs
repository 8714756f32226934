//! The swell command as a client.

use super::*;

#[test]
fn an_application_is_created_synced_rolled_back_and_deleted() {
    let case = Case::new();
    let (user, name, repo) = (User::stranger(&case), &case.name, case.repo.url());
    let first = case.commit_objects([config_map("settings", "one"), deployment("web", "web:1").wave(1)]);
    user.swell(1, "app list");
    user.swell(0, &format!("login {} --username admin --password {}", user.url, admin_password(&case)));

    let create = format!(
        "app create {name} --repo {repo} --path . --dest-name in-cluster --dest-namespace {name} --sync-option CreateNamespace=true -l case={name}"
    );
    assert_line(&user.swell(0, &create), &["created"]);
    assert_line(&user.swell(0, &create), &["unchanged"]);
    assert_line(&user.swell(20, &format!("{create} --revision main")), &["upsert"]);
    assert_eq!(user.swell(0, &format!("app list -l case={name} -o name")), format!("argocd/{name}\n"));
    assert_line(&user.swell(20, &format!("app wait {name} --timeout 1")), &["timed out"]);
    assert_line(&user.swell(1, &format!("app diff {name} --refresh")), &["+", "image: web:1"]);

    assert_line(&user.swell(0, &format!("app sync -l case={name}")), &["Sync wave 1", "Deployment", "/web"]);
    user.swell(0, &format!("app wait {name}"));
    assert_eq!(user.swell(0, &format!("app diff {name}")), "");

    // No refresh: a sync looks at Git by itself.
    let second = case.commit_objects([config_map("settings", "two")]);
    assert_line(&user.swell(1, &format!("app sync {name}")), &["1 resources require pruning"]);
    assert_eq!(case.get("ConfigMap", "settings")["data"]["value"], "two");
    user.swell(0, &format!("app sync {name} --prune"));
    case.wait_gone("Deployment", "web");
    assert_line(&user.swell(0, &format!("app history {name}")), &[&second, "admin"]);
    assert_line(&user.swell(0, &format!("app manifests {name}")), &["value: two"]);
    assert_line(&user.swell(0, &format!("app manifests {name} --revision {first}")), &["value: one"]);

    user.swell(0, &format!("app rollback {name} 0"));
    assert_eq!(case.get("ConfigMap", "settings")["data"]["value"], "one");
    assert_line(&user.swell(0, &format!("app get {name}")), &["Sync Status", "OutOfSync"]);
    user.swell(0, &format!("app set {name} --sync-policy automated --auto-prune --self-heal"));
    case.synced();
    assert_line(&user.swell(20, &format!("app rollback {name} 0")), &["auto-sync"]);

    user.swell(0, &format!("app delete {name} -y --wait"));
    assert!(case.app().is_null() && !case.exists("ConfigMap", "settings"));
    assert_line(&user.swell(20, &format!("app get {name}")), &["permission denied"]);
    user.swell(1, "app get --no-such-flag");
    user.swell(2, "app diff");
    assert_line(&user.swell(0, "completion bash"), &["terminate-op"]);
    user.swell(0, "logout");
    assert_line(&user.swell(20, "app list"), &["log in"]);
}

#[test]
fn a_diff_says_who_changed_each_field() {
    let case = Case::new();
    let (admin, name) = (User::admin(&case), &case.name);
    case.commit_objects([deployment("web", "web:1"), secret("key", json!({ "token": "first-value" }))]);
    case.create_app(json!({ "spec": { "syncPolicy": { "automated": { "selfHeal": false } } } }));
    case.synced();
    case.apply(object("apps/v1", "Deployment", "web", json!({ "spec": { "replicas": 3 } })));
    case.patch("Secret", "key", json!({ "stringData": { "token": "second-value" } }));
    case.wait_app("the drift", |app| {
        app.list_at("/status/resources").iter().all(|object| object["status"] == "OutOfSync")
    });

    let diff = admin.swell(1, &format!("app diff {name}"));
    assert_line(&diff, &["replicas: 3 -> 1", HAND]);
    assert_line(&diff, &["token"]);
    assert!(!diff.contains("-value") && !diff.contains(&BASE64_STANDARD.encode("second-value")), "{diff}");
    admin.swell(7, &format!("app diff {name} --diff-exit-code 7"));
    admin.swell(0, &format!("app diff {name} --exit-code=false"));
}

#[test]
fn the_tree_gives_the_reason_of_a_failure_and_actions_run() {
    let case = Case::new();
    let (admin, name) = (User::admin(&case), &case.name);
    case.commit_objects([deployment("web", "web:1"), job("migrate", "migrate:fail")]);
    case.create_app(json!({ "spec": { "syncPolicy": { "automated": { "selfHeal": false } } } }));
    case.wait_app("the failure", |app| health(app) == "Degraded");

    let has_pods = |tree: &String| {
        tree.contains("   └─ Pod") && tree.lines().any(|line| line.contains("Pod") && line.contains("Degraded"))
    };
    let tree = case.eventually("the Pods", || admin.swell(0, &format!("app resources {name}")), has_pods);
    assert_line(&tree, &["Job", "migrate", "Synced", "Degraded", "backoff limit"]);
    assert_line(&tree, &["└─ ReplicaSet"]);

    assert_line(&admin.swell(0, &format!("app actions list {name}")), &["Deployment", "web", "restart"]);
    admin.swell(1, &format!("app actions run {name} restart"));
    admin.swell(0, &format!("app actions run {name} restart --kind Deployment"));
    assert!(
        case.get("Deployment", "web")["spec"]["template"].annotation("kubectl.kubernetes.io/restartedAt").is_some()
    );
    assert_line(&admin.swell(20, &format!("app actions run {name} restrat --kind Deployment")), &["restart"]);
    assert_line(&case.log(ALL), &["audit", r#""user":"admin""#, "RunResourceAction", name, r#""action":"restart""#]);
}

#[test]
fn an_operation_is_terminated() {
    let case = Case::new();
    let (admin, name) = (User::admin(&case), &case.name);
    case.commit_objects([job("first", "first:hold").hook("PreSync"), config_map("settings", "one")]);
    case.create_app(manual());
    assert_line(&admin.swell(20, &format!("app terminate-op {name}")), &["No operation"]);
    std::thread::scope(|scope| {
        let sync = scope.spawn(|| admin.swell(1, &format!("app sync {name}")));
        case.wait_held("first");
        assert_line(&admin.swell(20, &format!("app sync {name}")), &["another operation"]);
        admin.swell(0, &format!("app terminate-op {name}"));
        assert_line(&sync.join().unwrap(), &["Operation has completed with phase"]);
    });
    assert!(!case.exists("ConfigMap", "settings"));
}

#[test]
fn a_plan_shows_what_a_branch_would_do_and_writes_nothing() {
    let case = Case::new();
    let (admin, name, repo) = (User::admin(&case), &case.name, case.repo.url());
    let file = |object: Value| Change::File(object.to_string().into_bytes());
    case.commit([
        ("a/kept.json", config_map("kept", "one")),
        ("a/old.json", config_map("old", "one")),
        ("b/same.json", config_map("same", "one")),
    ]);
    let other = case.sibling();
    other.create_app(json!({ "spec": { "source": { "repoURL": repo, "path": "b" } } }));
    case.create_app(json!({ "spec": { "source": { "path": "a" } } }));
    case.synced();
    other.synced();
    case.repo.git(&["branch", "change", "main"]).unwrap();
    let changes = [
        ("a/kept.json", file(config_map("kept", "two"))),
        ("a/new.json", file(config_map("new", "one").wave(-1))),
        ("a/old.json", Change::Remove),
    ];
    case.repo.commit_to("change", changes).unwrap();
    let before = case.list("ConfigMap");

    let plan: Value =
        serde_json::from_str(&admin.swell(0, &format!("plan --repo {repo} --revision change -o json"))).unwrap();
    assert_eq!((plan["examined"].as_i64(), plan.list_at("/applications").len()), (Some(2), 1), "{plan}");
    let steps: Vec<_> = plan
        .list_at("/applications/0/steps")
        .iter()
        .map(|step| format!("{} {}", step.str_at("/action"), step.str_at("/name")))
        .collect();
    assert_eq!(steps[0], "create new", "{plan}");
    assert!(steps.len() == 3 && steps.contains(&"change kept".into()) && steps.contains(&"prune old".into()), "{plan}");
    let markdown = admin.swell(0, &format!("plan --repo {repo} --revision change -o markdown"));
    assert_line(&markdown, &["```diff"]);
    assert_line(&markdown, &["1 of 2 Applications affected: 1 to create, 1 to change, 1 to prune"]);
    assert_line(&admin.swell(1, &format!("app diff {name} --revision change")), &[r#""one" -> "two""#]);
    assert_line(&admin.swell(1, &format!("plan --repo {repo} --revision no-such-branch")), &["!", "no-such-branch"]);
    assert_eq!(case.list("ConfigMap"), before);
}

#[test]
fn a_plan_shows_the_applications_that_a_set_would_add_change_and_delete() {
    let rights = policy("p, dev, applicationsets, get, default/*, allow");
    let case = Private::up().settings(json!({ "accounts.dev": "apiKey" })).object(rights).start();
    let (admin, repo) = (User::admin(&case), case.repo.url());
    let entry = |name: &str, tier: &str| json!({ "name": name, "tier": tier }).to_string();
    case.commit(["kept", "moved", "old"].map(|name| (format!("{name}.json"), entry(name, "low"))));
    let metadata = json!({ "name": "{{name}}", "namespace": null, "labels": { "tier": "{{tier}}" } });
    let source = json!({ "repoURL": case.sibling().repo.url() });
    let spec = json!({ "source": source, "syncPolicy": null });
    let template = case.app_manifest(json!({ "apiVersion": null, "kind": null, "metadata": metadata, "spec": spec }));
    let generators = json!([{ "git": { "repoURL": repo, "revision": "HEAD", "files": [{ "path": "*.json" }] } }]);
    let spec = json!({ "spec": { "generators": generators, "template": template } });
    case.apply_in_hub(object("argoproj.io/v1alpha1", "ApplicationSet", "tiers", spec));
    let names = || admin.swell(0, "app list -o name");
    let before = case.eventually("the Applications", names, |names| names.lines().count() == 3);

    let file = |name, tier| (format!("{name}.json"), Change::File(entry(name, tier).into()));
    let changes = [file("new", "low"), file("moved", "high"), ("old.json".into(), Change::Remove)];
    case.repo.commit_to("change", changes).unwrap();
    let plan = admin.swell(0, &format!("plan --repo {repo} --revision change"));
    for parts in [
        ["+ create Application", "/new"],
        ["~ change Application", "/moved"],
        ["metadata.labels.tier", r#""low" -> "high""#],
        ["- prune Application", "/old"],
        ["and 1 set affected", "1 to create, 1 to change, 1 to prune"],
    ] {
        assert_line(&plan, &parts);
    }
    assert_line(&admin.swell(1, &format!("plan --repo {repo} --revision no-such-branch")), &["!", "no-such-branch"]);
    let without_applications = admin.account("dev").swell(0, &format!("plan --repo {repo} --revision change"));
    assert!(without_applications.contains("/moved") && !without_applications.contains("low"), "{without_applications}");
    assert_eq!(names(), before);
}

#[test]
fn projects_repositories_and_clusters_are_managed() {
    let case = Private::up().start();
    let (admin, name, repo) = (User::admin(&case), &case.name, case.repo.url());
    let kubeconfig = case.cluster.admin_kubeconfig("registered").unwrap();
    let context = yaml(&std::fs::read_to_string(&kubeconfig).unwrap()).str_at("/contexts/0/name").to_owned();
    admin.swell(
        0,
        &format!("cluster add {context} --kubeconfig {} --name second --label tier=test", kubeconfig.display()),
    );
    admin.swell(0, &format!("repo add {repo} --username someone --password hidden-word --project team"));
    admin.swell(0, "repocreds add http://127.0.0.1:1/group --username other --password hidden-word");
    let listed = ["cluster", "repo", "repocreds"].map(|kind| admin.swell(0, &format!("{kind} list -o yaml"))).concat();
    assert!(["second", "in-cluster", "someone", "other"].iter().all(|word| listed.contains(word)), "{listed}");
    assert!(!listed.contains("hidden-word") && !listed.contains("keyData"), "{listed}");
    admin.ok("PUT", "/clusters/second?id.type=name&updatedFields=labels", json!({ "labels": { "tier": "prod" } }));
    assert_line(&admin.swell(0, "cluster get second -o yaml"), &["tier: prod"]);

    for line in ["create team", "role create team ci", "role add-policy team ci -a * -o *"] {
        admin.swell(0, &format!("proj {line}"));
    }
    let ci = admin.with_token(&admin.swell(0, "proj role create-token team ci -i pipeline"));
    case.commit_objects([config_map("settings", "one")]);
    case.create_namespace();
    let create = format!("app create {name} --repo {repo} --path . --dest-name second --dest-namespace {name}");
    assert_line(&ci.swell(20, &create), &["permission denied"]);
    assert_line(&ci.swell(20, &format!("{create} --project team")), &["allowed destinations"]);
    admin.swell(0, &format!("proj add-destination team second {name} --name"));
    ci.swell(0, &format!("{create} --project team"));
    ci.swell(0, &format!("app sync {name}"));
    assert!(case.exists("ConfigMap", "settings"));
    assert_line(&ci.swell(20, &format!("app set {name} --project default")), &["permission denied"]);
    assert_eq!(ci.swell(0, "proj list -o name"), "team\n");

    admin.swell(0, "proj role delete-token team ci pipeline");
    assert_line(&ci.swell(20, "app list"), &["no longer lists"]);
    assert_line(&admin.swell(20, "proj delete team"), &["referenced by 1"]);
    admin.swell(0, &format!("app delete {name} --cascade=false --wait"));
    assert!(case.exists("ConfigMap", "settings"));
    for line in
        ["proj delete team", "cluster rm second", &format!("repo rm {repo}"), "repocreds rm http://127.0.0.1:1/group"]
    {
        admin.swell(0, line);
    }
    assert_eq!(
        ["proj", "cluster", "repo"].map(|kind| admin.swell(0, &format!("{kind} list -o name"))).concat(),
        "default\nhttps://kubernetes.default.svc\n"
    );
}

#[test]
fn logs_come_from_the_pods_of_the_application() {
    let case = Case::new();
    let (admin, name) = (User::admin(&case), &case.name);
    // A node of its own, whose log ends and has known times.
    let lines = "2026-01-02T03:04:05.000000001Z starting\n2026-01-02T03:04:06.000000001Z Ready to serve\n";
    let kubelet =
        swell_testbed::HttpServer::start(axum::Router::new().fallback(lines), swell_testbed::Tls::On).unwrap();
    let status = json!({
        "addresses": [{ "type": "InternalIP", "address": "127.0.0.1" }],
        "daemonEndpoints": { "kubeletEndpoint": { "Port": kubelet.address().port() } },
    });
    case.cluster
        .api
        .create("", &object("v1", "Node", name, json!({ "spec": { "unschedulable": true }, "status": status })))
        .unwrap();
    case.commit_objects([
        deployment("web", "web:1").with(json!({ "spec": { "template": { "spec": { "nodeName": name } } } }))
    ]);
    case.create_app(json!({}));
    case.until("the Pod", || {
        admin
            .call("GET", &format!("/applications/{name}/resource-tree"), Value::Null)
            .1
            .to_string()
            .contains(r#""Pod""#)
    });

    assert_eq!(admin.swell(0, &format!("app logs {name}")), "starting\nReady to serve\n");
    assert_eq!(
        admin.swell(0, &format!("app logs {name} --kind Deployment --name web --filter ready --follow")),
        "Ready to serve\n"
    );
    admin.swell(20, &format!("app logs {name} --kind Pod --name foreign --namespace default"));
    case.cluster.api.delete("Node", "", name).unwrap();
}

#[test]
fn a_stateful_sets_claims_are_its_children_and_no_orphans() {
    let case = Private::up().start();
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let claim = |name| object("v1", "PersistentVolumeClaim", name, json!({ "spec": spec }));
    let templates = json!({ "kind": "StatefulSet", "spec": { "volumeClaimTemplates": [claim("data")] } });
    case.commit_objects([deployment("db", "db:1").with(templates), claim("own")]);
    case.create_app(case.project(json!({ "orphanedResources": { "warn": true } })));
    case.wait_exists("PersistentVolumeClaim", "data-db-0");
    case.apply(claim("stray-db"));
    let warning = case.wait_condition("OrphanedResourceWarning", "stray-db");
    assert!(warning.starts_with("Application has 1 orphaned resources"), "{warning}");

    let tree = User::admin(&case).get(&format!("/applications/{}/resource-tree", case.name));
    let node = |name| tree.list_at("/nodes").iter().find(|node| node["name"] == name);
    assert_eq!(node("data-db-0").unwrap()["parentRefs"][0]["name"], "db");
    assert_eq!(node("stray-db"), None);
}

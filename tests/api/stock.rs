//! Argo CD's own `argocd` program against Swell. SWELL_TEST_ARGOCD gives its path.

use super::*;

fn program() -> String {
    std::env::var("SWELL_TEST_ARGOCD").expect("set SWELL_TEST_ARGOCD to the path of a stock argocd")
}

fn walk_through(program: &str, case: &Case, login: &str) {
    let (user, name, repo) = (User::stranger(case), &case.name, case.repo.url());
    std::fs::create_dir_all(&user.home).unwrap();
    let argocd = |code, line: &str| user.run(program, code, line);
    argocd(20, &format!("login {login} --username admin --password wrong"));
    argocd(0, &format!("login {login} --username admin --password {}", admin_password(case)));

    let first = case.commit_objects([config_map("settings", "one"), deployment("web", "web:1").wave(1)]);
    argocd(
        0,
        &format!(
            "app create {name} --repo {repo} --path . --dest-name in-cluster --dest-namespace {name} --sync-option CreateNamespace=true -l case={name}"
        ),
    );
    assert_line(&argocd(0, &format!("app list -l case={name}")), &[name, "default", "Manual"]);
    assert_line(&argocd(0, &format!("app get {name} --refresh")), &["Sync Status", "OutOfSync"]);
    assert_line(&argocd(0, &format!("app sync -l case={name} --timeout 120")), &["Phase", "Succeeded"]);
    assert_line(&argocd(0, &format!("app wait {name} --timeout 120")), &["Health Status", "Healthy"]);
    let diff = |code, flags| {
        let output =
            user.command(program, &format!("app diff {name}{flags}")).env("PATH", "/usr/bin:/bin").output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(diff(0, ""), "");

    let second = case.commit_objects([config_map("settings", "two"), deployment("web", "web:1").wave(1)]);
    assert_line(&diff(1, " --refresh"), &[">", "value: two"]);
    argocd(0, &format!("app sync {name} --timeout 120"));
    let history = argocd(0, &format!("app history {name}"));
    assert!(history.contains(&first[..7]) && history.contains(&second[..7]), "{history}");
    argocd(0, &format!("app rollback {name} 0 --timeout 120"));
    assert_eq!(case.get("ConfigMap", "settings")["data"]["value"], "one");

    assert_line(&argocd(0, &format!("app get {name} -o tree")), &["ReplicaSet"]);
    assert_line(&argocd(0, &format!("app manifests {name}")), &["value: two"]);
    argocd(0, &format!("app actions run {name} restart --kind Deployment"));
    argocd(0, &format!("app set {name} --sync-policy automated --self-heal"));
    assert_eq!(case.app()["spec"]["syncPolicy"]["automated"]["selfHeal"], true);
    argocd(0, &format!("proj create team -s {repo}"));
    argocd(0, "proj add-destination team https://kubernetes.default.svc team");
    assert_line(&argocd(0, "proj list"), &["team", repo]);
    assert_line(&argocd(0, "cluster list"), &["in-cluster"]);
    argocd(0, "repo list");

    let ci = User::stranger(case).with_token(&argocd(0, "account generate-token --account ci"));
    assert_eq!(ci.get("/session/userinfo")["username"], "ci");
    assert_line(&argocd(20, &format!("app get {name} --auth-token {}", ci.token)), &["permission denied"]);
    // The two programs share the file of logins.
    assert_line(&user.swell(0, "app list"), &[name]);
    argocd(0, &format!("app delete {name} -y"));
    case.wait_gone("ConfigMap", "settings");
}

#[test]
#[ignore = "needs Argo CD's program, in SWELL_TEST_ARGOCD"]
fn argocd_works_over_grpc_with_tls() {
    let program = program();
    let (case, address, _) = logins::with_tls();
    walk_through(&program, &case, &format!("{address} --insecure"));
}

#[test]
#[ignore = "needs Argo CD's program, in SWELL_TEST_ARGOCD"]
fn argocd_works_over_grpc_web() {
    let program = program();
    let case = Private::up().settings(json!({ "accounts.ci": "apiKey" })).start();
    let address = case.swell().url().unwrap().replace("http://", "");
    walk_through(&program, &case, &format!("{address} --plaintext --grpc-web --skip-test-tls"));
}

#[test]
#[ignore = "needs Argo CD's program, in SWELL_TEST_ARGOCD"]
fn argocd_manages_sets() {
    let (program, case) = (program(), Private::up().start());
    let admin = User::admin(&case);
    std::fs::create_dir_all(&admin.home).unwrap();
    let argocd = |line: &str| admin.run(&program, 0, &format!("appset {line} --grpc-web"));
    let file = |name: &str, spec: Value| {
        let path = admin.home.join(format!("{name}.json"));
        let set = object("argoproj.io/v1alpha1", "ApplicationSet", name, json!({ "spec": spec }));
        std::fs::write(&path, set.to_string()).unwrap();
        path.display().to_string()
    };

    let template = json!({ "metadata": { "name": "{{name}}-{{size}}" }, "spec": case.app_manifest(manual())["spec"] });
    let matrix = json!({ "generators": [{ "clusters": {} }, { "list": { "elements": [{ "size": "small" }] } }] });
    let web = file("web", json!({ "generators": [{ "matrix": matrix }], "template": template }));
    assert_line(&argocd(&format!("generate {web}")), &["in-cluster-small"]);
    assert_line(&argocd(&format!("create {web} --dry-run -o yaml")), &["name: in-cluster-small"]);
    assert_line(&argocd(&format!("create {web} --wait")), &["'web' created"]);
    assert_line(&argocd(&format!("create {web}")), &["'web' unchanged"]);
    assert_line(&argocd("list"), &["web", "Healthy"]);
    assert_line(&argocd("delete web -y --wait"), &["deleted"]);

    // Its option is wrong, so it is only stored, and no generator runs.
    let mut spec = yaml(include_str!("../../services/gateway/src/transport/schema/every_generator.yaml"));
    spec["template"]["spec"]["project"] = "default".into();
    spec["goTemplateOptions"] = json!(["no-such-option"]);
    argocd(&format!("create {}", file("every", spec.clone())));
    assert_eq!(case.get_in_hub("ApplicationSet", "every")["spec"]["generators"][0], spec["generators"][0]);
    let shown: Value = serde_json::from_str(&argocd("get every -o json")).unwrap();
    let mut leaves = vec![(String::new(), &spec)];
    while let Some((path, value)) = leaves.pop() {
        match value {
            Value::Object(fields) => leaves.extend(fields.iter().map(|(key, field)| (format!("{path}/{key}"), field))),
            Value::Array(items) => {
                leaves.extend(items.iter().enumerate().map(|(at, item)| (format!("{path}/{at}"), item)))
            }
            leaf => assert_eq!(shown["spec"].pointer(&path), Some(leaf), "{path}"),
        }
    }
}

use swell_tools::Tool;

use super::*;

#[track_caller]
fn applied(case: &Case, name: &str, commit: &str) -> Value {
    case.wait_reason("Kustomization", name, "ReconciliationSucceeded", &format!("Applied revision: main@sha1:{commit}"))
}

#[test]
fn the_flux_program_gets_reconciles_suspends_and_resumes() {
    let case = add_ons();
    let first = case.commit([("app/settings.yaml", config_map("settings", "one"))]);
    case.apply(git_source(&case, "1h"));
    case.apply(kustomization(&case, "app", json!({})));
    applied(&case, "app", &first);
    assert_eq!(case.get("ConfigMap", "settings").label("kustomize.toolkit.fluxcd.io/name"), Some("app"));
    let listed = case.run(Tool::FLUX, "get all");
    for name in ["gitrepository/git", "kustomization/app"] {
        let line = listed.lines().find(|line| line.starts_with(name)).unwrap_or_else(|| panic!("{listed}"));
        assert!(line.contains(&format!("main@sha1:{first:.8}")) && line.contains("True"), "{line}");
    }

    let second = case.commit([("app/settings.yaml", config_map("settings", "two"))]);
    let said = case.run(Tool::FLUX, "reconcile kustomization app --with-source");
    assert!(said.contains(&format!("applied revision main@sha1:{second}")), "{said}");
    assert_eq!(case.value("settings"), "two");

    case.run(Tool::FLUX, "suspend kustomization app");
    let application = || {
        let all = case.cluster.api.list("Application", case.hub_namespace()).unwrap();
        let from = format!("Kustomization/{}/app", case.name);
        all.into_iter().find(|one| one.annotation("swell.cd/compiled-from") == Some(&from)).unwrap()
    };
    case.eventually("automation to stop", application, |app| app["spec"]["syncPolicy"]["automated"].is_null());
    let third = case.commit([("app/settings.yaml", config_map("settings", "three"))]);
    assert!(case.run(Tool::FLUX, "reconcile source git git").contains(&third));
    assert_eq!(application()["spec"]["sources"][0]["targetRevision"], second);
    assert!(case.run(Tool::FLUX, "resume kustomization app").contains(&third));
    assert_eq!(case.value("settings"), "three");

    case.delete("ConfigMap", "settings");
    case.wait_exists("ConfigMap", "settings");
    case.delete("Kustomization", "app");
    case.wait_gone("ConfigMap", "settings");
    let left = || case.cluster.api.list("Secret", case.hub_namespace()).unwrap();
    let is_its =
        |secret: &Value| secret.annotation("swell.cd/compiled-from").is_some_and(|from| from.contains(&case.name));
    case.until("its inputs to go", || !left().iter().any(is_its));
}

#[test]
fn a_dependent_waits_for_health_at_the_same_revision() {
    let case = add_ons();
    let commit = |image: &str, value: &str| {
        case.commit([("base/db.yaml", deployment("db", image)), ("app/settings.yaml", config_map("settings", value))])
    };
    let first = commit("db:hold", "one");
    case.apply(git_source(&case, "1s"));
    case.apply(kustomization(&case, "app", json!({ "dependsOn": [{ "name": "base" }] })));
    case.wait_reason("Kustomization", "app", "DependencyNotReady", "/base' not found");
    case.apply(kustomization(&case, "base", json!({ "wait": true, "timeout": "1s" })));
    case.wait_reason("Kustomization", "base", "HealthCheckFailed", &format!("Deployment/{}/db", case.name));
    assert!(!case.exists("ConfigMap", "settings"));
    case.release("db");
    applied(&case, "app", &first);

    let check = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "db" });
    case.apply(kustomization(&case, "base", json!({ "healthChecks": [check] })));
    let second = commit("hold:2", "two");
    case.wait("Kustomization", "base", |base| {
        base.str_at("/status/lastAttemptedRevision").ends_with(&second) && truth(base, "Healthy") == "Unknown"
    });
    case.wait_reason("Kustomization", "app", "DependencyNotReady", "/base'");
    assert_eq!(case.value("settings"), "one");
    case.release("db");
    applied(&case, "app", &second);
    assert_eq!(case.value("settings"), "two");
}

#[test]
fn bad_input_is_named_and_withdraws_nothing() {
    let case = add_ons();
    let commit = case.commit([("app/settings.yaml", config_map("settings", "${word} ${other:=x} $plain"))]);
    case.apply(git_source(&case, "1s"));
    let patch = json!({ "patch": r#"[{"op": "add", "path": "/data/patched", "value": "here"}]"#, "target": { "kind": "ConfigMap" } });
    let spec =
        json!({ "postBuild": { "substituteFrom": [{ "kind": "Secret", "name": "words" }] }, "patches": [patch] });
    case.apply(kustomization(&case, "app", spec.clone()));
    case.wait_reason("Kustomization", "app", "BuildFailed", &format!("Secret {}/words not found", case.name));
    case.apply(secret("words", json!({ "word": "one" })));
    applied(&case, "app", &commit);
    assert_eq!(case.get("ConfigMap", "settings")["data"], json!({ "value": "one x $plain", "patched": "here" }));
    case.apply(secret("words", json!({ "word": "two" })));
    let uid = case.wait("ConfigMap", "settings", |map| map["data"]["value"] == "two x $plain").uid().to_owned();

    for (more, reason, text) in [
        (
            json!({ "kubeConfig": { "secretRef": { "name": "other" } } }),
            "InvalidSpec",
            "spec.kubeConfig is not honoured",
        ),
        (json!({ "prnue": true }), "InvalidSpec", "spec.prnue is not a field that Swell knows: did you mean prune?"),
        (json!({ "path": "./nowhere" }), "BuildFailed", "nowhere"),
        (json!({ "sourceRef": { "name": "other" } }), "ArtifactFailed", "/other not found"),
    ] {
        case.apply(kustomization(&case, "app", spec.clone().with(more)));
        let refused = case.wait_reason("Kustomization", "app", reason, text);
        assert_eq!(truth(&refused, "Stalled") == "True", reason == "InvalidSpec");
    }
    case.apply(kustomization(&case, "app", spec));
    applied(&case, "app", &commit);
    case.patch("GitRepository", "git", json!({ "spec": { "ref": { "branch": "gone" } } }));
    let source = case.wait_reason("GitRepository", "git", "GitOperationFailed", "gone");
    assert!(source.str_at("/status/artifact/revision").ends_with(&commit));

    case.apply(kustomization(&case, "rival", json!({ "path": "./app" })));
    let rival = case.wait("Kustomization", "rival", |rival| truth(rival, "Conflict") == "True");
    let expected =
        format!("Kustomization {0}/rival wants ConfigMap/settings, which Kustomization {0}/app has", case.name);
    assert_eq!(status_condition(&rival, "Conflict")["message"], expected);
    let settings = case.get("ConfigMap", "settings");
    assert_eq!((settings.uid(), settings.str_at("/data/value")), (uid.as_str(), "two x $plain"));
}

#[test]
fn what_flux_left_is_pruned_from_its_inventory_as_the_service_account() {
    let case = add_ons();
    let commit = case.commit([("app/settings.yaml", config_map("settings", "new"))]);
    let of_flux = |name: &str, owner: &str| {
        let marked = config_map(name, "old").labelled("kustomize.toolkit.fluxcd.io/name", owner);
        case.apply(marked.labelled("kustomize.toolkit.fluxcd.io/namespace", &case.name))
    };
    let before = [("settings", "app"), ("stale", "app"), ("moved", "other")].map(|(name, owner)| of_flux(name, owner));
    case.apply(git_source(&case, "1h"));
    case.apply(kustomization(
        &case,
        "app",
        json!({ "suspend": true, "serviceAccountName": "deployer", "retryInterval": "1s" }),
    ));
    let entry = |object: &Value| json!({ "id": format!("{}_{}__ConfigMap", case.name, object.name()), "v": "v1" });
    case.patch_status("Kustomization", "app", json!({ "inventory": { "entries": before.each_ref().map(entry) } }));
    case.patch("Kustomization", "app", json!({ "spec": { "suspend": false } }));
    case.wait("Kustomization", "app", |app| {
        let message = status_condition(app, "Ready").str_at("/message");
        message.contains("forbidden") && message.contains(&format!("serviceaccount:{}:deployer", case.name))
    });
    assert_eq!(case.value("settings"), "old");

    let role = json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" });
    let subject = json!({ "kind": "ServiceAccount", "name": "deployer", "namespace": case.name });
    case.apply(object(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        "deployer",
        json!({ "roleRef": role, "subjects": [subject] }),
    ));
    let app = applied(&case, "app", &commit);
    assert_eq!(app["status"]["inventory"]["entries"], json!([entry(&before[0])]));
    case.wait_gone("ConfigMap", "stale");
    assert_eq!((case.get("ConfigMap", "settings").uid(), case.value("settings")), (before[0].uid(), json!("new")));
    assert!(case.exists("ConfigMap", "moved"));

    case.patch("Kustomization", "app", json!({ "spec": { "deletionPolicy": "Orphan" } }));
    case.delete("Kustomization", "app");
    case.wait_gone("Kustomization", "app");
    assert!(case.exists("ConfigMap", "settings"));
}

#[test]
fn a_flux_instance_gives_the_source_that_no_repository_has() {
    let case = add_ons();
    let commit = case.commit([("README", "")]);
    let sync = json!({ "kind": "GitRepository", "url": case.repo.url(), "ref": "refs/heads/main" });
    case.apply(object("fluxcd.controlplane.io/v1", "FluxInstance", "flux", json!({ "spec": { "sync": sync } })));
    case.wait_reason("GitRepository", &case.name, "Succeeded", &format!("refs/heads/main@sha1:{commit}"));
}

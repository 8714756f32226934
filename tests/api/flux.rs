//! Flux's objects, with the test in the place of Flux's controllers.

use swell_api::foreign::{self, Kind};

use super::*;

const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// Every gateway on a cluster shows its Flux objects, so they must stay off the shared one.
fn start(rights: &str) -> Case {
    let settings = json!({ "accounts.dev": "apiKey" });
    let case = Private::up().own_cluster().settings(settings).object(policy(rights)).start();
    ["team", "shared"].into_iter().for_each(|name| drop(case.apply(namespace(name))));
    case
}

fn ready(status: &str, reason: &str, message: &str) -> Value {
    json!({ "conditions": [{ "type": "Ready", "status": status, "reason": reason, "message": message }] })
}

fn succeeded() -> Value {
    ready("True", "Succeeded", "done")
}

/// `path` is NAMESPACE/NAME.
fn put(case: &Case, kind: Kind, path: &str, spec: Value, status: Value) {
    let (namespace, name) = path.split_once('/').unwrap();
    let made =
        case.apply(object(&kind.api_version(), kind.kind, name, json!({ "spec": spec })).in_namespace(namespace));
    case.patch_status(kind.kind, path, status.with(json!({ "observedGeneration": made["metadata"]["generation"] })));
}

fn from_git(more: Value) -> Value {
    json!({ "path": "./", "sourceRef": { "kind": "GitRepository", "namespace": "shared", "name": "git" } }).with(more)
}

fn rows(user: &User, query: &str) -> Vec<String> {
    let row = |row: &Value| ["/state", "/kind", "/name"].map(|at| row.str_at(at)).join(" ");
    user.get(&format!("/fleet?{query}")).list_at("/items").iter().map(row).collect()
}

/// Waits for a request that is not yet answered, and answers it.
fn answer(case: &Case, kind: &str, path: &str, status: Value) {
    let is_asked = |object: &Value| {
        object.annotation(REQUESTED_AT).is_some_and(|at| at != object.str_at("/status/lastHandledReconcileAt"))
    };
    let asked = case.wait(kind, path, is_asked);
    let echo = json!({ "lastHandledReconcileAt": asked.annotation(REQUESTED_AT), "observedGeneration": asked["metadata"]["generation"] });
    case.patch_status(kind, path, status.with(echo));
}

#[test]
fn kinds_that_appear_are_shown_and_diagnosed_within_the_callers_rights() {
    let case = start("p, dev, applications, get, flux.team/*, allow");
    let admin = User::admin(&case);
    let dev = admin.account("dev");
    assert_eq!((rows(&admin, ""), admin.status("/flux/ks/team/apps")), (vec![], 404));

    // An older Flux serves this kind only in a version that its group does not prefer.
    let old_oci = Kind { version: "v1beta2", ..foreign::OCI_REPOSITORY };
    for kind in [foreign::GIT_REPOSITORY, old_oci, foreign::KUSTOMIZATION, foreign::HELM_RELEASE, foreign::ALERT] {
        case.apply(kind.crd());
    }
    let url = "https://robot:correct-horse@git.example.com/all.git";
    let stale = ready("False", "GitOperationFailed", &format!("unable to clone '{url}'"));
    let stale = stale.with(json!({ "artifact": { "revision": "main@sha1:abc" } }));
    put(&case, foreign::GIT_REPOSITORY, "shared/git", json!({ "url": url }), stale);
    put(&case, old_oci, "team/chart", json!({ "url": "oci://example.com/web" }), ready("False", "Failed", "denied"));
    let waiting = || ready("False", "DependencyNotReady", "a dependency is not ready");
    let after = |namespace, name| from_git(json!({ "dependsOn": [{ "namespace": namespace, "name": name }] }));
    put(&case, foreign::KUSTOMIZATION, "shared/crds", from_git(json!({})), ready("False", "BuildFailed", "bad file"));
    put(&case, foreign::KUSTOMIZATION, "shared/infra", after("shared", "crds"), waiting());
    put(&case, foreign::KUSTOMIZATION, "team/apps", after("shared", "infra"), waiting());
    let entries = json!([{ "id": "team_web_helm.toolkit.fluxcd.io_HelmRelease" }, { "id": "team_token__Secret" }]);
    let secrets =
        json!({ "postBuild": { "substitute": { "key": "correct-horse" } }, "patches": [{ "patch": "correct-horse" }] });
    let inventory = succeeded().with(json!({ "inventory": { "entries": entries } }));
    put(&case, foreign::KUSTOMIZATION, "team/base", from_git(secrets), inventory);
    let release = json!({ "chartRef": { "kind": "OCIRepository", "name": "chart" }, "values": { "db": { "password": "correct-horse" } } });
    put(&case, foreign::HELM_RELEASE, "team/web", release.clone(), ready("False", "SourceNotReady", "no chart"));
    let last_applied = json!({ "kubectl.kubernetes.io/last-applied-configuration": release.to_string() });
    case.patch("HelmRelease", "team/web", json!({ "metadata": { "annotations": last_applied } }));
    put(&case, foreign::ALERT, "team/pager", json!({}), json!({}));

    // As the generator makes it. The other has only the label and the annotation, and stays a row of its own.
    for (name, project) in [("impostor", "default"), ("team-base", "flux.team")] {
        let app = case.app_manifest(json!({ "metadata": { "name": name }, "spec": { "project": project } }));
        let app = app.labelled("swell.cd/compiled", "flux").annotated("argocd.argoproj.io/skip-reconcile", "true");
        case.apply_in_hub(app.annotated("swell.cd/compiled-from", "Kustomization/team/base"));
    }
    case.until("the Application", || admin.get("/applications").list_at("/items").len() == 2);
    let expected = [
        "Failed OCIRepository chart",
        "Failed Kustomization crds",
        "Failed GitRepository git",
        "Failed HelmRelease web",
        "Unknown Application impostor",
        "Progressing Kustomization apps",
        "Progressing Kustomization infra",
        "Synced Kustomization base",
        "Synced Alert pager",
    ];
    case.eventually("the fleet", || rows(&admin, ""), |rows| *rows == expected);
    assert_eq!(rows(&admin, "kind=ks&project=flux.team&state=Synced"), ["Synced Kustomization base"]);
    assert_eq!(rows(&dev, "").len(), 5);

    let base = admin.get("/flux/Kustomization/team/base");
    assert_eq!(base["application"], format!("{}/team-base", case.hub_namespace()));
    assert_eq!((base.str_at("/findings/0/code"), base.str_at("/findings/0/severity")), ("source-stale", "warning"));
    let overview = send(admin.request("GET", "/api/v1/stream/applications/team-base/overview"));
    let overview: Value = serde_json::from_str(read_until(overview, "\n").0.lines().next().unwrap()).unwrap();
    assert_eq!(overview["result"]["compiledFrom"]["name"], "base");

    let printed = admin.swell(0, "flux get ks base -n team");
    assert_line(&printed, &["source", "GitRepository shared/git", "Failed"]);
    assert_line(&printed, &["inventory", "HelmRelease team/web", "Failed"]);
    assert_line(&admin.swell(0, "flux get ks apps -n team"), &["waits for Kustomization shared/crds, which is Failed"]);
    assert_line(&admin.swell(0, "flux list hr"), &["web", "OCIRepository team/chart has never been fetched"]);
    assert_eq!(admin.get("/flux/gitrepo/shared/git").list_at("/consumedBy").len(), 4);

    let own_view = dev.get("/flux/ks/team/apps").to_string() + &dev.get("/fleet").to_string();
    assert!(own_view.contains("It waits for Kustomization shared/infra."), "{own_view}");
    assert!(!own_view.contains("crds") && !own_view.contains("git.example.com"), "{own_view}");
    assert_eq!((dev.status("/flux/ks/shared/crds"), dev.status("/flux/ks/shared/absent")), (403, 403));
    assert_eq!(admin.status("/flux/Deployment/team/web"), 400);
    for path in ["/fleet", "/fleet?view=sources", "/flux/ks/team/base", "/flux/hr/team/web", "/flux/gitrepo/shared/git"]
    {
        assert!(!admin.get(path).to_string().contains("correct-horse"), "{path}");
    }

    case.delete("CustomResourceDefinition", "kustomizations.kustomize.toolkit.fluxcd.io");
    let freed = "Unknown Application team-base".to_owned();
    case.eventually("the rest", || rows(&admin, ""), |rows| rows.len() == 6 && rows.contains(&freed));
}

#[test]
fn the_verbs_keep_fluxs_handshake_and_are_authorised_and_audited() {
    let case = start("p, dev, applications, *, flux.team/*, allow");
    for kind in [foreign::GIT_REPOSITORY, foreign::KUSTOMIZATION, foreign::HELM_RELEASE] {
        case.apply(kind.crd());
    }
    put(&case, foreign::GIT_REPOSITORY, "shared/git", json!({}), succeeded());
    put(&case, foreign::KUSTOMIZATION, "team/apps", from_git(json!({})), succeeded());
    put(&case, foreign::HELM_RELEASE, "team/web", json!({ "values": { "kept": 1 } }), succeeded());
    let admin = User::admin(&case);
    let dev = admin.account("dev");
    case.until("the objects", || rows(&admin, "state=Synced").len() == 3);
    let requested = |kind, path| case.get(kind, path).annotation(REQUESTED_AT).map(String::from);
    let during = |user: &User, code, line: &str, controller: &dyn Fn()| {
        std::thread::scope(|scope| {
            let command = scope.spawn(|| user.swell(code, line));
            controller();
            command.join().unwrap()
        })
    };

    let with_source = "flux reconcile ks apps -n team --with-source";
    assert_line(&dev.swell(20, with_source), &["permission denied for its source GitRepository shared/git"]);
    let unreachable = || answer(&case, "GitRepository", "shared/git", ready("False", "Failed", "no route"));
    assert_line(&during(&admin, 20, with_source, &unreachable), &["shared/git has failed: no route"]);
    assert_eq!(requested("Kustomization", "team/apps"), None);
    let printed = during(&admin, 0, with_source, &|| {
        answer(&case, "GitRepository", "shared/git", succeeded());
        answer(&case, "Kustomization", "team/apps", succeeded().with(json!({ "lastAppliedRevision": "v2" })));
    });
    assert_line(&printed, &["Kustomization team/apps is ready at v2"]);
    assert_line(&dev.swell(20, "flux reconcile ks apps -n team --timeout 1s"), &["not ready after 1 s"]);

    let stalled = json!({ "conditions": [{ "type": "Stalled", "status": "True" }, { "type": "Ready", "status": "False", "message": "gave up" }] });
    let stall = || answer(&case, "HelmRelease", "team/web", stalled.clone());
    assert_line(&during(&dev, 1, "flux reconcile hr web -n team --force", &stall), &["not tried again: gave up"]);
    let release = case.get("HelmRelease", "team/web");
    assert_eq!(release.annotation("reconcile.fluxcd.io/forceAt"), release.annotation(REQUESTED_AT));

    let web = json!({ "kind": "HelmRelease", "namespace": "team", "name": "web" });
    let git = json!({ "kind": "GitRepository", "namespace": "shared", "name": "git" });
    let called = dev.mcp(json!([
        ["suspend_flux_object", web],
        ["diagnose_flux_object", web],
        ["reconcile_flux_object", web],
        ["suspend_flux_object", git],
    ]));
    for (index, text) in ["Suspended", "Suspended by dev", "resume it first", "permission denied"].iter().enumerate() {
        assert_line(called["results"][index].str_at("/content/0/text"), &[text]);
    }
    assert_eq!(case.get("HelmRelease", "team/web")["spec"], json!({ "suspend": true, "values": { "kept": 1 } }));
    let printed = during(&dev, 0, "flux resume hr web -n team", &|| {
        let resumed = case.wait("HelmRelease", "team/web", |release| release["spec"]["suspend"].is_null());
        let seen = json!({ "observedGeneration": resumed["metadata"]["generation"] });
        case.patch_status("HelmRelease", "team/web", succeeded().with(seen));
    });
    assert_line(&printed, &["HelmRelease team/web is ready"]);

    case.patch("Kustomization", "team/apps", json!({ "metadata": { "finalizers": ["finalizers.fluxcd.io"] } }));
    case.delete("Kustomization", "team/apps");
    for verb in ["reconcile", "suspend", "resume"] {
        assert_eq!(dev.call("POST", &format!("/flux/ks/team/apps/{verb}"), json!({})).0, 409, "{verb}");
    }
    let page = case.eventually("the deletion", || dev.get("/flux/ks/team/apps"), |page| page["state"] == "Terminating");
    assert_line(page.str_at("/findings/0/cause"), &["kustomize-controller", "finalizers.fluxcd.io"]);

    let log = case.log(ALL);
    assert_line(&log, &["audit", r#""user":"dev""#, "FluxService/Suspend", "flux.team/web", "Ok"]);
    assert_line(&log, &["audit", r#""user":"dev""#, "FluxService/Suspend", "flux.shared/git", "PermissionDenied"]);
    assert_line(&log, &["audit", r#""user":"admin""#, "FluxService/Reconcile", "flux.shared/git", "Ok"]);
}

#[test]
fn the_right_to_suspend_does_not_let_one_rewrite_a_compiled_application() {
    let rights =
        ["get", "create", "update", "sync"].map(|action| format!("p, dev, applications, {action}, */*, allow"));
    let case = Private::up().settings(json!({ "accounts.dev": "apiKey" })).object(policy(&rights.join("\n"))).start();
    let (dev, path) = (User::admin(&case).account("dev"), format!("/applications/{}", case.name));
    let anything = json!({ "spec": { "sourceRepos": ["*"], "destinations": [{ "server": "*", "namespace": "*" }] } });
    case.apply_in_hub(
        object("argoproj.io/v1alpha1", "AppProject", "flux.team", anything).labelled("swell.cd/compiled", "flux"),
    );
    let compiled = manual().with(json!({ "spec": { "project": "flux.team" } }));
    case.create_app(compiled.clone().annotated("swell.cd/compiled-from", "Kustomization/team/apps"));
    let admin = User::admin(&case);
    case.until("the project", || admin.get("/projects").list_at("/items").iter().any(|it| it.name() == "flux.team"));

    let merge = |patch: Value| json!({ "patchType": "merge", "patch": patch.to_string() });
    let annotate = |key, value| merge(json!({}).annotated(key, value));
    for (method, path, body) in [
        ("PATCH", path.clone(), annotate("swell.cd/service-account", "kube-system/admin")),
        ("PATCH", path.clone(), merge(json!({ "spec": { "project": "default" } }))),
        ("POST", "/applications?upsert=true&validate=false".into(), case.app_manifest(manual())),
        ("POST", "/applications".into(), case.app_manifest(compiled.with(json!({ "metadata": { "name": "new" } })))),
    ] {
        let (status, refusal) = dev.call(method, &path, body);
        assert_eq!(status, 400, "{method} {path}");
        assert_line(refusal.str_at("/message"), &["only Swell writes", "flux.team"]);
    }
    assert_eq!(dev.call("POST", &format!("{path}/sync"), json!({ "revision": "unreviewed" })).0, 403);
    dev.ok("PATCH", &path, annotate("argocd.argoproj.io/deletion-approved", "2030-01-01T00:00:00Z"));
    assert!(case.app().annotation("argocd.argoproj.io/deletion-approved").is_some());

    // As the generator leaves one that was suspended: with no automatic sync to turn on again.
    case.patch_app(json!({}).annotated("swell.cd/suspended", "dev"));
    assert_eq!(dev.ok("POST", &format!("{path}/resume"), json!({})).annotation("swell.cd/suspended"), None);
}

#[test]
fn a_kind_that_the_hub_forbids_is_left_out() {
    let hub = start_cluster();
    for kind in [foreign::GIT_REPOSITORY, foreign::KUSTOMIZATION] {
        hub.api.create("", &kind.crd()).unwrap();
    }
    // Swell is one of the test bed's administrators, who from here on have no right in the group of sources.
    let groups = ["", "argoproj.io", "apiextensions.k8s.io", "coordination.k8s.io", foreign::KUSTOMIZATION.group];
    let rules = json!({ "rules": [{ "apiGroups": groups, "resources": ["*"], "verbs": ["*"] }] });
    hub.api.create("", &object("rbac.authorization.k8s.io/v1", "ClusterRole", "narrow", rules)).unwrap();
    let binding = hub.api.get("ClusterRoleBinding", "", "testbed:admins").unwrap().unwrap();
    let narrow = json!({ "roleRef": { "kind": "ClusterRole", "name": "narrow" }, "subjects": binding["subjects"] });
    hub.api.create("", &object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "narrow", narrow)).unwrap();
    hub.api.delete("ClusterRoleBinding", "", "testbed:admins").unwrap();
    let probe = hub.admin_api("probe").unwrap();
    let is_narrow = || probe.list("GitRepository", "").is_err() && probe.list("Kustomization", "").is_ok();
    swell_testbed::wait_for("the new rights", || Ok(is_narrow().then_some(()))).unwrap();

    let case = Private::up().on(&hub).start();
    ["team", "shared"].into_iter().for_each(|name| drop(case.apply(namespace(name))));
    put(&case, foreign::GIT_REPOSITORY, "shared/git", json!({}), succeeded());
    put(&case, foreign::KUSTOMIZATION, "team/apps", from_git(json!({})), succeeded());
    let admin = User::admin(&case);
    case.eventually("the other kind", || rows(&admin, ""), |rows| *rows == ["Synced Kustomization apps"]);
    assert_eq!(admin.get("/flux/ks/team/apps")["findings"], json!([]));
    let (status, refusal) = admin.call("GET", "/flux/gitrepo/shared/git", Value::Null);
    assert_eq!(status, 503);
    assert_line(refusal.str_at("/message"), &["cannot watch", "gitrepositories", "forbidden"]);
}

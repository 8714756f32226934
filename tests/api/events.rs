//! The Kubernetes Events about Applications and projects, and what else the API says of a project.

use super::*;

/// Each Event as `reason: message`.
fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{}: {}\n", event.str_at("/reason"), event.str_at("/message"))).collect()
}

#[test]
fn what_happens_to_an_application_is_recorded_with_its_user_and_labels() {
    let case = Private::up().settings(json!({ "resource.includeEventLabelKeys": "team" })).start();
    let (admin, app) = (User::admin(&case), format!("/applications/{}", case.name));
    let head = case.commit_objects([config_map("settings", "one")]);
    let manifest = case.app_manifest(manual()).with(json!({ "metadata": { "labels": { "team": "a", "tier": "1" } } }));
    admin.ok("POST", "/applications", manifest.clone());
    admin.ok("POST", "/applications", manifest.clone());
    admin.ok("POST", &format!("{app}/sync"), json!({}));
    let listed = || admin.get(&format!("{app}/events")).list_at("/items").to_vec();
    let events = case.eventually("the Events", listed, |events| lines(events).contains("OutOfSync -> Synced"));
    let text = lines(&events);
    assert_eq!(text.matches("ResourceCreated: admin created application").count(), 1, "{text}");
    assert_eq!(text.matches("OperationStarted").count(), 1, "{text}");
    assert_line(&text, &["OperationStarted: admin initiated sync to HEAD"]);
    assert_line(&text, &[&format!("OperationCompleted: Sync operation to {head} succeeded")]);
    for event in &events {
        assert_eq!(event["metadata"]["labels"], json!({ "team": "a" }));
        assert_eq!(event.annotation("dest-namespace"), Some(case.name.as_str()));
        assert_eq!(event.annotation("user").is_some(), event["source"]["component"] == "argocd-server");
    }

    // An update that the status does not show still moves reconciledAt, which Terraform's provider waits for.
    let reconciled = |app: &Value| app.str_at("/status/reconciledAt").parse::<jiff::Timestamp>().unwrap();
    let before = reconciled(&case.app());
    case.until("the next second", || jiff::Timestamp::now().as_second() > before.as_second());
    admin.ok("PUT", &app, manifest.with(json!({ "metadata": { "labels": { "tier": "2" } } })));
    case.wait_app("a later reconciledAt", |app| reconciled(app) > before);

    let patch = json!({ "spec": { "revisionHistoryLimit": 3, "syncPolicy": { "prune": true } } });
    let patched = admin.ok("PATCH", &app, json!({ "patchType": "merge", "patch": patch.to_string() }));
    assert_eq!(
        (&patched["spec"]["revisionHistoryLimit"], &patched["spec"]["syncPolicy"]["prune"]),
        (&json!(3), &Value::Null)
    );

    admin.ok("DELETE", &app, Value::Null);
    let text = lines(&case.world.hub.api.list("Event", case.hub_namespace()).unwrap());
    assert_line(&text, &["ResourceUpdated: admin updated application spec"]);
    assert_line(&text, &["ResourceDeleted: admin deleted application"]);
}

#[test]
fn a_project_shows_its_events_windows_and_global_projects_to_its_own_readers() {
    let globals = "- projectName: global\n  labelSelector: {matchLabels: {stage: prod}}";
    let case = Private::up()
        .settings(json!({ "accounts.dev": "apiKey", "globalProjects": globals }))
        .object(policy("p, dev, projects, get, shop, allow"))
        .start();
    let admin = User::admin(&case);
    let project = |name: &str, spec: Value| json!({ "project": { "metadata": { "name": name, "labels": { "stage": "prod" } }, "spec": spec } });
    let window = |schedule: &str| json!({ "kind": "deny", "schedule": schedule, "duration": "1m", "clusters": ["x"] });
    let next_hour = format!("0 {} * * *", (jiff::Timestamp::now().as_second() / 3600 + 2) % 24);
    let spec = json!({
        "sourceRepos": ["*"],
        "destinations": [{ "server": "*", "namespace": "*" }],
        "syncWindows": [window("* * * * *"), window(&next_hour)],
    });
    admin.ok("POST", "/projects", project("global", json!({ "description": "all", "roles": [{ "name": "ci" }] })));
    admin.ok("POST", "/projects", project("shop", spec.clone()));
    case.create_app(manual().with(json!({ "spec": { "project": "shop" } })));
    case.until("the Application", || admin.get("/applications?projects=shop").list_at("/items").len() == 1);

    for (method, path, patch, reason) in [
        ("POST", "/projects", json!({ "description": "other" }), "existing project spec is different"),
        ("PUT", "/projects/shop", json!({ "sourceRepos": ["!*"] }), "source repository has an invalid format"),
        ("PUT", "/projects/shop", json!({ "destinations": null }), "1 applications destination became invalid"),
    ] {
        let (status, refusal) = admin.call(method, path, project("shop", spec.clone().with(patch)));
        assert!(status == 400 && refusal.str_at("/message").contains(reason), "{status} {refusal}");
    }
    admin.ok("PUT", "/projects/shop", project("shop", spec.with(json!({ "description": "other" }))));

    let dev = admin.account("dev");
    assert_eq!(
        lines(dev.get("/projects/shop/events").list_at("/items")),
        "ResourceCreated: admin created project\nResourceUpdated: admin updated project\n"
    );
    let open = dev.get("/projects/shop/syncwindows");
    assert_eq!((open.list_at("/windows").len(), open.str_at("/windows/0/schedule")), (1, "* * * * *"));
    assert_eq!(dev.get("/projects/shop/globalprojects")["items"][0]["spec"], json!({ "description": "all" }));
    assert_eq!(admin.get("/projects/shop/detailed").str_at("/globalProjects/0/spec/roles/0/name"), "ci");
    for route in ["events", "syncwindows", "globalprojects"] {
        assert_eq!(dev.status(&format!("/projects/global/{route}")), 403, "{route}");
        assert_eq!(admin.status(&format!("/projects/absent/{route}")), 404, "{route}");
    }
}

//! The REST routes, as programs call them.

use super::*;

fn names(list: &Value) -> Vec<&str> {
    list.list_at("/items").iter().map(|item| item.name()).collect()
}

#[test]
fn lists_are_filtered_and_paged_without_the_api_server() {
    let case = Private::up().start();
    let admin = User::admin(&case);
    for (name, team) in [("a", "red"), ("b", "blue"), ("c", "red"), ("d", "red"), ("e", "green")] {
        let metadata = json!({ "name": name, "labels": { "team": team }, "annotations": { "argocd.argoproj.io/skip-reconcile": "true" } });
        admin.ok(
            "POST",
            "/applications?validate=false",
            case.app_manifest(manual().with(json!({ "metadata": metadata }))),
        );
    }
    let start = jiff::Timestamp::now();
    let first = admin.get("/applications?selector=team%3Dred&limit=2");
    assert_eq!(names(&first), ["a", "c"]);
    let second = admin
        .get(&format!("/applications?selector=team%3Dred&limit=2&continue={}", first.str_at("/metadata/continue")));
    assert_eq!((names(&second), second.str_at("/metadata/continue")), (vec!["d"], ""));
    assert_eq!(
        names(&admin.get("/applications?selector=team+notin+(red)&projects=default&projects=other")),
        ["b", "e"]
    );
    assert_eq!(names(&admin.get("/applications?projects=other")), [""; 0]);
    assert_eq!(
        admin.get("/applications?name=b&fields=items.metadata.name")["items"],
        json!([{ "metadata": { "name": "b" } }])
    );
    let user = &case.swell().options.user;
    let reads = case.audit(|entry| entry.user == *user && entry.resource == "applications" && entry.verb == "list");
    assert_eq!(reads.since(start).filter(|entry| entry.namespace == case.hub_namespace()).summary(), [""; 0]);
}

#[test]
fn an_update_changes_the_spec_and_never_starts_an_operation() {
    let case = Case::new();
    let (admin, path) = (User::admin(&case), format!("/applications/{}", case.name));
    case.commit_objects([config_map("settings", "one")]);
    let smuggled = json!({ "operation": { "sync": {} }, "status": { "history": [{ "id": 7 }] } });
    let app = admin.ok("POST", "/applications", case.app_manifest(manual().with(smuggled.clone())));
    let updated = admin.ok("PUT", &path, app.with(smuggled).labelled("team", "red"));
    assert_eq!(updated.label("team"), Some("red"));
    let patch = json!([{ "op": "replace", "path": "/spec/source/targetRevision", "value": "main" }, { "op": "add", "path": "/operation", "value": { "sync": {} } }]);
    admin.ok("PATCH", &path, json!({ "patch": patch.to_string() }));
    let app = admin.get(&format!("{path}?refresh=hard"));
    assert_eq!((app.str_at("/spec/source/targetRevision"), sync(&app), phase(&app)), ("main", "OutOfSync", ""));
    assert!(app["operation"].is_null() && app["status"]["history"].is_null(), "{app}");
}

#[test]
fn the_calls_of_radar_work_with_a_token_that_may_only_get() {
    let rights = policy("p, radar, applications, get, */*, allow\np, radar, repositories, get, *, allow");
    let case = Private::up().settings(json!({ "accounts.radar": "apiKey" })).object(rights).start();
    let radar = User::admin(&case).account("radar");
    case.apply_in_hub(typed_secret("repository", "repo", json!({ "url": case.repo.url() })));
    case.deploy([deployment("web", "web:1")]);
    let head = case.head();
    let get = |path: &str| {
        let joint = if path.contains('?') { '&' } else { '?' };
        radar.get(&format!(
            "/applications/{}{path}{joint}appNamespace={}&project=default",
            case.name,
            case.hub_namespace()
        ))
    };
    assert!(text(send(radar.request("GET", "/api/version"))).contains(r#""Version":"v"#));
    assert_eq!(radar.get("/session/userinfo")["loggedIn"], true);
    assert_eq!(radar.get("/repositories")["items"][0]["repo"], case.repo.url());
    assert_eq!(sync(&get("")), "Synced");
    let item = &get("/managed-resources")["items"][0];
    for state in ["targetState", "liveState", "normalizedLiveState", "predictedLiveState"] {
        assert_eq!(yaml(item[state].as_str().unwrap()).name(), "web", "{state}");
    }
    let manifests = get(&format!("/manifests?revision={head}"));
    assert_eq!((yaml(manifests.str_at("/manifests/0")).name(), manifests.str_at("/revision")), ("web", head.as_str()));
    let commit = get(&format!("/revisions/{head}/metadata"));
    assert_eq!(commit["author"], case.repo.git(&["log", "-1", "--format=%an <%ae>", "main"]).unwrap());
    let uid = case.get("Deployment", "web").uid().to_owned();
    case.eventually(
        "an event",
        || get(&format!("/events?resourceUID={uid}")),
        |events| events["items"][0]["reason"] == "ScalingReplicaSet",
    );
    assert_eq!(radar.call("POST", &format!("/applications/{}/sync", case.name), json!({})).0, 403);
}

#[test]
fn bad_requests_are_refused_with_the_reason() {
    let case = Case::new();
    let (admin, stranger) = (User::admin(&case), User::stranger(&case));
    case.create_app(manual());
    let sync = format!("/applications/{}/sync", case.name);
    let cases = [
        ("POST", sync.as_str(), json!({ "dryrun": true }), "did you mean dryRun?"),
        ("POST", &sync, json!({ "prune": "yes" }), "prune must be true or false"),
        ("POST", &sync, json!([]), "JSON object"),
        ("POST", &sync, json!({ "revisions": ["a"], "sourcePositions": [2] }), "from 1 to 1"),
        (
            "POST",
            "/applications",
            case.app_manifest(json!({ "spec": { "syncPolicy": { "automatic": {} } } })),
            "spec.syncPolicy.automatic",
        ),
        ("POST", "/applications", case.app_manifest(json!({ "spec": { "project": "absent" } })), "does not exist"),
        ("POST", "/applications", case.app_manifest(json!({ "metadata": { "name": "a/b" } })), "lower-case"),
        ("GET", "/applications?selector=a+in+(b", Value::Null, "selector"),
        ("GET", "/applications?limit=many", Value::Null, "whole number"),
        ("GET", "/applications/%2E%2E%2Fsecrets", Value::Null, "lower-case"),
    ];
    for (method, path, body, reason) in cases {
        let (status, refusal) = admin.call(method, path, body);
        assert!(
            status == 400 && refusal["code"] == 3 && refusal.str_at("/message").contains(reason),
            "{path}: {status} {refusal}"
        );
    }
    assert_eq!(stranger.call("POST", "/session", json!({ "password": "x".repeat(20_000) })).0, 413);
    assert_eq!(admin.call("POST", &sync, json!({ "revision": "x".repeat(4 << 20) })).0, 413);
    assert_line(&text(send(admin.request("POST", "/api/v1/applications").body("[".repeat(100_000)))), &["not JSON"]);
    let form =
        stranger.request("POST", &format!("/api/v1{sync}")).header("cookie", format!("argocd.token={}", admin.token));
    assert_line(&text(send(form.header("content-type", "text/plain").body("{}"))), &["Content-Type"]);
    for frame in [&b"\0\xff\xff\xff\xff"[..], b"\0\0\0\0\x02\x0a\xff", b""] {
        let request = admin
            .request("POST", "/application.ApplicationService/Get")
            .header("content-type", "application/grpc-web+proto");
        assert_eq!(send(request.body(frame)).headers()["grpc-status"], "3");
    }
    assert_eq!(phase(&case.app()), "");
}

#[test]
fn a_planted_secret_and_password_turn_up_nowhere() {
    const VALUE: &str = "planted-secret-value";
    const PASSWORD: &str = "planted-repo-password";
    let case = Private::up().otlp().start();
    let (admin, name) = (User::admin(&case), &case.name);
    let mut seen = String::new();
    let mut call = |method, path: &str, body| seen += &admin.call(method, path, body).1.to_string();

    let closed = "http://127.0.0.1:1/closed.git";
    for url in [case.repo.url(), closed] {
        for path in ["/repositories", "/repositories?validate=false"] {
            call("POST", path, json!({ "repo": url, "username": "someone", "password": PASSWORD }));
        }
    }
    call("POST", "/repositories?validate=false", json!({ "repo": closed, "password": PASSWORD, "name": "differs" }));
    call("POST", "/repositories", json!({ "repo": closed, "insecure": PASSWORD }));
    call("POST", "/session", json!({ "username": PASSWORD, "password": PASSWORD }));
    let unreachable = case.sibling();
    unreachable.create_app(json!({ "spec": { "source": { "repoURL": closed } } }));
    unreachable.wait_condition("ComparisonError", "");

    let planted = secret("key", json!({ "token": VALUE }));
    case.deploy([planted.clone()]);
    let (app, good) = (format!("/applications/{name}"), case.head());
    let resource = format!("{app}/resource?version=v1&kind=Secret&namespace={name}&resourceName=key");
    for patch in [
        json!({ "type": "changed" }),
        json!({ "data": { "token": 5 } }),
        json!({ "metadata": { "labels": { "a": "b" } } }),
    ] {
        call("POST", &resource, patch.to_string().into());
    }
    // A type cannot be changed, and `data` must be base64: the API server refuses both.
    case.push_objects([
        planted.with(json!({ "type": "changed" })),
        secret("other", json!({})).with(json!({ "data": { "token": VALUE } })),
    ]);
    case.wait_app("the sync to fail", |app| app["status"]["operationState"].to_string().contains("SyncFailed"));
    for path in [
        "",
        "/managed-resources",
        "/manifests",
        "/resource-tree",
        "/events",
        "/diagnosis",
        &format!("/manifests?revision={good}"),
        &format!("/plan?revision={good}"),
    ] {
        call("GET", &format!("{app}{path}"), Value::Null);
        call("GET", &format!("/applications/{}{path}", unreachable.name), Value::Null);
    }
    for path in [resource.as_str(), "/repositories", "/settings", "/applications", "/fleet", "/fleet?view=sources"] {
        call("GET", path, Value::Null);
    }
    assert!(seen.contains("token") && seen.contains("someone"), "{seen}");
    case.until("the spans", || format!("{:?}", case.world.spans()).contains("GetResource"));

    let mut places = vec![
        ("responses".to_owned(), seen),
        ("the log".into(), case.log(ALL)),
        ("spans".into(), format!("{:?}", case.world.spans())),
        ("events".into(), format!("{:?}", case.list("Event"))),
    ];
    let mut folders = vec![case.swell().folder().to_owned(), case.swell().nats().unwrap().folder().to_owned()];
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            match std::fs::read(&path) {
                Ok(content) => {
                    places.push((path.display().to_string(), String::from_utf8_lossy(&content).into_owned()))
                }
                Err(_) => folders.push(path),
            }
        }
    }
    assert!(
        places.iter().any(|(place, content)| place.ends_with(".blk") && content.contains(name)),
        "the bus's files were not read"
    );
    for (place, content) in places {
        for word in [VALUE, PASSWORD] {
            assert!(
                !content.contains(word) && !content.contains(BASE64_STANDARD.encode(word).trim_end_matches('=')),
                "{word} is in {place}"
            );
        }
    }
}

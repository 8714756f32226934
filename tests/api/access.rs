//! Who may call what.

use super::*;

const PUBLIC: [&str; 5] = [
    "get /api/version",
    "get /api/v1/settings",
    "post /api/v1/session",
    "delete /api/v1/session",
    "get /api/v1/session/userinfo",
];

fn grpc_web_status(user: &User, rpc: &str) -> String {
    let request = user.request("POST", &format!("/{rpc}")).header("content-type", "application/grpc-web+proto");
    send(request.body(vec![0; 5]))
        .headers()
        .get("grpc-status")
        .map_or("0", |status| status.to_str().unwrap())
        .to_owned()
}

/// The routes come from the OpenAPI document, which the router's own table generates, so a new one is walked too.
#[test]
fn every_route_refuses_strangers_and_accounts_without_rights() {
    let hydrates = object("v1", "ConfigMap", "argocd-cmd-params-cm", json!({ "data": { "hydrator.enabled": "true" } }));
    let case = Private::up().settings(json!({ "accounts.nobody": "apiKey" })).object(hydrates).start();
    let (admin, name) = (User::admin(&case), case.name.as_str());
    let (stranger, nobody) = (User::stranger(&case), admin.account("nobody"));
    // One object of each kind, all with the same name, so that no refusal is for want of one.
    case.deploy([config_map("settings", "one")]);
    admin.ok(
        "POST",
        "/projects",
        json!({ "project": { "metadata": { "name": name }, "spec": { "roles": [{ "name": name }] } } }),
    );
    case.apply_in_hub(typed_secret("cluster", name, json!({ "server": name })));
    admin.ok("POST", "/repositories?validate=false", json!({ "repo": name }));
    admin.ok("POST", "/repocreds", json!({ "url": name }));
    // Write credentials must have a Git URL.
    let git_url = format!("git@127.0.0.1:{name}");
    for kind in ["repository-write", "repo-write-creds"] {
        case.apply_in_hub(typed_secret(kind, kind, json!({ "url": git_url })));
    }
    let template = case.app_manifest(json!({ "apiVersion": null, "kind": null, "metadata": { "namespace": null } }));
    let spec = json!({ "generators": [{ "list": { "elements": [] } }], "template": template });
    admin.ok("POST", "/applicationsets", json!({ "metadata": { "name": name }, "spec": spec }));

    let document: Value = serde_json::from_str(&text(send(stranger.request("GET", "/swagger.json")))).unwrap();
    let mut walked = 0;
    for (template, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let route = format!("{method} {template}");
            if PUBLIC.contains(&route.as_str()) {
                continue;
            }
            let (name, absent) = if template.contains("/write-") {
                (git_url.as_str(), "git@127.0.0.1:absent")
            } else {
                (name, "absent")
            };
            let fill = |name: &str| {
                let parts = template.split('/').skip(3).map(|part| match part {
                    "{iat}" => "1",
                    "{resource}" => "applications",
                    "{name}" if template.contains("/account/") => "admin",
                    _ if part.starts_with('{') => name,
                    _ => part,
                });
                parts.fold(String::new(), |path, part| path + "/" + part)
            };
            let named = json!({ "metadata": { "name": name } });
            let body = match operation
                .str_at("/requestBody/content/application~1json/schema/$ref")
                .rsplit('/')
                .next()
                .unwrap()
            {
                "objects.Application" | "objects.ApplicationSet" | "objects.Json" => named,
                "applicationset.GenerateRequest" => json!({ "applicationSet": named }),
                "application.Upload" => json!({ "query": { "name": name } }),
                "project.CreateRequest" => json!({ "project": named }),
                "account.PasswordChange" => json!({ "name": "admin" }),
                "cluster.Cluster" => json!({ "server": "https://127.0.0.1:1" }),
                "repository.Repository" => json!({ "repo": name }),
                "repocreds.Template" => json!({ "url": name }),
                _ => Value::Null,
            };
            let (method, rpc) = (method.to_uppercase(), operation.str_at("/x-grpc-method"));
            assert_eq!(stranger.call(&method, &fill(name), body.clone()).0, 401, "{route}");
            assert_eq!(grpc_web_status(&stranger, rpc), "16", "{rpc}");
            walked += 1;
            if [
                "/api/v1/stream/applications",
                "/api/v1/stream/applicationsets",
                "/api/v1/stream/fleet",
                "/api/v1/stream/profiles",
            ]
            .contains(&template.as_str())
            {
                // They never end, and have tests of their own.
                continue;
            }
            match nobody.call(&method, &fill(name), body.clone()) {
                (200, answer) if template.contains("can-i") => assert_eq!(answer["value"], "no"),
                (200, answer) if route == "get /api/v1/account" => assert_eq!(answer.list_at("/items").len(), 1),
                // The shared cluster has no profiles, so the test of the grid shows who sees them.
                (200, answer) if route == "get /api/v1/profiles" => assert_eq!(answer["profiles"], json!([])),
                (200, answer) if route == "get /api/v1/settings/plugins" => assert_eq!(answer["plugins"], json!([])),
                // Anyone who has logged in may read the names of what there is to subscribe to.
                (200, answer) if template.contains("/notifications/") => assert!(answer["items"].is_array()),
                (200, answer) if method == "GET" && !template.contains('{') => {
                    assert_eq!(answer["items"], json!([]), "{route}");
                    assert_ne!(admin.get(&fill(name))["items"], json!([]), "{route}");
                }
                refusal => {
                    assert_eq!(refusal.0, 403, "{route}: {}", refusal.1);
                    // For write credentials, the body's address must be the path's.
                    let body = serde_json::from_str(&body.to_string().replace(&git_url, absent)).unwrap();
                    assert_eq!(nobody.call(&method, &fill(absent), body), refusal, "{route}");
                }
            }
        }
    }
    assert!(walked > 50, "{walked}");
    assert_line(&case.log(ALL), &["audit", r#""user":"nobody""#, "ApplicationService/Delete", "PermissionDenied"]);
}

#[test]
fn the_policy_is_reloaded_and_objects_need_rights_of_their_own() {
    let case = Private::up().settings(json!({ "accounts.dev": "apiKey" })).start();
    let (dev, app) = (User::admin(&case).account("dev"), format!("/applications/{}", case.name));
    case.commit_objects([config_map("one", "1"), config_map("two", "2")]);
    case.create_app(json!({ "spec": { "syncPolicy": { "automated": { "selfHeal": false } } } }));
    case.synced();
    case.apply(config_map("foreign", "3"));
    assert_eq!((dev.status(&app), dev.status(&format!("{app}?project=default"))), (403, 403));

    case.apply_in_hub(policy(
        "p, dev, applications, get, default/*, allow\np, dev, applications, get, other/*, allow\np, dev, applications, delete, default/*, allow\n\
         p, dev, applications, sync, default/*, allow\np, dev, applications, */ConfigMap/*/one, default/*, allow",
    ));
    case.until("the new policy", || dev.status(&app) == 200);
    assert_eq!((dev.status("/applications/absent"), dev.status("/applications/absent?project=default")), (403, 404));
    assert_eq!((dev.status(&format!("{app}?project=other")), dev.status(&format!("{app}/logs"))), (404, 403));
    assert_eq!(dev.call("POST", &format!("{app}/sync"), json!({ "dryRun": true, "manifests": ["{}"] })).0, 403);

    let resource =
        |name| format!("{app}/resource?version=v1&kind=ConfigMap&namespace={}&resourceName={name}", case.name);
    assert!(dev.get(&resource("two")).str_at("/manifest").contains(r#""value":"2""#));
    assert_ne!(dev.status(&resource("foreign")), 200);
    assert_eq!(dev.call("DELETE", &resource("two"), Value::Null).0, 403);
    dev.ok("POST", &resource("one"), json!(r#"{"data": {"value": "patched"}}"#));
    assert_eq!(case.get("ConfigMap", "one")["data"]["value"], "patched");
    dev.ok("DELETE", &resource("one"), Value::Null);
    case.wait_gone("ConfigMap", "one");
}

#[test]
fn a_stream_shows_what_its_token_may_see_and_ends_with_it() {
    let rights = policy("p, dev, applications, get, default/*-shown, allow");
    let case = Private::up().settings(json!({ "accounts.dev": "apiKey" })).object(rights).start();
    let admin = User::admin(&case);
    let token = |request| admin.with_token(admin.ok("POST", "/account/dev/token", request).str_at("/token"));
    let stream = send(token(json!({ "id": "watcher" })).request("GET", "/api/v1/stream/applications"));
    for name in ["a-hidden", "b-shown"] {
        case.create_app(manual().with(json!({ "metadata": { "name": name } })));
    }
    let (mut seen, stream) = read_until(stream, "b-shown");
    admin.ok("DELETE", "/account/dev/token/watcher", Value::Null);
    seen += &text(stream);
    assert!(seen.contains(r#""type":"ADDED""#) && !seen.contains("a-hidden"), "{seen}");
    assert_line(&seen, &["error", "no longer lists"]);

    let brief = token(json!({ "expiresIn": 4 })).request("GET", "/api/v1/stream/applications");
    assert_line(&text(send(brief.header("accept", "text/event-stream"))), &["error", "expired"]);
}

#[test]
fn an_application_in_another_namespace_has_a_longer_name_in_the_policy() {
    let case = Private::up().settings(json!({ "accounts.dev": "apiKey" })).start();
    let (admin, name) = (User::admin(&case), &case.name);
    let dev = admin.account("dev");
    case.create_namespace();
    case.commit_objects([config_map("settings", "one")]);
    case.apply_in_hub(object(
        "v1",
        "ConfigMap",
        "argocd-cmd-params-cm",
        json!({ "data": { "application.namespaces": name } }),
    ));
    case.apply_in_hub(policy(&format!("p, dev, applications, *, default/{name}/*, allow")));
    let mut project = admin.get("/projects/default");
    project["spec"]["sourceNamespaces"] = json!([name]);
    admin.ok("PUT", "/projects/default", json!({ "project": project }));

    let app = case.app_manifest(manual());
    case.eventually(
        "the settings",
        || dev.call("POST", "/applications", app.clone().in_namespace(name)),
        |answer| answer.0 == 200,
    );
    assert_eq!(dev.call("POST", "/applications", app).0, 403);
    assert_eq!(dev.status(&format!("/applications/{name}")), 403);
    dev.swell(0, &format!("app sync {name} -N {name}"));
    assert_eq!(
        dev.get(&format!("/applications/{name}/resource-tree?appNamespace={name}"))["nodes"][0]["name"],
        "settings"
    );
    assert_eq!(dev.swell(0, "app list -o name"), format!("{name}/{name}\n"));
}

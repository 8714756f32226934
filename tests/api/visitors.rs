//! What browsers get: deep links, badges, anonymous access, and a gateway below a path.

use super::*;

#[test]
fn links_and_badges_are_made_from_the_settings() {
    let settings = json!({
        "accounts.nobody": "apiKey",
        "url": "https://swell.test",
        "application.links": r#"[
            {title: Home, url: "{{ .managedByURL }}/{{ .app.metadata.name }}?in={{ .cluster.name }}", icon.class: fa-home},
            {title: Never, url: "https://never.test", if: 'app.spec.project == "other"'}]"#,
        "resource.links": r#"[
            {title: Data, url: "https://data.test/{{ .project.metadata.name }}/{{ .resource.data.word }}"}]"#,
        "project.links": r#"[{title: Audit, url: "https://audit.test/{{ .project.metadata.name }}"}]"#,
    });
    let case = Private::up().settings(settings).start();
    let (admin, stranger, name) = (User::admin(&case), User::stranger(&case), &case.name);
    case.deploy([secret("login", json!({ "word": "hidden" }))]);

    let of_app = format!("/applications/{name}/links");
    let home =
        json!({ "title": "Home", "url": format!("https://swell.test/{name}?in=in-cluster"), "iconClass": "fa-home" });
    assert_eq!(admin.get(&of_app)["items"], json!([home]));
    case.patch_app(json!({ "metadata": { "annotations": { "argocd.argoproj.io/managed-by-url": "https://b.test" } } }));
    assert!(admin.get(&of_app).str_at("/items/0/url").starts_with("https://b.test/"));
    let of_secret = format!("/applications/{name}/resource/links?kind=Secret&namespace={name}&resourceName=login");
    assert_eq!(admin.get(&of_secret)["items"][0]["url"], "https://data.test/default/++++++++");
    assert_eq!(admin.get("/projects/default/links")["items"][0]["url"], "https://audit.test/default");
    assert_eq!(admin.status(&format!("/applications/{name}/resource/links")), 400);
    let nobody = admin.account("nobody");
    assert_eq!([of_app.as_str(), &of_secret, "/projects/default/links"].map(|path| nobody.status(path)), [403; 3]);

    let badge = |query: &str| text(send(stranger.request("GET", &format!("/api/badge?{query}"))));
    let full = format!("name={name}&revision=true&showAppName=true");
    assert_eq!(badge(&full), badge("name=absent"), "badges that are off say nothing");
    case.set_settings(json!({ "statusbadge.enabled": "true" }));
    let image = case.eventually("a badge", || badge(&full), |image| image.contains(">Synced<"));
    assert_line(&image, &[">Healthy<", &format!(">{name}<"), &format!(">({:.7})<", case.head())]);
    assert_line(&badge(&format!("{full}&keepFullRevision=true&width=500")), &[&case.head(), r#"<svg width="500""#]);
    assert_line(&badge("project=default"), &[">Healthy<", ">Synced<"]);
    assert_line(&badge(&format!("name={name}&namespace=elsewhere")), &[">Not Found<"]);
    assert_line(&badge("name=a/b"), &["lower-case letters"]);
}

#[test]
fn anonymous_callers_have_the_default_role_while_that_is_on() {
    let readers = object("v1", "ConfigMap", "argocd-rbac-cm", json!({ "data": { "policy.default": "role:readonly" } }));
    let case = Private::up().object(readers).start();
    let (stranger, app) = (User::stranger(&case), format!("/applications/{}", case.name));
    case.deploy([config_map("settings", "one")]);
    assert_eq!(stranger.status(&app), 401);

    case.set_settings(json!({ "users.anonymous.enabled": "true" }));
    case.until("anonymous access", || stranger.status(&app) == 200);
    let user = stranger.get("/session/userinfo");
    assert_eq!([&user["loggedIn"], &user["anonymous"]], [false, true]);
    assert_eq!(stranger.call("POST", &format!("{app}/sync"), json!({})).0, 403);
    assert_eq!(stranger.call("POST", "/account/admin/token", json!({})).0, 403);
    assert_eq!(send(stranger.request("POST", &format!("/api/v1{app}/sync"))).status(), 400, "as another site's form");
    assert_eq!(send(stranger.request("POST", "/mcp").json(&json!({}))).status(), 401);

    // A stream shows what its token may see, so it ends with the token.
    let admin = User::admin(&case);
    let watch = |user: &User| read_until(send(user.request("GET", "/api/v1/stream/fleet")), "\n").1;
    let (own, anonymous) = (watch(&admin), watch(&stranger));
    admin.ok("DELETE", "/session", Value::Null);
    assert_line(&text(own), &["401", "token is revoked"]);
    case.set_settings(json!({ "users.anonymous.enabled": "false" }));
    assert_line(&text(anonymous), &["401"]);
}

#[test]
fn the_gateway_serves_below_its_root_path_and_takes_tls_on_the_same_port() {
    let parameters = |data| object("v1", "ConfigMap", "argocd-cmd-params-cm", json!({ "data": data }));
    let swell = Private::up().object(parameters(json!({ "server.rootpath": "/tools/cd/" })));
    let case = swell.env("SWELL_TLS_ON_LISTEN", "true").start();
    let top = User::stranger(&case);
    let below = User { url: format!("{}/tools/cd", top.url), ..top.clone() };

    let login = json!({ "username": "admin", "password": admin_password(&case) });
    let session = send(below.request("POST", "/api/v1/session").json(&login));
    assert_line(session.headers()["set-cookie"].to_str().unwrap(), &["Path=/tools/cd;"]);
    let admin = below.log_in("admin", &admin_password(&case)).unwrap();
    assert_eq!(admin.get("/projects/default").name(), "default");
    let grpc = admin.request("POST", "/project.ProjectService/List").header("content-type", "application/grpc-web");
    assert_line(&text(send(grpc.body(vec![0; 5]))), &["grpc-status: 0"]);
    assert_eq!(send(admin.request("GET", "/auth/logout")).headers()["location"], "/tools/cd/");
    assert_eq!(["/healthz", "/api/version"].map(|path| send(below.request("GET", path)).status()), [200; 2]);

    let page = text(send(below.request("GET", "/applications/argocd/web")));
    let file = page.rsplit("href=\"").next().and_then(|rest| rest.split('"').next()).unwrap();
    assert!(file.starts_with("/tools/cd/") && !page.contains("\"./"), "{page}");
    assert_eq!(send(top.request("GET", file)).status(), 200);

    let host = top.url.trim_start_matches("http://");
    let password = admin_password(&case);
    top.swell(0, &format!("login https://{host} --insecure --username admin --password {password}"));

    case.apply_in_hub(parameters(json!({ "server.rootpath": "", "server.basehref": "/proxied" })));
    case.until("the new base", || text(send(top.request("GET", "/"))).contains("href=\"/proxied/"));
    assert_eq!(below.status("/settings"), 404);
}

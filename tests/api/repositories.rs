//! Adding and browsing repositories, their servers' certificates, and the check of an Application's sources.

use swell_testbed::{Chart, FileServer, GitServer, Registry, RegistryAuth, ServerOptions, SshServer, Tls};

use super::*;

const PASSWORD: &str = "the-right-word";
const CHART: &str = "{apiVersion: v2, name: web, version: 1.0.0}";

fn escaped(url: &str) -> String {
    url.replace('%', "%25").replace('/', "%2F")
}

fn route(url: &str, rest: &str) -> String {
    format!("/repositories/{}{rest}", escaped(url))
}

fn private_server(tls: Tls) -> GitServer {
    GitServer::start(ServerOptions { tls, login: Some(("ann".into(), PASSWORD.into())) }).unwrap()
}

#[track_caller]
fn assert_refused(answer: (u16, Value), status: u16, phrase: &str) {
    assert!(answer.0 == status && answer.1.str_at("/message").contains(phrase), "expected {phrase:?}: {answer:?}");
}

#[test]
fn a_repository_is_added_once_it_is_trusted_and_takes_its_credentials() {
    let case = Private::up().start();
    let (admin, server) = (User::admin(&case), private_server(Tls::On));
    let repository = server.create("private").unwrap();
    repository.commit([("a.json", config_map("a", "1").to_string())]).unwrap();
    let url = repository.url();
    let validate = |password: &str| {
        admin.call("POST", &route(url, &format!("/validate?username=ann&password={password}")), json!(url))
    };
    assert_refused(validate(PASSWORD), 400, "certificate");

    let certificate = |pem: &str| json!({ "items": [{ "serverName": "127.0.0.1", "certType": "https", "certData": BASE64_STANDARD.encode(pem) }] });
    assert_refused(admin.call("POST", "/certificates", certificate("text")), 400, "no valid PEM");
    admin.ok("POST", "/certificates", certificate(&server.http.authority().pem()));
    assert_eq!(admin.get("/certificates?hostNamePattern=127.*")["items"][0]["certType"], "https");
    case.until("the certificate to be trusted", || validate(PASSWORD).0 == 200);
    let wrong = json!({ "repo": url, "username": "ann", "password": "a-wrong-word" });
    assert_refused(admin.call("POST", "/repositories", wrong), 400, "Authentication failed");
    assert_eq!(admin.get("/repositories")["items"], json!([]));

    admin.swell(0, &format!("repo add {url} --username ann --password {PASSWORD}"));
    let state = |query: &str| admin.get(&route(url, query))["connectionState"]["status"].take();
    assert_eq!(state(""), "Successful");
    server.http.down();
    assert_eq!(
        (state(""), state("?forceRefresh=true"), state("")),
        ("Successful".into(), "Failed".into(), "Failed".into())
    );
    server.http.up().unwrap();

    admin.ok("PUT", &route(url, ""), admin.get(&route(url, "")));
    assert_eq!(state("?forceRefresh=true"), "Successful", "what was shown is sent back, so the password stays");
    admin.ok("PUT", &route(url, ""), json!({ "repo": url }));
    assert_eq!(state(""), "Failed");
    admin.ok("POST", "/repocreds", json!({ "url": server.http.url(), "username": "ann", "password": PASSWORD }));
    case.until("the template to be used", || state("") == "Successful");
    assert_eq!(admin.get("/repositories")["items"][0]["inheritedCreds"], true);

    assert_eq!(admin.ok("DELETE", "/certificates?certType=https", Value::Null).list_at("/items").len(), 1);
    case.until("the trust to end", || state("") == "Failed");
    assert!(!case.log(ALL).contains(PASSWORD));
}

#[test]
fn a_host_key_that_is_added_lets_ssh_through() {
    let case = Private::up().start();
    let (admin, server) = (User::admin(&case), SshServer::start().unwrap());
    case.commit_objects([config_map("a", "1")]);
    let repository = json!({ "repo": server.url(&case.repo), "sshPrivateKey": server.client_key });
    let add = || admin.call("POST", "/repositories", repository.clone());
    assert_refused(add(), 400, "host key");

    let words: Vec<_> = server.known_hosts.split_whitespace().collect();
    let key = json!({
        "serverName": words[0], "certType": "ssh", "certSubType": words[1], "certData": BASE64_STANDARD.encode(words[2]),
    });
    admin.ok("POST", "/certificates", json!({ "items": [key] }));
    let listed = admin.get(&format!("/certificates?certType=ssh&hostNamePattern={}", words[0]));
    assert!(listed.str_at("/items/0/certInfo").starts_with("SHA256:"), "{listed}");
    case.until("the host to be known", || add().0 == 200);
}

#[test]
fn a_repository_is_browsed() {
    let case = Case::new();
    let (admin, url) = (User::admin(&case), case.repo.url());
    case.commit([
        ("chart/Chart.yaml", CHART.into()),
        ("chart/values.yaml", "image: {tag: one}".into()),
        ("overlay/kustomization.yaml", "resources: [web.json]".into()),
        ("overlay/web.json", deployment("web", "web:1").to_string()),
    ]);
    case.repo.git(&["tag", "v1", "main"]).unwrap();
    assert_eq!(admin.get(&route(url, "/refs")), json!({ "branches": ["main"], "tags": ["v1"] }));
    assert_eq!(
        admin.get(&route(url, "/apps?revision=v1"))["items"],
        json!([{ "path": "chart", "type": "Helm" }, { "path": "overlay", "type": "Kustomize" }])
    );
    let details = |path: &str| admin.call("POST", &route(url, "/appdetails"), json!({ "source": { "path": path } }));
    assert_eq!(details("chart").1["helm"]["parameters"], json!([{ "name": "image.tag", "value": "one" }]));
    assert_eq!(details("overlay").1, json!({ "type": "Kustomize", "kustomize": { "images": ["web:1"] } }));
    assert_refused(details("absent"), 400, "app path does not exist");
    assert_refused(admin.call("GET", &route("/srv/x", "/refs"), Value::Null), 400, "not a repository's URL");
}

#[test]
fn charts_and_artifacts_describe_themselves() {
    let case = Case::new();
    let (admin, files) = (User::admin(&case), FileServer::start(ServerOptions::default()).unwrap());
    let definition =
        "{apiVersion: v2, name: web, version: 1.0.0, description: Sells, maintainers: [{name: Ann, email: a@b.test}]}";
    let chart = Chart::package("web", "1.0.0", &[("Chart.yaml", definition)]).unwrap();
    files.publish(&chart).unwrap();
    let registry = Registry::start(RegistryAuth::Open).unwrap();
    registry.push_chart("charts", &chart).unwrap();
    let (index, artifact) = (files.http.url(), format!("oci://{}/charts/web", registry.host()));

    admin.ok("POST", "/repositories", json!({ "repo": index, "type": "helm" }));
    assert_eq!(admin.get(&route(&index, "/helmcharts"))["items"], json!([{ "name": "web", "versions": ["1.0.0"] }]));
    admin.ok("POST", "/repositories", json!({ "repo": artifact, "type": "oci", "insecureOCIForceHttp": true }));
    case.eventually(
        "the tags",
        || admin.call("GET", &route(&artifact, "/oci-tags"), Value::Null).1,
        |answer| answer["tags"] == json!(["1.0.0"]),
    );

    let sources = json!([
        { "repoURL": index, "chart": "web", "targetRevision": "1.0.0" },
        { "repoURL": artifact, "path": ".", "targetRevision": "1.0.0" },
    ]);
    case.create_app(manual().with(json!({ "spec": { "source": null, "sources": sources } })));
    let about =
        |rest: &str| admin.call("GET", &format!("/applications/{}/revisions/1.0.0/{rest}", case.name), Value::Null);
    assert_eq!(
        about("chartdetails").1,
        json!({ "description": "Sells", "home": "", "maintainers": ["Ann <a@b.test>"] })
    );
    assert_eq!(about("ocimetadata?sourceIndex=1").1["description"], "Sells");
    assert_refused(about("chartdetails?sourceIndex=1"), 400, "no chart found");
    assert_refused(about("ocimetadata?sourceIndex=2"), 400, "below 2");
}

#[test]
fn an_application_is_stored_only_if_its_sources_render() {
    let case = Case::new();
    let (admin, path) = (User::admin(&case), format!("/applications/{}", case.name));
    case.commit([("good/a.json", config_map("a", "1").to_string()), ("bad/kustomization.yaml", "nonsense: 1".into())]);
    let app = |source: Value| case.app_manifest(manual().with(json!({ "spec": { "source": source } })));
    for (source, phrase) in [
        (json!({ "path": "absent" }), "absent: app path does not exist"),
        (json!({ "path": "bad" }), "Unable to generate manifests in bad"),
        (json!({ "repoURL": format!("{}-absent", case.repo.url()) }), "repository not accessible"),
    ] {
        assert_refused(admin.call("POST", "/applications", app(source)), 400, phrase);
    }
    admin.ok("POST", "/applications?validate=false", app(json!({ "path": "absent" })));
    case.wait_condition("ComparisonError", "app path does not exist");
    assert_eq!((sync(&case.app()), health(&case.app())), ("Unknown", "Healthy"));
    admin.swell(20, &format!("app wait {} --health --timeout 1", case.name));

    admin.ok("PUT", &path, app(json!({ "path": "absent" })).labelled("team", "red"));
    assert_refused(admin.call("PUT", &path, app(json!({ "path": "bad" }))), 400, "Unable to generate manifests");
    admin.ok("PUT", &path, app(json!({ "path": "good" })));
}

#[test]
fn a_tenant_cannot_use_another_projects_credentials() {
    let rights = policy(
        "p, red, repositories, *, red/*, allow\np, red, repositories, get, http*, allow\np, red, applications, *, red/*, allow",
    );
    let case = Private::up().settings(json!({ "accounts.red": "apiKey" })).object(rights).start();
    let (admin, server) = (User::admin(&case), private_server(Tls::Off));
    let (red, repository) = (admin.account("red"), server.create("private").unwrap());
    repository.commit([("Chart.yaml", CHART)]).unwrap();
    let url = repository.url();
    for name in ["red", "blue"] {
        let spec = json!({ "sourceRepos": ["*"], "destinations": [{ "server": "*", "namespace": "*" }] });
        admin.ok("POST", "/projects", json!({ "project": { "metadata": { "name": name }, "spec": spec } }));
    }
    admin.ok(
        "POST",
        "/repositories",
        json!({ "repo": url, "project": "blue", "username": "ann", "password": PASSWORD }),
    );
    case.until("blue's credentials", || admin.status(&route(url, "/apps?appProject=blue")) == 200);

    assert_eq!(red.get("/repositories")["items"], json!([]));
    let details = |project: &str| json!({ "appProject": project, "appName": "web", "source": { "path": "." } });
    for (method, rest, body) in [
        ("GET", "", Value::Null),
        ("GET", "/refs", Value::Null),
        ("GET", "/refs?appProject=blue", Value::Null),
        ("GET", "/helmcharts?appProject=blue", Value::Null),
        ("GET", "/oci-tags?appProject=blue", Value::Null),
        ("GET", "/apps?appProject=blue", Value::Null),
        ("POST", "/appdetails", details("blue")),
        ("POST", "/validate?project=blue", json!(url)),
        ("DELETE", "?appProject=blue", Value::Null),
    ] {
        assert_refused(red.call(method, &route(url, rest), body), 403, "permission denied");
    }
    let app = case.app_manifest(json!({ "spec": { "project": "red", "source": { "repoURL": url } } }));
    for (method, path, body) in [
        ("GET", route(url, "/refs?appProject=red"), Value::Null),
        ("GET", route(url, "/apps?appProject=red"), Value::Null),
        ("POST", route(url, "/appdetails"), details("red")),
        ("POST", route(url, "/validate?project=red"), json!(url)),
        ("POST", "/applications".into(), app),
    ] {
        assert_refused(red.call(method, &path, body), 400, "it needs credentials");
    }
}

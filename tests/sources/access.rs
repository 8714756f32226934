//! Credentials, trust and permission.

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey},
};
use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::{get, post},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use swell_testbed::{FileServer, GitServer, HttpServer, SshServer};

use super::*;

fn repository(server: &GitServer) -> Repository {
    let repository = server.create("private").unwrap();
    repository.commit([("a.json", config_map("a", "private").to_string())]).unwrap();
    repository
}

#[test]
fn https_needs_the_authority_and_the_password() {
    let case = Private::up().start();
    let server = GitServer::start(with_login(Tls::On)).unwrap();
    case.create_with_source(json!({ "repoURL": repository(&server).url() }));
    case.wait_error("certificate");
    case.trust(server.http.authority().pem());
    case.wait_error("add a repository Secret");
    case.add_secret("repo-creds", json!({ "url": server.http.url(), "username": USER, "password": "wrong-password" }));
    case.wait_error("Authentication failed");
    case.add_secret(
        "repo-creds",
        json!({ "url": server.http.url(), "username": USER, "password": format!("{PASSWORD}\n") }),
    );
    case.wait_data("a", "value", "private");
    let log = case.log(ALL);
    assert!(!log.contains("wrong-password") && !log.contains("$(a)"));
}

#[test]
fn a_client_certificate_is_shown_and_insecure_skips_the_check() {
    let case = Case::new();
    let server = GitServer::start(with_login(Tls::Mutual)).unwrap();
    let (url, client) =
        (repository(&server).url().to_owned(), server.http.authority().client("swell", "readers").unwrap());
    let login =
        json!({ "url": url, "username": USER, "password": PASSWORD, "forceHttpBasicAuth": "true", "insecure": "true" });
    case.add_secret(
        "repository",
        login.with(json!({ "tlsClientCertData": client.certificate, "tlsClientCertKey": client.key })),
    );
    case.create_with_source(json!({ "repoURL": url }));
    case.wait_data("a", "value", "private");
}

#[test]
fn ssh_needs_a_key_and_a_known_host() {
    let case = Private::up().start();
    let server = SshServer::start().unwrap();
    case.commit_objects([config_map("a", "over ssh")]);
    case.create_with_source(json!({ "repoURL": server.url(&case.repo) }));
    case.wait_error("sshPrivateKey");
    let pasted = server.client_key.trim().replace('\n', "\r\n");
    case.add_secret("repository", json!({ "url": server.url(&case.repo), "sshPrivateKey": pasted }));
    case.wait_error("argocd-ssh-known-hosts-cm");
    let hosts = json!({ "data": { "ssh_known_hosts": server.known_hosts } });
    case.apply_in_hub(object("v1", "ConfigMap", "argocd-ssh-known-hosts-cm", hosts));
    case.wait_data("a", "value", "over ssh");
}

#[test]
fn a_proxy_carries_the_fetch() {
    let case = Case::new();
    let [proxy, origin] = [(); 2].map(|()| GitServer::start(ServerOptions::default()).unwrap());
    // Only the proxy has the repository, and it answers for any host.
    repository(&proxy);
    let url = format!("{}/private.git", origin.http.url());
    case.add_secret("repository", json!({ "url": url, "proxy": proxy.http.url() }));
    case.create_with_source(json!({ "repoURL": url }));
    case.wait_data("a", "value", "private");
}

#[test]
fn a_github_app_trades_its_key_for_a_token() {
    let case = Case::new();
    let key = KeyPair::generate(KeySize::Rsa2048).unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key().as_ref().to_vec());
    let grant = move |headers: HeaderMap| async move {
        let assertion = headers["authorization"].to_str().unwrap().trim_start_matches("Bearer ");
        let (signed, signature) = assertion.rsplit_once('.').unwrap();
        let claims: Value =
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.').unwrap().1).unwrap()).unwrap();
        let is_genuine = public.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).unwrap()).is_ok()
            && claims["iss"] == "12";
        if is_genuine { Ok(json!({ "token": "granted" }).to_string()) } else { Err(StatusCode::UNAUTHORIZED) }
    };
    let routes = Router::new()
        .route("/api/v3/repos/private/installation", get(r#"{"id": 34}"#))
        .route("/api/v3/app/installations/34/access_tokens", post(grant));
    let api = HttpServer::start(routes, Tls::Off).unwrap();
    let server =
        GitServer::start(ServerOptions { tls: Tls::Off, login: Some(("x-access-token".into(), "granted".into())) })
            .unwrap();

    let url = repository(&server).url().to_owned();
    let pem = format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        STANDARD.encode(key.as_der().unwrap().as_ref())
    );
    let secret = json!({ "url": url, "githubAppPrivateKey": pem, "githubAppEnterpriseBaseUrl": format!("{}/api/v3", api.url()) });
    case.add_secret("repository", secret.clone().with(json!({ "githubAppID": "99" })));
    case.create_with_source(json!({ "repoURL": url }));
    case.wait_error("401 Unauthorized");
    case.add_secret("repository", secret.with(json!({ "githubAppID": "12" })));
    case.wait_data("a", "value", "private");
}

#[test]
fn what_one_project_fetched_another_cannot_read() {
    let (owner, other) = (Case::new(), Case::new());
    let server = GitServer::start(with_login(Tls::Off)).unwrap();
    let repository = repository(&server);
    // A full commit needs no listing, so nothing but the fetch stands in the way.
    let source =
        json!({ "repoURL": repository.url(), "targetRevision": repository.git(&["rev-parse", "main"]).unwrap() });
    owner.add_project(json!(["*"]));
    owner.add_secret(
        "repository",
        json!({ "url": repository.url(), "username": USER, "password": PASSWORD, "project": owner.name }),
    );
    owner.create_app(json!({ "spec": { "project": owner.name, "source": source } }));
    owner.wait_data("a", "value", "private");

    other.create_with_source(source);
    other.wait_error("it needs credentials");
}

#[test]
fn a_password_in_the_url_is_used_but_never_shown() {
    let case = Case::new();
    let server =
        GitServer::start(ServerOptions { tls: Tls::Off, login: Some((USER.into(), "hunter2000".into())) }).unwrap();
    let url = repository(&server).url().replace("://", &format!("://{USER}:hunter2000@"));
    case.create_with_source(json!({ "repoURL": url, "targetRevision": "absent" }));
    assert!(!case.wait_error("no branch or tag").contains("hunter2000"));
    case.set_source(json!({ "targetRevision": "main" }));
    case.wait_data("a", "value", "private");
    assert!(!case.log(ALL).contains("hunter2000"));
}

#[test]
fn remote_inputs_keep_to_the_projects_repositories() {
    let case = Private::up().start();
    let library = case.sibling();
    library.commit([
        ("base/kustomization.yaml", "resources: [a.json]".into()),
        ("base/a.json", config_map("a", "base").to_string()),
    ]);
    let files = FileServer::start(with_login(Tls::Off)).unwrap();
    let private = files.put("b.yaml", config_map("b", "file").to_string()).unwrap();
    case.add_secret("repo-creds", json!({ "url": files.http.url(), "username": USER, "password": PASSWORD }));
    case.commit([("kustomization.yaml", format!("resources: ['{}//base?ref=main', '{private}']", library.repo.url()))]);
    case.add_project(json!([case.repo.url()]));
    case.create_app(json!({ "spec": { "project": case.name } }));
    case.wait_error(&format!("{} is not permitted in project", library.repo.url()));
    assert_eq!((library.repo.count(GitRequest::Contact), files.requests().len()), (0, 0));

    case.set_settings(json!({ "swell.remoteInputs.outsideProject": "anonymous" }));
    case.wait_error("b.yaml");
    assert!(files.requests().iter().all(|request| !request.had_credentials));

    case.add_project(json!([case.repo.url(), private]));
    case.wait_data("a", "value", "base");
    case.wait_data("b", "value", "file");
}

#[test]
fn a_mirror_stands_in_for_a_prefix() {
    let [origin, mirror] = [(); 2].map(|()| GitServer::start(ServerOptions::default()).unwrap());
    let (original, _copy) = (origin.create("org/private").unwrap(), repository(&mirror));
    let mirrors = format!("{}/org/: {}/", origin.http.url(), mirror.http.url());
    let case = Private::up().settings(json!({ "swell.mirrors": mirrors })).start();
    case.create_with_source(json!({ "repoURL": original.url() }));
    case.wait_data("a", "value", "private");
    assert_eq!(original.count(GitRequest::Contact), 0);
}

#[test]
fn a_local_path_or_a_flag_is_no_repository() {
    let case = Case::new();
    case.commit_objects([config_map("a", "local")]);
    case.create_with_source(json!({ "targetRevision": "--upload-pack=false" }));
    case.wait_error("no branch or tag that matches --upload-pack");
    let path = case.repo.path().display().to_string();
    for url in [path.clone(), format!("file://{path}"), "--upload-pack=a@b:c".into()] {
        case.set_source(json!({ "repoURL": url, "targetRevision": "main" }));
        case.wait_error(&format!("{url:?} is not a repository's URL"));
    }
    assert!(!case.exists("ConfigMap", "a"));
}

//! A hub that stops showing its Secrets.

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use swell_testbed::{HttpServer, Scratch, Tls};
use tokio::sync::watch;

use super::*;

/// Passes requests on to the cluster. While `is_broken`, lists and watches of Secrets end, and get a 500.
fn front(cluster: &Cluster, user: &str, is_broken: watch::Receiver<bool>) -> HttpServer {
    let identity = cluster.admin_identity(user).unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([reqwest::Certificate::from_pem(cluster.authority().pem().as_bytes()).unwrap()])
        .identity(reqwest::Identity::from_pem((identity.key + &identity.certificate).as_bytes()).unwrap());
    let (client, url) = (client.build().unwrap(), cluster.url().to_owned());
    let forward = async move |request: Request| -> Response {
        let (mut head, body) = request.into_parts();
        let (lists_secrets, mut is_broken) = (head.method == "GET" && head.uri.path().ends_with("/secrets"), is_broken);
        if lists_secrets && *is_broken.borrow() {
            let status = json!({ "kind": "Status", "status": "Failure", "code": 500, "message": "cannot decrypt" });
            return (StatusCode::INTERNAL_SERVER_ERROR, status.to_string()).into_response();
        }
        head.headers.remove(header::HOST);
        let request = client.request(head.method, format!("{url}{}", head.uri)).headers(head.headers);
        let Ok(answer) = request.body(to_bytes(body, usize::MAX).await.unwrap_or_default()).send().await else {
            return StatusCode::BAD_GATEWAY.into_response();
        };
        let status = answer.status();
        let chunks = futures::stream::try_unfold(answer, |mut answer| async move {
            Ok::<_, reqwest::Error>(answer.chunk().await?.map(|chunk| (chunk, answer)))
        });
        let broken = async move { drop(is_broken.wait_for(|is_broken| *is_broken && lists_secrets).await) };
        (status, Body::from_stream(chunks.take_until(broken))).into_response()
    };
    HttpServer::start(Router::new().fallback(forward), Tls::Off).unwrap()
}

#[test]
fn while_secrets_cannot_be_watched_sets_and_applications_say_so_and_nothing_is_deleted() {
    let (is_broken, folder) = (watch::Sender::new(false), Scratch::new("stale").unwrap());
    let front = front(&World::shared_cluster(), &unique_name(), is_broken.subscribe());
    let kubeconfig = json!({
        "current-context": "front",
        "contexts": [{ "name": "front", "context": { "cluster": "front" } }],
        "clusters": [{ "name": "front", "cluster": { "server": front.url() } }],
    });
    let kubeconfig = folder.write("kubeconfig", kubeconfig.to_string()).unwrap();
    let case = Private::up().env("SWELL_KUBECONFIG", kubeconfig.display()).start();
    case.deploy([config_map("settings", "one"), config_map("old", "x")]);
    let generators = |names: &[&str]| json!([{ "clusters": {} }, list(names)[0]]);
    case.apply_set(generators(&["a"]), json!({}));
    case.wait_members(&["a", "in-cluster"]);

    is_broken.send_replace(true);
    case.apply_in_hub(typed_secret("cluster", "edge", json!({ "name": "edge", "server": "https://127.0.0.1:1" })));
    case.wait_set_condition("ErrorOccurred", "cannot watch the hub's secrets: cannot decrypt");
    case.wait_condition("StaleWarning", "the controller cannot watch the hub's secrets");
    let metrics = swell_testbed::get(&case.swell().metrics_url("up").unwrap()).unwrap().body;
    assert!(metrics.contains(r#"swell_hub_watch_current{resource="secrets"} 0"#));

    case.apply_set(generators(&["b"]), json!({}));
    case.wait_members(&["a", "b", "in-cluster"]);
    case.push_objects([config_map("settings", "two")]);
    case.wait_message("waiting to prune");
    assert!(case.exists("ConfigMap", "old") && case.member_names().contains(&"a".into()));

    is_broken.send_replace(false);
    case.wait_members(&["b", "edge", "in-cluster"]);
    case.wait_gone("ConfigMap", "old");
    case.wait_app("the warning to go", |app| condition(app, "StaleWarning").is_none());
}

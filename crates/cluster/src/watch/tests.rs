//! What a real server does too seldom to wait for.

use std::{convert::Infallible, sync::Arc};

use kube::client::Body;
use parking_lot::Mutex;
use serde_json::json;

use super::*;

fn object(name: &str, version: &str) -> Value {
    json!({ "metadata": { "name": name, "resourceVersion": version } })
}

fn page(objects: &[Value], version: &str, token: &str) -> String {
    json!({ "metadata": { "resourceVersion": version, "continue": token }, "items": objects }).to_string()
}

fn event(kind: &str, object: Value) -> String {
    format!("{}\n", json!({ "type": kind, "object": object }))
}

/// A watch of a server that gives these answers in turn, and where each request went on from.
fn scripted(answers: Vec<String>) -> (Watch, Arc<Mutex<Vec<String>>>) {
    let (asked, mut answers) = (Arc::new(Mutex::new(Vec::new())), answers.into_iter());
    let queries = asked.clone();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let mut parameters = request.uri().query().unwrap().split('&');
        let start = parameters.find(|pair| pair.starts_with("continue=") || pair.starts_with("resourceVersion="));
        queries.lock().push(start.unwrap_or("the start").to_owned());
        std::future::ready(Ok::<_, Infallible>(http::Response::new(Body::from(answers.next().unwrap().into_bytes()))))
    });
    (Watch::new(kube::Client::new(server, ""), Resource::secrets(), Selection::default()), asked)
}

/// The first `count` changes of such a watch.
async fn watch(answers: Vec<String>, count: usize) -> (Vec<String>, Vec<String>) {
    let (mut watch, asked) = scripted(answers);
    let mut changes = Vec::new();
    for _ in 0..count {
        changes.push(match watch.next().await {
            Change::Listing => "listing".into(),
            Change::Listed => "listed".into(),
            Change::Put(object) => format!("put {} {}", object.kind(), object.name()),
            Change::Deleted(object) => format!("deleted {}", object.name()),
            Change::Failed(_) => "failed".into(),
        });
    }
    (changes, asked.lock().clone())
}

#[tokio::test]
async fn a_watch_that_ends_goes_on_from_the_last_version_and_one_that_is_too_old_lists_again() {
    let bookmark = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "resourceVersion": "9" } });
    let answers = vec![
        page(&[object("a", "1")], "5", "x"),
        page(&[], "5", "y"),
        page(&[object("b", "2")], "5", ""),
        event("MODIFIED", object("a", "6")) + &event("DELETED", object("b", "7")),
        event("BOOKMARK", bookmark),
        event("ERROR", json!({ "status": "Failure", "code": 410, "message": "too old" })),
        page(&[], "10", ""),
    ];
    let (changes, asked) = watch(answers, 8).await;
    assert_eq!(
        changes,
        ["listing", "put Secret a", "put Secret b", "listed", "put Secret a", "deleted b", "listing", "listed"]
    );
    let versions = ["resourceVersion=5", "resourceVersion=7", "resourceVersion=9"];
    assert_eq!(asked, [&["the start", "continue=x", "continue=y"][..], &versions, &["the start"]].concat());
}

#[tokio::test]
async fn a_listing_with_a_part_missing_never_counts_as_whole() {
    let without_items = json!({ "metadata": { "resourceVersion": "5" } }).to_string();
    for broken in [page(&[json!("no object")], "5", ""), page(&[], "", ""), without_items, "{".into()] {
        let (changes, _) = watch(vec![page(&[object("a", "1")], "5", "x"), broken.clone()], 4).await;
        assert_eq!(changes, ["listing", "put Secret a", "failed", "listing"], "{broken}");
    }
}

#[tokio::test]
async fn a_watch_that_must_be_unbroken_goes_on_only_after_a_connection_that_ran_its_time() {
    let modified = |version| event("MODIFIED", object("a", version));
    let (mut watch, _) = scripted(vec![page(&[], "5", ""), modified("6"), modified("7"), modified("8")]);
    assert!(matches!(watch.next_unless_cut().await, Some(Change::Listing)));
    assert!(matches!(watch.next_unless_cut().await, Some(Change::Listed)));
    assert!(matches!(watch.next_unless_cut().await, Some(Change::Put(_))));
    watch.opened_at -= Duration::from_secs(WATCH_SECONDS.into());
    assert!(matches!(watch.next_unless_cut().await, Some(Change::Put(_))));
    assert!(watch.next_unless_cut().await.is_none());
}

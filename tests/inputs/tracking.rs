//! What the generator is told about a source, and that an Application can be pinned to it.

use std::process::Command;

use swell_proto::{TrackAnswer, TrackRequest, paths_client::PathsClient};
use swell_testbed::{
    BucketServer, Chart, FileServer, Port, Registry, RegistryAuth, Scratch, ServerOptions, TIMEOUT, Tool,
};
use tokio::runtime::Runtime;

use super::*;

const SECRET: &str = "shared by the services and this test";

/// A Swell that never polls, and a way to call its repo-watcher.
struct Tracker {
    case: Case,
    client: PathsClient<swell_service::rpc::Channel>,
    runtime: Runtime,
    _port: Port,
}

struct Tracked<'a>(&'a Runtime, tonic::Streaming<TrackAnswer>);

impl Tracker {
    fn start() -> Self {
        let port = Port::reserve().unwrap();
        let swell = Private::separate(1, 1).settings(json!({ "timeout.reconciliation": "0s" }));
        let case = swell.env("SWELL_SECRET", SECRET).env("SWELL_REPO_WATCHER_ADDR", port.address()).start();
        let nats = Some(case.swell().nats().unwrap().url());
        let options = swell_bus::Options { nats, secret: Some(SECRET.into()), ..Default::default() };
        let runtime = Runtime::new().unwrap();
        let channel = runtime.block_on(async {
            swell_service::rpc::channel(&swell_bus::Bus::connect(&options).await.unwrap(), port.address()).unwrap()
        });
        Self { case, client: PathsClient::new(channel), runtime, _port: port }
    }

    fn track(&self, source: &Value, request: TrackRequest) -> Tracked<'_> {
        let request = TrackRequest { source_json: source.to_string(), project: "default".into(), ..request };
        Tracked(&self.runtime, self.runtime.block_on(self.client.clone().track(request)).unwrap().into_inner())
    }

    fn every_second(&self, source: &Value) -> Tracked<'_> {
        self.track(source, TrackRequest { interval_seconds: 1, ..Default::default() })
    }

    #[track_caller]
    fn once(&self, source: &Value) -> TrackAnswer {
        self.track(source, TrackRequest::default()).next()
    }

    /// Points the Application at a revision of the source, and waits for its ConfigMap `settings`.
    #[track_caller]
    fn deploy(&self, source: &Value, revision: &str, value: &str) {
        let source = source.clone().with(json!({ "targetRevision": revision }));
        self.case.apply_in_hub(self.case.app_manifest(only_source(source)));
        self.case.wait_app("the revision", |app| app["status"]["sync"]["revisions"][0] == revision);
        wait_value(&self.case, "settings", value);
    }
}

impl Tracked<'_> {
    #[track_caller]
    fn next(&mut self) -> TrackAnswer {
        let answer = self.0.block_on(async { tokio::time::timeout(TIMEOUT, self.1.message()).await });
        answer.expect("no answer came").unwrap().unwrap()
    }
}

#[track_caller]
fn found(answer: TrackAnswer) -> (String, String) {
    assert_eq!(answer.error, "");
    (answer.name, answer.revision)
}

fn git(tracker: &Tracker) {
    let case = &tracker.case;
    let at = |revision: &str| json!({ "repoURL": case.repo.url(), "targetRevision": revision, "path": "." });
    let first = case.commit_objects([config_map("settings", "one")]);
    let mut tags = tracker.every_second(&at("1.x"));
    assert!(tags.next().error.contains("has no branch or tag that matches 1.x"));
    case.repo.git(&["tag", "v1.2.0", &first]).unwrap();
    assert_eq!(found(tags.next()), ("v1.2.0".into(), first.clone()));
    drop(tags);

    case.repo.git(&["update-ref", "refs/pull/7/head", &first]).unwrap();
    for (revision, name) in [
        ("v1.2.0", "v1.2.0"),
        ("=1.2.0", "v1.2.0"),
        ("refs/tags/v1.2.0", "v1.2.0"),
        ("refs/pull/7/head", "refs/pull/7/head"),
        (&first, ""),
    ] {
        assert_eq!(found(tracker.once(&at(revision))), (name.into(), first.clone()));
    }
    let mut branch = tracker.track(&at("main"), TrackRequest::default());
    assert_eq!(found(branch.next()), ("main".into(), first));

    // A new call looks anew, and what it finds reaches the older one.
    let second = case.commit_objects([config_map("settings", "two")]);
    assert_eq!(found(tracker.once(&at("refs/heads/main"))).1, second);
    assert_eq!(found(branch.next()).1, second);
    tracker.deploy(&at(""), &second, "two");
}

fn chart(version: &str, value: &str) -> Chart {
    let values = format!("value: {value}\n");
    Chart::package("web", version, &[("templates/all.yaml", TEMPLATE), ("values.yaml", &values)]).unwrap()
}

fn helm_repository(tracker: &Tracker) {
    let server = FileServer::start(ServerOptions::default()).unwrap();
    let helm = json!({ "releaseName": "settings" });
    let source = json!({ "repoURL": server.http.url(), "chart": "web", "targetRevision": "1.x", "helm": helm });
    server.publish(&chart("1.0.0", "old chart")).unwrap();
    let mut index = tracker.track(&source, TrackRequest { is_index: true, ..Default::default() });
    let served = swell_testbed::get(&format!("{}/index.yaml", server.http.url())).unwrap().body;
    let before = found(index.next()).1;
    assert_eq!(before, format!("sha256:{}", swell_manifest::Digest::of_bytes(served)));
    assert_eq!(found(tracker.once(&source)).1, "1.0.0");

    server.publish(&chart("1.1.0", "new chart")).unwrap();
    assert_eq!(found(tracker.once(&source)).1, "1.1.0");
    assert_ne!(found(index.next()).1, before);
    tracker.deploy(&source, "1.1.0", "new chart");
}

fn registry(tracker: &Tracker) {
    let registry = Registry::start(RegistryAuth::Password).unwrap();
    let login = json!({
        "url": registry.host(),
        "type": "oci",
        "project": "default",
        "username": Registry::USER,
        "password": Registry::PASSWORD,
        "swell.caData": registry.ca_pem(),
    });
    registry.push_chart("charts", &chart("2.0.0", "pulled")).unwrap();
    let helm = json!({ "releaseName": "settings" });
    let charts = json!({ "repoURL": format!("{}/charts", registry.host()), "chart": "web", "helm": helm });
    let mut range = tracker.track(&charts.clone().with(json!({ "targetRevision": "2.x" })), TrackRequest::default());
    assert!(range.next().error.contains("unknown authority"));
    tracker.case.apply_in_hub(typed_secret("repository", "registry", login));
    assert_eq!(found(range.next()).1, "2.0.0");

    let whole = json!({ "repoURL": format!("oci://{}/charts/web", registry.host()), "path": ".", "helm": helm });
    let (tag, digest) = found(tracker.once(&whole.clone().with(json!({ "targetRevision": ">=1" }))));
    assert_eq!(tag, "2.0.0");
    tracker.deploy(&whole, &digest, "pulled");

    let folder = Scratch::new("artifact").unwrap();
    folder.write("files/app/settings.yaml", config_map("settings", "pushed").to_string()).unwrap();
    let url = format!("oci://{}/manifests", registry.host());
    let mut flux = Command::new(Tool::FLUX.ensure().unwrap());
    flux.current_dir(folder.path()).env("SSL_CERT_FILE", folder.write("ca.pem", registry.ca_pem()).unwrap());
    flux.args([
        "push",
        "artifact",
        &format!("{url}:1.4.0"),
        "--path=files",
        "--source=test",
        "--revision=1",
        "-o=json",
    ]);
    let pushed =
        yaml(&swell_tools::output(flux.arg(format!("--creds={}:{}", Registry::USER, Registry::PASSWORD))).unwrap());
    let artifact = json!({ "repoURL": url, "path": "app", "targetRevision": "1.x" });
    let (tag, digest) = found(tracker.once(&artifact));
    assert_eq!((tag.as_str(), digest.as_str()), ("1.4.0", pushed.str_at("/digest")));
    tracker.deploy(&artifact, &digest, "pushed");
}

fn bucket(tracker: &Tracker) {
    let server = BucketServer::start().unwrap();
    let put = |key: &str, value| server.put("fleet", key, config_map("settings", value).to_string()).unwrap();
    // The manifest is on the listing's second page.
    (0..1000).for_each(|index| server.put("fleet", &format!("east/docs/{index}"), "x").unwrap());
    put("east/é+ 1.yaml", "stored");
    let url = format!("s3+http://{}/fleet/east/?region=eu-north-1", server.endpoint());
    let source = json!({ "repoURL": url, "path": "east" });
    let log_in = |password: &str| {
        let login = json!({ "url": url, "username": BucketServer::ACCESS_KEY, "password": password });
        tracker.case.apply_in_hub(typed_secret("repository", "bucket", login));
    };
    log_in("mistyped");
    let mut tracked = tracker.track(&source, TrackRequest::default());
    while !tracked.next().error.contains("403 Forbidden; check the credentials") {}
    log_in(BucketServer::SECRET_KEY);
    let first = std::iter::repeat_with(|| tracked.next()).find(|answer| answer.error.is_empty()).unwrap().revision;
    put("west/settings.yaml", "outside the prefix");
    assert_eq!(found(tracker.once(&source)).1, first);
    tracker.deploy(&source, &first, "stored");

    put("east/é+ 1.yaml", "replaced");
    let second = found(tracker.once(&source)).1;
    assert_eq!(found(tracked.next()).1, second);
    assert_eq!(condition(&tracker.case.refresh(), "ComparisonError"), None);
    tracker.deploy(&source, &second, "replaced");
    let unknown = source.with(json!({ "targetRevision": format!("sha256:{}", "0".repeat(64)) }));
    assert!(tracker.once(&unknown).error.ends_with(&format!("but at {second}")));
}

#[test]
fn every_kind_of_source_is_tracked_and_can_be_pinned_with_polls_off() {
    let tracker = Tracker::start();
    git(&tracker);
    helm_repository(&tracker);
    registry(&tracker);
    bucket(&tracker);
    let inputs = tracker.case.write_inputs(json!({ "files": {} }));
    assert_eq!(tracker.once(&inputs).error, "swell://inputs cannot be followed");
}

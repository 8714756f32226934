//! Operations that the release began, and the new code finishes.
//!
//! Each scenario is a function that takes an Application to some state under the release, and returns what to check
//! after the upgrade. They share one upgrade, since that is the slow part.

use jiff::{SignedDuration, Timestamp};
use swell_testbed::Layout;

use super::*;
use crate::{api::User, fleet::drift_and_heal};

/// Runs after the upgrade, and is given the moment at which the upgrade began.
type Check = Box<dyn FnOnce(Timestamp) + Send>;

/// Long enough for the upgrade to begin before the release retries.
const RETRY_DELAY: SignedDuration = SignedDuration::from_secs(45);

#[test]
#[ignore = "needs the last release: run `cargo xtask test-upgrade`"]
fn operations_are_finished_when_the_services_are_replaced_in_turn() {
    upgrade_during_operations(Layout::Separate { renderers: 1, shards: 1 }, |hub, while_no_shard_runs| {
        let replace = |service| {
            hub.swell().stop(service).unwrap();
            hub.restart(service);
        };
        replace("controller");
        // The new shard finds its operations while no repo-watcher can tell it which commits are the newest.
        hub.swell().stop("shard-0").unwrap();
        hub.swell().stop("repo-watcher").unwrap();
        while_no_shard_runs();
        hub.restart("shard-0");
        hub.until("an operation to wait for the repo-watcher", || {
            let applications = hub.world.hub.api.list("Application", hub.hub_namespace()).unwrap();
            applications.iter().any(|app| message(app).contains("waiting for the repo-watcher"))
        });
        ["repo-watcher", "renderer", "generator", "notifier", "gateway"].into_iter().for_each(replace);
    });
}

#[test]
#[ignore = "needs the last release: run `cargo xtask test-upgrade`"]
fn operations_are_finished_when_the_bus_and_the_caches_are_lost_too() {
    upgrade_during_operations(Layout::Up, |hub, while_no_shard_runs| {
        hub.swell().stop(ALL).unwrap();
        while_no_shard_runs();
        hub.swell().wipe(ALL).unwrap();
        hub.restart(ALL);
    });
}

fn upgrade_during_operations(layout: Layout, replace: impl FnOnce(&Case, &dyn Fn())) {
    let program = Program::released();
    // On a cluster of its own, the CRDs are the release's too.
    let private = Private::with_layout(layout).own_cluster().binary(program.path());
    let hub = private.env("SWELL_SECRET", "5c1f0e7b9a2d48c6b3e1f7a09d4c6b28").start();
    let admin = User::admin(&hub);

    let scenarios: [fn(Case) -> Check; _] =
        [in_sync, in_a_wave, in_a_hook, requested, superseded, terminated, failed, waiting_for_a_dependency, deleting];
    let checks = scenarios.map(|begin| begin(hub.sibling()));
    let terminating = hub.sibling();
    begin_in_a_hook(&terminating, json!({}));
    let retry = before_a_retry(hub.sibling());

    let upgraded = Timestamp::now();
    program.upgrade();
    replace(&hub, &|| terminate(&terminating));

    // Each check has a thread, so that one that fails hides no other.
    std::thread::scope(|threads| {
        threads.spawn(|| stays_terminated(&terminating));
        for check in checks.into_iter().chain([retry]) {
            threads.spawn(move || check(upgraded));
        }
    });
    assert_eq!(admin.get("/session/userinfo")["username"], "admin", "a token of the release must stay valid");
}

/// Swell's writes since a moment, but for those to hooks, which [`runs`] counts.
#[track_caller]
fn writes_since(case: &Case, moment: Timestamp) -> Vec<String> {
    case.writes().since(moment).filter(|entry| entry.resource != "jobs").summary()
}

/// Asserts that the operation that was running is the one that succeeded, and that no other did.
#[track_caller]
fn assert_finished(case: &Case, running: &Value) -> Value {
    let app = case.synced();
    let started = |app: &Value| app["status"]["operationState"]["startedAt"].clone();
    assert_eq!((phase(&app), started(&app)), ("Succeeded", started(running)), "{app}");
    assert_eq!(history(&app), [case.head()]);
    app
}

fn begin_in_a_hook(case: &Case, patch: Value) -> Value {
    case.commit_objects([job("migrate", "hold").hook("PreSync"), config_map("settings", "one")]);
    case.create_app(patch);
    case.wait_held("migrate");
    case.wait_message("waiting for completion of hook")
}

fn terminate(case: &Case) {
    case.patch_app(json!({ "status": { "operationState": { "phase": "Terminating" } } }));
}

/// Asserts that automatic sync leaves a failed commit alone, and goes on with the next.
#[track_caller]
fn assert_left_until_the_next_commit(case: &Case) {
    case.refresh();
    let next = case.push_objects([config_map("settings", "two")]);
    assert_eq!(history(&case.synced()), [next]);
    assert_eq!(runs(case, "migrate"), 1);
    assert_eq!(case.writes().filter(|entry| entry.name == "settings").len(), 1);
}

fn stays_terminated(case: &Case) {
    assert_eq!(message(&case.wait_phase("Failed")), "Operation terminated");
    case.wait_gone("Job", "migrate");
    assert_left_until_the_next_commit(case);
}

fn in_sync(case: Case) -> Check {
    let before = case.deploy([
        job("migrate", "done").hook("PreSync"),
        config_map("settings", "one"),
        secret("login", json!({ "password": "sesame" })),
        deployment("web", "web:1"),
        service("web"),
    ]);
    Box::new(move |upgraded| {
        case.hard_refresh();
        assert_eq!(case.synced()["status"]["operationState"], before["status"]["operationState"]);
        drift_and_heal(&case);
        assert_eq!(history(&case.synced()), history(&before));
        assert_eq!(case.writes().since(upgraded).summary(), ["patch configmaps/settings"]);
    })
}

fn begin_in_a_wave(case: &Case, patch: Value) {
    case.commit_objects([
        job("migrate", "done").hook("PreSync"),
        config_map("first", "one").wave(-1),
        deployment("gate", "hold"),
        config_map("last", "one").wave(1),
        job("verify", "done").hook("PostSync"),
    ]);
    case.create_app(patch);
}

fn finish_the_wave(case: &Case, running: &Value, upgraded: Timestamp) -> Value {
    case.refresh();
    assert!(!case.exists("ConfigMap", "last"));
    case.release("gate");
    let app = assert_finished(case, running);
    assert_eq!(writes_since(case, upgraded), ["patch configmaps/last"]);
    assert_eq!([runs(case, "migrate"), runs(case, "verify")], [1, 1]);
    app
}

fn in_a_wave(case: Case) -> Check {
    begin_in_a_wave(&case, json!({}));
    let running = case.wait_message("waiting for healthy state of apps/Deployment/gate");
    Box::new(move |upgraded| {
        finish_the_wave(&case, &running, upgraded);
    })
}

fn requested(case: Case) -> Check {
    begin_in_a_wave(&case, manual());
    case.request_sync(json!({}));
    let running = case.wait_message("waiting for healthy state of apps/Deployment/gate");
    Box::new(move |upgraded| {
        let app = finish_the_wave(&case, &running, upgraded);
        assert_eq!(app["status"]["history"][0]["initiatedBy"]["username"], "tester");
    })
}

fn in_a_hook(case: Case) -> Check {
    let running = begin_in_a_hook(&case, json!({}));
    Box::new(move |upgraded| {
        case.refresh();
        assert!(!case.exists("ConfigMap", "settings"));
        case.release("migrate");
        assert_finished(&case, &running);
        assert_eq!(writes_since(&case, upgraded), ["patch configmaps/settings"]);
        assert_eq!(runs(&case, "migrate"), 1);
    })
}

fn before_a_retry(case: Case) -> Check {
    let backoff = json!({ "duration": format!("{}s", RETRY_DELAY.as_secs()), "factor": 1 });
    begin_in_a_hook(&case, policy(json!({ "retry": { "limit": 1, "backoff": backoff } })));
    let failed = Timestamp::now();
    case.fail("migrate");
    let waiting = case.wait_message("Retrying attempt");
    Box::new(move |upgraded| {
        case.until("the retry", || runs(&case, "migrate") == 2);
        // The record holds the time of the failure in whole seconds.
        let due = failed + RETRY_DELAY - SignedDuration::from_secs(1);
        assert!(case.writes().since(upgraded).find("delete", "jobs", "migrate").received > due);
        case.release("migrate");
        assert_eq!(assert_finished(&case, &waiting)["status"]["operationState"]["retryCount"], 1);
        assert_eq!(runs(&case, "migrate"), 2);
    })
}

/// A newer commit has arrived, and waits for the running hook of the older one.
fn superseded(case: Case) -> Check {
    begin_in_a_hook(&case, json!({}));
    let newer = case.push_objects([job("migrate", "done").hook("PreSync"), config_map("settings", "two")]);
    Box::new(move |upgraded| {
        case.refresh();
        let released = Timestamp::now();
        case.release("migrate");
        assert_eq!(history(&case.synced()), [newer]);
        assert!(case.writes().find("delete", "jobs", "migrate").received > released);
        assert_eq!(writes_since(&case, upgraded), ["patch configmaps/settings"]);
        assert_eq!((case.value("settings"), runs(&case, "migrate")), (json!("two"), 2));
    })
}

fn terminated(case: Case) -> Check {
    begin_in_a_hook(&case, json!({}));
    terminate(&case);
    case.wait_phase("Failed");
    Box::new(move |_| stays_terminated(&case))
}

fn failed(case: Case) -> Check {
    begin_in_a_hook(&case, no_retries());
    case.fail("migrate");
    case.wait_phase("Failed");
    Box::new(move |_| {
        case.refresh();
        case.wait_condition("SyncError", "");
        assert_left_until_the_next_commit(&case);
    })
}

fn waiting_for_a_dependency(case: Case) -> Check {
    let database = case.sibling();
    database.commit_objects([deployment("gate", "hold")]);
    database.create_app(json!({}));
    database.wait_held("gate");
    case.commit_objects([config_map("settings", "one")]);
    case.create_app(manual().annotated("swell.cd/depends-on", &database.name));
    case.request_sync(json!({}));
    let waiting = case.wait_message(&database.name);
    Box::new(move |_| {
        case.refresh();
        assert!(!case.exists("ConfigMap", "settings"));
        database.release("gate");
        assert_finished(&case, &waiting);
    })
}

fn deleting(case: Case) -> Check {
    case.commit_objects([
        config_map("data", "one"),
        job("backup", "hold").hook("PreDelete"),
        job("farewell", "done").hook("PostDelete"),
    ]);
    case.create_app(cascading());
    case.synced();
    case.delete_app();
    case.wait_held("backup");
    Box::new(move |upgraded| {
        assert!(case.exists("ConfigMap", "data"));
        case.release("backup");
        case.wait_app_gone();
        assert_eq!(writes_since(&case, upgraded), ["delete configmaps/data"]);
        assert_eq!([runs(&case, "backup"), runs(&case, "farewell")], [1, 1]);
    })
}

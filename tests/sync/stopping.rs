//! A terminate while the API server keeps the applier waiting.

use std::{
    sync::{
        Arc, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use crate::world::*;

/// The API server gives up on a webhook after 30 s, so a sync that waited for its answer would take longer.
const MAX_TIME_TO_END: Duration = Duration::from_secs(20);

/// Terminates a sync while a webhook holds its dry runs, or else its writes, and returns the case and its Application.
fn terminate_while_a_webhook_holds(dry_runs: bool) -> (Case, Value) {
    let case = Case::new();
    case.create_namespace();
    let (gate, is_held) = (Arc::new(RwLock::new(())), Arc::new(AtomicBool::new(false)));
    let closed = gate.write().unwrap();
    let (waiting, has_arrived) = (gate.clone(), is_held.clone());
    let _webhook = case.validate("services", move |request| {
        if request["dryRun"] == dry_runs {
            has_arrived.store(true, Ordering::SeqCst);
            drop(waiting.read());
        }
        Verdict::Allow
    });
    // There are more of them than a plan sends at once, so some wait for a turn.
    let services = (0..12).map(|index| service(&format!("web-{index}")));
    case.commit_objects(services.chain([secret("before", json!({})).hook("Sync"), config_map("later", "1").wave(1)]));
    case.create_app(manual());
    case.request_sync(json!({}));
    case.wait_phase("Running");
    case.until("a request to reach the webhook", || is_held.load(Ordering::SeqCst));

    let asked = Instant::now();
    case.patch_app(json!({ "status": { "operationState": { "phase": "Terminating" } } }));
    let app = case.wait_phase("Failed");
    assert!(asked.elapsed() < MAX_TIME_TO_END, "it took {:?}", asked.elapsed());
    drop(closed);
    (case, app)
}

#[test]
fn a_terminate_does_not_wait_for_a_dry_run() {
    let (case, app) = terminate_while_a_webhook_holds(true);
    assert_eq!(message(&app), "Operation terminated");
    assert!(!case.exists("Secret", "before") && case.list("Service").is_empty());
}

#[test]
fn a_terminate_does_not_wait_for_a_write_and_starts_no_other() {
    let (case, app) = terminate_while_a_webhook_holds(false);
    assert_eq!(message(&app), "Operation terminated");
    case.wait("Secret", "before", |hook| hook.is_object() && hook["metadata"]["finalizers"].is_null());
    assert!(case.list("Service").len() <= 8 && !case.exists("ConfigMap", "later"));
}

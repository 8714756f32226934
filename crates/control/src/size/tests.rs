use serde_json::{Value, json};

use super::*;

fn source(values: usize) -> Value {
    json!({"repoURL": "https://git.example/r", "path": ".", "helm": {"values": "x".repeat(values)}})
}

/// With so many ConfigMaps, bytes of inline values, and past syncs. The last object of each list stands out.
fn app(objects: usize, values: usize, syncs: usize) -> Application {
    let name = |index| format!("dashboard-of-the-team-and-its-service-{index}");
    let row = |index| json!({"version": "v1", "kind": "ConfigMap", "namespace": "monitoring", "name": name(index)});
    let with = |mut row: Value, fields: Value| {
        row.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        row
    };
    let mut resources: Vec<_> = (0..objects).map(|index| with(row(index), json!({"status": "Synced"}))).collect();
    resources.push(json!({"kind": "Secret", "name": "only-secret", "status": "Synced"}));
    resources.push(json!({"kind": "ConfigMap", "name": "drifted", "status": "OutOfSync"}));
    let done = |index| json!({"status": "Synced", "hookPhase": "Succeeded", "syncPhase": "Sync", "message": format!("configmap/{} created", name(index))});
    let mut results: Vec<_> = (0..objects).map(|index| with(row(index), done(index))).collect();
    results.push(json!({"kind": "Job", "name": "migrate", "hookType": "PostSync", "hookPhase": "Succeeded"}));
    results.push(json!({"kind": "ConfigMap", "name": "refused", "hookPhase": "Failed"}));
    let source = source(values);
    let status = json!({
        "sync": {"status": "OutOfSync", "comparedTo": {"source": source}},
        "resources": resources,
        "history": (0..syncs).map(|id| json!({"id": id, "source": source})).collect::<Value>(),
        "operationState": {"operation": {"sync": {"source": source}}, "syncResult": {"source": source, "resources": results}},
    });
    Application::read(&json!({"spec": {"source": source}, "status": status}), None)
}

fn shortened(mut app: Application) -> (Application, Condition) {
    let condition = shorten(&mut app, &[], true).unwrap();
    assert!(app.size_without_status + json_size(&app.status) <= app.size_limit);
    (app, condition)
}

#[test]
fn a_status_that_fits_is_left_whole() {
    let mut app = app(1000, 10_000, 10);
    let before = app.clone();
    assert_eq!(shorten(&mut app, &[], true), None);
    assert_eq!(app, before);
}

#[test]
fn many_objects_cost_routine_rows_but_no_hook_failure_or_kind() {
    for (objects, cuts_resources) in [(4400, false), (20_000, true)] {
        let (app, condition) = shortened(app(objects, 0, 10));
        let state = app.status.operation_state.as_ref().unwrap();
        let results: Vec<_> = state.results().iter().rev().take(2).map(|result| &*result.name).collect();
        let rows: Vec<_> = app.status.resources.iter().rev().take(2).map(|row| &*row.name).collect();
        assert_eq!([results, rows], [["refused", "migrate"], ["drifted", "only-secret"]]);
        assert!(state.is_shortened() && condition.message.contains(RESULTS));
        assert_eq!(condition.message.contains(RESOURCES), cuts_resources);
        assert_eq!(app.status.history.len(), 10);
    }
}

#[test]
fn large_values_cost_the_oldest_history_and_no_source_of_what_remains() {
    let (app, condition) = shortened(app(10, 280_000, 10));
    assert_eq!(Vec::from_iter(app.status.history.iter().map(|entry| entry.id)), [8, 9]);
    let (source, state) = (&app.spec.as_ref().unwrap().source, app.status.operation_state.as_ref().unwrap());
    assert!(app.status.history.iter().all(|entry| entry.source == *source));
    assert!(state.sync_result.as_ref().unwrap().source == *source && app.status.sync.compared_to.source == *source);
    assert!(condition.message.contains(HISTORY) && !state.is_shortened());
}

#[test]
fn a_shortened_status_stays_as_it_is_and_goes_on_saying_so() {
    for app in [app(20_000, 0, 10), app(10, 280_000, 10), app(4400, 100_000, 10)] {
        let (once, condition) = shortened(app);
        let mut twice = once.clone();
        assert_eq!(shorten(&mut twice, std::slice::from_ref(&condition), false), Some(condition.clone()));
        assert!(twice == once);
        assert_eq!(shorten(&mut self::app(10, 0, 1), &[condition], true), None);
    }
}

#[test]
fn sources_that_no_status_could_record_make_the_spec_invalid() {
    shortened(app(10, 350_000, 10));
    assert!(app(0, 360_000, 0).spec.unwrap_err().to_string().contains("valueFiles"));
}

#[test]
fn a_hub_with_a_lower_limit_gets_less() {
    let mut app = app(3000, 0, 1);
    app.size_limit = lower_limit(&app);
    shortened(app);
}

//! What an operation records, and what a request does that an automatic sync does not.

use crate::world::*;

const POLICY: &str = "argocd.argoproj.io/hook-delete-policy";

fn by_hand(objects: impl IntoIterator<Item = Value>) -> Case {
    let case = Case::new();
    case.commit_objects(objects);
    case.create_app(manual());
    case
}

fn terminate(case: &Case) {
    case.patch_app(json!({ "status": { "operationState": { "phase": "Terminating" } } }));
}

#[test]
fn results_have_images_and_kubectls_words_and_may_leave_out_what_is_unchanged() {
    let objects = |image| [deployment("web", image), config_map("settings", "x").sync_options("Replace=true")];
    let case = by_hand(objects("web:1"));
    let app = case.run_sync(json!({}));
    let web = result(&app, "web");
    assert_eq!((&web["images"], &web["message"]), (&json!(["web:1"]), &json!("deployment.apps/web created")));
    assert_eq!(web["hookPhase"], "Running", "nothing has waited for its health");

    case.patch("ConfigMap", "settings", json!({ "data": { "theirs": "x" } }));
    let app = case.run_sync(json!({}));
    assert_eq!(result(&app, "settings")["message"], "configmap/settings replaced");
    assert_eq!(result(&app, "web")["message"], "deployment.apps/web unchanged");
    assert_eq!(case.get("ConfigMap", "settings")["data"], json!({ "value": "x" }));

    case.commit_objects(objects("web:2"));
    let app = case.run_sync(json!({ "syncOptions": ["ApplyOutOfSyncOnly=true"] }));
    assert_eq!(result(&app, "web")["message"], "deployment.apps/web configured");
    assert_eq!(app.list_at("/status/operationState/syncResult/resources").len(), 1);
}

#[test]
fn a_request_gives_ignored_fields_gits_values_unless_it_respects_them() {
    let case = by_hand([config_map("settings", "git")]);
    case.patch_app(json!({ "spec": { "ignoreDifferences": [{ "kind": "ConfigMap", "jsonPointers": ["/data"] }] } }));
    case.run_sync(json!({}));
    case.patch("ConfigMap", "settings", json!({ "data": { "value": "theirs" } }));
    for (option, value) in
        [("RespectIgnoreDifferences=true", "theirs"), ("ApplyOutOfSyncOnly=true", "theirs"), ("Validate=true", "git")]
    {
        assert_eq!(phase(&case.run_sync(json!({ "syncOptions": [option] }))), "Succeeded");
        assert_eq!(case.value("settings"), value, "{option}");
    }
}

#[test]
fn only_a_hook_may_have_no_name() {
    let nameless = job("", "done").with(json!({ "metadata": { "name": null } }));
    let case = by_hand([nameless.clone().hook("PreSync")]);
    assert_eq!(phase(&case.run_sync(json!({}))), "Succeeded");
    assert!(case.list("Job")[0].name().contains("-presync-"));

    case.push_objects([nameless]);
    case.wait_condition("ComparisonError", "manifests.yaml: line 1: the Job has no metadata.name");
    assert_eq!(phase(&case.run_sync(json!({}))), "Failed");
}

#[test]
fn a_deletion_waits_for_a_request_whose_termination_spares_the_hooks_that_have_ended() {
    let ended = job("ended", "done").hook("PreSync").annotated(POLICY, "HookFailed");
    let case = by_hand([ended, job("slow", "hold").hook("PreSync").wave(1)]);
    case.request_sync(json!({}));
    case.wait_message("waiting for completion of hook batch/Job/slow");
    // The finalizer keeps the Application, and asks for no cascade.
    case.patch_app(json!({ "metadata": { "finalizers": ["example.com/hold"] } }));
    case.delete_app();
    case.wait_condition("WaitingWarning", "the deletion waits");
    assert_eq!(phase(&case.app()), "Running");

    terminate(&case);
    assert_eq!(result(&case.wait_phase("Failed"), "slow")["message"], "Terminated");
    case.wait_gone("Job", "slow");
    assert!(case.exists("Job", "ended"));
    case.patch_app(json!({ "metadata": { "finalizers": null } }));
}

#[test]
fn a_retry_with_refresh_takes_the_newest_commit_of_the_source_that_it_began_with() {
    let case = Case::new();
    let file = |object: Value| object.to_string();
    let invalid = config_map("first", "x").labelled("not", "valid!");
    case.commit([("a/x.json", file(invalid)), ("b/x.json", file(config_map("second", "x")))]);
    let retry = json!({ "limit": -1, "refresh": true, "backoff": { "duration": "1s", "factor": 1 } });
    case.create_app(policy(json!({ "retry": retry })).with(json!({ "spec": { "source": { "path": "a" } } })));
    case.wait_app("a retry", |app| app.int_at("/status/operationState/retryCount") > Some(0));

    case.patch_app(json!({ "spec": { "source": { "path": "b" } } }));
    case.wait_app("the new source to be compared", |app| !resource(app, "second").is_null());
    case.commit([("a/x.json", file(config_map("first", "x")))]);
    let app = case.wait_app("both syncs", |app| app.list_at("/status/history").len() == 2);
    assert_eq!(
        Vec::from_iter(app.list_at("/status/history").iter().map(|sync| sync.str_at("/source/path"))),
        ["a", "b"]
    );
}

#[test]
fn a_managed_namespace_replaces_what_kubectl_applied_and_keeps_the_rest() {
    let case = Case::new();
    // The API server records no managers for an object that has none so far.
    case.apply(namespace(&case.name).labelled("first", "x"));
    for (manager, label) in [("kubectl-client-side-apply", "applied"), ("operator", "theirs")] {
        case.patch_as(manager, "Namespace", &case.name, json!({}).labelled(label, "x"));
    }
    case.commit_objects([config_map("settings", "x")]);
    case.create_app(policy(json!({ "managedNamespaceMetadata": { "labels": { "ours": "x" } } })));
    case.synced();
    let namespace = case.get("Namespace", &case.name);
    assert_eq!(["applied", "theirs", "ours"].map(|label| namespace.label(label).is_some()), [false, true, true]);
    assert_eq!(namespace.annotation("argocd.argoproj.io/sync-options"), Some("ServerSideApply=true"));
}

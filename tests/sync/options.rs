//! Sync options.

use jiff::Timestamp;

use crate::world::*;

#[test]
fn prune_options_on_an_object_win_over_the_applications() {
    let case = Case::new();
    let guarded = |name, option| config_map(name, "x").sync_options(option);
    case.commit_objects([
        config_map("kept", "1"),
        config_map("default", "x"),
        guarded("confirmed", "Prune=confirm"),
        guarded("never", "Prune=false"),
    ]);
    case.create_app(options(&["Prune=false"]));
    assert_eq!(resource(&case.synced(), "confirmed")["requiresDeletionConfirmation"], true);

    // An approval from before the operation does not count.
    case.patch_app(json!({}).annotated("argocd.argoproj.io/deletion-approved", "2020-01-01T00:00:00Z"));
    case.push_objects([config_map("kept", "2")]);
    case.wait_message("waiting for pruning confirmation of /ConfigMap/confirmed");
    assert!(case.exists("ConfigMap", "confirmed"));
    case.approve_deletions();

    let app = case.wait_phase("Succeeded");
    assert_eq!(result(&app, "never")["message"], "ignored (no prune)");
    assert_eq!(case.writes().filter(|entry| entry.verb == "delete").summary(), ["delete configmaps/confirmed"]);
}

#[test]
fn prune_last_on_one_object_moves_only_that_prune() {
    let case = Case::new();
    case.deploy([config_map("late", "x").sync_options("PruneLast=true"), config_map("early", "x")]);
    let pushed = Timestamp::now();
    case.push_objects([config_map("new", "x")]);
    case.synced();
    assert_eq!(
        case.writes().since(pushed).summary(),
        ["delete configmaps/early", "patch configmaps/new", "delete configmaps/late"]
    );
}

#[test]
fn the_orphan_policy_leaves_dependents() {
    let case = Case::new();
    case.commit_objects([config_map("kept", "x"), deployment("web", "web:1")]);
    case.create_app(options(&["PrunePropagationPolicy=orphan"]));
    case.synced();
    case.push_objects([config_map("kept", "x")]);
    case.wait_gone("Deployment", "web");
    assert_eq!(case.list("ReplicaSet")[0]["metadata"]["ownerReferences"], Value::Null);
}

#[test]
fn replace_drops_what_others_added_and_with_force_runs_a_job_again() {
    let case = Case::new();
    let objects = |data| {
        [
            config_map("settings", "x").with(json!({ "data": data })).sync_options("Replace=true"),
            job("each-time", "done").sync_options("Force=true,Replace=true"),
        ]
    };
    case.deploy(objects(json!({ "leaving": "x" })));
    let first_job = case.get("Job", "each-time");
    case.patch("ConfigMap", "settings", json!({ "data": { "theirs": "x" } }));

    case.push_objects(objects(json!({})));
    case.synced();
    assert_eq!(case.get("ConfigMap", "settings")["data"], json!({ "value": "x" }));
    assert_ne!(case.get("Job", "each-time").uid(), first_job.uid());
}

#[test]
fn replace_with_force_updates_a_crd_and_never_deletes_it() {
    let case = Case::new();
    let group = format!("{}.example.com", case.name);
    let definition =
        |version| crd(&group, "Widget").labelled("version", version).sync_options("Force=true,Replace=true");
    case.deploy([definition("1")]);
    let read = || case.get("CustomResourceDefinition", &format!("widgets.{group}"));
    let before = read();
    case.push_objects([definition("2")]);
    case.synced();
    assert_eq!((read().uid(), read().label("version")), (before.uid(), Some("2")));
}

#[test]
fn an_unknown_field_is_refused_unless_validation_is_off() {
    let case = Case::new();
    let odd = config_map("odd", "x").with(json!({ "colour": "blue" }));
    case.commit_objects([odd.clone()]);
    case.create_app(no_retries());
    assert!(message(&case.wait_phase("Failed")).contains("colour"));

    case.push_objects([odd.sync_options("Validate=false")]);
    case.synced();
    assert_eq!(sync(&case.hard_refresh()), "Synced");
}

#[test]
fn a_kind_may_be_unknown_until_its_wave_if_the_option_says_so() {
    let case = Case::new();
    let group = format!("{}.example.com", case.name);
    let widget =
        object(&format!("{group}/v1"), "Widget", "w", json!({})).sync_options("SkipDryRunOnMissingResource=true");
    case.commit_objects([deployment("operator", "hold"), widget.wave(1)]);
    case.create_app(no_retries());
    case.wait_held("operator");
    case.apply(crd(&group, "Widget"));
    case.until("the kind to be served", || case.cluster.api.list(&format!("Widget.{group}"), &case.name).is_ok());
    case.release("operator");
    assert_eq!(case.synced().list_at("/status/history").len(), 1);
}

#[test]
fn a_managed_namespace_follows_its_metadata_and_is_not_tracked() {
    let case = Case::new();
    case.commit_objects([config_map("settings", "x")]);
    case.create_app(policy(json!({ "managedNamespaceMetadata": { "labels": { "team": "a", "tier": "1" } } })));
    case.synced();
    assert_eq!(case.get("Namespace", &case.name).label("team"), Some("a"));

    case.patch_app(policy(json!({ "managedNamespaceMetadata": { "labels": { "team": "b", "tier": null } } })));
    let namespace = case.wait("Namespace", &case.name, |namespace| namespace.label("team") == Some("b"));
    assert_eq!((namespace.label("tier"), namespace.annotation("argocd.argoproj.io/tracking-id")), (None, None));
    case.synced();
}

#[test]
fn without_create_namespace_a_missing_one_fails_the_sync_until_it_exists() {
    let case = Case::new();
    case.commit_objects([config_map("a", "x"), config_map("b", "x")]);
    case.create_app(policy(json!({ "syncOptions": null, "retry": { "limit": 0 } })));
    assert!(message(&case.wait_phase("Failed")).contains(&format!("namespaces \"{}\" not found", case.name)));
    case.create_namespace();
    case.synced();
}

#[test]
fn an_unchanged_object_still_gates_later_waves_unless_the_setting_says_otherwise() {
    let case = Private::up().start();
    case.commit_objects([deployment("web", "hold")]);
    case.create_app(options(&["ApplyOutOfSyncOnly=true"]));
    case.wait_phase("Succeeded");
    case.push_objects([deployment("web", "hold"), config_map("after", "x").wave(1)]);
    case.wait_message("waiting for healthy state of apps/Deployment/web");

    case.set_settings(json!({ "swell.sync.gateUnchangedObjects": "false" }));
    case.wait_exists("ConfigMap", "after");
    assert_eq!(case.writes().filter(|entry| entry.name == "web").len(), 1);
}

//! Creating, updating and deleting a set's Applications.

use super::list;
use crate::world::*;

#[test]
fn applications_follow_the_set() {
    let case = Case::new();
    case.commit_objects([config_map("settings", "one")]);
    let mut spec = json!({"preservedFields": {"labels": ["kept"]}, "ignoreApplicationDifferences": [{"jsonPointers": ["/spec/info"]}]});
    let set = case.apply_set(list(["a", "b"]), spec.clone());
    let members = case.wait_members(&["a", "b"]);
    assert_eq!(members["a"]["metadata"]["ownerReferences"][0]["uid"], set.uid());
    case.eventually(
        "the set to show its Applications",
        || case.set(),
        |set| set["status"]["resources"][1]["status"] == "OutOfSync",
    );

    let info = json!([{"name": "by", "value": "hand"}]);
    let edit = json!({"metadata": {"labels": {"kept": "1", "stray": "1"}}, "spec": {"source": {"path": "edited"}, "info": info}});
    case.patch_in_hub("Application", members["a"].name(), edit);
    let restored = case.wait_member("a", |app| app["spec"]["source"]["path"] == ".");
    assert_eq!((&restored["metadata"]["labels"], &restored["spec"]["info"]), (&json!({"kept": "1"}), &info));

    case.delete_in_hub("Application", members["b"].name());
    case.wait_member("b", |app| !app.is_null() && app.uid() != members["b"].uid());

    spec["templatePatch"] = "metadata: {annotations: {shout: '{{upper .name}}'}}".into();
    case.apply_set(list(["a", "c"]), spec);
    case.wait_members(&["a", "c"]);
    case.wait_member("a", |app| app.annotation("shout") == Some("A"));
    case.delete_in_hub("ApplicationSet", &case.name);
    case.wait_members(&[]);
}

#[test]
fn an_unchanged_set_writes_nothing_even_after_a_restart() {
    let case = Private::separate(1, 1).start();
    case.commit([("a/x.yaml", config_map("a", "1")), ("b/x.yaml", config_map("b", "1"))]);
    let mut spec = case.named_by("{{.path.basename}}");
    // Spellings that the API server or the types would normalise must not look like changes.
    let source = json!({"path": "{{.path.path}}", "directory": {"recurse": false}});
    spec["template"]["spec"] = json!({"source": source, "syncPolicy": {"syncOptions": []}});
    case.apply_set(
        json!([{"git": {"repoURL": case.repo.url(), "revision": "HEAD", "directories": [{"path": "*"}]}}]),
        spec,
    );
    let is_seen = |resource: &Value| resource["status"] == "OutOfSync" && resource["health"]["status"] == "Missing";
    case.eventually(
        "the set to settle",
        || case.set(),
        |set| set.list_at("/status/resources").iter().filter(|one| is_seen(one)).count() == 2,
    );

    let settled = jiff::Timestamp::now();
    assert!(!case.generator_writes().0.is_empty());
    case.restart("repo-watcher");
    case.restart("generator");
    case.refresh_set();
    // The one write takes the refresh annotation off.
    assert_eq!(case.generator_writes().since(settled).summary(), [format!("patch applicationsets/{}", case.name)]);
}

#[test]
fn bad_elements_are_reported_and_spare_the_others() {
    let case = Case::new();
    case.apply_set(list(["broken", "gone", "good"]), json!({}));
    case.wait_members(&["broken", "gone", "good"]);

    let elements =
        json!([{"name": "broken"}, {"name": "good", "tier": "web"}, {"name": "refused", "tier": "not a label"}]);
    case.apply_set(
        json!([{"list": {"elements": elements}}]),
        json!({"template": {"metadata": {"labels": {"tier": "{{.tier}}"}}}}),
    );
    case.wait_set_condition(
        "ErrorOccurred",
        "spec.template.metadata.labels.tier: line 1, column 3: map has no entry for key",
    );
    case.wait_set_condition("ErrorOccurred", "-refused: cannot create it");
    assert_eq!(case.wait_members(&["broken", "good"])["good"].label("tier"), Some("web"));

    case.apply_set(list(["good"]), json!({}));
    case.wait_set_condition("ResourcesUpToDate", "All applications have been generated successfully");
    case.wait_members(&["good"]);
}

#[test]
fn a_mass_deletion_waits_for_approval() {
    let case = Case::new();
    case.apply_set(list(0..7), json!({}));
    case.wait_members(&["0", "1", "2", "3", "4", "5", "6"]);
    case.apply_set(list([0]), json!({}));
    let hold = case.wait_set_condition("DeletionHeld", "6 Applications are no longer generated");
    case.refresh_set();
    assert_eq!(case.member_names().len(), 7);

    let approval =
        json!({"metadata": {"annotations": {"argocd.argoproj.io/deletion-approved": hold["lastTransitionTime"]}}});
    case.patch_in_hub("ApplicationSet", &case.name, approval);
    case.wait_members(&["0"]);
}

#[test]
fn clusters_and_decisions_are_followed() {
    let case = Case::new();
    // Nothing is deployed there: the Applications go to the hub.
    let cluster = |name: &str| {
        let mut secret = typed_secret(
            "cluster",
            &format!("{}-{name}", case.name),
            json!({"name": name, "server": format!("https://127.0.0.1:1/{name}")}),
        );
        secret.set_label("fleet", &case.name);
        case.apply_in_hub(secret)
    };
    let first = cluster("fleet-eu");
    case.apply_set(json!([{"clusters": {"selector": {"matchLabels": {"fleet": case.name}}}}]), json!({}));
    case.wait_members(&["fleet-eu"]);
    let second = cluster("fleet-us");
    case.wait_members(&["fleet-eu", "fleet-us"]);
    case.patch_in_hub("Secret", first.name(), json!({"metadata": {"labels": {"fleet": null}}}));
    case.wait_members(&["fleet-us"]);

    case.apply(crd("decisions.test", "Placement"));
    let data = json!({"apiVersion": "decisions.test/v1", "kind": "placements", "statusListKey": "chosen", "matchKey": "cluster"});
    case.apply_in_hub(object("v1", "ConfigMap", &case.name, json!({"data": data})));
    case.apply_set(
        json!([{"clusterDecisionResource": {"configMapRef": case.name, "name": "here"}}]),
        case.named_by("{{.name}}-{{.role}}"),
    );
    case.wait_set_condition("ErrorOccurred", "no placements in");
    assert_eq!(case.member_names(), ["fleet-us"]);
    case.apply_in_hub(object("decisions.test/v1", "Placement", "here", json!({})));
    for name in ["fleet-eu", "fleet-us"] {
        let status = json!({"chosen": [{"cluster": name, "role": "main"}]});
        case.world.hub.api.patch_status("Placement", case.hub_namespace(), "here", &status).unwrap();
        case.wait_members(&[&format!("{name}-main")]);
    }
    [first, second].iter().for_each(|secret| case.delete_in_hub("Secret", secret.name()));
}

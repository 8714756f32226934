//! Objects of kinds that are in no manifest, and so are not watched.

use jiff::Timestamp;

use crate::{api::User, world::*};

/// Defines a kind that nothing else uses, and returns a manifest of it.
fn stranger(case: &Case, kind: &str) -> Value {
    let group = format!("{}.example.com", case.name);
    case.apply(crd(&group, kind));
    case.until("the kind to be served", || case.cluster.api.list(&format!("{kind}.{group}"), &case.name).is_ok());
    object(&format!("{group}/v1"), kind, &kind.to_lowercase(), json!({}))
}

fn tracked(case: &Case, object: Value) -> Value {
    let id = format!("{0}:{1}/{2}:{0}/{3}", case.name, object.group(), object.kind(), object.name());
    object.annotated("argocd.argoproj.io/tracking-id", &id)
}

#[test]
fn a_sync_or_a_refresh_finds_strays_and_orphans_by_listing_metadata() {
    let case = Private::up().start();
    let [stray, later, orphan] = ["Stray", "Later", "Orphan"].map(|kind| stranger(&case, kind));
    case.commit_objects([config_map("settings", "x")]);
    case.create_app(case.project(json!({ "orphanedResources": { "warn": true } })));
    case.synced();
    case.patch_app(manual());

    case.apply(tracked(&case, stray));
    assert_eq!(result(&case.run_sync(json!({ "prune": true })), "stray")["status"], "Pruned");

    let since = Timestamp::now();
    case.apply(tracked(&case, later));
    case.apply(orphan);
    case.refresh();
    case.wait_app("the stray to be shown", |app| resource(app, "later")["requiresPruning"] == true);
    assert!(case.wait_condition("OrphanedResourceWarning", "1 orphaned resources").contains("orphan"));

    let user = &case.swell().options.user;
    let calls = case.audit(|entry| entry.user == *user && entry.resource == "orphans").since(since);
    assert_ne!(calls.summary(), [""; 0]);
    let is_search = |entry: &AuditEntry| entry.verb == "list" && entry.uri.contains("limit=250");
    assert_eq!(calls.filter(|entry| !is_search(entry)).summary(), [""; 0], "an orphan's kind is not watched");
}

#[test]
fn a_tree_has_children_of_any_kind_but_only_where_the_project_may_deploy() {
    let case = Private::up().start();
    let child = stranger(&case, "Leaf");
    let elsewhere = format!("{}-elsewhere", case.name);
    case.apply(namespace(&elsewhere));
    case.commit_objects([object("rbac.authorization.k8s.io/v1", "ClusterRole", &case.name, json!({}))]);
    case.create_app(case.project(json!({ "destinations": [{ "server": "*", "namespace": case.name }] })));
    case.synced();

    let role = case.get("ClusterRole", &case.name);
    let owner =
        json!({ "apiVersion": role.api_version(), "kind": role.kind(), "name": role.name(), "uid": role.uid() });
    let child = child.with(json!({ "metadata": { "ownerReferences": [owner] } }));
    case.apply(child.clone().in_namespace(&elsewhere));
    case.apply(child);
    case.refresh();

    let (admin, path) = (User::admin(&case), format!("/applications/{}/resource-tree", case.name));
    let children = || {
        let tree = admin.get(&path);
        Vec::from_iter(tree.list_at("/nodes").iter().filter(|node| node["kind"] == "Leaf").cloned())
    };
    let children = case.eventually("the child to be in the tree", children, |children| !children.is_empty());
    assert_eq!(children.len(), 1, "{children:?}");
    assert_eq!((children[0].str_at("/namespace"), children[0].str_at("/parentRefs/0/uid")), (&*case.name, role.uid()));
}

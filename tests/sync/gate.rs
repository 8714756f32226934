//! What is never deleted by mistake.

use crate::world::*;

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const CLAIM: &str = "PersistentVolumeClaim";

fn claim(name: &str) -> Value {
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    // No volume is ever bound to it here.
    object("v1", CLAIM, name, json!({ "spec": spec })).annotated("argocd.argoproj.io/ignore-healthcheck", "true")
}

impl Case {
    fn deletes(&self) -> Vec<String> {
        self.writes().filter(|entry| entry.verb == "delete").summary()
    }

    /// Waits until this Application tracks the object, and returns its uid.
    fn wait_owner(&self, kind: &str, name: &str, owner: &str) -> String {
        let is_theirs =
            |object: &Value| object.annotation(TRACKING_ID).is_some_and(|id| id.starts_with(&format!("{owner}:")));
        self.wait(kind, name, is_theirs).uid().to_owned()
    }

    /// An Application with a finalizer that deploys one folder of the case's repository, and is named after it.
    fn child(&self, folder: &str) -> Value {
        let finalizers = ["resources-finalizer.argocd.argoproj.io"];
        let metadata = json!({ "name": format!("{}-{folder}", self.name), "finalizers": finalizers });
        self.app_manifest(json!({ "metadata": metadata, "spec": { "source": { "path": folder } } }))
    }

    /// Its children follow HEAD, which is the same branch.
    fn create_parent(&self) {
        self.create_app(json!({ "spec": { "source": { "path": "apps", "targetRevision": "main" } } }));
    }

    /// A set with an Application for each folder that matches, named after the folder alone.
    fn set_over(&self, name: &str, folders: &str) -> Value {
        let git = json!({ "repoURL": self.repo.url(), "revision": "HEAD", "directories": [{ "path": folders }] });
        let metadata = json!({ "name": format!("{}-{{{{path.basename}}}}", self.name) });
        let template = json!({ "metadata": metadata, "spec": self.child("{{path}}")["spec"] });
        let spec = json!({ "generators": [{ "git": git }], "template": template });
        object("argoproj.io/v1alpha1", "ApplicationSet", name, json!({ "spec": spec }))
    }

    /// One commit that writes some files and removes others.
    fn commit_changes(&self, written: &[(&str, Value)], removed: &[&str]) {
        let written = written.iter().map(|(path, object)| (*path, Change::File(object.to_string().into())));
        self.repo.commit_to("main", written.chain(removed.iter().map(|path| (*path, Change::Remove)))).unwrap();
    }

    fn unconfirmed(&self, count: usize) -> String {
        let info = |app: &Value, name: &str| {
            let mut info = app.list_at("/status/operationState/operation/info").iter();
            info.find(|info| info["name"] == name).map(|info| yaml(info.str_at("/value"))).unwrap_or_default()
        };
        let app = self.wait_app(&format!("{count} prunes to await approval"), |app| {
            info(app, "swell.cd/unconfirmed-prunes").as_array().is_some_and(|listed| listed.len() == count)
        });
        info(&app, "swell.cd/approvals").str_at("/since").to_owned()
    }
}

#[test]
fn a_damaged_file_prunes_nothing_and_is_named() {
    let case = Private::up().start();
    let text = |name: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n");
    let whole = format!("{}---\n{}", text("first"), text("second"));
    case.commit([("own.yaml", text("own")), ("pair.yaml", whole.clone()), ("values.yaml", "replicas: 2\n".into())]);
    case.create_app(json!({}));
    case.synced();

    let damages = [
        (text("first").replace("kind:", "knid:"), "pair.yaml looks like a manifest, but has no kind"),
        (text("first").replace("apiVersion: ", ""), "pair.yaml is not valid YAML"),
        (whole.replace("---\n", ""), "pair.yaml has two objects with no --- between them"),
        ("replicas: 3\n".into(), "pair.yaml no longer holds a Kubernetes object"),
    ];
    for (damaged, expected) in &damages {
        case.commit([("pair.yaml", damaged)]);
        case.refresh();
        case.wait_condition("ComparisonError", expected);
    }
    // Only the planner's memory knows the last of them.
    case.swell().stop(ALL).unwrap();
    case.commit([("own.yaml", text("own") + "data: {value: changed}\n")]);
    case.restart(ALL);
    case.refresh();
    case.wait_app("the rest to be synced", |app| {
        result(app, "own")["message"] == "configmap/own configured" && phase(app) == "Succeeded"
    });
    assert_eq!(case.deletes(), [""; 0]);

    case.commit([("pair.yaml", text("first"))]);
    case.refresh();
    case.synced();
    assert_eq!(case.deletes(), ["delete configmaps/second"]);
}

#[test]
fn a_claim_that_moves_to_a_new_child_keeps_its_uid_even_from_a_later_wave() {
    let case = Case::new();
    case.commit([
        ("apps/old.json", case.child("old")),
        ("old/stays.json", config_map("stays", "x")),
        ("old/data.json", claim("data")),
    ]);
    case.create_parent();
    case.synced();
    let uid = case.wait_owner(CLAIM, "data", &format!("{}-old", case.name));

    let written = [("apps/new.json", case.child("new").wave(1)), ("new/data.json", claim("data"))];
    case.commit_changes(&written, &["old/data.json"]);
    case.refresh();
    assert_eq!(case.wait_owner(CLAIM, "data", &format!("{}-new", case.name)), uid);

    // Renaming a child deletes the old one, with its finalizer.
    case.synced();
    let written = [("apps/newer.json", case.child("newer").wave(1)), ("newer/data.json", claim("data"))];
    case.commit_changes(&written, &["apps/new.json", "new/data.json"]);
    case.refresh();
    assert_eq!(case.wait_owner(CLAIM, "data", &format!("{}-newer", case.name)), uid);
    case.synced();
    assert_eq!(case.deletes(), [""; 0]);
}

#[test]
fn a_claim_waits_for_a_child_that_a_manual_parent_has_yet_to_create() {
    let case = Case::new();
    case.commit([
        ("apps/old.json", case.child("old")),
        ("old/stays.json", config_map("stays", "x")),
        ("old/data.json", claim("data")),
    ]);
    case.create_app(manual().with(json!({ "spec": { "source": { "path": "apps" } } })));
    case.run_sync(json!({}));
    let old = format!("{}-old", case.name);
    let uid = case.wait_owner(CLAIM, "data", &old);

    case.commit_changes(&[("apps/new.json", case.child("new")), ("new/data.json", claim("data"))], &["old/data.json"]);
    case.refresh();
    let is_held = |app: &Value| condition(app, "WaitingWarning").is_some_and(|why| why.contains("has yet to create"));
    case.eventually("the prune to be held", || case.get_in_hub("Application", &old), is_held);
    case.run_sync(json!({}));
    assert_eq!(case.wait_owner(CLAIM, "data", &format!("{}-new", case.name)), uid);
}

#[test]
fn renaming_a_sets_folder_keeps_its_claim() {
    let case = Private::up().start();
    case.commit([("one/data.json", claim("data")), ("one/gone.json", config_map("gone", "x"))]);
    let set = case.set_over(&case.name, "*");
    case.apply_in_hub(set.clone());
    let old = format!("{}-one", case.name);
    let uid = case.wait_owner(CLAIM, "data", &old);
    case.wait_exists("ConfigMap", "gone");

    // The new Application comes well after the old one is deleted.
    let refusal = case.validate_in_hub("applications", |request| match request["operation"].as_str() {
        Some("CREATE") => Verdict::Deny("not yet".into()),
        _ => Verdict::Allow,
    });
    case.commit_changes(&[("two/data.json", claim("data"))], &["one/data.json", "one/gone.json"]);
    case.apply_in_hub(set.annotated("argocd.argoproj.io/application-set-refresh", "true"));
    let has_decided = |app: &Value| {
        app.is_null() || condition(app, "WaitingWarning").is_some_and(|why| why.contains("has yet to create"))
    };
    case.eventually("the cascade to wait", || case.get_in_hub("Application", &old), has_decided);
    drop(refusal);
    case.eventually("the old Application to go", || case.get_in_hub("Application", &old), Value::is_null);
    assert_eq!(case.wait_owner(CLAIM, "data", &format!("{}-two", case.name)), uid);
    assert_eq!(case.deletes(), ["delete configmaps/gone"]);
}

#[test]
fn a_folder_that_moves_from_one_set_to_another_keeps_its_claim() {
    let case = Private::up().start();
    case.commit([("apps/db/data.json", claim("data"))]);
    let sets = ["apps", "infra"].map(|name| case.apply_in_hub(case.set_over(name, &format!("{name}/*"))));
    let name = format!("{}-db", case.name);
    let uid = case.wait_owner(CLAIM, "data", &name);

    case.commit_changes(&[("infra/db/data.json", claim("data"))], &["apps/db/data.json"]);
    case.apply_in_hub(case.set_over("apps", "apps/*").annotated("argocd.argoproj.io/application-set-refresh", "true"));
    let has_moved =
        |app: &Value| app.str_at("/metadata/ownerReferences/0/uid") == sets[1].uid() && sync(app) == "Synced";
    case.eventually("the other set's Application", || case.get_in_hub("Application", &name), has_moved);
    assert_eq!((case.get(CLAIM, "data").uid(), case.deletes()), (uid.as_str(), vec![]));
}

#[test]
fn a_namespace_stays_for_anothers_objects_and_needs_approval_for_a_claim() {
    let parent = Case::new();
    let child = parent.sibling();
    parent.deploy([config_map("own", "x"), namespace(&child.name)]);
    child.commit_objects([config_map("theirs", "x")]);
    child.create_app(json!({ "metadata": { "finalizers": ["resources-finalizer.argocd.argoproj.io"] } }));
    child.synced();
    child.apply(claim("data"));

    parent.push_objects([config_map("own", "x")]);
    parent.wait_condition("WaitingWarning", "theirs, which is part of another application");
    child.delete_app();
    parent.wait_message(&format!("it holds {CLAIM} {}/data", child.name));
    assert!(!child.get("Namespace", &child.name).is_deleting());

    parent.approve_deletions();
    child.eventually(
        "the Namespace to go",
        || child.get("Namespace", &child.name),
        |gone| gone.is_null() || gone.is_deleting(),
    );
}

#[test]
fn a_managed_namespace_with_a_tracking_id_is_in_sync_and_stays() {
    let case = Case::new();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", &case.name, json!({}));
    case.commit_objects([config_map("last", "x"), role.clone()]);
    let annotations = json!({ TRACKING_ID: format!("{0}:/Namespace:/{0}", case.name) });
    case.create_app(policy(json!({ "managedNamespaceMetadata": { "annotations": annotations } })));
    case.synced();
    case.push_objects([role]);
    case.synced();
    assert_eq!(case.deletes(), ["delete configmaps/last"]);
}

#[test]
fn a_claim_on_an_object_outlasts_a_broken_render_and_a_restart() {
    let from = Private::up().start();
    let to = from.sibling();
    from.deploy([config_map("stays", "one"), config_map("moves", "x")]);
    to.commit_objects([config_map("moves", "x").in_namespace(&from.name)]);
    to.create_app(manual());
    to.wait_condition("SharedResourceWarning", "ConfigMap/moves");
    from.push_objects([config_map("stays", "one")]);
    to.commit([("manifests.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {")]);
    to.refresh();
    to.wait_condition("ComparisonError", "manifests.yaml");

    from.swell().kill(ALL).unwrap();
    from.swell().wipe(ALL).unwrap();
    from.commit_objects([config_map("stays", "two")]);
    from.restart(ALL);
    from.refresh();
    let app = from.wait_app("the next sync", |app| {
        phase(app) == "Succeeded" && app["status"]["operationState"]["syncResult"]["revision"] == from.head()
    });
    assert_eq!((from.deletes(), &result(&app, "moves")["status"]), (vec![], &json!("PruneSkipped")));
}

#[test]
fn a_crd_or_a_namespace_that_is_a_hook_is_applied_in_place() {
    let case = Case::new();
    let (group, inner) = (format!("{}.example.com", case.name), format!("{}-inner", case.name));
    let manifests = |value: &str| {
        let hook = |object: Value| object.labelled("value", value).annotated("helm.sh/hook", "pre-install,pre-upgrade");
        let short_lived =
            hook(namespace(&inner)).annotated("helm.sh/hook-delete-policy", "before-hook-creation,hook-succeeded");
        [hook(crd(&group, "Widget")), short_lived, config_map("settings", value)]
    };
    case.deploy(manifests("one"));
    let (kind, widget) = (format!("Widget.{group}"), object(&format!("{group}/v1"), "Widget", "precious", json!({})));
    let uid = case.apply(widget).uid().to_owned();

    case.push_objects(manifests("two"));
    case.synced();
    assert_eq!(case.get(&kind, "precious").uid(), uid);
    for (kind, name) in [("CustomResourceDefinition", format!("widgets.{group}")), ("Namespace", inner.clone())] {
        let object = case.get(kind, &name);
        assert_eq!((object.label("value"), object.is_deleting()), (Some("two"), false), "{kind}");
    }
}

#[test]
fn an_approval_covers_only_the_prunes_that_were_shown() {
    let case = Case::new();
    let objects = |count: usize| (0..count).map(|index| config_map(&format!("object-{index}"), "x"));
    case.deploy(objects(30));
    case.push_objects(objects(5));
    case.unconfirmed(25);
    let commit = case.push_objects(objects(2));
    case.wait_app("the new commit's sync to wait", |app| {
        app["status"]["operationState"]["syncResult"]["revision"] == commit && message(app).contains("28 of 30")
    });
    case.approve_deletions();

    let since = case.unconfirmed(3);
    assert!((2..5).all(|index| case.exists("ConfigMap", &format!("object-{index}"))));
    assert_eq!(case.deletes().len(), 25);
    case.patch_app(json!({}).annotated("argocd.argoproj.io/deletion-approved", &since));
    case.synced();
    assert_eq!(case.deletes().len(), 28);
}

#[test]
fn a_cluster_that_is_restored_from_a_snapshot_is_healed() {
    let case = Private::up().own_cluster().start();
    case.deploy([config_map("settings", "one")]);
    case.cluster.snapshot().unwrap();
    case.push_objects([config_map("settings", "two")]);
    case.synced();

    let restored = jiff::Timestamp::now();
    case.cluster.restore().unwrap();
    case.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == "two");
    case.synced();
    assert_eq!(case.writes().since(restored).filter(AuditEntry::succeeded).summary(), ["patch configmaps/settings"]);
}

#[test]
fn a_neighbour_that_never_rendered_holds_no_deletion_even_after_a_restart() {
    let case = Private::up().start();
    case.commit([
        ("broken/x.json", "{".into()),
        ("web/stays.json", config_map("stays", "x").to_string()),
        ("web/goes.json", config_map("goes", "x").to_string()),
    ]);
    let broken = case.world.hub.api.create("", &case.child("broken")).unwrap();
    case.eventually("its error", || case.get_in_hub("Application", broken.name()), |app| sync(app) == "Unknown");
    case.create_app(json!({ "spec": { "source": { "path": "web" } } }));
    case.synced();

    case.swell().stop(ALL).unwrap();
    case.commit_removal("web/goes.json");
    case.restart(ALL);
    case.refresh();
    case.wait_gone("ConfigMap", "goes");
}

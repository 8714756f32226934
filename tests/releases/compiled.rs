//! What Flux's and Sveltos's objects ask of a sync, beyond releases and tiers.

use crate::world::*;

const FLUX_NAME: &str = "kustomize.toolkit.fluxcd.io/name";

fn of_flux(name: &str, value: &str) -> Value {
    config_map(name, value).labelled(FLUX_NAME, "apps")
}

fn switched(object: Value, switch: &str, word: &str) -> Value {
    object.annotated(&format!("kustomize.toolkit.fluxcd.io/{switch}"), word)
}

fn inherits(case: &Case, names: &[&str]) -> Value {
    let objects: Vec<_> = names.iter().map(|name| format!("{}_{name}__ConfigMap", case.name)).collect();
    json!({}).annotated("swell.cd/inherits", &json!({ "objects": objects, "marks": { FLUX_NAME: "apps" } }).to_string())
}

fn deleted(case: &Case) -> Vec<String> {
    case.writes().filter(|entry| entry.verb == "delete").summary()
}

#[test]
fn what_flux_deployed_is_taken_over_and_what_left_git_is_pruned() {
    let case = Case::new();
    case.create_namespace();
    for object in [
        of_flux("wanted", "x").with(json!({ "data": { "stale": "x" } })),
        of_flux("old", "x"),
        of_flux("unlisted", "x"),
        of_flux("moved", "x").labelled(FLUX_NAME, "another"),
        switched(of_flux("protected", "x"), "prune", "disabled"),
    ] {
        case.cluster.api.apply("kustomize-controller", &case.name, &object).unwrap();
    }
    case.patch("ConfigMap", "wanted", json!({ "data": { "theirs": "x" } }));
    case.commit_objects([of_flux("wanted", "x")]);
    case.create_app(inherits(&case, &["wanted", "old", "moved", "protected", "absent"]));
    case.synced();
    assert_eq!(case.get("ConfigMap", "wanted")["data"], json!({ "value": "x", "theirs": "x" }));
    assert_eq!(deleted(&case), ["delete configmaps/old"]);
}

#[test]
fn a_cascade_deletes_an_inherited_object_only_while_it_has_its_marks() {
    let case = Case::new();
    case.create_namespace();
    for name in ["old", "relabelled"] {
        case.apply(of_flux(name, "x").sync_options("Delete=confirm"));
    }
    case.commit_objects([of_flux("wanted", "x")]);
    let cascade = json!({ "metadata": { "finalizers": ["resources-finalizer.argocd.argoproj.io"] } });
    case.create_app(manual().with(inherits(&case, &["old", "relabelled"])).with(cascade));
    case.wait_sync("OutOfSync");
    case.delete_app();
    case.wait_condition("WaitingWarning", "confirmation");
    case.patch("ConfigMap", "relabelled", json!({}).labelled(FLUX_NAME, "another"));
    case.approve_deletions();
    case.wait_app_gone();
    assert!(!case.exists("ConfigMap", "old") && case.exists("ConfigMap", "relabelled"));
}

#[test]
fn switches_of_flux_count_only_on_its_objects() {
    let case = Case::new();
    let objects = |value| {
        vec![
            of_flux("frozen", value),
            switched(of_flux("seed", value), "ssa", "IfNotPresent"),
            switched(of_flux("ignored", value), "ssa", "Ignore"),
            switched(config_map("argo", value), "ssa", "IfNotPresent"),
        ]
    };
    let leaving = [of_flux("protected", "x"), config_map("unprotected", "x")];
    case.deploy([objects("one"), leaving.map(|object| switched(object, "prune", "disabled")).into()].concat());
    case.patch("ConfigMap", "frozen", json!({}).labelled("kustomize.toolkit.fluxcd.io/reconcile", "disabled"));

    case.push_objects(objects("two"));
    case.synced();
    let values = ["frozen", "seed", "ignored", "argo"].map(|name| case.value(name));
    assert_eq!(json!(values), json!(["one", "one", null, "two"]));
    assert_eq!(deleted(&case), ["delete configmaps/unprotected"]);

    case.delete("ConfigMap", "seed");
    assert_eq!(case.wait_exists("ConfigMap", "seed")["data"]["value"], "two");
}

#[test]
fn each_missing_namespace_is_made_and_kstatus_judges_health() {
    let case = Case::new();
    let [one, two] = ["one", "two"].map(|suffix| format!("{}-{suffix}", case.name));
    let balancer = service("web").with(json!({ "spec": { "type": "LoadBalancer" } })).in_namespace(&one);
    let judged = |object: Value| object.annotated("swell.cd/health-rules", "kstatus");
    case.commit_objects([balancer.clone(), deployment("web", "hold").in_namespace(&two)].map(judged));
    case.create_app(policy(json!({ "syncOptions": null })).annotated("swell.cd/create-namespaces", "true"));
    case.wait_app("the sync to succeed", |app| (phase(app), health(app)) == ("Succeeded", "Progressing"));
    // The load balancer has no address, which only Argo CD's rules wait for.
    case.release(&format!("{two}/web"));
    case.synced();

    case.push_objects([judged(balancer)]);
    case.synced();
    assert!(case.get("Namespace", &two)["status"]["phase"] == "Active" && !case.exists("Namespace", &case.name));
}

#[test]
fn a_rollback_that_waits_for_approval_lists_its_prunes() {
    let case = Case::new();
    let older = case.commit_objects([config_map("stays", "x")]);
    let guarded = |name, wave| config_map(name, "x").wave(wave).sync_options("Prune=confirm");
    case.commit_objects([config_map("stays", "x"), guarded("first", 2), guarded("second", 1)]);
    case.create_app(manual());
    case.run_sync(json!({}));
    let info = |app: &Value, name: &str| {
        let mut info = app.list_at("/status/operationState/operation/info").iter();
        info.find(|info| info["name"] == name).map(|info| yaml(info.str_at("/value")))
    };

    case.request_sync(json!({ "revision": older, "prune": true }));
    let waiting = case.wait_message("waiting for pruning confirmation");
    let expected = ["first", "second"].map(|name| format!("/ConfigMap/{}/{name}", case.name));
    assert_eq!(info(&waiting, "swell.cd/unconfirmed-prunes"), Some(json!(expected)));

    case.approve_deletions();
    let done = case.wait_phase("Succeeded");
    assert_eq!(info(&done, "swell.cd/unconfirmed-prunes"), None);
    assert_eq!(info(&done, "swell.cd/operation").unwrap(), info(&waiting, "swell.cd/operation").unwrap());
}

use swell_api::names::{DELETION_APPROVED, POST_DELETE_FINALIZER, REFRESH, RESOURCES_FINALIZER};

use super::*;

fn with(spec: &str, names: &[&str]) -> Hub {
    let mut hub = Hub::new(spec);
    hub.list(names);
    hub.settle();
    hub
}

#[test]
fn policies_bound_what_happens() {
    let all = ["update a", "create c", "delete b"];
    for (policy, expected) in
        [("sync", &all[..]), ("create-update", &all[..2]), ("create-delete", &all[1..]), ("create-only", &all[1..2])]
    {
        let mut hub = with(&format!("syncPolicy: {{applicationsSync: {policy}}}"), &["a", "b"]);
        hub.list(["a", "c"]);
        hub.set["spec"]["template"]["spec"]["source"]["path"] = "new".into();
        assert_eq!(hub.settle(), expected, "{policy}");
    }
    let mut hub = with("syncPolicy: {applicationsSync: sync}", &["a"]);
    hub.settings = settings("applicationsetcontroller.policy", "create-only");
    hub.list(["b"]);
    assert_eq!(hub.settle(), ["create b"]);
    assert!(hub.condition("ConfigurationWarning").contains("is overridden"));
}

#[test]
fn an_update_keeps_only_what_is_preserved() {
    let mut hub = with("preservedFields: {labels: [kept], annotations: [kept]}", &["a"]);
    let metadata = &mut hub.app("a")["metadata"];
    metadata["labels"] = json!({"kept": "1", "stray": "1"});
    metadata["annotations"] = json!({"kept": "1", "stray": "1", REFRESH: "hard"});
    metadata["finalizers"] = json!([POST_DELETE_FINALIZER, "stray.test/x"]);
    assert_eq!(hub.settle(), ["update a"]);
    let metadata = &hub.app("a")["metadata"];
    assert_eq!(metadata["labels"], json!({"kept": "1"}));
    assert_eq!(metadata["annotations"], json!({"kept": "1", REFRESH: "hard"}));
    assert_eq!(metadata["finalizers"], json!([RESOURCES_FINALIZER, POST_DELETE_FINALIZER]));
}

#[test]
fn preserving_resources_leaves_the_finalizer_off() {
    assert!(
        with("syncPolicy: {preserveResourcesOnDeletion: true}", &["a"]).app("a")["metadata"]["finalizers"].is_null()
    );
}

#[test]
fn ignored_fields_keep_their_live_state_even_when_others_change() {
    let spec = "template: {spec: {syncPolicy: {automated: {prune: true}}}}
ignoreApplicationDifferences: [{jsonPointers: [/spec/syncPolicy]}, {name: a, jqPathExpressions: [.spec.source.targetRevision]}]";
    let mut hub = with(spec, &["a", "b"]);
    for name in ["a", "b"] {
        hub.app(name)["spec"]["source"]["targetRevision"] = "hotfix".into();
        hub.app(name)["spec"]["syncPolicy"] = Value::Null;
    }
    assert_eq!(hub.settle(), ["update b"]);
    hub.set["spec"]["template"]["spec"]["source"]["path"] = "new".into();
    assert_eq!(hub.settle(), ["update a", "update b"]);
    assert_eq!(
        hub.app("a")["spec"]["source"],
        yaml("{repoURL: 'https://git.test/r', path: new, targetRevision: hotfix}")
    );
    assert!(hub.app("b")["spec"]["source"]["targetRevision"].is_null());
    assert!(hub.app("a")["spec"]["syncPolicy"]["automated"].is_null());
}

#[test]
fn an_unowned_application_is_adopted_and_another_sets_is_not() {
    let mut hub = with("{}", &["a", "b", "c"]);
    hub.app("a")["metadata"]["ownerReferences"] = Value::Null;
    for name in ["b", "c"] {
        hub.app(name)["metadata"]["ownerReferences"][0]["name"] = "rival".into();
    }
    hub.list(["a", "b"]);
    assert_eq!(hub.settle(), ["update a"]);
    assert_eq!(hub.app("a")["metadata"]["ownerReferences"][0]["uid"], "u1");
    assert!(hub.condition("ErrorOccurred").contains("Application b: it belongs to ApplicationSet rival"));
}

#[test]
fn a_failed_generator_deletes_nothing_and_the_others_go_on() {
    let mut hub = with("{}", &["a", "b"]);
    hub.set["spec"]["generators"] = yaml("[list: {elements: [{name: c}]}, plugin: {configMapRef: {name: p}}]");
    assert_eq!(hub.settle(), ["create c"]);
    assert!(hub.condition("ErrorOccurred").ends_with("the server is down\nNo Application is deleted meanwhile."));
    hub.answer = Box::new(|_| Ok(Answer::Parameters(vec![params::of(json!({"name": "a"}))])));
    assert_eq!(hub.settle(), ["delete b"]);
    assert_eq!(hub.condition("ErrorOccurred"), "");
}

#[test]
fn a_bad_element_keeps_its_application_and_spares_the_others() {
    let mut hub = with("{}", &["broken", "twice", "homeless", "good", "gone"]);
    hub.set["spec"]["template"]["spec"]["project"] = "{{.project}}".into();
    let elements = "[{name: broken}, {name: twice, project: p}, {name: twice, project: q}, {name: homeless, project: absent}, {name: good, project: p}]";
    hub.set["spec"]["generators"][0]["list"]["elements"] = yaml(elements);
    assert_eq!(hub.settle(), ["update good", "delete gone"]);
    assert_eq!(
        hub.condition("ErrorOccurred").lines().collect::<Vec<_>>(),
        [
            "element 1 of spec.generators[0] (broken): spec.template.spec.project: line 1, column 3: map has no entry for key \"project\"",
            "Application twice: 2 elements give this name: make spec.template.metadata.name unique",
            "Application homeless: project absent does not exist",
        ]
    );
}

fn ten_reduced_to(left: usize, hub: &mut Hub) -> usize {
    hub.list(0..10);
    hub.settle();
    hub.list(0..left);
    hub.settle().len()
}

#[test]
fn a_mass_deletion_waits_for_an_approval_newer_than_itself() {
    assert_eq!(ten_reduced_to(5, &mut Hub::new("{}")), 5);
    let mut hub = Hub::new("{}");
    hub.set["metadata"]["annotations"] = json!({DELETION_APPROVED: "2029-01-01T00:00:00Z"});
    assert_eq!(ten_reduced_to(4, &mut hub), 0);
    assert!(hub.condition("DeletionHeld").starts_with("6 Applications are no longer generated, among them 4, 5"));
    hub.set["metadata"]["annotations"][DELETION_APPROVED] = json!(hub.now);
    assert_eq!(hub.settle().len(), 6);
    assert_eq!(ten_reduced_to(0, &mut hub), 0, "the approval was used again");
    hub.settings = settings("swell.sets.holdMassDeletions", "false");
    assert_eq!(hub.settle().len(), 10);
}

#[test]
fn an_approval_covers_only_the_applications_that_were_shown() {
    let mut hub = Hub::new("{}");
    assert_eq!(ten_reduced_to(4, &mut hub), 0);
    hub.list(0..2);
    hub.settle();
    assert!(hub.condition("DeletionHeld").ends_with("2 that came later will need an approval of their own"));
    hub.set["metadata"]["annotations"] = json!({DELETION_APPROVED: hub.now});
    assert_eq!(hub.settle().len(), 6);
    assert!(hub.condition("DeletionHeld").starts_with("2 Applications are no longer generated, among them 2, 3"));
}

#[test]
fn renaming_everything_is_a_mass_deletion() {
    let mut hub = Hub::new("{}");
    ten_reduced_to(10, &mut hub);
    hub.list(10..20);
    assert!(hub.settle().iter().all(|change| change.starts_with("create")));
    assert_eq!(hub.applications.len(), 20);
}

#[test]
fn the_finalizer_is_lifted_when_the_cluster_is_gone() {
    let mut hub = with("{}", &["a", "b"]);
    hub.list(NOTHING);
    for name in ["a", "b"] {
        hub.app(name)["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
    }
    hub.app("a")["spec"]["destination"]["name"] = "removed".into();
    assert_eq!(hub.settle(), ["update a"]);
    assert_eq!(hub.app("a")["metadata"]["finalizers"], json!([]));
}

#[test]
fn a_set_that_may_not_delete_releases_its_applications_when_it_goes() {
    let mut hub = with("syncPolicy: {applicationsSync: create-update}", &["a"]);
    hub.set["metadata"]["finalizers"] = json!([RESOURCES_FINALIZER]);
    hub.set["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
    assert_eq!(hub.settle(), ["update a"]);
    assert_eq!(hub.app("a")["metadata"]["ownerReferences"], json!([]));
    assert_eq!(hub.set["metadata"]["finalizers"], json!([]));
}

#[test]
fn health_follows_the_conditions() {
    let mut hub = Hub::new("{}");
    let mut health = |names: &[&str]| {
        hub.list(names);
        hub.settle();
        hub.set.str_at("/status/health/status").to_owned()
    };
    assert_eq!(health(&["Capital"]), "Degraded");
    assert_eq!(health(&["a", "b", "c", "d", "e", "f"]), "Healthy");
    assert_eq!(health(&[]), "Suspended");
}

#[test]
fn a_set_that_may_not_delete_lets_its_applications_go_even_without_a_finalizer() {
    let mut hub = Hub::new("syncPolicy: {applicationsSync: create-update}");
    hub.list(["a"]);
    hub.settle();
    hub.set["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
    assert_eq!(hub.settle(), ["update a"]);
    assert_eq!(hub.app("a")["metadata"]["ownerReferences"], json!([]));
}

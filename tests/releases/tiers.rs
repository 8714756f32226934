//! Which of two Applications gets an object that both want.

use super::{owner, tier};
use crate::world::*;

/// Commits the ConfigMap `shared` in `home`'s namespace, holding the case's name, and one of the case's own.
fn want_shared(case: &Case, home: &Case) {
    case.commit_objects([config_map("shared", &case.name).in_namespace(&home.name), config_map("own", "x")]);
}

#[test]
fn only_a_lower_tier_takes_an_object_and_the_loser_gets_it_back() {
    let first = Case::new();
    let second = first.sibling();
    want_shared(&first, &first);
    want_shared(&second, &first);
    first.create_app(tier(100).with(no_self_heal()));
    first.synced();

    let cascade = json!({ "metadata": { "finalizers": ["resources-finalizer.argocd.argoproj.io"] } });
    second.create_app(tier(100).with(no_self_heal()).with(cascade));
    second.wait_condition("SharedResourceWarning", &format!("applications {} and {}", second.name, first.name));
    second.wait_phase("Succeeded");
    assert_eq!(phase(&second.run_sync(json!({}))), "Succeeded");
    assert_eq!((first.value("shared"), second.value("own")), (json!(first.name), json!("x")));

    second.patch_app(tier(99));
    second.synced();
    first.wait_condition("SharedResourceWarning", &format!("applications {} and {}", first.name, second.name));
    assert_eq!(phase(&first.run_sync(json!({ "prune": true }))), "Succeeded");
    assert_eq!(first.value("shared"), second.name);

    second.delete_app();
    first.synced();
    assert_eq!(first.value("shared"), first.name);
    let changes = first.writes().filter(|entry| entry.name == "shared" && entry.succeeded());
    assert_eq!(changes.summary(), ["patch configmaps/shared"; 3]);
}

#[test]
fn a_sync_that_fails_on_a_conflict_writes_nothing_until_the_owner_lets_go() {
    let first = Case::new();
    let second = first.sibling();
    first.deploy([config_map("shared", "first"), config_map("own", "x")]);
    want_shared(&second, &first);
    // An owner without a tier yields to nobody.
    second.create_app(tier(1).with(no_self_heal()).with(options(&["FailOnSharedResource=true"])));
    let app = second.wait_phase("Failed");
    assert!(message(&app).contains(&format!("applications {} and {}", second.name, first.name)), "{}", message(&app));
    assert_eq!(second.writes().len(), 0);

    first.push_objects([config_map("own", "x")]);
    second.synced();
    assert_eq!(owner(&first.get("ConfigMap", "shared")), second.name);

    second.patch_app(json!({}).annotated("swell.cd/tier", "high"));
    second.wait_condition("ConfigurationWarning", r#"swell.cd/tier: "high" is not a whole number"#);
}

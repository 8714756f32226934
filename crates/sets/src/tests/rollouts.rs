use super::*;

/// `dev` first, then `prod1` and `prod2` one at a time. No step selects `other`.
fn rolled_out() -> Hub {
    let mut hub = Hub::new(
        "template: {metadata: {labels: {env: '{{trunc 3 .name}}'}}, spec: {syncPolicy: {automated: {prune: true}}}}
strategy:
  type: RollingSync
  deletionOrder: Reverse
  rollingSync:
    steps:
    - matchExpressions: [{key: env, operator: In, values: [dev]}]
    - {matchExpressions: [{key: env, operator: In, values: [pro]}], maxUpdate: 10%}",
    );
    hub.list(["dev", "prod1", "prod2", "other"]);
    hub.settle();
    for name in ["dev", "prod1", "prod2", "other"] {
        hub.report(name, "one", "Synced", "Healthy");
    }
    assert_eq!(hub.settle(), NOTHING);
    hub
}

impl Hub {
    /// As the controller would, ending any operation.
    fn report(&mut self, name: &str, revision: &str, sync: &str, health: &str) {
        let app = self.app(name);
        let compared = json!({"source": app["spec"]["source"], "destination": app["spec"]["destination"]});
        app["status"]["sync"] = json!({"status": sync, "revision": revision, "comparedTo": compared});
        app["status"]["health"] = json!({"status": health});
        if let operation @ Value::Object(_) = app["operation"].take() {
            app["status"]["operationState"] =
                json!({"operation": operation, "phase": if sync == "Synced" { "Succeeded" } else { "Failed" }});
        }
    }

    fn commit_reaches(&mut self, names: &[&str], revision: &str) -> Vec<String> {
        names.iter().for_each(|name| self.report(name, revision, "OutOfSync", "Healthy"));
        self.settle()
    }
}

#[test]
fn a_step_opens_only_on_health_at_the_new_revision() {
    let mut hub = rolled_out();
    assert_eq!(hub.app("dev")["spec"]["syncPolicy"]["automated"]["enabled"], false);
    assert_eq!(
        hub.commit_reaches(&["prod1", "prod2", "other"], "two"),
        NOTHING,
        "dev is healthy, but at the old commit"
    );
    assert_eq!(hub.commit_reaches(&["dev"], "two"), ["sync dev"]);
    assert_eq!(hub.app("dev")["operation"]["sync"], json!({"revision": "two", "prune": true}));
    hub.report("dev", "two", "Synced", "Progressing");
    assert_eq!(hub.settle(), NOTHING);
    assert_eq!(hub.condition("RolloutProgressing"), "Rolling out step 1");
    hub.report("dev", "two", "Synced", "Healthy");
    assert_eq!(hub.settle(), ["sync prod1"]);
    hub.report("prod1", "two", "Synced", "Progressing");
    assert_eq!(hub.settle(), NOTHING);
    hub.report("prod1", "two", "Synced", "Healthy");
    assert_eq!(hub.settle(), ["sync prod2"]);
    hub.report("prod2", "two", "Synced", "Healthy");
    assert_eq!(hub.settle(), NOTHING);
    assert_eq!(hub.condition("RolloutProgressing"), "");
}

#[test]
fn a_step_opens_only_on_health_with_the_new_spec() {
    let mut hub = rolled_out();
    hub.set["spec"]["template"]["spec"]["source"]["path"] = "new".into();
    assert_eq!(hub.settle().len(), 4);
    assert_eq!(hub.commit_reaches(&["prod1", "prod2"], "one"), NOTHING, "dev's health is that of its old spec");
    hub.report("dev", "one", "Synced", "Healthy");
    assert_eq!(hub.settle(), ["sync prod1"]);
}

#[test]
fn a_failed_sync_stops_the_rollout_until_the_next_commit() {
    let mut hub = rolled_out();
    assert_eq!(hub.commit_reaches(&["dev", "prod1"], "two"), ["sync dev"]);
    hub.report("dev", "two", "OutOfSync", "Healthy");
    assert_eq!(hub.settle(), NOTHING);
    assert_eq!(hub.commit_reaches(&["dev", "prod1"], "three"), ["sync dev"]);
}

#[test]
fn an_unrelated_commit_does_not_excuse_a_failed_hook() {
    let mut hub = rolled_out();
    hub.commit_reaches(&["dev", "prod1"], "two");
    hub.report("dev", "two", "Synced", "Healthy");
    hub.app("dev")["status"]["operationState"]["phase"] = "Failed".into();
    assert_eq!(hub.settle(), NOTHING);
    hub.report("dev", "three", "Synced", "Healthy");
    assert_eq!(hub.commit_reaches(&["prod1"], "three"), ["sync dev"]);
}

#[test]
fn an_element_that_cannot_be_rendered_closes_later_steps() {
    let mut hub = rolled_out();
    hub.set["spec"]["template"]["spec"]["project"] = r#"{{if eq .name "dev"}}{{fail "no"}}{{end}}default"#.into();
    assert_eq!(hub.commit_reaches(&["prod1"], "one"), NOTHING);
}

#[test]
fn reverse_deletion_starts_with_the_last_step() {
    let mut hub = rolled_out();
    hub.set["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
    assert_eq!(hub.settle(), ["delete other", "delete prod1", "delete prod2", "delete dev"]);
    assert_eq!(hub.set["metadata"]["finalizers"], json!([]));
}

#[test]
fn a_suspended_application_is_not_synced_and_keeps_later_steps_closed() {
    let mut hub = rolled_out();
    hub.app("dev").set_annotation(swell_api::names::SUSPENDED, "admin");
    assert_eq!(hub.commit_reaches(&["dev", "prod1", "prod2"], "two"), NOTHING);
    assert!(hub.set.str_at("/status/applicationStatus/0/message").starts_with("Suspended by admin"));
    hub.app("dev").remove_annotation(swell_api::names::SUSPENDED);
    assert_eq!(hub.settle(), ["sync dev"]);
}

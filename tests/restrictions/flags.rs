//! The flags and variables of Argo CD's own workloads.

use super::*;
use crate::notifications::Inbox;

const STORED: &str = "swell-argocd-flags";

/// Scaled to 0, as at a switch.
fn workload(name: &str, container: Value) -> Value {
    let container = json!({ "name": "main", "image": "argocd:3" }).with(container);
    deployment(name, "")
        .with(json!({ "spec": { "replicas": 0, "template": { "spec": { "containers": [container] } } } }))
}

fn list(names: &[&str]) -> Value {
    json!({ "list": { "elements": names.iter().map(|name| json!({ "name": name })).collect::<Value>() } })
}

#[test]
fn a_flag_is_honoured_from_the_start_and_outlasts_its_workload() {
    const NAME: &str = "argocd-applicationset-controller";
    let case = Private::up().start();
    case.commit_objects([config_map("settings", "1")]);
    apply_set(&case, list(&["a"]), json!({}));
    wait_applications(&case, &["a"]);
    case.swell().stop(ALL).unwrap();

    let proxy = json!([{ "name": "ARGOCD_APPLICATIONSET_CONTROLLER_SCM_PROXY_URL", "valueFrom": { "secretKeyRef": { "name": "proxy", "key": "url" } } }]);
    case.apply_in_hub(secret("proxy", json!({ "url": "http://user:hunter2@127.0.0.1:1" })));
    case.apply_in_hub(workload(
        NAME,
        json!({ "args": [format!("/usr/local/bin/{NAME}"), "--policy", "create-update"], "env": proxy }),
    ));
    apply_set(&case, list(&["b"]), json!({}));
    let (code, text) = check(&case, &["-o", "json"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((code, &report["applicationSets"][0]["writes"]), (2, &json!(["create the Application b"])));
    assert!(report.str_at("/restrictionsNotHonoured/0").starts_with(&format!("{NAME} --scm-proxy-url")), "{text}");

    case.restart(ALL);
    wait_applications(&case, &["a", "b"]);
    let stored =
        case.eventually("the stored flags", || case.get_in_hub("ConfigMap", STORED), |stored| !stored.is_null());
    assert!(!stored.to_string().contains("hunter2"), "{stored}");
    case.world.hub.api.delete("Deployment", case.hub_namespace(), NAME).unwrap();
    case.restart(ALL);
    apply_set(&case, list(&["c"]), json!({}));
    wait_applications(&case, &["a", "b", "c"]);
    let host = json!({ "api": "http://127.0.0.1:1", "owner": "a", "repo": "b" });
    apply_set(&case, json!({ "pullRequest": { "github": host } }), json!({}));
    wait_set_error(&case, &format!("{STORED} applicationsetcontroller.scm.proxy.url cannot be honoured"));
    assert_eq!(applications(&case), ["a", "b", "c"]);

    apply_set(&case, list(&["c"]), json!({}));
    case.world.hub.api.delete("ConfigMap", case.hub_namespace(), STORED).unwrap();
    wait_applications(&case, &["c"]);
}

#[test]
fn the_controllers_flags_slow_waves_and_self_heals_and_choose_events() {
    let args = ["--self-heal-timeout-seconds", "3600", "--enable-k8s-event=OperationCompleted"];
    let env = json!([{ "name": "ARGOCD_SYNC_WAVE_DELAY", "value": "2" }]);
    let case =
        Private::up().object(workload("argocd-application-controller", json!({ "args": args, "env": env }))).start();
    case.deploy([config_map("first", "1"), config_map("second", "1").wave(1)]);
    let [first, second] = ["first", "second"].map(|name| case.writes().find("patch", "configmaps", name).received);
    assert!(second.duration_since(first).as_secs() >= 2, "{first} {second}");

    case.patch("ConfigMap", "first", json!({ "data": { "value": "by hand" } }));
    case.wait_condition("WaitingWarning", "controller.self.heal.timeout.seconds");
    assert_eq!(case.value("first"), "by hand");
    let events = || case.world.hub.api.list("Event", case.hub_namespace()).unwrap();
    let reasons = || {
        let own = events().into_iter().filter(|event| event["involvedObject"]["name"] == case.name);
        own.map(|event| event.str_at("/reason").to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(case.eventually("an Event", reasons, |reasons| !reasons.is_empty()), ["OperationCompleted"]);
}

#[test]
fn people_are_told_only_about_the_applications_that_a_flag_selects() {
    let inbox = Inbox::start(swell_testbed::Tls::Off);
    let data = json!({
        "service.webhook.hook": format!("url: {}", inbox.url("/hook")),
        "template.name": "webhook: {hook: {method: POST, body: '{{.app.metadata.name}}'}}",
        "trigger.on-synced": "- when: app.status.sync.status == 'Synced'\n  send: [name]",
        "subscriptions": "- recipients: [hook]\n  triggers: [on-synced]",
    });
    let case = Private::up()
        .object(object("v1", "ConfigMap", "argocd-notifications-cm", json!({ "data": data })))
        .object(workload("argocd-notifications-controller", json!({ "args": ["--app-label-selector=tell=yes"] })))
        .start();
    let selected = case.sibling();
    case.deploy([config_map("settings", "1")]);
    selected.deploy([config_map("settings", "1")]);
    selected.patch_app(json!({}).labelled("tell", "yes"));
    let is_told = |app: &Value| app.annotation("notified.notifications.argoproj.io").is_some();
    selected.wait_app("a notification", is_told);
    assert!(!is_told(&case.app()));
}

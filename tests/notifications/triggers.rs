//! Who is told, and how often.

use super::*;

const DEPLOYED: &str = "app.status.operationState.phase in ['Succeeded'] and app.status.health.status == 'Healthy'";
/// Argo CD's key for a first condition with that text.
const DEPLOYED_KEY: &str = "[0].y7b5sbwa2Q329JYH755peeq-fBs";

fn log_settings(inbox: &Inbox) -> Value {
    let phase =
        |phase: &str| json!([{"when": format!("app.status.operationState.phase == '{phase}'"), "send": ["line"]}]);
    settings(json!({
        "service.webhook.log": {"url": inbox.url("/log")},
        "template.line": {"webhook": {"log": {
            "method": "POST",
            "path": "{{.recipient}}",
            "body": "{{.app.status.operationState.phase}} {{.app.status.operationState.syncResult.revision}}",
        }}},
        "trigger.on-running": phase("Running"),
        "trigger.on-succeeded": phase("Succeeded"),
        "trigger.on-deployed": [{"when": DEPLOYED, "oncePer": "app.status.operationState.syncResult.revision", "send": ["line"]}],
        "defaultTriggers": ["on-deployed"],
        "defaultTriggers.log": ["on-running", "on-succeeded"],
        "subscriptions": [
            {"recipients": ["log:standing"], "selector": "tier in (web)"},
            {"recipients": ["log:nobody"], "selector": "!tier"},
        ],
    }))
}

#[test]
fn subscribers_hear_of_every_sync_or_once_for_each_commit() {
    let inbox = Inbox::start(Tls::Off);
    let case = Private::up().object(log_settings(&inbox)).start();
    let in_project = case.project(json!({}));
    let api = &case.world.hub.api;
    api.patch("AppProject", case.hub_namespace(), &case.name, &subscribed(&[("on-deployed.log", "project")])).unwrap();
    let listed = json!([{"trigger": ["on-deployed"], "destinations": [{"service": "log", "recipients": ["listed"]}]}]);
    let app = subscribed(&[("log", "each"), ("on-deployed.log", "one; two")]).labelled("tier", "web").with(in_project);
    let first = case.commit_objects([config_map("settings", "1")]);
    case.create_app(app.annotated("notifications.argoproj.io/subscriptions", &listed.to_string()));
    case.synced();
    inbox.wait(&case, "/log/project", 1);

    // These are so quick that no status shows them running.
    case.run_sync(json!({}));
    let second = case.push_objects([config_map("settings", "2")]);
    let each = Vec::from_iter(inbox.wait(&case, "/log/each", 6).into_iter().map(|request| request.body));
    let phases = Vec::from_iter(each.iter().filter_map(|line| line.split(' ').next()));
    assert_eq!(phases, ["Running", "Succeeded"].repeat(3));
    assert_eq!(each[5], format!("Succeeded {second}"));
    for recipient in ["one", "two", "project", "listed", "standing"] {
        let path = format!("/log/{recipient}");
        inbox.wait(&case, &path, 2);
        assert_eq!(inbox.bodies(&path), [&first, &second].map(|commit| format!("Succeeded {commit}")), "{recipient}");
    }
    assert!(inbox.at("/log/nobody").is_empty());
}

#[test]
fn what_argo_cd_has_sent_is_not_sent_again_and_what_is_wrong_is_named() {
    let (inbox, case) = (Inbox::start(Tls::Off), Private::up().start());
    case.deploy([config_map("settings", "1")]);
    let mark = |commit: &str, recipient: &str| format!("{commit}:on-deployed:{DEPLOYED_KEY}:log:{recipient}");
    let argos = json!({ mark(&case.head(), "told"): 1_700_000_000 });
    let subscriptions =
        subscribed(&[("on-deployed.log", "told;untold"), ("on-typo.log", ""), ("on-deployed.pager", "")]);
    case.patch_app(subscriptions.annotated(NOTIFIED, &argos.to_string()));

    case.apply_in_hub(log_settings(&inbox).with(settings(json!({
        "service.opsgenie.pager": {"apiUrl": inbox.url("/pager")},
        "service.slack": {"token": "$absent", "apiURL": inbox.url("/slack")},
        "trigger.on-bad": [{"when": "app.status.phase = 'x'", "send": ["nothing"]}],
        "template.bad": {"message": "{{ if }}", "github": {"deployment": {"state": "success"}}},
        "template.torn": "message: \"open",
    }))));
    inbox.wait(&case, "/log/untold", 1);
    let first = case.head();
    let app = case.wait_app("Swell's mark", |app| app.annotation(NOTIFIED).unwrap().contains(&mark(&first, "untold")));
    assert!(app.annotation(NOTIFIED).unwrap().contains(&format!("{}\":1700000000", mark(&first, "told"))), "{app}");
    let second = case.push_objects([config_map("settings", "2")]);
    assert_eq!(inbox.wait(&case, "/log/told", 1)[0].body, format!("Succeeded {second}"));

    let problems = [
        "service.opsgenie.pager: opsgenie is not supported",
        "service.slack: argocd-notifications-secret has no key absent",
        "trigger.on-bad[0].when: expected an operator at column 18",
        "template.bad.message: line 1",
        "template.bad.github.deployment is not honoured",
        "template.torn: ",
    ];
    for problem in problems {
        wait_warning(&case, "argocd-notifications-cm", problem);
    }
    wait_warning(&case, &case.name, "has no trigger on-typo");
    wait_warning(&case, &case.name, "has no usable service pager");
}

//! Receivers that fail, and a notifier that is killed.

use super::*;

#[test]
fn nothing_is_lost_or_held_up_by_a_broken_receiver_or_a_restart() {
    let (inbox, away) = (Inbox::start(Tls::Off), Inbox::start(Tls::Off));
    away.down();
    let config = settings(json!({
        "service.webhook.good": {"url": inbox.url("/good")},
        "service.webhook.hanging": {"url": inbox.url("/hanging")},
        "service.webhook.refusing": {"url": inbox.url("/refusing"), "headers": [{"name": "Authorization", "value": "$token"}]},
        "service.webhook.away": {"url": away.url("/away/$token")},
        "trigger.on-step": [{"when": "app.metadata.labels.step != nil", "oncePer": "app.metadata.labels.step", "send": ["step"]}],
        "template.step": {"message": "{{.app.metadata.labels.step}} {{.secrets.token}}"},
        "subscriptions": [{"triggers": ["on-step"], "recipients": ["away", "good", "hanging", "refusing"]}],
    }));
    let secrets = secret("argocd-notifications-secret", json!({"token": "s3cr3t-token"}));
    let case = Private::up().object(config).object(secrets).start();
    case.deploy([config_map("settings", "1")]);
    let step = |name: &str| case.patch_app(json!({}).labelled("step", name));
    let lines = |names: &[&str]| Vec::from_iter(names.iter().map(|name| format!("{name} s3cr3t-token")));

    step("one");
    step("two");
    inbox.wait(&case, "/good", 2);
    assert_eq!(inbox.wait(&case, "/hanging", 1)[0].body, lines(&["one"])[0]);
    assert_eq!(
        wait_warning(&case, &case.name, "gave up"),
        "gave up on-step for refusing: it answered 400 Bad Request no, ***"
    );
    wait_warning(&case, &case.name, "cannot deliver on-step to away");

    // By now no trigger holds for "one", and only the record can bring it back.
    let app = case.wait_app("the record", |app| app.annotation(NOTIFIED).is_some_and(|marks| marks.contains("two:")));
    assert!(app.annotation(UNSENT).is_some() && !app.to_string().contains("s3cr3t"), "{app}");
    let copy = case.sibling();
    copy.create_app(manual().annotated(UNSENT, app.annotation(UNSENT).unwrap()));
    wait_warning(&case, &copy.name, "for another Application");
    case.swell().kill(ALL).unwrap();
    away.http.up().unwrap();
    case.restart(ALL);
    step("three");
    away.wait(&case, "/away", 3);
    assert_eq!(away.bodies("/away"), lines(&["one", "two", "three"]));

    // A kill may repeat what was delivered in the last second. An orderly stop repeats nothing.
    let heard = case.eventually("the third", || inbox.bodies("/good"), |all| all.ends_with(&lines(&["three"])));
    case.swell().stop(ALL).unwrap();
    case.restart(ALL);
    away.down();
    step("four");
    inbox.wait(&case, "/good", heard.len() + 1);
    assert_eq!(inbox.bodies("/good"), [heard, lines(&["four"])].concat());

    case.patch_app(json!({"metadata": {"annotations": { NOTIFIED: null }}}));
    case.wait_app("the record to be put back", |app| {
        app.annotation(NOTIFIED).is_some_and(|marks| marks.contains("one:"))
    });

    // What waits is delivered even once the Application is gone.
    case.delete_app();
    case.wait_app_gone();
    away.http.up().unwrap();
    assert_eq!(away.wait(&case, "/away", 4)[3].body, lines(&["four"])[0]);
    assert!(!case.log(ALL).contains("s3cr3t"));
}

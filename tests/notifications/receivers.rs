//! What each kind of receiver gets.

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
};
use base64::{Engine, engine::general_purpose::STANDARD};

use super::*;

const AWKWARD: &str = "a \"quoted\" C:\\path\nand a second line";

#[test]
fn every_receiver_hears_of_a_failure_and_its_cause() {
    let inbox = Inbox::start(Tls::On);
    let key = STANDARD.encode(KeyPair::generate(KeySize::Rsa2048).unwrap().as_der().unwrap().as_ref());
    let secrets = json!({
        "token": "s3cr3t-token",
        "teams-url": inbox.url("/teams"),
        "app-key": format!("-----BEGIN PRIVATE KEY-----\n{key}\n-----END PRIVATE KEY-----\n"),
    });
    let facts = r#"[{"name": "Note", "value": "{{.app.metadata.annotations.note}}"}]"#;
    let config = settings(json!({
        "context": {"argocdUrl": "https://swell.test"},
        "service.webhook.ci": {"url": inbox.url("/ci/"), "headers": [{"name": "Authorization", "value": "token $token"}]},
        "service.slack": {"apiUrl": inbox.url("/slack/"), "token": "$token", "icon": ":wave:"},
        "service.teams": {"recipientUrls": {"ops": "$teams-url"}},
        "service.teams-workflows": {"recipientUrls": {"ops": inbox.url("/workflow")}},
        "service.email.mail": {
            "host": "127.0.0.1", "port": inbox.take_mail(), "from": "swell@swell.test", "username": "u", "password": "$token",
        },
        "service.github": {"appID": 1, "installationID": 2, "privateKey": "$app-key", "enterpriseBaseURL": inbox.url("/git")},
        "defaultTriggers": ["on-failed"],
        "trigger.on-failed": [{"when": "app.status.operationState.phase in ['Error', 'Failed']", "send": ["failed"]}],
        "template.failed": {
            "message": "{{.app.metadata.name}} failed, {{.recipient}}",
            "slack": {"attachments": facts, "groupingKey": "{{.app.metadata.name}}"},
            "teams": {"title": "Failed", "facts": facts},
            "teams-workflows": {"title": "Failed", "facts": facts},
            "email": {"subject": "Failed:\n{{.context.argocdUrl}}"},
            "github": {"repoURLPath": "git@git.test:team/web.git", "status": {"state": "failure", "label": "cd"}},
        },
        "trigger.on-failed-ci": [{"when": "app.status.operationState.phase == 'Failed'", "send": ["ci"]}],
        "template.ci": {"webhook": {"ci": {
            "method": "PUT",
            "path": "/statuses/{{.app.status.sync.revision}}",
            "body": r#"{"note": "{{.app.metadata.annotations.note}}", "again": {{toJson .app.metadata.annotations.note}},
                "by": "{{(call .repo.GetCommitMetadata .app.status.sync.revision).Author}}",
                "year": {{(call .time.Parse .app.status.operationState.startedAt).Local.Format "2006"}},
                "why": "{{.diagnosis.summary}}", "code": "{{(first .diagnosis.findings).code}}"}"#,
        }}},
    }));
    let trust = json!({"data": {"127.0.0.1": inbox.http.authority().pem()}});
    let swell = Private::up().object(config).object(secret("argocd-notifications-secret", secrets));
    let case = swell.object(object("v1", "ConfigMap", "argocd-tls-certs-cm", trust)).start();

    let commit = case.commit_objects([job("migrate", "fail").hook("PreSync"), config_map("settings", "1")]);
    let to =
        [("slack", "deploys"), ("teams", "ops"), ("teams-workflows", "ops"), ("github", ""), ("on-failed-ci.ci", "")];
    let subscriptions = subscribed(&to).with(subscribed(&[("mail", "ops@swell.test, dev@swell.test")]));
    case.create_app(subscriptions.annotated("note", AWKWARD).with(no_retries()));

    let call = &inbox.wait(&case, "/ci", 1)[0];
    assert_eq!((call.method.as_str(), &call.path), ("PUT", &format!("/ci/statuses/{commit}")));
    assert_eq!(call.headers["authorization"], "token s3cr3t-token");
    let body = call.json();
    assert_eq!([&body["note"], &body["again"]], [AWKWARD, AWKWARD]);
    assert_eq!(body["by"], case.repo.git(&["log", "-1", "--format=%an <%ae>", "main"]).unwrap());
    assert_eq!(body["year"].to_string(), case.app().str_at("/status/operationState/startedAt")[..4]);
    let cause = body.str_at("/why").lines().next().unwrap();
    assert!(cause.starts_with("Cause: ") && body.str_at("/why").contains("migrate"), "{body}");

    let post = &inbox.wait(&case, "/slack/chat.postMessage", 1)[0];
    assert_eq!(post.headers["authorization"], "Bearer s3cr3t-token");
    assert_eq!([post.field("channel"), post.field("icon_emoji")], ["deploys", ":wave:"]);
    assert!(post.field("text").starts_with(&format!("{} failed, deploys\n\n{cause}", case.name)), "{post:?}");
    assert_eq!(serde_json::from_str::<Value>(&post.field("attachments")).unwrap()[0]["value"], AWKWARD);

    let card = inbox.wait(&case, "/teams", 1)[0].json();
    assert_eq!([&card["title"], &card["sections"][0]["facts"][0]["value"]], ["Failed", AWKWARD]);
    assert!(card.str_at("/text").contains(cause), "{card}");
    let card = &inbox.wait(&case, "/workflow", 1)[0].json()["attachments"][0]["content"];
    assert_eq!([&card["body"][0]["text"], &card["body"][3]["facts"][0]["value"]], ["Failed", AWKWARD]);
    assert!(card.str_at("/body/2/text").starts_with(cause), "{card}");

    let mail = &inbox.wait(&case, "/mail", 1)[0].body;
    let login = STANDARD.encode("\0u\0s3cr3t-token");
    for part in
        ["RCPT TO:<ops@swell.test>", "RCPT TO:<dev@swell.test>", "Subject: Failed: https://swell.test\n", &login, cause]
    {
        assert!(mail.contains(part), "no {part:?} in {mail}");
    }

    let status = &inbox.wait(&case, &format!("/git/api/v3/repos/team/web/statuses/{commit}"), 1)[0];
    assert_eq!(status.headers["authorization"], "Bearer granted");
    assert_eq!([&status.json()["state"], &status.json()["context"]], ["failure", "cd"]);
    assert!(status.json().str_at("/description").starts_with(cause), "{status:?}");
    assert_eq!(inbox.at("/git/api/v3/app/installations/2/access_tokens").len(), 1);

    case.run_sync(json!({}));
    assert_eq!(inbox.wait(&case, "/slack/chat.postMessage", 2)[1].field("thread_ts"), "1.5");
}

#[test]
fn the_diagnosis_names_what_only_the_cluster_knows() {
    let inbox = Inbox::start(Tls::Off);
    let config = settings(json!({
        "service.slack": {"apiURL": inbox.url("/slack")},
        "trigger.on-ask": [{"when": "'ask' in app.metadata.labels", "oncePer": "app.metadata.labels.ask", "send": ["ask"]}],
        "template.ask": {"message": "How is it?"},
    }));
    let case = Private::separate(1, 1).object(config).start();
    case.commit_objects([deployment("web", "fail")]);
    case.create_app(subscribed(&[("on-ask.slack", "deploys")]));
    case.wait_phase("Succeeded");

    let ask = || {
        let count = inbox.at("/slack").len();
        case.patch_app(json!({}).labelled("ask", &count.to_string()));
        inbox.wait(&case, "/slack", count + 1)[count].field("text")
    };
    let text = case.eventually("the Pod's crash to be named", ask, |text| text.contains("Cause: "));
    assert!(text.contains("Evidence: Pod") && text.contains("CrashLoopBackOff") && text.contains("Next: "), "{text}");
    assert!(!case.app()["status"].to_string().contains("CrashLoopBackOff"));
}

/// `SWELL_TEST_NOTIFICATIONS_CATALOG` names Argo CD's `notifications_catalog/install.yaml`, which is not ours to hold.
#[test]
#[ignore = "needs Argo CD's catalogue, in SWELL_TEST_NOTIFICATIONS_CATALOG"]
fn argos_catalogue_works_unchanged() {
    let file = std::env::var_os("SWELL_TEST_NOTIFICATIONS_CATALOG")
        .expect("set SWELL_TEST_NOTIFICATIONS_CATALOG to Argo CD's notifications_catalog/install.yaml");
    let (inbox, catalogue) = (Inbox::start(Tls::Off), yaml(&std::fs::read_to_string(file).unwrap()));
    let triggers = catalogue["data"].as_object().unwrap().keys().filter_map(|key| key.strip_prefix("trigger."));
    let triggers = Vec::from_iter(triggers.map(String::from));
    let subscriptions = triggers.iter().map(|trigger| {
        json!({"triggers": [trigger], "recipients": [format!("slack:{trigger}"), "teams:ops", "email:ops@swell.test"]})
    });
    let own = settings(json!({
        "service.slack": {"apiURL": inbox.url("/slack")},
        "service.teams": {"recipientUrls": {"ops": inbox.url("/teams")}},
        "service.email": {"host": "127.0.0.1", "port": inbox.take_mail(), "from": "swell@swell.test"},
        "subscriptions": Value::from_iter(subscriptions),
    }));
    let case = Private::up().object(own.with(json!({"data": catalogue["data"]}))).start();
    let heard = |trigger: &str| {
        case.until(trigger, || inbox.at("/slack").iter().any(|post| post.field("channel") == trigger));
    };
    case.commit_objects([config_map("settings", "1")]);
    case.create_app(no_retries().with(json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}})));
    heard("on-deployed");
    case.push_objects([job("migrate", "fail"), config_map("settings", "2").wave(1)]);
    ["on-sync-failed", "on-health-degraded"].into_iter().for_each(heard);
    case.commit([("manifests.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: \"open")]);
    case.refresh();
    heard("on-sync-status-unknown");
    case.delete_app();
    triggers.iter().for_each(|trigger| heard(trigger));
    for path in ["/teams", "/mail"] {
        inbox.wait(&case, path, inbox.at("/slack").len());
    }
    let log = case.log(ALL);
    assert!(!log.lines().any(|line| line.contains("WARN") && line.contains("swell_notifier")), "{log}");
}

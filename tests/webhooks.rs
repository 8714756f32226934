//! Pushes announced by Git hosts.

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};
use swell_testbed::{Reply, post};

use crate::world::*;

const HOSTS: [&str; 7] = ["github", "gitea", "gogs", "gitlab", "bitbucket", "bitbucketserver", "azuredevops"];
const SECRET: &str = "known-to-host-and-hub";

/// Announces a push to `main` of the case's repository as the host would, with proof made from `secret`.
pub fn announce(case: &Case, host: &str, secret: &str) -> Reply {
    // Hosts give the address of the web page, or one with a user in it.
    let page = case.repo.url().trim_end_matches(".git");
    let with_user = case.repo.url().replace("://", "://someone@");
    let main = "refs/heads/main";
    let body = match host {
        "github" | "gitea" | "gogs" => json!({ "ref": main, "repository": { "html_url": page }, "commits": [] }),
        "gitlab" => json!({ "object_kind": "push", "ref": main, "project": { "web_url": page } }),
        "bitbucket" => json!({
            "repository": { "links": { "html": { "href": page } } },
            "push": { "changes": [{ "new": { "type": "branch", "name": "main" } }] },
        }),
        "bitbucketserver" => json!({
            "repository": { "links": { "clone": [{ "name": "http", "href": with_user }] } },
            "changes": [{ "ref": { "id": main } }],
        }),
        _ => json!({
            "eventType": "git.push",
            "resource": { "repository": { "remoteUrl": with_user }, "refUpdates": [{ "name": main }] },
        }),
    }
    .to_string();
    let signature = hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes()));
    let prefixed = format!("sha256={signature}");
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("azure:{secret}")));
    let headers: &[(&str, &str)] = match host {
        "github" => &[("X-GitHub-Event", "push"), ("X-Hub-Signature-256", &prefixed)],
        "gitea" => &[("X-GitHub-Event", "push"), ("X-Gitea-Event", "push"), ("X-Gitea-Signature", &signature)],
        "gogs" => &[("X-Gogs-Event", "push"), ("X-Gogs-Signature", &signature)],
        "gitlab" => &[("X-Gitlab-Event", "Push Hook"), ("X-Gitlab-Token", secret)],
        "bitbucket" => &[("X-Event-Key", "repo:push"), ("X-Hook-UUID", secret)],
        "bitbucketserver" => &[("X-Event-Key", "repo:refs_changed"), ("X-Hub-Signature", &prefixed)],
        _ => &[("X-Vss-ActivityId", "1"), ("Authorization", &login)],
    };
    send(case, headers, &body)
}

fn send(case: &Case, headers: &[(&str, &str)], body: &str) -> Reply {
    post(&format!("{}/api/webhook", case.swell().url().unwrap()), headers, body).unwrap()
}

/// Polls so rarely that only a webhook can bring a commit.
fn without_polling() -> Private {
    Private::up().settings(json!({ "timeout.reconciliation": "24h", "webhook.maxPayloadSizeMB": "1" }))
}

#[test]
fn every_host_brings_a_commit_but_only_with_its_secret() {
    let secrets = json!({
        "webhook.github.secret": "$hooks:github",
        "webhook.gogs.secret": format!("{SECRET}\n"),
        "webhook.gitlab.secret": SECRET,
        "webhook.bitbucket.uuid": format!("{{{SECRET}}}"),
        "webhook.bitbucketserver.secret": "$webhook.gitlab.secret",
        "webhook.azuredevops.username": "azure",
        "webhook.azuredevops.password": SECRET,
    });
    let referred = secret("hooks", json!({ "github": SECRET })).labelled("app.kubernetes.io/part-of", "argocd");
    let case = without_polling().object(secret("argocd-secret", secrets)).object(referred).start();
    case.deploy([config_map("settings", "first")]);

    for host in HOSTS {
        case.commit_objects([config_map("settings", host)]);
        for wrong in ["", "another-secret"] {
            let reply = announce(&case, host, wrong);
            assert!(reply.status == 401 && reply.body.contains("in argocd-secret"), "{host}: {reply:?}");
        }
        assert_eq!(announce(&case, host, SECRET).body, "accepted\n", "{host}");
        case.synced();
        assert_eq!(case.get("ConfigMap", "settings")["data"]["value"], host);
    }
    let log = case.log(ALL);
    assert_eq!(log.matches("received a push").count(), HOSTS.len());
    assert!(!log.contains(SECRET));
}

#[test]
fn what_is_no_push_is_answered_with_the_reason() {
    let case = without_polling().start();
    let push = [("X-GitHub-Event", "push")];
    for (reply, status, wording) in [
        (announce(&case, "github", ""), 200, "accepted"),
        (send(&case, &[("X-GitHub-Event", "ping")], "{}"), 200, "ignored"),
        (send(&case, &[("X-Event-Key", "diagnostics:ping")], ""), 200, "ignored"),
        (send(&case, &[], "{}"), 400, "not those of GitHub"),
        (send(&case, &push, "<xml/>"), 400, "not a JSON object"),
        (send(&case, &push, r#"{"repository": 7}"#), 400, "names no repository"),
        (send(&case, &push, &" ".repeat((1 << 20) + 1)), 413, "webhook.maxPayloadSizeMB"),
    ] {
        assert!(reply.status == status && reply.body.contains(wording), "{reply:?} is not {status} {wording}");
    }

    // A new secret holds without a restart, and a broken reference is not itself the secret.
    case.apply_in_hub(secret("argocd-secret", json!({ "webhook.gitlab.secret": "$absent:key" })));
    let refused =
        case.eventually("the secret to hold", || announce(&case, "gitlab", "$absent:key"), |reply| reply.status != 200);
    assert!(refused.status == 500 && refused.body.contains("webhook.gitlab.secret"), "{refused:?}");

    case.swell().nats().unwrap().down();
    let lost = announce(&case, "github", "");
    assert!(lost.status == 503 && lost.body.contains("NATS"), "{lost:?}");
}

#[test]
fn a_push_that_names_the_wrong_files_still_brings_its_commit() {
    let case = without_polling().start();
    case.commit([("app/it.json", config_map("settings", "old"))]);
    case.create_app(json!({ "spec": { "source": { "path": "app" } } }));
    case.synced();

    case.commit([("app/it.json", config_map("settings", "new"))]);
    let push = json!({ "repository": { "clone_url": case.repo.url() }, "commits": [{ "modified": ["docs/a.md"] }] });
    assert_eq!(send(&case, &[("X-GitHub-Event", "push")], &push.to_string()).status, 200);
    case.synced();
    assert_eq!(case.value("settings"), "new");
}

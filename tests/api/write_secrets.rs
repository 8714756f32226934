//! The credentials that the hydrator pushes with.

use swell_testbed::{GitServer, ServerOptions};

use super::*;
use crate::hydrator::{enabled, hydrating, wait_failed, wait_hydrated};

fn escaped(url: &str) -> String {
    url.replace(':', "%3A").replace('/', "%2F")
}

#[test]
fn only_a_write_credential_pushes_it_never_reads_and_no_other_tenant_reaches_it() {
    let login = Some(("bot".into(), "sesame".into()));
    let server = GitServer::start(ServerOptions { login, ..Default::default() }).unwrap();
    let repo = server.create("fleet").unwrap();
    let dry = repo.commit([("web/it.yaml", config_map("web", "one").to_string())]).unwrap();
    let rights = policy("p, blue, write-repositories, *, blue/*, allow\np, blue, repositories, *, *, allow");
    let case = Private::up().object(enabled()).object(rights).settings(json!({"accounts.blue": "apiKey"})).start();
    let admin = User::admin(&case);
    let blue = admin.account("blue");
    let sent = |project: &str, password: &str| json!({"repo": repo.url(), "project": project, "username": "bot", "password": password});
    let place = format!("/write-repositories/{}", escaped(repo.url()));
    let own = format!("{place}?appProject=default");

    for (body, complaint) in [
        (sent("default", "wrong"), "Authentication failed"),
        (sent("default", ""), "missing credentials"),
        (json!({"repo": "blue/x", "password": "a"}), "must be a Git URL"),
        (json!({"repo": "file:///srv/x", "password": "a"}), "is not a repository's URL"),
    ] {
        let (status, answer) = admin.call("POST", "/write-repositories", body);
        assert!(status == 400 && answer.str_at("/message").contains(complaint), "{complaint}: {status} {answer}");
    }
    admin.ok("POST", "/write-repositories", sent("default", "sesame"));
    assert_eq!(admin.call("POST", "/write-repositories", sent("default", "sesame")).0, 400);
    let shown = admin.get(&own);
    assert!(shown["connectionState"]["status"] == "Successful" && !shown.to_string().contains("sesame"), "{shown}");
    assert_eq!(admin.get("/repositories").list_at("/items").len(), 0);

    let template = json!({"url": server.http.url(), "username": "bot", "password": "sesame"});
    let template_place = format!("/write-repocreds/{}", escaped(&server.http.url()));
    for (method, path, body) in [
        ("GET", own.clone(), Value::Null),
        ("DELETE", own.clone(), Value::Null),
        ("PUT", place.clone(), sent("default", "mine")),
        ("POST", "/write-repositories?upsert=true".into(), sent("default", "mine")),
        ("POST", format!("{place}/validate?project=default"), Value::Null),
        ("POST", "/write-repocreds".into(), template.clone()),
        ("PUT", template_place.clone(), template.clone()),
        ("DELETE", template_place.clone(), Value::Null),
    ] {
        assert_eq!(blue.call(method, &path, body).0, 403, "{method} {path}");
    }
    assert_eq!(blue.get("/write-repositories").list_at("/items").len(), 0);
    assert_eq!(blue.call("POST", &format!("{place}/validate?project=blue"), Value::Null).0, 400);
    admin.ok("POST", &format!("{place}/validate?project=default"), Value::Null);

    case.create_app(hydrating(&repo, "web"));
    wait_failed(&case, "failed to resolve the dry source");
    admin.ok("PUT", &place, sent("default", "stale"));
    assert_eq!(admin.get(&own)["username"], "bot");
    admin.ok("DELETE", &own, Value::Null);
    let login = json!({"url": repo.url(), "username": "bot", "password": "sesame"});
    case.apply_in_hub(typed_secret("repository", "pull", login));
    wait_failed(&case, "repository-write");
    assert_eq!(repo.count(GitRequest::Push), 0);

    admin.ok("POST", "/write-repocreds", template.clone());
    case.synced_at(&wait_hydrated(&case, &dry));
    admin.ok("PUT", &template_place, template);
    let listed = [&admin, &blue].map(|user| user.get("/write-repocreds")["items"].clone());
    assert_eq!(listed, [json!([{"url": server.http.url(), "type": "git", "username": "bot"}]), json!([])]);
    admin.ok("DELETE", &template_place, Value::Null);
    assert_eq!(admin.call("DELETE", &template_place, Value::Null).0, 404);
    assert!(!case.log(ALL).contains("sesame"));
}

//! The generators for Bitbucket Cloud, Bitbucket Server and Azure DevOps, against scripted servers on loopback.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::hosts::{Host, TOKEN};
use crate::world::*;

fn basic(user: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{TOKEN}")))
}

fn token(case: &Case) -> Value {
    json!({"secretName": case.name, "key": "token"})
}

fn post(case: &Case, path: &str, headers: &[(&str, &str)], body: Value) -> String {
    let url = format!("{}{path}", case.swell().url().unwrap());
    let reply = swell_testbed::post(&url, headers, body.to_string()).unwrap();
    assert_eq!(reply.status, 200, "{}", reply.body);
    reply.body
}

/// The parameters of each repository, as the API generates them. Argo CD's CRD would drop Bitbucket Cloud's `api` from a
/// stored set.
fn repositories(case: &Case, scm: Value) -> Vec<String> {
    let parse = |body: String| serde_json::from_str::<Value>(&body).unwrap();
    let password = case.swell().admin_password(&case.world.hub).unwrap();
    let session = parse(post(case, "/api/v1/session", &[], json!({"username": "admin", "password": password})));
    let seen = "{{.organization}} {{.repository}} {{.repository_id}} {{.url}} {{.branch}} {{.sha}}";
    let metadata = json!({"name": "at-{{.sha}}", "annotations": {"seen": seen}});
    let template = json!({"metadata": metadata, "spec": case.app_manifest(json!({}))["spec"]});
    let spec = json!({"goTemplate": true, "generators": [{"scmProvider": scm}], "template": template});
    let request = json!({"applicationSet": {"metadata": {"name": case.name}, "spec": spec}});
    let login = format!("Bearer {}", session.str_at("/token"));
    let answer = parse(post(case, "/api/v1/applicationsets/generate", &[("authorization", &login)], request));
    answer.list_at("/applications").iter().map(|app| app.annotation("seen").unwrap().to_owned()).collect()
}

const PULL_NAME: &str = "{{.number}}-{{.author}}-{{.branch_slug}}-{{.target_branch}}-{{.head_sha}}";

#[test]
fn bitbucket_cloud_pull_requests_and_repositories() {
    let case = Case::new();
    let host = Host::expecting(&case, basic("kim"));
    let pull = |id: u32, branch: &str| {
        let source = json!({"branch": {"name": branch}, "commit": {"hash": "abc"}});
        json!({"id": id, "author": {"nickname": "kim"}, "source": source, "destination": {"branch": {"name": "main"}}})
    };
    let pulls = "/repositories/team/shop/pullrequests";
    let (first, second) = (format!("{pulls}?pagelen=50&state=OPEN"), format!("{pulls}?page=2"));
    let next = format!("{}{second}", host.url());
    host.ok(&first, json!({"size": 3, "next": next, "values": [pull(1, "feat/a"), pull(2, "chore")]}));
    host.ok(&second, json!({"size": 3, "values": [pull(3, "feat/b")]}));
    let login = json!({"username": "kim", "passwordRef": token(&case)});
    let bitbucket = json!({"api": host.url(), "owner": "team", "repo": "shop", "basicAuth": login});
    let generator = json!({"bitbucket": bitbucket, "filters": [{"branchMatch": "^feat/"}]});
    case.apply_set(json!([{"pullRequest": generator}]), case.named_by(PULL_NAME));
    case.wait_members(&["1-kim-feat-a-main-abc", "3-kim-feat-b-main-abc"]);

    host.ok(&first, json!({"size": 1, "values": [pull(3, "feat/b")]}));
    let event = json!({"repository": {"links": {"html": {"href": format!("{}/team/shop", host.url())}}}});
    post(&case, "/api/webhook", &[("x-hook-uuid", "1"), ("x-event-key", "pullrequest:fulfilled")], event);
    case.wait_members(&["3-kim-feat-b-main-abc"]);

    let repository = |slug: &str| {
        let links = json!({"clone": [{"name": "https", "href": "over-https"}, {"name": "ssh", "href": "over-ssh"}]});
        json!({"slug": slug, "uuid": "{1}", "mainbranch": {"name": "main"}, "links": links})
    };
    let listed = ["with", "without", "empty"].map(repository);
    host.ok("/repositories/team?pagelen=100&role=member", json!({"values": listed}));
    for slug in ["with", "without"] {
        host.ok(
            &format!("/repositories/team/{slug}/refs/branches/main"),
            json!({"name": "main", "target": {"hash": "a1"}}),
        );
    }
    host.ok("/repositories/team/with/src/a1/k8s/base?format=meta", json!({}));
    let bitbucket = json!({"api": host.url(), "owner": "team", "user": "kim", "appPasswordRef": token(&case)});
    let found = repositories(&case, json!({"bitbucket": bitbucket, "filters": [{"pathsExist": ["k8s/base/"]}]}));
    assert_eq!(found, ["team with {1} over-ssh main a1"]);
    case.delete_in_hub("ApplicationSet", &case.name);
}

#[test]
fn bitbucket_server_pull_requests_and_repositories() {
    let case = Case::new();
    let host = Host::start(&case, "Bearer");
    let last = |values: Value| json!({"isLastPage": true, "values": values});
    let pull = |id: u32| {
        let from = json!({"displayId": "fix", "latestCommit": "abc"});
        json!({"id": id, "author": {"user": {"name": "kim"}}, "fromRef": from, "toRef": {"displayId": "main"}})
    };
    let repos = "/rest/api/1.0/projects/OPS/repos";
    let first = format!("{repos}/shop/pull-requests?limit=100&state=OPEN");
    let second = format!("{first}&start=1");
    host.ok(&first, json!({"isLastPage": false, "nextPageStart": 1, "values": [pull(1)]}));
    host.ok(&second, last(json!([pull(2)])));
    let server = json!({"api": host.url(), "project": "OPS", "bearerToken": {"tokenRef": token(&case)}});
    let generator = json!({"bitbucketServer": server.clone().with(json!({"repo": "shop"}))});
    case.apply_set(json!([{"pullRequest": generator}]), case.named_by(PULL_NAME));
    let both = ["1-kim-fix-main-abc", "2-kim-fix-main-abc"];
    case.wait_members(&both);

    // A page that is missing is no missing repository, and deletes nothing.
    host.script(&second, 404, &[], json!({}));
    let event = json!({"pullRequest": {"toRef": {"repository": {"slug": "shop", "project": {"key": "OPS"}}}}});
    post(&case, "/api/webhook", &[("x-event-key", "pr:declined")], event);
    case.wait_set_condition("ErrorOccurred", "page 2: ");
    assert_eq!(case.member_names(), both);

    let repository = |slug: &str, name: &str| {
        let links = json!({"clone": [{"name": "ssh", "href": "over-ssh"}, {"name": "http", "href": "over-http"}]});
        json!({"id": 7, "slug": slug, "name": name, "project": {"key": "OPS"}, "links": links})
    };
    let branch = |name: &str, commit: &str| json!({"displayId": name, "latestCommit": commit});
    host.ok(&format!("{repos}?limit=100"), last(json!([repository("shop", "Shop"), repository("empty", "Empty")])));
    host.script(&format!("{repos}/empty/branches/default"), 204, &[], Value::Null);
    host.ok(&format!("{repos}/shop/branches/default"), branch("main", "a1"));
    host.ok(&format!("{repos}/shop/branches?limit=100"), last(json!([branch("main", "a1"), branch("off", "b2")])));
    host.ok(&format!("{repos}/shop/browse/skip?at=b2&type=true"), json!({"type": "FILE"}));
    let server = server.with(json!({"allBranches": true}));
    let scm = json!({"bitbucketServer": server, "cloneProtocol": "https", "filters": [{"pathsDoNotExist": ["skip"]}]});
    assert_eq!(repositories(&case, scm), ["OPS Shop 7 over-http main a1"]);
    case.delete_in_hub("ApplicationSet", &case.name);
}

#[test]
fn azure_devops_pull_requests_and_repositories() {
    let case = Case::new();
    let host = Host::expecting(&case, basic(""));
    let pull = |id: u32, label: &str| {
        json!({
            "pullRequestId": id, "createdBy": {"uniqueName": "kim@shop.test"}, "labels": [{"name": label}],
            "sourceRefName": "refs/heads/fix", "targetRefName": "refs/heads/main", "lastMergeSourceCommit": {"commitId": "abc"},
        })
    };
    let repos = "/org/Web%20Shop/_apis/git/repositories";
    let first = format!("{repos}/cart/pullrequests?api-version=6.0&searchCriteria.status=active&%24top=100");
    host.ok(&first, json!({"value": [pull(1, "preview"), pull(2, "other")]}));
    host.ok(&format!("{first}&%24skip=2"), json!({"value": [pull(3, "preview")]}));
    host.ok(&format!("{first}&%24skip=3"), json!({"value": []}));
    let azure = json!({"organization": "org", "project": "Web Shop", "repo": "cart", "labels": ["preview"]});
    case.apply_set(json!([{"pullRequest": {"azuredevops": host.provider(&case, azure)}}]), case.named_by(PULL_NAME));
    let both = ["1-kim-fix-main-abc", "3-kim-fix-main-abc"];
    case.wait_members(&both);

    // The host answers a token that has expired with its login page.
    host.script(&first, 203, &[], json!({"value": []}));
    let repository = json!({"remoteUrl": format!("{}/org/Web%20Shop/_git/cart", host.url())});
    let event = json!({"eventType": "git.pullrequest.updated", "resource": {"repository": repository}});
    post(&case, "/api/webhook", &[("x-vss-activityid", "1")], event);
    case.wait_set_condition("ErrorOccurred", "check the token");
    assert_eq!(case.member_names(), both);

    let cart = json!({"id": "c-1", "name": "cart", "remoteUrl": "over-https", "defaultBranch": "refs/heads/main"});
    let (disabled, empty) = (cart.clone().with(json!({"id": "c-2", "isDisabled": true})), json!({"id": "c-3"}));
    host.ok(&format!("{repos}?api-version=6.0"), json!({"value": [cart, disabled, empty]}));
    let refs = format!("{repos}/c-1/refs?api-version=6.0&filter=heads%2Fmain");
    let page =
        |name: &str, commit: &str| json!({"value": [{"name": format!("refs/heads/{name}"), "objectId": commit}]});
    host.script(&refs, 200, &[("x-ms-continuationtoken", "more")], page("main-old", "b2"));
    host.ok(&format!("{refs}&continuationToken=more"), page("main", "a1"));
    let version = "versionDescriptor.version=a1&versionDescriptor.versionType=commit";
    host.ok(&format!("{repos}/c-1/items?api-version=6.0&path=k8s&{version}&%24format=json"), json!({}));
    let azure =
        json!({"api": host.url(), "organization": "org", "teamProject": "Web Shop", "accessTokenRef": token(&case)});
    let found = repositories(&case, json!({"azureDevOps": azure, "filters": [{"pathsExist": ["k8s"]}]}));
    assert_eq!(found, ["org cart c-1 over-https main a1"]);
    case.delete_in_hub("ApplicationSet", &case.name);
}

//! Pull request, SCM provider and plugin generators, against scripted servers on loopback.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
    response::{AppendHeaders, IntoResponse},
};
use swell_testbed::{HttpServer, Tls};

use super::git::announce;
use crate::world::*;

pub const TOKEN: &str = "s3cr3t-t0ken";

type Page = (u16, Vec<(&'static str, String)>, Value);

/// Answers each path and query as scripted, anything else with 404, and a wrong token with 401.
pub struct Host {
    server: HttpServer,
    pages: Arc<Mutex<HashMap<String, Page>>>,
    pub requests: Arc<Mutex<Vec<(Instant, String)>>>,
}

impl Host {
    pub fn start(case: &Case, scheme: &str) -> Self {
        Self::expecting(case, format!("{scheme} {TOKEN}"))
    }

    /// `authorization` is the whole header.
    pub fn expecting(case: &Case, authorization: String) -> Self {
        case.apply_in_hub(typed_secret("scm-creds", &case.name, json!({"token": format!("{TOKEN}\n")})));
        let (pages, requests) = (Arc::<Mutex<HashMap<String, Page>>>::default(), Arc::<Mutex<Vec<_>>>::default());
        let shared = (pages.clone(), requests.clone());
        let answer = move |uri: Uri, headers: HeaderMap, body: String| async move {
            shared.1.lock().unwrap().push((Instant::now(), body));
            let offered = headers.get("authorization").and_then(|value| value.to_str().ok()).unwrap_or_default();
            let (status, headers, body) = match shared.0.lock().unwrap().get(&uri.to_string()) {
                _ if offered != authorization => (401, Vec::new(), json!({"bad": offered})),
                page => page.cloned().unwrap_or((404, Vec::new(), json!({}))),
            };
            (StatusCode::from_u16(status).unwrap(), AppendHeaders(headers), body.to_string()).into_response()
        };
        Self { server: HttpServer::start(Router::new().fallback(answer), Tls::default()).unwrap(), pages, requests }
    }

    pub fn url(&self) -> String {
        self.server.url().to_string()
    }

    pub fn script(&self, uri: &str, status: u16, headers: &[(&'static str, &str)], body: Value) {
        let headers = headers.iter().map(|(name, value)| (*name, value.to_string())).collect();
        self.pages.lock().unwrap().insert(uri.to_owned(), (status, headers, body));
    }

    pub fn ok(&self, uri: &str, body: Value) {
        self.script(uri, 200, &[], body);
    }

    /// A provider's block, which always names this server.
    pub fn provider(&self, case: &Case, mut fields: Value) -> Value {
        (fields["api"], fields["tokenRef"]) =
            (self.server.url().into(), json!({"secretName": case.name, "key": "token"}));
        fields
    }
}

fn pull(number: u32, branch: &str, label: &str) -> Value {
    json!({"number": number, "head": {"ref": branch, "sha": "0123456789abcdef"}, "base": {"ref": "main"}, "labels": [{"name": label}]})
}

#[test]
fn github_pull_requests_are_paged_and_a_failed_page_deletes_nothing() {
    let case = Case::new();
    let host = Host::start(&case, "Bearer");
    let (first, second) = ("/api/v3/repos/o/shop/pulls?per_page=100", "/api/v3/repos/o/shop/pulls?page=2");
    let link = format!(r#"<{0}{first}>; rel="first", <{0}{second}>; rel="next""#, host.server.url());
    host.script(first, 200, &[("link", &link)], json!([pull(1, "feat/Cart", "preview"), pull(2, "feat/x", "other")]));
    host.ok(second, json!([pull(3, "feat/pay", "preview"), pull(4, "chore", "preview")]));
    let github = host.provider(&case, json!({"owner": "o", "repo": "shop", "labels": ["preview"]}));
    let generators = json!([{"pullRequest": {"github": github, "filters": [{"branchMatch": "^feat/"}]}}]);
    case.apply_set(generators, case.named_by("{{.number}}-{{.branch_slug}}-{{.head_short_sha_7}}"));
    let both = ["1-feat-cart-0123456", "3-feat-pay-0123456"];
    case.wait_members(&both);

    host.script(second, 500, &[], json!({}));
    case.refresh_set();
    case.wait_set_condition("ErrorOccurred", "page 2: ");
    assert_eq!(case.member_names(), both);
    host.ok(second, json!([]));
    case.wait_members(&both[..1]);

    host.ok(first, json!([pull(5, "feat/new", "preview")]));
    announce(&case, "pull_request", &format!("{}/o/shop.git", host.server.url()));
    case.wait_members(&["5-feat-new-0123456"]);
}

#[test]
fn a_rate_limit_is_waited_out() {
    let case = Case::new();
    let host = Host::start(&case, "Bearer");
    let page = "/api/v3/repos/o/r/pulls?per_page=100";
    host.script(page, 403, &[("retry-after", "4")], json!({}));
    let github = host.provider(&case, json!({"owner": "o", "repo": "r"}));
    case.apply_set(
        json!([{"pullRequest": {"github": github, "requeueAfterSeconds": 1}}]),
        case.named_by("{{.number}}"),
    );
    case.wait_set_condition("ErrorOccurred", "rate limit");
    host.ok(page, json!([pull(1, "a", "")]));
    case.wait_members(&["1"]);
    let requests = host.requests.lock().unwrap().clone();
    assert!(requests[1].0 - requests[0].0 >= Duration::from_secs(4));
    case.delete_in_hub("ApplicationSet", &case.name);
}

#[test]
fn gitlab_merge_requests_and_projects() {
    let case = Case::new();
    let host = Host::start(&case, "Bearer");
    let request = |iid: u32| json!({"iid": iid, "source_branch": "b", "target_branch": "main", "sha": "abc", "author": {"username": "kim"}});
    let page = "/api/v4/projects/g%2Fshop/merge_requests?per_page=100&state=opened";
    host.script(page, 200, &[("x-next-page", "2"), ("x-total", "2")], json!([request(1)]));
    host.script(&format!("{page}&page=2"), 200, &[("x-next-page", ""), ("x-total", "2")], json!([request(2)]));
    let gitlab = host.provider(&case, json!({"project": "g/shop", "pullRequestState": "opened"}));
    case.apply_set(json!([{"pullRequest": {"gitlab": gitlab}}]), case.named_by("{{.author}}{{.number}}"));
    case.wait_members(&["kim1", "kim2"]);

    let project = |id: u32, path: &str| json!({"id": id, "path": path, "name": "Shown", "namespace": {"full_path": "g"}, "default_branch": "main", "ssh_url_to_repo": "ssh"});
    host.ok(
        "/api/v4/groups/g/projects?per_page=100&include_subgroups=false&with_shared=true",
        json!([project(1, "with"), project(2, "without")]),
    );
    for (id, tree) in [(1, json!([{"name": "x"}])), (2, json!([]))] {
        host.ok(
            &format!("/api/v4/projects/{id}/repository/branches/main"),
            json!({"name": "main", "commit": {"id": "abc"}}),
        );
        host.ok(&format!("/api/v4/projects/{id}/repository/tree?ref=abc&path=deploy"), tree);
    }
    let scm = json!({"gitlab": host.provider(&case, json!({"group": "g"})), "filters": [{"pathsExist": ["deploy"]}]});
    case.apply_set(json!([{"scmProvider": scm}]), case.named_by("{{.organization}}-{{.repository}}-{{.url}}"));
    case.wait_members(&["g-with-ssh"]);
}

fn repository(name: &str, topic: &str) -> Value {
    json!({"name": name, "owner": {"login": "o"}, "default_branch": "main", "topics": [topic], "clone_url": "https", "ssh_url": "ssh"})
}

#[test]
fn github_repositories_are_filtered() {
    let case = Case::new();
    let host = Host::start(&case, "Bearer");
    host.ok("/api/v3/orgs/o/repos?per_page=100", json!([repository("shop", "deploy"), repository("notes", "text")]));
    let branch = |name: &str, sha: &str| json!({"name": name, "commit": {"sha": sha}});
    host.ok(
        "/api/v3/repos/o/shop/branches?per_page=100",
        json!([branch("main", "a"), branch("rel/1", "b"), branch("rel/2", "c")]),
    );
    host.ok("/api/v3/repos/o/shop/contents/k8s/off?ref=c", json!({}));
    let scm = json!({
        "github": host.provider(&case, json!({"organization": "o", "allBranches": true})),
        "cloneProtocol": "https",
        "filters": [{"labelMatch": "^deploy$"}, {"branchMatch": "^rel/", "pathsDoNotExist": ["k8s/off"]}],
    });
    case.apply_set(json!([{"scmProvider": scm}]), case.named_by("{{.repository}}-{{.branchNormalized}}-{{.url}}"));
    case.wait_members(&["shop-rel-1-https"]);
}

#[test]
fn a_gitea_listing_that_falls_short_of_its_count_deletes_nothing() {
    let case = Case::new();
    let host = Host::start(&case, "token");
    let pulls = "/api/v1/repos/o/r/pulls?limit=50&state=open";
    host.script(pulls, 200, &[("x-total-count", "2")], json!([pull(1, "a", ""), pull(2, "b", "")]));
    host.ok("/api/v1/orgs/o/repos?limit=50", json!([repository("r", ""), repository("empty", "")]));
    host.ok("/api/v1/repos/o/r/labels?limit=50", json!([]));
    host.ok("/api/v1/repos/o/empty/labels?limit=50", json!([]));
    host.ok("/api/v1/repos/o/r/branches/main", json!({"name": "main", "commit": {"id": "abc"}}));
    let generators = json!([{"matrix": {"generators": [
        {"scmProvider": {"gitea": host.provider(&case, json!({"owner": "o"}))}},
        {"pullRequest": {"gitea": host.provider(&case, json!({"owner": "{{.organization}}", "repo": "{{.repository}}"}))}},
    ]}}]);
    case.apply_set(generators, case.named_by("{{.repository}}{{.number}}"));
    case.wait_members(&["r1", "r2"]);

    host.script(pulls, 200, &[("x-total-count", "2")], json!([pull(1, "a", "")]));
    case.refresh_set();
    case.wait_set_condition("ErrorOccurred", "listed 1 of 2 entries");
    assert_eq!(case.member_names(), ["r1", "r2"]);
    case.delete_in_hub("ApplicationSet", &case.name);
}

#[test]
fn a_plugin_is_asked_with_its_token_which_no_error_shows() {
    let case = Case::new();
    let (host, path) = (Host::start(&case, "Bearer"), "/api/v1/getparams.execute");
    let data = json!({"baseUrl": host.server.url(), "token": format!("${}:token", case.name)});
    case.apply_in_hub(object("v1", "ConfigMap", &case.name, json!({"data": data})));
    host.ok(path, json!({"output": {"parameters": [{"name": "a"}]}}));
    let plugin = json!({"configMapRef": {"name": case.name}, "input": {"parameters": {"zone": "eu"}}, "values": {"v": "{{.name}}"}});
    case.apply_set(json!([{"plugin": plugin}]), case.named_by("{{.values.v}}-{{.generator.input.parameters.zone}}"));
    case.wait_members(&["a-eu"]);
    let sent: Value = serde_json::from_str(&host.requests.lock().unwrap()[0].1).unwrap();
    assert_eq!(sent, json!({"applicationSetName": case.name, "input": {"parameters": {"zone": "eu"}}}));

    host.ok(path, json!({"error": "the database is down"}));
    case.refresh_set();
    case.wait_set_condition("ErrorOccurred", "no list of maps at output.parameters");
    case.apply_in_hub(secret(&case.name, json!({"token": "wr0ng-t0ken"})));
    case.refresh_set();
    case.wait_set_condition("ErrorOccurred", "401 Unauthorized: check the token");
    assert_eq!(case.member_names(), ["a-eu"]);
    assert!(!(case.set().to_string() + &case.log(ALL)).contains("-t0ken"));
    case.delete_in_hub("ApplicationSet", &case.name);
}

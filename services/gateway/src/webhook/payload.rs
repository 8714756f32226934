//! Reads the repository and the refs out of each host's push event.

use std::{borrow::Cow, collections::BTreeSet};

use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use swell_manifest::Object;
use swell_proto::Pushed;

use super::{Host, Refusal, header, malformed};

/// As a tree, JSON can take 16 times its size. What makes real payloads large is their list of commits.
const MAX_FIELD_BYTES: usize = 4 << 20;
/// These keep the event far below what NATS takes. The refs are only for the log.
const MAX_ITEMS: usize = 20;
const MAX_ITEM_LENGTH: usize = 2048;
const MAX_FOLDERS: usize = 200;

/// The top-level fields that any host uses for what we need. The rest is skipped without being kept.
#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow, alias = "object_kind", rename = "eventType")]
    event: Option<&'a RawValue>,
    #[serde(borrow)]
    r#ref: Option<&'a RawValue>,
    #[serde(borrow)]
    repository: Option<&'a RawValue>,
    #[serde(borrow)]
    project: Option<&'a RawValue>,
    #[serde(borrow)]
    push: Option<&'a RawValue>,
    #[serde(borrow)]
    changes: Option<&'a RawValue>,
    #[serde(borrow)]
    resource: Option<&'a RawValue>,
    #[serde(borrow)]
    commits: Option<&'a RawValue>,
    #[serde(borrow, rename = "pullRequest")]
    pull_request: Option<&'a RawValue>,
}

/// `None` for any other event. A push has at least one URL.
pub fn read(host: Host, headers: &HeaderMap, body: &[u8]) -> Result<Option<Pushed>, Refusal> {
    let json = json_of(body);
    // The parser's own message could quote the body.
    let not_json = |_| malformed("the body is not a JSON object");
    let fields: Fields = serde_json::from_slice(&json).map_err(not_json)?;
    let parse = |field: Option<&RawValue>| match field.map_or("null", RawValue::get) {
        text if text.len() > MAX_FIELD_BYTES => Err(malformed("the description of the push is too long")),
        text => serde_json::from_str::<Value>(text).map_err(not_json),
    };
    let (event, one_ref, repository) = (parse(fields.event)?, parse(fields.r#ref)?, parse(fields.repository)?);
    let header_is = |name, events: &[&str]| events.contains(&header(headers, name));
    let event_key = header(headers, "x-event-key");
    let one_ref = pick(&one_ref, &[""]);

    let (is_push, urls, refs) = match host {
        Host::GitHub | Host::Gitea => {
            // A pull request counts too: the generator then lists that repository's anew.
            let names = ["x-github-event", "x-gitea-event", "x-gogs-event"];
            let is_push = names.iter().any(|name| header_is(name, &["push", "pull_request"]));
            (is_push, pick(&repository, &["/html_url", "/clone_url", "/ssh_url"]), one_ref)
        }
        Host::GitLab => {
            let urls = pick(&parse(fields.project)?, &["/web_url", "/git_http_url", "/git_ssh_url"]);
            // A system hook names its kind in the body only.
            let is_push = event == "push"
                || event == "tag_push"
                || header_is("x-gitlab-event", &["Push Hook", "Tag Push Hook", "Merge Request Hook"]);
            (is_push, urls, one_ref)
        }
        Host::BitbucketCloud => {
            let full_name = |change: &Value| {
                let target = if change["new"].is_null() { &change["old"] } else { &change["new"] };
                let folder = if target["type"] == "branch" { "heads" } else { "tags" };
                format!("refs/{folder}/{}", target.str_at("/name"))
            };
            let refs = parse(fields.push)?.list_at("/changes").iter().map(full_name).collect();
            let actions = ["created", "updated", "fulfilled", "rejected"];
            let is_request = event_key.strip_prefix("pullrequest:").is_some_and(|action| actions.contains(&action));
            (event_key == "repo:push" || is_request, pick(&repository, &["/links/html/href"]), refs)
        }
        Host::BitbucketServer if event_key.starts_with("pr:") => {
            let actions = ["opened", "from_ref_updated", "modified", "merged", "declined", "deleted"];
            let request = parse(fields.pull_request)?;
            let target = &request["toRef"]["repository"];
            let mut urls = pick_from_each(target.list_at("/links/clone"), "/href");
            if urls.is_empty() {
                // Older servers send no links. The generator matches only the end of an address.
                urls.push(format!("/{}/{}", target.str_at("/project/key"), target.str_at("/slug")));
            }
            (actions.contains(&&event_key[3..]), urls, Vec::new())
        }
        Host::BitbucketServer => {
            let urls = pick_from_each(repository.list_at("/links/clone"), "/href");
            let refs = pick_from_each(parse(fields.changes)?.list_at(""), "/ref/id");
            (header_is("x-event-key", &["repo:refs_changed", "mirror:repo_synchronized"]), urls, refs)
        }
        Host::AzureDevOps => {
            let push = parse(fields.resource)?;
            let mut urls = pick(&push, &["/repository/remoteUrl", "/repository/sshUrl"]);
            urls.extend(urls.first().and_then(|url| azure_ssh_url(url)));
            let is_request = event.as_str().is_some_and(|event| event.starts_with("git.pullrequest."));
            (event == "git.push" || is_request, urls, pick_from_each(push.list_at("/refUpdates"), "/name"))
        }
    };
    if !is_push {
        return Ok(None);
    }
    let repository_urls = bounded(urls.iter().map(|url| without_login(url)));
    if repository_urls.is_empty() {
        return Err(malformed(format!("the push names no repository where {} puts it", host.name())));
    }
    let changed_folders = changed_folders(&parse(fields.commits).unwrap_or_default());
    Ok(Some(Pushed { repository_urls, refs: bounded(refs), received_at: 0, changed_folders }))
}

/// GitHub, Gitea and GitLab list each commit's files. Empty unless all can be passed on.
fn changed_folders(commits: &Value) -> Vec<String> {
    let lists = commits.list_at("").iter().flat_map(|it| ["/added", "/modified", "/removed"].map(|at| it.list_at(at)));
    let files = lists.flatten().filter_map(Value::as_str);
    let folders: BTreeSet<_> = files.map(|file| file.rsplit_once('/').map_or("", |(folder, _)| folder)).collect();
    let fit = folders.len() <= MAX_FOLDERS && folders.iter().all(|folder| folder.len() <= MAX_ITEM_LENGTH);
    if fit { folders.into_iter().map(String::from).collect() } else { Vec::new() }
}

/// By default GitHub sends a form whose one field holds the JSON.
fn json_of(body: &[u8]) -> Cow<'_, [u8]> {
    match body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten() {
        Some((_, json)) => json.into_owned().into_bytes().into(),
        None => body.into(),
    }
}

fn pick(value: &Value, pointers: &[&str]) -> Vec<String> {
    pointers.iter().map(|pointer| value.str_at(pointer).to_owned()).collect()
}

fn pick_from_each(values: &[Value], pointer: &str) -> Vec<String> {
    values.iter().map(|value| value.str_at(pointer).to_owned()).collect()
}

fn bounded(items: impl IntoIterator<Item = String>) -> Vec<String> {
    items.into_iter().filter(|item| (1..=MAX_ITEM_LENGTH).contains(&item.len())).take(MAX_ITEMS).collect()
}

fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

/// Azure's event gives only the HTTPS address, and the SSH one has another host and path.
fn azure_ssh_url(https: &str) -> Option<String> {
    let url = without_login(https);
    let (project, repository) = url.strip_prefix("https://dev.azure.com/")?.split_once("/_git/")?;
    Some(format!("git@ssh.dev.azure.com:v3/{project}/{repository}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn pushed(header: (&'static str, &str), body: &str) -> Option<Pushed> {
        let headers = HeaderMap::from_iter([(header.0.try_into().unwrap(), header.1.try_into().unwrap())]);
        read(Host::of(&headers).unwrap(), &headers, body.as_bytes()).unwrap()
    }

    #[test]
    fn an_azure_push_names_the_ssh_address_too_and_no_login() {
        let repository = json!({ "remoteUrl": "https://team:token@dev.azure.com/team/shop/_git/deploy" });
        let resource = json!({ "repository": repository, "refUpdates": [{ "name": "refs/heads/main" }] });
        let body = json!({ "eventType": "git.push", "resource": resource }).to_string();
        let pushed = pushed(("x-vss-activityid", "1"), &body).unwrap();
        let expected = ["https://dev.azure.com/team/shop/_git/deploy", "git@ssh.dev.azure.com:v3/team/shop/deploy"];
        assert_eq!(pushed.repository_urls, expected);
        assert_eq!(pushed.refs, ["refs/heads/main"]);
    }

    #[test]
    fn a_pull_request_of_bitbucket_or_azure_names_its_repository() {
        let urls = |header, body: Value| pushed(header, &body.to_string()).map(|pushed| pushed.repository_urls);
        let (url, expected) = ("https://git.test/shop", Some(vec!["https://git.test/shop".to_owned()]));
        let server =
            json!({ "pullRequest": { "toRef": { "repository": { "links": { "clone": [{ "href": url }] } } } } });
        assert_eq!(urls(("x-event-key", "pr:opened"), server.clone()), expected);
        assert_eq!(urls(("x-event-key", "pr:comment:added"), server), None);
        let azure =
            json!({ "eventType": "git.pullrequest.merged", "resource": { "repository": { "remoteUrl": url } } });
        assert_eq!(urls(("x-vss-activityid", "1"), azure), expected);
    }

    #[test]
    fn changed_folders_are_passed_on_all_or_not_at_all() {
        let folders = |commits: Value| {
            let body = json!({ "repository": { "html_url": "http://localhost/a" }, "commits": commits });
            pushed(("x-github-event", "push"), &body.to_string()).unwrap().changed_folders
        };
        let commits =
            json!([{ "added": ["a/b/c.yaml", "README"] }, { "modified": ["a/b/d.yaml"], "removed": ["e/f"] }]);
        assert_eq!(folders(commits), ["", "a/b", "e"]);
        let many: Vec<_> = (0..=MAX_FOLDERS).map(|index| format!("{index}/file")).collect();
        for commits in [json!([{ "added": many }]), json!([{ "message": "x".repeat(MAX_FIELD_BYTES) }]), json!(3)] {
            assert!(folders(commits).is_empty());
        }
    }

    #[test]
    fn a_form_is_read_like_its_json() {
        let json = r#"{"ref": "refs/tags/v1+a", "repository": {"ssh_url": "git@localhost:a/b.git"}}"#;
        let form = url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", json).finish();
        let from_form = pushed(("x-github-event", "push"), &form).unwrap();
        assert_eq!(from_form.refs, ["refs/tags/v1+a"]);
        assert_eq!(Some(from_form), pushed(("x-github-event", "push"), json));
    }

    #[test]
    fn a_gitlab_system_hook_is_a_push_only_if_its_body_says_so() {
        let body = |kind| json!({ "object_kind": kind, "project": { "web_url": "http://localhost/a" } }).to_string();
        assert!(pushed(("x-gitlab-event", "System Hook"), &body("tag_push")).is_some());
        assert!(pushed(("x-gitlab-event", "System Hook"), &body("merge_request")).is_none());
    }
}

//! What `targetRevision` can name, and what a commit can hold.

use super::*;

fn commit_to(case: &Case, branch: &str, value: &str) -> String {
    case.repo.commit_to(branch, [("a.json", file(config_map("a", value)))]).unwrap()
}

#[test]
fn every_form_of_revision_resolves() {
    let case = Case::new();
    let [first, second, third, head] = ["1", "2", "3", "4"].map(|value| commit_to(&case, "main", value));
    let [branch, pull] = [("feature/x", "5"), ("gone", "6")].map(|(branch, value)| commit_to(&case, branch, value));
    for arguments in [
        &["tag", "v1.2.0", &first][..],
        &["-c", "user.name=Test", "-c", "user.email=test@swell.test", "tag", "-m", "annotated", "v1.10.0", &second],
        &["tag", "v2.0.0-rc.1", &third],
        &["tag", "api/v1.0.1", &third],
        &["update-ref", "refs/pull/7/head", &pull],
        &["branch", "-D", "gone"],
    ] {
        case.repo.git(arguments).unwrap();
    }
    case.create_app(json!({}));
    for (revision, tag_prefix, commit, value) in [
        ("", "", &head, "4"),
        ("feature/x", "", &branch, "5"),
        ("v1.2.0", "", &first, "1"),
        ("refs/tags/v1.10.0", "", &second, "2"),
        ("1.x", "api/", &third, "3"),
        (">=1.0.0", "", &second, "2"),
        ("refs/pull/7/head", "", &pull, "6"),
        (&first, "", &first, "1"),
        (&third[..8], "", &third, "3"),
    ] {
        case.set_source(json!({ "targetRevision": revision, "tagPrefix": tag_prefix }));
        case.synced_at(commit);
        assert_eq!(case.get("ConfigMap", "a")["data"]["value"], value, "{revision}");
    }
    case.set_source(json!({ "targetRevision": "0".repeat(40) }));
    case.wait_error("no such commit");
}

#[test]
fn a_branch_that_is_forced_back_is_followed() {
    let case = Case::new();
    let first = commit_to(&case, "main", "1");
    commit_to(&case, "main", "2");
    case.create_app(json!({}));
    case.synced();
    case.repo.git(&["update-ref", "refs/heads/main", &first]).unwrap();
    case.refresh();
    case.wait_data("a", "value", "1");
}

#[test]
fn submodules_are_fetched_when_they_are_read() {
    let (case, library) = (Case::new(), Case::new());
    let pinned = commit_to(&library, "main", "pinned");
    commit_to(&library, "main", "later");
    let declarations = format!(
        "[submodule \"lib\"]\npath = app/lib\nurl = ../{}.git\n[submodule \"local\"]\npath = local\nurl = {}\n",
        library.name,
        library.repo.path().display()
    );
    let changes = [
        (".gitmodules", file(declarations)),
        ("app/lib", Change::Submodule(pinned.clone())),
        ("local", Change::Submodule(pinned)),
    ];
    case.repo.commit_to("main", changes).unwrap();
    case.create_with_source(json!({ "path": "app", "directory": { "recurse": true } }));
    case.wait_data("a", "value", "pinned");

    case.set_source(json!({ "path": "local" }));
    case.wait_error("is not a repository's URL");
}

#[test]
fn lfs_objects_are_read_where_the_secret_says_so() {
    swell_testbed::Tool::GIT_LFS.ensure().unwrap();
    let case = Case::new();
    let server = swell_testbed::GitServer::start(with_login(Tls::Off)).unwrap();
    let repository = server.create("large").unwrap();
    let changes = [
        (".gitattributes", file("*.json filter=lfs")),
        ("a.json", Change::LargeFile(config_map("a", "large").to_string().into_bytes())),
    ];
    repository.commit_to("main", changes).unwrap();
    let secret = json!({ "url": repository.url(), "username": USER, "password": PASSWORD });
    case.add_secret("repository", secret.clone());
    case.create_with_source(json!({ "repoURL": repository.url() }));
    case.wait_error("a.json: line");

    case.add_secret("repository", secret.with(json!({ "enableLfs": "true" })));
    case.wait_data("a", "value", "large");
}

#[test]
fn a_large_file_arrives_whole() {
    let case = Case::new();
    let padded = format!(
        "{}{}",
        "# padding padding padding\n".repeat(200_000),
        swell_manifest::yaml::write(&config_map("a", "end"))
    );
    case.commit([("empty.yaml", String::new()), ("large.yaml", padded)]);
    case.create_app(json!({}));
    case.wait_data("a", "value", "end");
}

#[test]
fn a_commit_is_described_on_request() {
    let case = Private::up().start();
    let commit = commit_to(&case, "main", "1");
    case.repo.git(&["tag", "v1", &commit]).unwrap();
    case.create_app(json!({ "spec": { "source": { "targetRevision": commit } } }));
    case.synced();

    let url = format!("{}/api/v1/applications/{}/revisions/{commit}/metadata", case.swell().url().unwrap(), case.name);
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = client.get(url).bearer_auth(case.swell().admin_token(&case.world.hub).unwrap());
    let answer: Value = swell_testbed::block_on(async move { request.send().await?.json().await }).unwrap();
    let described = swell_proto::Commit {
        author: answer.str_at("/author").into(),
        time: answer.str_at("/date").parse::<jiff::Timestamp>().unwrap().as_second(),
        message: answer.str_at("/message").into(),
        tags: serde_json::from_value(answer["tags"].clone()).unwrap(),
        ..Default::default()
    };
    let expected = case.repo.git(&["log", "--format=%an <%ae>|%at|%B", "main"]).unwrap();
    assert_eq!(format!("{}|{}|{}", described.author, described.time, described.message), expected.trim());
    assert_eq!(described.tags, ["v1"]);
}

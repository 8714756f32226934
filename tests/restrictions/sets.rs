//! What a Git generator may read.

use swell_testbed::{GitServer, ServerOptions, Tls};

use super::*;

fn folders(url: &str, path: &str) -> Value {
    json!({ "git": { "repoURL": url, "directories": [{ "path": path }] } })
}

/// Commits `apps/own`, and the submodule `vendor`, which holds `lent`.
fn commit_submodule(case: &Case, library: &Repository) {
    let pinned = library.commit([("lent/a.txt", "a")]).unwrap();
    let declaration = format!("[submodule \"vendor\"]\npath = vendor\nurl = {}\n", library.url());
    let files = [(".gitmodules", declaration), ("apps/own/a.txt", "a".into())];
    case.commit(files);
    case.repo.commit_to("main", [("vendor", Change::Submodule(pinned))]).unwrap();
}

#[test]
fn a_set_reads_only_its_projects_repositories() {
    let case = Private::up().start();
    let server =
        GitServer::start(ServerOptions { tls: Tls::Off, login: Some(("all".into(), "shared".into())) }).unwrap();
    let private = server.create("private").unwrap();
    commit_submodule(&case, &private);
    let login = json!({ "url": server.http.url(), "username": "all", "password": "shared" });
    case.apply_in_hub(typed_secret("repo-creds", "shared", login));
    case.project(json!({ "sourceRepos": [case.repo.url()] }));
    let in_project = json!({ "project": case.name });

    apply_set(&case, folders(private.url(), "*"), in_project.clone());
    wait_set_error(&case, &format!("{} is not permitted in project", private.url()));
    apply_set(&case, folders(case.repo.url(), "*/*"), in_project);
    wait_set_error(&case, "submodule vendor");
    assert_eq!((applications(&case).len(), private.count(GitRequest::Contact)), (0, 0));

    case.apply_in_hub(typed_secret("repository", "own", json!({ "url": private.url(), "project": case.name })));
    wait_applications(&case, &["lent", "own"]);
    case.project(json!({ "sourceRepos": [case.repo.url()], "signatureKeys": [{ "keyID": "4AEE18F83AFDEB23" }] }));
    wait_set_error(&case, "unsigned (key_id=)");
    assert_eq!(applications(&case), ["lent", "own"]);
}

#[test]
fn a_set_finds_hidden_folders_and_no_submodules_if_told_so() {
    let told = json!({
        "reposerver.include.hidden.directories": "true", "applicationsetcontroller.enable.git.submodule": "false",
    });
    let case = Private::up().object(parameters(told)).start();
    commit_submodule(&case, &case.sibling().repo);
    case.commit([(".apps/hidden/a.txt", "a")]);
    apply_set(&case, folders(case.repo.url(), "*/*"), json!({}));
    wait_applications(&case, &["hidden", "own"]);
}

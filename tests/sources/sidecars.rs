//! Plugins in sidecars, over Argo CD's socket protocol.

use swell_testbed::{GitServer, PluginDefinition, PluginSidecar, Scratch, ServerOptions, SshServer, Tls};

use crate::{api::User, world::*};

const PRINT: &str = r#"#!/bin/sh
echo "{apiVersion: v1, kind: ConfigMap, metadata: {name: made}, data: {value: '$*'}}"
"#;

fn start() -> (Case, Scratch) {
    let sockets = Scratch::new("sockets").unwrap();
    (Private::up().env("ARGOCD_PLUGINSOCKFILEPATH", sockets.path().display()).start(), sockets)
}

#[track_caller]
fn wait_made(case: &Case, value: &str) {
    case.wait("ConfigMap", "made", |made| made["data"]["value"] == value);
}

#[test]
fn a_sidecar_renders_what_it_claims_and_what_names_it() {
    let (case, sockets) = start();
    let finder = PluginDefinition { find: "ls marker", generate: "./print found $(cat link)", ..Default::default() };
    let found = PluginSidecar::start(sockets.path(), "finder-v1", finder.clone()).unwrap();
    let named = PluginDefinition { generate: "./print $ARGOCD_ENV_A $PARAM_B", ..Default::default() };
    let _named = PluginSidecar::start(sockets.path(), "named", named).unwrap();
    case.commit([("app/marker", ""), ("shared", "linked"), ("plain/a.json", &config_map("a", "plain").to_string())]);
    let special = [("app/print", Change::Executable(PRINT.into())), ("app/link", Change::Symlink("../shared".into()))];
    case.repo.commit_to("main", special).unwrap();
    case.create_app(json!({ "spec": { "source": { "path": "app" } } }));
    wait_made(&case, "found linked");
    assert_eq!(case.synced()["status"]["sourceType"], "Plugin");
    let plugins = User::admin(&case).get("/settings/plugins");
    assert_eq!(plugins["plugins"], json!([{ "name": "finder-v1" }, { "name": "named" }]));

    // Neither a new repo-watcher nor a silent sidecar makes plain files of the source, which would prune its objects.
    let made = case.get("ConfigMap", "made");
    drop(found);
    case.restart(ALL);
    case.hard_refresh();
    case.wait_condition("ComparisonError", "plugin finder-v1: its sidecar does not answer");
    let _found = PluginSidecar::start(sockets.path(), "finder-v1", finder).unwrap();
    case.synced();
    assert_eq!(case.get("ConfigMap", "made").uid(), made.uid());

    let source = |source: Value| case.patch_app(json!({ "spec": { "source": source } }));
    source(json!({ "plugin": { "name": "absent" } }));
    case.wait_condition("ComparisonError", "there is no plugin absent");
    let (env, parameters) = (json!([{ "name": "A", "value": "a" }]), json!([{ "name": "b", "string": "b" }]));
    source(json!({ "plugin": { "name": "named", "env": env, "parameters": parameters } }));
    wait_made(&case, "a b");
    source(json!({ "path": "plain", "plugin": null }));
    case.wait_exists("ConfigMap", "a");
}

#[test]
fn only_a_sidecar_that_asks_for_them_gets_the_repositorys_credentials() {
    let (case, sockets) = start();
    let generate = r#"GIT_TERMINAL_PROMPT=0 git ls-remote --heads "$ARGOCD_APP_SOURCE_REPO_URL" >refs; sh print $ARGOCD_ENV_VIA $(cut -f2 refs)"#;
    let _sidecars = [("trusted", true), ("other", false)].map(|(name, provide_git_creds)| {
        PluginSidecar::start(sockets.path(), name, PluginDefinition { find: "", generate, provide_git_creds }).unwrap()
    });
    let login = Some(("reader".into(), "the password".into()));
    let (http, ssh) = (GitServer::start(ServerOptions { tls: Tls::Off, login }).unwrap(), SshServer::start().unwrap());
    let private = http.create("private").unwrap();
    private.commit([("print", PRINT)]).unwrap();
    let over_http = json!({ "url": private.url(), "username": "reader", "password": "the password" });
    case.apply_in_hub(typed_secret("repository", "http", over_http));
    let over_ssh = json!({ "url": ssh.url(&private), "sshPrivateKey": ssh.client_key });
    case.apply_in_hub(typed_secret("repository", "ssh", over_ssh));
    let hosts = json!({ "data": { "ssh_known_hosts": ssh.known_hosts } });
    case.apply_in_hub(object("v1", "ConfigMap", "argocd-ssh-known-hosts-cm", hosts));
    let source = |url: &str, name: &str, via: &str| {
        let plugin = json!({ "name": name, "env": [{ "name": "VIA", "value": via }] });
        json!({ "spec": { "source": { "repoURL": url, "plugin": plugin } } })
    };

    case.create_app(source(private.url(), "trusted", "http"));
    wait_made(&case, "http refs/heads/main");
    case.patch_app(source(&ssh.url(&private), "trusted", "ssh"));
    wait_made(&case, "ssh refs/heads/main");
    case.patch_app(source(private.url(), "other", "http"));
    case.wait_condition("ComparisonError", "could not read Username");
}

//! A project that requires signatures, with the real `gpg`.

use swell_testbed::Signer;

use crate::world::*;

fn set_keys(case: &Case, signers: &[&Signer]) {
    let keys: Value = signers.iter().map(|signer| (signer.key_id.clone(), signer.public_key.clone())).collect();
    case.apply_in_hub(object("v1", "ConfigMap", "argocd-gpg-keys-cm", json!({ "data": keys })));
}

fn require(case: &Case, mode: &str, signers: &[&Signer]) -> Value {
    let keys: Vec<_> = signers.iter().map(|signer| &signer.key_id).collect();
    let policy = json!({ "repos": [{ "url": case.repo.url() }], "gpg": { "mode": mode, "keys": keys } });
    case.project(json!({ "sourceIntegrity": { "git": { "policies": [policy] } } }))
}

fn commit_signed(case: &Case, signer: &Signer, value: &str, message: &str) -> String {
    case.commit_objects([config_map("settings", value)]);
    signer.sign_head(&case.repo, message).unwrap()
}

#[track_caller]
fn wait_refusal(case: &Case, text: &str) -> String {
    case.wait_condition("ComparisonError", text)
}

#[track_caller]
fn wait_accepted(case: &Case, value: &str) {
    case.wait_app("no error", |app| condition(app, "ComparisonError").is_none() && sync(app) == "Synced");
    case.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == value);
}

#[test]
fn only_what_an_allowed_key_has_signed_is_deployed() {
    let case = Private::up().start();
    let [ada, bob] = ["ada", "bob"].map(|name| Signer::new(name).unwrap());
    let first = commit_signed(&case, &ada, "one", "first");
    case.create_app(case.project(json!({ "signatureKeys": [{ "keyID": ada.key_id }] })));
    wait_refusal(&case, &format!("signed with key not in keyring (key_id={})", ada.key_id));
    case.wait_app("a comparison", |app| (sync(app), health(app)) == ("OutOfSync", "Missing"));
    assert!(!case.exists("ConfigMap", "settings"));
    set_keys(&case, &[&ada, &bob]);
    wait_accepted(&case, "one");
    case.synced();

    // This commit changes no manifest, so its render comes from the cache. Nothing heals with it, and no request syncs it.
    let unsigned = case.commit([("README.md", "unsigned")]);
    case.refresh();
    wait_refusal(&case, &format!("GIT/GPG: Failed verifying revision {unsigned} by "));
    case.patch("ConfigMap", "settings", json!({ "data": { "value": "by hand" } }));
    case.wait_sync("OutOfSync");
    for request in [json!({}), json!({ "revision": unsigned })] {
        let app = case.run_sync(request);
        assert!(phase(&app) == "Error" && message(&app).contains("unsigned (key_id=)"), "{app}");
    }
    let app = case.run_sync(json!({ "manifests": [config_map("settings", "local").to_string()] }));
    assert!(message(&app).contains("Cannot use local manifests when source integrity is enforced"), "{app}");
    assert_eq!(case.value("settings"), "by hand");
    assert_eq!(phase(&case.run_sync(json!({ "revision": first }))), "Succeeded");
    assert_eq!(case.value("settings"), "one");

    commit_signed(&case, &bob, "two", "second");
    case.refresh();
    wait_refusal(&case, &format!("signed with unallowed key (key_id={})", bob.key_id));
    assert_eq!(case.value("settings"), "one");
    require(&case, "head", &[&bob]);
    wait_accepted(&case, "two");

    // Taking the key away stops a sync that is under way.
    case.commit_objects([deployment("database", "hold"), config_map("settings", "three").wave(1)]);
    bob.sign_head(&case.repo, "third").unwrap();
    case.refresh();
    case.wait_held("database");
    set_keys(&case, &[&ada]);
    let app = case.wait_app("the sync to end", |app| phase(app) == "Failed");
    assert!(message(&app).contains("signed with key not in keyring"), "{app}");
    assert_eq!(case.value("settings"), "two");
}

#[test]
fn a_tag_stands_for_its_commit_and_strict_mode_goes_back_to_a_seal() {
    let case = Private::up().start();
    let [ada, bob] = ["ada", "bob"].map(|name| Signer::new(name).unwrap());
    set_keys(&case, &[&ada, &bob]);
    let follow = |revision: &str| case.patch_app(json!({ "spec": { "source": { "targetRevision": revision } } }));
    let tagged = case.commit_objects([config_map("settings", "one")]);
    ada.tag(&case.repo, "v1.0.0").unwrap();
    case.create_app(
        require(&case, "head", &[&ada]).with(json!({ "spec": { "source": { "targetRevision": "v1.*" } } })),
    );
    wait_accepted(&case, "one");

    commit_signed(&case, &ada, "two", "second");
    case.repo.git(&["tag", "-m", "unsigned", "v1.1.0", "main"]).unwrap();
    case.refresh();
    wait_refusal(&case, "Failed verifying revision v1.1.0 by ");
    follow("main");
    wait_accepted(&case, "two");
    case.synced();
    // A rollback names the commit, for which the tag still vouches.
    case.patch_app(manual());
    assert_eq!(phase(&case.run_sync(json!({ "revision": tagged }))), "Succeeded");
    assert_eq!(case.value("settings"), "one");

    case.patch_app(policy(json!({ "automated": { "selfHeal": true } })));
    require(&case, "strict", &[&ada]);
    wait_refusal(&case, &format!("Failed verifying revision {tagged} by "));
    let foreign_seal = commit_signed(&case, &bob, "three", "Seal\n\nArgocd-gpg-seal: not his to give");
    commit_signed(&case, &ada, "four", "fourth");
    case.refresh();
    assert!(wait_refusal(&case, &foreign_seal).contains(&tagged));
    commit_signed(&case, &ada, "five", "Seal\n\nArgocd-gpg-seal: reviewed");
    commit_signed(&case, &ada, "six", "sixth");
    case.refresh();
    wait_accepted(&case, "six");
}

#[test]
fn every_git_source_is_checked_and_an_unsigned_commit_runs_no_plugin() {
    let marks = swell_testbed::Scratch::new("marks").unwrap();
    let spec = json!({ "generate": { "command": ["touch", marks.join("ran")] } });
    let plugin = json!({ "kind": "ConfigManagementPlugin", "metadata": { "name": "marks" }, "spec": spec });
    let case = Private::up().settings(json!({ "swell.plugin.marks": plugin.to_string() })).start();
    let (ada, values) = (Signer::new("ada").unwrap(), case.sibling());
    set_keys(&case, &[&ada]);
    commit_signed(&case, &ada, "one", "first");
    values.commit([("values.yaml", "a: 1")]);
    let sources = json!([
        { "repoURL": case.repo.url(), "path": ".", "plugin": { "name": "marks" } },
        { "repoURL": values.repo.url(), "ref": "values", "name": "values" },
    ]);
    case.project(json!({ "signatureKeys": [{ "keyID": ada.key_id }] }));
    case.create_app(json!({ "spec": { "project": case.name, "source": null, "sources": sources } }));
    assert_eq!(wait_refusal(&case, "GIT/GPG: source values: Failed verifying revision").lines().count(), 1);
    assert!(!marks.join("ran").exists());
    ada.sign_head(&values.repo, "signed").unwrap();
    case.refresh();
    case.until("the plugin to run", || marks.join("ran").exists());
}

//! Who can read an inputs Secret, and what it costs.

use swell_api::inputs::{KEY, URL};

use super::*;

fn files(value: &str) -> Value {
    json!({ "files": { "settings.yaml": config_map("settings", value).to_string() } })
}

#[test]
fn inputs_are_awaited_verified_and_given_only_to_their_own_application() {
    let parameters = json!({ "data": { "application.namespaces": "inputs-are-awaited*" } });
    let case = Private::up().object(object("v1", "ConfigMap", "argocd-cmd-params-cm", parameters)).start();
    let source = |revision: &str| json!({ "repoURL": URL, "targetRevision": revision, "path": "." });
    let (secret, revision) = inputs_secret(&case.name, &files("one"));
    case.create_app(only_source(source(&revision)));
    wait_error(&case, &format!("the Secret {}: it does not exist yet", secret.name()));

    let (forged, _) = inputs_secret(&case.name, &files("forged"));
    case.apply_in_hub(secret.clone().with(json!({ "data": { KEY: forged["data"][KEY] } })));
    case.refresh();
    wait_error(&case, "does not have the digest");
    case.apply_in_hub(secret);
    case.refresh();
    wait_value(&case, "settings", "one");
    assert_eq!(case.synced()["status"]["sync"]["revisions"], json!([revision]));

    // The digest is no secret, and what it names is cached by now.
    let neighbour = case.sibling();
    neighbour.create_app(only_source(source(&revision)));
    wait_error(&neighbour, &format!("the Secret inputs.{}.", neighbour.name));
    neighbour.patch_app(only_source(source(&revision[..16])));
    wait_error(&neighbour, "must be 64 hexadecimal digits");

    let everything = json!({ "server": "*", "namespace": "*" });
    let open = json!({ "sourceNamespaces": ["*"], "sourceRepos": ["*"], "destinations": [everything] });
    case.apply_in_hub(object("argoproj.io/v1alpha1", "AppProject", "open", json!({ "spec": open })));
    let namesake = case.app_manifest(only_source(source(&revision))).with(json!({ "spec": { "project": "open" } }));
    case.apply(namesake.in_namespace(&case.name));
    case.wait("Application", &case.name, |app| {
        condition(app, "ComparisonError").is_some_and(|error| error.contains("only an Application in the hub's"))
    });

    let next = case.write_inputs(files("two"));
    case.patch_app(json!({ "spec": { "sources": [next, source(&revision)] } }));
    wait_error(&case, "must be the only source");
    case.patch_app(only_source(next));
    wait_value(&case, "settings", "two");
}

//! Rendered files have the bytes of a checkout.

use base64::{Engine, prelude::BASE64_STANDARD};
use swell_testbed::Scratch;

use super::*;

const SCRIPT: &str = "# $Id$\necho one\n";

#[test]
fn files_are_converted_as_a_checkout_converts_them() {
    let case = Case::new();
    let names = ["run.ps1", "plain.sh", "stamped.sh", "wide.txt", "kept/other.ps1", "deep er/by-path.sh", "macro.bat"];
    let generator = json!({ "name": "scripts", "files": names, "options": { "disableNameSuffixHash": true } });
    let rules = "[attr]windows text eol=crlf\n*.ps1 text eol=crlf\n/app/deep*/*.sh eol=crlf\n*.bat windows\n";
    case.commit(names.map(|name| (format!("app/{name}"), SCRIPT)));
    case.commit([
        (".gitattributes", rules.to_owned()),
        ("app/.gitattributes", "stamped.sh ident\nwide.txt working-tree-encoding=UTF-16\n".to_owned()),
        ("app/kept/.gitattributes", "*.ps1 -text\n".to_owned()),
        ("app/kustomization.yaml", json!({ "configMapGenerator": [generator] }).to_string()),
    ]);
    let assert_like_checkout = || {
        case.synced();
        let (checkout, scripts) = (Scratch::new("checkout").unwrap(), case.get("ConfigMap", "scripts"));
        let folder = format!("--work-tree={}", checkout.path().display());
        case.repo.git(&[&folder, "checkout", "--force", "main", "--", "."]).unwrap();
        for name in names {
            let key = name.rsplit('/').next().unwrap();
            let binary = scripts["binaryData"][key].as_str().map(|text| BASE64_STANDARD.decode(text).unwrap());
            let deployed = binary.unwrap_or_else(|| scripts["data"][key].as_str().unwrap().into());
            assert_eq!(deployed, std::fs::read(checkout.join(format!("app/{name}"))).unwrap(), "{name}");
        }
        scripts["data"]["run.ps1"].clone()
    };
    case.create_with_source(json!({ "path": "app" }));
    assert_eq!(assert_like_checkout(), "# $Id$\r\necho one\r\n");

    // A change to the rules alone, outside the source's folder, is rendered too.
    case.commit([(".gitattributes", "* text=auto eol=lf\n")]);
    case.refresh();
    assert_eq!(assert_like_checkout(), SCRIPT);
}

#[test]
fn fluxs_objects_get_the_bytes_that_flux_would_deploy() {
    let case = add_ons();
    let generator = json!({ "name": "scripts", "files": ["run.ps1"], "options": { "disableNameSuffixHash": true } });
    case.commit([
        ("app/.gitattributes", "*.ps1 text eol=crlf\n".to_owned()),
        ("app/run.ps1", SCRIPT.to_owned()),
        ("app/kustomization.yaml", json!({ "configMapGenerator": [generator] }).to_string()),
    ]);
    case.apply(crate::flux::git_source(&case, "1h"));
    let source = json!({ "kind": "GitRepository", "name": "git" });
    let spec = json!({ "sourceRef": source, "path": "./app", "prune": true, "targetNamespace": case.name });
    case.apply(crate::flux::flux_object("Kustomization", "app", spec));
    assert_eq!(case.wait_exists("ConfigMap", "scripts")["data"]["run.ps1"], SCRIPT);
}

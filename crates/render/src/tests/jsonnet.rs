use super::*;
use crate::recipe::{File, Tool};

/// Evaluates in this process what a render would evaluate in a child.
fn evaluate(site: &Site, jsonnet: Value) -> std::result::Result<Value, String> {
    let step = site.plan(&Site::application(&json!({ "path": "app", "directory": { "jsonnet": jsonnet } }))).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (path, file) in &step.recipe.files {
        let File::Plain(id) = file else { panic!("{path} is not a plain file") };
        std::fs::create_dir_all(folder.path().join(path).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(path), step.contents[id].read().unwrap()).unwrap();
    }
    let Tool::Directory { manifests, jsonnet } = &step.recipe.tool else { panic!("not a directory") };
    crate::jsonnet::evaluate(folder.path(), &manifests[0], jsonnet, 100)
        .map(|json| serde_json::from_str(&json).unwrap())
}

#[test]
fn imports_variables_and_arguments_are_given() {
    let main = "// we import\nlocal lib = import /* a */ 'lib/main.libsonnet';
        function(count, name='none') [lib, count + 1, name, std.extVar('app'), std.extVar('code'), importstr \"../motd\"]";
    let site = Site::new(&[
        ("app/main.jsonnet", main),
        ("app/extra.libsonnet", "'extra'"),
        ("vendor/lib", "->host/lib"),
        ("vendor/host/lib/main.libsonnet", "import 'inner.libsonnet'"),
        ("vendor/host/lib/inner.libsonnet", "'inner'"),
        ("motd", "hi"),
    ]);
    let options = json!({
        "libs": ["vendor"],
        "tlas": [{ "name": "count", "value": "2", "code": true }, { "name": "name", "value": "2" }],
        "extVars": [{ "name": "app", "value": "$ARGOCD_APP_NAME" }, { "name": "code", "value": "import 'extra.libsonnet'", "code": true }],
    });
    assert_eq!(evaluate(&site, options), Ok(json!(["inner", 3, "2", "team_shop", "extra", "hi"])));
}

#[test]
fn errors_have_their_file_and_line() {
    for (code, expected) in [
        ("{\n a: import 'lib.libsonnet' }", "app/lib.libsonnet: line 2: no host"),
        ("{\n\n a: }", "app/main.jsonnet: line 3: syntax error"),
        ("\nb", "app/main.jsonnet: line 2: unknown variable b"),
        ("std.extVar('x')", "jsonnet.extVars has no x"),
        ("local f(x) = 1 + f(x); f(1)", "stack overflow"),
        ("importstr '/etc/hostname'", "cannot import /etc/hostname"),
        ("importstr '../../../../../../etc/hostname'", "cannot import ../../../../../../etc/hostname"),
    ] {
        let site = Site::new(&[("app/main.jsonnet", code), ("app/lib.libsonnet", "\nerror 'no host'")]);
        let error = evaluate(&site, json!({})).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn too_many_objects_are_refused_before_any_is_evaluated() {
    let many = "[error 'evaluated' for i in std.range(0, 100)]";
    for text in [many.to_owned(), format!("function() {many}"), format!("{{kind: 'List', items: {many}}}")] {
        let error = evaluate(&Site::new(&[("app/a.jsonnet", &text)]), json!({})).unwrap_err();
        assert!(error.starts_with("app/a.jsonnet: the manifests have more than the limit of 100 objects"), "{error}");
    }
}

//! No error shows a value that a tool was given.

use super::*;

#[track_caller]
fn assert_hidden(site: &Site, source: Value, expected: &str) {
    let error = site.fails(source, expected);
    let is_shown = ["hunter2", "aHVudGVyMg", "711"].iter().any(|secret| error.message.contains(secret));
    assert!(!is_shown && error.message.contains("***"), "{error}");
}

#[test]
fn no_value_of_a_value_file_appears_in_an_error_whatever_its_key() {
    let schema = r#"{"properties": {"dsn": {"pattern": "^[0-9]+$"}, "pin": {"maximum": 5}}}"#;
    let chart = |values: &str| {
        let template = r#"{{ with .Values.word }}{{ fail (printf "bad word %q, %s" . (b64enc .)) }}{{ end }}"#;
        Site::new(&[("Chart.yaml", CHART), ("values.schema.json", schema), ("templates/a.yaml", template)])
            .with(URL, &[("prod.yaml", values)])
    };
    let from_file = json!({ "helm": { "valueFiles": ["prod.yaml"] } });
    for (values, expected) in [
        ("dsn: postgres://u:hunter2@db", "at '/dsn'"),
        (r#"dsn: "it's\thunter2\n""#, "does not match pattern"),
        ("pin: 4711", "want 5"),
        ("word: hunter2", "web/templates/a.yaml"),
        ("word: 'say \"hunter2\"'", "bad word"),
        ("word: *hunter2", "prod.yaml"),
    ] {
        assert_hidden(&chart(values), from_file.clone(), expected);
    }
    for helm in [
        json!({ "values": "word: hunter2" }),
        json!({ "valuesObject": { "word": "hunter2" } }),
        json!({ "parameters": [{ "name": "word", "value": "a,hunter2" }] }),
        json!({ "fileParameters": [{ "name": "word", "path": "prod.yaml" }] }),
    ] {
        assert_hidden(&chart("hunter2"), json!({ "helm": helm }), "bad word");
    }
    let own_values = chart("").with(URL, &[("values.yaml", "word: hunter2\nname: web")]);
    assert_hidden(&own_values, json!({}), "web/templates/a.yaml");
}

#[test]
fn a_failing_plugin_shows_neither_its_parameters_nor_the_secrets_that_it_printed() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {pin: aHVudGVyMg==}}";
    for (script, value) in [
        ("echo cannot use $ARGOCD_ENV_WORD >&2".to_owned(), "hunter2"),
        (format!("echo '{secret}'; echo cannot use hunter2 >&2"), ""),
        ("echo cannot use VAULT_TOKEN=hunter2 >&2".to_owned(), ""),
    ] {
        let generate = json!({ "command": ["sh", "-c", format!("{script}; exit 1")] });
        let plugin = json!({ "kind": "ConfigManagementPlugin", "metadata": { "name": "own" }, "spec": { "generate": generate } });
        let site = Site::new(&[("file", "")]).setting("swell.plugin.own", &plugin.to_string());
        let source = json!({ "plugin": { "name": "own", "env": [{ "name": "WORD", "value": value }] } });
        assert_hidden(&site, source, "cannot use");
    }
}

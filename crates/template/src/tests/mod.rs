//! Each line of `same.txt` must give what `helm template` gives; each of `refused.txt` must fail in both.

use std::{fs, process::Command, time::Duration};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use swell_manifest::yaml;
use swell_tools::Tool;

use crate::{Engine, Error};

fn data() -> Value {
    json!({
        "name": "web", "count": 3, "ratio": 0.5, "empty": "", "null": null, "items": ["a", "b", "c"],
        "nested": {"a": {"b": "deep"}}, "labels": {"env": "prod", "app.kubernetes.io/name": "shop"},
        "people": [{"name": "ann", "tags": ["x"]}, {"name": "bo", "admin": true}],
    })
}

fn render(option: &str, text: &str) -> Result<String, Error> {
    Engine::default().option(option).unwrap().parse(text)?.render(&data())
}

/// Base64 keeps Helm from tidying the output.
fn helm(cases: &[&str]) -> Option<Vec<String>> {
    let chart = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(chart.path().join(name), text).unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    write("Chart.yaml", "{apiVersion: v2, name: cases, version: 1.0.0}");
    write("data.json", &data().to_string());
    let mut page = String::from("kind: Results\nresults:\n");
    for (index, case) in cases.iter().enumerate() {
        write(&format!("templates/_{index}.tpl"), case);
        page += &format!(
            "- '{{{{ include \"cases/templates/_{index}.tpl\" (.Files.Get \"data.json\" | fromJson) | b64enc }}}}'\n"
        );
    }
    write("templates/results.yaml", &page);
    let mut helm = Command::new(Tool::HELM.ensure().unwrap());
    let output = helm.arg("template").arg(chart.path()).env("TZ", "UTC").output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    let page = output.status.success().then(|| yaml::read_one(&output.stdout).unwrap())?;
    let decode = |result: &Value| String::from_utf8(STANDARD.decode(result.as_str().unwrap()).unwrap()).unwrap();
    Some(page["results"].as_array().unwrap().iter().map(decode).collect())
}

#[test]
fn output_equals_helms() {
    let mut cases: Vec<_> = include_str!("same.txt").lines().collect();
    cases.push("{{ define \"down\" }}{{ . }}{{ if . }}{{ template \"down\" (sub . 1) }}{{ end }}{{ end -}}\n {{ template \"down\" 3 }}");
    cases.push("{{ block \"b\" .name }}<{{ . }}{{ $ }}>{{ end }}{{ list 1\n  2 | len\n}}");
    let expected = helm(&cases).expect("Helm refused a case");
    assert_eq!(expected.len(), cases.len());
    let mut differences = String::new();
    for (case, expected) in cases.iter().zip(expected) {
        let ours = render("missingkey=zero", case);
        if ours.as_ref() != Ok(&expected) {
            differences += &format!("{case}\n  helm: Ok({expected:?})\n  ours: {ours:?}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn what_helm_refuses_is_refused() {
    assert_eq!(helm(&["{{ .name }}"]), Some(vec!["web".into()]));
    for case in include_str!("refused.txt").lines() {
        assert!(render("missingkey=zero", case).is_err(), "{case} was accepted");
        assert_eq!(helm(&[case]), None, "Helm accepts {case}");
    }
}

#[test]
fn every_function_that_helm_has_is_compared() {
    let words: Vec<_> = include_str!("same.txt").split(|c: char| !c.is_alphanumeric()).collect();
    let is_other_spelling = |name: &str| name.starts_with("os") || name.contains('_') || name == "trimall";
    let mut untested: Vec<_> =
        crate::functions::names().filter(|name| !words.contains(name) && !is_other_spelling(name)).collect();
    untested.sort();
    assert_eq!(untested, ["normalize", "slugify"]);
}

#[test]
fn argos_own_functions() {
    let text = r#"{{ normalize "-My_App.v1/é" }} {{ slugify "feat/Add a.b" }} {{ slugify 9 "one two three" }} {{ slugify 9 false "one two three" }}"#;
    assert_eq!(render("missingkey=error", text).unwrap(), "my-app.v1 feat-add-a-b one-two one-two-t");
}

#[test]
fn errors_carry_their_position() {
    for (text, expected) in [
        ("é\n  é {{ .nested.A }}", "line 2, column 8: map has no entry for key \"A\": did you mean a?"),
        (
            "{{ .name | uper }}",
            "line 1, column 12: function \"uper\" not defined: did you mean upper, or the field .uper?",
        ),
        ("\n\n{{ range .items }}", "line 3, column 4: this range has no {{end}}"),
        ("{{ 1 | add 1 | upper }}", "line 1, column 16: error calling upper: argument 1 must be a string, got int"),
        ("{{ env \"HOME\" }}", "line 1, column 4: function \"env\" is not supported"),
    ] {
        assert_eq!(render("missingkey=error", text).unwrap_err().to_string(), expected);
    }
}

#[test]
fn missing_keys_follow_the_option_and_the_maps_type() {
    assert_eq!(render("missingkey=default", "{{ .a.b.c }}").unwrap(), "<no value>");
    let template = Engine::default().string_maps(&["labels"]).parse(r#"[{{ index .labels "x" }}]"#).unwrap();
    assert_eq!(template.render(&data()).unwrap(), "[]");
}

#[test]
fn callers_add_functions_and_changes_last_for_one_render() {
    let engine = Engine::default().function("twice", |arguments| Ok(json!([arguments[0], arguments[0]])));
    let template = engine.parse(r#"{{ .name }}{{ $_ := set . "name" "x" }}{{ twice .name }}"#).unwrap();
    for _ in 0..2 {
        assert_eq!(template.render(&data()).unwrap(), "web[x x]");
    }
}

#[test]
fn runaway_templates_are_stopped() {
    let parentheses = format!("{{{{ {}1 }}}}", "(".repeat(100_000));
    for (text, expected) in [
        (r#"{{ range 99999 }}{{ repeat 9999 "x" }}{{ end }}"#, "larger than 8 MiB"),
        (r#"{{ repeat 999999999999 "x" }}"#, "larger than 8 MiB"),
        ("{{ until 999999999999 }}", "larger than 8 MiB"),
        ("{{ $x := 1 }}{{ range 99 }}{{ $x = list $x $x }}{{ end }}", "larger than 8 MiB"),
        (r#"{{ $d := dict }}{{ set $d "self" $d }}"#, "holds itself"),
        (
            r#"{{ $d := dict }}{{ $e := $d }}{{ range 50000 }}{{ $e = get (set $e "k" dict) "k" }}{{ end }}{{ $d }}"#,
            "levels deep",
        ),
        (r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#, "levels deep"),
        (&parentheses, "levels deep"),
        (r#"{{ $d := dict }}{{ range 99 }}{{ $_ := set $d (print .) (repeat 8000000 "x") }}{{ end }}"#, "together"),
        (r#"{{ $d := dict }}{{ range 99 }}{{ $_ := set $d (repeat (add 4000000 .) "x") 1 }}{{ end }}"#, "together"),
        (&r#"{{ $v := repeat 8000000 "x" }}"#.repeat(99), "together"),
    ] {
        let engine = Engine::default().timeout(Duration::from_secs(300));
        let error = engine.parse(text).and_then(|template| template.render(&data())).unwrap_err();
        assert!(error.message.contains(expected), "{error}");
    }
    let endless = Engine::default().timeout(Duration::from_millis(20)).parse("{{ range 999999999999 }}{{ end }}");
    assert!(endless.unwrap().render(&data()).unwrap_err().is_timeout);
}

#[test]
fn values_that_a_template_has_let_go_count_against_no_limit() {
    let text = r#"{{ $v := "" }}{{ range 200 }}{{ $v = repeat 1000000 "x" }}{{ end }}{{ len $v }}"#;
    assert_eq!(Engine::default().parse(text).unwrap().render(&data()).unwrap(), "1000000");
}

#[test]
fn a_template_that_is_cut_short_never_panics() {
    for case in include_str!("same.txt").lines() {
        for (end, _) in case.char_indices() {
            if let Err(error) = Engine::default().parse(&format!("{} }}}}", &case[..end])) {
                assert!(error.line == 1 && error.column <= end + 4, "{error}");
            }
        }
    }
}

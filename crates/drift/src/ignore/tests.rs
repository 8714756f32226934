use serde_json::{Value, json};
use swell_manifest::yaml;

use super::*;

fn value(text: &str) -> Value {
    yaml::read_one(text.as_bytes()).unwrap()
}

fn key() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", "prod", "web")
}

fn compile(form: &str, entries: &[&str]) -> (Rules, Vec<String>) {
    Rules::compile(vec![serde_json::from_value(json!({"group": "*", "kind": "*", form: entries})).unwrap()])
}

#[track_caller]
fn rules(form: &str, entries: &[&str]) -> Rules {
    let (rules, problems) = compile(form, entries);
    assert_eq!(problems, [""; 0]);
    rules
}

fn pointers(entries: &[&str]) -> Rules {
    rules("jsonPointers", entries)
}

#[track_caller]
fn jq(expression: &str) -> Rules {
    rules("jqPathExpressions", &[expression])
}

#[track_caller]
fn strip(rules: &Rules, mut live: Value, mut predicted: Value) -> (Value, Value) {
    rules.strip(&key(), &mut live, &mut predicted).unwrap();
    (live, predicted)
}

#[track_caller]
fn check_kept(rules: &Rules, desired: &str, live: &str, expected: &str) {
    let mut desired = value(desired);
    rules.keep_live(&key(), &mut desired, &value(live)).unwrap();
    assert_eq!(desired, value(expected));
}

#[test]
fn group_and_kind_are_globs_and_no_group_is_the_core_group() {
    let applies = |rule: &str| Rules::compile(vec![serde_json::from_value(value(rule)).unwrap()]).0.applies_to(&key());
    assert!(applies("{group: apps, kind: Deployment, name: web, namespace: prod}"));
    assert!(applies("{group: 'a*', kind: '*'}"));
    assert!(!applies("{kind: Deployment}"));
    assert!(!applies("{group: apps, kind: Deployment, name: 'w*'}"));
    assert!(!applies("{group: apps, kind: Deployment, namespace: test}"));
}

#[test]
fn pointers_remove_what_exists_and_nothing_else() {
    let object = value("{a: {x/y: 1, z: 2}, list: [0, 1, 2]}");
    let rules = pointers(&["/a/x~1y", "/list/0", "/list/1", "/list/9", "/absent/b", "/a/z/deeper"]);
    let expected = value("{a: {z: 2}, list: [2]}");
    assert_eq!(strip(&rules, object.clone(), object), (expected.clone(), expected));
}

#[test]
fn a_map_that_held_only_ignored_fields_is_no_difference() {
    let rules = pointers(&["/items/0/meta/notes/stamp"]);
    let bare = value("{items: [{}]}");
    let (live, predicted) = strip(&rules, value("{items: [{meta: {notes: {stamp: 1}}}]}"), bare.clone());
    assert_eq!(live, predicted);
    let (live, predicted) = strip(&rules, value("{items: [{meta: {notes: {stamp: 1}, other: {}}}]}"), bare);
    assert_ne!(live, predicted);
}

#[test]
fn jq_removes_what_jq_would() {
    let object = "{l: [a, b, c], m: {a.b/c: 1, d: 2}, pods: [{name: p}, {name: q, env: [{name: X}, {name: Z}]}]}";
    for (expression, field, expected) in [
        (".l[0, 1]", "l", "[c]"),
        (".l[-1]", "l", "[a, b]"),
        (".l[1:]", "l", "[a]"),
        (".l[1:][0]", "l", "[a, c]"),
        (".l[9], .absent.deeper, .l[0]", "l", "[b, c]"),
        (r#".l[] | select(IN("a", "c"))"#, "l", "[b]"),
        (r#".l[] | select(test("^[AB]"; "i"))"#, "l", "[c]"),
        (r#".m."a.b/c""#, "m", "{d: 2}"),
        (r#".m | .[keys[] | select(startswith("a."))]"#, "m", "{d: 2}"),
        (r#".m | .[to_entries | map(select(.value > 1).key) | join("")]"#, "m", "{a.b/c: 1}"),
        (r#".. | objects | select(has("d")) | .d"#, "m", "{a.b/c: 1}"),
        (r#".pods[].env[] | select(.name == "X")"#, "pods", "[{name: p}, {name: q, env: [{name: Z}]}]"),
        (r#".pods[]? | select(.env // [] | any(.name | contains("Z"))) # the last"#, "pods", "[{name: p}]"),
    ] {
        let mut wanted = value(object);
        wanted[field] = value(expected);
        assert_eq!(strip(&jq(expression), value(object), value(object)), (wanted.clone(), wanted), "{expression}");
    }
}

#[test]
fn what_cannot_work_is_reported_and_spoils_nothing_else() {
    let deep = format!("{}.a", "(".repeat(8000));
    for (expression, problem) in [
        (".a[", "is not valid jq"),
        (deep.as_str(), "is not valid jq"),
        (".[env.HOME]", "uses env"),
        (".[$ENV.HOME]", "uses $ENV"),
        (".a | debug", "uses debug"),
        (".[input]", "uses input"),
        (r#".["x" * 1e12]"#, "uses multiplication"),
        (r#"include "x"; .a"#, "is not valid jq"),
    ] {
        let (rules, problems) = compile("jqPathExpressions", &[expression, ".b"]);
        assert!(matches!(&problems[..], [only] if only.contains(problem)), "{problems:?}");
        assert_eq!(strip(&rules, json!({"b": 1}), json!({"b": 2})), (json!({}), json!({})));
    }
    assert!(compile("jsonPointers", &["spec.replicas"]).1[0].contains("must start with a slash"));
    assert!(Rules::compile(vec![Rule::default()]).1[0].contains("has no kind"));
}

#[test]
fn jq_cannot_run_away() {
    let doubling = |step: &str| format!(r#".["x" {}]"#, format!("| {step}").repeat(50));
    let expressions = [
        "def forever: forever; forever".to_owned(),
        "def deeper: [deeper]; .[deeper]".to_owned(),
        "try (repeat(.) | empty) catch .".to_owned(),
        ".[[range(1e15)] | length]".to_owned(),
        ".[reduce range(1e6) as $i (0; [.])]".to_owned(),
        doubling(". + ."),
        doubling("[., .]"),
        doubling("tojson"),
    ];
    std::thread::scope(|scope| {
        for expression in &expressions {
            scope.spawn(move || {
                let error = jq(expression).strip(&key(), &mut json!({}), &mut json!({})).unwrap_err();
                assert!(error.to_string().contains("needs too much time or memory"), "{error}");
            });
        }
    });
}

#[test]
fn expressions_and_objects_share_one_budget() {
    let costly = ".data | select(last(range(20000)) == 1)";
    let object = || json!({"data": {"a": "1"}});
    let passes = |rules: &Rules| rules.strip(&key(), &mut object(), &mut object()).is_ok();
    assert!(!passes(&rules("jqPathExpressions", &[costly; 200])));

    let budget = Arc::new(Budget::default());
    let passed = (0..200).filter(|_| passes(&jq(costly).with_budget(budget.clone()))).count();
    assert!((1..100).contains(&passed), "{passed}");
    // An expression that has been mended works at once.
    assert!(passes(&jq(".data.a").with_budget(budget)));
}

#[test]
fn ordinary_expressions_never_touch_the_reserve() {
    let expressions = [
        r#".. | objects | select(has("caBundle")) | .caBundle"#,
        r#".spec.containers[] | select(.name == "proxy").image"#,
        r#".spec.containers[].env[] | select(.name | test("^OTEL_"))"#,
    ];
    let env: Vec<_> = (0..100).map(|index| json!({"name": format!("V{index}"), "value": "x"})).collect();
    let object = json!({"spec": {"containers": [{"name": "web", "env": env}, {"name": "proxy", "image": "p"}]}});
    let budget = Arc::new(Budget::default());
    strip(&rules("jqPathExpressions", &expressions).with_budget(budget.clone()), object.clone(), object);
    assert!(budget.is_full());
}

#[test]
fn expressions_are_compiled_once_and_their_number_is_limited() {
    let [first, second] = [".once"; 2].map(|text| jq::Expression::compile(text).unwrap());
    assert!(Arc::ptr_eq(&first, &second));
    assert_eq!(compile("jqPathExpressions", &[".a"; 1000]).1, [""; 0]);
    assert!(compile("jqPathExpressions", &[".a"; 1001]).1[0].contains("the limit of 1000"));
}

const CONTESTED: &str = r#"
metadata:
  managedFields:
  - manager: argocd-controller
    fieldsV1: {"f:spec": {"f:containers": {'k:{"name":"web"}': {".": {}, "f:name": {}}}}}
  - manager: kubectl-edit
    fieldsV1: {"f:spec": {"f:containers": {'k:{"name":"web"}': {"f:args": {}}}}}
  - manager: scaler
    fieldsV1:
      f:spec:
        f:replicas: {}
        f:containers:
          'k:{"name":"web"}': {".": {}, "f:name": {}, "f:image": {}}
          'k:{"name":"proxy"}': {".": {}, "f:name": {}}
spec:
  replicas: 7
  containers: [{name: proxy}, {name: web, image: theirs, args: [edited]}]
"#;

#[test]
fn a_manager_is_ignored_only_in_the_fields_that_it_owns() {
    let rules = rules("managedFieldsManagers", &["scaler"]);
    let desired = "spec: {replicas: 1, containers: [{name: web, image: ours, args: [git]}]}";
    let (live, predicted) = strip(&rules, value(CONTESTED), value(desired));
    assert_eq!(live["spec"], value("containers: [{name: web, args: [edited]}]"));
    assert_eq!(predicted["spec"], value("containers: [{name: web, args: [git]}]"));
    check_kept(
        &rules,
        desired,
        CONTESTED,
        "spec: {replicas: 7, containers: [{name: web, image: theirs, args: [git]}]}",
    );
}

#[test]
fn an_ignored_field_is_sent_as_it_is_live() {
    let rules = pointers(&["/spec/replicas"]);
    let live = "{spec: {replicas: 7, image: old}}";
    check_kept(&rules, "{spec: {replicas: 1, image: new}}", live, "{spec: {replicas: 7, image: new}}");
    check_kept(&rules, "{}", live, "{spec: {replicas: 7}}");
    check_kept(&rules, "{spec: {replicas: 1}}", "{}", "{spec: {}}");
    check_kept(&rules, "{}", "{spec: {image: old}}", "{}");
}

#[test]
fn live_values_follow_items_that_have_moved() {
    let desired = "hooks: [{name: new, ca: git}, {name: a, ca: git}, {name: b, ca: git}]";
    let live = "hooks: [{name: b, ca: B}, {name: gone, ca: G}, {name: a, ca: A}]";
    check_kept(&jq(".hooks[].ca"), desired, live, "hooks: [{name: new, ca: git}, {name: a, ca: A}, {name: b, ca: B}]");
    check_kept(
        &pointers(&["/hooks/2/ca"]),
        desired,
        live,
        "hooks: [{name: new, ca: git}, {name: a, ca: git}, {name: b, ca: B}]",
    );
    check_kept(
        &jq(".routes[].weight"),
        "routes: [{to: new, weight: 0}, {to: a, weight: 100}]",
        "routes: [{to: a, weight: 30}]",
        "routes: [{to: new, weight: 0}, {to: a, weight: 30}]",
    );
}

#[test]
fn an_ignored_item_keeps_its_live_form_and_place() {
    let injected = jq(r#".init[] | select(.name == "proxy")"#);
    check_kept(
        &injected,
        "init: [{name: a, v: 2}]",
        "init: [{name: proxy}, {name: a, v: 1}]",
        "init: [{name: proxy}, {name: a, v: 2}]",
    );
    check_kept(&injected, "{}", "init: [{name: proxy}, {name: gone}]", "init: [{name: proxy}]");
    check_kept(
        &jq(r#".args[] | select(startswith("n="))"#),
        "args: [new, n=1, old]",
        "args: [n=9, old]",
        "args: [new, n=9, old]",
    );
    check_kept(&pointers(&["/args/1"]), "args: [a, b]", "args: [a, c]", "args: [a, c]");
    check_kept(&pointers(&["/args/1"]), "args: [a]", "args: [a, c]", "args: [a, c]");
}

#[test]
fn identity_status_and_tracking_are_never_taken_from_live() {
    check_kept(
        &jq("."),
        "{metadata: {name: a, annotations: {argocd.argoproj.io/tracking-id: ours}}, spec: 1}",
        "{metadata: {name: a, uid: u, annotations: {note: x, kubectl.kubernetes.io/last-applied-configuration: old}}, spec: 2, status: 3}",
        "{metadata: {name: a, annotations: {argocd.argoproj.io/tracking-id: ours, note: x}}, spec: 2}",
    );
}

#[test]
fn system_wide_rules_come_from_both_kinds_of_key() {
    let settings = [
        (
            "resource.customizations",
            "'*.example/*':\n  ignoreDifferences: |\n    jsonPointers: [/a]\napps/Deployment:\n  ignoreDifferences: 'jsonPointers: [/replaced]'",
        ),
        ("resource.customizations.ignoreDifferences.all", "managedFieldsManagers: [scaler]"),
        ("resource.customizations.ignoreDifferences.apps_Deployment", "jqPathExpressions: ['.b', '.[']"),
        ("resource.customizations.ignoreDifferences.Service", "jsonPointers: [/c]"),
        ("resource.customizations.ignoreDifferences.Secret", "jsonPointer: [/d]"),
    ];
    let (rules, problems) = rules_from_settings(&settings.map(|(key, text)| (key.to_owned(), text.to_owned())).into());
    assert_eq!(
        serde_json::to_value(rules).unwrap(),
        json!([
            {"kind": "Service", "jsonPointers": ["/c"]},
            {"group": "*", "kind": "*", "managedFieldsManagers": ["scaler"]},
            {"group": "*.example", "kind": "*", "jsonPointers": ["/a"]},
            {"group": "apps", "kind": "Deployment", "jqPathExpressions": [".b"]},
        ])
    );
    assert_eq!(problems.len(), 2, "{problems:?}");
    assert!(problems[0].starts_with("resource.customizations.ignoreDifferences.Secret: unknown field `jsonPointer`"));
    assert!(problems[1].starts_with("resource.customizations.ignoreDifferences.apps_Deployment: "));
}

#[test]
fn known_types_are_read_from_both_forms_of_the_settings() {
    let settings = [
        (
            "resource.customizations",
            "apps/Deployment: {knownTypeFields: [{field: spec.items.cpu, type: core/Quantity}]}",
        ),
        ("resource.customizations.knownTypeFields.Secret", "[{field: data, type: Quantity}]"),
    ];
    let (rules, problems) = rules_from_settings(&settings.map(|(key, text)| (key.to_owned(), text.to_owned())).into());
    assert_eq!(problems.len(), 1, "{problems:?}");
    assert!(problems[0].starts_with("resource.customizations.knownTypeFields.Secret: the type \"Quantity\""));

    let mut live = value("spec: {items: [{cpu: 500m, other: 500m}, {cpu: 500m}]}");
    let mut predicted = value("spec: {items: [{cpu: '0.5', other: '0.5'}, {cpu: '0.6'}]}");
    Rules::compile(rules).0.strip(&key(), &mut live, &mut predicted).unwrap();
    assert_eq!(predicted, value("spec: {items: [{cpu: 500m, other: '0.5'}, {cpu: '0.6'}]}"));
}

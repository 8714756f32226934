use super::*;

fn tree() -> Site {
    Site::new(&[
        ("app/b.yaml", &format!("---\n{}---\n# nothing\n---\n{}", config_map("b1"), config_map("b2"))),
        ("app/a.json", r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}"#),
        ("app/linked.yml", "->../shared/s.txt"),
        ("app/dangling.yaml", "->nowhere"),
        ("app/notes.txt", &config_map("text")),
        ("app/skipped.yaml", "# +argocd:skip-file-rendering\napiVersion: {{\nkind:\nmetadata:\n"),
        ("app/values.yaml", "replicas: 2\n"),
        ("app/sub/deep/c.yaml", &config_map("c")),
        ("app/sub/d.yaml", &config_map("d")),
        ("shared/s.txt", &config_map("shared")),
    ])
}

#[test]
fn reads_manifests_in_order_and_passes_over_the_rest() {
    let rendered = tree().render(json!({ "path": "./app/" }));
    assert_eq!(names(&rendered), ["a", "b1", "b2", "shared"]);
    assert_eq!((rendered.source_type.as_str(), rendered.warnings.len()), ("Directory", 0));
}

#[test]
fn a_manifest_in_utf16_without_a_byte_order_mark_is_an_error_and_not_left_out() {
    let wide: String = config_map("a").chars().flat_map(|character| [character, '\0']).collect();
    Site::new(&[("app/a.yaml", &wide)]).fails(json!({ "path": "app" }), "a.yaml: line 1: a NUL byte; save the file as");
}

#[test]
fn recurses_includes_and_excludes() {
    for (options, expected) in [
        (json!({ "recurse": true }), &["a", "b1", "b2", "shared", "d", "c"][..]),
        (json!({ "recurse": true, "include": "sub/*" }), &["d", "c"]),
        (json!({ "recurse": true, "include": "*.yaml", "exclude": "{b.yaml,sub/deep/*}" }), &["d"]),
        (json!({ "recurse": true, "include": "**/*.yaml" }), &["d", "c"]),
        (json!({ "include": "*.txt", "disableExtensionFilter": true }), &["text"]),
        (json!({ "include": "nothing" }), &[]),
    ] {
        assert_eq!(names(&tree().render(json!({ "path": "app", "directory": options }))), expected, "{options}");
    }
    tree().fails(json!({ "path": "app", "directory": { "exclude": "{a" } }), "directory.exclude");
}

#[test]
fn lists_are_flattened() {
    let list = "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret, metadata: {name: s}}\n";
    let site = Site::new(&[("list.yaml", list), ("empty.yaml", "apiVersion: v1\nkind: SecretList\nitems: null\n")]);
    assert_eq!(names(&site.render(json!({}))), ["s"]);
}

#[test]
fn a_broken_manifest_is_named_with_its_line() {
    for (content, expected) in [
        (format!("{}data:\n\tkey: 1\n", config_map("a")), "app/x.yaml: line 6"),
        (format!("{}---\nreplicas: 2\n", config_map("a")), "app/x.yaml: line 6: not a Kubernetes object"),
        ("kind: Secret\n---\n[".into(), "app/x.yaml: line"),
        (
            "\napiVersion: v1\nkind: Secret\nmetadata: {name: 7}\n".into(),
            "app/x.yaml: line 2: the Secret has no metadata.name",
        ),
    ] {
        Site::new(&[("app/x.yaml", &content)]).fails(json!({ "path": "app" }), expected);
    }
}

#[test]
fn broken_yaml_that_is_no_manifest_is_only_reported() {
    let rendered = Site::new(&[("a.yaml", &config_map("a")), ("ci.yaml", "steps: [\n")]).render(json!({}));
    assert_eq!(names(&rendered), ["a"]);
    assert!(rendered.warnings[0].starts_with("ci.yaml was left out"), "{:?}", rendered.warnings);
}

#[test]
fn an_extension_in_capitals_is_reported() {
    let rendered = Site::new(&[("a.YAML", &config_map("a"))]).render(json!({}));
    assert!(rendered.manifests.is_empty() && rendered.warnings[0].starts_with("a.YAML was left out"), "{rendered:?}");
}

#[test]
fn a_wrong_path_or_two_tools_are_errors() {
    tree().fails(json!({ "path": "ap" }), "ap: app path does not exist at 0123");
    tree().fails(json!({ "path": "app/b.yaml" }), "app path is not a directory");
    tree().fails(json!({ "helm": { "skipCrds": true }, "directory": { "recurse": true } }), "helm and directory");
}

#[test]
fn the_tool_is_chosen_by_block_then_by_files() {
    let files = [("Chart.yaml", CHART), ("kustomization.yaml", "resources: [a.yaml]\n"), ("a.yaml", &config_map("a"))];
    let chosen = |site: Site, source| site.render(source).source_type;
    assert_eq!(chosen(Site::new(&files), json!({ "helm": {}, "directory": { "recurse": false } })), "Kustomize");
    assert_eq!(chosen(Site::new(&files), json!({ "directory": { "recurse": true } })), "Directory");
    assert_eq!(chosen(Site::new(&files).setting("kustomize.enable", "false"), json!({})), "Helm");
}

#[test]
fn source_files_override_the_spec_but_cannot_move_it() {
    let site = tree().with(
        URL,
        &[
            ("app/.argocd-source.yaml", "path: shared\ndirectory: {recurse: true, include: a.json}\n"),
            ("app/.argocd-source-team_shop.yaml", "directory: {include: 'sub/*', recurze: true}\n"),
        ],
    );
    let rendered = site.render(json!({ "path": "app", "directory": { "include": "b.yaml", "exclude": "*/d.yaml" } }));
    assert_eq!(names(&rendered), ["c"]);
    assert_eq!(rendered.warnings, ["app/.argocd-source-team_shop.yaml: unknown field directory.recurze"]);
}

#[test]
fn a_manifest_that_is_cut_anywhere_or_loses_any_line_still_gives_its_objects_or_is_noticed() {
    let text = |name: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n");
    let (one, two) = (text("a"), format!("{}---\n{}", text("a"), text("b")));
    let without_line = |whole: &str, lost: usize| {
        whole
            .split_inclusive('\n')
            .enumerate()
            .filter(|(index, _)| *index != lost)
            .map(|(_, line)| line)
            .collect::<String>()
    };
    let cuts = (1..one.len() - 12).flat_map(|at| [(one[..at].to_owned(), 1), (one[at..].to_owned(), 1)]);
    let losses =
        (0..4).map(|line| (without_line(&one, line), 1)).chain((0..9).map(|line| (without_line(&two, line), 2)));
    let typos = [one.replace("kind", "knid"), "apiVersion: v1\nkind: List\nitmes: []\n".into()].map(|text| (text, 1));
    for (damaged, objects) in cuts.chain(losses).chain(typos) {
        if let Ok(rendered) = Site::new(&[("a.yaml", &damaged)]).try_render(json!({})) {
            let is_noticed = !rendered.files.passed_over.is_empty();
            assert!(is_noticed || rendered.manifests.len() == objects, "{damaged:?}");
        }
    }
}

#[test]
fn other_yaml_beside_the_manifests_is_not_taken_for_damage() {
    let files = [("values.yaml", "replicas: 2\n"), ("off.yaml", "# kind: ConfigMap\n"), ("empty.yaml", "")];
    let rendered = Site::new(&files).render(json!({}));
    assert_eq!(rendered.files.passed_over, [crate::PassedOver { path: "values.yaml".into(), problem: String::new() }]);
}

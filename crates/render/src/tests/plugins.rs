use super::*;

const GENERATE: &str = "#!/bin/sh
cat <<END
{apiVersion: v1, kind: ConfigMap, metadata: {name: '$1'}, seen: '$(cat made ../shared) $ARGOCD_APP_NAME $KUBE_VERSION $ARGOCD_ENV_A
  $PARAM_A_B $PARAM_MAP_K $PARAM_LIST_1', all: ${ARGOCD_APP_PARAMETERS:-null}}
END
";

fn plugin(site: Site, name: &str, more: &str) -> Site {
    let definition = format!(
        "{{kind: ConfigManagementPlugin, metadata: {{name: {name}}}, spec: {{{more}
          init: {{command: [sh, -c], args: ['printf init > made']}}, generate: {{command: [sh, -c, './generate {name}']}}}}}}"
    );
    site.setting(&format!("swell.plugin.{name}"), &definition)
}

fn site() -> Site {
    Site::new(&[("app/generate", GENERATE), ("app/plain.yaml", &config_map("plain")), ("shared", "+shared")])
}

#[test]
fn a_named_plugin_gets_the_commit_and_argos_variables() {
    let parameters = json!([{ "name": "a-b", "string": "s" }, { "name": "map", "map": { "k": "m" } }, { "name": "list", "array": ["0", "1"] }]);
    let options = json!({ "name": "own-v2", "env": [{ "name": "A", "value": "$ARGOCD_APP_NAMESPACE" }], "parameters": parameters });
    let site = plugin(site(), "own", "version: v2,");
    let rendered = site.render(json!({ "path": "app", "plugin": options }));
    assert_eq!(rendered.source_type, "Plugin");
    assert_eq!(rendered.manifests[0]["seen"], "init+shared team_shop 1.31.2 prod s m 1");
    assert_eq!(rendered.manifests[0]["all"], parameters);
    site.fails(json!({ "path": "app", "plugin": { "name": "own" } }), "there is no plugin own");
    site.fails(json!({ "path": "app", "plugin": {} }), "no plugin's discovery rules match");
}

#[test]
fn discovery_rules_claim_a_source_or_leave_it() {
    for (discover, expected) in [
        ("{fileName: './gen*'}", "found"),
        ("{fileName: other}", "plain"),
        ("{find: {glob: '**/plain.yaml'}}", "found"),
        ("{find: {command: [ls], args: [generate]}}", "found"),
        ("{find: {command: [ls, other]}}", "plain"),
        ("{}", "plain"),
    ] {
        let site = plugin(site(), "found", &format!("discover: {discover},"));
        assert_eq!(names(&site.render(json!({ "path": "app" }))), [expected], "{discover}");
    }
}

#[test]
fn the_whole_commit_is_the_key_unless_the_application_narrows_it() {
    let changes_key = |paths: &str, changed: &str| {
        let source = json!({ "path": "app", "plugin": { "name": "own" } });
        let application = Application { generate_paths: paths.into(), ..Site::application(&source) };
        let site = plugin(site(), "own", "");
        site.plan(&application).unwrap().key != site.with(URL, &[(changed, "new")]).plan(&application).unwrap().key
    };
    assert!(changes_key("", "README.md"));
    assert!(!changes_key(".;/sha*", "README.md"));
    assert!(changes_key(".;/sha*", "shared"));
    assert!(changes_key(".;/sha*", "app/new"));
}

#[test]
fn a_broken_definition_is_reported() {
    let data = BTreeMap::from([(
        "swell.plugin.x".into(),
        "{kind: ConfigManagementPlugin, metadata: {name: x}, spec: {}}".into(),
    )]);
    assert_eq!(
        Settings::from_config_map(&data).problems,
        ["swell.plugin.x in argocd-cm: spec.generate.command is missing"]
    );
}

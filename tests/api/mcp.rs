//! MCP, through the official client.

use super::*;

impl User {
    /// Each call is a tool's name and its arguments.
    pub fn mcp(&self, calls: Value) -> Value {
        let mut npm = swell_tools::ui::npm().unwrap();
        npm.args(["run", "--silent", "mcp", &calls.to_string()]);
        npm.env("SWELL_TEST_URL", &self.url).env("ARGOCD_AUTH_TOKEN", &self.token);
        serde_json::from_str(&swell_tools::output(&mut npm).unwrap()).unwrap()
    }
}

#[test]
fn every_tool_works_with_the_callers_own_rights() {
    let rights = policy("p, viewer, applications, get, default/*, allow");
    let case = Private::up().settings(json!({ "accounts.viewer": "apiKey" })).object(rights).start();
    let (admin, app) = (User::admin(&case), json!({ "name": case.name }));
    case.commit_objects([config_map("settings", "one"), secret("token", json!({ "key": "correct-horse" }))]);
    case.create_app(no_self_heal());
    case.synced();
    case.patch_as("kubectl-edit", "ConfigMap", "settings", json!({ "data": { "value": "edited" } }));
    case.patch_as("kubectl-edit", "Secret", "token", json!({ "stringData": { "key": "battery-staple" } }));
    case.wait_app("both to drift", |app| {
        ["settings", "token"].iter().all(|name| resource(app, name)["status"] == "OutOfSync")
    });
    case.repo.commit_to("change", [("new.json", Change::File(config_map("new", "1").to_string().into()))]).unwrap();

    let viewer = admin.account("viewer");
    let answer = viewer.mcp(json!([
        ["list_applications", { "state": ["OutOfSync"] }],
        ["get_application", app],
        ["diagnose_application", app],
        ["diff_application", app],
        ["plan_application", { "name": case.name, "revision": "change" }],
        ["sync_application", app],
        ["suspend_application", app],
        ["get_application", { "nmae": "x" }],
    ]));
    let result = |index: usize| &answer["results"][index]["structuredContent"];
    assert_eq!((result(0).str_at("/items/0/name"), result(1).name()), (&*case.name, &*case.name), "{answer}");
    assert_eq!(*result(2), viewer.get(&format!("/applications/{}/diagnosis", case.name)));
    assert_eq!(result(2)["findings"][0]["code"], "drift-unhealed");
    assert_line(&result(3).to_string(), &["data.value", "edited", "kubectl-edit", "data.key"]);
    assert!(result(4).list_at("/steps").iter().any(|step| step["action"] == "create" && step["name"] == "new"));
    for (index, text) in [(5, "permission denied"), (6, "permission denied"), (7, "did you mean name")] {
        assert_eq!(answer["results"][index]["isError"], true);
        assert_line(answer["results"][index].str_at("/content/0/text"), &[text]);
    }
    for value in ["correct-horse", "battery-staple"] {
        assert!(![value, &BASE64_STANDARD.encode(value)].iter().any(|form| answer.to_string().contains(form)));
    }
    let writers = answer.list_at("/tools").iter().filter(|tool| tool["annotations"]["readOnlyHint"] == false);
    assert_eq!(
        writers.map(|tool| tool.str_at("/name")).collect::<Vec<_>>(),
        [
            "sync_application",
            "suspend_application",
            "resume_application",
            "reconcile_flux_object",
            "suspend_flux_object",
            "resume_flux_object"
        ]
    );

    let answer =
        admin.mcp(json!([["suspend_application", app], ["resume_application", app], ["sync_application", app]]));
    let automated = |index: usize| &answer["results"][index]["structuredContent"]["syncPolicy"]["automated"];
    assert_eq!((&automated(0)["enabled"], &automated(1)["enabled"]), (&json!(false), &Value::Null), "{answer}");
    case.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == "one");
    assert_line(&case.log(ALL), &["audit", r#""user":"admin""#, "AutomationService/Suspend", "Ok"]);

    let ping = json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" });
    let with_cookie =
        User::stranger(&case).request("POST", "/mcp").header("cookie", format!("argocd.token={}", admin.token));
    assert_eq!(send(with_cookie.json(&ping)).status(), 401);
    assert_eq!(send(admin.request("POST", "/mcp").body("{")).status(), 400);
}

//! The tokens of a project that is itself synced from Git.

use super::*;

#[test]
fn a_token_outlives_a_sync_of_its_project_and_a_revoked_one_stays_revoked() {
    let case = Case::new();
    let (admin, name) = (User::admin(&case), case.name.as_str());
    let stored = || case.get_in_hub("AppProject", name);
    // The description tells which commit the gateway has seen.
    let sync = |description: &str, tokens: Value| {
        let role = json!({ "name": "ci", "description": description }).with(json!({ "jwtTokens": tokens }));
        let project = object("argoproj.io/v1alpha1", "AppProject", name, json!({ "spec": { "roles": [role] } }));
        case.push_objects([project.in_namespace(case.hub_namespace())]);
        case.run_sync(json!({}));
        let shown = || admin.call("GET", &format!("/projects/{name}"), Value::Null).1;
        case.eventually("the project", shown, |shown| shown["spec"]["roles"][0]["description"] == description)
    };
    let issue = |id: &str| {
        let made = admin.ok("POST", &format!("/projects/{name}/roles/ci/token"), json!({ "id": id }));
        admin.with_token(made.str_at("/token"))
    };
    let status = |user: &User| user.status(&format!("/projects/{name}"));
    case.commit_objects([config_map("settings", "one")]);
    case.create_app(manual());
    sync("first", Value::Null);

    let (kept, revoked) = (issue("kept"), issue("revoked"));
    let listed = stored()["spec"]["roles"][0]["jwtTokens"].clone();
    let shown = sync("second", Value::Null);
    assert_eq!(stored()["spec"]["roles"][0]["jwtTokens"], Value::Null);
    assert_eq!((status(&kept), status(&revoked)), (200, 200));
    assert_eq!(shown["spec"]["roles"][0]["jwtTokens"], listed);

    // Git now lists the token that is deleted, and its id is given out again.
    admin.swell(0, &format!("proj role delete-token {name} ci revoked"));
    sync("third", listed);
    let successor = issue("revoked");
    assert_eq!((status(&kept), status(&revoked), status(&successor)), (200, 401, 200));

    // An earlier release listed tokens only in the spec.
    case.world.hub.api.patch("AppProject", case.hub_namespace(), name, &json!({ "status": null })).unwrap();
    case.eventually("the status", stored, |project| project.list_at("/status/jwtTokensByRole/ci/items").len() == 2);
    sync("fourth", json!([]));
    assert_eq!((status(&kept), status(&revoked), status(&successor)), (200, 401, 200));

    admin.swell(0, &format!("proj role delete {name} ci"));
    admin.swell(0, &format!("proj role create {name} ci"));
    assert_eq!(status(&kept), 401);
}

#[test]
fn an_upsert_with_metadata_of_the_wrong_shape_is_refused() {
    let case = Case::new();
    let admin = User::admin(&case);
    let project = |metadata: Value| json!({ "project": { "metadata": metadata, "spec": {} }, "upsert": true });
    admin.ok("POST", "/projects", project(json!({ "name": case.name, "finalizers": ["example.com/kept"] })));
    for (field, value) in [("finalizers", json!({ "a": "b" })), ("labels", json!(["a"])), ("annotations", json!(1))] {
        let (status, refusal) = admin.call("POST", "/projects", project(json!({ "name": case.name, field: value })));
        assert_eq!(status, 400, "{refusal}");
        assert_line(refusal.str_at("/message"), &[&format!("metadata.{field} must be")]);
    }
}

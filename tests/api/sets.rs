//! The ApplicationSet service.

use super::*;

/// A set with one Application for each name.
fn set(case: &Case, name: &str, project: &str, names: &[&str]) -> Value {
    let elements: Value = names.iter().map(|name| json!({ "name": name })).collect();
    let spec = case.app_manifest(manual())["spec"].take().with(json!({ "project": project }));
    let template = json!({ "metadata": { "name": format!("{name}-{{{{name}}}}") }, "spec": spec });
    let spec = json!({ "generators": [{ "list": { "elements": elements } }], "template": template });
    object("argoproj.io/v1alpha1", "ApplicationSet", name, json!({ "spec": spec }))
}

fn names<'a>(answer: &'a Value, list: &str, name: &str) -> Vec<&'a str> {
    answer.list_at(list).iter().map(|item| item.str_at(name)).collect()
}

#[test]
fn a_set_is_tried_created_watched_and_deleted() {
    let case = Case::new();
    let (admin, name) = (User::admin(&case), case.name.as_str());
    let (path, sent) = (format!("/applicationsets/{name}"), set(&case, name, "default", &["a", "b"]));
    let members = [format!("{name}-a"), format!("{name}-b")];
    let generate = |set: Value| admin.call("POST", "/applicationsets/generate", json!({ "applicationSet": set }));
    assert_eq!(names(&generate(sent.clone()).1, "/applications", "/metadata/name"), members);
    let tried = admin.ok("POST", "/applicationsets?dryRun=true", sent.clone());
    assert_eq!(names(&tried, "/status/resources", "/name"), members);
    assert_eq!(admin.status(&path), 404);
    for (wrong, expected) in [
        (set(&case, name, "default", &["Capital"]), "is not a valid name"),
        (set(&case, name, "absent", &["a"]), "project absent which does not exist"),
        (set(&case, name, "{{name}}", &["a"]), "with no template in it"),
        (sent.clone().with(json!({ "spec": { "generators": [{ "lists": {} }] } })), "did you mean list?"),
        (Value::Null, "metadata.name"),
    ] {
        let (status, refusal) = generate(wrong);
        assert!(status == 400 && refusal.str_at("/message").contains(expected), "{expected}: {refusal}");
    }

    let stream = send(admin.request("GET", &format!("/api/v1/stream/applicationsets?name={name}")));
    admin.ok("POST", "/applicationsets", sent);
    let (seen, stream) = read_until(stream, "Healthy");
    assert!(seen.contains("ADDED"), "{seen}");
    let read = || admin.get(&format!("{path}/resource-tree"));
    let tree = case.eventually("the tree", read, |tree| names(tree, "/nodes", "/name") == members);
    assert_eq!(tree.str_at("/nodes/0/parentRefs/0/name"), name);

    let changed = set(&case, name, "default", &["a"]);
    assert_eq!(admin.call("POST", "/applicationsets", changed.clone()).0, 400);
    admin.ok("POST", "/applicationsets?upsert=true", changed);
    let expected = [
        "admin created ApplicationSet".to_owned(),
        "admin updated ApplicationSets spec".to_owned(),
        format!("created Application \"{name}-a\""),
        format!("Deleted Application \"{name}-b\""),
    ];
    let has_all = |events: &Value| expected.iter().all(|it| names(events, "/items", "/message").contains(&it.as_str()));
    case.eventually("the Events", || admin.get(&format!("{path}/events")), has_all);
    admin.ok("DELETE", &path, Value::Null);
    read_until(stream, "DELETED");
}

#[test]
fn a_tenant_reaches_only_its_own_sets() {
    let rights = policy("p, dev, applicationsets, *, team/*, allow");
    let case = Private::up().settings(json!({ "accounts.dev": "apiKey" })).object(rights).start();
    case.create_namespace();
    let home = case.name.as_str();
    let others = format!("{home},{home}-other");
    let data = json!({ "application.namespaces": others, "applicationsetcontroller.namespaces": others });
    case.apply_in_hub(object("v1", "ConfigMap", "argocd-cmd-params-cm", json!({ "data": data })));
    let project = json!({ "spec": { "sourceNamespaces": [home] } });
    case.apply_in_hub(object("argoproj.io/v1alpha1", "AppProject", "team", project));
    let admin = User::admin(&case);
    let dev = admin.account("dev");
    let foreign = set(&case, "foreign", "default", &[]);
    admin.ok("POST", "/applicationsets", foreign.clone());
    let own = |namespace: &str| set(&case, "own", "team", &[]).in_namespace(namespace);
    case.until("the settings and the project are read", || dev.call("POST", "/applicationsets", own(home)).0 == 200);

    assert_eq!(dev.get(&format!("/applicationsets/own?appsetNamespace={home}")).namespace(), home);
    assert_eq!(names(&admin.get("/applicationsets"), "/items", "/metadata/name"), ["foreign", "own"]);
    assert_eq!(names(&dev.get("/applicationsets"), "/items", "/metadata/name"), ["own"]);
    let stream = send(dev.request("GET", "/api/v1/stream/applicationsets"));
    for (method, rest) in [("GET", ""), ("GET", "/resource-tree"), ("GET", "/events"), ("DELETE", "")] {
        for name in ["foreign", "absent"] {
            assert_eq!(dev.call(method, &format!("/applicationsets/{name}{rest}"), Value::Null).0, 404, "{rest}");
        }
    }
    let generate = |set: Value| dev.call("POST", "/applicationsets/generate", json!({ "applicationSet": set }));
    assert_eq!(generate(foreign).0, 403);
    assert_eq!(dev.call("POST", "/applicationsets?upsert=true", set(&case, "foreign", "team", &[])).0, 403);
    assert!(generate(own("kube-system")).1.str_at("/message").contains("namespace 'kube-system' is not permitted"));
    let beside = dev.call("POST", "/applicationsets", own(&format!("{home}-other"))).1;
    assert!(beside.str_at("/message").contains("sourceNamespaces"), "{beside}");

    // A set that is only tried gets no Secret but those for Git hosts. It is refused before anything is sent.
    let login = json!({ "secretName": "argocd-secret", "key": "server.secretkey" });
    let gitea = json!({ "api": case.repo.url(), "owner": "o", "tokenRef": login });
    let prying =
        own(case.hub_namespace()).with(json!({ "spec": { "generators": [{ "scmProvider": { "gitea": gitea } }] } }));
    assert!(generate(prying).1.str_at("/message").contains("is not a valid SCM creds secret"));

    dev.ok("DELETE", &format!("/applicationsets/own?appsetNamespace={home}"), Value::Null);
    let (seen, _) = read_until(stream, "DELETED");
    assert!(!seen.contains("foreign"), "{seen}");
}

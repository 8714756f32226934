//! A client that writes back what it has read stores no mask.

use super::*;

const MASK: &str = "++++++++";

#[test]
fn a_masked_spec_that_is_written_back_keeps_its_real_values() {
    let case = Case::new();
    let (admin, name) = (User::admin(&case), &case.name);
    let (url, route) = ("https://robot:hunter2@git.example.com/all.git", format!("/projects/{name}"));
    case.project(json!({ "sourceRepos": [url, "*"] }));
    case.until("the project", || admin.status(&route) == 200);

    let mut project = admin.get(&route);
    assert_eq!(project["spec"]["sourceRepos"][0], format!("https://{MASK}@git.example.com/all.git"));
    project["spec"]["sourceRepos"].as_array_mut().unwrap().reverse();
    admin.ok("PUT", &route, json!({ "project": project }));
    admin.swell(0, &format!("proj add-source {name} https://git.example.com/more.git"));
    let stored = case.get_in_hub("AppProject", name);
    assert_eq!(stored["spec"]["sourceRepos"], json!(["*", url, "https://git.example.com/more.git"]));

    let mut project = admin.get(&route);
    project["spec"]["sourceRepos"][1] = format!("https://{MASK}@elsewhere.example.com/all.git").into();
    let (status, refusal) = admin.call("PUT", &route, json!({ "project": project }));
    assert!(status == 400 && refusal.str_at("/message").starts_with("spec.sourceRepos[1] holds the mask"), "{refusal}");

    let template = secret("db", json!({ "pin": "{{ .Values.pin }}" })).to_string();
    case.commit([("Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}"), ("templates/db.yaml", &template)]);
    let helm = json!({ "parameters": [{ "name": "pin", "value": "hunter2" }] });
    case.create_app(json!({ "spec": { "source": { "helm": helm } } }));
    case.synced();
    let route = format!("/applications/{name}");
    assert_eq!(admin.get(&route)["spec"]["source"]["helm"], helm, "whoever may edit the spec gets all of it");
    let listed = admin.get(&format!("/applications?name={name}&fields=items.spec.source.helm"));
    assert_eq!(listed["items"], json!([{ "spec": { "source": { "helm": helm } } }]));

    let overview = read_until(send(admin.request("GET", &format!("/api/v1/stream{route}/overview"))), "\n").0;
    let mut shown = yaml(overview.lines().next().unwrap())["result"]["application"].take();
    assert_eq!(shown["spec"]["source"]["helm"]["parameters"][0]["value"], MASK, "the web UI shows it to nobody");
    shown["spec"]["revisionHistoryLimit"] = 3.into();
    admin.ok("PUT", &format!("{route}/spec"), shown["spec"].clone());
    admin.ok("PUT", &route, shown.clone());
    admin.ok("POST", "/applications?upsert=true", shown.clone());
    let spec = case.app()["spec"].take();
    assert_eq!((&spec["source"]["helm"], &spec["revisionHistoryLimit"]), (&helm, &json!(3)));
    shown["metadata"]["name"] = format!("{name}-copy").into();
    assert_eq!(admin.call("POST", "/applications", shown).0, 400);

    let object = format!("{route}/resource?kind=Secret&version=v1&namespace={name}&resourceName=db");
    let data = yaml(admin.get(&object).str_at("/manifest"))["data"].take();
    let (status, refusal) = admin.call("POST", &object, json!({ "data": data }).to_string().into());
    assert!(status == 400 && refusal.str_at("/message").starts_with("patch.data.pin holds the mask"), "{refusal}");
}

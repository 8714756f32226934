//! Manifests and files that come from a user's machine, to be rendered, compared or synced.

use aws_lc_rs::digest::{SHA256, digest};
use swell_testbed::Chart;

use super::*;

fn upload(application: &str, archive: &[u8]) -> Value {
    let checksum: String = digest(&SHA256, archive).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let chunks: Vec<_> = archive.chunks(64 << 10).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    json!({ "query": { "name": application, "checksum": checksum }, "chunk": { "chunk": chunks } })
}

/// Text that hardly shrinks, so that an archive of it is larger than a message of NATS.
fn ballast() -> String {
    (0..40_000_u32).map(|number| BASE64_STANDARD.encode(digest(&SHA256, &number.to_be_bytes()))).collect()
}

fn server_side_diff(user: &User, application: &str, manifest: &Value) -> (u16, Value) {
    let escaped: String = manifest.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
    user.call("GET", &format!("/applications/{application}/server-side-diff?targetManifests={escaped}"), Value::Null)
}

#[test]
fn files_and_manifests_that_are_sent_reveal_nothing_more_than_the_application() {
    let case = Private::up()
        .settings(json!({ "accounts.reader": "apiKey", "accounts.other": "apiKey" }))
        .object(policy("p, reader, applications, get, default/*, allow\np, other, applications, get, other/*, allow"))
        .start();
    let (admin, name) = (User::admin(&case), case.name.as_str());
    let (reader, other) = (admin.account("reader"), admin.account("other"));
    let login = secret("login", json!({ "password": "hunter2" }));
    case.commit([("shop/settings.yaml", config_map("settings", "git")), ("shop/login.yaml", login.clone())]);
    case.create_app(json!({ "spec": { "source": { "path": "shop" } } }));
    case.synced();
    case.apply(config_map("foreign", "private"));

    let templates = [config_map("settings", "{{ .Release.Name }}").to_string(), login.to_string(), ballast()];
    let files = ["templates/settings.yaml", "templates/login.yaml", "ballast.txt"];
    let files: Vec<_> = files.into_iter().zip(templates.iter().map(String::as_str)).collect();
    let archive = Chart::package("shop", "1.0.0", &files).unwrap().bytes().unwrap();
    assert!(archive.len() > 1 << 20);
    let render = |user: &User, body: Value| user.call("POST", "/applications/manifestsWithFiles", body);
    let (status, rendered) = render(&reader, upload(name, &archive));
    let manifests: Vec<_> = rendered.list_at("/manifests").iter().map(|text| yaml(text.as_str().unwrap())).collect();
    let data = |kind: &str| manifests.iter().find(|it| it.kind() == kind).map(|it| it["data"].clone());
    assert_eq!((status, data("ConfigMap")), (200, Some(json!({ "value": name }))), "{rendered}");
    assert_eq!(data("Secret"), Some(json!({ "password": "++++++++" })));
    assert_eq!(render(&other, upload(name, &archive)).0, 403);
    for (body, reason) in [
        (upload(name, b""), "no files were sent"),
        (upload(name, b"text"), "not a tar"),
        (upload(name, &archive).with(json!({ "query": { "checksum": "0" } })), "checksum"),
    ] {
        let (status, refusal) = render(&reader, body);
        assert!(status == 400 && refusal.str_at("/message").contains(reason), "{status} {refusal}");
    }

    let diff = |manifest: Value| server_side_diff(&reader, name, &manifest.in_namespace(name)).1["items"][0].clone();
    assert_eq!(diff(config_map("settings", "git"))["modified"], false);
    let changed = diff(config_map("settings", "local"));
    let values = ["/liveState", "/targetState"].map(|state| yaml(changed.str_at(state))["data"]["value"].clone());
    assert_eq!((values, &changed["modified"]), ([json!("git"), json!("local")], &json!(true)));
    let guess = |password: &str| diff(secret("login", json!({ "password": password })));
    assert_eq!((guess("hunter2"), &guess("hunter2")["modified"]), (guess("hunter3"), &json!(true)));
    assert_eq!(diff(config_map("foreign", "mine"))["liveState"], "null");
    assert_eq!(server_side_diff(&other, name, &config_map("settings", "git")).0, 403);
    assert_eq!(server_side_diff(&reader, name, &json!([])).0, 400);
    assert_eq!(case.value("settings"), "git");

    // A chart could print the values, which a reader sees only masked.
    case.patch_app(json!({ "spec": { "source": { "helm": { "values": "token: hunter2" } } } }));
    assert_eq!(render(&reader, upload(name, &archive)).0, 403);
}

#[test]
fn an_application_is_compared_with_local_manifests_until_its_next_sync() {
    let case = Case::new();
    let (admin, app) = (User::admin(&case), format!("/applications/{}", case.name));
    let head = case.commit_objects([config_map("settings", "git")]);
    case.create_app(manual());
    case.wait_sync("OutOfSync");
    let sync_local = || {
        admin.ok("POST", &format!("{app}/sync"), json!({ "manifests": [config_map("settings", "local").to_string()] }));
        let is_local =
            |app: &Value| condition(app, "RenderWarning").is_some_and(|text| text.contains("local manifests"));
        case.wait_app("the local sync", |app| phase(app) == "Succeeded" && sync(app) == "Synced" && is_local(app))
    };
    assert_eq!(sync_local().str_at("/status/sync/revision"), "");
    assert_eq!((case.value("settings"), sync(&case.refresh())), (json!("local"), "Synced"));
    assert_line(admin.get(&format!("{app}/managed-resources")).str_at("/items/0/targetState"), &[r#""local""#]);
    assert_line(admin.get(&format!("{app}/manifests")).str_at("/manifests/0"), &[r#""git""#]);

    admin.ok("POST", &format!("{app}/sync"), json!({}));
    case.wait_app("the sync of Git", |app| phase(app) == "Succeeded" && app["status"]["sync"]["revision"] == head);
    assert_eq!(case.value("settings"), "git");

    sync_local();
    case.patch_app(json!({ "spec": { "syncPolicy": { "automated": {} } } }));
    case.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == "git");
}

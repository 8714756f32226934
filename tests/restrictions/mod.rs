//! What is paused, forbidden or narrowed under Argo CD is so under Swell.

mod clusters;
mod flags;
mod projects;
mod sets;
mod sources;

use swell_testbed::block_on;

use crate::{switching::check, world::*};

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const HUB: &str = "https://kubernetes.default.svc";

/// `argocd-cmd-params-cm`.
fn parameters(data: Value) -> Value {
    object("v1", "ConfigMap", "argocd-cmd-params-cm", json!({ "data": data }))
}

/// Makes a set called `set`. Each element's `name` gives an Application of that name, which syncs only when asked.
/// `template` is a patch over that Application's spec.
fn apply_set(case: &Case, generator: Value, template: Value) {
    let spec = case.app_manifest(manual())["spec"].take().with(template);
    let name = if generator["git"].is_null() { "{{name}}" } else { "{{path.basename}}" };
    let spec = json!({ "generators": [generator], "template": { "metadata": { "name": name }, "spec": spec } });
    case.apply_in_hub(object("argoproj.io/v1alpha1", "ApplicationSet", "set", json!({ "spec": spec })));
}

fn applications(case: &Case) -> Vec<String> {
    let all = case.world.hub.api.list("Application", case.hub_namespace()).unwrap();
    all.iter().filter(|app| !app.is_deleting()).map(|app| app.name().to_owned()).collect()
}

#[track_caller]
fn wait_applications(case: &Case, expected: &[&str]) {
    case.eventually(&format!("the Applications {expected:?}"), || applications(case), |names| names == expected);
}

#[track_caller]
fn wait_set_error(case: &Case, text: &str) {
    let says = |condition: &Value| condition["type"] == "ErrorOccurred" && condition.str_at("/message").contains(text);
    let read = || case.get_in_hub("ApplicationSet", "set");
    case.eventually(&format!("an error that says {text:?}"), read, |set| {
        set.list_at("/status/conditions").iter().any(says)
    });
}

/// The gateway's REST routes, as `admin`.
struct Admin {
    url: String,
    token: String,
    password: String,
}

impl Admin {
    fn of(case: &Case) -> Self {
        let password = case.swell().admin_password(&case.world.hub).unwrap();
        let stranger = Self { url: case.swell().url().unwrap(), token: String::new(), password };
        let (_, session) =
            stranger.call("POST", "/session", json!({ "username": "admin", "password": stranger.password }));
        Self { token: session.str_at("/token").into(), ..stranger }
    }

    fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.request(method.parse().unwrap(), format!("{}/api/v1{path}", self.url)).json(&body);
        let request = if self.token.is_empty() { request } else { request.bearer_auth(&self.token) };
        block_on(async move {
            let response = request.send().await.unwrap();
            (response.status().as_u16(), response.json().await.unwrap())
        })
    }

    /// Returns the refusal's message.
    #[track_caller]
    fn refused(&self, method: &str, path: &str, body: Value) -> String {
        let (status, answer) = self.call(method, path, body);
        assert!((400..500).contains(&status), "{status}: {answer}");
        answer.str_at("/message").to_owned()
    }
}

#[test]
fn the_api_refuses_what_the_settings_forbid() {
    let forbidding = json!({ "server.sync.replace.allowed": "False", "server.login.max.failures": "1" });
    let case = Private::up().object(parameters(forbidding)).settings(json!({ "passwordPattern": "^.{20,}$" })).start();
    case.commit_objects([config_map("settings", "1")]);
    case.create_app(manual());
    let (admin, sync) = (Admin::of(&case), format!("/applications/{}/sync", case.name));
    let replace = json!({ "syncOptions": { "items": ["CreateNamespace=true", "Replace=true"] } });
    assert!(admin.refused("POST", &sync, replace).contains("server.sync.replace.allowed"));
    assert_eq!(admin.call("POST", &sync, json!({})).0, 200);
    case.synced();

    let change = json!({ "currentPassword": admin.password, "newPassword": "only fifteen ch" });
    assert!(admin.refused("PUT", "/account/password", change).contains("passwordPattern"));
    for password in ["wrong", &admin.password] {
        admin.refused("POST", "/session", json!({ "username": "admin", "password": password }));
    }
}

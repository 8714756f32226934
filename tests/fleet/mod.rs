//! Many clusters: their Secrets, the shards that share them, and spokes.
//!
//! One pushed API server stands for several clusters, each behind a proxy of its own.

mod caches;
mod secrets;
mod shards;
mod spoke_access;
pub mod spokes;

use std::{
    process::{Command, Output},
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use swell_testbed::{ClusterOptions, Proxy};

use crate::world::*;

fn pushed() -> Arc<Cluster> {
    static CLUSTER: LazyLock<Arc<Cluster>> =
        LazyLock::new(|| Cluster::start(ClusterOptions { controllers: false, ..Default::default() }).unwrap().into());
    CLUSTER.clone()
}

/// The pushed API server under a name and an address of its own.
struct Remote {
    name: String,
    link: Proxy,
}

impl Remote {
    fn new(name: &str) -> Self {
        Self { name: name.into(), link: Proxy::start(pushed().url()).unwrap() }
    }

    fn server(&self) -> String {
        format!("https://{}", self.link.address())
    }

    /// Writes its Secret. `login` is merged into `config`, and `more` into the Secret's data.
    fn register(&self, hub: &Case, login: Value, more: Value) {
        let config = json!({ "tlsClientConfig": { "caData": BASE64_STANDARD.encode(pushed().authority().pem()) } });
        let data = json!({ "name": self.name, "server": self.server(), "config": config.with(login).to_string() });
        hub.apply_in_hub(typed_secret("cluster", &self.name, data.with(more)));
    }

    /// A new Application with the ConfigMap `settings`, sent here by name.
    fn deploy(&self, hub: &Case) -> Case {
        let case = hub.sibling().on(&pushed());
        case.commit_objects([config_map("settings", "one")]);
        case.create_app(to(&self.name));
        case
    }

    /// Its Leases in the cluster itself and on the hub; null where there is none.
    fn leases(&self, hub: &Case) -> (Value, Value) {
        let id = swell_cluster::Clusters::id_of(&self.server());
        let name = format!("swell-{}-{id}", hub_id(hub));
        let own = pushed().api.get("Lease", "kube-system", &name).unwrap().unwrap_or_default();
        (own, hub.get_in_hub("Lease", &format!("swell-{id}")))
    }
}

fn hub_id(hub: &Case) -> String {
    hub.world.hub.api.get("Namespace", "", hub.hub_namespace()).unwrap().unwrap().uid().to_owned()
}

/// The patch for an Application whose destination is a cluster's name.
pub fn to(name: &str) -> Value {
    json!({ "spec": { "destination": { "server": null, "name": name } } })
}

/// The part of a cluster's `config` for an administrator of the pushed cluster.
fn certificate(user: &str) -> Value {
    let identity = pushed().admin_identity(user).unwrap();
    let (certificate, key) = (BASE64_STANDARD.encode(identity.certificate), BASE64_STANDARD.encode(identity.key));
    json!({ "tlsClientConfig": { "certData": certificate, "keyData": key } })
}

fn token_of(cluster: &Cluster, namespace: &str, account: &str) -> String {
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
    let request = json!({ "apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {} });
    cluster.api.request("POST", &path, Some(("application/json", &request))).unwrap().str_at("/status/token").to_owned()
}

/// Changes `settings` by hand, and waits for Swell to put it back.
#[track_caller]
pub fn drift_and_heal(case: &Case) {
    let wanted = case.value("settings");
    case.patch("ConfigMap", "settings", json!({ "data": { "value": "drifted" } }));
    case.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == wanted);
}

#[track_caller]
fn wait_unknown(case: &Case, why: &str) {
    case.wait_app(&format!("Unknown, because {why:?}"), |app| {
        let says_why = condition(app, "ComparisonError").is_some_and(|message| message.contains(why));
        says_why && (sync(app), health(app)) == ("Unknown", "Unknown")
    });
}

/// Runs `swell spoke` as the hub's administrator.
fn swell_spoke(hub: &Case, args: &[&str]) -> Output {
    let mut command = Command::new(&hub.swell().options.binary);
    command.arg("spoke").args(args).env_clear().envs(hub.swell().options.env.iter().cloned());
    command.env("SWELL_KUBECONFIG", hub.world.hub.admin_kubeconfig(&unique_name()).unwrap());
    command.env("SWELL_NAMESPACE", hub.hub_namespace()).env("SWELL_STATE_DIR", hub.swell().state_dir("up"));
    command.env("SWELL_IMAGE", "swell:test").output().unwrap()
}

#[track_caller]
fn succeed(output: Output) -> Vec<u8> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// What `swell spoke add` printed.
pub struct Install(Vec<Value>);

impl Install {
    #[track_caller]
    pub fn issue(hub: &Case, name: &str, hub_address: impl ToString, more: &[&str]) -> Self {
        let address = hub_address.to_string();
        let printed = succeed(swell_spoke(hub, &[&["add", name, "--hub-address", &address], more].concat()));
        let documents = swell_manifest::yaml::read_documents(&printed).unwrap();
        Self(documents.into_iter().map(|document| document.value).collect())
    }

    fn object(&self, kind: &str) -> &Value {
        self.0.iter().find(|object| object.kind() == kind).unwrap()
    }

    fn credentials(&self) -> &str {
        self.object("Secret").str_at("/stringData/credentials")
    }
}

//! From repositories, registries and web servers to manifests in the cluster.

mod access;
mod attributes;
mod charts;
mod economy;
mod faults;
mod offline;
mod revisions;
mod sidecars;
mod signatures;
mod tools;

use swell_testbed::{ServerOptions, Tls};

use crate::world::*;

const USER: &str = "reader";
const PASSWORD: &str = "it's $(a) \"pass\\word\"";

const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";
/// Makes a ConfigMap named after its chart, which holds `.Values.value` and the chart's version.
const TEMPLATE: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Chart.Name }} }
data: {value: {{ .Values.value | default \"\" | quote }}, version: {{ .Chart.Version | quote }} }
";

fn with_login(tls: Tls) -> ServerOptions {
    ServerOptions { tls, login: Some((USER.into(), PASSWORD.into())) }
}

fn file(content: impl ToString) -> Change {
    Change::File(content.to_string().into_bytes())
}

impl Case {
    /// Creates the Application with these fields in its source.
    #[track_caller]
    fn create_with_source(&self, source: Value) {
        self.create_app(json!({ "spec": { "source": source } }));
    }

    #[track_caller]
    fn set_source(&self, source: Value) {
        self.patch_app(json!({ "spec": { "source": source } }));
    }

    #[track_caller]
    fn wait_data(&self, config_map: &str, key: &str, value: &str) {
        self.wait("ConfigMap", config_map, |object| object["data"][key] == value);
    }

    #[track_caller]
    fn wait_error(&self, text: &str) -> String {
        self.wait_condition("ComparisonError", text)
    }

    #[track_caller]
    fn add_secret(&self, kind: &str, data: Value) {
        self.apply_in_hub(typed_secret(kind, &self.name, data));
    }

    /// Trusts an authority for all servers on loopback. It needs a Swell of its own.
    #[track_caller]
    fn trust(&self, pem: String) {
        self.apply_in_hub(object("v1", "ConfigMap", "argocd-tls-certs-cm", json!({ "data": { "127.0.0.1": pem } })));
    }

    #[track_caller]
    fn add_project(&self, repositories: Value) {
        let spec = json!({
            "sourceRepos": repositories,
            "destinations": [{ "server": "*", "namespace": "*" }],
            "clusterResourceWhitelist": [{ "group": "", "kind": "Namespace" }],
        });
        self.apply_in_hub(object("argoproj.io/v1alpha1", "AppProject", &self.name, json!({ "spec": spec })));
    }

    /// With another secret than Swell's, so it can see events and bundles but open no bundle.
    fn connect_to_bus(&self) -> (tokio::runtime::Runtime, swell_bus::Bus) {
        let options = swell_bus::Options {
            nats: Some(self.swell().nats().unwrap().url()),
            secret: Some("not the services' secret".into()),
            ..Default::default()
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let bus = runtime.block_on(swell_bus::Bus::connect(&options)).unwrap();
        (runtime, bus)
    }

    /// How many times a renderer has rendered this Application, cache hits aside.
    fn renders(&self) -> usize {
        let log = self.log(ALL);
        let lines = log.lines().filter(|line| line.contains(r#""rendered""#));
        lines.filter(|line| yaml(line)["application"] == self.name).count()
    }
}

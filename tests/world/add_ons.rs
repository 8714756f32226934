//! A Swell that runs Flux's objects and profiles. It looks at every namespace, so it has a cluster to itself.

use std::{process::Command, sync::LazyLock};

use serde_json::{Value, json};
use swell_api::foreign::{CAPI_CLUSTER, FLUX, FLUX_INSTANCE, SVELTOS};
use swell_manifest::Object;
use swell_testbed::{Chart, FileServer, Scratch, ServerOptions};
use swell_tools::Tool;

use super::{Case, Private, deployment};

/// `settings` are added to `argocd-cm`.
pub fn start_add_ons(swell: Private, mut settings: Value) -> Case {
    (settings["swell.flux.enabled"], settings["swell.profiles.enabled"]) = ("true".into(), "true".into());
    let case = swell.own_cluster().settings(settings).start();
    for kind in [CAPI_CLUSTER, FLUX_INSTANCE] {
        case.apply(kind.crd());
    }
    for kind in FLUX.into_iter().chain(SVELTOS) {
        case.wait("CustomResourceDefinition", kind.crd().name(), |crd| truth(crd, "Established") == "True");
    }
    case.create_namespace();
    case
}

/// A case, with its namespace, on the one that these tests share.
pub fn add_ons() -> Case {
    static FIRST: LazyLock<Case> = LazyLock::new(|| start_add_ons(Private::up(), json!({})));
    let case = FIRST.sibling();
    case.create_namespace();
    case
}

/// Null if there is none.
pub fn status_condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    object.list_at("/status/conditions").iter().find(|one| one["type"] == name).unwrap_or(&Value::Null)
}

pub fn truth<'a>(object: &'a Value, name: &str) -> &'a str {
    status_condition(object, name).str_at("/status")
}

/// A Helm repository with the chart `shop`: the Deployment `web`, and `.Values.data` in the ConfigMap `settings`.
pub fn shop_repository(versions: &[&str]) -> FileServer {
    let server = FileServer::start(ServerOptions::default()).unwrap();
    versions.iter().for_each(|version| server.publish(&shop(version)).unwrap());
    server
}

pub fn shop(version: &str) -> Chart {
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {{ toJson .Values.data }} }";
    let web = deployment("web", "{{ .Values.image }}").to_string();
    let values = "{image: 'web:1', data: {value: default}}";
    let files = [("values.yaml", values), ("templates/settings.yaml", settings), ("templates/web.yaml", &web)];
    Chart::package("shop", version, &files).unwrap()
}

impl Case {
    /// Waits for a Ready condition of the present generation with this reason and text.
    #[track_caller]
    pub fn wait_reason(&self, kind: &str, name: &str, reason: &str, text: &str) -> Value {
        self.wait(kind, name, |object| {
            let ready = status_condition(object, "Ready");
            ready["observedGeneration"] == object["metadata"]["generation"]
                && ready["reason"] == reason
                && ready.str_at("/message").contains(text)
        })
    }

    /// Runs `flux` or `helm` against the case's cluster and namespace, and returns all that it prints.
    #[track_caller]
    pub fn run(&self, tool: Tool, arguments: &str) -> String {
        let home = Scratch::new("home").unwrap();
        let mut command = Command::new(tool.ensure().unwrap());
        command.env("HOME", home.path()).arg("--kubeconfig").arg(self.cluster.admin_kubeconfig(&self.name).unwrap());
        let output = command.args(["--namespace", &self.name]).args(arguments.split(' ')).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{arguments}: {text}\n{}", self.log_tail());
        text
    }

    /// Helm's records in the case's namespace, such as `1 deployed`.
    #[track_caller]
    pub fn revisions(&self) -> Vec<String> {
        let describe = |secret: &Value| Some(format!("{} {}", secret.label("version")?, secret.label("status")?));
        self.list("Secret").iter().filter_map(describe).collect()
    }
}

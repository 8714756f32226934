//! What tests share, and how a test gets a Swell of its own.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use swell_testbed::{
    Cluster, ClusterOptions, GitServer, Installation, InstallationOptions, Layout, OtlpReceiver, ServerOptions, Span,
};

use super::{Case, namespace, object, unique_name};

/// `SWELL_TEST_BINARY`, when the tests are built, names another, such as a release build.
pub const BINARY: &str = match option_env!("SWELL_TEST_BINARY") {
    Some(other) => other,
    None => env!("CARGO_BIN_EXE_swell"),
};

/// A running Swell and its hub.
pub struct World {
    pub swell: Installation,
    pub hub: Arc<Cluster>,
    pub(super) is_private: bool,
    otlp: Option<OtlpReceiver>,
}

/// `SWELL_TEST_CRDS` may name a file of CRDs to install first, such as Argo CD's own.
pub fn start_cluster() -> Arc<Cluster> {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    if let Some(file) = std::env::var_os("SWELL_TEST_CRDS") {
        for crd in swell_manifest::yaml::read_documents(&std::fs::read(file).unwrap()).unwrap() {
            cluster.api.create("", &crd.value).unwrap();
        }
    }
    cluster.into()
}

pub(super) fn git_server() -> &'static GitServer {
    static SERVER: LazyLock<GitServer> = LazyLock::new(|| GitServer::start(ServerOptions::default()).unwrap());
    &SERVER
}

impl World {
    /// The control plane under the shared Swell and most private ones. No test may stop it.
    pub fn shared_cluster() -> Arc<Cluster> {
        static CLUSTER: LazyLock<Arc<Cluster>> = LazyLock::new(start_cluster);
        CLUSTER.clone()
    }

    pub(super) fn shared() -> Arc<Self> {
        static WORLD: LazyLock<Arc<World>> = LazyLock::new(|| {
            let hub = World::shared_cluster();
            let swell = Installation::start(&hub, InstallationOptions::new(BINARY, Layout::Up)).unwrap();
            World { swell, hub, is_private: false, otlp: None }.into()
        });
        WORLD.clone()
    }

    /// The spans received so far.
    pub fn spans(&self) -> Vec<Span> {
        self.otlp.as_ref().expect("start it with Private::otlp").spans()
    }
}

/// Builds a Swell for one test, with a hub namespace, a NATS and a user in the audit log of its own.
pub struct Private {
    options: InstallationOptions,
    hub: Option<Arc<Cluster>>,
    objects: Vec<Value>,
    otlp: Option<OtlpReceiver>,
}

impl Private {
    /// One process, called `up`.
    pub fn up() -> Self {
        Self::with_layout(Layout::UpWithNats)
    }

    /// A process for each service; see [`Layout::Separate`] for their names.
    pub fn separate(renderers: usize, shards: usize) -> Self {
        Self::with_layout(Layout::Separate { renderers, shards })
    }

    pub fn with_layout(layout: Layout) -> Self {
        let name = unique_name();
        let options = InstallationOptions {
            namespace: format!("hub-{name}"),
            user: format!("swell-{name}"),
            ..InstallationOptions::new(BINARY, layout)
        };
        Self { options, hub: None, objects: Vec::new(), otlp: None }
    }

    /// Runs another program than the `swell` under test.
    pub fn binary(mut self, binary: impl Into<std::path::PathBuf>) -> Self {
        self.options.binary = binary.into();
        self
    }

    /// A hub that no other test uses, so that it may go down. It costs some seconds.
    pub fn own_cluster(self) -> Self {
        self.on(&start_cluster())
    }

    pub fn on(mut self, hub: &Arc<Cluster>) -> Self {
        self.hub = Some(hub.clone());
        self
    }

    /// The data of `argocd-cm`.
    pub fn settings(self, data: Value) -> Self {
        self.object(object("v1", "ConfigMap", "argocd-cm", json!({ "data": data })))
    }

    /// An object that is in the hub namespace before Swell starts.
    pub fn object(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    /// A variable for every process. Each flag has one.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.options.env.push((name.into(), value.to_string()));
        self
    }

    /// Exports traces to a receiver; [`World::spans`] reads them.
    pub fn otlp(mut self) -> Self {
        let url = self.otlp.insert(OtlpReceiver::start().unwrap()).http.url();
        self.env("OTEL_EXPORTER_OTLP_ENDPOINT", url).env("OTEL_BSP_SCHEDULE_DELAY", 100)
    }

    pub fn start(self) -> Case {
        let hub = self.hub.unwrap_or_else(World::shared_cluster);
        let hub_namespace = &self.options.namespace;
        if !self.objects.is_empty() {
            hub.api.apply(super::HAND, "", &namespace(hub_namespace)).unwrap();
        }
        for object in &self.objects {
            hub.api.apply(super::HAND, hub_namespace, object).unwrap();
        }
        let swell = Installation::start(&hub, self.options).unwrap();
        Case::within(World { swell, hub, is_private: true, otlp: self.otlp }.into())
    }
}

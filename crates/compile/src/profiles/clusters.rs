//! The clusters that profiles choose from, and how each is reached.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_api::{
    foreign::{CAPI_CLUSTER, CLUSTER_SUMMARY, EVENT_TRIGGER, SVELTOS_CLUSTER},
    names,
};
use swell_manifest::Object;
use swell_sets::Selector;

use super::kubeconfig;
use crate::{
    Filter, Objects, Pass, Question, Stop,
    conditions::{condition, shorten},
    json::{bytes_of, data_of, is_on, or, pick},
    owner::{Owner, short_id},
    pass::{Result, name_of},
    world::{HUB, SECRET},
};

/// As a summary's `clusterType` has them.
const TYPES: [&str; 3] = ["Capi", "Sveltos", "Argo"];

/// A summary's label, unless the name is too long for one.
pub const CLUSTER_NAME: &str = "projectsveltos.io/cluster-name";
pub const MAX_LABEL_LENGTH: usize = 63;

/// Holds a cluster object that profiles can select.
#[derive(Clone)]
pub struct Cluster {
    pub kind: &'static str,
    pub object: Arc<Value>,
}

fn objects(pass: &Pass, kind: &str) -> Objects {
    match kind {
        "Capi" => Objects::of(CAPI_CLUSTER),
        "Sveltos" => Objects::of(SVELTOS_CLUSTER),
        _ => Objects::of(SECRET).within(pass.namespace).labelled(names::SECRET_TYPE, "cluster"),
    }
}

impl Cluster {
    /// One that is being deleted is gone: its add-ons go with it.
    fn of(kind: &'static str, object: Arc<Value>) -> Option<Self> {
        let is_registration = kind == "Argo" && object.label(names::COMPILED).is_some();
        (!is_registration && !object.is_deleting()).then_some(Self { kind, object })
    }

    pub fn all(pass: &Pass) -> Result<Vec<Self>> {
        let listed = TYPES.map(|kind| pass.list(objects(pass, kind), Filter::All).map(|objects| (kind, objects)));
        let listed = listed.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        Ok(listed
            .flat_map(|(kind, objects)| objects.into_iter().filter_map(move |object| Self::of(kind, object)))
            .collect())
    }

    pub fn of_summary(pass: &Pass, summary: &Value) -> Result<Option<Self>> {
        let Some(kind) = TYPES.into_iter().find(|kind| summary["spec"]["clusterType"] == *kind) else {
            return Ok(None);
        };
        let key = Filter::Key(format!("{}/{}", summary.namespace(), summary.str_at("/spec/clusterName")));
        Ok(pass.list(objects(pass, kind), key)?.pop().and_then(|object| Self::of(kind, object)))
    }

    pub fn name(&self) -> &str {
        self.object.name()
    }

    pub fn namespace(&self) -> &str {
        self.object.namespace()
    }

    pub fn reference(&self) -> Value {
        let object = &self.object;
        json!({"apiVersion": object.api_version(), "kind": object.kind(), "namespace": self.namespace(), "name": self.name()})
    }

    /// An empty selector matches nothing.
    pub fn matches(&self, selector: &Selector) -> bool {
        !selector.is_empty() && selector.matches(|key| self.object.label(key))
    }

    pub fn is_paused(&self) -> bool {
        is_on(&self.object, "/spec/paused") || self.object.annotation("cluster.x-k8s.io/paused").is_some()
    }

    /// Waiting for nodes would deadlock the add-on that brings the network.
    pub fn has_control_plane(&self) -> bool {
        let status = &self.object["status"];
        self.kind != "Capi"
            || condition(status, "ControlPlaneInitialized")["status"] == "True"
            || is_on(status, "/initialization/controlPlaneInitialized")
            || is_on(status, "/controlPlaneReady")
    }

    fn is_hub(&self) -> bool {
        is_hub(self.kind, self.namespace(), self.name())
    }

    /// As templates see it: of a cluster Secret, no credential.
    pub fn data(&self) -> Value {
        if self.kind != "Argo" {
            return Value::clone(&self.object);
        }
        let mut metadata = json!({"labels": {}, "annotations": {}});
        crate::json::merge(
            &mut metadata,
            pick(&self.object["metadata"], &["name", "namespace", "labels", "annotations"]),
        );
        crate::json::remove(&mut metadata["annotations"], names::LAST_APPLIED);
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "spec": pick(&json!(data_of(&self.object)), &["name", "server"])})
    }

    fn registration(&self) -> String {
        format!("cluster.{}", short_id(&format!("{}/{}/{}", self.kind, self.namespace(), self.name())))
    }

    fn check(&self) -> Result {
        match self.kind {
            "Sveltos" => crate::fields::check(&self.object["spec"], &[super::fields::SVELTOS_CLUSTER])
                .map_err(|stop| stop.about(name_of(&self.object))),
            _ => Ok(()),
        }
    }

    /// The destination of its Applications.
    pub fn server(&self, pass: &Pass) -> Result<String> {
        let server_in =
            |secret: &Value| data_of(secret).remove("server").unwrap_or_default().trim().trim_end_matches('/').into();
        if self.is_hub() {
            return Ok(HUB.into());
        } else if self.kind == "Argo" {
            return Ok(server_in(&self.object));
        }
        self.check()?;
        match pass
            .list(pass.compiled(SECRET), Filter::Key(format!("{}/{}", pass.namespace, self.registration())))?
            .pop()
        {
            Some(secret) => Ok(server_in(&secret)),
            None => self.prove(pass).and(Err(Stop::Waiting("registering the cluster".into()))),
        }
    }

    /// Clusters are told apart by URL. Were any kubeconfig enough, a tenant could name the URL of a cluster that somebody
    /// else has registered, and deploy with their credentials. Returns the server, the config and the version.
    fn prove(&self, pass: &Pass) -> Result<(String, String, String)> {
        let spec = &self.object["spec"];
        let (name, key) = match self.kind {
            "Capi" => (format!("{}-kubeconfig", self.name()), "value"),
            _ => (
                or(spec.str_at("/kubeconfigName"), &format!("{}-sveltos-kubeconfig", self.name())).into(),
                spec.str_at("/kubeconfigKeyName"),
            ),
        };
        let unusable = |stop: Stop| stop.because("ClusterUnusable").about(name_of(&self.object));
        self.check()?;
        let secret = pass.require(SECRET, self.namespace(), &name).map_err(unusable)?;
        let any_key = secret["data"].as_object().and_then(|data| data.keys().next()).map_or("", String::as_str);
        let bytes = bytes_of(&secret, or(key, any_key)).ok_or_else(|| format!("it has no key {}", or(key, "at all")));
        let (server, config) = bytes
            .and_then(|bytes| kubeconfig::read(&bytes).map_err(|error| error.to_string()))
            .map_err(|why| unusable(Stop::failed("", format!("the kubeconfig in {}: {why}", name_of(&secret)))))?;
        let answer = pass.ask(Question::Probe { server: server.clone(), config: config.clone() }).map_err(unusable)?;
        Ok((server, config, answer.unwrap_or_default().str_at("/version").into()))
    }
}

/// Sveltos's name for the cluster that it runs on.
pub fn is_hub(kind: &str, namespace: &str, name: &str) -> bool {
    (kind, namespace, name) == ("Sveltos", "mgmt", "mgmt")
}

pub fn selector(value: &Value, field: &str) -> Result<Selector> {
    let read =
        if value.is_null() { Ok(Default::default()) } else { swell_api::read(field, value).map(|(read, _)| read) };
    read.map_err(|error| error.to_string())
        .and_then(|selector| Selector::new(&selector).map_err(|why| format!("{field}.{why}")))
        .map_err(Stop::invalid)
}

fn is_wanted(pass: &Pass, cluster: &Cluster) -> Result<bool> {
    let summaries = pass.list(Objects::of(CLUSTER_SUMMARY), Filter::Label(CLUSTER_NAME, cluster.name().into()))?;
    let is_source = |trigger: &Arc<Value>| {
        selector(&trigger["spec"]["sourceClusterSelector"], "").is_ok_and(|sources| cluster.matches(&sources))
    };
    Ok(summaries.iter().any(|summary| summary.namespace() == cluster.namespace())
        || cluster.name().len() > MAX_LABEL_LENGTH
        || pass.list(Objects::of(EVENT_TRIGGER), Filter::Specs)?.iter().any(is_source))
}

/// Keeps a cluster Secret for a Cluster or a SveltosCluster. One that stops answering stays registered.
pub fn register(pass: &mut Pass, owner: &mut Owner, object: &Arc<Value>) -> Result {
    let kind = if owner.unit.kind == CAPI_CLUSTER { "Capi" } else { "Sveltos" };
    let Some(cluster) = Cluster::of(kind, object.clone()) else { return owner.clear(pass) };
    if !cluster.has_control_plane() {
        return Ok(());
    }
    // An administrator's credentials are copied only where they may be needed.
    if kind == "Capi" && !is_wanted(pass, &cluster)? {
        return owner.clear(pass);
    }
    let version = if cluster.is_hub() {
        Ok(String::new())
    } else {
        cluster.prove(pass).and_then(|(server, config, version)| {
            let name = format!("{}/{}/{}", kind.to_lowercase(), cluster.namespace(), cluster.name());
            let data = [("name".into(), name), ("server".into(), server), ("config".into(), config)].into();
            let more = json!({"metadata": {"labels": {names::SECRET_TYPE: "cluster"}}});
            owner.keep_secret(pass, &cluster.registration(), data, more).map(|()| version)
        })
    };
    if kind == "Capi" || version == Err(Stop::Pending) {
        return Ok(());
    }
    let mut status = if object["status"].is_object() { object["status"].clone() } else { json!({}) };
    status["ready"] = version.is_ok().into();
    status["connectionStatus"] = if version.is_ok() { "Healthy" } else { "Down" }.into();
    status["failureMessage"] = version.as_ref().err().map(|stop| shorten(stop.message())).into();
    if let Some(version) = version.ok().filter(|version| !version.is_empty()) {
        status["version"] = version.into();
    }
    pass.report(SVELTOS_CLUSTER, object, &status)
}

//! What a pass can ask.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_api::{foreign::Kind, handover};
use swell_manifest::{Object, split_api_version};

const fn kind(group: &'static str, version: &'static str, kind: &'static str, plural: &'static str) -> Kind {
    Kind { group, version, kind, plural }
}

pub const SECRET: Kind = kind("", "v1", "Secret", "secrets");
pub const CONFIG_MAP: Kind = kind("", "v1", "ConfigMap", "configmaps");
pub const APPLICATION: Kind = kind("argoproj.io", "v1alpha1", "Application", "applications");
pub const PROJECT: Kind = kind("argoproj.io", "v1alpha1", "AppProject", "appprojects");
pub const CRD: Kind = kind("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions");
/// The hub's own address as a destination.
pub const HUB: &str = "https://kubernetes.default.svc";

/// What is kept of an Application's managed fields.
const IS_COPY: &str = "swell.cd/is-copy";

/// [`handover::is_unconfirmed_copy`], for an Application that a pass has read.
pub fn is_copy(application: &Value) -> bool {
    application[IS_COPY] == true
}

/// Answers the reads of a pass from caches, without blocking.
pub trait World {
    /// What the filter lets through of the answer. When that changes, the pass is run again.
    fn read(&self, question: &Question, filter: Filter) -> Result<Vec<Arc<Value>>, Unknown>;

    /// A salt for an Application's new inputs. No reader can guess it, and it is the same in each pass.
    fn salt(&self, application: &str) -> String;
}

/// It has no `Debug`, because a probe holds a credential.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Question {
    /// A kind that the cluster does not serve has no objects.
    Objects(Objects),
    /// Answered with `{revision, name}`. A new `nonce` makes it a new question, and so a new fetch.
    Revision { source_json: String, project: String, is_index: bool, interval_seconds: u32, nonce: String },
    /// Answered with `{path: text}`, for the files of a commit that match the regular expression.
    Files { repository: String, revision: String, project: String, prefix: String, pattern: String },
    /// Answered with `{version}` once the server shows that the credentials in `config` are an administrator's.
    Probe { server: String, config: String },
}

/// Names a collection of objects to watch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Objects {
    /// A registered cluster's URL; empty for the hub.
    pub server: String,
    pub group: String,
    /// Another is read if this one is not served.
    pub version: String,
    pub kind: String,
    /// The name of the kind's CRD, if that is known.
    pub crd: String,
    /// Empty for all. It is ignored for a kind that has no namespaces.
    pub namespace: String,
    /// Empty for all.
    pub name: String,
    /// An empty value stands for any.
    pub labels: Vec<(String, String)>,
}

impl Objects {
    pub fn of(kind: Kind) -> Self {
        Self { crd: format!("{}.{}", kind.plural, kind.group), ..Self::typed(&kind.api_version(), kind.kind) }
    }

    pub fn typed(api_version: &str, kind: &str) -> Self {
        let (group, version) = split_api_version(api_version);
        Self { group: group.into(), version: version.into(), kind: kind.into(), ..Self::default() }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    pub fn named(self, namespace: &str, name: &str) -> Self {
        Self { name: name.into(), ..self.within(namespace) }
    }

    pub fn on(self, server: &str) -> Self {
        Self { server: if server == HUB { String::new() } else { server.into() }, ..self }
    }

    pub fn labelled(mut self, key: &str, value: &str) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    pub fn includes(&self, object: &Value) -> bool {
        let fits = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        (object.kind(), object.group()) == (&self.kind, &self.group)
            && (object.namespace().is_empty() || fits(&self.namespace, object.namespace()))
            && fits(&self.name, object.name())
            && self.labels.iter().all(|(key, value)| object.label(key).is_some_and(|found| fits(value, found)))
    }

    /// What is kept of an object: not the bulk that no pass reads.
    pub fn shape(&self, mut object: Value) -> Value {
        let is_record = self.labels.iter().any(|(key, value)| key == "owner" && value == "helm");
        if is_record {
            return shape_release(&object);
        }
        if self.kind == APPLICATION.kind && !self.labels.is_empty() && handover::is_unconfirmed_copy(&object) {
            object[IS_COPY] = true.into();
        }
        let unread: &[(&str, &str)] = match self.kind.as_str() {
            "Application" if self.group == APPLICATION.group && !self.labels.is_empty() => {
                &[("/status", "history"), ("/status/operationState/syncResult", "resources")]
            }
            "Secret" if !self.labels.is_empty() && is_inputs(&object) => &[("/data", swell_api::inputs::KEY)],
            "CustomResourceDefinition" if self.server.is_empty() => &[("/spec", "versions")],
            _ => &[],
        };
        for (pointer, field) in unread.iter().chain(&[("/metadata", "managedFields")]) {
            object.pointer_mut(pointer).and_then(Value::as_object_mut).map(|parent| parent.remove(*field));
        }
        object
    }
}

/// Selects what a pass reads of a collection, and so which changes repeat it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    All,
    /// The object with this [`key_of`].
    Key(String),
    Label(&'static str, String),
    /// All, but a change of status alone runs no pass.
    Specs,
    /// All, but only one that comes or goes runs a pass.
    Names,
}

impl Filter {
    pub fn admits(&self, object: &Value) -> bool {
        match self {
            Self::Key(key) => key.split_once('/') == Some((object.namespace(), object.name())),
            Self::Label(key, value) => object.label(key) == Some(value),
            Self::All | Self::Specs | Self::Names => true,
        }
    }

    pub fn notices(&self, old: Option<&Value>, new: Option<&Value>) -> bool {
        const SPEC: [&str; 4] = ["/spec", "/metadata/labels", "/metadata/annotations", "/metadata/deletionTimestamp"];
        match (self, old, new) {
            (Self::Names, Some(_), Some(_)) => false,
            (Self::Specs, Some(old), Some(new)) => SPEC.iter().any(|part| old.at(part) != new.at(part)),
            _ => old.into_iter().chain(new).any(|object| self.admits(object)),
        }
    }
}

pub fn key_of(object: &Value) -> String {
    format!("{}/{}", object.namespace(), object.name())
}

/// Unknown is never empty: nothing is withdrawn on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unknown {
    /// The answer is on its way.
    Pending,
    Failed(String),
}

/// Whether a Secret holds the inputs of a compiled Application.
pub fn is_inputs(secret: &Value) -> bool {
    secret.name().starts_with("inputs.")
}

/// One of Helm's Secrets, as the few facts that passes read. `snapshot` is in the form of a HelmRelease's history.
fn shape_release(secret: &Value) -> Value {
    let mut shaped = json!({"apiVersion": "v1", "kind": "Secret"});
    shaped["metadata"] = crate::json::pick(&secret["metadata"], &["name", "namespace", "labels", "resourceVersion"]);
    if let Some(record) = swell_release::records(std::slice::from_ref(secret)).pop() {
        (shaped["isOurs"], shaped["objects"]) = (record.is_ours.into(), record.objects.into());
        shaped["snapshot"] = json!({
            "version": record.version,
            "status": record.status,
            "chartName": record.chart,
            "chartVersion": record.chart_version,
            "appVersion": record.app_version,
            "firstDeployed": record.first_deployed,
            "lastDeployed": record.last_deployed,
            "configDigest": record.config_digest,
            "digest": record.digest,
        });
    }
    shaped
}

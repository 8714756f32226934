//! Which Application an object belongs to.

use serde::Serialize;
use serde_json::Value;
use swell_api::names;
use swell_manifest::{Object, ObjectKey};

const MAX_LABEL_LENGTH: usize = 63;

/// A `Method` says where an object carries the name of its Application.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Method {
    #[default]
    Annotation,
    Label,
    /// The label is for other tools, and is never read.
    AnnotationAndLabel,
}

/// `Tracking` marks objects as an Application's, and reads those marks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Tracking {
    pub method: Method,
    pub label: String,
    pub installation: String,
}

impl Default for Tracking {
    fn default() -> Self {
        Self { method: Method::default(), label: "app.kubernetes.io/instance".into(), installation: String::new() }
    }
}

impl Tracking {
    /// A cluster-scoped object's id carries the destination namespace.
    pub fn stamp(&self, manifest: &mut Value, app: &str, destination_namespace: &str) {
        let ObjectKey { group, kind, namespace, name } = ObjectKey::of(manifest);
        if self.method != Method::Label {
            let namespace = if namespace.is_empty() { destination_namespace } else { &namespace };
            manifest.set_annotation(names::TRACKING_ID, format!("{app}:{group}/{kind}:{namespace}/{name}"));
        }
        match self.method {
            Method::Annotation => {}
            Method::Label => manifest.set_label(&self.label, app),
            Method::AnnotationAndLabel => {
                let cut = app.get(..MAX_LABEL_LENGTH).unwrap_or(app);
                manifest.set_label(&self.label, cut.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()));
            }
        }
        if !self.installation.is_empty() {
            manifest.set_annotation(names::INSTALLATION_ID, &self.installation);
        }
    }

    /// `None` for an id that names another object: operators copy annotations to what they create.
    pub fn owner<'a>(&self, live: &'a Value) -> Option<&'a str> {
        if !self.installation.is_empty() && live.annotation(names::INSTALLATION_ID) != Some(&self.installation) {
            return None;
        }
        if self.method == Method::Label {
            return live.label(&self.label).filter(|app| !app.is_empty());
        }
        let (app, rest) = live.annotation(names::TRACKING_ID)?.split_once(':')?;
        let (group_kind, place) = rest.split_once(':')?;
        let (namespace, name) = place.split_once('/')?;
        let key = ObjectKey::of(live);
        let is_self = group_kind.split_once('/') == Some((&key.group, &key.kind))
            && name == key.name
            && (key.namespace.is_empty() || namespace == key.namespace);
        Some(app).filter(|app| is_self && !app.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn role() -> Value {
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "system:web"}})
    }

    #[test]
    fn every_method_reads_back_its_own_stamp() {
        for method in [Method::Annotation, Method::Label, Method::AnnotationAndLabel] {
            let tracking = Tracking { method, ..Tracking::default() };
            let mut object = role();
            assert_eq!(tracking.owner(&object), None);
            tracking.stamp(&mut object, "web", "prod");
            assert_eq!(tracking.owner(&object), Some("web"), "{method:?}");
        }
    }

    #[test]
    fn a_copied_id_or_another_installation_is_not_ours() {
        let mut object = role();
        Tracking::default().stamp(&mut object, "web", "prod");
        assert_eq!(
            object.annotation(names::TRACKING_ID),
            Some("web:rbac.authorization.k8s.io/ClusterRole:prod/system:web")
        );
        assert_eq!(Tracking { installation: "east".into(), ..Tracking::default() }.owner(&object), None);
        object["metadata"]["name"] = "copy".into();
        assert_eq!(Tracking::default().owner(&object), None);
    }
}

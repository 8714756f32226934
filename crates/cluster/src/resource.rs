//! Where a kind lives in the API.

use std::fmt::Write;

/// A resource names a kind in one version, and gives the paths of its objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
}

impl Resource {
    pub fn new(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        Self { group: group.into(), version: version.into(), kind: kind.into(), plural: plural.into() }
    }

    pub fn config_maps() -> Self {
        Self::new("", "v1", "ConfigMap", "configmaps")
    }

    pub fn secrets() -> Self {
        Self::new("", "v1", "Secret", "secrets")
    }

    pub fn namespaces() -> Self {
        Self::new("", "v1", "Namespace", "namespaces")
    }

    pub fn events() -> Self {
        Self::new("", "v1", "Event", "events")
    }

    pub fn leases() -> Self {
        Self::new("coordination.k8s.io", "v1", "Lease", "leases")
    }

    pub fn crds() -> Self {
        Self::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions")
    }

    pub fn applications() -> Self {
        Self::new("argoproj.io", "v1alpha1", "Application", "applications")
    }

    pub fn application_sets() -> Self {
        Self::new("argoproj.io", "v1alpha1", "ApplicationSet", "applicationsets")
    }

    pub fn projects() -> Self {
        Self::new("argoproj.io", "v1alpha1", "AppProject", "appprojects")
    }

    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// An empty namespace means the whole cluster.
    pub fn collection_path(&self, namespace: &str) -> String {
        let root = match self.group.as_str() {
            "" => format!("/api/{}", segment(&self.version)),
            group => format!("/apis/{}/{}", segment(group), segment(&self.version)),
        };
        match namespace {
            "" => format!("{root}/{}", segment(&self.plural)),
            namespace => format!("{root}/namespaces/{}/{}", segment(namespace), segment(&self.plural)),
        }
    }

    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection_path(namespace), segment(name))
    }
}

/// Names come from tenants' manifests, and must not add a query or a level to the path.
pub(crate) fn segment(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._:".contains(&byte) {
            escaped.push(char::from(byte));
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_a_query() {
        assert_eq!(Resource::secrets().path("a", "b?dryRun=#"), "/api/v1/namespaces/a/secrets/b%3FdryRun%3D%23");
        assert_eq!(Resource::crds().path("", "x.y"), "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/x.y");
    }
}

//! The images and addresses that objects name.

use std::collections::BTreeSet;

use serde_json::Value;
use swell_manifest::Object;

const POD_SPECS: [&str; 3] = ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];

/// A `Summary` holds the images and addresses for an Application's `status.summary`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub images: BTreeSet<String>,
    pub urls: BTreeSet<String>,
}

/// Returns the images of a manifest's containers, in order. As in Argo CD's results, init containers are left out.
pub(crate) fn container_images(manifest: &Value) -> Vec<String> {
    let containers = POD_SPECS.iter().filter_map(|spec| manifest.pointer(spec)?["containers"].as_array()).next();
    containers.into_iter().flatten().filter_map(|container| container["image"].as_str().map(String::from)).collect()
}

impl Summary {
    pub fn of<'a>(manifests: impl Iterator<Item = &'a Value>) -> Self {
        let mut summary = Self::default();
        for manifest in manifests {
            for pod in POD_SPECS.iter().filter_map(|pointer| manifest.pointer(pointer)) {
                let containers = pod.list_at("/containers").iter().chain(pod.list_at("/initContainers"));
                summary.images.extend(containers.filter_map(|container| container["image"].as_str().map(String::from)));
            }
            let annotations = manifest["metadata"]["annotations"].as_object().into_iter().flatten();
            let links = annotations.filter(|(name, _)| name.starts_with("link.argocd.argoproj.io/"));
            summary.urls.extend(links.filter_map(|(_, link)| link.as_str().map(String::from)));
            if manifest.kind() == "Ingress" {
                summary.add_ingress(manifest);
            }
        }
        summary
    }

    fn add_ingress(&mut self, ingress: &Value) {
        for rule in ingress.list_at("/spec/rules").iter().filter(|rule| rule["host"].is_string()) {
            let secured = ingress.list_at("/spec/tls").iter().any(|tls| tls.list_at("/hosts").contains(&rule["host"]));
            let scheme = if secured { "https" } else { "http" };
            for path in rule.list_at("/http/paths") {
                self.urls.insert(format!(
                    "{scheme}://{}{}",
                    rule.str_at("/host"),
                    path.str_at("/path").trim_end_matches('*')
                ));
            }
        }
    }
}

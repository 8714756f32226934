//! Asks an API server which kinds it serves, and where.
//!
//! A server that is starting leaves kinds out. Whoever acts on a kind's absence calls [`Client::check_ready`] first.

use serde_json::Value;
use swell_manifest::Object;

use crate::{ApiError, Client, Resource, resource::segment};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// An API resource is one kind, as the server serves it in one version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiResource {
    pub resource: Resource,
    pub namespaced: bool,
    /// It can be listed and watched.
    pub watchable: bool,
}

/// A discovery holds all that a server serves.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Discovery {
    /// The versions of a kind come in the server's order of preference.
    pub resources: Vec<ApiResource>,
    /// The groups whose aggregated API server does not answer. Their kinds are unknown, not absent.
    pub stale_groups: Vec<String>,
}

impl Client {
    /// Finds every kind, in two requests. Returns `None` if the server has no aggregated discovery.
    pub async fn discover_all(&self) -> Result<Option<Discovery>, ApiError> {
        let (core, groups) = tokio::try_join!(self.read("/api", AGGREGATED), self.read("/apis", AGGREGATED))?;
        let core = core.list_at("/items");
        Ok((!core.is_empty()).then(|| parse_aggregated(core.iter().chain(groups.list_at("/items")))))
    }

    /// Finds the kinds of one version of a group. There are none if that version is not served.
    pub async fn discover_version(&self, group: &str, version: &str) -> Result<Vec<ApiResource>, ApiError> {
        let path = match group {
            "" => format!("/api/{}", segment(version)),
            group => format!("/apis/{}/{}", segment(group), segment(version)),
        };
        let list = match self.read(&path, "application/json").await {
            Err(error) if error.is_not_found() => return Ok(Vec::new()),
            list => list?,
        };
        let entries = list.list_at("/resources").iter().filter(|entry| !entry.str_at("/name").contains('/'));
        let parse = |entry: &Value| ApiResource {
            resource: Resource::new(group, version, entry.kind(), entry.str_at("/name")),
            namespaced: entry["namespaced"] == true,
            watchable: is_watchable(entry),
        };
        Ok(entries.map(parse).collect())
    }

    /// Finds each `(group, kind)` outside the core group that is served, in the most preferred version that has it.
    ///
    /// A group's preferred version need not have all its kinds: Flux promotes them one by one.
    pub async fn discover_kinds(&self, wanted: &[(&str, &str)]) -> Result<Vec<ApiResource>, ApiError> {
        let (mut missing, mut found) = (wanted.to_vec(), Vec::new());
        for group in self.read("/apis", "application/json").await?.list_at("/groups") {
            let name = group.str_at("/name");
            for version in group.list_at("/versions") {
                if !missing.iter().any(|(group, _)| *group == name) {
                    break;
                }
                for served in self.discover_version(name, version.str_at("/version")).await? {
                    if let Some(index) = missing.iter().position(|kind| *kind == (name, &served.resource.kind)) {
                        missing.swap_remove(index);
                        found.push(served);
                    }
                }
            }
        }
        Ok(found)
    }
}

fn parse_aggregated<'a>(groups: impl Iterator<Item = &'a Value>) -> Discovery {
    let mut discovery = Discovery::default();
    for group in groups {
        for version in group.list_at("/versions") {
            if version["freshness"] == "Stale" {
                discovery.stale_groups.push(group.name().to_owned());
            }
            for entry in version.list_at("/resources") {
                let (kind, plural) = (entry.str_at("/responseKind/kind"), entry.str_at("/resource"));
                if !kind.is_empty() {
                    discovery.resources.push(ApiResource {
                        resource: Resource::new(group.name(), version.str_at("/version"), kind, plural),
                        namespaced: entry["scope"] == "Namespaced",
                        watchable: is_watchable(entry),
                    });
                }
            }
        }
    }
    discovery
}

fn is_watchable(entry: &Value) -> bool {
    ["list", "watch"].iter().all(|verb| entry.list_at("/verbs").iter().any(|offered| offered == verb))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_group_whose_server_does_not_answer_is_stale_and_a_bare_subresource_is_no_kind() {
        let widgets = json!({"resource": "widgets", "scope": "Namespaced", "responseKind": {"kind": "Widget"}, "verbs": ["list"]});
        let groups = [
            json!({"metadata": {"name": "a.io"}, "versions": [{"version": "v1", "resources": [widgets, {"resource": "x"}]}]}),
            json!({"metadata": {"name": "b.io"}, "versions": [{"version": "v1", "freshness": "Stale"}]}),
        ];
        let resource = Resource::new("a.io", "v1", "Widget", "widgets");
        let resources = vec![ApiResource { resource, namespaced: true, watchable: false }];
        assert_eq!(parse_aggregated(groups.iter()), Discovery { resources, stale_groups: vec!["b.io".into()] });
    }
}

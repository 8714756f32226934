//! Follows what pauses a hub: Argo CD's controller in its namespace, a gradual switch, and a restore that is under way.

use futures::future::select_all;
use jiff::Timestamp;
use serde_json::Value;
use swell_api::{handover::RESTORE_MARKER, names, switching};
use swell_manifest::Object;
use swell_policy::settings::Settings;

use crate::{Hub, Resource, Selection, Watched, loaded};

pub fn is_argo_cd_controller(workload: &Value) -> bool {
    workload.label("app.kubernetes.io/name").unwrap_or(workload.name()) == names::ARGO_CONTROLLER
}

/// These watches tell whether any of these causes applies.
pub struct HubPauses {
    /// For each kind, the workload of Argo CD's controller if it has or wants Pods.
    workloads: Vec<Watched<Option<String>>>,
    restore: Watched<Option<Timestamp>>,
    settings: Watched<Settings>,
}

impl HubPauses {
    /// Returns once it is known whether a restore is under way. With `ignores_argo_cd`, no workload is looked at.
    pub async fn start(hub: &Hub, ignores_argo_cd: bool) -> Self {
        let follow = |resource| {
            hub.mirror(resource, Selection::in_namespace(&hub.namespace), |workloads| {
                let runs = |workload: &&Value| {
                    is_argo_cd_controller(workload)
                        && (workload.int_at("/spec/replicas") != Some(0)
                            || workload.int_at("/status/replicas") > Some(0))
                };
                workloads.values().find(runs).map(|workload| format!("{} {}", workload.kind(), workload.name()))
            })
        };
        let workloads = if ignores_argo_cd { Vec::new() } else { Hub::workload_kinds().map(follow).into() };
        let marker = Selection::named(&hub.namespace, RESTORE_MARKER);
        let mut restore = hub.mirror(Resource::config_maps(), marker, |markers| {
            let created = |marker: &Value| marker.str_at("/metadata/creationTimestamp").parse().unwrap_or_default();
            markers.values().next().map(created)
        });
        loaded(&mut restore).await;
        let mut settings = hub.settings();
        loaded(&mut settings).await;
        Self { workloads, restore, settings }
    }

    /// Whether Swell runs only what was moved to it. Argo CD then runs all sets, and sends all notifications.
    pub fn is_gradual(&self) -> bool {
        self.settings.borrow().as_deref().is_some_and(|settings| switching::is_gradual(&settings.config))
    }

    /// The kind and name of the workload, while Argo CD's controller runs.
    pub fn argo_cd(&self) -> Option<String> {
        self.workloads.iter().find_map(|workload| workload.borrow().as_deref()?.clone())
    }

    /// When the restore that is under way began, by the API server's clock.
    pub fn restore_start(&self) -> Option<Timestamp> {
        *self.restore.borrow().as_deref()?
    }

    /// Waits until any may have changed. Safe to use in `select!`.
    pub async fn changed(&mut self) {
        let workloads = async {
            if self.workloads.is_empty() {
                return std::future::pending().await;
            }
            select_all(self.workloads.iter_mut().map(|workload| Box::pin(workload.changed()))).await.0
        };
        tokio::select! {
            Ok(()) = workloads => {}
            Ok(()) = self.restore.changed() => {}
            Ok(()) = self.settings.changed() => {}
            else => std::future::pending().await,
        }
    }
}

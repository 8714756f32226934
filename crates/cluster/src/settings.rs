//! Follows the settings in force: Argo CD's ConfigMaps, its workloads' flags, and the flags that are remembered.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use swell_api::names::{COMPILED, SECRET_TYPE};
use swell_policy::settings::{CONFIG_MAP, FLAGS_MAP, Flags, PARAMETERS_MAP, Reading, Reference, Settings, Workload};
use tokio::{sync::watch, time::sleep};

use crate::{
    ApiError, Data, Hub, Resource, Selection, Watched,
    hub::{secret, strings},
    loaded,
};

/// After a request that the hub did not answer.
const RETRY: Duration = Duration::from_secs(1);
/// After a ConfigMap or a Secret turned out to be missing or forbidden.
const RECHECK: Duration = Duration::from_secs(15);

impl Hub {
    /// The kinds of Argo CD's workloads.
    pub fn workload_kinds() -> [Resource; 2] {
        [("StatefulSet", "statefulsets"), ("Deployment", "deployments")]
            .map(|(kind, plural)| Resource::new("apps", "v1", kind, plural))
    }

    /// Every process reads the workloads for itself, so none can act before a flag has reached it.
    pub fn settings(&self) -> Watched<Settings> {
        let start = || {
            let (sender, receiver) = watch::channel(None);
            // The task must not keep its own receiver alive.
            let hub = Self { settings: Arc::default(), ..self.clone() };
            tokio::spawn(async move {
                tokio::select! {
                    () = hub.follow_settings(&sender) => {}
                    () = sender.closed() => {}
                }
            });
            receiver
        };
        self.settings.get_or_init(start).clone()
    }

    /// The project and the URL of each repository Secret that names a project.
    pub fn project_repositories(&self) -> Watched<Vec<(String, String)>> {
        // A compiled Secret is a tenant's doing, and must not widen a project.
        let labels = Some(format!("{SECRET_TYPE}=repository,!{COMPILED}"));
        self.mirror(Resource::secrets(), Selection { labels, ..Selection::in_namespace(&self.namespace) }, |secrets| {
            let scoped = secrets.values().map(secret).filter_map(|secret| {
                Some((secret.data.get("project")?.trim().to_owned(), secret.data.get("url")?.trim().to_owned()))
            });
            scoped.filter(|(project, _)| !project.is_empty()).collect()
        })
    }

    async fn follow_settings(&self, sender: &watch::Sender<Option<Arc<Settings>>>) {
        let [mut config, mut parameters, mut stored] =
            [CONFIG_MAP, PARAMETERS_MAP, FLAGS_MAP].map(|name| self.config_map(name));
        let (reader, mut readings) = watch::channel(None);
        let combine = async {
            loop {
                let (now, found) = (loaded(&mut stored).await, loaded::<Vec<Reading>>(&mut readings).await);
                let (own, flags) = (loaded(&mut config).await, Flags::new(&now, &found));
                let settings = Settings::new(&own, &*loaded(&mut parameters).await, flags);
                let previous = sender.borrow().clone();
                let known = previous.as_ref().map_or(&[][..], |previous| &previous.stops);
                settings.stops.iter().filter(|stop| !known.contains(stop)).for_each(|stop| tracing::error!("{stop}"));
                if previous.as_deref() != Some(&settings) {
                    sender.send_replace(Some(Arc::new(settings)));
                }
                tokio::select! {
                    Ok(()) = config.changed() => {}
                    Ok(()) = parameters.changed() => {}
                    Ok(()) = stored.changed() => {}
                    Ok(()) = readings.changed() => {}
                    else => return,
                }
            }
        };
        tokio::join!(combine, self.follow_workloads(&reader));
    }

    async fn follow_workloads(&self, sender: &watch::Sender<Option<Arc<Vec<Reading>>>>) {
        let [sets, deployments] = Self::workload_kinds();
        let (mut sets, mut deployments) = tokio::join!(self.workloads(sets), self.workloads(deployments));
        loop {
            let mut readings = Vec::new();
            for workloads in [loaded(&mut sets).await, loaded(&mut deployments).await] {
                for workload in workloads.iter() {
                    readings.push(self.read_workload(workload).await);
                }
            }
            let is_incomplete = readings.iter().any(|reading| matches!(reading, Reading::Incomplete { .. }));
            sender.send_replace(Some(Arc::new(readings)));
            tokio::select! {
                Ok(()) = sets.changed() => {}
                Ok(()) = deployments.changed() => {}
                () = sleep(RECHECK), if is_incomplete => {}
                else => return,
            }
        }
    }

    /// Argo CD's workloads of one kind; none if they may not be listed.
    async fn workloads(&self, resource: Resource) -> Watched<Vec<Workload>> {
        let list = || self.client.list_metadata(&resource, &self.namespace, "");
        if let Err(error) = self.answer(list).await {
            tracing::warn!(%error, "cannot look for Argo CD's flags: only those in {FLAGS_MAP} count");
            return watch::channel(Some(Arc::default())).1;
        }
        self.mirror(resource, Selection::in_namespace(&self.namespace), |objects| {
            objects.values().filter_map(Workload::of).collect()
        })
    }

    async fn read_workload(&self, workload: &Workload) -> Reading {
        let (component, mut found) = (workload.component, BTreeMap::new());
        for reference in workload.references() {
            let problem = match self.read_reference(&reference).await {
                Ok(None) if !reference.is_optional => "does not exist: restore it, or delete that workload".to_owned(),
                Ok(data) => {
                    found.insert(reference, data.unwrap_or_default());
                    continue;
                }
                Err(error) => format!("cannot be read: {error}"),
            };
            let reason = format!("{} takes variables from the {reference}, which {problem}", workload.name);
            return Reading::Incomplete { component, reason };
        }
        Reading::Complete { component, values: workload.values(&found) }
    }

    async fn read_reference(&self, reference: &Reference) -> Result<Option<Data>, ApiError> {
        let resource = if reference.is_secret { Resource::secrets() } else { Resource::config_maps() };
        // The services may list, and need no right to get.
        let named = format!("metadata.name={}", reference.name);
        let objects = self.answer(|| self.client.list(&resource, &self.namespace, &named)).await?;
        Ok(objects
            .first()
            .map(|object| if reference.is_secret { secret(object).data } else { strings(&object["data"]) }))
    }

    /// Asks until the hub answers or forbids. A server that is starting forbids everything, and is not believed.
    async fn answer<T, F>(&self, request: impl Fn() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let mut was_ready = false;
        loop {
            let error = match request().await {
                Err(error) if !error.is_forbidden() || !was_ready => error,
                answer => return answer,
            };
            was_ready = error.is_forbidden() && self.client.check_ready().await.is_ok();
            if !was_ready {
                tracing::warn!(%error, "waiting for the hub");
                sleep(RETRY).await;
            }
        }
    }
}

//! A watch that never ends: it lists, follows, and lists again after any failure.

use std::time::Duration;

use futures::{StreamExt, stream, stream::BoxStream};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    runtime::{watcher, watcher::Event},
};
use serde_json::Value;

use crate::{ApiError, Client, Resource};

/// Small pages bound memory. A CRD can be a megabyte.
const PAGE: u32 = 200;
const CRD_PAGE: u32 = 20;

pub enum Change {
    /// A full listing follows. What it leaves out by [`Change::Listed`] is gone.
    Listing,
    Listed,
    Put(Value),
    Deleted(Value),
    /// What was reported may be stale until the next [`Change::Listed`].
    Failed(ApiError),
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Empty for the whole cluster.
    pub namespace: String,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

impl Selection {
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn named(namespace: &str, name: &str) -> Self {
        Self { fields: Some(format!("metadata.name={name}")), ..Self::in_namespace(namespace) }
    }
}

struct Watch {
    api: Api<DynamicObject>,
    resource: ApiResource,
    config: watcher::Config,
    events: Option<BoxStream<'static, watcher::Result<Event<DynamicObject>>>>,
    failures: u32,
}

impl Client {
    pub fn watch(&self, resource: &Resource, selection: Selection) -> BoxStream<'static, Change> {
        let page = if *resource == Resource::crds() { CRD_PAGE } else { PAGE };
        let resource = ApiResource {
            group: resource.group.clone(),
            version: resource.version.clone(),
            api_version: resource.api_version(),
            kind: resource.kind.clone(),
            plural: resource.plural.clone(),
        };
        let api = match selection.namespace.as_str() {
            "" => Api::all_with(self.kube.clone(), &resource),
            namespace => Api::namespaced_with(self.kube.clone(), namespace, &resource),
        };
        let config = watcher::Config {
            label_selector: selection.labels,
            field_selector: selection.fields,
            ..Default::default()
        };
        let watch = Watch { api, resource, config: config.page_size(page), events: None, failures: 0 };
        stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) }).boxed()
    }
}

impl Watch {
    async fn next(&mut self) -> Change {
        loop {
            if self.events.is_none() && self.failures > 0 {
                // The jitter spreads the listings after a server's restart, which ends every watch.
                let delay = Duration::from_millis(50 << self.failures.min(7));
                tokio::time::sleep(delay.mul_f64(rand::random_range(0.5..1.0))).await;
            }
            let events = self.events.get_or_insert_with(|| watcher(self.api.clone(), self.config.clone()).boxed());
            let error = match events.next().await {
                Some(Ok(Event::Init)) => return Change::Listing,
                Some(Ok(Event::InitDone)) => {
                    // Not zero: a server that allows listing but not watching must not be hammered.
                    self.failures = self.failures.min(4);
                    return Change::Listed;
                }
                Some(Ok(Event::InitApply(object))) => return Change::Put(self.to_json(object)),
                Some(Ok(Event::Apply(object))) => {
                    self.failures = 0;
                    return Change::Put(self.to_json(object));
                }
                Some(Ok(Event::Delete(object))) => return Change::Deleted(self.to_json(object)),
                Some(Err(error)) => describe(error),
                None => ApiError { code: 0, message: "the watch ended".into() },
            };
            // Resuming would be cheaper, but gives no sign of success while the kind is quiet.
            self.events = None;
            self.failures += 1;
            if error.code != 410 {
                return Change::Failed(error);
            }
        }
    }

    /// Items of a list come without their type.
    fn to_json(&self, object: DynamicObject) -> Value {
        let mut json = if object.data.is_object() { object.data } else { Value::Object(Default::default()) };
        json["metadata"] = serde_json::to_value(object.metadata).unwrap_or_default();
        json["apiVersion"] = self.resource.api_version.as_str().into();
        json["kind"] = self.resource.kind.as_str().into();
        json
    }
}

fn describe(error: watcher::Error) -> ApiError {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error.into(),
        watcher::Error::WatchError(status) => ApiError { code: status.code, message: status.message },
        error => ApiError { code: 0, message: error.to_string() },
    }
}

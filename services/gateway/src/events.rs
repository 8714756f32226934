//! The Kubernetes Events on the hub that say who did what through the API.

use std::time::Duration;

use serde_json::{Value, json};
use swell_cluster::Resource;
use swell_manifest::Object;
pub use swell_policy::events::Reason;
use swell_policy::events::{Event, EventSettings, Source};

use crate::{
    cache::{labels_of, project_of},
    call::{Call, or},
    error::Result,
    hub::{WRITES, without_managed_fields},
};

/// A client may look for the Event as soon as its call returns, so the call waits for it, but not for long.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// Records that the caller did `action`, such as "created project", to an Application, a project or a set. The change
/// has been made, so a failure is only logged.
pub async fn record(call: &Call, subject: &Value, reason: Reason, action: &str) {
    let project = project_of(subject);
    let labels = call.world.projects.get(project).map(|project| labels_of(&project.object)).unwrap_or_default();
    let settings = EventSettings::new(&call.world.settings.in_force, Source::Server, [(project, &labels)]);
    if !settings.records(reason) {
        return;
    }
    let user = or(&call.caller.username, "Unknown user");
    let message = format!("{user} {}", swell_mask::text(action));
    let event = Event { user: user.into(), ..Event::normal(reason, message) };
    let mut object = settings.object(subject, &event, jiff::Timestamp::now());
    swell_mask::json(&mut object);
    match tokio::time::timeout(WRITE_TIMEOUT, call.api.hub.client.create(&Resource::events(), &object, WRITES)).await {
        Ok(Ok(_)) => {}
        Ok(Err(error)) => tracing::warn!(%error, object = subject.name(), "cannot record an event"),
        Err(_) => tracing::warn!(object = subject.name(), "the hub is slow to record an event"),
    }
}

/// The Events about an object on the hub, as the message `application.Events`.
pub async fn list(call: &Call, subject: &Value) -> Result<Value> {
    let collection = Resource::events().collection_path(subject.namespace());
    let path = format!("{collection}?fieldSelector=involvedObject.uid%3D{}", subject.uid());
    let list = call.api.hub.client.read(&path, "application/json").await?;
    let items: Value = list.list_at("/items").iter().cloned().map(without_managed_fields).collect();
    Ok(json!({"metadata": {}, "items": items}))
}

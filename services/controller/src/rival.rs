//! Finds out whether another controller still runs some Applications.

use std::time::Duration;

use serde_json::json;
use swell_api::names;
use swell_cluster::{Hub, Patch, Resource};
use swell_manifest::Object;

use crate::WRITES;

/// Argo CD answers a refresh before anything else that it has to do, but may have to fetch and render for it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// Swell answers no refresh of a paused Application, so one that is answered shows another controller. A hub that cannot
/// be asked ends no pause.
pub async fn answers_a_refresh(hub: Hub, applications: Vec<(String, String)>) -> bool {
    let resource = Resource::applications();
    let patch = json!({"metadata": {"annotations": {names::REFRESH: "normal"}}});
    let mut is_answered = false;
    for (namespace, name) in &applications {
        let asked = hub.client.patch(&resource, (namespace, name), Patch::Merge, &patch, WRITES).await;
        is_answered |= asked.is_err();
    }
    tokio::time::sleep(ANSWER_TIMEOUT).await;
    for (namespace, name) in &applications {
        let app = hub.client.get(&resource, namespace, name).await;
        is_answered |= !matches!(app, Ok(Some(app)) if app.annotation(names::REFRESH).is_some());
    }
    is_answered
}

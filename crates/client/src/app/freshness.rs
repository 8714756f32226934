//! Keeps a command from answering for an older commit than the newest that Swell has heard of.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use swell_api::{names, switching::Mark};
use swell_manifest::Object;

use super::APPS;
use crate::connection::{Connection, Refusal};

/// An Application that changes all the time is refreshed rather than looked at again and again.
const MAX_LOOKS: usize = 3;
const PAUSE: Duration = Duration::from_millis(200);

/// Whether a refresh has been asked for that Swell is to answer.
pub fn awaits_refresh(app: &Value) -> bool {
    let is_skipped = app.annotation(names::SKIP_RECONCILE).is_some_and(|skip| skip.eq_ignore_ascii_case("true"));
    app.annotation(names::REFRESH).is_some() && (!is_skipped || Mark::of(app).is_swells())
}

/// Calls `read` until it returns a state of the Application that is about the newest commit. If the status lags,
/// this asks for a refresh. `read` must not return while [`awaits_refresh`] holds.
pub async fn newest(api: &Connection, name: &str, mut read: impl AsyncFnMut() -> Result<Value>) -> Result<Value> {
    for _ in 0..MAX_LOOKS {
        let app = read().await?;
        let diagnosis = diagnosis(api, name).await?;
        if diagnosis["current"] == false {
            break;
        }
        if diagnosis["resourceVersion"].as_str().is_none_or(|version| version == app.resource_version()) {
            return Ok(app);
        }
        tokio::time::sleep(PAUSE).await;
    }
    match api.get(&[APPS, name]).with("refresh", "normal").send().await {
        // A refresh that is late goes on.
        Err(error) if !has_status(&error, 504) => Err(error),
        _ => read().await,
    }
}

/// Refreshes the Application if its status lags, and fails if that takes too long.
pub async fn catch_up(api: &Connection, name: &str) -> Result<()> {
    if diagnosis(api, name).await?["current"] == false {
        api.get(&[APPS, name]).with("refresh", "normal").send().await?;
    }
    Ok(())
}

/// Null from Argo CD's server, which has no such route.
async fn diagnosis(api: &Connection, name: &str) -> Result<Value> {
    match api.get(&[APPS, name, "diagnosis"]).send().await {
        Err(error) if has_status(&error, 404) => Ok(Value::Null),
        diagnosis => diagnosis,
    }
}

fn has_status(error: &anyhow::Error, status: u16) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.status == status)
}

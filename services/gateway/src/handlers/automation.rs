//! Suspending and resuming automatic sync.
//!
//! The annotation is what suspends. `automated.enabled` follows it for Argo CD and its clients; nothing else in the spec
//! changes, so prune and self-heal come back as they were.

use serde_json::Value;
use swell_api::names;
use swell_cluster::Resource;
use swell_diagnosis::Automation;
use swell_manifest::Object;

use super::applications::{check_not_terminating, edit};
use crate::{
    call::Call,
    error::{Error, Result},
    requests::swell::ApplicationName,
};

fn set_of(app: &Value) -> Option<&str> {
    let mut owners = app.list_at("/metadata/ownerReferences").iter();
    owners.find(|owner| owner["kind"] == "ApplicationSet")?["name"].as_str()
}

/// A set may start its Applications' syncs itself.
fn check_switchable(app: &Value) -> Result<()> {
    check_not_terminating(app)?;
    if Automation::of(app) == Automation::Manual && set_of(app).is_none() {
        return Err(Error::precondition(format!("{} does not sync automatically", app.name())));
    }
    Ok(())
}

pub async fn suspend(call: Call, _: ApplicationName) -> Result<Value> {
    edit(&call, |app| {
        check_switchable(app)?;
        if Automation::of(app) == Automation::Automatic {
            app["spec"]["syncPolicy"]["automated"]["enabled"] = false.into();
        }
        if app.annotation(names::SUSPENDED).is_none() {
            app.set_annotation(names::SUSPENDED, &call.caller.username);
        }
        Ok(())
    })
    .await
}

/// A RollingSync keeps automation off in its Applications, or they would sync out of turn.
async fn is_rolled_out(call: &Call) -> Result<bool> {
    let Some(name) = set_of(&call.app) else { return Ok(false) };
    let set = call.api.hub.client.get(&Resource::application_sets(), call.app.namespace(), name).await?;
    Ok(set.is_some_and(|set| set.str_at("/spec/strategy/type") == "RollingSync"))
}

pub async fn resume(call: Call, _: ApplicationName) -> Result<Value> {
    let is_rolled_out = is_rolled_out(&call).await?;
    edit(&call, |app| {
        check_switchable(app)?;
        let was_suspended = Automation::of(app) == Automation::Suspended;
        if let Some(Value::Object(automated)) = app.pointer_mut("/spec/syncPolicy/automated")
            && automated.get("enabled") == Some(&false.into())
            && was_suspended
            && !is_rolled_out
        {
            automated.remove("enabled");
        }
        app.remove_annotation(names::SUSPENDED);
        Ok(())
    })
    .await
}

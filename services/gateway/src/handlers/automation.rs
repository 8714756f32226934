//! Suspending and resuming automatic sync. Only `automated.enabled` changes, so prune and self-heal come back as they were.

use serde_json::Value;
use swell_api::names;
use swell_diagnosis::Automation;
use swell_manifest::Object;

use super::applications::{check_not_terminating, edit};
use crate::{
    call::Call,
    error::{Error, Result},
};

fn check_switchable(app: &Value) -> Result<()> {
    check_not_terminating(app)?;
    match Automation::of(app) {
        Automation::Manual => Err(Error::precondition(format!("{} does not sync automatically", app.name()))),
        Automation::Automatic | Automation::Suspended => Ok(()),
    }
}

pub async fn suspend(call: Call) -> Result<Value> {
    let app = edit(&call, |app| {
        check_switchable(app)?;
        if Automation::of(app) == Automation::Automatic {
            app["spec"]["syncPolicy"]["automated"]["enabled"] = false.into();
            app.set_annotation(names::SUSPENDED, &call.caller.username);
        }
        Ok(())
    });
    let app = app.await?;
    if Automation::of(&app) == Automation::Suspended {
        return Ok(app);
    }
    resume(call).await?;
    Err(Error::precondition(
        "the Application CRD drops automated.enabled: install Swell's, or that of Argo CD 3.1 or later",
    ))
}

pub async fn resume(call: Call) -> Result<Value> {
    edit(&call, |app| {
        check_switchable(app)?;
        let automated = app.pointer_mut("/spec/syncPolicy/automated").and_then(Value::as_object_mut);
        automated
            .filter(|automated| automated.get("enabled") == Some(&false.into()))
            .map(|automated| automated.remove("enabled"));
        app.remove_annotation(names::SUSPENDED);
        Ok(())
    })
    .await
}

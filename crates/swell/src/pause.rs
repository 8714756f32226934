//! Stops a service that writes Applications while Argo CD's controller runs or shares the hub, and while a restore is under way.
//!
//! The controller itself goes on, to say so in each Application's status.

use anyhow::Result;
use futures::future::BoxFuture;
use swell_api::switching::GRADUAL;
use swell_cluster::{Hub, pauses::HubPauses};
use swell_service::Context;

fn cause(pauses: &HubPauses) -> Option<String> {
    if pauses.is_gradual() {
        return Some(format!("{GRADUAL} leaves this to Argo CD"));
    }
    let argo_cd = pauses.argo_cd().map(|workload| format!("Argo CD's controller runs as the {workload}"));
    argo_cd.or_else(|| pauses.restore_start().map(|_| "a restore is under way".to_owned()))
}

/// Runs `work`, and starts it anew after each pause, so that it decides nothing on what it had read before.
pub async fn run_unless_paused(
    service: &'static str,
    (context, hub): (Context, Hub),
    ignores_argo_cd: bool,
    work: impl Fn(Context, Hub) -> BoxFuture<'static, Result<()>>,
) -> Result<()> {
    let ready = context.readiness.register(service);
    let started = context.shutdown.run_until_cancelled(HubPauses::start(&hub, ignores_argo_cd)).await;
    let Some(mut pauses) = started else { return Ok(()) };
    loop {
        while let Some(cause) = cause(&pauses) {
            tracing::warn!(service, cause, "paused");
            ready.set();
            if context.shutdown.run_until_cancelled(pauses.changed()).await.is_none() {
                return Ok(());
            }
        }
        let shutdown = context.shutdown.child_token();
        let mut running = work(Context { shutdown: shutdown.clone(), ..context.clone() }, hub.clone());
        while cause(&pauses).is_none() {
            tokio::select! {
                result = &mut running => return result,
                () = pauses.changed() => {}
            }
        }
        shutdown.cancel();
        running.await?;
    }
}

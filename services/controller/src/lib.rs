//! Turns Applications into intents, and reports into status.
//!
//! It alone writes Applications. It knows nothing of Git, manifests or target clusters. Its decisions are in
//! [`swell_control`].

mod bootstrap;
mod effects;
mod events;
mod flags;
mod metrics;
mod rival;
mod run;
mod spokes;
mod world;

use swell_cluster::{Hub, WriteOptions};
use swell_control::{FIELD_MANAGER, Mode};
pub use swell_control::{Finding, Findings, Outcome};
use swell_service::Context;
use tokio::sync::watch;

/// The options of every write to the hub.
pub const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some(FIELD_MANAGER) };

/// With `ignores_argo_cd`, it goes on beside a controller of Argo CD's.
pub async fn run(context: Context, hub: Hub, ignores_argo_cd: bool) -> anyhow::Result<()> {
    let (ready, hub) = (context.readiness.register("controller"), hub.with_own_watches());
    let work = async {
        bootstrap::prepare(&hub).await?;
        let mode = if ignores_argo_cd { Mode::IgnoringArgoCd } else { Mode::Normal };
        let control = run::run(&context.bus, hub.clone(), mode, None, context.bus.resync_requests().await?, ready);
        tokio::select! {
            () = control => Ok(()),
            never = flags::keep(&hub) => match never {},
            Err(error) = spokes::admit(&context.bus, hub.clone()) => Err(error),
        }
    };
    context.shutdown.run_until_cancelled(work).await.unwrap_or(Ok(()))
}

/// Hands over what it finds instead of writing it. `findings` is `None` until the Applications are listed.
pub async fn observe(context: Context, hub: Hub, findings: watch::Sender<Option<Findings>>) -> anyhow::Result<()> {
    let (bus, ready) = (&context.bus, context.readiness.register("controller"));
    let work = async {
        run::run(bus, hub, Mode::Observing, Some(findings), bus.resync_requests().await?, ready).await;
        Ok(())
    };
    context.shutdown.run_until_cancelled(work).await.unwrap_or(Ok(()))
}

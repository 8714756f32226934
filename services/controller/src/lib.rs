//! Turns Applications into intents, and reports into status.
//!
//! It alone writes Applications. It knows nothing of Git, manifests or target clusters.

mod application;
mod attendance;
mod bootstrap;
mod events;
mod findings;
mod flags;
mod fold;
mod join;
mod metrics;
mod order;
mod outlook;
mod queue;
mod run;
mod size;
mod spokes;
mod world;

use swell_bus::Context;
use swell_cluster::{Hub, WriteOptions};
use tokio::sync::watch;

pub use self::findings::{Finding, Findings, Outcome};

/// Not Argo CD's name, under which a parent Application applies this one's spec.
pub const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("swell-controller") };

pub async fn run(context: Context, hub: Hub) -> anyhow::Result<()> {
    let (ready, hub) = (context.readiness.register("controller"), hub.with_own_watches());
    let work = async {
        bootstrap::prepare(&hub).await?;
        let (bus, doubts) = (&context.bus, context.bus.doubts().await?);
        let control = async { run::Controller::start(bus, hub.clone(), None).await.run(bus, doubts, ready).await };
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
        let doubts = bus.doubts().await?;
        run::Controller::start(bus, hub, Some(findings)).await.run(bus, doubts, ready).await;
        Ok(())
    };
    context.shutdown.run_until_cancelled(work).await.unwrap_or(Ok(()))
}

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
mod pauses;
mod queue;
mod run;
mod size;
mod spokes;
mod world;

use swell_bus::Context;
use swell_cluster::{Hub, WriteOptions};
use tokio::sync::watch;

pub use self::findings::{Finding, Findings, Outcome};
use self::pauses::Pauses;

/// Not Argo CD's name, under which a parent Application applies this one's spec.
pub const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("swell-controller") };

/// With `ignores_argo_cd`, it goes on beside a controller of Argo CD's.
pub async fn run(context: Context, hub: Hub, ignores_argo_cd: bool) -> anyhow::Result<()> {
    let (ready, hub) = (context.readiness.register("controller"), hub.with_own_watches());
    let work = async {
        bootstrap::prepare(&hub).await?;
        let (bus, doubts) = (&context.bus, context.bus.doubts().await?);
        let control = async {
            let pauses = Pauses::start(&hub, ignores_argo_cd).await;
            run::Controller::start(bus, hub.clone(), pauses, None).await.run(bus, doubts, ready).await;
        };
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
        let pauses = Pauses::of_observer(&hub);
        run::Controller::start(bus, hub, pauses, Some(findings)).await.run(bus, doubts, ready).await;
        Ok(())
    };
    context.shutdown.run_until_cancelled(work).await.unwrap_or(Ok(()))
}

//! Faces users and their Git hosts. It takes push webhooks at `/api/webhook`.

mod settings;
mod webhook;

use axum::Router;
use swell_bus::Context;
use swell_cluster::Hub;

use crate::settings::Settings;

/// The routes, for the process's HTTP server, and the service itself, which returns after shutdown.
pub fn start(context: Context, hub: &Hub) -> (Router, impl Future<Output = anyhow::Result<()>> + use<>) {
    let ready = context.readiness.register("gateway");
    let settings = Settings::follow(hub);
    let routes = webhook::routes(context.bus.clone(), settings.clone());
    let service = async move {
        if context.shutdown.run_until_cancelled(settings.current()).await.is_some() {
            ready.set();
        }
        context.shutdown.cancelled().await;
        Ok(())
    };
    (routes, service)
}

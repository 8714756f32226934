//! `/metrics`, beside the probes.

use axum::{
    Router,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use swell_bus::Bus;
use swell_telemetry::metrics::{self, Table};

static CONNECTED: Table = Table::new("swell_nats_connected", "1 while the process is connected to NATS.", &[]);

/// Metrics name every tenant's Applications and ask for no login. So where users come in by the same address,
/// a request that came through their proxy gets none.
pub fn routes(bus: Bus, faces_users: bool) -> Router {
    let scrape = move |headers: HeaderMap| async move {
        if faces_users && ["forwarded", "x-forwarded-for"].iter().any(|name| headers.contains_key(*name)) {
            return (StatusCode::FORBIDDEN, "metrics are not served through a proxy: scrape directly\n")
                .into_response();
        }
        let _connected = CONNECTED.row(&[], bus.is_connected().into());
        match tokio::task::spawn_blocking(metrics::page).await {
            Ok(page) => ([(header::CONTENT_TYPE, metrics::TEXT_FORMAT)], page).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    };
    Router::new().route("/metrics", get(scrape))
}

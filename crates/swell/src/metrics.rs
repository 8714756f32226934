//! `/metrics`. It names every tenant's Applications and asks for no login, so it never shares the gateway's port.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use axum::{
    Router,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use swell_bus::Bus;
use swell_telemetry::metrics::{self, Table};
use tokio::net::TcpListener;

static CONNECTED: Table = Table::new("swell_nats_connected", "1 while the process is connected to NATS.", &[]);

/// On loopback, for a process with the gateway that names no other.
const DEFAULT_PORT: u16 = 8084;

/// Argo CD's controller, server and notifications controller serve their metrics here. Its repo server has the port above.
const ARGO_CD_PORTS: [u16; 3] = [8082, 8083, 9001];

/// For a process that stands in for all of Argo CD's, so that what scraped those goes on. A port that is taken is left out.
pub async fn argo_cd_listeners() -> Vec<TcpListener> {
    let mut listeners = Vec::new();
    for port in ARGO_CD_PORTS {
        listeners.extend(TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.ok());
    }
    listeners
}

/// The port for metrics alone. `None` if they may stay beside the probes, since no user comes in there.
pub async fn listener(asked: Option<SocketAddr>, has_gateway: bool) -> Result<Option<TcpListener>> {
    let listener = match asked {
        Some(address) => TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}: choose another --metrics-listen"))?,
        // A second Swell on the machine takes any free port.
        None if has_gateway => {
            let choices = [DEFAULT_PORT, 0].map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
            TcpListener::bind(&choices[..]).await.context("cannot listen on loopback: set --metrics-listen")?
        }
        None => return Ok(None),
    };
    tracing::info!(metrics_listen = %listener.local_addr()?, "serving metrics");
    Ok(Some(listener))
}

pub fn routes(bus: Bus) -> Router {
    let scrape = move || async move {
        let _connected = CONNECTED.row(&[], bus.is_connected().into());
        match tokio::task::spawn_blocking(metrics::page).await {
            Ok(page) => ([(header::CONTENT_TYPE, metrics::TEXT_FORMAT)], page).into_response(),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    };
    Router::new().route("/metrics", get(scrape))
}

/// For the port that does not serve them, or a scraper would get the web UI's page.
pub fn signpost() -> Router {
    Router::new().route("/metrics", get((StatusCode::NOT_FOUND, "metrics are served at --metrics-listen\n")))
}

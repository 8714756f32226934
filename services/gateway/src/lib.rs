//! Faces users and their Git hosts: Argo CD's API over REST, gRPC and gRPC-Web, logins, the web UI, MCP,
//! and push webhooks.
//!
//! A request goes from `transport` to `dispatch`, which decodes it as its type in `requests`, has `access` authorise it,
//! and calls the handler that `routes` names. Its answer returns through `masking`. `clients` bounds what it may cost.

mod access;
mod cache;
mod call;
mod clients;
mod dispatch;
mod error;
mod events;
mod following;
mod foreign;
mod handlers;
mod hub;
mod login;
mod masking;
mod reply;
mod requests;
mod routes;
mod row;
mod settings;
mod shards;
mod transport;
mod typescript;
mod webhook;
mod world;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context as _;
use axum::Router;
use serde_json::Value;
use swell_cluster::{Hub, Watched};
use swell_service::Context;
use tokio::{
    net::TcpListener,
    sync::{OnceCell, watch},
};

pub use crate::typescript::ui_types;
use crate::{
    cache::Cache,
    clients::Clients,
    error::{Error, Result},
    foreign::Foreign,
    handlers::clusters::states::States,
    login::{oidc::Provider, passwords::Passwords},
    settings::Settings,
    shards::Shards,
    transport::tls::TlsListener,
    world::World,
};

/// These are the flags of the gateway.
#[derive(Clone, clap::Args)]
#[group(id = "gateway")]
pub struct Options {
    /// Where the gateway also serves over TLS, with the certificate in the Secret argocd-server-tls
    #[arg(long, env = "SWELL_TLS_LISTEN", value_name = "IP:PORT")]
    tls_listen: Option<SocketAddr>,

    /// Have the gateway take TLS at --listen too, beside plain HTTP, as `argocd --port-forward` expects
    #[arg(long, env = "SWELL_TLS_ON_LISTEN")]
    pub tls_on_listen: bool,
}

/// How long a request waits for a watch to catch up.
const WATCH_TIMEOUT: Duration = Duration::from_secs(10);

/// All requests share this state.
struct Api {
    context: Context,
    hub: Hub,
    world: Watched<World>,
    applications: Cache,
    foreign: Foreign,
    /// Watched from the first request for one.
    sets: OnceCell<Watched<Vec<Value>>>,
    shards: Shards,
    cluster_states: States,
    passwords: Passwords,
    provider: Provider,
    clients: Clients,
}

impl Api {
    fn world(&self) -> Result<Arc<World>> {
        self.world.borrow().clone().ok_or_else(|| Error::unavailable("Swell is starting: try again in a moment"))
    }

    /// Waits for a write to come back through the watches, so that the caller's next request sees it.
    async fn settle(&self, is_seen: impl Fn(&World) -> bool) {
        let mut world = self.world.clone();
        let seen = world.wait_for(|world| world.as_deref().is_some_and(&is_seen));
        let _ = tokio::time::timeout(WATCH_TIMEOUT, seen).await;
    }

    /// The path at which browsers see the gateway; empty at the top of a host.
    fn base_path(&self) -> String {
        self.world().map(|world| world.paths.base.clone()).unwrap_or_default()
    }

    /// An empty value removes the cookie.
    fn session_cookie(&self, name: &str, value: &str) -> String {
        let is_https = self.world().is_ok_and(|world| world.setting("url").starts_with("https:"));
        let (secure, age) = (if is_https { "; Secure" } else { "" }, if value.is_empty() { "; Max-Age=0" } else { "" });
        let base = self.base_path();
        let path = call::or(&base, "/");
        format!("{name}={value}; Path={path}; HttpOnly; SameSite=Lax{secure}{age}")
    }
}

/// The routes, for the process's HTTP server, and the service itself, which returns after shutdown.
pub fn start(
    options: Options,
    context: Context,
    hub: &Hub,
) -> (Router, impl Future<Output = anyhow::Result<()>> + use<>) {
    let ready = context.readiness.register("gateway");
    let settings = Settings::follow(hub);
    let (worlds, world) = watch::channel(None);
    let api = Arc::new(Api {
        hub: hub.clone(),
        world,
        applications: Cache::default(),
        foreign: Foreign::default(),
        sets: OnceCell::new(),
        shards: Shards::default(),
        cluster_states: States::default(),
        passwords: Passwords::default(),
        provider: Provider::default(),
        clients: Clients::default(),
        context,
    });
    let routes = transport::router(&api).merge(webhook::routes(api.context.bus.clone(), settings.clone()));
    let routes = transport::below_root(&api, routes).layer(axum::middleware::from_fn(transport::catch_panics));
    let tls_routes = routes.clone();
    let service = async move {
        let serve = async {
            let listener = match options.tls_listen {
                Some(address) => {
                    let listener = TcpListener::bind(address).await;
                    let listener =
                        listener.with_context(|| format!("cannot listen on {address}: choose another --tls-listen"))?;
                    tracing::info!(tls_listen = %listener.local_addr()?, "serving TLS");
                    Some(TlsListener::new(listener, &api.hub).await?)
                }
                None => None,
            };
            api.applications.listed().await;
            ready.set();
            match listener {
                Some(listener) => anyhow::Ok(axum::serve(listener, tls_routes).await?),
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            result = serve => result,
            () = following::follow(&api.hub, settings, worlds) => Ok(()),
            () = following::record_role_tokens(&api.hub, api.world.clone()) => Ok(()),
            () = api.applications.follow(&api.hub, api.world.clone()) => Ok(()),
            () = api.foreign.follow(&api.hub) => Ok(()),
            () = api.cluster_states.follow(&api.context.bus) => Ok(()),
            Err(error) = api.shards.follow(&api.context.bus) => Err(error),
            () = api.context.shutdown.cancelled() => Ok(()),
        }
    };
    (routes, service)
}

/// Serves a process's routes over both plain HTTP and TLS on one port, until `stop`.
pub async fn serve_with_tls(
    listener: TcpListener,
    routes: Router,
    hub: Hub,
    stop: impl Future<Output = ()> + Send + 'static,
) -> anyhow::Result<()> {
    let listener = TlsListener::new(listener, &hub).await?.or_plain();
    Ok(axum::serve(listener, routes).with_graceful_shutdown(stop).await?)
}

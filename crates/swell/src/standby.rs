//! Lets one `swell up` of a hub work while the others stand by.
//!
//! Each has a bus of its own, so a standby starts no service: it would collect commits that are old by the time it leads.
//! They compete for the controller's Lease, so that `swell up` also stands by for a hub that runs as separate services.

use std::{fmt, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    http::{StatusCode, Uri, header},
};
use swell_bus::{Bus, stage};
use swell_cluster::{
    Hub, Lease,
    lease::{RENEWAL, VALIDITY},
};
use swell_util::Backoff;
use tokio::{
    net::TcpListener,
    sync::watch,
    time::{sleep, timeout},
};

use crate::leader::{LOOK, create_namespace};

/// The error with which `swell up` stops because another has taken the Lease.
#[derive(Debug)]
pub struct Deposed;

impl fmt::Display for Deposed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("another Swell has taken this hub over")
    }
}

impl std::error::Error for Deposed {}

/// The hub's Lease, once it is ours.
pub struct Lead(Lease);

/// The holder that is known to be alive, if any.
type Rival = Option<Arc<str>>;

impl Lead {
    /// Stands by until the Lease is ours, and answers probes on the listener meanwhile.
    pub async fn acquire(hub: &Hub, identity: &str, bus: &Bus, listener: TcpListener) -> Result<(Self, TcpListener)> {
        let listener = listener.into_std()?;
        let (rivals, rival) = watch::channel(None);
        let probes = Router::new().fallback(move |uri: Uri| std::future::ready(answer(&uri, &rival.borrow())));
        let server = axum::serve(TcpListener::from_std(listener.try_clone()?)?, probes);

        let mut lease = Lease::new(&hub.client, &hub.namespace, "swell-controller".into(), identity);
        let compete = async {
            loop {
                stand_by(hub, &mut lease, &rivals).await;
                if !lease.take_succession() {
                    return;
                }
                tracing::info!("taking over from another Swell");
                forget_the_past(bus).await;
            }
        };
        tokio::select! {
            () = compete => {}
            Err(error) = server.into_future() => return Err(error.into()),
        }
        Ok((Self(lease), TcpListener::from_std(listener)?))
    }

    /// Renews the Lease, and returns when another Swell has it, or has had it in between. While the hub is away this one
    /// goes on healing the other clusters, whose own Leases keep it the only writer.
    pub async fn keep(&mut self) -> Deposed {
        let mut refusals = 0;
        while refusals < 2 && !self.0.take_succession() {
            // A first refusal may be a mere conflict, after which the Lease is read again.
            if refusals == 0 {
                sleep(RENEWAL).await;
            }
            match timeout(VALIDITY, self.0.try_hold()).await {
                Ok(Ok(false)) => refusals += 1,
                _ => refusals = 0,
            }
        }
        Deposed
    }

    /// Call it once every service has stopped.
    pub async fn release(self) {
        let _ = timeout(RENEWAL, self.0.release()).await;
    }
}

/// A standby is ready once it has seen the leader alive. Until then it may be about to lead.
fn answer(uri: &Uri, rival: &Rival) -> (StatusCode, [(header::HeaderName, &'static str); 1], String) {
    let (status, text) = match (uri.path(), rival) {
        ("/healthz", _) => (StatusCode::OK, "ok\n".to_owned()),
        ("/readyz", Some(holder)) => (StatusCode::OK, format!("standing by for {holder}\n")),
        (_, Some(holder)) => (StatusCode::SERVICE_UNAVAILABLE, format!("standing by: {holder} runs this hub\n")),
        (_, None) => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the Lease swell-controller\n".to_owned()),
    };
    // The next request may be the gateway's.
    (status, [(header::CONNECTION, "close")], text)
}

async fn stand_by(hub: &Hub, lease: &mut Lease, rivals: &watch::Sender<Rival>) {
    let mut backoff = Backoff::new(Duration::from_millis(50), RENEWAL);
    loop {
        let problem = match timeout(VALIDITY, lease.try_hold()).await {
            Ok(Ok(true)) => return drop(rivals.send_replace(None)),
            Ok(Ok(false)) => {
                let rival: Rival = lease.live_rival().map(Arc::from);
                if rivals.send_replace(rival.clone()) != rival && rival.is_some() {
                    tracing::info!(holder = rival.as_deref(), "standing by: another Swell runs this hub");
                }
                backoff.reset();
                sleep(LOOK).await;
                continue;
            }
            Ok(Err(error)) if error.is_not_found() && create_namespace(hub).await => continue,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the API server does not answer".into(),
        };
        tracing::warn!(problem, "waiting for the Lease swell-controller in {}", hub.namespace);
        rivals.send_replace(None);
        backoff.wait().await;
    }
}

/// What our bus holds from an earlier run is older than what the other Swell has deployed since.
async fn forget_the_past(bus: &Bus) {
    let mut filters = vec![stage::DESIRED.filter(), stage::PINNED.filter()];
    // A spoke that has stayed connected would not repeat its reports.
    filters.extend((!bus.admits_spokes()).then(|| stage::REPORT.filter()));
    bus.wait_until_ready().await;
    let mut backoff = Backoff::default();
    for filter in filters {
        while let Err(error) = purge(bus, &filter).await {
            tracing::warn!("waiting for NATS: {error:#}");
            backoff.wait().await;
        }
    }
}

async fn purge(bus: &Bus, filter: &str) -> Result<()> {
    let stream = bus.jetstream().stream_by_subject(filter).await?;
    bus.jetstream().get_stream(stream).await?.purge().filter(filter).await?;
    Ok(())
}

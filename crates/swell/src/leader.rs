//! Lets one replica of a service work while the others stand by.
//!
//! Each term has a runtime and connections of its own, so that ending it ends every task that the service spawned.

use std::{pin::pin, time::Duration};

use anyhow::{Context as _, Result, anyhow};
use futures::future::BoxFuture;
use serde_json::json;
use swell_bus::Bus;
use swell_cluster::{
    Hub, Lease, Resource, WriteOptions,
    lease::{RENEWAL, VALIDITY, on_lease_thread},
};
use swell_service::Context;
use swell_util::Backoff;
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

/// How soon a standby sees that the Lease has been given up.
pub const LOOK: Duration = Duration::from_secs(1);
/// For a deposed service to stop its child processes.
const GRACE: Duration = Duration::from_secs(2);

/// Competes for the Lease of one service, on behalf of this replica.
pub struct Candidate {
    pub service: &'static str,
    pub identity: String,
    pub hub: Hub,
    pub bus: swell_bus::Options,
}

/// Work starts a service for one term.
pub trait Work: Fn(Context) -> BoxFuture<'static, Result<()>> + Send + Sync + 'static {}

impl<F: Fn(Context) -> BoxFuture<'static, Result<()>> + Send + Sync + 'static> Work for F {}

impl Candidate {
    /// Runs `work` for as long as this replica holds the Lease, and anew whenever it gets it back.
    pub async fn run(self, context: Context, work: impl Work) -> Result<()> {
        // The work itself gets a runtime of its own, so this thread only waits for it.
        on_lease_thread(self.compete(context, work)).await
    }

    async fn compete(self, context: Context, work: impl Work) -> Result<()> {
        let Self { service, hub, identity, .. } = &self;
        let lease = Lease::new(&hub.client, &hub.namespace, format!("swell-{service}"), identity);
        let mut lease = lease.with_own_connection().await?;
        let mut result = Ok(());
        while result.is_ok()
            && let Some(valid_until) = context.shutdown.run_until_cancelled(self.stand_by(&mut lease, &context)).await
        {
            tracing::info!(service, "leading");
            result = self.lead(&mut lease, valid_until, &context, &work).await;
        }
        // Only now that the work has ended may a standby begin.
        let _ = timeout(VALIDITY, lease.release()).await;
        result
    }

    /// A standby that can see the Lease is ready, or a rolling update would wait for it for ever.
    async fn stand_by(&self, lease: &mut Lease, context: &Context) -> Instant {
        let (service, mut backoff, mut is_standing_by) = (self.service, Backoff::default(), false);
        let unready = || context.readiness.register(service);
        let ready = unready();
        loop {
            let valid_until = Instant::now() + VALIDITY;
            let problem = match timeout_at(valid_until, lease.try_hold()).await {
                Ok(Ok(true)) => {
                    // Until the service itself says that it works.
                    unready();
                    return valid_until;
                }
                Ok(Ok(false)) => {
                    if !std::mem::replace(&mut is_standing_by, true) {
                        tracing::info!(service, "standing by: another replica holds the Lease");
                    }
                    ready.set();
                    backoff.reset();
                    sleep(LOOK).await;
                    continue;
                }
                Ok(Err(error))
                    if error.is_not_found() && service == "controller" && create_namespace(&self.hub).await =>
                {
                    continue;
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => "the API server does not answer".into(),
            };
            tracing::warn!(service, problem, "waiting for the Lease swell-{service} in {}", self.hub.namespace);
            unready();
            backoff.wait().await;
        }
    }

    async fn lead(&self, lease: &mut Lease, valid_until: Instant, context: &Context, work: &impl Work) -> Result<()> {
        let (validity, term) = watch::channel(valid_until);
        let runtime = Apart::start()?;
        let (options, shutdown) = (self.bus.clone(), context.shutdown.child_token());
        let bus = runtime.run(async move { Bus::connect(&options).await }).await?.for_term(term);
        let mut ended = pin!(runtime.run(work(Context { bus, shutdown: shutdown.clone(), ..context.clone() })));
        tokio::select! {
            result = &mut ended => return result,
            () = renew(lease, &validity) => {}
        }
        tracing::warn!(service = self.service, "lost the Lease: standing by");
        validity.send_replace(Instant::now());
        shutdown.cancel();
        let _ = timeout(GRACE, ended).await;
        Ok(())
    }
}

/// The controller prepares a new hub, but needs somewhere to keep its Lease first.
pub async fn create_namespace(hub: &Hub) -> bool {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": hub.namespace}});
    hub.client.create(&Resource::namespaces(), &namespace, WriteOptions::default()).await.is_ok()
}

/// Returns when the Lease is another's, or may be.
async fn renew(lease: &mut Lease, validity: &watch::Sender<Instant>) {
    let mut pause = RENEWAL;
    loop {
        let renewal = async {
            sleep(pause).await;
            // Validity runs from before the request, however long that takes.
            let valid_until = Instant::now() + VALIDITY;
            lease.try_hold().await.map(|is_held| is_held.then_some(valid_until))
        };
        let deadline = *validity.borrow();
        pause = match timeout_at(deadline, renewal).await {
            Ok(Ok(Some(valid_until))) if Instant::now() < deadline => {
                validity.send_replace(valid_until);
                RENEWAL
            }
            Ok(Err(_)) => LOOK,
            _ => return,
        };
    }
}

/// A runtime that can be dropped from within another.
struct Apart(Option<tokio::runtime::Runtime>);

impl Apart {
    fn start() -> Result<Self> {
        Ok(Self(Some(crate::runtime()?)))
    }

    async fn run<T: Send + 'static>(&self, future: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let (sender, result) = oneshot::channel();
        self.0.as_ref().context("the term has ended")?.spawn(async { drop(sender.send(future.await)) });
        result.await.unwrap_or_else(|_| Err(anyhow!("it panicked")))
    }
}

impl Drop for Apart {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

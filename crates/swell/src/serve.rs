//! `swell serve`: starts services, answers probes for them, and stops them in good order.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow, bail};
use axum::{Router, extract::State, http::StatusCode, routing::get};
use clap::ValueEnum;
use futures::{FutureExt, future::BoxFuture};
use swell_bus::Bus;
use swell_cluster::Hub;
use swell_service::Context;
use tokio::{net::TcpListener, sync::OnceCell, task::JoinSet};

use crate::{
    leader::Candidate, metrics, pause::run_unless_paused, rival, signals::StopSignals, standby::Lead, state::StateDir,
};

/// Kubernetes sends SIGKILL after 30 seconds, and traces are still to be flushed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

/// In starting order: a service comes after those whose address it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Service {
    Controller,
    RepoWatcher,
    Generator,
    Hydrator,
    Renderer,
    HealthAssessor,
    Applier,
    Planner,
    Notifier,
    Gateway,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// Holds the arguments of `swell serve`.
#[derive(clap::Args)]
#[group(id = "serve")]
pub struct ServeOptions {
    /// The services to run in this process
    #[arg(required = true, value_name = "SERVICE", env = "SWELL_SERVICES", value_delimiter = ',')]
    services: Vec<Service>,

    #[command(flatten)]
    common: Common,

    #[command(flatten)]
    addresses: Addresses,
}

/// The flags that `serve` and `up` share.
#[derive(clap::Args)]
pub struct Common {
    /// The hub cluster [default: KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, env = "SWELL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The hub namespace, which holds Applications, projects and settings
    #[arg(long, env = "SWELL_NAMESPACE", default_value = "argocd")]
    namespace: String,

    /// A folder for this process alone; all of it can be rebuilt [default: below ~/.cache/swell/state]
    #[arg(long, env = "SWELL_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,

    /// Where to serve /readyz, /healthz and the gateway, in plain HTTP
    #[arg(long, env = "SWELL_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,

    /// Where to serve /metrics [default: 127.0.0.1:8084 in a process with the gateway, else at --listen]
    #[arg(long, env = "SWELL_METRICS_LISTEN", value_name = "IP:PORT")]
    metrics_listen: Option<SocketAddr>,

    /// Start, and go on writing, even though Argo CD's controller runs on the same Applications. The two will undo each other's work
    #[arg(long, env = "SWELL_BESIDE_ARGO_CD")]
    beside_argo_cd: bool,

    #[command(flatten)]
    pub bus: swell_bus::Options,

    #[command(flatten)]
    telemetry: swell_telemetry::TelemetryOptions,

    #[command(flatten)]
    repo_watcher: swell_repo_watcher::RepoWatcherOptions,

    #[command(flatten)]
    renderer: swell_renderer::Options,

    #[command(flatten)]
    scripts: crate::health::FolderOptions,

    #[command(flatten)]
    gateway: swell_gateway::Options,
}

impl Common {
    pub fn state_dir(&self, process: &str) -> PathBuf {
        self.state_dir.clone().unwrap_or_else(|| swell_tools::cache_dir().join("state").join(process))
    }
}

/// Each is listened on by its service and dialled by the others.
#[derive(clap::Args)]
pub struct Addresses {
    /// Where the repo-watcher serves files to renderers and the generator
    #[arg(long, env = "SWELL_REPO_WATCHER_ADDR", value_name = "IP:PORT", default_value = "127.0.0.1:8081")]
    #[arg(value_parser = socket_address)]
    repo_watcher_addr: SocketAddr,

    /// Where this shard's applier takes plans
    #[arg(long, env = "SWELL_APPLIER_ADDR", value_name = "IP:PORT", default_value = "127.0.0.1:8082")]
    applier_addr: SocketAddr,

    /// Where this shard's health-assessor serves live state
    #[arg(long, env = "SWELL_HEALTH_ASSESSOR_ADDR", value_name = "IP:PORT", default_value = "127.0.0.1:8083")]
    health_assessor_addr: SocketAddr,
}

impl Addresses {
    pub fn any_free() -> Self {
        let any = (Ipv4Addr::LOCALHOST, 0).into();
        Self { repo_watcher_addr: any, applier_addr: any, health_assessor_addr: any }
    }
}

pub async fn run(ServeOptions { mut services, common, addresses }: ServeOptions) -> Result<()> {
    services.sort();
    services.dedup();
    let is_of_hub =
        |service: &&Service| !matches!(service, Service::HealthAssessor | Service::Applier | Service::Planner);
    if common.bus.spoke.is_some()
        && let Some(service) = services.iter().find(is_of_hub)
    {
        bail!("a spoke runs only health-assessor, applier and planner: leave the {service} to the hub");
    }
    let name = services.iter().map(Service::to_string).collect::<Vec<_>>().join("+");
    let state = StateDir::claim(&common.state_dir(&name))?;
    Services { chosen: &services, common, addresses, state, has_replicas: true }
        .run(&format!("swell-{name}"), std::future::pending())
        .await
}

/// Describes the services that one process runs.
pub struct Services<'a> {
    pub chosen: &'a [Service],
    pub common: Common,
    pub addresses: Addresses,
    pub state: StateDir,
    /// Other processes may run the same services, so each that must not run twice needs a Lease. Otherwise the process
    /// takes one for them all.
    pub has_replicas: bool,
}

type Running = JoinSet<Result<()>>;

/// Starts a service, once for each time that this process comes to lead it.
type Work = Arc<dyn Fn(Context, Hub) -> BoxFuture<'static, Result<()>> + Send + Sync>;

fn work<F: Future<Output = Result<()>> + Send + 'static>(
    run: impl Fn(Context, Hub) -> F + Send + Sync + 'static,
) -> Work {
    Arc::new(move |context, hub| run(context, hub).boxed())
}

/// For the services that write Applications.
fn unless_rivalled(service: &'static str, run: Work) -> Work {
    work(move |context: Context, hub| {
        let run = run.clone();
        async move {
            // The service says when it is ready, under the same name.
            context.readiness.register(service);
            match context.shutdown.run_until_cancelled(rival::refuse(&hub)).await {
                Some(Ok(())) => run(context, hub).await,
                refused => refused.unwrap_or(Ok(())),
            }
        }
    })
}

/// For those of them that have no status in which to say why they wait.
fn pausable(service: &'static str, ignores_argo_cd: bool, run: Work) -> Work {
    work(move |context, hub| {
        let run = run.clone();
        run_unless_paused(service, (context, hub), ignores_argo_cd, move |context, hub| run(context, hub))
    })
}

impl Services<'_> {
    /// Runs until a signal arrives, a service fails, or `failure` does.
    pub async fn run(mut self, process: &str, failure: impl Future<Output = anyhow::Error>) -> Result<()> {
        let mut signals = StopSignals::listen()?;
        let telemetry = swell_telemetry::init(&self.common.telemetry, process)?;
        let mut listener = bind(&mut self.common.listen, "--listen").await?;
        let context = Context {
            bus: Bus::connect(&self.common.bus).await?,
            state_dir: self.state.path.clone(),
            shutdown: Default::default(),
            readiness: Default::default(),
        };

        let (mut running, hub) = (Running::new(), OnceCell::new());
        let mut routes =
            Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readyz)).with_state(context.clone());
        let scrapes = metrics::routes(context.bus.clone());
        match metrics::listener(self.common.metrics_listen, self.chosen.contains(&Service::Gateway)).await? {
            None => routes = routes.merge(scrapes),
            Some(own) => {
                routes = routes.merge(metrics::signpost());
                let mut listeners = vec![own];
                if !self.has_replicas && self.common.metrics_listen.is_none() {
                    listeners.extend(metrics::argo_cd_listeners().await);
                }
                for listener in listeners {
                    let server = axum::serve(listener, scrapes.clone())
                        .with_graceful_shutdown(context.shutdown.clone().cancelled_owned());
                    running.spawn(async { Ok(server.await?) });
                }
            }
        }
        let (mut failure, mut lead) = (std::pin::pin!(failure), None);
        if !self.has_replicas {
            let connect = || Hub::connect(self.common.kubeconfig.as_deref(), &self.common.namespace);
            let (hub, identity) = (hub.get_or_try_init(connect).await?, self.state.identity()?);
            let acquired = tokio::select! {
                acquired = Lead::acquire(hub, &identity, &context.bus, listener) => acquired?,
                () = signals.next() => return Ok(()),
                error = &mut failure => return Err(error),
            };
            lead = Some(acquired.0);
            listener = acquired.1;
        }
        for &service in self.chosen {
            let future = self.prepare(service, context.clone(), &hub, &mut routes).await?;
            start(service, future, &context, &mut running).await?;
        }
        let stop = context.shutdown.clone().cancelled_owned();
        match hub.get().filter(|_| self.common.gateway.tls_on_listen && self.chosen.contains(&Service::Gateway)) {
            Some(hub) => running.spawn(swell_gateway::serve_with_tls(listener, routes, hub.clone(), stop)),
            None => running.spawn(async { Ok(axum::serve(listener, routes).with_graceful_shutdown(stop).await?) }),
        };
        tokio::spawn(crate::memory::trim_forever());
        tracing::info!(listen = %self.common.listen, version = env!("CARGO_PKG_VERSION"), "{process} started");

        let result = tokio::select! {
            () = signals.next() => Ok(()),
            error = failure => Err(error),
            Some(deposed) = async { Some(lead.as_mut()?.keep().await) } => {
                tracing::warn!("{deposed}: starting again, to stand by");
                Err(deposed.into())
            }
            Some(ended) = running.join_next() => ended.unwrap_or_else(|panic| Err(panic.into())),
        };
        tracing::info!("stopping");
        context.shutdown.cancel();
        let drained = tokio::select! {
            drained = drain(running) => drained,
            () = signals.next() => Err(anyhow!("stopped at once by a second signal")),
        };
        if drained.is_ok()
            && let Some(held) = lead.take()
        {
            held.release().await;
        }
        telemetry.flush().await;
        result.and(drained)
    }

    async fn prepare(
        &mut self,
        service: Service,
        context: Context,
        hub: &OnceCell<Hub>,
        routes: &mut Router,
    ) -> Result<BoxFuture<'static, Result<()>>> {
        let Self { common, addresses, state, has_replicas, .. } = self;
        // The renderer and the planner get no cluster, so they must start without a kubeconfig.
        let connect = || Hub::connect(common.kubeconfig.as_deref(), &common.namespace);
        let hub = async || hub.get_or_try_init(connect).await.cloned();
        let alone = async |service, context: Context, work: Work| {
            if !*has_replicas {
                return anyhow::Ok(work(context, hub().await?));
            }
            let candidate =
                Candidate { service, identity: state.identity()?, hub: hub().await?, bus: common.bus.clone() };
            let (kubeconfig, namespace) = (common.kubeconfig.clone(), common.namespace.clone());
            let term = move |context| {
                let (work, kubeconfig, namespace) = (work.clone(), kubeconfig.clone(), namespace.clone());
                async move { work(context, Hub::connect(kubeconfig.as_deref(), &namespace).await?).await }.boxed()
            };
            Ok(candidate.run(context, term).boxed())
        };
        let unrivalled = async |service, context, run| {
            alone(service, context, if common.beside_argo_cd { run } else { unless_rivalled(service, run) }).await
        };
        let ignores_argo_cd = common.beside_argo_cd;
        Ok(match service {
            Service::Controller => {
                let run = work(move |context, hub| swell_controller::run(context, hub, ignores_argo_cd));
                unrivalled("controller", context, run).await?
            }
            Service::RepoWatcher => {
                let listener = bind(&mut addresses.repo_watcher_addr, "--repo-watcher-addr").await?;
                let (options, address) = (common.repo_watcher.clone(), addresses.repo_watcher_addr);
                if *has_replicas {
                    // A standby's port is closed, so that a caller fails at once and asks who leads.
                    drop(listener);
                    let run = move |context, hub| {
                        let (options, mut address) = (options.clone(), address);
                        async move {
                            let listener = bind(&mut address, "--repo-watcher-addr").await?;
                            swell_repo_watcher::run(options, listener, context, hub).await
                        }
                    };
                    alone("repo-watcher", context, work(run)).await?
                } else {
                    swell_repo_watcher::run(options, listener, context, hub().await?).boxed()
                }
            }
            Service::Generator => {
                let address = addresses.repo_watcher_addr;
                let run = work(move |context, hub| swell_generator::run(address, context, hub));
                unrivalled("generator", context, pausable("generator", ignores_argo_cd, run)).await?
            }
            // It acts only on what the controller admits, so whatever pauses the controller pauses it.
            Service::Hydrator => {
                let address = addresses.repo_watcher_addr;
                alone("hydrator", context, work(move |context, hub| swell_hydrator::run(address, context, hub))).await?
            }
            Service::Renderer => swell_renderer::run(common.renderer.clone(), context).boxed(),
            Service::HealthAssessor => {
                let listener = bind(&mut addresses.health_assessor_addr, "--health-assessor-addr").await?;
                swell_health_assessor::run(listener, common.scripts.read()?, context, hub().await?).boxed()
            }
            Service::Applier => {
                let listener = bind(&mut addresses.applier_addr, "--applier-addr").await?;
                swell_applier::run(listener, addresses.health_assessor_addr, context, hub().await?).boxed()
            }
            Service::Planner => {
                swell_planner::run(addresses.health_assessor_addr, addresses.applier_addr, context).boxed()
            }
            Service::Notifier => {
                unrivalled("notifier", context, pausable("notifier", ignores_argo_cd, work(swell_notifier::run)))
                    .await?
            }
            Service::Gateway => {
                let (own_routes, gateway) = swell_gateway::start(common.gateway.clone(), context, &hub().await?);
                *routes = std::mem::take(routes).merge(own_routes);
                gateway.boxed()
            }
        })
    }
}

/// Also takes an IPv4 address in brackets, so that `[$(POD_IP)]:8081` works in every cluster.
fn socket_address(text: &str) -> Result<SocketAddr, std::net::AddrParseError> {
    text.parse().or_else(|_| text.replace(['[', ']'], "").parse())
}

/// Listens, and puts the port that was really bound in place of a port 0.
async fn bind(address: &mut SocketAddr, flag: &str) -> Result<TcpListener> {
    let listener = TcpListener::bind(*address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}: choose another {flag}"))?;
    *address = listener.local_addr()?;
    Ok(listener)
}

async fn start(
    service: Service,
    future: BoxFuture<'static, Result<()>>,
    context: &Context,
    running: &mut Running,
) -> Result<()> {
    let shutdown = context.shutdown.clone();
    let mut future = Box::pin(async move {
        future.await.with_context(|| format!("the {service} failed"))?;
        if !shutdown.is_cancelled() {
            bail!("the {service} ended unasked");
        }
        Ok(())
    });
    // A service says that it is not ready yet when it is first polled, which must be before any probe is answered.
    match futures::poll!(&mut future) {
        Poll::Ready(result) => return result,
        Poll::Pending => running.spawn(future),
    };
    Ok(())
}

pub async fn drain(running: Running) -> Result<()> {
    let all_ended = async {
        let (mut running, mut result) = (running, Ok(()));
        while let Some(ended) = running.join_next().await {
            result = result.and(ended.unwrap_or_else(|panic| Err(panic.into())));
        }
        result
    };
    let late = || format!("a service was still busy {} s after it was told to stop", DRAIN_TIMEOUT.as_secs());
    tokio::time::timeout(DRAIN_TIMEOUT, all_ended).await.with_context(late)?
}

async fn readyz(State(context): State<Context>) -> (StatusCode, String) {
    let mut waiting_for = context.readiness.waiting_for();
    let stall = context.bus.stall().map(|stall| format!("NATS ({stall})"));
    if let Some(stall) = &stall {
        waiting_for.push(stall);
    } else if !context.bus.is_connected() || *context.bus.epoch().borrow() == 0 {
        waiting_for.push("NATS");
    }
    if waiting_for.is_empty() {
        (StatusCode::OK, "ok\n".into())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for {}\n", waiting_for.join(", ")))
    }
}

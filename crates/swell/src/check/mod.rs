//! `swell check`: the real services, on a bus of their own and with clients that refuse to write.

mod report;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow, bail};
use swell_api::ProjectSpec;
use swell_bus::Bus;
use swell_cluster::{Hub, Resource, loaded};
use swell_controller::Findings;
use swell_manifest::Object;
use swell_policy::{
    rbac::Rbac,
    settings::{NOTIFICATIONS_MAP, RBAC_MAP},
};
use swell_service::Context;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use self::report::{Report, SettingsReport};
use crate::{nats::OwnNats, signals::StopSignals, state::StateDir};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Holds the arguments of `swell check`.
#[derive(clap::Args)]
#[group(id = "check")]
pub struct CheckOptions {
    /// The cluster where Argo CD runs [default: KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, env = "SWELL_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Argo CD's namespace
    #[arg(long, env = "SWELL_NAMESPACE", default_value = "argocd")]
    namespace: String,

    /// Give up on the rest when nothing more has been checked for so long
    #[arg(long, env = "SWELL_TIMEOUT", default_value_t = 300, value_name = "SECONDS")]
    timeout: u64,

    /// How to print the report
    #[arg(long, short, env = "SWELL_OUTPUT", default_value = "text", value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    renderer: swell_renderer::Options,

    #[command(flatten)]
    scripts: crate::health::FolderOptions,
}

pub async fn run(options: CheckOptions) -> Result<ExitCode> {
    let hub = Hub::connect(options.kubeconfig.as_deref(), &options.namespace).await?;
    let hub = hub.read_only();
    match hub.client.list_metadata(&Resource::projects(), &hub.namespace, "").await {
        Ok((projects, _)) if !projects.is_empty() => {}
        Err(error) if !error.is_not_found() => {
            bail!("cannot list the projects in the namespace {}: {error}", hub.namespace)
        }
        _ => bail!("the namespace {} has no Argo CD projects: name Argo CD's with --namespace", hub.namespace),
    }
    for resource in Hub::workload_kinds() {
        let listed = hub.client.list_metadata(&resource, &hub.namespace, "").await;
        listed.with_context(|| format!("cannot list the {} to read Argo CD's flags", resource.plural))?;
    }
    let folder = tempfile::Builder::new().prefix("swell-check-").tempdir().context("cannot make a temporary folder")?;
    let (state, mut signals) = (StateDir::claim(folder.path())?, StopSignals::listen()?);
    let mut nats = OwnNats::spawn(&state)?;
    let bus = swell_bus::Options { nats: Some(nats.url().await?), secret: Some(state.secret()?), ..<_>::default() };
    let context = Context {
        bus: Bus::connect(&bus).await?,
        state_dir: state.path.clone(),
        shutdown: Default::default(),
        readiness: Default::default(),
    };

    let (mut running, (sender, findings)) = (JoinSet::new(), watch::channel(None));
    let repo_watcher = start_services(&options, &context, &hub, &mut running).await?;
    running.spawn(swell_controller::observe(context.clone(), hub.clone(), sender));
    let report = tokio::select! {
        report = gather(&context, &hub, repo_watcher, findings, Duration::from_secs(options.timeout)) => report,
        Some(ended) = running.join_next() => ended?.and(Err(anyhow!("a service ended unasked"))),
        error = nats.failure() => Err(error),
        () = signals.next() => Err(anyhow!("stopped before the check was complete")),
    };
    context.shutdown.cancel();
    let _ = crate::serve::drain(running).await;
    nats.stop();

    let report = report?;
    let text = match options.output {
        Format::Text => report.to_string(),
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
    };
    crate::print(&text)?;
    Ok(if report.ready { ExitCode::SUCCESS } else { ExitCode::from(2) })
}

/// Returns the repo-watcher's address.
async fn start_services(
    options: &CheckOptions,
    context: &Context,
    hub: &Hub,
    running: &mut JoinSet<Result<()>>,
) -> Result<SocketAddr> {
    let listen = async || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        listener.local_addr().map(|address| (listener, address))
    };
    let (repo_watcher, assessor, applier) = (listen().await?, listen().await?, listen().await?);
    let seconds = options.timeout;
    let fetching = swell_repo_watcher::RepoWatcherOptions {
        repo_watcher_advertise: None,
        fetch_timeout: seconds,
        bundle_retention: seconds,
    };
    running.spawn(swell_repo_watcher::run(fetching, repo_watcher.0, context.clone(), hub.clone()));
    running.spawn(swell_renderer::run(options.renderer.clone(), context.clone()));
    running.spawn(swell_health_assessor::run(assessor.0, options.scripts.read()?, context.clone(), hub.clone()));
    running.spawn(swell_applier::run(applier.0, assessor.1, context.clone(), hub.clone()));
    running.spawn(swell_planner::run(assessor.1, applier.1, context.clone()));
    Ok(repo_watcher.1)
}

async fn gather(
    context: &Context,
    hub: &Hub,
    repo_watcher: SocketAddr,
    findings: watch::Receiver<Option<Findings>>,
    patience: Duration,
) -> Result<Report> {
    let (applications, sets, settings) = tokio::join!(
        conclusions(findings, patience),
        swell_generator::preview_all(repo_watcher, context, hub.clone(), patience),
        tokio::time::timeout(patience, settings(hub))
    );
    let unreadable = || {
        format!(
            "cannot read all of the namespace {}: `swell check` needs the rights of Argo CD's controller",
            hub.namespace
        )
    };
    Ok(Report::new(applications.with_context(unreadable)?, sets?, settings.with_context(unreadable)??))
}

async fn settings(hub: &Hub) -> Result<SettingsReport> {
    let [mut policy, mut notifications] = [RBAC_MAP, NOTIFICATIONS_MAP].map(|name| hub.config_map(name));
    let (policy, notifications) = (loaded(&mut policy).await, loaded(&mut notifications).await);
    let projects =
        hub.client.list(&Resource::projects(), &hub.namespace, "").await.context("cannot list the projects")?;
    let read = |project: &serde_json::Value| {
        Some((project.name().to_owned(), swell_api::read::<ProjectSpec>("spec", &project["spec"]).ok()?.0))
    };
    let projects: Vec<_> = projects.iter().filter_map(read).collect();
    let (rbac, _) = Rbac::compile(&policy, projects.iter().map(|(name, spec)| (name.as_str(), spec)));
    let settings = loaded(&mut hub.settings()).await;
    Ok(SettingsReport {
        restrictions_not_honoured: (settings.stops.iter().chain(&settings.access_stops(&rbac)))
            .map(ToString::to_string)
            .collect(),
        settings_not_honoured: settings.not_honoured(&[(RBAC_MAP, &*policy), (NOTIFICATIONS_MAP, &*notifications)]),
    })
}

/// `None` if the Applications could not even be listed.
async fn conclusions(mut findings: watch::Receiver<Option<Findings>>, patience: Duration) -> Option<Findings> {
    let pending = |findings: &Option<Findings>| {
        findings
            .as_ref()
            .map_or(usize::MAX, |findings| findings.values().filter(|finding| finding.is_pending()).count())
    };
    let mut left = usize::MAX;
    while left > 0 {
        match tokio::time::timeout(patience, findings.wait_for(|findings| pending(findings) < left)).await {
            Ok(Ok(findings)) => left = pending(&findings),
            _ => break,
        }
    }
    findings.borrow().clone()
}

//! `swell switch`: moves Applications and clusters between Argo CD and Swell, while both run on one hub.

mod listing;
mod moving;
mod obstacles;
mod steps;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use swell_api::switching::{GRADUAL, Mark, RUN_BY};
use swell_cluster::{Hub, Lease, Patch, Resource, pauses::is_argo_cd_controller};
use swell_manifest::Object;
use swell_policy::project_or_default;

use self::{
    listing::{Choice, Listing, Target},
    moving::{Mover, WRITES, patch},
    obstacles::Owners,
    steps::{Delays, Direction, Move},
};
use crate::{backup::name_of, print, rival, spoke::HubOptions};

/// A running Swell has seen a change of its settings by then.
const SETTING_LAG: Duration = Duration::from_secs(3);
const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Limits Swell to what is moved to it, so that it can start beside Argo CD
    Begin(HubOptions),
    /// Moves Applications or clusters from Argo CD to Swell
    ToSwell {
        #[command(flatten)]
        options: MoveOptions,
        /// How long Argo CD gets for the work that it has queued [default: its timeout.reconciliation.jitter, and 15s]
        #[arg(long, value_name = "DURATION", value_parser = swell_api::parse_duration)]
        settle: Option<Duration>,
    },
    /// Moves Applications or clusters back to Argo CD
    ToArgoCd {
        #[command(flatten)]
        options: MoveOptions,
        /// Do not wait for Swell to confirm. Only if no Swell runs, on the hub or as a spoke
        #[arg(long)]
        swell_is_stopped: bool,
    },
    /// Says who runs each Application
    Status(HubOptions),
    /// Gives Swell all the rest, once Argo CD is stopped, and removes the annotations of the moves
    Finish(HubOptions),
}

/// Holds the arguments that the two moves share.
#[derive(clap::Args)]
#[group(id = "move")]
pub struct MoveOptions {
    #[command(flatten)]
    choice: Choice,
    /// What has not been moved by then stays where it was
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = swell_api::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    hub: HubOptions,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Begin(hub) => {
            set_gradual(&hub.connect().await?, true).await?;
            print(&format!(
                "Swell now runs only what is moved to it, and can start beside Argo CD.\n\
                 If Helm or Git manages argocd-cm, set {GRADUAL}: \"true\" there too.\n"
            ))
        }
        Command::ToSwell { options, settle } => to_swell(options, settle).await,
        Command::ToArgoCd { options, swell_is_stopped } => to_argo_cd(options, swell_is_stopped).await,
        Command::Status(hub) => print(&status(&Listing::read(&hub.connect().await?).await?)),
        Command::Finish(hub) => finish(&hub.connect().await?).await,
    }
}

async fn set_gradual(hub: &Hub, is_on: bool) -> Result<()> {
    let (patch, place) = (json!({"data": {GRADUAL: is_on.then_some("true")}}), (hub.namespace.as_str(), "argocd-cm"));
    let written = hub.client.patch(&Resource::config_maps(), place, Patch::Merge, &patch, WRITES).await;
    written.map(drop).with_context(|| {
        format!("cannot set {GRADUAL} in argocd-cm: check that the hub's --namespace is {}", hub.namespace)
    })
}

impl MoveOptions {
    /// Leaves out what somebody has paused, since a move would end that pause.
    async fn choose(&self) -> Result<(Hub, Listing, BTreeSet<Target>)> {
        let hub = self.hub.connect().await?;
        let listing = Listing::read(&hub).await?;
        ensure!(listing.is_gradual(), "argocd-cm does not set {GRADUAL}: run `swell switch begin` first");
        let mut targets = listing.choose(&self.choice)?;
        targets.retain(|target| {
            let paused = listing.unit(target).filter(|unit| unit.mark() == Mark::Paused);
            paused.inspect(|unit| eprintln!("{}: not moved, since skip-reconcile pauses it", unit.name)).is_none()
        });
        ensure!(!targets.is_empty(), "all that was chosen is paused");
        Ok((hub, listing, targets))
    }

    fn mover<'a>(&self, hub: &'a Hub, direction: Direction, delays: Delays) -> Mover<'a> {
        let plan = Move { direction, delays, id: hex::encode(rand::random::<[u8; 4]>()) };
        Mover { hub, plan, deadline: Instant::now() + self.timeout.min(MAX_TIMEOUT), is_argo_cd_stopped: false }
    }
}

async fn to_swell(options: MoveOptions, settle: Option<Duration>) -> Result<()> {
    let (hub, listing, targets) = options.choose().await?;
    let lease = Lease::new(&hub.client, &hub.namespace, "swell-controller".into(), "");
    ensure!(lease.has_holder().await?, "no Swell runs in the namespace {}: start it first", hub.namespace);
    prepare_owners(&hub, &listing, &targets).await?;

    let mut delays = Delays::of(&listing.settings);
    delays.settle = settle.unwrap_or(delays.settle);
    let mover = options.mover(&hub, Direction::ToSwell, delays);
    Mover { is_argo_cd_stopped: is_scaled_down(&hub).await, ..mover }.run(targets).await
}

/// Has each set keep the annotations on its Applications. Writes nothing if anything is in the way of the move.
async fn prepare_owners(hub: &Hub, listing: &Listing, targets: &BTreeSet<Target>) -> Result<()> {
    let units: Vec<_> = targets.iter().filter_map(|target| listing.unit(target)).collect();
    let holders = || units.iter().flat_map(|unit| &unit.holders);
    let mut sets = Vec::new();
    for namespace in holders().map(|holder| holder.namespace()).collect::<BTreeSet<_>>() {
        match hub.client.list(&Resource::application_sets(), namespace, "").await {
            Err(error) if error.is_not_found() => {}
            listed => sets.extend(listed.context("cannot list the ApplicationSets")?),
        }
    }
    let preserved = listing.settings.parameter("applicationsetcontroller.global.preserved.annotations");
    let owners = Owners { apps: &listing.apps, sets: &sets, preserved };
    let obstacles: BTreeSet<_> =
        units.iter().flat_map(|unit| owners.obstacles(unit)).map(|obstacle| format!("\n  {obstacle}")).collect();
    ensure!(obstacles.is_empty(), "nothing was moved:{}", String::from_iter(obstacles));

    let unprepared: BTreeMap<_, _> =
        holders().filter_map(|app| owners.set_to_prepare(app)).map(|(set, kept)| (set.uid(), (set, kept))).collect();
    for (set, kept) in unprepared.values() {
        let changes = json!({"metadata": {"uid": set.uid()}, "spec": {"preservedFields": {"annotations": kept}}});
        let place = (set.namespace(), set.name());
        let written = hub.client.patch(&Resource::application_sets(), place, Patch::Merge, &changes, WRITES).await;
        written.with_context(|| format!("cannot change {}", name_of(set)))?;
        print(&format!("{}: spec.preservedFields now keeps the move's annotations\n", name_of(set)))?;
    }
    Ok(())
}

/// Whether Argo CD's controller is a workload of the hub's namespace that neither has nor wants Pods.
async fn is_scaled_down(hub: &Hub) -> bool {
    let mut workloads = Vec::new();
    for resource in Hub::workload_kinds() {
        workloads.extend(hub.client.list(&resource, &hub.namespace, "").await.unwrap_or_default());
    }
    workloads.retain(is_argo_cd_controller);
    let is_down = |one: &Value| one.int_at("/spec/replicas") == Some(0) && one.int_at("/status/replicas") <= Some(0);
    !workloads.is_empty() && workloads.iter().all(is_down)
}

async fn to_argo_cd(options: MoveOptions, is_swell_stopped: bool) -> Result<()> {
    let (hub, listing, targets) = options.choose().await?;
    let mut moved_singly = BTreeSet::new();
    for target in &targets {
        match (target, listing.unit(target)) {
            (Target::Cluster(id), _) => {
                let marked = listing.on_cluster(id).filter(|app| Mark::of(app) > Mark::Unmarked);
                moved_singly.extend(marked.map(|app| Target::Application(app.uid().into())));
            }
            (_, Some(unit)) if unit.members.iter().any(|app| listing.cluster_mark(app) > Mark::Unmarked) => {
                bail!(
                    "nothing was moved: Argo CD skips the whole cluster of {}. Move that back, with --cluster",
                    unit.name
                )
            }
            _ => {}
        }
    }
    let mover = options.mover(&hub, Direction::ToArgoCd { is_swell_stopped }, Delays::of(&listing.settings));
    mover.run(targets).await?;
    // Had their marks gone first, their cluster's would have given them to Swell again.
    mover.run(moved_singly).await
}

fn status(listing: &Listing) -> String {
    let row = |app: &Value| {
        let runner = match listing.mark_of(app) {
            Mark::Unmarked if listing.is_gradual() => "Argo CD",
            Mark::Unmarked => "Swell, once Argo CD is stopped",
            Mark::Swell if listing.cluster_mark(app) == Mark::Paused => "nobody: skip-reconcile pauses its cluster",
            Mark::Swell if Mark::of(app) == Mark::Swell => "Swell",
            Mark::Swell => "Swell, with its cluster",
            Mark::Paused => "nobody: skip-reconcile pauses it",
            Mark::Nobody | Mark::Stopping(_) => "nobody: a move is under way, or was interrupted",
        };
        [listing.name_of(app), project_or_default(app.str_at("/spec/project")).into(), runner.into()]
    };
    let header = ["APPLICATION", "PROJECT", "RUN BY"].map(String::from);
    let rows: Vec<_> = [header].into_iter().chain(listing.apps.iter().map(row)).collect();
    let [first, second] = [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let lines = rows.iter().map(|[name, project, runner]| format!("{name:first$}  {project:second$}  {runner}"));
    lines.collect::<Vec<_>>().join("\n") + "\n"
}

async fn finish(hub: &Hub) -> Result<()> {
    if let Some(evidence) = rival::find(hub).await? {
        bail!("Argo CD's controller is still running: {evidence}. Stop it, and its other two controllers, first");
    }
    set_gradual(hub, false).await?;
    // Or a running sync would be stopped, as that of an Application that is no longer Swell's.
    tokio::time::sleep(SETTING_LAG).await;
    loop {
        let listing = Listing::read(hub).await?;
        let is_moved = |object: &&Value| Mark::of(object) > Mark::Unmarked;
        let marked: Vec<_> = listing.apps.iter().chain(&listing.secrets).filter(is_moved).collect();
        if marked.is_empty() {
            return print(&format!(
                "Swell now runs everything on this hub. If Helm or Git sets {GRADUAL} or {RUN_BY}, remove it there too.\n"
            ));
        }
        for object in marked {
            match patch(hub, object, json!({"metadata": {"annotations": Mark::Unmarked.annotations()}})).await {
                Err(error) if !error.is_conflict() && !error.is_not_found() => {
                    bail!("cannot change {}: {error}. Run this again", name_of(object))
                }
                _ => {}
            }
        }
    }
}

//! Carries a move out: it reads the hub, asks for each unit's next step, and writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::{names, switching::Mark};
use swell_cluster::{ApiError, Hub, Patch, Resource, WriteOptions};
use swell_manifest::Object;

use super::{
    listing::{Listing, Target},
    steps::{Direction, Move, Observation, Step, Unit, Wait, is_syncing},
};
use crate::print;

pub const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("swell-switch") };
const ROUND: Duration = Duration::from_secs(1);
/// So many Applications are refreshed for a probe. One of them may have a slow repository.
const PROBED: usize = 3;

/// What the command remembers of a unit. Losing it only makes the waits start again.
#[derive(Default)]
struct Progress {
    seen: Option<Observation>,
    /// The uids of the Applications that were refreshed for its probe, in one group for each of its clusters.
    probes: Option<Vec<Vec<String>>>,
    wait: Option<Wait>,
}

/// Moves units until all have arrived, or the time is up.
pub struct Mover<'a> {
    pub hub: &'a Hub,
    pub plan: Move,
    pub deadline: Instant,
    /// Argo CD's controller is known not to run, so it answers no probe.
    pub is_argo_cd_stopped: bool,
}

impl Mover<'_> {
    pub async fn run(&self, targets: BTreeSet<Target>) -> Result<()> {
        let mut open: BTreeMap<_, _> = targets.into_iter().map(|target| (target, Progress::default())).collect();
        while !open.is_empty() {
            let began = Instant::now();
            let listing = Listing::read(self.hub).await?;
            // On a large hub, listing takes a fifth of the time at most.
            let pause = ROUND.max(began.elapsed() * 4);
            let (mut refreshed, mut arrived) = (BTreeSet::new(), Vec::new());
            for (target, progress) in &mut open {
                let Some(unit) = listing.unit(target) else {
                    arrived.push(target.clone());
                    continue;
                };
                let wait = match self.plan.step(&unit, &mut progress.seen, Timestamp::now()) {
                    Step::Done => {
                        let runner = if self.plan.direction == Direction::ToSwell { "Swell" } else { "Argo CD" };
                        print(&format!("{}: {runner} runs it\n", unit.name))?;
                        arrived.push(target.clone());
                        None
                    }
                    Step::Wait(wait) => Some(wait),
                    Step::Probe => self.probe(&unit, &listing, progress, &mut refreshed).await?,
                    write => {
                        progress.probes = None;
                        self.write(&unit, &write).await?;
                        None
                    }
                };
                if let Some(wait) = wait.filter(|wait| progress.wait.as_ref() != Some(wait)) {
                    eprintln!("{}: waiting for {wait}", unit.name);
                    progress.wait = Some(wait);
                }
            }
            open.retain(|target, _| !arrived.contains(target));
            if !open.is_empty() {
                if Instant::now() >= self.deadline {
                    return self.give_up(&open).await;
                }
                tokio::time::sleep(pause).await;
            }
        }
        Ok(())
    }

    async fn give_up(&self, open: &BTreeMap<Target, Progress>) -> Result<()> {
        let mut lines = String::new();
        for (target, progress) in open {
            loop {
                let listing = Listing::read(self.hub).await?;
                let Some(unit) = listing.unit(target) else { break };
                let Some(step) = self.plan.undo(&unit) else {
                    let wait = progress.wait.as_ref().map(|wait| format!(" waited for {wait}")).unwrap_or_default();
                    lines += &format!("\n  {}{wait}", unit.name);
                    break;
                };
                self.write(&unit, &step).await?;
            }
        }
        bail!(
            "the time is up. `swell switch status` says who runs each of these; try again, or raise --timeout:{lines}"
        )
    }

    /// An object that has changed since it was read is left for the next round.
    async fn write(&self, unit: &Unit<'_>, step: &Step) -> Result<()> {
        let written = match step {
            Step::Mark(mark) => self.mark(&unit.holders, mark).await,
            _ => self.release(unit).await,
        };
        match written {
            Err(error) if error.is_conflict() || error.is_not_found() => Ok(()),
            written => written.with_context(|| format!("cannot move the {}: run this again", unit.name)),
        }
    }

    async fn mark(&self, holders: &[&Value], mark: &Mark) -> Result<(), ApiError> {
        for holder in holders {
            patch(self.hub, holder, json!({"metadata": {"annotations": mark.annotations()}})).await?;
        }
        Ok(())
    }

    async fn release(&self, unit: &Unit<'_>) -> Result<(), ApiError> {
        let is_cluster = unit.holders.iter().any(|holder| holder.kind() == "Secret");
        let comes_from_swell = self.plan.direction != Direction::ToSwell;
        for app in unit.members.iter().filter(|_| comes_from_swell || !is_cluster) {
            let annotations = if is_cluster { json!({}) } else { Mark::Unmarked.annotations() };
            let mut changes = json!({"metadata": {"annotations": annotations}});
            if !is_cluster {
                changes.set_annotation(names::REFRESH, app.annotation(names::REFRESH).unwrap_or("normal"));
            }
            if comes_from_swell {
                // Argo CD removes only the types of condition that it knows.
                changes["status"] = json!({"conditions": null});
                changes["metadata"]["annotations"][names::CONDITION_REASONS] = Value::Null;
                // Argo CD resumes an operation only if it is asked for, and Swell's automatic ones are not.
                if is_syncing(app) && !app["operation"].is_object() {
                    changes["operation"] = app["status"]["operationState"]["operation"].clone();
                }
            }
            patch(self.hub, app, changes).await?;
        }
        if is_cluster {
            self.mark(&unit.holders, &Mark::Unmarked).await?;
            // Argo CD looks at an Application only when it changes, and takes a moment to see the Secret.
            tokio::time::sleep(ROUND).await;
            for app in &unit.members {
                self.refresh(app).await?;
            }
        }
        Ok(())
    }

    async fn refresh(&self, app: &Value) -> Result<(), ApiError> {
        let kind = app.annotation(names::REFRESH).unwrap_or("normal");
        let patch = json!({"metadata": {"annotations": {names::REFRESH: kind}}});
        let place = (app.namespace(), app.name());
        match self.hub.client.patch(&Resource::applications(), place, Patch::Merge, &patch, WRITES).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Asks for the refreshes, or looks whether they are answered. `refreshed` holds those of this round.
    async fn probe(
        &self,
        unit: &Unit<'_>,
        listing: &Listing,
        progress: &mut Progress,
        refreshed: &mut BTreeSet<String>,
    ) -> Result<Option<Wait>> {
        let argo_cds = || listing.apps.iter().filter(|app| listing.mark_of(app) == Mark::Unmarked);
        if let Some(groups) = &progress.probes {
            // `None` if it has gone, or was moved meanwhile.
            let is_answered =
                |uid: &String| Some(argo_cds().find(|app| app.uid() == uid)?.annotation(names::REFRESH).is_none());
            if groups.iter().all(|group| group.iter().any(|uid| is_answered(uid) == Some(true))) {
                progress.seen.iter_mut().for_each(|seen| seen.is_drained = true);
                return Ok(None);
            }
            if groups.iter().all(|group| group.iter().any(|uid| is_answered(uid).is_some())) {
                return Ok(Some(Wait::Probe));
            }
        }
        let clusters: BTreeSet<_> = unit.members.iter().map(|app| listing.cluster_of(app)).collect();
        let mut groups = Vec::new();
        for cluster in clusters.into_iter().filter(|_| !self.is_argo_cd_stopped) {
            // One on the same cluster goes through the queue of the same shard of Argo CD's.
            let answers = |app: &&Value| !app.is_deleting() && app.str_at("/status/sync/status") != "Unknown";
            let (near, far): (Vec<_>, Vec<_>) =
                argo_cds().filter(answers).partition(|app| listing.cluster_of(app) == cluster);
            let mut group = Vec::new();
            for app in (if near.is_empty() { far } else { near }).into_iter().take(PROBED) {
                if refreshed.insert(app.uid().to_owned()) {
                    self.refresh(app).await.with_context(|| format!("cannot refresh {}", app.name()))?;
                }
                group.push(app.uid().to_owned());
            }
            groups.extend((!group.is_empty()).then_some(group));
        }
        let wait = (!groups.is_empty()).then_some(Wait::Probe);
        progress.probes = Some(groups);
        Ok(wait)
    }
}

/// Sends a merge patch to an Application, a set or a Secret. It fails with a conflict unless that is as it was read.
pub async fn patch(hub: &Hub, object: &Value, mut changes: Value) -> Result<(), ApiError> {
    let resource = match object.kind() {
        "Secret" => Resource::secrets(),
        "ApplicationSet" => Resource::application_sets(),
        _ => Resource::applications(),
    };
    changes["metadata"]["resourceVersion"] = object.resource_version().into();
    hub.client.patch(&resource, (object.namespace(), object.name()), Patch::Merge, &changes, WRITES).await.map(drop)
}

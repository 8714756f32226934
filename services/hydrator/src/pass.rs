//! One pass over a group: resolve the dry revision, render, commit, and write the statuses.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use swell_api::Time;
use swell_cluster::ApiError;
use swell_hydration::{Folder, Head, Member, Need, Step, blame, shared_folders, shared_project};
use tokio::sync::watch;

use crate::{
    Shared, dry,
    group::{Admitted, Group, admitted},
    push::{self, PushError},
    status,
};

const RENDERS_AT_ONCE: usize = 8;

/// Says how a pass ended.
pub enum Outcome {
    Done,
    /// It holds what the dry revision resolved to.
    Failed(Head),
}

/// Says why nothing was committed.
enum Stop {
    /// The errors of single members, by uid.
    Members(BTreeMap<String, String>),
    /// One error for all.
    All(String),
    /// A member has changed or lost its admission, which starts another pass.
    Outdated,
}

/// The error is the hub's. All others go into the statuses.
pub async fn run(shared: &Shared, members: &[Admitted], group: &watch::Receiver<Group>) -> Result<Outcome, ApiError> {
    let (hub, started) = (&shared.hub, Time::from(Timestamp::now()));
    // The requests are read before the revision is resolved, so the answer is newer than they are.
    let members = status::reread(hub, members).await?;
    let Some(first) = members.first() else { return Ok(Outcome::Done) };
    let dry = match dry::resolve(shared, &first.member).await {
        Ok(commit) => commit,
        Err(error) => {
            let step =
                Step::Failed { dry: String::new(), message: format!("failed to resolve the dry source: {error}") };
            status::write(hub, each(&members, &step), started).await?;
            return Ok(Outcome::Failed(Head::Unresolved));
        }
    };

    let is_needed = is_needed(shared, &members, &dry).await;
    let everyone: Vec<_> = members.iter().map(|it| Member::clone(&it.member)).collect();
    let (taking_part, mut others): (Vec<_>, Vec<_>) =
        members.into_iter().partition(|it| is_needed && it.member.takes_part(&dry));
    others.retain(|it| it.member.request.is_some() || it.member.status.last_compared_dry_revision != dry);
    status::write(hub, each(&others, &Step::Compared { dry: dry.clone() }), started).await?;
    if taking_part.is_empty() {
        return Ok(Outcome::Done);
    }

    status::write(hub, each(&taking_part, &Step::Begun { dry: dry.clone() }), started).await?;
    let (errors, otherwise) = match hydrate(shared, &everyone, &taking_part, &dry, group).await {
        Ok(hydrated) => {
            tracing::info!(dry, hydrated, applications = taking_part.len(), "hydrated");
            status::write(hub, each(&taking_part, &Step::Hydrated { dry, hydrated }), started).await?;
            return Ok(Outcome::Done);
        }
        Err(Stop::Outdated) => return Ok(Outcome::Done),
        Err(Stop::All(message)) => (BTreeMap::new(), message),
        Err(Stop::Members(errors)) => {
            let otherwise = blame(&everyone, &errors);
            (errors, otherwise)
        }
    };
    tracing::warn!(dry, "the hydration failed: {otherwise}");
    let failed = taking_part.iter().map(|it| {
        let message = errors.get(&it.member.uid).unwrap_or(&otherwise).clone();
        (&*it.member, Step::Failed { dry: dry.clone(), message })
    });
    let steps = failed.collect();
    status::write(hub, steps, started).await?;
    Ok(Outcome::Failed(Head::At(dry)))
}

fn each<'a>(members: &'a [Admitted], step: &Step) -> Vec<(&'a Member, Step)> {
    members.iter().map(|it| (&*it.member, step.clone())).collect()
}

async fn is_needed(shared: &Shared, members: &[Admitted], dry: &str) -> bool {
    let needs: Vec<_> = members.iter().map(|it| it.member.need(dry)).collect();
    if needs.contains(&Need::Hydration) {
        return true;
    }
    for (app, need) in members.iter().zip(&needs) {
        if let Need::IfChanged { paths, since } = need
            && dry::has_changed(shared, &app.member, paths, [since, dry]).await
        {
            return true;
        }
    }
    false
}

/// Returns the branch's commit. Nothing is pushed unless every member that takes part has been rendered.
async fn hydrate(
    shared: &Shared,
    everyone: &[Member],
    taking_part: &[Admitted],
    dry: &str,
    group: &watch::Receiver<Group>,
) -> Result<String, Stop> {
    let clashes = shared_folders(everyone);
    if !clashes.is_empty() {
        return Err(Stop::Members(clashes));
    }
    let folders = render_all(shared, taking_part, dry).await?;
    let first = &taking_part[0];
    let metadata = dry::describe(shared, first, dry).await;
    let metadata = metadata.map_err(|error| Stop::All(format!("failed to get revision metadata: {error}")))?;

    let now: BTreeMap<_, _> = admitted(group).into_iter().map(|it| (it.member.uid.clone(), it.member)).collect();
    if !taking_part.iter().all(|it| now.get(&it.member.uid).is_some_and(|now| now.asks_the_same(&it.member))) {
        return Err(Stop::Outdated);
    }
    push::commit(shared, &first.member.spec, shared_project(everyone), folders, metadata).await.map_err(|error| {
        let message = format!("failed to commit hydrated manifests: {error}");
        match &error {
            PushError::Plan(error) if let Some(uid) = error.culprit() => Stop::Members([(uid.into(), message)].into()),
            _ => Stop::All(message),
        }
    })
}

async fn render_all(shared: &Shared, members: &[Admitted], dry: &str) -> Result<Vec<Folder>, Stop> {
    let renders: Vec<_> = members.iter().map(|app| dry::render(shared, app, dry)).collect();
    let renders: Vec<_> = stream::iter(renders).buffered(RENDERS_AT_ONCE).collect().await;
    let (mut folders, mut errors) = (Vec::new(), BTreeMap::new());
    for (app, render) in members.iter().zip(renders) {
        match render {
            Ok(folder) => folders.push(folder),
            Err(error) => drop(errors.insert(app.member.uid.clone(), format!("failed to get manifests: {error}"))),
        }
    }
    if errors.is_empty() { Ok(folders) } else { Err(Stop::Members(errors)) }
}

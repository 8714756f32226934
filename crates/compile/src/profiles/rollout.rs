//! Keeps one ClusterSummary for each cluster of a profile, and gives them a new spec in turns.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};
use swell_api::foreign::CLUSTER_SUMMARY;
use swell_manifest::Object;

use super::{
    clusters::{CLUSTER_NAME, Cluster, MAX_LABEL_LENGTH},
    profile::{Profile, Siblings, TURN, is_provisioned},
    summary,
};
use crate::{
    Pass, Stop, Write,
    conditions::{Status, some_of},
    key_of,
    pass::Result,
};

pub fn reconcile(pass: &mut Pass, profile: &Profile) -> Result {
    let (kind, object) = (profile.kind(), &profile.0);
    let finalizer = format!("{}finalizer.projectsveltos.io", kind.kind.to_lowercase());
    let summaries = profile.summaries(pass)?;
    let mut status = Status::of(object, pass);
    let outcome = if !object.is_deleting() {
        pass.set_finalizer(kind, object, &finalizer, true)
            .and_then(|()| roll_out(pass, profile, &summaries, &mut status))
    } else if summaries.is_empty() {
        return pass.set_finalizer(kind, object, &finalizer, false);
    } else {
        let left: Vec<_> = summaries.iter().map(|summary| cluster_of(summary)).collect();
        let deleted = summaries.iter().try_for_each(|summary| pass.delete(CLUSTER_SUMMARY, summary));
        deleted.and(Err(Stop::Waiting(format!("withdrawing from {}", some_of(&left)))))
    };
    if outcome == Err(Stop::Pending) {
        return Ok(());
    }
    status.set_ready(outcome.as_ref().map(|message| ("Provisioned", message.as_str())));
    pass.report(kind, object, &status.fields)
}

fn cluster_of(summary: &Value) -> String {
    format!("{}/{}", summary.namespace(), summary.str_at("/spec/clusterName"))
}

fn roll_out(pass: &mut Pass, profile: &Profile, summaries: &[Arc<Value>], status: &mut Status) -> Result<String> {
    let siblings = Siblings::load(pass, profile.kind(), profile.0.namespace())?;
    let clusters = Cluster::all(pass)?;
    // Its summaries report a refusal too: Sveltos's CRD has no place for a profile's conditions.
    let checked = siblings.check(profile);
    let chooses = profile.chooser()?;

    // A prerequisite goes wherever a dependent is, and stays until that has gone. A dry run only keeps it there.
    let (mut needed, mut kept) = (BTreeSet::new(), BTreeSet::new());
    for dependent in siblings.dependents(profile) {
        let theirs = dependent.summaries(pass)?;
        let places = theirs.iter().map(|summary| (summary.str_at("/spec/clusterType").to_owned(), cluster_of(summary)));
        if dependent.mode() == "DryRun" { &mut kept } else { &mut needed }.extend(places);
    }
    let mut spare: BTreeMap<_, _> = summaries.iter().map(|summary| (key_of(summary), summary)).collect();
    let (mut targets, mut matching) = (Vec::new(), Vec::new());
    for cluster in &clusters {
        let key = format!("{}/{}", cluster.namespace(), profile.summary_name(cluster.kind, cluster.name()));
        let place = (cluster.kind.to_owned(), key_of(&cluster.object));
        let is_wanted = chooses(cluster) || needed.contains(&place);
        // A dry run withdraws nothing, and reports what would be.
        if is_wanted || ((profile.mode() == "DryRun" || kept.contains(&place)) && spare.contains_key(&key)) {
            let live = spare.remove(&key);
            matching.extend((is_wanted && cluster.has_control_plane()).then(|| cluster.reference()));
            targets.extend((live.is_some() || cluster.has_control_plane()).then_some((cluster, live)));
        }
    }
    status.fields["matchingClusters"] = matching.into();

    let unwanted = spare.values().filter(|_| checked.is_ok());
    let mut outcomes: Vec<_> = unwanted.map(|summary| pass.delete(CLUSTER_SUMMARY, summary)).collect();
    let digest = profile.digest();
    let has_had_turn = |summary: &Value| {
        let is_frozen = profile.mode() == "OneTime" && summary["spec"]["clusterProfileSpec"]["syncMode"] == "OneTime";
        is_frozen || summary.annotation(TURN) == Some(&digest)
    };
    let live = || targets.iter().filter_map(|(_, live)| *live);
    let busy = live().filter(|summary| has_had_turn(summary) && !is_provisioned(summary)).count();
    let mut turns = profile.most_at_once(targets.len())?.saturating_sub(busy);
    for restored in live().filter(|live| !live.is_deleting() && !summary::is_owned_by(live, profile)) {
        let patch = json!({"metadata": {"ownerReferences": [reference_to(profile)]}});
        outcomes.push(pass.write(Write::Patch(CLUSTER_SUMMARY, restored.clone(), patch)));
    }
    for (cluster, live) in &targets {
        if turns > 0 && !cluster.is_paused() && live.is_none_or(|live| !has_had_turn(live) && !live.is_deleting()) {
            turns -= 1;
            outcomes.push(pass.put(CLUSTER_SUMMARY, *live, summary_for(profile, cluster, &digest)));
        }
    }
    checked.and(outcomes.into_iter().collect::<Result>())?;

    let failure = |summary: &Arc<Value>| {
        let mut features = summary.list_at("/status/featureSummaries").iter();
        let failed = features.find(|feature| feature.str_at("/status").starts_with("Failed"))?;
        Some(format!("{}: {}", cluster_of(summary), failed.str_at("/failureMessage")))
    };
    let failures: Vec<_> = live().filter_map(failure).collect();
    let done = live().filter(|summary| has_had_turn(summary) && is_provisioned(summary)).count();
    let message = format!("{done} of {} clusters are provisioned", targets.len());
    match failures.is_empty() {
        true if done == targets.len() => Ok(message),
        true => Err(Stop::Waiting(message)),
        false => Err(Stop::failed("ClustersFailed", format!("{message}; {}", some_of(&failures)))),
    }
}

fn reference_to(profile: &Profile) -> Value {
    json!({"apiVersion": profile.0.api_version(), "kind": profile.0.kind(), "name": profile.name(), "uid": profile.0.uid()})
}

fn summary_for(profile: &Profile, cluster: &Cluster, digest: &str) -> Value {
    let mut summary = json!({
        "metadata": {
            "namespace": cluster.namespace(),
            "name": profile.summary_name(cluster.kind, cluster.name()),
            "labels": {profile.label(): profile.name(), "projectsveltos.io/cluster-type": cluster.kind},
            "annotations": {TURN: digest},
            "finalizers": [summary::FINALIZER],
            "ownerReferences": [reference_to(profile)],
        },
        "spec": {
            "clusterNamespace": cluster.namespace(),
            "clusterName": cluster.name(),
            "clusterType": cluster.kind,
            "clusterProfileSpec": profile.spec(),
        },
    });
    if cluster.name().len() <= MAX_LABEL_LENGTH {
        summary.set_label(CLUSTER_NAME, cluster.name());
    }
    summary
}

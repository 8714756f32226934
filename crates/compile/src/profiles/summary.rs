//! A ClusterSummary: one profile on one cluster.
//!
//! It lives in the cluster's namespace, where a tenant may write. So it is believed only about whose turn it is and what
//! has finished; what is deployed is read from the profile.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};
use swell_api::{foreign::CLUSTER_SUMMARY, handover::lasting_uid, names};
use swell_manifest::Object;

use super::{
    checks,
    clusters::Cluster,
    dry_run,
    parts::{Compiler, Part},
    profile::{DEPLOYED, FEATURES, Profile, Siblings, TURN, is_provisioned},
    reloader,
    templates::Templates,
};
use crate::{
    Pass, Stop,
    conditions::{shorten, some_of},
    json::{data_of, is_on, words},
    owner::{Owner, Withdrawal, abandon, removal_of, retire, withdraw},
    pass::Result,
    progress::{self, CONFLICT},
    releases,
    unit::profile_of,
    world::HUB,
};

pub const FINALIZER: &str = "clustersummaryfinalizer.projectsveltos.io";
const APPLICATIONS: &str = "swell.cd/applications";

struct Pair<'a> {
    summary: &'a Arc<Value>,
    siblings: &'a Siblings,
    profile: &'a Profile,
    cluster: &'a Cluster,
}

pub fn reconcile(pass: &mut Pass, owner: &mut Owner, summary: &Arc<Value>) -> Result {
    let Some(unit) = profile_of(summary) else { return Ok(()) };
    let (siblings, cluster) = (Siblings::load(pass, unit.kind, &unit.namespace), Cluster::of_summary(pass, summary));
    let (siblings, cluster) = (siblings?, cluster?);
    let is_its_own = |profile: &&Profile| {
        profile.summary_name(summary.str_at("/spec/clusterType"), summary.str_at("/spec/clusterName")) == summary.name()
    };
    let profile = siblings.get(&unit.name).filter(is_its_own);
    if cluster.as_ref().is_some_and(Cluster::is_paused) {
        return owner.pause(pass);
    }
    if summary.is_deleting() {
        return remove(pass, owner, summary, &siblings, profile, cluster.as_ref());
    }
    let (Some(profile), Some(cluster)) = (profile, &cluster) else { return Ok(()) };
    let pair = Pair { summary, siblings: &siblings, profile, cluster };
    let is_once = profile.mode() == "OneTime" && summary["spec"]["clusterProfileSpec"]["syncMode"] == "OneTime";
    if is_once && is_provisioned(summary) {
        return hand_over(pass, owner);
    }
    let is_reached = siblings.reaches(profile, cluster);
    let has_turn = is_once || summary.annotation(TURN) == Some(&profile.digest());
    if profile.0.is_deleting() || !has_turn || !(is_reached || profile.mode() == "DryRun") {
        return Ok(());
    }
    pass.set_finalizer(CLUSTER_SUMMARY, summary, FINALIZER, true)?;
    match is_once {
        true => freeze(pass, owner, &pair).and_then(|spec| pair.provision(pass, owner, &spec)),
        false if is_reached => pair.provision(pass, owner, profile.spec()),
        false => pair.provision(pass, owner, &json!({"syncMode": "DryRun"})),
    }
}

/// The spec at the first match, which is kept where no tenant can change it.
fn freeze(pass: &mut Pass, owner: &mut Owner, pair: &Pair) -> Result<Value> {
    let name = format!("frozen.{}", owner.id);
    let stored = owner
        .secret(&name)
        .map(|secret| data_of(secret))
        .filter(|data| data.get("uid").is_some_and(|uid| uid == lasting_uid(pair.summary)));
    let spec = stored.and_then(|data| serde_json::from_str(data.get("spec")?).ok());
    if spec.is_none() && pair.siblings.check(pair.profile).is_err() {
        return Ok(pair.profile.spec().clone());
    }
    let spec: Value = spec.unwrap_or_else(|| pair.profile.spec().clone());
    let data = [("uid".into(), lasting_uid(pair.summary).into()), ("spec".into(), spec.to_string())].into();
    owner.keep_secret(pass, &name, data, json!({})).map(|()| spec)
}

/// A OneTime profile that has finished writes no more. A release that somebody has taken over is no longer its to withdraw.
fn hand_over(pass: &mut Pass, owner: &Owner) -> Result {
    for application in &owner.applications {
        let is_taken = release_of(application).is_some() && !progress::Shared::of(application).is_empty();
        if is_taken { abandon(pass, application) } else { retire(pass, application) }?;
    }
    owner.tidy(pass, false)
}

fn release_of(application: &Value) -> Option<&str> {
    application["spec"]["sources"][0]["helm"]["releaseName"].as_str()
}

impl Pair<'_> {
    fn provision(&self, pass: &mut Pass, owner: &mut Owner, spec: &Value) -> Result {
        let is_dry = spec["syncMode"] == "DryRun";
        let awaited = if is_dry { None } else { self.awaited(pass, spec)? };
        let server = self.siblings.check(self.profile).and_then(|()| self.cluster.server(pass));
        let compiler = server.as_ref().map_err(Stop::clone).and_then(|server| {
            let mut templates = Templates::new(self.cluster, self.profile.0.namespace(), json!({}));
            templates.add_resources(pass, spec.list_at("/templateResourceRefs"))?;
            Ok(Compiler { profile: self.profile, spec, cluster: self.cluster, server, templates })
        });

        let (mut features, mut current) = (Vec::new(), Vec::new());
        // Whether all parts are known, and whether all are deployed.
        let (mut is_known, mut is_complete) = (compiler.is_ok(), compiler.is_ok());
        for (feature, _) in FEATURES.into_iter().filter(|(_, field)| !spec.list_at(field).is_empty()) {
            let outcome = compiler.as_ref().map_err(Stop::clone).and_then(|compiler| {
                let parts = compiler.parts(pass, owner, feature);
                is_known &= parts.iter().all(Result::is_ok);
                current.extend(parts.iter().flatten().map(|part| (feature, part.compiled.name.clone())));
                self.deploy(pass, owner, compiler, feature, parts, awaited.as_deref())
            });
            is_complete &= outcome.is_ok();
            features.push(self.feature_status(pass, feature, &outcome));
        }

        let wanted: BTreeSet<_> = current.iter().map(|(_, name)| name.as_str()).collect();
        let obsolete: Vec<_> =
            owner.applications.iter().filter(|live| !wanted.contains(live.name())).cloned().collect();
        let is_incomplete = !is_complete || is_dry;
        for application in obsolete.iter().filter(|_| is_known || !is_incomplete) {
            withdraw(pass, application, Withdrawal { is_incomplete, ..Withdrawal::default() })?;
        }
        let live: Vec<_> = current
            .iter()
            .filter_map(|(feature, name)| Some((Some(*feature), owner.application(name)?.clone())))
            .collect();
        if is_dry && is_complete {
            let all: Vec<_> =
                live.iter().cloned().chain(obsolete.into_iter().map(|application| (None, application))).collect();
            dry_run::report(pass, self.profile, self.summary, &all)?;
        }

        let mut next = Value::clone(self.summary);
        next.set_annotation(
            APPLICATIONS,
            owner.applications.iter().map(|live| live.name()).collect::<Vec<_>>().join(","),
        );
        if !is_on(spec, "/reloader") || is_dry {
            next.remove_annotation(reloader::MOUNTED);
        } else {
            match reloader::reconcile(pass, self.summary, &owner.applications) {
                Ok(mounted) => next.set_annotation(reloader::MOUNTED, mounted.to_string()),
                // Provisioned says that a change from now on is noticed.
                Err(Stop::Pending) => return Ok(()),
                Err(stop) => features
                    .iter_mut()
                    .take(1)
                    .for_each(|first| set_outcome(first, &Err(stop.clone().about("reloader")))),
            }
        }
        pass.update(CLUSTER_SUMMARY, self.summary, &next)?;
        let dependencies = awaited.as_deref().unwrap_or(DEPLOYED);
        pass.report(
            CLUSTER_SUMMARY,
            self.summary,
            &json!({"dependencies": dependencies, "featureSummaries": features}),
        )?;
        owner.tidy(pass, is_complete)
    }

    /// The first prerequisite that is not on this cluster yet.
    fn awaited(&self, pass: &Pass, spec: &Value) -> Result<Option<String>> {
        let kind = self.profile.0.kind();
        for name in words(spec.list_at("/dependsOn")) {
            let problem = match self.siblings.get(name) {
                None => "does not exist",
                Some(other) if other.mode() == "DryRun" => "is a dry run",
                Some(other) => match other.summary_beside(pass, self.summary)? {
                    Some(theirs) if is_provisioned(&theirs) => continue,
                    _ => "is not deployed yet",
                },
            };
            return Ok(Some(format!("{kind} {} needs {kind} {name}, which {problem}", self.profile.name())));
        }
        Ok(None)
    }

    /// Each part follows the one before it. What is deployed already stays so while anything is awaited.
    fn deploy(
        &self,
        pass: &mut Pass,
        owner: &Owner,
        compiler: &Compiler,
        feature: &str,
        parts: Vec<Result<Part>>,
        awaited: Option<&str>,
    ) -> Result {
        let (spec, server) = (compiler.spec, compiler.server);
        let is_dry = spec["syncMode"] == "DryRun";
        let within = if server == HUB { self.profile.0.namespace() } else { "" };
        let was_provisioned =
            self.old_status(feature).is_some_and(|old| old["status"] == "Provisioned" && old["hash"] == self.hash());
        let mut first_problem: Option<Stop> = None;
        let mut is_held = false;
        for part in parts {
            let outcome = part.and_then(|Part { compiled, waits }| {
                if compiled.is_news(owner) && !is_dry {
                    if let Some(awaited) = awaited.or(is_held.then_some("")) {
                        return Err(Stop::Waiting(awaited.into()));
                    }
                    checks::run(pass, server, within, spec.list_at("/preDeployChecks"), feature)?;
                }
                let application = compiled.deploy(pass, owner)?;
                if is_dry {
                    return progress::compared(&application);
                }
                progress::applied_alone(pass, &application)?;
                let with_jobs = waits.filter(|_| !was_provisioned);
                match progress::unready(pass, &application, |one| {
                    with_jobs.is_some_and(|with_jobs| releases::is_awaited(one, with_jobs))
                }) {
                    none if none.is_empty() => Ok(()),
                    unready => Err(Stop::Waiting(format!("waiting for {}", some_of(&unready)))),
                }
            });
            let Err(stop) = outcome else { continue };
            is_held |= match &stop {
                Stop::Failed { reason: CONFLICT, .. } => !is_on(spec, "/continueOnConflict"),
                Stop::Failed { .. } | Stop::Refused { .. } => !is_on(spec, "/continueOnError"),
                Stop::Pending | Stop::Waiting(_) => true,
            };
            first_problem.get_or_insert(stop);
        }
        match first_problem {
            Some(stop) => Err(stop),
            None if was_provisioned || is_dry => Ok(()),
            None => checks::run(pass, server, within, spec.list_at("/validateHealths"), feature),
        }
    }

    fn hash(&self) -> &str {
        self.summary.annotation(TURN).unwrap_or_default()
    }

    fn old_status(&self, feature: &str) -> Option<&Value> {
        self.summary.list_at("/status/featureSummaries").iter().find(|old| old["featureID"] == feature)
    }

    fn feature_status(&self, pass: &Pass, feature: &str, outcome: &Result) -> Value {
        let old = self.old_status(feature);
        if let (Err(Stop::Pending), Some(old)) = (outcome, old) {
            return old.clone();
        }
        let mut status = json!({"featureID": feature, "hash": self.hash()});
        set_outcome(&mut status, outcome);
        let was_provisioned = old.is_some_and(|old| old["status"] == "Provisioned");
        match old.and_then(|old| old.get("lastAppliedTime")) {
            _ if outcome.is_ok() && !was_provisioned => status["lastAppliedTime"] = pass.now_text().into(),
            Some(time) => status["lastAppliedTime"] = time.clone(),
            None => {}
        }
        status
    }
}

fn set_outcome(feature: &mut Value, outcome: &Result) {
    let (status, reason) = match outcome {
        Ok(()) => ("Provisioned", None),
        Err(Stop::Pending | Stop::Waiting(_)) => ("Provisioning", None),
        Err(Stop::Failed { reason, .. }) => ("Failed", Some(*reason)),
        Err(Stop::Refused { reason, .. }) => ("FailedNonRetriable", Some(*reason)),
    };
    feature["status"] = status.into();
    if let Some(reason) = reason {
        feature["failureReason"] = reason.into();
    }
    if let Some(message) = outcome.as_ref().err().map(Stop::message).filter(|message| !message.is_empty()) {
        feature["failureMessage"] = shorten(message).into();
    }
}

/// Whether this very profile, and not one that it is a restored copy of, has wanted the summary.
pub fn is_owned_by(summary: &Value, profile: &Profile) -> bool {
    summary.list_at("/metadata/ownerReferences").iter().any(|owner| owner["uid"] == profile.0.uid())
}

fn remove(
    pass: &mut Pass,
    owner: &Owner,
    summary: &Arc<Value>,
    siblings: &Siblings,
    profile: Option<&Profile>,
    cluster: Option<&Cluster>,
) -> Result {
    // Only the profile's word withdraws. A summary that somebody else deleted is made again, and finds its objects.
    let withdraws = profile.filter(|profile| {
        let is_unwanted = profile.0.is_deleting() || cluster.is_none_or(|cluster| !siblings.reaches(profile, cluster));
        // A misspelt LeavePolicies must not withdraw.
        let is_asked = matches!(profile.spec().str_at("/stopMatchingBehavior"), "" | "WithdrawPolicies");
        // After a restore, its cluster or the profile that needs this one may be yet to come.
        is_unwanted
            && is_asked
            && profile.mode() != "DryRun"
            && (profile.0.is_deleting() || is_owned_by(summary, profile))
    });
    let is_hub_itself = super::clusters::is_hub(
        summary.str_at("/spec/clusterType"),
        summary.namespace(),
        summary.str_at("/spec/clusterName"),
    );
    let mut outcome = Ok(());
    for dependent in
        withdraws.filter(|_| cluster.is_some()).map(|profile| siblings.dependents(profile)).unwrap_or_default()
    {
        if dependent.mode() != "DryRun" && dependent.summary_beside(pass, summary)?.is_some() {
            outcome = Err(Stop::Waiting(format!(
                "{} {} needs it, and is removed first",
                dependent.0.kind(),
                dependent.name()
            )));
        }
    }
    let dependencies = outcome.as_ref().err().map_or(DEPLOYED, Stop::message).to_owned();
    for application in owner.applications.iter().filter(|_| dependencies == DEPLOYED) {
        let server = application.str_at("/spec/destination/server");
        // A cluster that is gone may never answer. What was deployed to the hub for it can still go.
        let is_local = server == HUB && !is_hub_itself;
        let is_ours = withdraws.is_some() && (cluster.is_some() || is_local) && !has_changed_hands(pass, application)?;
        withdraw(pass, application, Withdrawal { leaves_objects: !is_ours, ..Withdrawal::default() })?;
        if is_ours {
            outcome = outcome.and(Err(removal_of(application)));
        }
    }
    let Err(stop) = outcome else { return pass.set_finalizer(CLUSTER_SUMMARY, summary, FINALIZER, false) };
    let removing = |old: &Value| json!({"featureID": old["featureID"], "status": "Removing", "failureMessage": shorten(stop.message())});
    let features: Vec<_> = summary.list_at("/status/featureSummaries").iter().map(removing).collect();
    pass.report(CLUSTER_SUMMARY, summary, &json!({"dependencies": dependencies, "featureSummaries": features}))
}

/// Whether a release that was installed once has been upgraded since, as by Flux on that cluster.
fn has_changed_hands(pass: &Pass, application: &Value) -> Result<bool> {
    let is_retired = application.annotation(names::TIER) == Some(&crate::owner::YIELDS.to_string());
    let Some(release) = release_of(application).filter(|_| is_retired && !application.is_deleting()) else {
        return Ok(false);
    };
    let destination = &application["spec"]["destination"];
    match releases::records(pass, destination.str_at("/server"), destination.str_at("/namespace"), release) {
        Ok(records) => Ok(records.first().is_some_and(|newest| !releases::is_ours(newest))),
        Err(Stop::Pending) => Err(Stop::Pending),
        // When in doubt, it stays.
        Err(_) => Ok(true),
    }
}

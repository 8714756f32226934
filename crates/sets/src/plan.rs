//! Compares what a set generates with what is live.

use std::collections::HashSet;

use serde_json::json;
use swell_api::{
    handover, names,
    set::{Generated, SetStatus},
};
use swell_manifest::{Object, ObjectKey};

use crate::{
    Change, Generation, LiveApplication, Set, Situation, deletion, generation::manifest, rollout, status::Report,
};

/// Others write these on an Application, to ask for something or to remember it.
const KEPT_ANNOTATIONS: [&str; 8] = [
    names::CONDITION_REASONS,
    names::NOTIFIED,
    names::UNSENT,
    names::REFRESH,
    names::REFRESH_TIMESTAMP,
    names::DELETION_APPROVED,
    names::HYDRATE,
    names::HYDRATE_TIMESTAMP,
];

/// A plan holds the writes that bring the Applications in line with their set, and the set's new status.
#[derive(Debug, Default)]
pub struct Plan {
    /// By Application. Each holds only for the version of it that the plan was made from.
    pub changes: Vec<(String, Change)>,
    /// The set's own finalizers, if they are to change.
    pub finalizers: Option<Vec<String>>,
    pub status: SetStatus,
}

pub fn plan(set: &Set, generation: &Generation, situation: &Situation) -> Plan {
    let owned: Vec<_> = situation.live.values().map(|live| &**live).filter(|live| live.belongs_to(set)).collect();
    let mut report = Report::new(set, generation, situation);
    let mut changes = Vec::new();
    let is_deleting = situation.object.is_deleting();
    let finalizers = if is_deleting {
        deletion::of_set(set, &owned, situation, &mut changes)
    } else {
        // What does not yet look as the set wants it cannot count as rolled out.
        let mut unsettled = Vec::new();
        for wanted in &generation.applications {
            let name = &wanted.metadata.name;
            let live = situation.live.get(name);
            let change = converge(set, wanted, live.map(|live| &**live));
            if !matches!(change, Ok(None)) || live.is_some_and(|live| live.is_deleting) {
                unsettled.push(wanted);
            }
            match change {
                Ok(change) => changes.extend(change.map(|change| (name.clone(), change))),
                Err(problem) => report.errors.push(format!("Application {name}: {problem}")),
            }
        }
        let wanted: HashSet<_> = generation.applications.iter().map(|wanted| wanted.metadata.name.as_str()).collect();
        let (current, unexplained): (Vec<_>, Vec<_>) =
            owned.iter().copied().partition(|live| wanted.contains(live.name()));
        let (surplus, in_doubt): (Vec<_>, Vec<_>) = unexplained
            .into_iter()
            .partition(|live| generation.is_complete && !generation.spared.contains(live.name()));
        if set.policy.delete {
            deletion::of_surplus(set, &surplus, &owned, situation, &mut report, &mut changes);
        }
        if let Some(steps) = &set.steps {
            unsettled.extend(in_doubt.iter().map(|live| &live.content));
            rollout::advance(steps, &current, &unsettled, &mut report, &mut changes);
        }
        deletion::guard(set, situation)
    };
    if set.settings.dry_run {
        report.warnings.push(format!("applicationsetcontroller.dryrun holds back {} changes", changes.len()));
        return Plan { status: report.finish(&owned), ..Plan::default() };
    }
    Plan { changes, finalizers, status: report.finish(&owned) }
}

fn converge(set: &Set, wanted: &Generated, live: Option<&LiveApplication>) -> Result<Option<Change>, String> {
    let owner = || {
        json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": set.name, "uid": set.uid,
            "controller": true, "blockOwnerDeletion": true,
        })
    };
    let Some(live) = live else {
        let mut object = manifest(wanted);
        object["metadata"]["ownerReferences"] = json!([owner()]);
        return Ok(Some(Change::Create(object)));
    };
    if let Some(other) = live.controller()
        && !live.belongs_to(set)
    {
        let [kind, name] = ["kind", "name"].map(|key| other[key].as_str().unwrap_or_default());
        return Err(format!("it belongs to {kind} {name}: give one of them another name"));
    }
    let is_owned = live.controller().is_some_and(|owner| owner["uid"] == *set.uid);
    if live.has_copied_owner && live.is_deleting {
        return Ok(if is_owned { None } else { let_go(wanted, live) });
    }
    if live.has_copied_owner && is_owned {
        return Ok(Some(Change::Claim(owner())));
    }
    if live.is_deleting || !set.policy.update || (is_owned && *wanted == live.content) {
        return Ok(None);
    }
    let (merged, present) = (with_kept_fields(set, wanted, &live.content)?, &live.content);
    let mut fields = Vec::new();
    if merged.spec != present.spec {
        fields.push(("/spec", json!(merged.spec)));
    }
    if merged.metadata.labels != present.metadata.labels {
        fields.push(("/metadata/labels", json!(merged.metadata.labels)));
    }
    if merged.metadata.annotations != present.metadata.annotations {
        fields.push(("/metadata/annotations", json!(merged.metadata.annotations)));
    }
    let finalizers =
        |application: &'_ Generated| application.metadata.finalizers.iter().cloned().collect::<HashSet<_>>();
    if finalizers(&merged) != finalizers(present) {
        fields.push(("/metadata/finalizers", json!(merged.metadata.finalizers)));
    }
    // The garbage collector may already have decided to delete it, and a new reference would make that look meant.
    if !is_owned && !live.has_copied_owner {
        fields.push(("/metadata/ownerReferences", live.other_owners(set).into_iter().chain([owner()]).collect()));
    }
    Ok((!fields.is_empty()).then_some(Change::Update(fields)))
}

/// Lets an Application that the garbage collector deleted after a restore go without its objects, so that the set makes it
/// again. One that would come back different is left for a person to decide.
fn let_go(wanted: &Generated, live: &LiveApplication) -> Option<Change> {
    let metadata = &live.content.metadata;
    let others: Vec<_> = metadata.finalizers.iter().filter(|name| !handover::is_swells_finalizer(name)).collect();
    let is_same = wanted.spec == live.content.spec && live.suspended_by().is_none();
    let is_approved = metadata.annotations.contains_key(names::DELETION_APPROVED);
    (is_same && !is_approved && others.len() < metadata.finalizers.len())
        .then(|| Change::Update(vec![("/metadata/finalizers", json!(others))]))
}

fn with_kept_fields(set: &Set, wanted: &Generated, live: &Generated) -> Result<Generated, String> {
    let mut merged = wanted.clone();
    let (metadata, lists) = (&mut merged.metadata, [&set.spec.preserved_fields, &set.settings.preserved]);
    let is_kept = |key: &String| {
        KEPT_ANNOTATIONS.contains(&key.as_str()) || lists.iter().any(|list| list.annotations.contains(key))
    };
    metadata.annotations.extend(live.metadata.annotations.clone().into_iter().filter(|(key, _)| is_kept(key)));
    metadata.labels.extend(
        live.metadata.labels.clone().into_iter().filter(|(key, _)| lists.iter().any(|list| list.labels.contains(key))),
    );
    for finalizer in &live.metadata.finalizers {
        let is_for_hooks =
            [names::PRE_DELETE_FINALIZER, names::POST_DELETE_FINALIZER].iter().any(|name| finalizer.starts_with(name));
        if is_for_hooks && !metadata.finalizers.contains(finalizer) {
            metadata.finalizers.push(finalizer.clone());
        }
    }

    if let Some(user) = live.metadata.annotations.get(names::SUSPENDED) {
        metadata.annotations.insert(names::SUSPENDED.into(), user.clone());
        let automated = merged.spec.sync_policy.as_mut().and_then(|policy| policy.automated.as_mut());
        automated.into_iter().for_each(|automated| automated.enabled = Some(false));
    }

    let (namespace, name) = (set.namespace.clone(), wanted.metadata.name.clone());
    let key = ObjectKey { group: "argoproj.io".into(), kind: "Application".into(), namespace, name };
    if !set.ignored.applies_to(&key) {
        return Ok(merged);
    }
    let (mut object, live_object) = (manifest(&merged), manifest(live));
    let (mut ours, mut theirs) = (object.clone(), live_object.clone());
    set.ignored.strip(&key, &mut theirs, &mut ours).map_err(|error| error.to_string())?;
    if ours == theirs {
        return Ok(live.clone());
    }
    set.ignored.keep_live(&key, &mut object, &live_object).map_err(|error| error.to_string())?;
    swell_api::read("the Application", &object).map(|(merged, _)| merged).map_err(|error| error.to_string())
}

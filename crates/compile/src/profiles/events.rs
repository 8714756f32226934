//! EventTriggers. For each cluster on which their EventSource finds something, they keep ClusterProfiles.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};
use swell_api::foreign::{CLUSTER_PROFILE, EVENT_SOURCE, EVENT_TRIGGER};
use swell_manifest::{Object, ObjectKey};

use super::{
    checks,
    clusters::{Cluster, selector},
    content,
    fields::{self, ADD_ONS, TRIGGER},
    templates::Templates,
};
use crate::{
    Pass, Stop,
    conditions::{Status, some_of},
    fields::check,
    json::{Texts, data_of, is_on, pick},
    key_of,
    owner::{Owner, short_id},
    pass::{Result, name_of},
};

const INSTANTIATE: &str = "projectsveltos.io/instantiate";
/// On a generated profile: a digest of the cluster that its event came from.
const ORIGIN: &str = "swell.cd/event-cluster";
/// On a generated profile: the uid of the trigger that last wanted it. After a restore it is another.
const WANTED_BY: &str = "swell.cd/trigger-uid";
const FINALIZER: &str = "eventtrigger.finalizer.projectsveltos.io";

pub fn reconcile(pass: &mut Pass, owner: &mut Owner, trigger: &Arc<Value>) -> Result {
    if trigger.is_deleting() {
        owner.owned(pass, CLUSTER_PROFILE)?.iter().try_for_each(|profile| pass.delete(CLUSTER_PROFILE, profile))?;
        return pass.set_finalizer(EVENT_TRIGGER, trigger, FINALIZER, false);
    }
    let mut status = Status::of(trigger, pass);
    let outcome = pass
        .set_finalizer(EVENT_TRIGGER, trigger, FINALIZER, true)
        .and_then(|()| follow(pass, owner, trigger, &mut status));
    status.set_ready(outcome.as_ref().map(|message| ("Watching", message.as_str())));
    pass.report(EVENT_TRIGGER, trigger, &status.fields)?;
    owner.tidy(pass, outcome.is_ok())
}

fn follow(pass: &mut Pass, owner: &mut Owner, trigger: &Value, status: &mut Status) -> Result<String> {
    let spec = &trigger["spec"];
    check(spec, &[TRIGGER, ADD_ONS])?;
    let sources = selector(&spec["sourceClusterSelector"], "spec.sourceClusterSelector")?;
    let generated = owner.owned(pass, CLUSTER_PROFILE)?;
    let mut clusters = Cluster::all(pass)?;
    let origin_of = |cluster: &Cluster| short_id(&format!("{}/{}", cluster.kind, key_of(&cluster.object)));
    let present: BTreeSet<_> = clusters.iter().map(origin_of).collect();
    clusters.retain(|cluster| cluster.matches(&sources));
    status.fields["matchingClusters"] = clusters.iter().map(Cluster::reference).collect();

    // Profiles stay where their cluster cannot be looked at.
    let (mut wanted, mut unknown, mut problems) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for cluster in &clusters {
        let origin = origin_of(cluster);
        if cluster.is_paused() || !cluster.has_control_plane() {
            unknown.insert(origin);
            continue;
        }
        let kept = profiles_for(pass, owner, spec, cluster, &origin).and_then(|profiles| {
            wanted.extend(profiles.iter().map(|profile| profile.name().to_owned()));
            let live = |profile: &Value| generated.iter().find(|live| live.name() == profile.name());
            profiles.into_iter().try_for_each(|mut profile| {
                profile.set_annotation(WANTED_BY, trigger.uid());
                pass.put(CLUSTER_PROFILE, live(&profile), profile)
            })
        });
        if let Err(stop) = kept {
            unknown.insert(origin);
            problems.push(stop.about(key_of(&cluster.object)));
        }
    }
    for profile in generated.iter().filter(|profile| !wanted.contains(profile.name())) {
        let origin = profile.label(ORIGIN).unwrap_or_default();
        if !present.contains(origin) && profile.annotation(WANTED_BY) != Some(trigger.uid()) {
            unknown.insert(origin.to_owned());
            problems.push(Stop::Waiting(format!("{} stays: its event's cluster is not restored", name_of(profile))));
        } else if !unknown.contains(origin) {
            pass.delete(CLUSTER_PROFILE, profile)?;
        }
    }
    let failures = problems.iter().filter(|stop| matches!(stop, Stop::Failed { .. } | Stop::Refused { .. }));
    match failures.map(|stop| stop.message().to_owned()).collect::<Vec<_>>() {
        all if !all.is_empty() => Err(Stop::failed("ClustersFailed", some_of(&all))),
        _ if !unknown.is_empty() => {
            Err(problems.pop().unwrap_or(Stop::Waiting("some clusters are paused or starting".into())))
        }
        _ => Ok(format!("{} profiles for {} clusters", wanted.len(), clusters.len())),
    }
}

fn profiles_for(
    pass: &mut Pass,
    owner: &mut Owner,
    spec: &Value,
    cluster: &Cluster,
    origin: &str,
) -> Result<Vec<Value>> {
    let name = Templates::new(cluster, "", json!({})).render(pass, spec.str_at("/eventSourceName"))?;
    let source = pass
        .get(EVENT_SOURCE, "", &name)?
        .ok_or_else(|| Stop::failed("NotFound", format!("EventSource {name} not found")))?;
    let found = matching(pass, &source, &cluster.server(pass)?).map_err(|stop| stop.about(name_of(&source)))?;
    let reference = |object: &Arc<Value>| json!({"APIVersion": object.api_version(), "Kind": object.kind(), "Namespace": object.namespace(), "Name": object.name()});
    let collects = is_on(&source, "/spec/collectResources");
    let events: Vec<(String, Value)> = if is_on(spec, "/oneForEvent") {
        let data = |object| json!({"MatchingResource": reference(object), "Resource": collects.then_some(object)});
        found.iter().map(|object| (ObjectKey::of(object).to_string(), data(object))).collect()
    } else {
        let data = json!({"MatchingResources": found.iter().map(reference).collect::<Vec<_>>(), "Resources": collects.then_some(&found)});
        (!found.is_empty()).then_some((String::new(), data)).into_iter().collect()
    };
    let mut profiles = Vec::new();
    for (event, data) in events {
        let name = format!("sveltos-{:.20}", short_id(&format!("{} {origin} {event}", owner.id)));
        let mut profile = json!({"metadata": owner.metadata("", &name)});
        profile.set_label(ORIGIN, origin);
        profile["spec"] = instantiate(pass, owner, spec, cluster, &Templates::new(cluster, "", data), &name)?;
        profiles.push(profile);
    }
    Ok(profiles)
}

fn matching(pass: &Pass, source: &Value, server: &str) -> Result<Vec<Arc<Value>>> {
    check(&source["spec"], &[fields::EVENT_SOURCE])?;
    let mut matching = Vec::new();
    for selector in source.list_at("/spec/resourceSelectors") {
        for object in checks::select(pass, server, selector, selector.str_at("/name"))? {
            let script = selector.str_at("/evaluate");
            if !object.is_deleting()
                && !matching.contains(&object)
                && (script.is_empty() || is_on(&checks::evaluate(script, &object)?, "/matching"))
            {
                matching.push(object);
            }
        }
    }
    Ok(matching)
}

/// The spec of the profile for one event.
fn instantiate(
    pass: &mut Pass,
    owner: &mut Owner,
    trigger: &Value,
    cluster: &Cluster,
    templates: &Templates,
    name: &str,
) -> Result<Value> {
    let fields: Vec<_> = ADD_ONS.iter().flat_map(|(names, _)| names.split(' ')).collect();
    let mut spec = pick(trigger, &fields);
    for field in ["templateResourceRefs", "policyRefs", "helmCharts", "kustomizationRefs"] {
        if let Some(entries) = spec.get_mut(field) {
            *entries = templates.render_fields(pass, &format!("spec.{field}"), entries)?;
        }
    }
    let (mut references, mut count) = (Vec::new(), 0);
    for (field, entries) in spec.as_object_mut().into_iter().flatten() {
        for entry in entries.as_array_mut().into_iter().flatten() {
            match field.as_str() {
                "policyRefs" => references.push(entry),
                "helmCharts" | "kustomizationRefs" => {
                    references.extend(entry.get_mut("valuesFrom").and_then(Value::as_array_mut).into_iter().flatten())
                }
                _ => {}
            }
        }
    }
    for reference in references.into_iter().filter(|reference| content::is_holder(reference)) {
        let Some(holder) = content::find(pass, templates, reference)? else { continue };
        // The profile's own default would be the destination's namespace.
        reference["namespace"] = holder.namespace().into();
        if holder.annotation(INSTANTIATE).is_none() {
            continue;
        }
        let render = |(key, text): (String, String)| {
            Ok((
                key.clone(),
                templates.render(pass, &text).map_err(|stop| stop.about(format!("{}, {key}", name_of(&holder))))?,
            ))
        };
        let data = data_of(&holder).into_iter().map(render).collect::<Result<Texts>>()?;
        // Always a Secret, since an event's resource may be one.
        let secret = format!("event.{name}.{count}");
        let annotations = pick(&holder["metadata"]["annotations"], &[content::TEMPLATE]);
        owner.keep_secret(
            pass,
            &secret,
            data,
            json!({"type": content::SECRET_TYPE, "metadata": {"annotations": annotations}}),
        )?;
        (reference["kind"], reference["namespace"], reference["name"]) =
            ("Secret".into(), pass.namespace.into(), secret.into());
        count += 1;
    }
    let by_selector = &trigger["destinationClusterSelector"];
    if !selector(by_selector, "spec.destinationClusterSelector")?.is_empty() {
        spec["clusterSelector"] = by_selector.clone();
    } else if trigger["destinationCluster"].is_object() {
        spec["clusterRefs"] =
            json!([templates.render_fields(pass, "spec.destinationCluster", &trigger["destinationCluster"])?]);
    } else {
        spec["clusterRefs"] = json!([cluster.reference()]);
    }
    Ok(spec)
}

//! Which objects are looked after, and by what.

use std::collections::BTreeSet;

use swell_api::{
    foreign::{self, CAPI_CLUSTER, CLUSTER_PROFILE, CLUSTER_REPORT, EVENT_SOURCE, FLUX, FLUX_INSTANCE, Kind, SVELTOS},
    names,
};
use swell_manifest::Object;

use crate::{
    Filter, Objects, Pass, Stop, Unit,
    conditions::Status,
    flux,
    owner::{OWNER, Owner, hold},
    pass::Result,
    profiles,
    world::{APPLICATION, CRD, SECRET},
};

/// Each is switched on by `swell.<name>.enabled`: its name, the CRDs that it installs, and a kind that it only reads.
const FAMILIES: [(&str, [Kind; 7], Kind); 2] = [("flux", FLUX, FLUX_INSTANCE), ("profiles", SVELTOS, CAPI_CLUSTER)];

/// Every object of the families that are on, and every one that has left something behind. Also installs missing CRDs.
/// Returns what could not be read or installed too.
pub fn units(pass: &mut Pass) -> Result<(BTreeSet<Unit>, Vec<String>)> {
    let (mut units, mut problems) = (BTreeSet::new(), Vec::new());
    for (family, installed, foreign) in FAMILIES {
        match is_on(pass, family) {
            Ok(true) => {}
            Ok(false) if family == "flux" => {
                let stop = pause_leftovers(pass).err().filter(|stop| *stop != Stop::Pending);
                problems.extend(stop.map(|stop| stop.message().to_owned()));
                continue;
            }
            Ok(false) => continue,
            Err(Stop::Pending) => return Err(Stop::Pending),
            Err(stop) => {
                problems.push(format!("{}; set swell.{family}.enabled in argocd-cm", stop.message()));
                continue;
            }
        }
        let mut outcomes: Vec<_> = installed.into_iter().map(|kind| install(pass, kind)).collect();
        let active =
            installed.into_iter().chain([foreign]).filter(|kind| ![CLUSTER_REPORT, EVENT_SOURCE].contains(kind));
        for kind in active {
            outcomes.push(pass.list(Objects::of(kind), Filter::Names).map(|objects| {
                for object in objects {
                    units.insert(Unit { kind, namespace: object.namespace().into(), name: object.name().into() });
                    if kind == CLUSTER_PROFILE {
                        units.extend(owner_of(&object).filter(|owner| owner.family() == family));
                    }
                }
            }));
        }
        for kind in [APPLICATION, SECRET] {
            outcomes.push(pass.list(pass.compiled(kind), Filter::Names).map(|objects| {
                units.extend(
                    objects.iter().filter_map(|object| owner_of(object)).filter(|owner| owner.family() == family),
                );
            }));
        }
        let stops = outcomes.into_iter().filter_map(Result::err).filter(|stop| *stop != Stop::Pending);
        problems.extend(stops.map(|stop| stop.message().to_owned()));
    }
    Ok((units, problems))
}

/// With Flux's objects turned off, nothing would notice Flux start, and their Applications would undo what it deploys.
fn pause_leftovers(pass: &mut Pass) -> Result {
    let why = "swell.flux.enabled is off in argocd-cm: turn it on, or run `swell flux hand-back`";
    let applications = pass.list(pass.compiled(APPLICATION), Filter::Label(names::COMPILED, "flux".into()))?;
    let mut leftovers = applications.iter().filter(|application| application.label(OWNER).is_some());
    leftovers.try_for_each(|application| hold(pass, application, why))
}

/// Profiles run unasked only where nothing else would run them too: not beside Sveltos, and in one Swell of a cluster.
fn is_on(pass: &Pass, family: &str) -> Result<bool> {
    match pass.setting(&format!("swell.{family}.enabled"))?.as_str() {
        "" if family == "profiles" && pass.namespace == "argocd" => {
            let sveltos =
                pass.find(Objects::typed("apps/v1", "Deployment").named("projectsveltos", "addon-controller"))?;
            Ok(sveltos.is_none_or(|sveltos| {
                sveltos["spec"]["replicas"] == 0 && sveltos.int_at("/status/replicas").unwrap_or(0) == 0
            }))
        }
        value => Ok(value == "true"),
    }
}

fn owner_of(object: &serde_json::Value) -> Option<Unit> {
    object.annotation(names::COMPILED_FROM)?.parse().ok()
}

fn install(pass: &mut Pass, kind: Kind) -> Result {
    let crd = kind.crd();
    match pass.get(CRD, "", crd.name())? {
        Some(_) => Ok(()),
        None => pass.put(CRD, None, crd),
    }
}

/// An error is one that no status could be given.
pub fn reconcile(pass: &mut Pass, unit: &Unit) -> Result {
    let mut owner = Owner::load(pass, unit)?;
    let key = Filter::Key(format!("{}/{}", unit.namespace, unit.name));
    let Some(object) = pass.list(Objects::of(unit.kind), key)?.pop() else {
        // A trigger that is deleted takes its profiles along. One that is missing may be yet to be restored.
        if unit.kind == foreign::EVENT_TRIGGER
            && owner.owned(pass, CLUSTER_PROFILE)?.iter().any(|profile| !profile.is_deleting())
        {
            return Err(Stop::Waiting("it does not exist, and its ClusterProfiles stay until they are deleted".into()));
        }
        return owner.clear(pass);
    };
    match unit.family() {
        "flux" => flux::reconcile(pass, &mut owner, &object),
        _ => profiles::reconcile(pass, &mut owner, &object),
    }
}

/// Drops the writes of a pass that broke off, and says why in the object's status instead.
pub fn abandon(pass: &mut Pass, unit: &Unit, why: String) -> Result {
    pass.writes.clear();
    let stop = Stop::failed("InternalError", why);
    if let Some(object) = pass.get(unit.kind, &unit.namespace, &unit.name)? {
        let mut status = Status::of(&object, pass);
        status.set_ready(Err(&stop));
        pass.report(unit.kind, &object, &status.fields)?;
    }
    Err(stop)
}

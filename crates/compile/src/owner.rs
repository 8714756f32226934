//! What has been compiled for one unit, and the ways in which it ends.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};
use swell_api::{foreign::Kind, handover, inputs, names};
use swell_manifest::{Digest, Object, ObjectKey};
use swell_sync::{
    Live,
    gate::{Cause, Claim, Fate, Neighbours, WaitReason, fate},
};

use crate::{
    Filter, Pass, Stop, Unit, Write,
    json::{Texts, bytes_of, encoded, remove},
    pass::Result,
    world::{APPLICATION, SECRET, is_copy, is_inputs},
};

/// On a release's Application: the sources that a rollback returns to.
pub const LAST_GOOD: &str = "swell.cd/last-good";
/// A digest of the unit, whose name may be too long for a label.
pub const OWNER: &str = handover::OWNER;
/// Everybody with a tier may take from an Application that has this one.
pub const YIELDS: i64 = i32::MAX as i64;

/// Holds the Applications and Secrets that have been compiled for one unit.
pub struct Owner {
    pub unit: Unit,
    pub id: String,
    pub applications: Vec<Arc<Value>>,
    secrets: Vec<Arc<Value>>,
    kept: BTreeSet<String>,
}

impl Owner {
    pub fn load(pass: &Pass, unit: &Unit) -> Result<Self> {
        let id = short_id(&unit.to_string());
        let owned = |kind| pass.list(pass.compiled(kind), Filter::Label(OWNER, id.clone()));
        let (applications, secrets) = (owned(APPLICATION), owned(SECRET));
        Ok(Self { unit: unit.clone(), applications: applications?, secrets: secrets?, id, kept: BTreeSet::new() })
    }

    pub fn metadata(&self, namespace: &str, name: &str) -> Value {
        let mut metadata = json!({
            "name": name,
            "labels": {names::COMPILED: self.unit.family(), OWNER: self.id},
            "annotations": {names::COMPILED_FROM: self.unit.to_string()},
        });
        if !namespace.is_empty() {
            metadata["namespace"] = namespace.into();
        }
        metadata
    }

    /// Readable, short enough for a label, and no other unit's.
    pub fn application_name(&self, readable: &str, part: &str) -> String {
        let readable: String =
            readable.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }).collect();
        let digest = Digest::of_parts([self.id.as_str(), part]).to_string();
        format!("{}-{digest:.10}", format!("{readable:.52}").trim_matches('-'))
    }

    pub fn application(&self, name: &str) -> Option<&Arc<Value>> {
        self.applications.iter().find(|application| application.name() == name)
    }

    pub fn secret(&self, name: &str) -> Option<&Arc<Value>> {
        self.secrets.iter().find(|secret| secret.name() == name)
    }

    /// The revision under which an Application has these inputs stored, if it has. Each Secret holds its own salt, so
    /// a hub with a new secret finds them again, and deploys nothing anew.
    pub fn stored_revision(&self, application: &str, inputs_json: &str) -> Option<String> {
        let start = inputs::secret_name(application, "");
        self.secrets.iter().filter(|secret| secret.name().starts_with(&start)).find_map(|secret| {
            let salt = bytes_of(secret, inputs::SALT).unwrap_or_default();
            let revision = inputs::revision(&salt, inputs_json.as_bytes()).to_string();
            (secret.name() == inputs::secret_name(application, &revision)).then_some(revision)
        })
    }

    /// Makes sure of a Secret in the hub's namespace. `more` is merged into it.
    pub fn keep_secret(&mut self, pass: &mut Pass, name: &str, data: Texts, more: Value) -> Result {
        if !self.kept.insert(name.to_owned()) {
            return Ok(());
        }
        let mut secret = json!({"metadata": self.metadata(pass.namespace, name), "data": encoded(data)});
        crate::json::merge(&mut secret, more);
        pass.put(SECRET, self.secret(name), secret)
    }

    /// Deletes the inputs that no Application names. `is_complete` says that the pass has kept every other Secret
    /// that is needed, so that the rest can go too.
    pub fn tidy(&self, pass: &mut Pass, is_complete: bool) -> Result {
        // What this pass writes may name an old Secret again, as a rollback does.
        if pass.writes.iter().any(|write| !matches!(write, Write::Status(..))) {
            return Ok(());
        }
        let in_use: BTreeSet<_> = self.applications.iter().flat_map(|application| inputs_in_use(application)).collect();
        let is_spare = |secret: &&Arc<Value>| match is_inputs(secret) {
            true => !in_use.contains(secret.name()),
            false => is_complete && !self.kept.contains(secret.name()),
        };
        self.secrets.iter().filter(is_spare).try_for_each(|secret| pass.delete(SECRET, secret))
    }

    /// The unit's object is gone without our consent, or has let go. What was deployed stays. An Application that came
    /// from a backup stays too, since the object may be yet to come.
    pub fn clear(&self, pass: &mut Pass) -> Result {
        for application in &self.applications {
            if is_copy(application) {
                let why = format!(
                    "it was restored without {}, which it is compiled from. Restore that too, or delete this Application, \
                     which leaves its objects",
                    self.unit
                );
                hold(pass, application, &why)?;
            } else {
                abandon(pass, application)?;
            }
        }
        self.tidy(pass, self.applications.is_empty())
    }

    /// Nothing is synced or healed until the next [`crate::application::Compiled::deploy`].
    pub fn pause(&self, pass: &mut Pass) -> Result {
        self.applications.iter().try_for_each(|application| pass.update(APPLICATION, application, &manual(application)))
    }

    /// Its objects of a kind that is watched whole.
    pub fn owned(&self, pass: &Pass, kind: Kind) -> Result<Vec<Arc<Value>>> {
        pass.list(crate::Objects::of(kind), Filter::Label(OWNER, self.id.clone()))
    }
}

pub fn short_id(text: &str) -> String {
    format!("{:.32}", Digest::of_bytes(text).to_string())
}

fn manual(application: &Value) -> Value {
    let mut next = application.clone();
    next.pointer_mut("/spec/syncPolicy").into_iter().for_each(|policy| remove(policy, "automated"));
    end_pause(&mut next);
    next
}

/// For a write that brings an Application's sources up to date, or turns its automatic sync off.
pub fn end_pause(next: &mut Value) {
    next.remove_annotation(handover::PAUSED);
    if is_copy(next) {
        next.set_annotation(handover::CONFIRMED_UID, next.uid().to_owned());
    }
}

/// Nothing is written for it, not even on request. The pause ends with the same write that brings its sources up to date.
pub fn hold(pass: &mut Pass, application: &Arc<Value>, why: &str) -> Result {
    let mut next = Value::clone(application);
    next.set_annotation(handover::PAUSED, why);
    pass.update(APPLICATION, application, &next)
}

/// It writes no more, and yields its objects to whoever wants them.
pub fn retire(pass: &mut Pass, application: &Arc<Value>) -> Result {
    let mut next = manual(application);
    next.set_annotation(names::TIER, YIELDS.to_string());
    pass.update(APPLICATION, application, &next)
}

/// What is known about an Application that its unit no longer asks for.
#[derive(Clone, Copy, Default)]
pub struct Withdrawal {
    /// The unit's policy, or its suspension, leaves what was deployed.
    pub leaves_objects: bool,
    /// Some of the unit's other Applications could not be compiled, and may want its objects.
    pub is_incomplete: bool,
}

/// Ends an Application as the gate says: with its objects, without them, or not yet.
pub fn withdraw(pass: &mut Pass, application: &Arc<Value>, withdrawal: Withdrawal) -> Result {
    let object = Live { uid: application.uid().into(), keep: withdrawal.leaves_objects, ..Live::default() };
    let claim = if withdrawal.is_incomplete { Claim::Unknown(WaitReason::Uncompiled) } else { Claim::Unwanted };
    let neighbours = Neighbours { claim, ..Neighbours::default() };
    match fate(&ObjectKey::of(application), &object, Cause::Withdrawal, &neighbours) {
        Fate::Delete(_) => {
            // Until now it had no finalizer, so nobody else's delete cascades.
            if !application.is_deleting() {
                pass.set_finalizer(
                    APPLICATION,
                    application,
                    &format!("{}/background", names::RESOURCES_FINALIZER),
                    true,
                )?;
            }
            pass.delete(APPLICATION, application)
        }
        Fate::Keep(_) => abandon(pass, application),
        // It yields meanwhile, so that what has only moved to another part is taken over.
        Fate::Wait(_) | Fate::NeedsApproval(_) => retire(pass, application),
    }
}

/// Deletes an Application alone. A cascade that has begun goes on.
pub fn abandon(pass: &mut Pass, application: &Arc<Value>) -> Result {
    if application.is_deleting() {
        return Ok(());
    }
    // Or the controller would put back the finalizers that run a chart's delete hooks.
    let patch = json!({"metadata": {"finalizers": null, "annotations": {names::SKIP_RECONCILE: "true"}}});
    pass.write(Write::Patch(APPLICATION, application.clone(), patch))?;
    pass.delete(APPLICATION, application)
}

/// What holds up an Application that is being deleted.
pub fn removal_of(application: &Value) -> Stop {
    let about = |kind| crate::progress::message_of(application, kind);
    match about(swell_api::Condition::DELETION_ERROR) {
        Some(error) => Stop::failed("RemovalFailed", error),
        None => Stop::Waiting(about(swell_api::Condition::WAITING).unwrap_or("removing what was deployed").into()),
    }
}

/// Lists the Secrets that an Application's spec, a running operation or a rollback would read.
fn inputs_in_use(application: &Value) -> Vec<String> {
    let last_good: Value = serde_json::from_str(application.annotation(LAST_GOOD).unwrap_or("[]")).unwrap_or_default();
    let operation = &application["status"]["operationState"];
    let running = if operation["phase"] == "Running" { operation.list_at("/syncResult/sources") } else { &[] };
    let sources = application.list_at("/spec/sources").iter().chain(running).chain(last_good.list_at(""));
    let own = sources.filter(|source| source["repoURL"] == inputs::URL);
    own.map(|source| inputs::secret_name(application.name(), source.str_at("/targetRevision"))).collect()
}

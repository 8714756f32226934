//! Puts the live values of generated fields into a render, so that all else compares and applies ordinary manifests.
//! [`swell_generated::settle`] decides.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use swell_api::{Condition, Operation, Reason, SyncOperation, names};
use swell_drift::ignore::Rules;
use swell_generated::{Conflict, Field, Outcome, Place, Regenerate, Request, Subject, is_configuration};
use swell_manifest::{Digest, ObjectKey};
use swell_proto::KeptFields;
use swell_sync::{Observation, Observed, Target, Targets, Task, Writing};

use crate::{
    rendered::{ComparisonError, Rendered, Settled},
    spec::Spec,
};

/// How long before a kept certificate expires a condition says so.
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Of each kind of condition, and of the fields in one.
const MAX_NAMED: usize = 10;

/// An `Audience` says whom the manifests are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Sync,
    /// They are shown to a user who may not be allowed to sync.
    Preview,
}

/// A `Settlement` decides which of a render's generated values give way to the live ones.
pub struct Settlement {
    pub spec: Arc<Spec>,
    rendered: Rendered,
    regenerate: Regenerate,
    audience: Audience,
    /// The generated fields of each target.
    fields: Vec<Vec<Field>>,
}

/// `SettlementInputs` holds all that a settlement's result depends on, so that a quiet Application reads nothing.
#[derive(PartialEq)]
pub struct SettlementInputs {
    targets: Arc<Targets>,
    placement: Digest,
    kept_fields: Vec<KeptFields>,
    regenerate: Regenerate,
    fingerprints: Vec<Option<u64>>,
}

impl Settlement {
    /// Returns `None` if there is nothing to decide.
    pub fn of(spec: &Arc<Spec>, rendered: &Rendered, regenerate: Regenerate, audience: Audience) -> Option<Self> {
        if rendered.desired.kept_fields.is_empty() && !matches!(regenerate, Regenerate::Only(_)) {
            return None;
        }
        let fields_of = |target: &Target| {
            let is_it = |kept: &&KeptFields| {
                let key = &target.key;
                let namespace =
                    if kept.namespace.is_empty() { &spec.scope.spec.destination.namespace } else { &kept.namespace };
                (&kept.name, &kept.kind, &kept.group) == (&key.name, &key.kind, &key.group)
                    && (key.namespace.is_empty() || key.namespace == *namespace)
            };
            match rendered.desired.kept_fields.iter().rfind(is_it) {
                Some(kept) if is_deployed(target) => serde_json::from_str(&kept.fields_json)
                    .unwrap_or_else(|_| kept.pointers.iter().cloned().map(Field::whole).collect()),
                _ => Vec::new(),
            }
        };
        let fields = rendered.prepared.targets.list.iter().map(fields_of).collect();
        Some(Self { spec: spec.clone(), rendered: rendered.clone(), regenerate, audience, fields })
    }

    /// Returns the objects that the caller is to read, whole, for [`Self::decide`].
    pub fn reads(&self) -> (Writing, Vec<Task>) {
        let task = |(_, target): (usize, &Target)| Task {
            key: target.key.clone(),
            version: target.version.to_string(),
            ..Task::default()
        };
        (self.writing(), self.targets_to_read().map(task).collect())
    }

    /// `objects` has one value for each read, which is null for a missing object. This is work for the CPU, since it may
    /// check bcrypt hashes.
    pub fn decide(self, objects: Vec<Value>, now: Timestamp) -> Result<Rendered, ComparisonError> {
        let (scope, prepared) = (&self.spec.scope, &self.rendered.prepared);
        let mut lives: Vec<Option<Value>> = vec![None; prepared.targets.list.len()];
        for ((index, _), object) in self.targets_to_read().zip(objects) {
            lives[index] = Some(object).filter(|object| !object.is_null());
        }
        // A sync makes an object that is nobody's the Application's own. A preview must not reveal it before.
        let is_ours = |live: &Value| {
            scope.settings.tracking.owner(live).map_or(self.audience == Audience::Sync, |owner| owner == scope.app)
        };
        let mut bodies = Vec::from_iter(prepared.manifests.iter());
        let subjects: Vec<_> = (prepared.targets.list.iter().enumerate())
            .map(|(index, target)| Subject {
                key: &target.key,
                manifest: &bodies[index],
                fields: &self.fields[index],
                live: lives[index].as_ref(),
                is_hook: !target.is_ordinary(),
                is_confidential: target.key.kind == "Secret" && !lives[index].as_ref().is_some_and(is_ours),
            })
            .collect();
        let ignored = Rules::compile(self.writing().ignored).0;
        let keep_ignored = |key: &ObjectKey, manifest: &mut Value, live: &Value| {
            // The comparison reports an expression that fails.
            let _ = ignored.keep_live(key, manifest, live);
        };
        let revision = format!("{:016x}", Digest::of_bytes(&self.rendered.desired.bundle).short());
        let request = Request { regenerate: &self.regenerate, revision: &revision, keep_ignored: &keep_ignored };
        let outcome = swell_generated::settle(&subjects, &request).map_err(ComparisonError::of_manifests)?;

        outcome.apply(&mut bodies);
        let mut targets = Targets::clone(&prepared.targets);
        let mut changed = Vec::new();
        for (index, (target, body)) in targets.list.iter_mut().zip(bodies).enumerate() {
            let digest = Digest::of_json(&body).short();
            if target.digest != digest {
                target.digest = digest;
                changed.push((index, body));
            }
        }
        targets.conditions.splice(..0, conditions(&self.spec, &outcome, now));
        let notices = outcome.expiries.iter().map(|expiry| notice_time(expiry.not_after));
        let valid_until = notices.filter(|moment| *moment > now).min();
        let manifests = prepared.manifests.with(changed);
        Ok(self.rendered.with(Some(Arc::new(Settled { targets: Arc::new(targets), manifests, outcome, valid_until }))))
    }

    pub(crate) fn inputs(&self, observation: &Observation) -> SettlementInputs {
        let fingerprint = |(_, target): (usize, &Target)| {
            observation.get(&target.key).and_then(Observed::live).map(|live| live.fingerprint)
        };
        SettlementInputs {
            targets: self.rendered.prepared.targets.clone(),
            placement: self.spec.placement,
            kept_fields: self.rendered.desired.kept_fields.clone(),
            regenerate: self.regenerate.clone(),
            fingerprints: self.targets_to_read().map(fingerprint).collect(),
        }
    }

    fn writing(&self) -> Writing {
        self.spec.scope.writing(&self.spec.scope.options(), &[])
    }

    /// Returns the targets whose live objects matter, with their indexes. Of hooks, only Secrets and ConfigMaps hold
    /// values that outlast a sync.
    fn targets_to_read(&self) -> impl Iterator<Item = (usize, &Target)> {
        let rolls_pods = self.fields.iter().flatten().any(Field::is_pod_annotation);
        self.rendered.prepared.targets.list.iter().enumerate().filter(move |(index, target)| {
            let is_configuration = is_configuration(&target.key);
            (is_deployed(target) && !target.generated_name && (target.is_ordinary() || is_configuration))
                && (!self.fields[*index].is_empty() || (rolls_pods && is_configuration))
        })
    }
}

/// Returns what an operation asks to have generated again.
pub fn regeneration(operation: &Operation) -> Regenerate {
    let info = operation.info.iter().find(|info| info.name == names::REGENERATE);
    info.map_or(Regenerate::Nothing, |info| Regenerate::parse(&info.value))
}

/// Returns why this operation would leave generated values that disagree, and so must not start.
pub fn refusal(rendered: &Rendered, spec: &Spec, operation: &Operation) -> Option<String> {
    let sync: &SyncOperation = operation.sync.as_ref()?;
    if regeneration(operation) != Regenerate::Nothing && !sync.resources.is_empty() {
        return Some("a sync of some objects cannot regenerate values, since other objects may repeat them".into());
    }
    let is_touched =
        |conflict: &Conflict| conflict.tied.iter().chain([&conflict.changed]).any(|place| sync.selects(&place.object));
    let conflicts = &rendered.settled.as_ref()?.outcome.conflicts;
    conflicts.iter().any(is_touched).then(|| describe_conflicts(spec, conflicts))
}

fn is_deployed(target: &Target) -> bool {
    target.forbidden.is_none() && !target.phases().is_empty() && !target.is_marker()
}

fn notice_time(not_after: Timestamp) -> Timestamp {
    not_after.checked_sub(EXPIRY_NOTICE).unwrap_or(Timestamp::MIN)
}

fn conditions(spec: &Spec, outcome: &Outcome, now: Timestamp) -> Vec<Condition> {
    let held = (!outcome.conflicts.is_empty()).then(|| {
        Condition::new(Condition::WAITING, describe_conflicts(spec, &outcome.conflicts))
            .because(Reason::RegenerationApproval)
    });
    let expiring = outcome.expiries.iter().filter(|expiry| notice_time(expiry.not_after) <= now).map(|expiry| {
        let (place, end) = (&expiry.place, expiry.not_after);
        format!(
            "the generated certificate in {place} is valid only until {end}. To renew it: {}",
            command(spec, [place])
        )
    });
    let disagreeing = outcome.disagreements.iter().map(|[one, other]| {
        format!("{one} and {other} belong together, but their values do not. To replace both: {}", command(spec, [one]))
    });
    let warnings = expiring.take(MAX_NAMED).chain(disagreeing.take(MAX_NAMED));
    held.into_iter().chain(warnings.map(|message| Condition::new(Condition::GENERATED_VALUE, message))).collect()
}

/// Names the first conflicts, and the command that approves exactly those.
fn describe_conflicts(spec: &Spec, conflicts: &[Conflict]) -> String {
    let shown = &conflicts[..conflicts.len().min(MAX_NAMED)];
    let describe = |Conflict { changed, tied }: &Conflict| {
        let mut named: Vec<_> = tied.iter().take(MAX_NAMED).map(Place::to_string).collect();
        named.extend((tied.len() > MAX_NAMED).then(|| format!("{} more fields", tied.len() - MAX_NAMED)));
        format!("{changed} needs a new value, which would also replace {}", named.join(", "))
    };
    format!(
        "waiting for approval to generate values again: {}. To approve: {}",
        Vec::from_iter(shown.iter().map(describe)).join("; "),
        command(spec, shown.iter().map(|conflict| &conflict.changed))
    )
}

fn command<'a>(spec: &Spec, places: impl IntoIterator<Item = &'a Place>) -> String {
    let selectors: Vec<_> = places.into_iter().map(Place::selector).collect();
    format!("swell app sync {} --regenerate={}", spec.scope.app.replace('_', "/"), selectors.join(","))
}

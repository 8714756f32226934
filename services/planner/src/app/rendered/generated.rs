//! Puts the live values of generated fields into a render, so that all else compares and applies ordinary manifests.
//! [`swell_generated::settle`] decides.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::Value;
use swell_api::{Condition, Operation, SyncOperation, names};
use swell_drift::ignore::{Rule, Rules};
use swell_generated::{Conflict, Field, Outcome, Place, Regenerate, Request, Subject, is_configuration};
use swell_manifest::{Digest, ObjectKey};
use swell_proto::{JudgeRequest, KeptFields};
use swell_shard::{Wire, from_json};
use swell_sync::{Manifests, Observed, Target, Targets, Task};
use tonic::{Code, Status};

use super::Rendered;
use crate::{
    Shard,
    app::{App, spec::Spec},
    cluster::Cluster,
};

/// How long before a kept certificate expires a condition says so.
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Of each kind of condition, and of the fields in one.
const MAX_NAMED: usize = 10;

/// What a [`Rendered`] knows about its generated fields.
#[derive(Clone, Default)]
pub struct Generated {
    /// Set once the live values have been put in.
    settled: Option<Arc<Settled>>,
    /// A quiet Application reads nothing.
    cache: Arc<Mutex<Option<Cached>>>,
}

/// The last result, with a digest of what it depends on.
type Cached = (Digest, Arc<Settled>);

struct Settled {
    /// With the values that the render drew.
    drawn: Arc<Targets>,
    targets: Arc<Targets>,
    manifests: Manifests,
    outcome: Outcome,
    /// When the next certificate's warning is due.
    valid_until: Option<Timestamp>,
}

/// Whom the manifests are for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Sync,
    /// They are shown to a user who may not be allowed to sync.
    Preview,
}

impl Generated {
    pub(super) fn manifests(&self) -> Option<&Manifests> {
        self.settled.as_ref().map(|settled| &settled.manifests)
    }
}

impl App {
    /// `rendered` with the live values that are kept. The inner error says why they are unknown.
    pub(in crate::app) async fn keep_generated(
        &mut self,
        spec: &Spec,
        rendered: &Arc<Rendered>,
        regenerate: &Regenerate,
    ) -> Result<Result<Arc<Rendered>, String>, Status> {
        if rendered.desired.kept_fields.is_empty() && !matches!(regenerate, Regenerate::Only(_)) {
            return Ok(Ok(rendered.clone()));
        }
        let view = match self.observe(spec, rendered.drawn_targets()).await? {
            Ok(view) => view,
            Err(error) => return Ok(Err(error)),
        };
        let fields = rendered.fields(spec);
        let seen =
            |target: &Target| view.observation.get(&target.key).and_then(Observed::live).map(|live| live.fingerprint);
        let seen: Vec<_> = rendered.to_read(&fields).into_iter().map(|(_, target)| seen(target)).collect();
        let ignored = spec.scope.writing(&Default::default(), &[]).ignored;
        let inputs = Digest::of_bytes(format!("{:?}", (&fields, seen, ignored, regenerate)));

        let now = Timestamp::now();
        let cached = rendered
            .generated
            .cache
            .lock()
            .clone()
            .filter(|(known, settled)| *known == inputs && settled.valid_until.is_none_or(|moment| moment > now));
        let settled = match cached {
            Some((_, settled)) => settled,
            None => match rendered.settle(&self.shard, &self.cluster, spec, regenerate, Purpose::Sync).await {
                Ok(settled) => settled,
                Err(status) if status.code() == Code::FailedPrecondition => return Ok(Err(status.message().into())),
                Err(status) => return Err(status),
            },
        };
        *rendered.generated.cache.lock() = Some((inputs, settled.clone()));
        self.wake_by(settled.valid_until);
        Ok(Ok(rendered.with(settled)))
    }
}

/// What an operation asks to have generated again.
pub fn regeneration(operation: &Operation) -> Regenerate {
    let info = operation.info.iter().find(|info| info.name == names::REGENERATE);
    info.map_or(Regenerate::Nothing, |info| Regenerate::parse(&info.value))
}

impl Rendered {
    /// The render as a sync would apply it now.
    pub async fn for_preview(
        self: Arc<Self>,
        shard: &Shard,
        cluster: &Cluster,
        spec: &Spec,
    ) -> Result<Arc<Self>, Status> {
        if self.desired.kept_fields.is_empty() {
            return Ok(self);
        }
        Ok(self.with(self.settle(shard, cluster, spec, &Regenerate::Nothing, Purpose::Preview).await?))
    }

    /// The targets as they were rendered, which do not depend on what is live.
    pub fn drawn_targets(&self) -> &Arc<Targets> {
        self.generated.settled.as_ref().map_or(&self.targets, |settled| &settled.drawn)
    }

    /// The fields that are never compared. A release's marker holds all of the render, and is kept as a whole.
    pub fn kept_fields(&self) -> Vec<Rule> {
        let markers = self.targets.list.iter().filter(|target| target.is_marker());
        let rule_of = |marker: &Target| {
            let is_it = |kept: &&KeptFields| (&kept.kind, &kept.name) == (&marker.key.kind, &marker.key.name);
            Some(rule(&marker.key, self.desired.kept_fields.iter().find(is_it)?.pointers.clone()))
        };
        markers.filter_map(rule_of).collect()
    }

    /// The fields that a write takes from the version that it replaces, in case one has changed since it was read.
    pub fn fields_kept_on_write(&self) -> Vec<Rule> {
        let kept = self.generated.settled.iter().flat_map(|settled| &settled.outcome.kept);
        kept.map(|place| rule(&place.object, vec![place.pointer.clone()])).chain(self.kept_fields()).collect()
    }

    /// Why this sync would leave generated values that disagree, and so must not start.
    pub fn generated_refusal(&self, spec: &Spec, sync: &SyncOperation, regenerate: &Regenerate) -> Option<String> {
        if *regenerate != Regenerate::Nothing && !sync.resources.is_empty() {
            return Some("a sync of some objects cannot regenerate values, since other objects may repeat them".into());
        }
        let is_touched = |conflict: &&Conflict| {
            conflict.tied.iter().chain([&conflict.changed]).any(|place| sync.selects(&place.object))
        };
        let conflicts = &self.generated.settled.as_ref()?.outcome.conflicts;
        conflicts.iter().any(|conflict| is_touched(&conflict)).then(|| describe_conflicts(spec, conflicts))
    }

    fn with(&self, settled: Arc<Settled>) -> Arc<Self> {
        let targets = settled.targets.clone();
        let generated = Generated { settled: Some(settled), cache: self.generated.cache.clone() };
        Arc::new(Self { targets, generated, ..self.clone() })
    }

    /// The generated fields of each target.
    fn fields(&self, spec: &Spec) -> Vec<Vec<Field>> {
        let fields_of = |target: &Target| {
            let is_it = |kept: &&KeptFields| {
                let key = &target.key;
                let namespace =
                    if kept.namespace.is_empty() { &spec.scope.spec.destination.namespace } else { &kept.namespace };
                (&kept.name, &kept.kind, &kept.group) == (&key.name, &key.kind, &key.group)
                    && (key.namespace.is_empty() || key.namespace == *namespace)
            };
            let kept = self.desired.kept_fields.iter().rfind(is_it).filter(|_| is_deployed(target))?;
            let whole = |_| kept.pointers.iter().cloned().map(Field::whole).collect();
            Some(serde_json::from_str::<Vec<Field>>(&kept.fields_json).unwrap_or_else(whole))
        };
        self.drawn_targets().list.iter().map(|target| fields_of(target).unwrap_or_default()).collect()
    }

    /// The targets whose live objects matter, with their indexes. Of hooks, only Secrets and ConfigMaps hold values
    /// that outlast a sync.
    fn to_read(&self, fields: &[Vec<Field>]) -> Vec<(usize, &Target)> {
        let rolls_pods = fields.iter().flatten().any(Field::is_pod_annotation);
        let matters = |(index, target): &(usize, &Target)| {
            let is_configuration = is_configuration(&target.key);
            (is_deployed(target) && !target.generated_name && (target.is_ordinary() || is_configuration))
                && (!fields[*index].is_empty() || (rolls_pods && is_configuration))
        };
        self.drawn_targets().list.iter().enumerate().filter(matters).collect()
    }

    async fn settle(
        &self,
        shard: &Shard,
        cluster: &Cluster,
        spec: &Spec,
        regenerate: &Regenerate,
        purpose: Purpose,
    ) -> Result<Arc<Settled>, Status> {
        let (scope, drawn, fields) = (&spec.scope, self.drawn_targets(), self.fields(spec));
        let (writing, to_read) = (scope.writing(&scope.options(), &[]), self.to_read(&fields));
        let task =
            |target: &Target| Task { key: target.key.clone(), version: target.version.to_string(), ..Task::default() };
        let tasks = to_read.iter().map(|(_, target)| task(target).encode()).collect();
        let request = JudgeRequest { cluster: cluster.id.clone(), writing: Some(writing.encode()), tasks };
        let bodies = shard.applier.clone().read(request).await?.into_inner().objects_json;
        let mut lives: Vec<Option<Value>> = vec![None; drawn.list.len()];
        for ((index, _), body) in to_read.iter().zip(&bodies) {
            lives[*index] = Some(from_json(body)?);
        }

        // A sync makes an object that is nobody's the Application's own. A preview must not reveal it before.
        let is_ours = |live: &Value| {
            scope.settings.tracking.owner(live).map_or(purpose == Purpose::Sync, |owner| owner == scope.app)
        };
        let inputs = Inputs {
            targets: Targets::clone(drawn),
            manifests: self.drawn_manifests.clone(),
            are_ours: lives.iter().map(|live| live.as_ref().is_some_and(is_ours)).collect(),
            fields,
            lives,
            ignored: Rules::compile(writing.ignored).0,
            regenerate: regenerate.clone(),
            revision: format!("{:016x}", Digest::of_bytes(&self.desired.bundle).short()),
        };
        // Checking a bcrypt hash takes too long for this thread.
        let decided = tokio::task::spawn_blocking(|| inputs.decide())
            .await
            .map_err(|error| Status::internal(error.to_string()))?;
        let (mut targets, manifests, outcome) =
            decided.map_err(|error| Status::failed_precondition(error.to_string()))?;

        let now = Timestamp::now();
        targets.conditions.splice(..0, conditions(spec, &outcome, now));
        let notices = outcome.expiries.iter().map(|expiry| notice_time(expiry.not_after));
        let valid_until = notices.filter(|moment| *moment > now).min();
        Ok(Arc::new(Settled { drawn: drawn.clone(), targets: Arc::new(targets), manifests, outcome, valid_until }))
    }
}

/// All that the decision needs. Each list has one item for each target.
struct Inputs {
    targets: Targets,
    manifests: Manifests,
    fields: Vec<Vec<Field>>,
    lives: Vec<Option<Value>>,
    are_ours: Vec<bool>,
    ignored: Rules,
    regenerate: Regenerate,
    revision: String,
}

impl Inputs {
    /// The targets get the digests of the manifests that will be applied.
    fn decide(mut self) -> Result<(Targets, Manifests, Outcome), swell_generated::Error> {
        let mut bodies = Vec::from_iter(self.manifests.iter());
        let subjects: Vec<_> = (self.targets.list.iter().enumerate())
            .map(|(index, target)| Subject {
                key: &target.key,
                manifest: &bodies[index],
                fields: &self.fields[index],
                live: self.lives[index].as_ref(),
                is_hook: !target.is_ordinary(),
                is_confidential: target.key.kind == "Secret" && !self.are_ours[index],
            })
            .collect();
        // An expression that fails is reported by the comparison.
        let keep_ignored =
            |key: &ObjectKey, manifest: &mut Value, live: &Value| drop(self.ignored.keep_live(key, manifest, live));
        let request = Request { regenerate: &self.regenerate, revision: &self.revision, keep_ignored: &keep_ignored };
        let outcome = swell_generated::settle(&subjects, &request)?;

        outcome.apply(&mut bodies);
        let mut changed = Vec::new();
        for (index, (target, body)) in self.targets.list.iter_mut().zip(bodies).enumerate() {
            let digest = Digest::of_json(&body).short();
            if target.digest != digest {
                target.digest = digest;
                changed.push((index, body));
            }
        }
        Ok((self.targets, self.manifests.with(changed), outcome))
    }
}

fn is_deployed(target: &Target) -> bool {
    target.forbidden.is_none() && !target.phases().is_empty() && !target.is_marker()
}

fn rule(key: &ObjectKey, json_pointers: Vec<String>) -> Rule {
    let ObjectKey { group, kind, namespace, name } = key.clone();
    Rule { group, kind, namespace, name, json_pointers, ..Rule::default() }
}

fn notice_time(not_after: Timestamp) -> Timestamp {
    not_after.checked_sub(EXPIRY_NOTICE).unwrap_or(Timestamp::MIN)
}

fn conditions(spec: &Spec, outcome: &Outcome, now: Timestamp) -> Vec<Condition> {
    let held = (!outcome.conflicts.is_empty())
        .then(|| Condition::new(Condition::WAITING, describe_conflicts(spec, &outcome.conflicts)));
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

//! Finds out what is live, and whether it is in sync.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use swell_api::names;
use swell_manifest::ObjectKey;
use swell_proto::{JudgeRequest, Judgement, ObserveRequest};
use swell_shard::{Wire, to_json};
use swell_sync::{Action, Comparison, GroupKind, Observation, Observed, Target, Targets, Task, Verdict};
use swell_util::Backoff;
use tonic::Status;

use super::{App, rendered::Rendered, spec::Spec};
use crate::{Shard, cluster::Cluster};

pub struct View {
    pub observation: Observation,
    pub orphans: Vec<ObjectKey>,
    /// Of what is live.
    pub images: Vec<String>,
    pub urls: Vec<String>,
}

/// Paces dry runs that ask whether something has mended.
pub struct Probe {
    backoff: Backoff,
    pub due: Option<Timestamp>,
}

impl Default for Probe {
    fn default() -> Self {
        Self { backoff: Backoff::new(Duration::from_secs(1), Duration::from_secs(30)), due: None }
    }
}

impl Probe {
    /// Whether it is time to ask. The first call only starts the clock.
    pub fn fire(&mut self, now: Timestamp) -> bool {
        let is_due = self.due.is_some_and(|due| due <= now);
        if is_due || self.due.is_none() {
            self.due = now.checked_add(self.backoff.next_delay()).ok();
        }
        is_due
    }

    pub fn hurry(&mut self) {
        self.due = self.due.map(|_| Timestamp::UNIX_EPOCH);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    /// Changes nothing about what the Application is woken for.
    Passive,
    /// `for_creation`: the operation under way may create the namespace, whatever the spec says.
    Active { for_creation: bool },
}

/// The inner error says why live state is unknown.
pub async fn observe(
    shard: &Shard,
    cluster: &Cluster,
    spec: &Spec,
    targets: &Targets,
    look: Look,
) -> Result<Result<View, String>, Status> {
    let (scope, passive) = (&spec.scope, look == Look::Passive);
    let may_create = look == Look::Active { for_creation: true } || scope.options().is_on("CreateNamespace");
    let namespace = scope.namespace_key().filter(|_| may_create);
    let allowed = targets.list.iter().filter(|target| target.forbidden.is_none()).map(|target| &target.key);
    let (namespaces, inherited) = (scope.namespaces_to_create(allowed), scope.inheritance().keys);
    let kinds = spec.intent.known_kinds.iter().filter_map(|kind| GroupKind::parse(kind));
    let warns_of_orphans = scope.project.orphaned_resources.as_ref().is_some_and(|monitor| monitor.warn == Some(true));
    let name_of = |key: &ObjectKey| GroupKind::namespace().is(key).then(|| key.name.clone());
    let managed = scope.managed_namespace();
    let wanted = targets.list.iter().map(|target| &target.key).chain(&managed);
    let request = ObserveRequest {
        inherited_namespaces: inherited.iter().filter_map(name_of).collect(),
        wanted_namespaces: wanted.filter_map(name_of).collect(),
        cluster: cluster.id.clone(),
        app: scope.app.clone(),
        keys: ObjectKey::encode_all(targets.readable_keys().chain(&namespace).chain(&namespaces).chain(&inherited)),
        kinds: kinds
            .filter(|kind| !scope.settings.excludes(kind, &scope.cluster.server))
            .map(|kind| kind.to_string())
            .collect(),
        exhaustive: spec.intent.deletion.is_some() && !passive,
        passive,
        orphans_in: if warns_of_orphans { scope.spec.destination.namespace.clone() } else { String::new() },
    };
    let answer = shard.assessor.clone().observe(request).await?.into_inner();
    if let Some(incomplete) = answer.incomplete {
        return Ok(Err(incomplete.to_string()));
    }
    let mut orphans = ObjectKey::decode_all(answer.orphans)?;
    orphans.retain(|key| {
        !swell_policy::is_orphan_ignored(&scope.project, key) && scope.permits(key).is_ok() && *key != scope.own_key
    });
    Ok(Ok(View {
        observation: <(ObjectKey, Observed)>::decode_all(answer.sightings)?.into_iter().collect(),
        orphans,
        images: answer.images,
        urls: answer.urls,
    }))
}

impl App {
    pub(super) async fn observe(&self, spec: &Spec, targets: &Targets) -> Result<Result<View, String>, Status> {
        let sync =
            self.journal.last().filter(|state| !state.is_finished()).and_then(|state| state.operation.sync.as_ref());
        let for_creation =
            sync.is_some_and(|sync| swell_sync::Options::from_list(&sync.sync_options).is_on("CreateNamespace"));
        observe(&self.shard, &self.cluster, spec, targets, Look::Active { for_creation }).await
    }

    /// Observes, and gets a verdict for every object that has none.
    pub(super) async fn examine(&mut self, spec: &Spec, rendered: &Rendered) -> Result<Result<View, String>, Status> {
        let view = match self.observe(spec, &rendered.targets).await? {
            Ok(view) => view,
            Err(error) => return Ok(Err(error)),
        };
        let now = Timestamp::now();
        self.verdicts.align(&rendered.targets.list, &view.observation);
        self.refresh_verdicts(spec, rendered, now);

        let replaces =
            |target: &Target| target.directives.options.is_on("Replace") || spec.scope.options().is_on("Replace");
        let (mut unjudged, mut doubted, mut outdated) = (BTreeSet::new(), Vec::new(), BTreeSet::new());
        let mut known = 0;
        for (index, target) in rendered
            .targets
            .list
            .iter()
            .enumerate()
            .filter(|(_, target)| target.is_ordinary() && target.forbidden.is_none())
        {
            let Some(live) = view.observation.get(&target.key).and_then(Observed::live) else { continue };
            match self.verdicts.get(target, live) {
                Some(verdict) => {
                    known += 1;
                    doubted.extend(verdict.provisional_reason.as_ref().map(|_| index));
                }
                None => drop(unjudged.insert(index)),
            }
            // A dry run is an apply, which does not show what a replace would remove.
            if replaces(target) && self.verdicts.manifest_changed(target) {
                outdated.insert(index);
            }
        }
        swell_telemetry::metrics::count_lookups("verdict", known, unjudged.len());
        let had_doubts = !doubted.is_empty();
        if had_doubts && self.doubt_probe.fire(now) {
            unjudged.extend(doubted);
        }

        let mut has_doubts = had_doubts;
        for (index, judgement) in unjudged.iter().zip(self.judge(spec, rendered, &unjudged).await?) {
            let target = &rendered.targets.list[*index];
            has_doubts |= judgement.guessed;
            let verdict = Verdict {
                in_sync: judgement.in_sync && !outdated.contains(index),
                accepted: judgement.refusal.is_empty() && spec.scope.spec.ignore_differences.is_empty(),
                expires: Some(Verdict::expiry(now, judgement.fingerprint)),
                provisional_reason: judgement.guessed.then(|| judgement.refusal.as_str().into()),
                ..verdict_of(target, &judgement)
            };
            self.verdicts.put(&target.key, verdict, Timestamp::now());
        }
        if !has_doubts {
            self.doubt_probe = Probe::default();
        } else if !had_doubts {
            self.doubt_probe.fire(now);
        }
        self.wake_by(self.doubt_probe.due.into_iter().chain(self.verdicts.next_expiry()).min());
        Ok(Ok(view))
    }

    fn refresh_verdicts(&mut self, spec: &Spec, rendered: &Rendered, now: Timestamp) {
        let writing = spec.scope.writing(&Default::default(), &rendered.kept_fields());
        self.verdicts.use_rules(writing.digest());
        self.verdicts.tidy(&rendered.targets.list, now);
        let is_hard = spec.scope.annotations.get(names::REFRESH).is_some_and(|refresh| refresh == "hard");
        if is_hard && self.hard_refresh != spec.intent.refresh {
            self.hard_refresh = spec.intent.refresh.clone();
            self.verdicts.clear();
        }
    }

    /// Dry runs of the targets with these indexes, in order.
    pub(super) async fn judge(
        &mut self,
        spec: &Spec,
        rendered: &Rendered,
        indexes: &BTreeSet<usize>,
    ) -> Result<Vec<Judgement>, Status> {
        if indexes.is_empty() {
            return Ok(Vec::new());
        }
        self.turn(spec).wait().await;
        let options = spec.scope.options();
        let mut bodies = rendered.manifests().reader();
        let tasks = indexes.iter().map(|&index| {
            Task { action: Action::Apply, ..rendered.targets.list[index].trial(bodies.get(index), &options) }.encode()
        });
        let writing = Some(spec.scope.writing(&options, &rendered.kept_fields()).encode());
        let request = JudgeRequest { cluster: self.cluster.id.clone(), writing, tasks: tasks.collect() };
        Ok(self.shard.applier.clone().judge(request).await?.into_inner().judgements)
    }

    pub(super) fn compare<'a>(
        &self,
        spec: &Spec,
        targets: &'a Targets,
        view: &'a View,
    ) -> Result<Comparison<'a>, String> {
        let mut members = self.cluster.members();
        let comparison = Comparison::new(&spec.scope, targets, &view.observation, &self.verdicts, &members.claims)
            .map_err(|error| error.to_string())?;
        for other in &comparison.depends_on {
            members.wake_on_change(&self.name, other);
        }
        // Under the same lock, since a sync may start from this comparison.
        if spec.scope.tier().is_some() {
            members.claims.reserve(&self.name, comparison.unclaimed());
        }
        Ok(comparison)
    }

    pub(super) async fn load_verdicts(&mut self) {
        if let Some(stored) = self.shard.store.get(self.address.to_string()).await {
            self.verdicts = serde_json::from_slice(&stored).unwrap_or_default();
            self.stored_verdicts = self.verdicts.revision();
        }
    }

    pub(super) async fn store_verdicts(&mut self) {
        if std::mem::replace(&mut self.stored_verdicts, self.verdicts.revision()) != self.stored_verdicts {
            self.shard.store.put(self.address.to_string(), to_json(&self.verdicts).into_bytes()).await;
        }
    }
}

/// What an apply's answer, or a dry run's, says about a target.
pub fn verdict_of(target: &Target, judgement: &Judgement) -> Verdict {
    Verdict {
        in_sync: judgement.in_sync,
        accepted: true,
        desired: target.digest,
        fingerprint: judgement.fingerprint,
        version: judgement.resource_version.as_str().into(),
        expires: None,
        provisional_reason: None,
    }
}

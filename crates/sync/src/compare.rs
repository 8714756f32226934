//! Sets desired against live state.

mod extras;

pub use extras::{Extra, NOT_PRUNED};
use swell_api::{Condition, HealthStatus, Reason, ResourceStatus, SyncCode};
use swell_health::{Health, Status};
use swell_manifest::ObjectKey;

use crate::{Claims, GroupKind, Guard, Live, Observation, Observed, Role, Scope, Target, Targets, Verdicts};

/// `Unreadable` names an object whose live state is unknown. A later comparison may succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {key}: {reason}")]
pub struct Unreadable {
    pub key: Box<ObjectKey>,
    pub reason: String,
}

/// A `Standing` says how a live object compares with its manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    InSync {
        fingerprint: u64,
    },
    /// `accepted`: a dry run of it has passed.
    Differs {
        accepted: bool,
    },
    Missing,
    /// A hook, which has no sync status.
    NotCompared,
}

/// An `Entry` pairs one target with its live object.
pub struct Entry<'a> {
    pub target: &'a Target,
    pub live: Option<&'a Live>,
    pub standing: Standing,
    /// Another Application tracks it, or is about to, and still wants it. One of a higher tier holds nothing.
    pub held_by: Option<String>,
}

impl Entry<'_> {
    pub fn is_out_of_sync(&self) -> bool {
        matches!(self.standing, Standing::Differs { .. } | Standing::Missing)
    }

    /// A sync would make it this Application's, and it is nobody's yet. CRDs stay nobody's.
    fn is_unclaimed(&self) -> bool {
        self.is_out_of_sync()
            && self.live.is_none_or(|live| live.owner.is_empty())
            && self.target.forbidden.is_none()
            && !GroupKind::crd().is(&self.target.key)
    }
}

/// A `Comparison` sets one render against what is live.
pub struct Comparison<'a> {
    /// One for each target, in order.
    pub entries: Vec<Entry<'a>>,
    pub extras: Vec<Extra<'a>>,
    pub observation: &'a Observation,
    pub conditions: Vec<Condition>,
    /// The Applications whose next change may alter this comparison.
    pub depends_on: Vec<String>,
}

impl<'a> Comparison<'a> {
    /// An object with no verdict counts as differing. Fails if any live state is unknown.
    pub fn new(
        scope: &Scope,
        targets: &'a Targets,
        observation: &'a Observation,
        verdicts: &Verdicts,
        claims: &Claims,
    ) -> Result<Self, Unreadable> {
        let mut comparison = Self {
            entries: Vec::new(),
            extras: Vec::new(),
            observation,
            conditions: Vec::new(),
            depends_on: Vec::new(),
        };
        for target in &targets.list {
            let live = match observation.get(&target.key) {
                _ if target.forbidden.is_some() || target.generated_name => None,
                Some(Observed::Unreadable(reason)) => {
                    return Err(Unreadable { key: Box::new(target.key.clone()), reason: reason.clone() });
                }
                observed => observed.and_then(Observed::live),
            };
            let entry = comparison.entry(scope, target, live, verdicts, claims);
            comparison.entries.push(entry);
        }
        comparison.find_extras(scope, claims);
        Ok(comparison)
    }

    fn entry(
        &mut self,
        scope: &Scope,
        target: &'a Target,
        live: Option<&'a Live>,
        verdicts: &Verdicts,
        claims: &Claims,
    ) -> Entry<'a> {
        let key = &target.key;
        let verdict = live.and_then(|live| verdicts.get(target, live));
        let standing = match (live, verdict) {
            _ if !target.is_ordinary() => Standing::NotCompared,
            (None, _) => Standing::Missing,
            (_, Some(verdict)) if verdict.in_sync => Standing::InSync { fingerprint: verdict.fingerprint },
            (_, verdict) => Standing::Differs { accepted: verdict.is_some_and(|verdict| verdict.accepted) },
        };
        if let Some(reason) = verdict.and_then(|verdict| verdict.provisional_reason.as_ref())
            && !self.conditions.iter().any(|condition| condition.r#type == Condition::COMPARISON_WARNING)
        {
            let message =
                format!("{key} was compared with its manifest alone, because a full comparison failed: {reason}");
            self.conditions.push(Condition::new(Condition::COMPARISON_WARNING, message));
        }

        let mut entry = Entry { target, live, standing, held_by: None };
        let tier = scope.tier();
        let owner = match tier {
            Some(_) if entry.is_unclaimed() => claims.reserver(key).map(|reserver| &**reserver),
            _ => live.map(|live| &*live.owner),
        };
        let other = owner.filter(|owner| target.is_ordinary() && !owner.is_empty() && **owner != scope.app);
        if let Some(owner) = other.filter(|owner| claims.still_wants(owner, key) && !claims.outranks(tier, owner)) {
            let named = claims.may_name(owner, &scope.app).then_some(owner);
            let shown = named.unwrap_or("one of another project");
            let message = format!("{}/{} is part of applications {} and {shown}", key.kind, key.name, scope.app);
            let cause = Reason::SharedObject.about(key).with_application(named);
            self.conditions.push(Condition::new(Condition::SHARED_RESOURCE, message).because(cause));
            self.depends_on.push(owner.to_owned());
            entry.held_by = Some(owner.to_owned());
        }
        entry
    }

    /// What an Application with a tier reserves for as long as it is syncing.
    pub fn unclaimed(&self) -> impl Iterator<Item = &ObjectKey> {
        self.entries
            .iter()
            .filter(|entry| entry.is_unclaimed() && entry.held_by.is_none())
            .map(|entry| &entry.target.key)
    }

    /// The extras that a sync with pruning would deal with: all but old hooks.
    pub fn prunable(&self) -> impl Iterator<Item = &Extra<'a>> {
        self.extras.iter().filter(|extra| !extra.live.hook)
    }

    pub fn sync(&self) -> SyncCode {
        let differs = self.entries.iter().any(Entry::is_out_of_sync)
            || self.prunable().any(|extra| !extra.live.ignore_extraneous);
        if differs { SyncCode::OutOfSync } else { SyncCode::Synced }
    }

    /// The worst of the objects that exist, or Missing if none does.
    pub fn health(&self, scope: &Scope) -> Health {
        let ordinary = || self.entries.iter().filter(|entry| entry.target.is_ordinary());
        let existing = ordinary().filter_map(|entry| Some((&entry.target.key, entry.live?)));
        let existing: Vec<_> = existing.chain(self.prunable().map(|extra| (extra.key, extra.live))).collect();
        if existing.is_empty() && ordinary().next().is_some() {
            return Health { status: Status::Missing, message: String::new() };
        }
        let counted = existing.into_iter().filter(|(key, live)| !live.ignore_health && **key != scope.own_key);
        let judged = counted.filter_map(|(key, live)| Some((key, live.health.as_ref()?)));
        // A child that is not deployed yet is its own business.
        let is_unready_child = |key: &ObjectKey, status| {
            key.group == "argoproj.io"
                && key.kind == "Application"
                && matches!(status, Status::Missing | Status::Unknown)
        };
        let worst = judged
            .filter(|(key, health)| !is_unready_child(key, health.status))
            .rev()
            .max_by_key(|(_, health)| health.status);
        match worst {
            Some((key, health)) if health.status != Status::Healthy => {
                Health { status: health.status, message: format!("{key}: {}", health.message) }
            }
            _ => Health { status: Status::Healthy, message: String::new() },
        }
    }

    /// `status.resources`.
    pub fn resources(&self, scope: &Scope) -> Vec<ResourceStatus> {
        let options = scope.options();
        let row = |key: &ObjectKey, version: &str, live: Option<&Live>| {
            let ObjectKey { group, kind, namespace, name } = key.clone();
            // Messages of healthy objects hold counters, and would only cost status writes.
            let health = live.and_then(|live| live.health.as_ref()).map(|health| HealthStatus {
                status: health.status.as_str().into(),
                message: if health.status == Status::Healthy { String::new() } else { health.message.clone() },
                last_transition_time: None,
            });
            let confirm = live.is_some_and(|live| {
                [true, false].iter().any(|cascade| live.guard(*cascade, &options) == Guard::Confirm)
            });
            ResourceStatus {
                group,
                kind,
                namespace,
                name,
                version: version.into(),
                health,
                requires_deletion_confirmation: confirm,
                ..Default::default()
            }
        };
        let shown = |entry: &&Entry| {
            entry.target.is_ordinary() || (entry.live.is_some() && entry.target.directives.role != Role::Skip)
        };
        let wanted = self.entries.iter().filter(shown).map(|entry| {
            let mut row = row(&entry.target.key, &entry.target.version, entry.live);
            row.sync_wave = entry.target.directives.wave;
            row.hook = entry.standing == Standing::NotCompared;
            row.status = match entry.standing {
                _ if entry.target.forbidden.is_some() => Some(SyncCode::Unknown),
                Standing::NotCompared => None,
                Standing::InSync { .. } => Some(SyncCode::Synced),
                Standing::Differs { .. } | Standing::Missing => Some(SyncCode::OutOfSync),
            };
            if row.status == Some(SyncCode::OutOfSync) && entry.live.is_none() {
                row.health = Some(HealthStatus { status: Status::Missing.as_str().into(), ..Default::default() });
            }
            row
        });
        let extra = self.extras.iter().map(|Extra { key, live, .. }| {
            let row = row(key, &live.api_version, Some(live));
            let status = (!live.hook).then_some(SyncCode::OutOfSync);
            ResourceStatus { status, hook: live.hook, requires_pruning: !live.hook, sync_wave: live.wave, ..row }
        });
        let mut rows: Vec<_> = wanted.chain(extra).collect();
        rows.sort_by(|a, b| {
            (&a.group, &a.kind, &a.namespace, &a.name).cmp(&(&b.group, &b.kind, &b.namespace, &b.name))
        });
        rows
    }
}

//! The live objects that an Application has and does not want, each with what the gate says of it.

use std::collections::{BTreeMap, HashMap, HashSet};

use swell_api::{Condition, Reason, Wait};
use swell_manifest::ObjectKey;

use crate::{
    Claims, Comparison, GroupKind, Guard, Live, Observed, Options, Scope,
    gate::{Cause, Claim, Fate, KeepReason, Neighbours, Occupant, Occupants, Owner, WaitReason, fate},
};

/// The status explains this many of the prunes that are held back.
const MAX_EXPLAINED: usize = 5;

/// Begins the message of each such explanation.
pub const NOT_PRUNED: &str = "waiting to prune ";

/// An `Extra` is a live object that the Application tracks or has inherited, and that is not among its manifests.
pub struct Extra<'a> {
    pub key: &'a ObjectKey,
    pub live: &'a Live,
    /// The marks by which it is inherited; none if it is tracked.
    pub marks: Vec<u64>,
    pub neighbours: Neighbours,
}

impl Extra<'_> {
    /// Its fate in a prune under these sync options or, if the Application is being deleted, in the cascade.
    pub fn fate(&self, scope: &Scope, options: &Options) -> Fate {
        let owner = Owner { app: &scope.app, marks: &self.marks, options };
        let cause = if scope.is_deleting { Cause::Cascade(owner) } else { Cause::Prune(owner) };
        fate(self.key, self.live, cause, &self.neighbours)
    }
}

/// A typo in `kind` or `apiVersion` makes an object seem to have left Git, and one of an unserved kind to have come.
fn misspelt_kind(key: &ObjectKey, unserved: &HashMap<&str, Vec<&ObjectKey>>) -> Option<WaitReason> {
    let is_in_its_place = |other: &&ObjectKey| key.namespace.is_empty() || other.namespace == key.namespace;
    let namesake = unserved.get(key.name.as_str())?.iter().copied().find(is_in_its_place)?;
    Some(WaitReason::UnknownKind(GroupKind::of(namesake).to_string()))
}

impl<'a> Comparison<'a> {
    pub(crate) fn find_extras(&mut self, scope: &Scope, claims: &Claims) {
        let wanted: HashSet<_> = self.entries.iter().map(|entry| &entry.target.key).collect();
        // One object can be served by two groups, and so have two keys.
        let wanted_uids: HashSet<_> = self.entries.iter().filter_map(|entry| Some(&entry.live?.uid)).collect();
        let (inheritance, managed) = (scope.inheritance(), scope.managed_namespace());
        let extra = |(key, observed): (&'a ObjectKey, &'a Observed)| {
            let live = observed.live().filter(|live| live.belongs_to(&scope.app) || inheritance.holds(key, live))?;
            let is_wanted = wanted.contains(key) || wanted_uids.contains(&live.uid) || managed.as_ref() == Some(key);
            let marks = || if live.owner.is_empty() { inheritance.marks.clone() } else { Vec::new() };
            (!is_wanted && scope.may_touch(key)).then(|| Extra {
                key,
                live,
                marks: marks(),
                neighbours: Neighbours::default(),
            })
        };
        self.extras = self.observation.iter().filter_map(extra).collect();
        // Nothing prunes an old hook, and most Applications that have hooks have some.
        if scope.is_deleting || self.prunable().next().is_some() {
            self.find_neighbours(scope, claims);
        }
    }

    fn find_neighbours(&mut self, scope: &Scope, claims: &Claims) {
        let view = claims.seen_by(&scope.app, self.extras.iter().map(|extra| extra.key));
        let mut unserved: HashMap<_, Vec<_>> = HashMap::new();
        for target in self.entries.iter().map(|entry| entry.target) {
            if !target.crd_included && self.observation.get(&target.key) == Some(&Observed::KindUnknown) {
                unserved.entry(target.key.name.as_str()).or_default().push(&target.key);
            }
        }
        for extra in &mut self.extras {
            let (claim, cause) = view.claim_and_cause(extra.key);
            self.depends_on.extend(cause.map(String::from));
            extra.neighbours.claim = match claim {
                Claim::WantedBy(_) => claim,
                _ => misspelt_kind(extra.key, &unserved).map_or(claim, Claim::Unknown),
            };
        }
        for index in 0..self.extras.len() {
            let Extra { key, live, .. } = self.extras[index];
            let Some(occupants) = &live.occupants else { continue };
            self.extras[index].neighbours.contents = Some(self.contents(key, occupants, scope, claims));
            self.depends_on.extend(occupants.tracked.iter().map(|(owner, _)| owner.clone()));
        }
    }

    fn contents(
        &self,
        key: &ObjectKey,
        occupants: &Occupants,
        scope: &Scope,
        claims: &Claims,
    ) -> Vec<(Occupant, ObjectKey)> {
        let mut contents = BTreeMap::new();
        let mut add = |occupant, inside: &ObjectKey| {
            contents.entry(occupant).or_insert_with(|| inside.clone());
        };
        let is_inside = |inside: &ObjectKey| inside.namespace == key.name;
        for target in self.entries.iter().map(|entry| entry.target) {
            if target.is_ordinary() && is_inside(&target.key) {
                add(Occupant::Wanted, &target.key);
            }
        }
        let options = scope.options();
        for extra in self.extras.iter().filter(|extra| is_inside(extra.key) && !extra.live.hook) {
            match extra.fate(scope, &options) {
                Fate::Keep(_) => add(Occupant::Kept, extra.key),
                Fate::Wait(reason) if !reason.is_brief() => add(Occupant::Undecided, extra.key),
                // The Namespace waits for the same answer. What the object may need afterwards must not be forgotten.
                Fate::Wait(_) | Fate::NeedsApproval(_) | Fate::Delete(_) => {
                    if extra.live.guard(scope.is_deleting, &options) == Guard::Confirm {
                        add(Occupant::Unconfirmed, extra.key);
                    }
                }
            }
        }
        for (inside, observed) in self.observation.iter().filter(|(inside, _)| is_inside(inside)) {
            let is_tracked = |live: &&Live| *live.owner == scope.app && !live.dependent;
            if observed.live().filter(is_tracked).is_some_and(|live| live.retained || !scope.may_touch(inside)) {
                add(Occupant::Kept, inside);
            }
        }
        for (owner, inside) in &occupants.tracked {
            match claims.is_deleting(owner) {
                Some(false) => add(Occupant::Anothers, inside),
                Some(true) => add(Occupant::Undecided, inside),
                None => add(Occupant::Unconfirmed, inside),
            }
        }
        occupants.claim.iter().for_each(|claim| add(Occupant::Claim, claim));
        if occupants.are_claims_unreadable {
            add(Occupant::UnreadableClaims, key);
        }
        contents.into_iter().collect()
    }

    /// Whether an extra's fate depends on its neighbours, so that the planner has to find out about them.
    pub fn has_open_prunes(&self, scope: &Scope) -> bool {
        let options = scope.options();
        self.extras.iter().any(|extra| match extra.fate(scope, &options) {
            Fate::Keep(reason) => reason.is_circumstantial() && reason != KeepReason::Definition,
            _ => true,
        })
    }

    /// Says why objects that have left Git are not pruned. `is_idle` says that no operation's message tells of a brief wait.
    pub fn prune_conditions(&self, scope: &Scope, is_idle: bool) -> Vec<Condition> {
        let options = scope.options();
        let would_prune = is_idle && scope.spec.automated().is_some_and(|automated| automated.prune);
        let explain = |extra: &Extra| {
            let key = extra.key;
            let wait = |cause, message| Some(Condition::from(Wait::new(cause, message)));
            match extra.fate(scope, &options) {
                Fate::Wait(WaitReason::Damaged(file)) => {
                    let advice = "Mend the file, or exclude it if it is not meant to hold manifests";
                    let message = format!("{} {}, so {key} is not pruned. {advice}", file.path, file.problem);
                    Some(Condition::new(Condition::COMPARISON_ERROR, message))
                }
                Fate::Wait(reason) if !reason.is_brief() => {
                    wait(Reason::PruneHeld.about(key), format!("{NOT_PRUNED}{key}: {reason}"))
                }
                Fate::Wait(reason) if would_prune && reason != WaitReason::HubUnanswered => {
                    wait(Reason::PruneUndecided.into(), format!("{NOT_PRUNED}{reason}"))
                }
                Fate::Keep(reason) if reason.is_circumstantial() => {
                    wait(Reason::PruneHeld.about(key), format!("{NOT_PRUNED}{key}: {reason}"))
                }
                _ => None,
            }
        };
        let mut conditions: Vec<_> = self.prunable().filter_map(explain).take(MAX_EXPLAINED).collect();
        conditions.dedup();
        conditions
    }
}

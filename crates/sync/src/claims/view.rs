//! Whether anything else wants an object that one Application is about to delete.

use std::collections::HashSet;

use swell_manifest::ObjectKey;
use swell_policy::is_child;

use super::{Claimant, Claims, Moment, Position};
use crate::{
    GroupKind,
    gate::{Claim, WaitReason},
    verdicts::key_digest,
};

/// What the hub says about Applications that the shard cannot know of yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outlook {
    Unknown(WaitReason),
    Known(Vec<Newcomer>),
    /// The Application is being deleted, and this parent or set will make one of the same name.
    Succeeded(String),
}

impl Default for Outlook {
    fn default() -> Self {
        Self::Known(Vec::new())
    }
}

/// An Application that is about to be created or changed, and so may want an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Newcomer {
    /// Its destination namespace; `None` if it may want an object anywhere.
    pub namespace: Option<String>,
    pub reason: WaitReason,
}

/// The claims as one Application sees them. It looks through the other Applications once, for all of its objects.
pub struct View<'a> {
    claims: &'a Claims,
    app: &'a str,
    own: Option<&'a Claimant>,
    /// The Applications whose present manifests are not known.
    unknown: Vec<(&'a str, &'a Claimant)>,
    /// The Applications whose manifests lack the objects of a damaged file.
    damaged: Vec<(&'a str, &'a Claimant)>,
    /// The Applications of the same project with objects that it forbids. A change to the project reaches one
    /// Application before another, so what this one may delete, those may be about to claim.
    restricted: Vec<(&'a str, &'a Claimant)>,
    /// An Application on the same branch that is rendered at another commit than this one, or not at all.
    straggler: Option<&'a str>,
}

impl<'a> View<'a> {
    /// `leaving` are the Application's children that have left its manifests. They usually lose their folders with
    /// that, and nothing has moved to them.
    pub(super) fn new(claims: &'a Claims, app: &'a str, leaving: &HashSet<u64>) -> Self {
        let own = claims.claimants.get(app);
        let others = || {
            let all = claims.claimants.iter().rev().map(|(name, other)| (&**name, other));
            all.filter(move |(name, other)| *name != app && !other.position.is_deleting)
        };
        let straggler =
            own.and_then(|own| others().find(|(_, other)| may_be_at_another_commit(&other.position, &own.position)));
        let is_unknown = |other: &Claimant| other.position.failed || other.keys.is_none();
        let unknown = others().filter(|(_, other)| is_unknown(other) && !leaving.contains(&other.position.application));
        let unknown = unknown.collect();
        let damaged = others().filter(|(_, other)| other.has_lost_objects).collect();
        let is_of_own_project =
            |other: &Claimant| own.is_some_and(|own| own.position.project == other.position.project);
        let restricted =
            others().filter(|(_, other)| !other.forbidden.is_empty() && is_of_own_project(other)).collect();
        Self { claims, app, own, unknown, damaged, restricted, straggler: straggler.map(|(name, _)| name) }
    }

    pub fn claim(&self, key: &ObjectKey) -> Claim {
        self.claim_and_cause(key).0
    }

    /// Also names the Application whose next render may change the answer.
    pub(crate) fn claim_and_cause(&self, key: &ObjectKey) -> (Claim, Option<&'a str>) {
        let digest = key_digest(key);
        let mention = |other| self.claims.mention(other, self.app);
        let recorded = || self.unknown.iter().find(|(_, other)| other.position.contested.contains(&digest));
        let restricted = || self.restricted.iter().find(|(_, other)| other.forbidden.contains(&digest));
        if let Some(rival) = self.claims.rival(digest, self.app).or_else(|| Some(recorded().or_else(restricted)?.0)) {
            return (Claim::WantedBy(mention(rival)), Some(rival));
        }
        let Some(own) = self.own else { return (Claim::Unwanted, None) };
        let unknown = |reason| (Claim::Unknown(reason), None);
        if let Some(file) = own.damage.clone().filter(|_| !own.position.is_deleting) {
            return unknown(WaitReason::Damaged(file));
        }
        let recorded = Moment { sequence: own.synced_at, commits: None };
        let left_after = own.left_after.get(&digest).copied().or(own.settled_at).unwrap_or(recorded);
        let is_near = |other: &Claimant| {
            may_deploy(&other.position.namespace, key, &own.position)
                && shares_repository(&other.position, &own.position)
        };
        let may_have_it =
            |other: &Claimant| other.position.failed && other.failing_since.is_after(left_after) && is_near(other);
        if let Some((other, _)) = self.unknown.iter().find(|(_, other)| may_have_it(other)) {
            return (Claim::Unknown(WaitReason::Broken(mention(other))), Some(other));
        }
        let may_have_lost_it = |other: &Claimant| other.left_after.contains_key(&digest) || is_near(other);
        if let Some((other, _)) = self.damaged.iter().find(|(_, other)| may_have_lost_it(other)) {
            return (Claim::Unknown(WaitReason::DamagedElsewhere(mention(other))), Some(other));
        }
        match (&own.outlook, self.straggler) {
            (Outlook::Succeeded(creator), _) => (Claim::WantedBy(creator.clone()), None),
            (Outlook::Unknown(WaitReason::HubUnreachable), _) => unknown(WaitReason::HubUnreachable),
            (_, Some(other)) => (Claim::Unknown(WaitReason::Unrendered(mention(other))), Some(other)),
            (Outlook::Unknown(reason), None) => unknown(reason.clone()),
            (Outlook::Known(newcomers), None) => {
                let may_want = |newcomer: &&Newcomer| {
                    newcomer.namespace.as_ref().is_none_or(|namespace| may_deploy(namespace, key, &own.position))
                };
                let newcomer = newcomers.iter().find(may_want);
                newcomer.map_or((Claim::Unwanted, None), |newcomer| unknown(newcomer.reason.clone()))
            }
        }
    }
}

/// Whether an object is likely to move to an Application with this destination namespace. A doubt that may last is held
/// to that, so that one tenant's trouble does not stop another's prunes.
fn may_deploy(namespace: &str, key: &ObjectKey, own: &Position) -> bool {
    let home = if GroupKind::namespace().is(key) { &key.name } else { &key.namespace };
    namespace == home || (namespace == own.namespace && !is_child(&key.group, &key.kind))
}

fn shares_repository(one: &Position, other: &Position) -> bool {
    let repository = swell_policy::repository_of;
    one.commits.iter().any(|one| other.commits.iter().any(|other| repository(&one.0) == repository(&other.0)))
}

/// One that is ahead counts too: an object may have moved on from it, to a third that has not seen that commit either.
fn may_be_at_another_commit(other: &Position, own: &Position) -> bool {
    if other.is_unconfirmed && shares_repository(other, own) {
        return true;
    }
    let [theirs, own] = [other, own].map(|position| position.commits.iter().map(|(branch, commit)| (branch, commit)));
    !other.failed && swell_policy::is_at_another_commit(theirs, own)
}

//! Deleting a Namespace deletes everything in it, so its contents have a say.

use swell_manifest::ObjectKey;

use super::{ApprovalReason, Fate, KeepReason, WaitReason};

/// An `Occupant` says why an object matters to the Namespace around it. The most important reason comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occupant {
    /// It is still among the Application's manifests.
    Wanted,
    /// Another Application on this cluster tracks it.
    Anothers,
    /// It is the Application's own, and the gate keeps it.
    Kept,
    /// It is the Application's own and waits, or it is part of an Application that is being deleted.
    Undecided,
    /// It is the Application's own and needs approval, or it is tracked by an Application that Swell does not know.
    Unconfirmed,
    Claim,
    /// Stands for the claims that could not be listed.
    UnreadableClaims,
}

/// `is_meant` says that the Namespace itself has `Prune=true` or `Delete=true`, which lets it go with its claims.
pub(super) fn objection(contents: &[(Occupant, ObjectKey)], is_meant: bool) -> Option<Fate> {
    let (occupant, key) = contents.iter().min()?.clone();
    match occupant {
        Occupant::Wanted => Some(Fate::Keep(KeepReason::HoldsManifests)),
        Occupant::Anothers => Some(Fate::Keep(KeepReason::HoldsAnothers(key))),
        Occupant::Kept => Some(Fate::Keep(KeepReason::HoldsKept(key))),
        Occupant::Undecided => Some(Fate::Wait(WaitReason::HoldsUndecided(key))),
        Occupant::Claim | Occupant::UnreadableClaims if is_meant => None,
        Occupant::Unconfirmed | Occupant::Claim => Some(Fate::NeedsApproval(ApprovalReason::Holds(key))),
        Occupant::UnreadableClaims => Some(Fate::NeedsApproval(ApprovalReason::ClaimsUnreadable)),
    }
}

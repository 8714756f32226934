//! The one gate for deletions.
//!
//! [`fate`] decides for every path that deletes, and only it can make the [`Permit`] that a delete request needs. The
//! planner asks when it compares, so that the status and the plan show the answer. The applier asks again about the
//! very version that it deletes.

mod approvals;
mod damage;
mod namespace;
mod reasons;

#[cfg(test)]
mod tests;

pub use approvals::{Approval, Approvals};
pub use damage::{DamagedFile, FileMemory};
pub use namespace::Occupant;
pub use reasons::{ApprovalReason, KeepReason, WaitReason};
use serde::Serialize;
use serde_json::{Value, json};
use swell_manifest::ObjectKey;

pub use crate::live::Occupants;
use crate::{GroupKind, Guard, Live, Options};

/// A `Fate` says what becomes of an object that something would delete.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Delete(Permit),
    Keep(KeepReason),
    /// Something that the answer depends on is not known yet.
    Wait(WaitReason),
    NeedsApproval(ApprovalReason),
}

/// A `Permit` is the right to delete one version of one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Permit {
    uid: Box<str>,
    /// `None` allows any version.
    resource_version: Option<Box<str>>,
}

/// A `Propagation` says what becomes of a deleted object's dependents. The variants have Kubernetes's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Propagation {
    #[default]
    Foreground,
    Background,
    Orphan,
}

impl Permit {
    /// The DeleteOptions of the request. Without a propagation policy, the server would orphan a Job's Pods.
    pub fn delete_options(&self, propagation: Propagation) -> Value {
        let mut preconditions = json!({"uid": self.uid});
        if let Some(version) = &self.resource_version {
            preconditions["resourceVersion"] = json!(version);
        }
        json!({"propagationPolicy": propagation, "preconditions": preconditions})
    }
}

/// A `Cause` says why something would delete an object.
#[derive(Clone, Copy, Debug)]
pub enum Cause<'a> {
    /// It has left the Application's manifests.
    Prune(Owner<'a>),
    /// The Application is being deleted.
    Cascade(Owner<'a>),
    /// A hook of this Application takes its place, or it is a hook whose delete policy applies.
    Hook { app: &'a str },
    /// It cannot change in place, or `Force` and `Replace` ask for a new one.
    Recreate,
    /// It is a record of this Helm release, which is uninstalled or keeps only so many.
    ReleaseRecord { release: &'a str },
    /// It is an Application that its set, profile or Flux object no longer asks for. Its objects then each pass the gate.
    Withdrawal,
    /// A person has named it, and has the right to delete it.
    Request,
}

/// An `Owner` is the Application for which an object would be pruned.
#[derive(Clone, Copy, Debug)]
pub struct Owner<'a> {
    pub app: &'a str,
    /// The marks by which it inherits the object; none if it tracks it.
    pub marks: &'a [u64],
    /// The sync options of the Application or the operation.
    pub options: &'a Options,
}

/// `Neighbours` holds what is known about an object's surroundings. The default knows nothing, so a prune waits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbours {
    pub claim: Claim,
    /// For a Namespace: one object for each way in which its contents matter. `None` until they have been listed.
    pub contents: Option<Vec<(Occupant, ObjectKey)>>,
    /// How many objects the change deletes, and how many there are, if that is too many to go unattended.
    pub mass: Option<(usize, usize)>,
    pub approval: Approval,
}

/// A `Claim` says whether anything else wants an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Unwanted,
    /// Names the Application, as far as the asking one may know it.
    WantedBy(String),
    Unknown(WaitReason),
}

impl Default for Claim {
    fn default() -> Self {
        Self::Unknown(WaitReason::HubUnanswered)
    }
}

/// Decides whether this version of an object may be deleted.
///
/// A reason to keep it comes before a reason to wait, and that before an approval, so that nobody is asked to approve
/// what would not happen.
pub fn fate(key: &ObjectKey, object: &Live, cause: Cause, neighbours: &Neighbours) -> Fate {
    let decided = match cause {
        // The person chose an object, whatever has changed in it since.
        Cause::Request => return Fate::Delete(Permit { uid: object.uid.clone(), resource_version: None }),
        _ if GroupKind::crd().is(key) => Some(Fate::Keep(KeepReason::Definition)),
        Cause::Hook { .. } | Cause::Recreate if !may_be_recreated(key) => Some(Fate::Keep(KeepReason::Namespace)),
        Cause::Hook { app } if !object.hook && !object.owner.is_empty() && *object.owner != *app => {
            Some(Fate::Keep(KeepReason::NotOurs))
        }
        Cause::Hook { .. } | Cause::Recreate => None,
        Cause::ReleaseRecord { release } => (!is_record_of(key, release)).then_some(Fate::Keep(KeepReason::NotOurs)),
        Cause::Withdrawal if object.keep => Some(Fate::Keep(KeepReason::Disabled)),
        Cause::Withdrawal => of_claim(&neighbours.claim).or_else(|| unless_approved(of_mass(neighbours), neighbours)),
        Cause::Prune(owner) => of_owned(key, object, owner, false, neighbours),
        Cause::Cascade(owner) => of_owned(key, object, owner, true, neighbours),
    };
    let permit = || Permit { uid: object.uid.clone(), resource_version: Some(object.version.clone()) };
    decided.unwrap_or_else(|| Fate::Delete(permit()))
}

/// Deleting a CRD or a Namespace deletes everything in it, so a hook or `Force` changes one in place.
pub fn may_be_recreated(key: &ObjectKey) -> bool {
    !GroupKind::crd().is(key) && !GroupKind::namespace().is(key)
}

fn is_record_of(key: &ObjectKey, release: &str) -> bool {
    let revision = key.name.strip_prefix(&format!("sh.helm.release.v1.{release}.v"));
    GroupKind::new("", "Secret").is(key) && revision.is_some_and(|revision| revision.parse::<u64>().is_ok())
}

/// A prune or a cascade. `None` means that nothing stands in its way.
fn of_owned(key: &ObjectKey, object: &Live, owner: Owner, is_cascade: bool, neighbours: &Neighbours) -> Option<Fate> {
    let guard = object.guard(is_cascade, owner.options);
    let option = if is_cascade { "Delete" } else { "Prune" };
    let keep = match &neighbours.claim {
        _ if object.retained => Some(KeepReason::Disabled),
        _ if !object.belongs_to(owner.app) && !object.is_inherited_by(owner.marks) => Some(KeepReason::NotOurs),
        Claim::WantedBy(other) => Some(KeepReason::WantedBy(other.clone())),
        _ => (guard == Guard::Never).then_some(KeepReason::Disabled),
    };
    if let Some(reason) = keep {
        return Some(Fate::Keep(reason));
    }
    // Somebody has decided already, or deleting it again would change nothing.
    if object.terminating {
        return None;
    }
    let of_contents = match &neighbours.contents {
        _ if !GroupKind::namespace().is(key) => None,
        Some(contents) => namespace::objection(contents, object.options.is_on(option)),
        None => Some(Fate::Wait(WaitReason::ContentsUnlisted)),
    };
    let approval = match (of_contents, of_claim(&neighbours.claim)) {
        (Some(keep @ Fate::Keep(_)), _) => return Some(keep),
        (_, Some(wait)) | (Some(wait @ Fate::Wait(_)), _) => return Some(wait),
        (Some(Fate::NeedsApproval(reason)), None) => Some(reason),
        (Some(Fate::Delete(_)) | None, None) => None,
    };
    let of_option = (guard == Guard::Confirm).then_some(ApprovalReason::Confirm { is_cascade });
    unless_approved(approval.or(of_mass(neighbours)).or(of_option), neighbours)
}

fn of_claim(claim: &Claim) -> Option<Fate> {
    match claim {
        Claim::Unwanted => None,
        Claim::WantedBy(other) => Some(Fate::Keep(KeepReason::WantedBy(other.clone()))),
        Claim::Unknown(reason) => Some(Fate::Wait(reason.clone())),
    }
}

fn of_mass(neighbours: &Neighbours) -> Option<ApprovalReason> {
    neighbours.mass.map(|(deleted, existing)| ApprovalReason::Mass { deleted, existing })
}

fn unless_approved(reason: Option<ApprovalReason>, neighbours: &Neighbours) -> Option<Fate> {
    if neighbours.approval == Approval::Given { None } else { reason.map(Fate::NeedsApproval) }
}

impl Fate {
    /// Why the object is not deleted now; `None` if it is.
    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Delete(_) => None,
            Self::Keep(reason) => Some(reason.to_string()),
            Self::Wait(reason) => Some(reason.to_string()),
            Self::NeedsApproval(reason) => Some(reason.to_string()),
        }
    }
}

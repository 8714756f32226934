//! Why an object is not deleted, in the words that users read.

use std::fmt;

use serde::{Deserialize, Serialize};
use swell_manifest::ObjectKey;

use super::DamagedFile;

/// Why an object stays. A variant that names another Application holds a phrase such as `application web`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeepReason {
    NotOurs,
    /// By `Prune=false`, `Delete=false`, Helm's resource policy or one of Flux's switches.
    Disabled,
    Definition,
    Namespace,
    WantedBy(String),
    HoldsManifests,
    HoldsKept(ObjectKey),
    HoldsAnothers(ObjectKey),
}

impl KeepReason {
    /// Whether the object's own annotations do not tell, so that the status has to.
    pub fn is_circumstantial(&self) -> bool {
        !matches!(self, Self::NotOurs | Self::Disabled)
    }
}

impl fmt::Display for KeepReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotOurs => write!(f, "no longer tracked by this application"),
            Self::Disabled => write!(f, "no prune"),
            Self::Definition => write!(f, "deleting a CRD would delete every resource of its kind"),
            Self::Namespace => write!(f, "deleting a Namespace would delete everything in it"),
            Self::WantedBy(other) => write!(f, "{other} wants it"),
            Self::HoldsManifests => write!(f, "it holds objects that are still in Git"),
            Self::HoldsKept(key) => write!(f, "it holds {key}, which is kept"),
            Self::HoldsAnothers(key) => write!(f, "it holds {key}, which is part of another application"),
        }
    }
}

/// What is not known yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitReason {
    /// The shard is cut off from the bus.
    HubUnreachable,
    /// The controller has not said yet which Applications are about to be created.
    HubUnanswered,
    /// This parent or set has not been looked at since the commit.
    CreatorBehind(String),
    /// This Application has not been rendered since the commit.
    Unrendered(String),
    ContentsUnlisted,
    /// Its profile has not been compiled in full.
    Uncompiled,
    /// This parent or set has yet to create or change an Application.
    Uncreated {
        creator: String,
        is_imminent: bool,
    },
    /// This Application cannot be rendered.
    Broken(String),
    Damaged(DamagedFile),
    /// This other Application may have had the object in a file that is damaged.
    DamagedElsewhere(String),
    /// A manifest of the same name has this kind, which the cluster does not serve.
    UnknownKind(String),
    /// The Namespace holds this object, whose own fate is open.
    HoldsUndecided(ObjectKey),
}

impl WaitReason {
    /// A sync waits in its wave for what Swell itself will find out. It goes on without a prune that may have to wait
    /// for a person, or for the sync itself to end.
    pub fn is_brief(&self) -> bool {
        use WaitReason::*;
        matches!(self, HubUnreachable | HubUnanswered | CreatorBehind(_) | Unrendered(_) | ContentsUnlisted)
    }
}

/// Completes "waiting to prune …" if the wait is brief, and stands by itself otherwise.
impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HubUnreachable => write!(f, "until the hub can be reached again"),
            Self::HubUnanswered => {
                write!(f, "until the controller has said which Applications are about to be created")
            }
            Self::CreatorBehind(creator) => {
                write!(f, "until {creator} has caught up, in case an object moves to an Application that it creates")
            }
            Self::Unrendered(other) => {
                write!(f, "until {other} is rendered at this commit, in case an object moves there")
            }
            Self::ContentsUnlisted => write!(f, "until the Namespace's contents are listed"),
            Self::Uncompiled => write!(f, "its objects may have moved to a part that is not compiled yet"),
            Self::Uncreated { creator, .. } => {
                write!(f, "it may have moved to an Application that {creator} has yet to create or change")
            }
            Self::Broken(other) => write!(f, "it may have moved to {other}, which cannot be rendered"),
            Self::Damaged(file) => write!(f, "it may be in {}, which {}", file.path, file.problem),
            Self::DamagedElsewhere(other) => write!(f, "it may be in a damaged file of {other}"),
            Self::UnknownKind(kind) => write!(f, "a manifest of its name has the kind {kind}, which may be misspelt"),
            Self::HoldsUndecided(key) => write!(f, "it holds {key}, which may yet be kept"),
        }
    }
}

/// Why a person has to approve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApprovalReason {
    /// `Prune=confirm` or `Delete=confirm`.
    Confirm {
        is_cascade: bool,
    },
    Mass {
        deleted: usize,
        existing: usize,
    },
    /// The Namespace holds this claim, or this object that cannot go unattended for another reason.
    Holds(ObjectKey),
    ClaimsUnreadable,
}

impl fmt::Display for ApprovalReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Confirm { is_cascade: false } => write!(f, "Prune=confirm"),
            Self::Confirm { is_cascade: true } => write!(f, "Delete=confirm"),
            Self::Mass { deleted, existing } => write!(f, "this would prune {deleted} of {existing} objects"),
            Self::Holds(key) => write!(f, "it holds {key}"),
            Self::ClaimsUnreadable => write!(f, "Swell may not list the PersistentVolumeClaims in it"),
        }
    }
}

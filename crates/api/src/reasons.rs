//! Why an operation ended or waits, and why a condition holds.
//!
//! Messages are for people. Whatever a program decides on is one of these values, so that a message can be reworded
//! freely. The variants' names are stored in Applications, and must not change.

use serde::{Deserialize, Serialize};
use swell_manifest::ObjectKey;

/// Says why an attempt at an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EndReason {
    Succeeded,
    /// The sync may not start, as when its project forbids one of its objects.
    InvalidPlan,
    /// `FailOnSharedResource` is set, and another Application has one of the objects.
    SharedObject,
    /// The same for an Application with a tier, which syncs again when the other one lets go.
    AwaitsOwner,
    /// The sync would replace generated values, and nobody has approved that.
    Unapproved,
    /// A person, the deadline, a deletion or a narrowed project stopped it.
    Terminated,
    /// It was terminated because its Application became invalid. Its commit is not at fault.
    Interrupted,
    /// It gave way to a newer commit, a request or a pause. Its commit is not at fault.
    Superseded,
    /// Its manifests could not be rendered, or its objects could not be read.
    ComparisonFailed,
    /// The Application or the request is not valid.
    InvalidSpec,
    /// Another hub holds the Application's objects, or may.
    OtherHub,
    /// A write was refused, or an object or a hook became unhealthy. The results say which.
    #[serde(other)]
    TaskFailed,
}

impl EndReason {
    /// Whether the operation's retry strategy applies.
    pub fn is_retried(self) -> bool {
        matches!(self, Self::TaskFailed | Self::InvalidPlan | Self::SharedObject | Self::ComparisonFailed)
    }

    /// Whether the operation was stopped from outside, as opposed to failing by itself.
    pub fn is_stop(self) -> bool {
        matches!(self, Self::Terminated | Self::Interrupted | Self::Superseded)
    }

    /// Whether another Application had one of its objects.
    pub fn is_conflict(self) -> bool {
        matches!(self, Self::SharedObject | Self::AwaitsOwner)
    }
}

/// Holds how an attempt at an operation ended, or is to end: the reason for programs, and the message for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub reason: EndReason,
    pub message: String,
}

impl Ending {
    pub fn new(reason: EndReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Ending {}

/// Says why a write, or its dry run, failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WriteFailure {
    /// The cause lies with the server or the network, and the same write may be accepted later.
    Transient,
    /// The manifest, the writer's rights or a policy has to change first.
    #[serde(other)]
    Permanent,
}

/// Says what an operation or an Application waits for, or why a condition holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// Other Applications of the project are being synced to the cluster.
    Turn,
    /// The manifests are not rendered yet.
    Render,
    /// The repo-watcher has yet to confirm the newest commit, or that commit does not render.
    NewestCommit,
    /// A sync window is closed.
    Window,
    /// The `application`, or an earlier wave of Applications, has to be synced first. For a deletion, it has to go first.
    Dependency,
    /// The dependencies can never be met. Another condition says why.
    InvalidDependency,
    /// The `object` is not healthy yet.
    Health,
    /// The hook `object` is still running.
    Hook,
    /// The `object` is being deleted.
    Deletion,
    /// A person has to approve the prune of the `object`.
    PruneApproval,
    /// A person has to approve new generated values.
    RegenerationApproval,
    /// The `object` is not pruned until something changes that Swell has no say in.
    PruneHeld,
    /// A prune waits for what Swell is about to find out, such as another Application's render.
    PruneUndecided,
    /// The `object` keeps drifting, and its next self-heal is not due yet.
    SelfHealBackoff,
    /// The cluster's Secret has the annotation `skip-reconcile`.
    ClusterPaused,
    /// It waits for something that has no reason of its own.
    Waiting,

    /// The `application` has the `object`. It is not named if it is of another project.
    SharedObject,
    /// The last sync of this revision failed, and its record says why.
    LastSyncFailed,
    /// An automatic sync would delete every object.
    WouldEmpty,
    /// The API server of the cluster `subject` does not answer.
    ClusterUnreachable,
    /// The cluster `subject` answers, but Swell cannot use it.
    ClusterUnusable,
    /// No shard reports on the cluster `subject`.
    ClusterUnattended,
    /// One of the Application's objects cannot be read.
    Unreadable,
    /// NATS does not store Swell's events.
    BusStalled,
    /// The Application, or its status, is too large for NATS or for Kubernetes.
    TooLarge,
    /// The status leaves out some objects.
    ResourcesShortened,
    /// The status leaves out the oldest history.
    HistoryShortened,
    ResourcesAndHistoryShortened,
    /// The destination names no registered cluster.
    ClusterUnknown,
    ProjectMissing,
    /// The project does not allow the repository `subject`.
    RepositoryForbidden,
    /// The project does not allow the destination.
    DestinationForbidden,
    /// The project takes no Applications from this one's namespace.
    NamespaceForbidden,
    /// The repository has no folder `subject`.
    PathMissing,
    /// The repository has no branch or tag `subject`.
    RevisionMissing,
    /// The repository `subject` wants other credentials, or its host key is not known.
    RepositoryRefuses,
    /// The repository `subject` cannot be read for another cause.
    RepositoryUnreachable,
    /// A revision lacks a signature that the project accepts.
    SignatureRefused,

    /// Nothing is known but the condition's type.
    #[default]
    #[serde(other)]
    Other,
}

impl Reason {
    /// Whether only a person can end the wait.
    pub fn is_approval(self) -> bool {
        matches!(self, Self::PruneApproval | Self::RegenerationApproval)
    }

    /// Whether nothing can be learnt about the cluster's objects.
    pub fn is_cluster_outage(self) -> bool {
        matches!(self, Self::ClusterUnreachable | Self::ClusterUnusable | Self::ClusterUnattended)
    }

    pub fn about(self, object: &ObjectKey) -> Cause {
        Cause { object: Some(Box::new(object.clone())), ..self.into() }
    }

    pub fn naming(self, subject: impl ToString) -> Cause {
        Cause { subject: Some(subject.to_string()), ..self.into() }
    }
}

/// Holds a [`Reason`], with what it concerns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Box<ObjectKey>>,
    /// Set only if the reader may learn the name, as `NAME`, `NAMESPACE/NAME` or `NAMESPACE_NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<String>,
    /// Names something that is no Kubernetes object, such as a cluster, a repository or a path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

impl Cause {
    pub fn with_application(self, application: Option<&str>) -> Self {
        Self { application: application.map(String::from), ..self }
    }

    /// Whether it concerns this object. A cause from an older status may lack the group and the namespace.
    pub fn concerns(&self, key: &ObjectKey) -> bool {
        self.object.as_ref().is_some_and(|object| {
            let is_same_place = object.group == key.group && object.namespace == key.namespace;
            let is_unplaced = object.namespace.is_empty() && (object.group.is_empty() || object.group == key.group);
            object.kind == key.kind && object.name == key.name && (is_same_place || is_unplaced)
        })
    }
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        Self { reason, ..Self::default() }
    }
}

/// Holds what an operation or an Application waits for: the cause for programs, and the message for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub cause: Cause,
    pub message: String,
}

impl Wait {
    pub fn new(cause: impl Into<Cause>, message: impl Into<String>) -> Self {
        Self { cause: cause.into(), message: message.into() }
    }
}

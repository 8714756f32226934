//! The subjects: `swell.v1.<cluster>.<stage>.<name>`.

use std::{fmt, marker::PhantomData};

use swell_proto as proto;

/// Stands for the cluster in the subjects of the hub's own services.
pub(crate) const HUB: &str = "_hub";

pub const SOURCES: Stage<proto::Sources> = Stage::new("sources");
pub const PUSHED: Stage<proto::Pushed> = Stage::new("pushed");
pub const DESIRED: Stage<proto::Desired> = Stage::new("desired");
pub const PINNED: Stage<proto::Desired> = Stage::new("pinned");
pub const FACTS: Stage<proto::ClusterFacts> = Stage::new("facts");
pub const INTENT: Stage<proto::Intent> = Stage::new("intent");
pub const SETTINGS: Stage<proto::ClusterSettings> = Stage::new("settings");
pub const REPORT: Stage<proto::Report> = Stage::new("report");
/// The work queue's lane for renders that only read files.
pub const QUICK: Stage<proto::RenderRequest> = Stage::new("read");
/// The work queue's lane for renders that run a tool.
pub const SLOW: Stage<proto::RenderRequest> = Stage::new("render");
/// Written only to see whether the stream still stores.
pub(crate) const PROBE: Stage<()> = Stage::new("probe");

/// The stages that the stream of levels keeps, one message per subject.
pub(crate) const LEVELS: &[&str] = &[
    SOURCES.name,
    PUSHED.name,
    DESIRED.name,
    PINNED.name,
    FACTS.name,
    INTENT.name,
    SETTINGS.name,
    REPORT.name,
    PROBE.name,
];

/// A stage names a family of subjects, and the type of their events.
pub struct Stage<E> {
    pub name: &'static str,
    event: PhantomData<fn() -> E>,
}

impl<E> Clone for Stage<E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Stage<E> {}

impl<E> Stage<E> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, event: PhantomData }
    }

    pub fn subject(self, address: &Address) -> String {
        format!("swell.v1.{}.{}.{}", address.cluster, self.name, address.name)
    }

    pub fn filter(self) -> String {
        filter(self.name)
    }

    pub fn filter_in(self, cluster: &str) -> String {
        self.subject(&Address::new(cluster, "*"))
    }
}

pub(crate) fn filter(stage: &str) -> String {
    format!("swell.v1.*.{stage}.*")
}

/// An address says whom an event is about. Receivers believe this, which NATS can restrict, and not the payload.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub cluster: String,
    /// An Application's uid, or `_` for the cluster itself.
    pub name: String,
}

impl Address {
    pub fn new(cluster: impl Into<String>, name: impl Into<String>) -> Self {
        Self { cluster: cluster.into(), name: name.into() }
    }

    pub fn of_cluster(cluster: impl Into<String>) -> Self {
        Self::new(cluster, "_")
    }

    pub fn from_subject(subject: &str) -> Option<Self> {
        let mut tokens = subject.strip_prefix("swell.v1.")?.split('.');
        Some(Self::new(tokens.next()?, tokens.nth(1)?))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.cluster, self.name)
    }
}

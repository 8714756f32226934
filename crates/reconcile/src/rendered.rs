//! A render, prepared for one Application on one cluster.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use swell_api::Condition;
use swell_drift::ignore::Rule;
use swell_generated::Outcome;
use swell_manifest::{Digest, ObjectKey, yaml};
use swell_proto::{Desired, KeptFields};
use swell_sync::{Catalog, GroupKind, Manifests, Target, Targets};

use crate::spec::Spec;

/// A `ComparisonError` says why desired and live state cannot be compared. A retry helps only after a change.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ComparisonError {
    /// The manifests cannot be rendered, unpacked or prepared.
    #[error("{0}")]
    Manifests(String),
    /// One of the manifests cannot be applied as it is written.
    #[error("{0}")]
    Invalid(String),
    /// The live objects cannot all be read.
    #[error("{0}")]
    LiveState(String),
}

impl ComparisonError {
    pub fn of_manifests(cause: impl ToString) -> Self {
        Self::Manifests(cause.to_string())
    }
}

/// A `Source` says where manifests are read from.
#[derive(Clone)]
pub enum Source {
    /// They are on the bus, under this digest.
    Bus(String),
    /// They are in this compressed bundle, which is kept so that a shard that has lost the bus can prepare them again.
    Bundle(Arc<[u8]>),
    /// They came with a request as YAML, as from `argocd app sync --local`.
    Inline(Arc<[String]>),
}

/// A `Preparation` turns a render into what is applied. It is work for the CPU.
pub struct Preparation {
    pub source: Source,
    pub desired: Arc<Desired>,
    pub spec: Arc<Spec>,
    pub catalog: Arc<Catalog>,
}

impl Preparation {
    /// The caller has replaced [`Source::Bus`] with the bundle, and `unpack` reads that.
    pub fn run<E: ToString>(
        self,
        unpack: impl FnOnce(&[u8]) -> Result<Vec<Value>, E>,
    ) -> Result<Rendered, ComparisonError> {
        let Self { source, desired, spec, catalog } = self;
        let read_inline = |(index, text): (usize, &String)| {
            yaml::read_one(text.as_bytes())
                .map_err(|error| ComparisonError::Manifests(format!("operation.sync.manifests[{index}]: {error}")))
        };
        let bodies = match &source {
            Source::Bus(digest) => Err(ComparisonError::Manifests(format!("the bundle {digest} has not been fetched"))),
            Source::Bundle(bundle) => unpack(bundle).map_err(ComparisonError::of_manifests),
            Source::Inline(texts) => texts.iter().enumerate().map(read_inline).collect(),
        };
        let (mut targets, manifests) = Targets::prepare(bodies?, &spec.scope, &catalog)
            .map_err(|error| ComparisonError::Invalid(error.to_string()))?;
        let warning = |problem| Condition::new(Condition::CONFIGURATION_WARNING, problem);
        targets.conditions.splice(..0, spec.scope.expression_problems().into_iter().map(warning));
        let has_unknown_kinds = targets.list.iter().any(|target| !catalog.contains_key(&GroupKind::of(&target.key)));
        let prepared =
            Prepared { source, targets: Arc::new(targets), manifests, has_unknown_kinds, placement: spec.placement };
        Ok(Rendered { desired, prepared: Arc::new(prepared), catalog, settled: None })
    }
}

/// `Prepared` is the result of a [`Preparation`], which all renders with the same bundle share.
pub struct Prepared {
    pub source: Source,
    pub targets: Arc<Targets>,
    pub manifests: Manifests,
    pub has_unknown_kinds: bool,
    placement: Digest,
}

/// `Settled` holds the manifests with the live values of their generated fields.
pub struct Settled {
    pub targets: Arc<Targets>,
    pub manifests: Manifests,
    pub outcome: Outcome,
    /// When the next certificate's warning is due.
    pub valid_until: Option<Timestamp>,
}

/// A `Rendered` is a render whose manifests are ready to be compared and applied. A clone shares its memory.
#[derive(Clone)]
pub struct Rendered {
    pub desired: Arc<Desired>,
    /// It has the values that the render generated, which do not depend on what is live.
    pub(crate) prepared: Arc<Prepared>,
    pub(crate) settled: Option<Arc<Settled>>,
    pub(crate) catalog: Arc<Catalog>,
}

impl Rendered {
    pub fn targets(&self) -> &Arc<Targets> {
        self.settled.as_ref().map_or(&self.prepared.targets, |settled| &settled.targets)
    }

    /// Returns the bodies of the targets.
    pub fn manifests(&self) -> &Manifests {
        self.settled.as_ref().map_or(&self.prepared.manifests, |settled| &settled.manifests)
    }

    pub fn revision(&self) -> &str {
        self.desired.revisions.first().map_or("", String::as_str)
    }

    /// Returns the fields that are never compared. A release's marker holds all of the render, and is kept as a whole.
    pub fn kept_fields(&self) -> Vec<Rule> {
        let markers = self.targets().list.iter().filter(|target| target.is_marker());
        let rule_of = |marker: &Target| {
            let is_it = |kept: &&KeptFields| (&kept.kind, &kept.name) == (&marker.key.kind, &marker.key.name);
            Some(rule(&marker.key, self.desired.kept_fields.iter().find(is_it)?.pointers.clone()))
        };
        markers.filter_map(rule_of).collect()
    }

    /// Returns the fields that a write takes from the version that it replaces, in case one has changed since it was read.
    pub(crate) fn fields_kept_on_write(&self) -> Vec<Rule> {
        let kept = self.settled.iter().flat_map(|settled| &settled.outcome.kept);
        kept.map(|place| rule(&place.object, vec![place.pointer.clone()])).chain(self.kept_fields()).collect()
    }

    /// Returns whether both would deploy the same, whatever their commits.
    pub(crate) fn has_same_manifests(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.prepared, &other.prepared) || self.prepared.targets.list == other.prepared.targets.list
    }

    /// Returns these manifests as those of `desired`, unless they would have to be fetched or prepared again.
    pub(crate) fn reuse(&self, desired: &Arc<Desired>, spec: &Spec, catalog: &Arc<Catalog>) -> Option<Self> {
        let is_namespaced = |catalog: &Catalog, kind: &GroupKind| catalog.get(kind).map(|info| info.namespaced);
        let mut kinds = self.prepared.targets.list.iter().map(|target| GroupKind::of(&target.key));
        let fits = self.desired.bundle == desired.bundle
            && self.is_placed_for(spec)
            && (Arc::ptr_eq(&self.catalog, catalog)
                || kinds.all(|kind| is_namespaced(catalog, &kind) == is_namespaced(&self.catalog, &kind)));
        fits.then(|| Self {
            desired: desired.clone(),
            prepared: self.prepared.clone(),
            settled: None,
            catalog: catalog.clone(),
        })
    }

    pub(crate) fn is_placed_for(&self, spec: &Spec) -> bool {
        self.prepared.placement == spec.placement
    }

    pub(crate) fn with(&self, settled: Option<Arc<Settled>>) -> Self {
        Self { settled, ..self.clone() }
    }
}

fn rule(key: &ObjectKey, json_pointers: Vec<String>) -> Rule {
    let ObjectKey { group, kind, namespace, name } = key.clone();
    Rule { group, kind, namespace, name, json_pointers, ..Rule::default() }
}

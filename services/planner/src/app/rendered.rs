//! A render, fetched from the bus and prepared for one Application on one cluster.

mod generated;

use std::sync::Arc;

use swell_bus::{Bundle, BundleError};
use swell_manifest::Digest;
use swell_proto::Desired;
use swell_sync::{Catalog, GroupKind, Manifests, Position, Targets};

use self::generated::Generated;
pub use self::generated::regeneration;
use super::{App, spec::Spec};
use crate::{cluster::position, mailbox::Letters};

pub enum Slot {
    /// The render that the Intent goes with has not arrived.
    Pending,
    Failed(Arc<Desired>, String),
    Ready(Arc<Rendered>),
}

#[derive(Clone)]
pub struct Rendered {
    pub desired: Arc<Desired>,
    /// It is prepared again when the Application changes, even if the bus no longer has it.
    bundle: Bundle,
    /// The bodies of the targets as they were rendered.
    drawn_manifests: Manifests,
    pub targets: Arc<Targets>,
    pub has_unknown_kinds: bool,
    spec: Digest,
    catalog: Arc<Catalog>,
    generated: Generated,
}

impl Rendered {
    pub fn new(desired: Arc<Desired>, bundle: Bundle, spec: &Spec, catalog: Arc<Catalog>) -> Result<Self, String> {
        let rendered = bundle.unpack().map_err(|error| error.to_string())?;
        let (targets, drawn_manifests) =
            Targets::prepare(rendered, &spec.scope, &catalog).map_err(|error| error.to_string())?;
        let has_unknown_kinds = targets.list.iter().any(|target| !catalog.contains_key(&GroupKind::of(&target.key)));
        Ok(Self {
            desired,
            bundle,
            drawn_manifests,
            targets: Arc::new(targets),
            has_unknown_kinds,
            spec: spec.digest,
            catalog,
            generated: Generated::default(),
        })
    }

    /// The same render, prepared again if the Application or the kinds that it uses have changed.
    pub fn renew(self: &Arc<Self>, spec: &Spec, catalog: Arc<Catalog>) -> Result<Arc<Self>, String> {
        let scope = |catalog: &Catalog, kind: &GroupKind| catalog.get(kind).map(|info| info.namespaced);
        let mut kinds = self.targets.list.iter().map(|target| GroupKind::of(&target.key));
        match (self.spec == spec.digest, Arc::ptr_eq(&self.catalog, &catalog)) {
            (true, true) => Ok(self.clone()),
            (true, false) if kinds.all(|kind| scope(&catalog, &kind) == scope(&self.catalog, &kind)) => {
                Ok(Arc::new(Self { catalog, ..(**self).clone() }))
            }
            _ => Self::new(self.desired.clone(), self.bundle.clone(), spec, catalog).map(Arc::new),
        }
    }

    /// The bodies of the targets, with the generated values that are kept.
    pub fn manifests(&self) -> &Manifests {
        self.generated.manifests().unwrap_or(&self.drawn_manifests)
    }

    pub fn revision(&self) -> &str {
        self.desired.revisions.first().map_or("", String::as_str)
    }
}

impl App {
    pub(super) fn catalog(&self) -> Arc<Catalog> {
        self.cluster.catalog.borrow().clone()
    }

    pub(super) async fn load_target(&mut self, spec: &Spec, letters: &Letters) -> Slot {
        let slot = self.load(spec, letters.desired.as_ref(), &spec.intent.target_slot_id).await;
        self.target = match &slot {
            Slot::Ready(rendered) => Some(rendered.clone()),
            _ if spec.intent.suspended => self.target.take(),
            _ => self.target.as_ref().and_then(|last| last.renew(spec, self.catalog()).ok()),
        };
        slot
    }

    pub(super) async fn load(&mut self, spec: &Spec, desired: Option<&Arc<Desired>>, slot_id: &str) -> Slot {
        let Some(desired) = desired.filter(|desired| desired.slot_id == slot_id && !spec.intent.suspended) else {
            return Slot::Pending;
        };
        if let Some(error) = spec.error.as_ref().or(Some(&desired.error).filter(|error| !error.is_empty())) {
            return Slot::Failed(desired.clone(), error.clone());
        }
        let rendered = match self.target.as_ref().filter(|known| known.desired.bundle == desired.bundle) {
            Some(known) if Arc::ptr_eq(&known.desired, desired) => known.renew(spec, self.catalog()),
            Some(known) => {
                Arc::new(Rendered { desired: desired.clone(), ..(**known).clone() }).renew(spec, self.catalog())
            }
            None => match self.shard.bus.bundles(&self.cluster.id).get(&desired.bundle).await {
                Ok(bundle) => Rendered::new(desired.clone(), bundle, spec, self.catalog()).map(Arc::new),
                Err(error @ BundleError::Damaged) => Err(error.to_string()),
                // The repo-watcher has it rendered again.
                Err(error @ (BundleError::Missing | BundleError::Bus(_))) => {
                    tracing::debug!(%error, "waiting for the manifests");
                    let pause = self.trouble.next_delay();
                    self.wake_in(pause);
                    return Slot::Pending;
                }
            },
        };
        rendered.map_or_else(|error| Slot::Failed(desired.clone(), error), Slot::Ready)
    }

    /// Tells the cluster's other Applications what this one wants, and at which commit.
    pub(super) fn stake_claims(&self, spec: &Spec, letters: &Letters, slot: &Slot) {
        let mut members = self.cluster.members();
        if !members.is_member(&self.name, &self.mailbox) {
            return;
        }
        let mut changed = match slot {
            _ if spec.intent.deletion.is_some() => members.claims.set_keys(&self.name, [].into_iter()),
            Slot::Ready(rendered) => {
                let wanted =
                    rendered.targets.list.iter().filter(|target| target.is_ordinary() && target.forbidden.is_none());
                members.claims.set_keys(&self.name, wanted.map(|target| &target.key))
            }
            Slot::Pending | Slot::Failed(..) => false,
        };
        // A render whose manifests have not been read says nothing yet about what is wanted.
        let desired = letters.desired.as_deref().filter(|_| !matches!(slot, Slot::Pending));
        let position =
            Position { failed: matches!(slot, Slot::Failed(..)), ..position(&spec.intent, &spec.scope.spec, desired) };
        changed |= members.claims.set_position(&self.name, position);
        if changed {
            members.claims_changed(&self.name);
        }
    }
}

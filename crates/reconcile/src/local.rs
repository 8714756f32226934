//! After a sync of local manifests, an Application is compared with those, until its next operation.

use std::sync::Arc;

use swell_api::{OperationId, OperationState};
use swell_proto::Desired;

use crate::{
    context::Context,
    event::{Answer, CallId},
    rendered::Source,
    slot::{Render, Slot},
};

const NOTICE: &str =
    "it is compared with the local manifests of its last sync, not with its source: sync it to go back";

/// `LocalManifests` holds the manifests that came with the last operation. They are only ever compared: no automatic sync
/// or deletion is planned from them.
#[derive(Default)]
pub struct LocalManifests(Option<Box<Synced>>);

struct Synced {
    operation: OperationId,
    texts: Arc<[String]>,
    slot: Slot,
}

impl LocalManifests {
    /// Follows the last operation. `target` is the render of the target revision.
    pub fn follow(&mut self, last: Option<&OperationState>, target: &Render, context: &mut Context) {
        // An automatic sync goes by the source, whatever was synced before.
        let last = last.filter(|state| !state.phase.is_failure() && context.spec.scope.spec.automated().is_none());
        let sync = last.and_then(|state| state.operation.sync.as_ref());
        let (Some(state), Some(sync)) = (last, sync.filter(|sync| !sync.dry_run && !sync.manifests.is_empty())) else {
            self.0 = None;
            return;
        };
        self.0.take_if(|synced| synced.operation != state.id());
        let synced = self.0.get_or_insert_with(|| {
            Box::new(Synced { operation: state.id(), texts: sync.manifests.as_slice().into(), slot: Slot::default() })
        });
        let Some(target) = target.desired() else {
            synced.slot.render = Render::Pending;
            return;
        };
        // It answers the same refresh as the target's render, but names no revision, since none is compared.
        let desired = Desired {
            slot_id: target.slot_id.clone(),
            sequence: target.sequence,
            refresh: target.refresh.clone(),
            source_types: target.source_types.clone(),
            warnings: vec![NOTICE.into()],
            ..Desired::default()
        };
        synced.slot.load(&Arc::new(desired), Source::Inline(synced.texts.clone()), context);
    }

    /// Returns what takes the place of the target revision's render in comparisons.
    pub fn render(&self) -> Option<&Render> {
        let render = &self.0.as_ref()?.slot.render;
        matches!(render, Render::Loading | Render::Ready(_)).then_some(render)
    }

    pub fn awaits(&self, id: CallId) -> bool {
        self.0.as_ref().is_some_and(|synced| synced.slot.awaits(id))
    }

    pub fn answer(&mut self, id: CallId, answer: Answer, context: &mut Context) {
        if let Some(synced) = &mut self.0 {
            synced.slot.answer(id, answer, context);
        }
    }
}

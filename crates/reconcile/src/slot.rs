//! Gets a render's manifests prepared, once for each digest.

use std::sync::Arc;

use swell_manifest::Digest;
use swell_proto::Desired;
use swell_sync::Catalog;

use crate::{
    context::{CallHandle, Context, Retry},
    event::{Answer, Call, CallId},
    rendered::{ComparisonError, Preparation, Rendered, Source},
};

/// A `Render` says how far the wanted manifests have got.
#[derive(Clone, Default)]
pub enum Render {
    /// The render that the Intent goes with, or its bundle, has not arrived.
    #[default]
    Pending,
    /// A call is under way, and will soon lead to one of the other states.
    Loading,
    Failed(Arc<Desired>, ComparisonError),
    Ready(Rendered),
}

impl Render {
    pub fn ready(&self) -> Option<&Rendered> {
        match self {
            Self::Ready(rendered) => Some(rendered),
            _ => None,
        }
    }

    pub fn desired(&self) -> Option<&Arc<Desired>> {
        match self {
            Self::Failed(desired, _) | Self::Ready(Rendered { desired, .. }) => Some(desired),
            Self::Pending | Self::Loading => None,
        }
    }
}

/// A `Slot` holds the manifests of the target revision, or those of an operation.
#[derive(Default)]
pub struct Slot {
    pub render: Render,
    /// The last render that succeeded.
    pub last_good: Option<Rendered>,
    wanted: Loader,
    /// It prepares `last_good` again when the Application changes while there is no newer render.
    renewal: Loader,
    /// The manifests of a revision whose signature is refused. They are compared, and serve for nothing else.
    pub refused: Option<Rendered>,
    refused_loader: Loader,
}

impl Slot {
    /// Follows the bus's render with this slot id.
    pub fn follow(&mut self, desired: Option<&Arc<Desired>>, slot_id: &str, context: &mut Context) {
        let spec = context.spec;
        let desired = desired.filter(|desired| desired.slot_id == slot_id && !spec.intent.suspended);
        let render = match (desired, &spec.error) {
            (None, _) => Render::Pending,
            (Some(desired), Some(error)) => Render::Failed(desired.clone(), ComparisonError::of_manifests(error)),
            (Some(desired), None) if !desired.error.is_empty() => {
                Render::Failed(desired.clone(), ComparisonError::of_manifests(&desired.error))
            }
            (Some(desired), None) => return self.load(desired, Source::Bus(desired.bundle.clone()), context),
        };
        self.wanted = Loader::default();
        self.set(render, context);
    }

    /// Follows the target revision, like [`Self::follow`], and prepares its manifests even if its signature is refused.
    pub fn follow_target(&mut self, desired: Option<&Arc<Desired>>, slot_id: &str, context: &mut Context) {
        let refused = desired.filter(|desired| desired.slot_id == slot_id && desired.is_signature_refused());
        // What was accepted with another policy, or with a key that is gone, must not give a deletion its hooks.
        self.last_good.take_if(|last| refused.is_some_and(|refused| refused.revisions == last.desired.revisions));
        self.follow(desired, slot_id, context);

        let is_failed = matches!(self.render, Render::Failed(..)) && context.spec.error.is_none();
        let Some(refused) = refused.filter(|refused| is_failed && !refused.bundle.is_empty()) else {
            self.refused = None;
            self.refused_loader = Loader::default();
            return;
        };
        let source = Source::Bus(refused.bundle.clone());
        let render = self.refused_loader.poll(refused, source, self.refused.as_ref(), context);
        self.refused = render.ready().cloned();
    }

    /// Returns whether the manifests of a refused revision are being prepared.
    pub fn is_loading_refused(&self) -> bool {
        matches!(self.refused_loader.0.as_deref(), Some(Attempt { outcome: Outcome::Running(_), .. }))
    }

    /// Reads `source` only if the last good render has another bundle.
    pub fn load(&mut self, desired: &Arc<Desired>, source: Source, context: &mut Context) {
        let render = self.wanted.poll(desired, source, self.last_good.as_ref(), context);
        self.set(render, context);
    }

    /// Keeps to a render that was prepared before, whatever has been committed since.
    pub fn keep(&mut self, rendered: Rendered, context: &mut Context) {
        let (desired, source) = (rendered.desired.clone(), rendered.prepared.source.clone());
        self.last_good = Some(rendered);
        self.load(&desired, source, context);
    }

    pub fn answer(&mut self, id: CallId, answer: Answer, context: &mut Context) {
        if self.wanted.awaits(id) {
            self.wanted.answer(answer, context);
        } else if self.renewal.awaits(id) {
            self.renewal.answer(answer, context);
        } else if self.refused_loader.awaits(id) {
            self.refused_loader.answer(answer, context);
        }
    }

    pub fn awaits(&self, id: CallId) -> bool {
        self.wanted.awaits(id) || self.renewal.awaits(id) || self.refused_loader.awaits(id)
    }

    fn set(&mut self, mut render: Render, context: &mut Context) {
        match (&render, &self.last_good) {
            (Render::Ready(rendered), _) => {
                self.last_good = Some(rendered.clone());
                self.renewal = Loader::default();
            }
            (Render::Pending | Render::Failed(..), Some(last)) if !context.spec.intent.suspended => {
                match self.renewal.poll(&last.desired, last.prepared.source.clone(), Some(last), context) {
                    Render::Ready(renewed) => self.last_good = Some(renewed),
                    Render::Failed(..) => self.last_good = None,
                    Render::Pending | Render::Loading => render = Render::Loading,
                }
            }
            _ => {}
        }
        self.render = render;
    }
}

/// A `Loader` has one preparation under way, or remembers how the last one ended.
#[derive(Default)]
struct Loader(Option<Box<Attempt>>);

struct Attempt {
    desired: Arc<Desired>,
    placement: Digest,
    catalog: Arc<Catalog>,
    retry: Retry,
    outcome: Outcome,
}

enum Outcome {
    Running(CallHandle),
    Prepared(Rendered),
    Failed(ComparisonError),
    /// The bundle is not on the bus. The repo-watcher has it rendered again.
    Unavailable,
}

impl Loader {
    /// Starts the call that `desired` needs, unless `known` or the last attempt gives the answer.
    fn poll(
        &mut self,
        desired: &Arc<Desired>,
        source: Source,
        known: Option<&Rendered>,
        context: &mut Context,
    ) -> Render {
        let (spec, catalog) = (context.spec, &context.inputs.catalog);
        let fresh = match self.0.as_deref() {
            Some(Attempt { outcome: Outcome::Prepared(rendered), .. }) => Some(rendered),
            _ => None,
        };
        let mut candidates = fresh.into_iter().chain(known).filter(|known| known.desired.bundle == desired.bundle);
        let source = candidates.clone().next().map_or(source, |known| known.prepared.source.clone());
        if let Some(rendered) = candidates.find_map(|known| known.reuse(desired, spec, catalog)) {
            self.0 = None;
            return Render::Ready(rendered);
        }

        let is_same = |last: &Attempt| last.desired.bundle == desired.bundle && last.placement == spec.placement;
        if let Some(last) = self.0.as_deref().filter(|last| is_same(last)) {
            let is_unchanged = last.desired == *desired && Arc::ptr_eq(&last.catalog, catalog);
            match &last.outcome {
                Outcome::Running(_) => return Render::Loading,
                Outcome::Failed(error) if is_unchanged => return Render::Failed(desired.clone(), error.clone()),
                Outcome::Unavailable if is_unchanged && !last.retry.is_due(context) => return Render::Pending,
                _ => {}
            }
        }
        let retry = self.0.take().filter(|last| is_same(last)).map_or(Retry::of_call(), |last| last.retry);
        let (desired, catalog) = (desired.clone(), catalog.clone());
        let preparation =
            Preparation { source, desired: desired.clone(), spec: spec.clone(), catalog: catalog.clone() };
        let outcome = Outcome::Running(context.call(Call::Prepare(preparation)));
        self.0 = Some(Box::new(Attempt { desired, placement: spec.placement, catalog, retry, outcome }));
        Render::Loading
    }

    fn awaits(&self, id: CallId) -> bool {
        matches!(self.0.as_deref(), Some(Attempt { outcome: Outcome::Running(call), .. }) if call.id() == id)
    }

    fn answer(&mut self, answer: Answer, context: &mut Context) {
        let Some(attempt) = &mut self.0 else { return };
        attempt.outcome = match answer {
            Answer::Rendered(rendered) => Outcome::Prepared(rendered),
            Answer::Failed(error) => Outcome::Failed(error),
            _ => {
                attempt.retry.fail(context);
                Outcome::Unavailable
            }
        };
    }
}

//! Decides how to answer an Application's two slots: with what is known, or with a render.

use swell_proto::Desired;

/// Names one of an Application's two renders: that of its target revision, or the one that an operation has pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RenderSlot {
    Target,
    Pinned,
}

pub const SLOTS: [RenderSlot; 2] = [RenderSlot::Target, RenderSlot::Pinned];

/// Says what must be done for a slot.
#[derive(Debug, PartialEq)]
pub enum Action {
    Nothing,
    /// The caller must set the sequence.
    Publish(Box<Desired>),
    Render,
}

/// Tracks what has been published and rendered for each slot of one Application.
#[derive(Default)]
pub struct Answers {
    slots: [SlotState; 2],
}

#[derive(Default)]
struct SlotState {
    on_bus: Option<Desired>,
    /// The last render's result. It outlives an error on the bus, so that a repository that was
    /// away for a while causes no render.
    result: Option<Desired>,
    /// The inputs and the sequence of the render that was asked for.
    pending: Option<(String, u64)>,
}

impl Answers {
    pub fn on_bus(&self, slot: RenderSlot) -> Option<&Desired> {
        self.slots[slot as usize].on_bus.as_ref()
    }

    pub fn is_pending(&self, slot: RenderSlot) -> bool {
        self.slots[slot as usize].pending.is_some()
    }

    /// Whether the last render failed for a cause that may pass.
    pub fn wants_retry(&self, slot: RenderSlot) -> bool {
        !self.is_pending(slot) && self.on_bus(slot).is_some_and(|desired| desired.retry)
    }

    /// The bundles that must be kept.
    pub fn bundles(&self) -> impl Iterator<Item = &str> {
        let known = self.slots.iter().flat_map(|state| [&state.on_bus, &state.result]).flatten();
        known.map(|desired| desired.bundle.as_str()).filter(|bundle| !bundle.is_empty())
    }

    /// Records a `Desired` that was read from the bus.
    pub fn observe(&mut self, slot: RenderSlot, desired: Desired) {
        let state = &mut self.slots[slot as usize];
        if state.on_bus.as_ref().is_some_and(|known| known.sequence >= desired.sequence) {
            return;
        }
        state.pending.take_if(|(_, sequence)| *sequence <= desired.sequence);
        if !desired.inputs.is_empty() {
            state.result = Some(desired.clone());
        }
        state.on_bus = Some(desired);
    }

    pub fn requested(&mut self, slot: RenderSlot, inputs: String, sequence: u64) {
        self.slots[slot as usize].pending = Some((inputs, sequence));
    }

    pub fn lost_from_bus(&mut self, slot: RenderSlot) {
        self.slots[slot as usize].on_bus = None;
    }

    pub fn remove(&mut self, slot: RenderSlot) {
        self.slots[slot as usize] = SlotState::default();
    }

    /// Makes the next decision render again what gave these results.
    pub fn forget_results(&mut self, is_void: impl Fn(&Desired) -> bool) {
        for state in &mut self.slots {
            state.result.take_if(|result| is_void(result));
        }
    }

    /// `wanted` says what is asked for, and has either its inputs or an error. A refused signature has both.
    pub fn decide(&self, slot: RenderSlot, wanted: &Desired) -> Action {
        let state = &self.slots[slot as usize];
        // The slots share results, so that an operation applies the very passwords that were compared.
        let results = self.slots.iter().filter_map(|state| state.result.as_ref());
        // A refusal hides why a render has failed, so that is found out again once the signature is accepted.
        let mut results = results.filter(|result| {
            wanted.is_signature_refused() || !result.is_signature_refused() || !result.bundle.is_empty()
        });
        let is_under_way =
            |state: &SlotState| state.pending.as_ref().is_some_and(|(inputs, _)| *inputs == wanted.inputs);
        let answer = if wanted.inputs.is_empty() {
            wanted.clone()
        } else if let Some(result) = results.find(|result| result.inputs == wanted.inputs) {
            let Desired { slot_id, refresh, revisions, default_branches, salt, .. } = wanted.clone();
            let answer = Desired { slot_id, refresh, revisions, default_branches, salt, sequence: 0, ..result.clone() };
            // Signatures belong to commits, and equal inputs may come from different ones.
            if wanted.is_signature_refused() || result.is_signature_refused() {
                Desired { error: wanted.error.clone(), error_cause: wanted.error_cause.clone(), ..answer }
            } else {
                answer
            }
        } else if self.slots.iter().any(is_under_way) {
            return Action::Nothing;
        } else {
            return Action::Render;
        };
        // A render of something else may still land, unless a higher sequence is there first.
        let is_current = state.pending.is_none()
            && state.on_bus.as_ref().is_some_and(|known| Desired { sequence: 0, ..known.clone() } == answer);
        if is_current { Action::Nothing } else { Action::Publish(Box::new(answer)) }
    }
}

#[cfg(test)]
mod tests {
    use super::{RenderSlot::*, *};

    fn wanted(revision: &str, inputs: &str) -> Desired {
        Desired { revisions: vec![revision.into()], inputs: inputs.into(), ..Desired::default() }
    }

    fn rendered(revision: &str, inputs: &str, sequence: u64) -> Desired {
        Desired { bundle: format!("bundle of {inputs}"), sequence, ..wanted(revision, inputs) }
    }

    fn publish(revision: &str, inputs: &str) -> Action {
        Action::Publish(Box::new(rendered(revision, inputs, 0)))
    }

    fn settled() -> Answers {
        let mut answers = Answers::default();
        answers.observe(Target, rendered("c1", "a", 1));
        answers
    }

    #[test]
    fn only_changed_inputs_are_rendered() {
        assert_eq!(settled().decide(Target, &wanted("c1", "a")), Action::Nothing);
        assert_eq!(settled().decide(Target, &wanted("c2", "a")), publish("c2", "a"));
        assert_eq!(settled().decide(Target, &wanted("c2", "b")), Action::Render);
    }

    #[test]
    fn a_commit_during_a_render_of_the_same_inputs_uses_that_render() {
        let mut answers = settled();
        answers.requested(Target, "b".into(), 2);
        assert_eq!(answers.decide(Target, &wanted("c3", "b")), Action::Nothing);
        assert_eq!(answers.decide(Pinned, &wanted("c2", "b")), Action::Nothing);
        answers.observe(Target, rendered("c2", "b", 2));
        assert_eq!(answers.decide(Target, &wanted("c3", "b")), publish("c3", "b"));
        assert_eq!(answers.decide(Pinned, &wanted("c2", "b")), publish("c2", "b"));
    }

    #[test]
    fn a_render_that_is_no_longer_wanted_is_overtaken() {
        let mut answers = settled();
        answers.requested(Target, "b".into(), 2);
        assert_eq!(answers.decide(Target, &wanted("c1", "a")), publish("c1", "a"));
        answers.observe(Target, rendered("c1", "a", 3));
        answers.observe(Target, rendered("c2", "b", 2));
        assert_eq!(answers.decide(Target, &wanted("c1", "a")), Action::Nothing);
    }

    #[test]
    fn a_verdict_on_signatures_never_comes_from_an_earlier_render() {
        let error_cause = Some(swell_api::Cause::from(swell_api::Reason::SignatureRefused).into());
        let refused = |desired| Desired { error: "unsigned".into(), error_cause: error_cause.clone(), ..desired };
        let mut answers = settled();
        let expected = Action::Publish(Box::new(refused(rendered("c2", "a", 0))));
        assert_eq!(answers.decide(Target, &refused(wanted("c2", "a"))), expected);
        answers.observe(Target, refused(rendered("c2", "a", 2)));
        assert_eq!(answers.decide(Target, &wanted("c3", "a")), publish("c3", "a"));
        answers.observe(Target, refused(Desired { sequence: 3, ..wanted("c4", "broken") }));
        assert_eq!(answers.decide(Target, &refused(wanted("c4", "broken"))), Action::Nothing);
        assert_eq!(answers.decide(Target, &wanted("c5", "broken")), Action::Render);
    }

    #[test]
    fn an_outage_costs_no_render_but_a_lost_bundle_does() {
        let mut answers = settled();
        answers.observe(Target, Desired { error: "unreachable".into(), sequence: 2, ..Desired::default() });
        assert_eq!(answers.bundles().collect::<Vec<_>>(), ["bundle of a"]);
        assert_eq!(answers.decide(Target, &wanted("c1", "a")), publish("c1", "a"));
        answers.forget_results(|result| result.bundle == "bundle of a");
        assert_eq!(answers.decide(Target, &wanted("c1", "a")), Action::Render);
    }
}

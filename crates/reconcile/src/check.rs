//! Finds out what is live and whether it is in sync, by up to three calls in a row.

use std::{mem::Discriminant, sync::Arc, time::Duration};

use jiff::Timestamp;
use swell_api::{Reason, Wait, names};
use swell_generated::Regenerate;
use swell_manifest::Digest;
use swell_proto::{Desired, Judgement};
use swell_sync::{Comparison, Observed, Phase, Target, Targets, Verdict, Verdicts};

use crate::{
    context::{CallHandle, Context, Retry},
    event::{Answer, Call, CallId, Effect},
    generated::{Audience, Settlement, SettlementInputs},
    live::{DryRuns, LiveQuery, Look, View, verdict_of},
    rendered::{ComparisonError, Rendered, Settled},
    turn::Turn,
};

/// A `Purpose` says why live state is looked at, and so what is done with the result.
#[derive(Clone)]
pub enum Purpose {
    /// Report on the target revision, and start an automatic sync if one is due. `confirmed` is as it was when the
    /// check began.
    Compare {
        confirmed: Option<u64>,
    },
    /// The target revision has no manifests. Report that, with the health of what was deployed last.
    Health(Arc<Desired>, ComparisonError),
    /// The signature of the target revision is refused. Report that, with how its manifests differ from what is live.
    Refused,
    /// Plan the operation, with the values that it asks to have generated again.
    Launch(Regenerate),
    /// Plan the operation only so that the applier can remove its hooks.
    CleanUp,
    /// Plan a deleted Application's hooks of this phase.
    Hooks(Phase),
    Cascade,
}

impl Purpose {
    fn needs_verdicts(&self) -> bool {
        matches!(self, Self::Compare { .. } | Self::Refused | Self::Launch(_))
    }

    /// Returns `None` if nothing is compared or written, so that generated values do not matter.
    fn regenerate(&self) -> Option<Regenerate> {
        match self {
            Self::Launch(regenerate) => Some(regenerate.clone()),
            // A hook may repeat a kept password.
            Self::Compare { .. } | Self::Refused | Self::Hooks(_) => Some(Regenerate::Nothing),
            Self::Health(..) | Self::CleanUp | Self::Cascade => None,
        }
    }
}

/// A `Check` asks for a look at the objects of these manifests, and at all that the Application tracks.
#[derive(Clone)]
pub struct Check {
    pub purpose: Purpose,
    pub rendered: Option<Rendered>,
}

impl Check {
    pub fn targets(&self) -> Arc<Targets> {
        self.rendered.as_ref().map(|rendered| rendered.targets().clone()).unwrap_or_default()
    }

    fn kind(&self) -> Discriminant<Purpose> {
        std::mem::discriminant(&self.purpose)
    }
}

/// `Findings` are the result of a [`Check`]. Its manifests now have the generated values that are kept.
pub struct Findings {
    pub check: Check,
    /// It is absent if live state cannot be read, which `error` then says.
    pub view: Option<View>,
    pub error: Option<ComparisonError>,
    pub started: Timestamp,
}

impl Findings {
    pub fn view(&self) -> Result<&View, ComparisonError> {
        match (&self.error, &self.view) {
            (None, Some(view)) => Ok(view),
            (error, _) => Err(error.clone().expect("findings have a view or an error")),
        }
    }
}

enum Stage {
    Observing,
    KeepingGenerated(View, SettlementInputs),
    /// It has the indexes of the targets that are being judged.
    Judging(View, Vec<usize>),
}

struct Running {
    check: Check,
    /// The digest of the spec that it began with.
    spec: Digest,
    started: Timestamp,
    stage: Stage,
    call: CallHandle,
}

/// A `Checker` runs one check at a time, and keeps the verdicts.
pub struct Checker {
    pub verdicts: Verdicts,
    running: Option<Box<Running>>,
    /// The kinds of check that have begun since anything last changed. None is made twice.
    begun: Vec<Discriminant<Purpose>>,
    /// A check has been put off until the Application has its turn.
    awaits_turn: bool,
    /// The refresh for which the verdicts were last dropped.
    hard_refresh: String,
    last_settled: Option<Box<(SettlementInputs, Arc<Settled>)>>,
    /// It paces the dry runs that replace guessed verdicts.
    guesses: Retry,
    failed_calls: Retry,
}

impl Checker {
    pub fn new(verdicts: Verdicts) -> Self {
        Self {
            verdicts,
            running: None,
            begun: Vec::new(),
            awaits_turn: false,
            hard_refresh: String::new(),
            last_settled: None,
            guesses: Retry::new(Duration::from_secs(1), Duration::from_secs(30)),
            failed_calls: Retry::of_call(),
        }
    }

    /// Notes that something has changed, so that every check is due again. One that is under way goes on.
    pub fn invalidate(&mut self) {
        self.begun.clear();
    }

    /// Drops the check that is under way, since what it has seen no longer holds.
    pub fn abandon(&mut self) {
        self.running = None;
        self.awaits_turn = false;
        self.invalidate();
    }

    /// Runs the first of these checks that is under way or due, and abandons any other.
    pub fn pursue(&mut self, checks: impl IntoIterator<Item = Check>, look: Look, turn: &Turn, context: &mut Context) {
        let under_way = self.running.as_ref().map(|running| running.check.kind());
        let is_wanted = |check: &Check| Some(check.kind()) == under_way || !self.begun.contains(&check.kind());
        let wanted = checks.into_iter().find(is_wanted);
        let goes_on =
            |running: &Running| running.spec == context.spec.digest && wanted.as_ref().map(Check::kind) == under_way;
        if self.running.as_deref().is_some_and(goes_on) {
            return;
        }
        self.running = None;
        self.begun.retain(|kind| Some(*kind) != under_way);
        self.awaits_turn = turn.is_waiting() && wanted.as_ref().is_some_and(|check| check.purpose.needs_verdicts());
        if let (Some(mut check), false) = (wanted, self.awaits_turn) {
            check.rendered = check.rendered.map(|rendered| rendered.with(None));
            let call =
                context.call(Call::Observe(LiveQuery { spec: context.spec.clone(), targets: check.targets(), look }));
            self.begun.push(check.kind());
            let (spec, started) = (context.spec.digest, context.now);
            self.running = Some(Box::new(Running { check, spec, started, stage: Stage::Observing, call }));
        }
    }

    pub fn awaits(&self, id: CallId) -> bool {
        self.running.as_ref().is_some_and(|running| running.call.id() == id)
    }

    pub fn is_busy(&self) -> bool {
        self.running.is_some() || self.awaits_turn
    }

    /// Says what the check is waiting for.
    pub fn wait(&self) -> Option<Wait> {
        let (reason, what) = match self.running.as_ref().map(|running| &running.stage) {
            Some(Stage::Observing) => (Reason::Waiting, "the cluster's objects to be listed".to_owned()),
            Some(Stage::KeepingGenerated(..)) => (Reason::Waiting, "the objects with generated values".to_owned()),
            Some(Stage::Judging(_, indexes)) => (
                Reason::Waiting,
                format!("the dry runs of {} objects, which a slow admission webhook can hold up", indexes.len()),
            ),
            None if self.awaits_turn => (Reason::Turn, "the project's other Applications".to_owned()),
            None => return None,
        };
        Some(Wait::new(reason, format!("the comparison is waiting for {what}")))
    }

    /// Takes the answer to the call that it [`awaits`](Self::awaits), and makes the next call or returns the findings.
    pub fn answer(&mut self, answer: Answer, turn: &mut Turn, context: &mut Context) -> Option<Findings> {
        let Running { mut check, spec, started, stage, .. } = *self.running.take()?;
        if spec != context.spec.digest {
            self.invalidate();
            return None;
        }
        let next = match (stage, answer) {
            (Stage::Observing, Answer::Observed(view)) => match self.keep_generated(&mut check, &view, context) {
                Some((settlement, inputs)) => {
                    Next::Call(Stage::KeepingGenerated(view, inputs), Call::KeepGenerated(settlement))
                }
                None => self.judge(&check, view, turn, context),
            },
            (Stage::KeepingGenerated(view, inputs), Answer::Rendered(rendered)) => {
                self.last_settled = rendered.settled.clone().map(|settled| Box::new((inputs, settled)));
                check.rendered = Some(rendered);
                self.judge(&check, view, turn, context)
            }
            (Stage::Judging(view, indexes), Answer::Judged(judgements)) => {
                self.record(&check, &indexes, &judgements, context);
                Next::Done(Some(view), None)
            }
            (Stage::Observing, Answer::Failed(error)) => Next::Done(None, Some(error)),
            (Stage::KeepingGenerated(view, _) | Stage::Judging(view, _), Answer::Failed(error)) => {
                Next::Done(Some(view), Some(error))
            }
            _ => {
                self.failed_calls.fail(context);
                return None;
            }
        };
        match next {
            Next::Call(stage, call) => {
                self.running = Some(Box::new(Running { check, spec, started, stage, call: context.call(call) }));
                None
            }
            // The view would be old by then, so the check starts again when the turn has come.
            Next::AwaitTurn => {
                self.invalidate();
                None
            }
            Next::Done(view, error) => {
                self.failed_calls.reset();
                if check.purpose.needs_verdicts() {
                    context.wake_by(self.verdicts.next_expiry());
                }
                context.wake_by(check.rendered.as_ref().and_then(|rendered| rendered.settled.as_ref()?.valid_until));
                Some(Findings { check, view, error, started })
            }
        }
    }

    /// Compares, and notes whose claims the result depends on.
    pub fn compare<'a>(
        &self,
        targets: &'a Targets,
        view: &'a View,
        context: &Context,
    ) -> Result<Comparison<'a>, ComparisonError> {
        let (scope, name) = (&context.spec.scope, &context.identity.name);
        let mut members = context.cluster.members();
        let comparison = Comparison::new(scope, targets, &view.observation, &self.verdicts, &members.claims)
            .map_err(|error| ComparisonError::LiveState(error.to_string()))?;
        for other in &comparison.depends_on {
            members.wake_on_change(name, other);
        }
        // This is under the same lock, since a sync may start from this comparison.
        if scope.tier().is_some() {
            members.claims.reserve(name, comparison.unclaimed());
        }
        Ok(comparison)
    }

    /// Returns the settlement to run, unless the last one still holds or there is nothing to settle.
    fn keep_generated(
        &self,
        check: &mut Check,
        view: &View,
        context: &Context,
    ) -> Option<(Settlement, SettlementInputs)> {
        let rendered = check.rendered.as_mut()?;
        let settlement = Settlement::of(context.spec, rendered, check.purpose.regenerate()?, Audience::Sync)?;
        let inputs = settlement.inputs(&view.observation);
        match self.last_settled.as_deref() {
            Some((known, settled)) if *known == inputs && settled.valid_until.is_none_or(|end| end > context.now) => {
                *rendered = rendered.with(Some(settled.clone()));
                None
            }
            _ => Some((settlement, inputs)),
        }
    }

    /// Asks for a dry run of each live object that has no verdict.
    fn judge(&mut self, check: &Check, view: View, turn: &mut Turn, context: &mut Context) -> Next {
        let (true, Some(rendered)) = (check.purpose.needs_verdicts(), &check.rendered) else {
            return Next::Done(Some(view), None);
        };
        self.drop_outdated_verdicts(rendered, &view, context);
        let (mut indexes, mut guessed, mut known) = (Vec::new(), Vec::new(), 0);
        for (index, target) in rendered.targets().list.iter().enumerate() {
            let live = view.observation.get(&target.key).and_then(Observed::live);
            let (true, None, Some(live)) = (target.is_ordinary(), &target.forbidden, live) else { continue };
            match self.verdicts.get(target, live) {
                Some(verdict) if verdict.provisional_reason.is_some() => guessed.push(index),
                Some(_) => known += 1,
                None => indexes.push(index),
            }
        }
        let unknown = indexes.len();
        if guessed.is_empty() {
            self.guesses.reset();
        } else if self.guesses.is_due(context) {
            indexes.extend(guessed);
            indexes.sort_unstable();
        }
        if !indexes.is_empty() && !turn.take(context) {
            return Next::AwaitTurn;
        }
        context.emit(Effect::VerdictLookups { known, unknown });
        if indexes.is_empty() {
            return Next::Done(Some(view), None);
        }
        let dry_runs = DryRuns { spec: context.spec.clone(), rendered: rendered.clone(), indexes: indexes.clone() };
        Next::Call(Stage::Judging(view, indexes), Call::DryRun(dry_runs))
    }

    fn drop_outdated_verdicts(&mut self, rendered: &Rendered, view: &View, context: &Context) {
        let (spec, targets) = (context.spec, &rendered.targets().list);
        self.verdicts.align(targets, &view.observation);
        self.verdicts.use_rules(spec.scope.writing(&Default::default(), &rendered.kept_fields()).digest());
        self.verdicts.tidy(targets, context.now);
        let is_hard = spec.scope.annotations.get(names::REFRESH).is_some_and(|refresh| refresh == "hard");
        if is_hard && self.hard_refresh != spec.intent.refresh {
            self.hard_refresh.clone_from(&spec.intent.refresh);
            self.verdicts.clear();
        }
    }

    fn record(&mut self, check: &Check, indexes: &[usize], judgements: &[Judgement], context: &mut Context) {
        let (scope, targets) = (&context.spec.scope, check.targets());
        let replaces_all = scope.options().is_on("Replace");
        for (index, judgement) in indexes.iter().zip(judgements) {
            let target: &Target = &targets.list[*index];
            // A dry run is an apply, which does not show what a replace would remove.
            let replaces = replaces_all || target.directives.options.is_on("Replace");
            let verdict = Verdict {
                in_sync: judgement.in_sync && !(replaces && self.verdicts.manifest_changed(target)),
                accepted: judgement.refusal.is_empty() && scope.spec.ignore_differences.is_empty(),
                expires: Some(Verdict::expiry(context.now, judgement.fingerprint)),
                provisional_reason: judgement.guessed.then(|| judgement.refusal.as_str().into()),
                ..verdict_of(target, judgement)
            };
            self.verdicts.put(&target.key, verdict, context.now);
        }
        if judgements.iter().any(|judgement| judgement.guessed) {
            self.guesses.fail(context);
        }
    }
}

/// `Next` is what follows an answer. It lasts for one step, so its size does not matter.
#[expect(clippy::large_enum_variant)]
enum Next {
    Call(Stage, Call),
    AwaitTurn,
    Done(Option<View>, Option<ComparisonError>),
}

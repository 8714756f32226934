//! The prunes of a running plan, whose neighbours may change while it runs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use swell_manifest::ObjectKey;

use crate::{
    Action, Claims, Comparison, Extra, Live, Observed, Options, Plan,
    claims::View,
    gate::{Approvals, Cause, Claim, Fate, Neighbours, Occupant, Owner, WaitReason, fate},
};

struct Prune {
    live: Live,
    marks: Vec<u64>,
    neighbours: Neighbours,
    /// For a Namespace: the Application's objects in it that have left Git too. Another may turn out to want one.
    departed: Vec<ObjectKey>,
}

impl Prune {
    fn of(extra: &Extra, comparison: &Comparison) -> Self {
        let is_inside = |other: &&Extra| other.key.namespace == extra.key.name && !other.live.hook;
        let departed = match extra.neighbours.contents {
            Some(_) => comparison.extras.iter().filter(is_inside).map(|other| other.key.clone()).collect(),
            None => Vec::new(),
        };
        Self { live: extra.live.clone(), marks: extra.marks.clone(), neighbours: extra.neighbours.clone(), departed }
    }

    /// Its neighbours, with the claims as they are now.
    fn with_claims(&self, key: &ObjectKey, view: &View) -> Neighbours {
        let mut neighbours = self.neighbours.clone();
        if !matches!(neighbours.claim, Claim::Unknown(WaitReason::UnknownKind(_))) {
            neighbours.claim = view.claim(key);
        }
        let occupant = |inside: &ObjectKey| match view.claim(inside) {
            Claim::WantedBy(_) => Some((Occupant::Kept, inside.clone())),
            Claim::Unknown(reason) if !reason.is_brief() => Some((Occupant::Undecided, inside.clone())),
            Claim::Unknown(_) | Claim::Unwanted => None,
        };
        if let Some(contents) = &mut neighbours.contents {
            contents.extend(self.departed.iter().filter_map(occupant).min());
        }
        neighbours
    }
}

/// The planner keeps `Prunes` beside a plan, to tell the applier what is known about each prune now.
#[derive(Default)]
pub struct Prunes {
    app: String,
    options: Options,
    is_cascade: bool,
    mass: Option<(usize, usize)>,
    by_key: BTreeMap<ObjectKey, Prune>,
}

impl Prunes {
    /// `comparison` is the one that the plan was made from.
    pub fn of(plan: &Plan, comparison: &Comparison) -> Self {
        let extras: BTreeMap<_, _> = comparison.extras.iter().map(|extra| (extra.key, extra)).collect();
        let planned = plan.tasks.iter().filter(|task| task.action == Action::Prune);
        let prunes = planned.filter_map(|task| Some((task.key.clone(), Prune::of(extras.get(&task.key)?, comparison))));
        Self {
            app: plan.writing.app.clone(),
            options: plan.options.clone(),
            is_cascade: plan.cascade,
            mass: plan.mass,
            by_key: prunes.collect(),
        }
    }

    pub fn is_cascade(&self) -> bool {
        self.is_cascade
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    /// Takes in a newer comparison with the plan's manifests.
    pub fn refresh(&mut self, comparison: &Comparison) {
        // What has gone must not hold up the next list of approvals.
        for (key, prune) in &mut self.by_key {
            prune.live.terminating |= comparison.observation.get(key).and_then(Observed::live).is_none();
        }
        for extra in &comparison.extras {
            if let Some(prune) = self.by_key.get_mut(extra.key) {
                *prune = Prune::of(extra, comparison);
            }
        }
    }

    /// Brings the approvals up to date, and returns each prune's neighbours. The times are those of
    /// [`Approvals::update`].
    pub fn neighbours(
        &self,
        claims: &Claims,
        approvals: &mut Approvals,
        approved: Option<Timestamp>,
        started: Timestamp,
        now: Timestamp,
    ) -> BTreeMap<ObjectKey, Neighbours> {
        let view = claims.seen_by(&self.app, self.by_key.keys());
        let (mut all, mut needed) = (BTreeMap::new(), Vec::new());
        for (key, prune) in &self.by_key {
            let neighbours = Neighbours { mass: self.mass, ..prune.with_claims(key, &view) };
            // An object that only waits is shown with the others, so that one change needs one approval.
            let mut settled = neighbours.clone();
            if matches!(settled.claim, Claim::Unknown(_)) {
                settled.claim = Claim::Unwanted;
            }
            let owner = Owner { app: &self.app, marks: &prune.marks, options: &self.options };
            let cause = if self.is_cascade { Cause::Cascade(owner) } else { Cause::Prune(owner) };
            if matches!(fate(key, &prune.live, cause, &settled), Fate::NeedsApproval(_)) {
                needed.push(&*prune.live.uid);
            }
            all.insert(key.clone(), neighbours);
        }
        approvals.update(needed, approved, started, now);
        for (neighbours, prune) in all.values_mut().zip(self.by_key.values()) {
            neighbours.approval = approvals.of(&prune.live.uid);
        }
        all
    }
}

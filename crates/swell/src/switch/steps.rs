//! Decides the next step of a move between Argo CD and Swell.
//!
//! Each move passes through [`Mark::Nobody`], so a command that is interrupted leaves one writer or none.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use serde_json::Value;
use swell_api::{
    OperationState,
    switching::{Mark, stopped_message},
};
use swell_manifest::{Digest, Object};
use swell_policy::settings::Settings;

/// Covers the lag of Argo CD's watch, a comparison that it has begun, and the difference between two clocks.
const MARGIN: Duration = Duration::from_secs(15);

/// Says who is to run what is moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToSwell,
    /// With `is_swell_stopped`, nobody is there to finish an operation or to confirm.
    ToArgoCd {
        is_swell_stopped: bool,
    },
}

/// Is moved as a whole: one Application, or a cluster with the Applications that have no mark of their own.
pub struct Unit<'a> {
    pub name: String,
    /// The objects that carry the mark: the Application, or the cluster's Secrets.
    pub holders: Vec<&'a Value>,
    pub members: Vec<&'a Value>,
}

impl Unit<'_> {
    /// If Secrets of one cluster differ, the one that lets Swell do least counts.
    pub fn mark(&self) -> Mark {
        self.holders.iter().map(|holder| Mark::of(holder)).min().unwrap_or_default()
    }
}

/// Says how long Argo CD may go on with an Application after it was told to skip it.
///
/// Its controller looks at the annotation only when it queues work. What is queued already is carried out, and three
/// kinds of work are queued with a delay: the periodic refresh, a self-heal, and the check of a sync's timeout.
#[derive(Clone, Copy, Debug)]
pub struct Delays {
    /// From the mark until the periodic refresh has surely run.
    pub settle: Duration,
    self_heal: SelfHeal,
    sync_timeout: Duration,
}

/// Argo CD's pauses between self-heals, in seconds.
#[derive(Clone, Copy, Debug)]
struct SelfHeal {
    fixed: u64,
    first: u64,
    factor: u64,
    cap: u64,
}

impl Delays {
    /// Takes Argo CD's defaults for what is not set.
    pub fn of(settings: &Settings) -> Self {
        let number = |key: &str, default: u64| settings.parameter(key).parse().unwrap_or(default);
        let jitter = Some(settings.value("timeout.reconciliation.jitter")).filter(|text| !text.is_empty());
        let jitter = jitter.and_then(|text| swell_api::parse_duration(text).ok());
        Self {
            settle: jitter.unwrap_or(Duration::from_secs(60)).saturating_add(MARGIN),
            self_heal: SelfHeal {
                fixed: number("controller.self.heal.timeout.seconds", 0),
                first: number("controller.self.heal.backoff.timeout.seconds", 2),
                factor: number("controller.self.heal.backoff.factor", 3),
                cap: number("controller.self.heal.backoff.cap.seconds", 300),
            },
            sync_timeout: Duration::from_secs(number("controller.sync.timeout.seconds", 0)),
        }
    }

    /// When the last timer that Argo CD may have set for the Application's last operation has fired.
    fn last_timer(&self, app: &Value) -> Option<Timestamp> {
        let state = OperationState::of(app).filter(OperationState::is_from_argo)?;
        let SelfHeal { fixed, first, factor, cap } = self.self_heal;
        let heals = state.operation.sync.as_ref().map_or(0, |sync| sync.self_heal_attempts_count).clamp(0, 64) as u32;
        let pause = match heals.checked_sub(1) {
            _ if fixed > 0 => fixed,
            Some(repeats) => first.saturating_mul(factor.saturating_pow(repeats)).min(cap),
            None => 0,
        };
        let heal = state.finished_at.filter(|_| pause > 0).map(|end| end.after(Duration::from_secs(pause)));
        let timeout = (!self.sync_timeout.is_zero()).then(|| state.started_at.after(self.sync_timeout));
        heal.max(timeout).map(|fired| after(fired, self.quiet()))
    }

    /// For this long nobody may have written a status.
    fn quiet(&self) -> Duration {
        self.settle.min(MARGIN)
    }
}

pub fn after(moment: Timestamp, delay: Duration) -> Timestamp {
    moment.checked_add(delay).unwrap_or(Timestamp::MAX)
}

/// Holds what the command has seen of a unit since it found it at [`Mark::Nobody`].
#[derive(Clone, Debug)]
pub struct Observation {
    since: Timestamp,
    statuses: Digest,
    last_change: Timestamp,
    /// Argo CD has answered a refresh that was asked for after its timers had fired.
    pub is_drained: bool,
}

/// Says what the command does next for a unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Done,
    Wait(Wait),
    Mark(Mark),
    /// Has Argo CD refresh another Application. Its answer shows that it has seen the mark, and worked off its queue.
    Probe,
    /// Takes Swell's conditions and the mark off, and has Argo CD look at each Application.
    Release,
}

/// Says what a move waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    Operation(String),
    Deletion(String),
    Timer(String, Timestamp),
    Settling(Timestamp),
    Quiet,
    Probe,
    Confirmation(String),
    Paused,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operation(app) => write!(f, "the sync of {app} to end; terminate it if it is stuck"),
            Self::Deletion(app) => write!(f, "the deletion of {app} to end"),
            Self::Timer(app, due) => {
                write!(f, "a timer of Argo CD's for the self-heal or the sync timeout of {app}, until {due:.0}")
            }
            Self::Settling(due) => write!(f, "the work that Argo CD has queued, until {due:.0}"),
            Self::Quiet => f.write_str("Argo CD to stop writing the status"),
            Self::Probe => f.write_str("Argo CD's controller to answer a refresh of another Application"),
            Self::Confirmation(app) => write!(
                f,
                "Swell to confirm that it has stopped with {app}; if no Swell runs, on the hub or as a spoke, pass \
                 --swell-is-stopped"
            ),
            Self::Paused => f.write_str("its skip-reconcile, which somebody else has set, to be removed"),
        }
    }
}

/// Holds what stays the same throughout one command.
pub struct Move {
    pub direction: Direction,
    pub delays: Delays,
    /// Tells this command's confirmations from an earlier one's.
    pub id: String,
}

impl Move {
    pub fn step(&self, unit: &Unit, seen: &mut Option<Observation>, now: Timestamp) -> Step {
        let mark = unit.mark();
        if mark != Mark::Nobody {
            *seen = None;
        }
        match self.direction {
            Direction::ToSwell => self.towards_swell(unit, &mark, seen, now),
            Direction::ToArgoCd { is_swell_stopped } => self.towards_argo_cd(unit, &mark, is_swell_stopped),
        }
    }

    /// The step that leaves a unit with a writer when the command gives up.
    pub fn undo(&self, unit: &Unit) -> Option<Step> {
        match (self.direction, unit.mark()) {
            (_, Mark::Nobody) => Some(Step::Release),
            (_, Mark::Stopping(_)) => Some(Step::Mark(Mark::Swell)),
            _ => None,
        }
    }

    fn towards_swell(&self, unit: &Unit, mark: &Mark, seen: &mut Option<Observation>, now: Timestamp) -> Step {
        let timers = unit.members.iter().filter_map(|app| Some((self.delays.last_timer(app)?, app.name())));
        let timer = timers.max().map(|(due, app)| (due, Wait::Timer(app.into(), due)));
        match mark {
            Mark::Swell => Step::Done,
            Mark::Paused => Step::Wait(Wait::Paused),
            Mark::Stopping(_) => Step::Mark(Mark::Swell),
            Mark::Unmarked => {
                // Argo CD keeps it for as long as possible, since nobody runs it afterwards.
                let far = timer.filter(|(due, _)| *due > after(now, self.delays.settle)).map(|(_, wait)| wait);
                unit.members.iter().find_map(|app| work_of(app)).or(far).map_or(Step::Mark(Mark::Nobody), Step::Wait)
            }
            // Nothing shows when Argo CD's present pass over an operation ends, so it gets to finish the whole.
            Mark::Nobody if unit.members.iter().any(|app| is_syncing(app) || app.is_deleting()) => Step::Release,
            Mark::Nobody => {
                let written = unit.members.iter().flat_map(|app| [&app["status"], &app["operation"]]);
                let statuses = Digest::of_parts(written.map(Value::to_string));
                let seen =
                    seen.get_or_insert(Observation { since: now, statuses, last_change: now, is_drained: false });
                if std::mem::replace(&mut seen.statuses, statuses) != statuses {
                    seen.last_change = now;
                }
                let settled = after(seen.since, self.delays.settle);
                match timer.filter(|(due, _)| *due > now) {
                    _ if now < settled => Step::Wait(Wait::Settling(settled)),
                    Some((_, wait)) => Step::Wait(wait),
                    None if !seen.is_drained => Step::Probe,
                    None if now < after(seen.last_change, self.delays.quiet()) => Step::Wait(Wait::Quiet),
                    None => Step::Mark(Mark::Swell),
                }
            }
        }
    }

    fn towards_argo_cd(&self, unit: &Unit, mark: &Mark, is_swell_stopped: bool) -> Step {
        match mark {
            Mark::Paused => Step::Wait(Wait::Paused),
            Mark::Unmarked if unit.holders.iter().all(|holder| Mark::of(holder) == Mark::Unmarked) => Step::Done,
            Mark::Unmarked | Mark::Nobody => Step::Release,
            Mark::Swell | Mark::Stopping(_) if is_swell_stopped => Step::Mark(Mark::Nobody),
            Mark::Swell => {
                let unfinished = |app: &Value| is_cut_off(app).then(|| Wait::Operation(app.name().into()));
                let work = unit.members.iter().find_map(|app| work_of(app).or_else(|| unfinished(app)));
                work.map_or_else(|| Step::Mark(Mark::Stopping(self.id.clone())), Step::Wait)
            }
            Mark::Stopping(id) => {
                let message = stopped_message(id);
                let is_confirmed = |app: &Value| {
                    app.list_at("/status/conditions").iter().any(|one| one["message"] == message.as_str())
                };
                match unit.members.iter().find(|app| !is_confirmed(app)) {
                    Some(app) => Step::Wait(work_of(app).unwrap_or_else(|| Wait::Confirmation(app.name().into()))),
                    None if unit.members.iter().any(|app| is_cut_off(app)) => Step::Mark(Mark::Swell),
                    None => Step::Mark(Mark::Nobody),
                }
            }
        }
    }
}

pub fn is_syncing(app: &Value) -> bool {
    matches!(app.str_at("/status/operationState/phase"), "Running" | "Terminating")
}

fn work_of(app: &Value) -> Option<Wait> {
    if app.is_deleting() {
        return Some(Wait::Deletion(app.name().into()));
    }
    (is_syncing(app) || app["operation"].is_object()).then(|| Wait::Operation(app.name().into()))
}

/// Whether a pause has ended its automatic sync half-way. Argo CD would take that for a failure, and not try again.
fn is_cut_off(app: &Value) -> bool {
    let automated = &app["spec"]["syncPolicy"]["automated"];
    automated.is_object()
        && automated["enabled"] != false
        && app.str_at("/status/sync/status") == "OutOfSync"
        && OperationState::of(app).is_some_and(|state| state.was_superseded())
}

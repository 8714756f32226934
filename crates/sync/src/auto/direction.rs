//! Whether a sync could take objects back to an older commit.
//!
//! Commits have no order that a planner could check, and a force-push or a new `targetRevision` may well name an older
//! one. So what counts is where a wish comes from. The bus and the status may both be old copies, while the
//! repo-watcher's word is always of the present.

use swell_api::{EndReason, Ending, Reason, Wait};

/// What a planner is about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Sync or heal, unasked, to the render of the target revision.
    Start,
    /// Go on with an automatic sync that it knows only from a status or a report.
    ResumeAutomatic {
        /// The sync's revisions or its manifests are those of the target revision.
        matches_target: bool,
    },
    /// Go on with an automatic sync that the settings let no newer commit replace, and that the last report on the bus
    /// shows running too.
    Finish,
    /// Carry out a sync that a person asked for, which may be a rollback.
    Request {
        /// A planner has seen this very request end.
        has_ended: bool,
    },
}

/// The render of the target revision that a planner holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Render {
    pub sequence: u64,
    pub has_failed: bool,
}

/// What becomes of a [`Step`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Course {
    Go,
    /// Write nothing for now, and say this.
    Wait(Wait),
    /// Write nothing more, and end the operation like this.
    End(Ending),
}

const UNCONFIRMED: &str =
    "waiting for the repo-watcher to confirm the newest commit, in case NATS holds older manifests than the cluster";
const BROKEN: &str = "waiting to resume until the newest commit renders, in case the cluster is ahead of this sync";

/// `confirmed` is a sequence that the repo-watcher has called its newest since the planner started.
pub fn course(step: Step, target: Option<Render>, confirmed: Option<u64>) -> Course {
    let newest = target.filter(|target| confirmed.is_some_and(|confirmed| target.sequence >= confirmed));
    let wait = |message| Course::Wait(Wait::new(Reason::NewestCommit, message));
    let end = |message| Course::End(Ending::new(EndReason::Superseded, message));
    match (step, newest) {
        (Step::Request { has_ended: false }, _) => Course::Go,
        (Step::Request { has_ended: true }, _) => {
            end("Replaced by what followed it: this sync had ended, and the status is an old copy")
        }
        (_, None) => wait(UNCONFIRMED),
        (Step::Start | Step::Finish | Step::ResumeAutomatic { matches_target: true }, Some(_)) => Course::Go,
        (Step::ResumeAutomatic { .. }, Some(Render { has_failed: true, .. })) => wait(BROKEN),
        (Step::ResumeAutomatic { .. }, Some(_)) => end("Replaced by the sync of a newer commit"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: Option<Render> = Some(Render { sequence: 5, has_failed: false });
    const FAILED: Option<Render> = Some(Render { sequence: 5, has_failed: true });
    const SAME: Step = Step::ResumeAutomatic { matches_target: true };
    const OTHER: Step = Step::ResumeAutomatic { matches_target: false };

    fn waits(message: &str) -> Course {
        Course::Wait(Wait::new(Reason::NewestCommit, message))
    }

    #[test]
    fn nothing_is_written_unasked_from_a_render_that_may_be_old() {
        for step in [Step::Start, Step::Finish, SAME, OTHER] {
            for (target, confirmed) in [(GOOD, None), (GOOD, Some(6)), (None, Some(5))] {
                assert_eq!(course(step, target, confirmed), waits(UNCONFIRMED), "{step:?}");
            }
        }
        assert_eq!([4, 5].map(|confirmed| course(Step::Start, GOOD, Some(confirmed))), [Course::Go, Course::Go]);
    }

    #[test]
    fn an_inherited_automatic_sync_goes_on_only_towards_the_newest_commit() {
        assert_eq!(course(SAME, GOOD, Some(5)), Course::Go);
        assert!(matches!(course(OTHER, GOOD, Some(5)), Course::End(why) if why.reason == EndReason::Superseded));
        assert_eq!(course(OTHER, FAILED, Some(5)), waits(BROKEN));
    }

    #[test]
    fn a_person_may_go_back_but_each_request_counts_once() {
        assert_eq!(course(Step::Request { has_ended: false }, None, None), Course::Go);
        assert!(matches!(course(Step::Request { has_ended: true }, GOOD, Some(5)), Course::End(_)));
    }
}

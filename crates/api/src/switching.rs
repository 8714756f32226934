//! The annotations that say whether Argo CD or Swell runs an Application, while both are on one hub.
//!
//! Argo CD leaves an Application alone if it, or its cluster's Secret, has `skip-reconcile`. [`RUN_BY`] beside it says
//! that this pause is not meant for Swell. One annotation thus shuts Argo CD out and lets Swell in.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use swell_manifest::Object;

use crate::names::SKIP_RECONCILE;

/// On an Application or a cluster's Secret, beside `skip-reconcile`: see [`Mark`].
pub const RUN_BY: &str = "swell.cd/run-by";
/// The key of `argocd-cm` with which Swell runs only what is marked as its own.
pub const GRADUAL: &str = "swell.switch.gradual";
/// On a suspended Intent: the id of the move for which the shard is to say that it has stopped.
pub const STOP_ID: &str = "swell.cd/stop-id";

const STOPPING: &str = "swell-stopping-";

/// Whether the data of `argocd-cm` limits Swell to what is marked. A value that cannot be read does.
pub fn is_gradual(config: &BTreeMap<String, String>) -> bool {
    config.get(GRADUAL).is_some_and(|value| !matches!(value.trim(), "" | "false"))
}

/// What the two annotations say together. Those that let Swell do less come first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// It has only `skip-reconcile`, which pauses Argo CD and Swell alike.
    Paused,
    /// Argo CD does not skip it.
    #[default]
    Unmarked,
    /// It is in the middle of a move, and neither runs it.
    Nobody,
    /// Swell finishes a running operation, stops, and confirms that with this id.
    Stopping(String),
    Swell,
}

impl Mark {
    pub fn of(object: &Value) -> Self {
        Self::read(object.annotation(SKIP_RECONCILE), object.annotation(RUN_BY))
    }

    /// Takes the values of `skip-reconcile` and of [`RUN_BY`].
    pub fn read(skip: Option<&str>, run_by: Option<&str>) -> Self {
        // Only what Argo CD reads as true shuts it out.
        if !matches!(skip, Some("1" | "t" | "T" | "true" | "True" | "TRUE")) {
            return Self::Unmarked;
        }
        match run_by.unwrap_or_default() {
            "swell" => Self::Swell,
            "nobody" => Self::Nobody,
            other => other.strip_prefix(STOPPING).map_or(Self::Paused, |id| Self::Stopping(id.to_owned())),
        }
    }

    /// The annotations of a merge patch that sets this mark.
    pub fn annotations(&self) -> Value {
        let run_by = match self {
            Self::Paused | Self::Unmarked => None,
            Self::Nobody => Some("nobody".to_owned()),
            Self::Stopping(id) => Some(format!("{STOPPING}{id}")),
            Self::Swell => Some("swell".to_owned()),
        };
        json!({ SKIP_RECONCILE: (*self != Self::Unmarked).then_some("true"), RUN_BY: run_by })
    }

    /// Whether it shuts Argo CD out in favour of Swell.
    pub fn is_swells(&self) -> bool {
        matches!(self, Self::Swell | Self::Stopping(_))
    }
}

/// The message of the condition with which Swell confirms [`Mark::Stopping`].
pub fn stopped_message(id: &str) -> String {
    format!("Swell has stopped, for the move {id} to Argo CD. If that was interrupted, run `swell switch` again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_read_as_it_was_written() {
        for mark in [Mark::Paused, Mark::Unmarked, Mark::Nobody, Mark::Stopping("1a".into()), Mark::Swell] {
            assert_eq!(Mark::of(&json!({"metadata": {"annotations": mark.annotations()}})), mark);
        }
    }

    #[test]
    fn swell_is_let_in_only_where_argo_cd_is_shut_out() {
        for (skip, run_by, mark) in [
            (None, "swell", Mark::Unmarked),
            (Some("false"), "swell", Mark::Unmarked),
            (Some("tRUE"), "swell", Mark::Unmarked),
            (Some("true"), "Swell", Mark::Paused),
            (Some("1"), "swell", Mark::Swell),
        ] {
            assert_eq!(Mark::read(skip, Some(run_by)), mark, "{skip:?} {run_by}");
        }
    }
}

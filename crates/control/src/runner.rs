//! Decides whether an Application is Swell's to run, on a hub that Argo CD may share.

use std::collections::BTreeMap;

use swell_api::{
    names,
    switching::{self, Mark},
};

/// Says who runs an Application.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Runner {
    /// Swell does, as long as no Argo CD runs.
    Swell,
    /// Swell does, and Argo CD is shut out.
    Moved,
    /// Swell does until its operation has ended, and then confirms the move with this id.
    Stopping(String),
    /// Argo CD does, or it is between the two.
    ArgoCd,
    /// It has `skip-reconcile`, which is meant for Swell too.
    Skipped,
}

impl Runner {
    /// An Application's own mark counts before its cluster's.
    pub fn of(annotations: &BTreeMap<String, String>, cluster: &Mark, is_gradual: bool) -> Self {
        let [skip, run_by] = [names::SKIP_RECONCILE, switching::RUN_BY].map(|name| annotations.get(name));
        let own = Mark::read(skip.map(String::as_str), run_by.map(String::as_str));
        let is_skipped =
            skip.is_some_and(|skip| swell_policy::settings::parse_bool(&skip.to_lowercase()) == Some(true));
        match if own == Mark::Unmarked && !is_skipped { cluster } else { &own } {
            Mark::Swell => Self::Moved,
            Mark::Stopping(id) => Self::Stopping(id.clone()),
            Mark::Nobody => Self::ArgoCd,
            _ if is_skipped => Self::Skipped,
            _ if is_gradual => Self::ArgoCd,
            _ => Self::Swell,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_applications_mark_counts_before_its_clusters() {
        let stopping = || Mark::Stopping("1".into());
        for (own, cluster, is_gradual, runner) in [
            (Mark::Unmarked, Mark::Unmarked, false, Runner::Swell),
            (Mark::Unmarked, Mark::Unmarked, true, Runner::ArgoCd),
            (Mark::Unmarked, Mark::Paused, true, Runner::ArgoCd),
            (Mark::Unmarked, Mark::Nobody, false, Runner::ArgoCd),
            (Mark::Unmarked, Mark::Swell, true, Runner::Moved),
            (Mark::Unmarked, stopping(), true, Runner::Stopping("1".into())),
            (Mark::Swell, Mark::Unmarked, true, Runner::Moved),
            (Mark::Swell, stopping(), true, Runner::Moved),
            (Mark::Nobody, Mark::Swell, true, Runner::ArgoCd),
            (Mark::Paused, Mark::Swell, true, Runner::Skipped),
        ] {
            let annotations: BTreeMap<String, Option<String>> = serde_json::from_value(own.annotations()).unwrap();
            let annotations = annotations.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
            assert_eq!(Runner::of(&annotations, &cluster, is_gradual), runner, "{own:?} on {cluster:?}");
        }
    }
}

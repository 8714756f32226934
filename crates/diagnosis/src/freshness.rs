//! Whether a status is about the newest commit and spec that Swell has heard of.

use serde_json::Value;
use swell_api::{ApplicationSpec, SyncStatus, names, source::ApplicationSource};
use swell_manifest::Object;

use crate::{
    Finding,
    Severity::{Info, Warning},
    evidence::is_skipped,
};

/// What the repo-watcher says of an Application's sources.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Newest {
    /// These revisions are rendered, and it knows of no newer.
    Rendered(Vec<String>),
    /// It is fetching or rendering.
    Pending,
    /// Why it cannot tell.
    Unknown(String),
}

/// Why the status may be about to change, if it may.
pub fn outdated(app: &Value, newest: &Newest) -> Option<Finding> {
    // Another controller writes its status.
    if is_skipped(app) {
        return None;
    }
    let sync: SyncStatus = serde_json::from_value(app["status"]["sync"].clone()).unwrap_or_default();
    let compared = if sync.revisions.is_empty() { std::slice::from_ref(&sync.revision) } else { &sync.revisions };
    let pending = |cause: &str| {
        let next =
            "`swell app wait` waits for it. If this lasts, check that the repository answers and a renderer runs.";
        Some(Finding::new("status-pending", Info, cause, next))
    };
    match newest {
        Newest::Unknown(why) => Some(stale(why)),
        _ if app.annotation(names::REFRESH).is_some() => pending("A refresh has been asked for, and is not done yet."),
        _ if !is_compared(app, &sync) => pending("Its spec has changed since it was last compared."),
        Newest::Pending => pending("Its sources are being fetched or rendered, so there may be a newer commit."),
        // A source that could not be resolved has no revision.
        Newest::Rendered(revisions) if revisions.concat() != compared.concat() => {
            let finding = pending("Its status is not yet about the newest commit.")?;
            Some(finding.quoting(format!(
                "the newest is {}, and the status is about {}",
                revisions.join(", "),
                compared.join(", ")
            )))
        }
        Newest::Rendered(_) => None,
    }
}

pub(crate) fn stale(why: &str) -> Finding {
    let cause = "A part of Swell cannot see what it depends on, so the status may be out of date.";
    Finding::new("status-stale", Warning, cause, "Mend what the message names. Swell catches up by itself.")
        .quoting(why)
}

fn is_compared(app: &Value, sync: &SyncStatus) -> bool {
    let Ok((spec, _)) = swell_api::read::<ApplicationSpec>("spec", &app["spec"]) else { return false };
    let normalized = |source: &ApplicationSource| source.clone().normalized();
    let compared = &sync.compared_to;
    compared.destination == spec.destination
        && compared.source.iter().chain(&compared.sources).map(normalized).eq(spec.all_sources().iter().map(normalized))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_is_current_only_if_nothing_newer_is_known_or_asked_for() {
        let spec = json!({"source": {"repoURL": "r", "path": "."}, "destination": {"name": "c"}});
        let app = json!({"metadata": {}, "spec": spec, "status": {"sync": {"revision": "one", "comparedTo": spec}}});
        let at = |revision: &str| Newest::Rendered(vec![revision.into()]);
        assert_eq!(outdated(&app, &at("one")), None);

        let (mut refreshed, mut edited) = (app.clone(), app.clone());
        refreshed.set_annotation(names::REFRESH, "normal");
        edited["spec"]["source"]["path"] = "other".into();
        for (app, newest, word) in [
            (&app, at("two"), "newest commit"),
            (&app, Newest::Pending, "being fetched"),
            (&app, Newest::Unknown("down".into()), "out of date"),
            (&refreshed, at("one"), "refresh"),
            (&edited, at("one"), "spec has changed"),
        ] {
            assert!(outdated(app, &newest).unwrap().cause.contains(word), "{word}");
        }
    }
}

//! Holds an Application's Git sources to the signatures that its project requires.

mod check;
mod keys;
mod object;

use std::sync::Arc;

pub use check::{Check, Findings};
pub use keys::Keys;
use swell_api::{GitIntegrity, Reason, source::ApplicationSource};
use swell_policy::signatures::requirement;
use swell_render::{Error, Origin, Result};

use crate::remote::Lookup;

/// Says what a revision that is a commit's id stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum CommitIds {
    /// A person wrote it, so the commit itself must be signed.
    AsWritten,
    /// An operation or a preview names it, perhaps for a tag. So a signed tag of the commit vouches for it too.
    Recorded,
}

/// Holds a project's policies.
pub struct Policies(GitIntegrity);

impl Policies {
    /// Empty text stands for no policy.
    pub fn read(json: &str) -> Result<Self> {
        if json.is_empty() {
            return Ok(Self(GitIntegrity::default()));
        }
        serde_json::from_str(json).map(Self).map_err(|_| Error::input("the project's sourceIntegrity cannot be read"))
    }

    /// Returns the error that keeps these sources from being deployed at the `revisions` that they have resolved to.
    /// It fails if that is not known.
    pub fn refusal(
        &self,
        lookup: &Lookup,
        sources: &[ApplicationSource],
        revisions: &[String],
        ids: CommitIds,
    ) -> Result<Option<Error>> {
        // All are asked for before any is waited for.
        let checked: Vec<_> =
            sources.iter().zip(revisions).map(|(source, commit)| self.check(lookup, source, commit, ids)).collect();
        let mut lines = Vec::new();
        for (index, findings) in checked.into_iter().enumerate() {
            let Some(findings) = findings? else { continue };
            let place = match (sources.len(), sources[index].name.as_str()) {
                (1, _) => String::new(),
                (count, "") => format!("source {} of {count}: ", index + 1),
                (_, name) => format!("source {name}: "),
            };
            lines.extend(findings.problems.iter().map(|problem| format!("GIT/GPG: {place}{problem}")));
        }
        Ok((!lines.is_empty()).then(|| Error::input(lines.join("\n")).because(Reason::SignatureRefused)))
    }

    /// Returns `None` if nothing is required of the source.
    pub fn check(
        &self,
        lookup: &Lookup,
        source: &ApplicationSource,
        commit: &str,
        ids: CommitIds,
    ) -> Result<Option<Arc<Findings>>> {
        if Origin::of(source) != Origin::Git {
            return Ok(None);
        }
        let required = requirement(&self.0, source.repo_url.trim()).map_err(|error| Error::input(error.to_string()))?;
        required.map(|required| lookup.check_signatures(source, commit, required, ids)).transpose()
    }
}

//! How a repository is reached: its address, its credentials, and the HTTP clients and `git` commands for it.

mod clients;
mod credentials;
pub mod git;
mod github;
pub mod url;

use std::{fmt, sync::Arc, time::Duration};

pub use clients::Clients;
pub use credentials::{Access, Credentials};
pub use github::AppTokens;
use swell_api::Reason;
use swell_render::{Error, without_userinfo};

/// Listing refs or versions moves little data, so a server that takes longer is stuck.
pub const LISTING_TIMEOUT: Duration = Duration::from_secs(30);

/// Names a repository, with the address and the credentials that reach it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Remote {
    /// The URL as the user wrote it.
    pub named: String,
    /// Where it is fetched from: the same, or a mirror.
    pub url: String,
    pub access: Arc<Access>,
}

impl Remote {
    /// Describes a failure to reach the repository, with its credentials masked.
    pub fn failure(&self, action: &str, error: Error) -> Error {
        let reason = error.explanation.map_or(Reason::RepositoryUnreachable, |cause| cause.reason);
        let message = format!("cannot {action} {self}: {}", self.access.redact(&error.message));
        Error::transient(message).because(reason.naming(self))
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A signed URL keeps its secret in the query.
        let shown = |url: &str| without_userinfo(url.split('?').next().unwrap_or(url));
        f.write_str(&shown(&self.named))?;
        if self.url != self.named {
            write!(f, " (mirrored at {})", shown(&self.url))?;
        }
        Ok(())
    }
}

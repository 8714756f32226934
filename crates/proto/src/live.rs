//! Words the reason why an observation is incomplete.

use std::fmt;

use crate::{Incomplete, incomplete::Reason};

impl Incomplete {
    pub fn new(reason: Reason, kind: impl ToString, cause: impl ToString) -> Self {
        Self { reason: reason.into(), kind: kind.to_string(), cause: cause.to_string() }
    }
}

impl fmt::Display for Incomplete {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, cause, .. } = self;
        match self.reason() {
            Reason::StillListing if kind.is_empty() => write!(f, "the cluster is slow to list all kinds"),
            Reason::StillListing => write!(f, "the cluster is slow to list {kind}"),
            Reason::ListFailed | Reason::Unspecified => write!(f, "cannot list {kind}: {cause}"),
            Reason::SearchFailed => write!(f, "cannot search {kind}: {cause}"),
        }
    }
}

impl std::error::Error for Incomplete {}

//! Health statuses.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Operators put whole stack traces in conditions, and a verdict is kept for every watched object.
const MAX_MESSAGE_LENGTH: usize = 1024;

/// Ordered from best to worst, so the health of several objects is their `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Status {
    Healthy,
    Suspended,
    Progressing,
    Missing,
    Degraded,
    Unknown,
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Healthy, Self::Suspended, Self::Progressing, Self::Missing, Self::Degraded, Self::Unknown];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Healthy => "Healthy",
            Self::Suspended => "Suspended",
            Self::Progressing => "Progressing",
            Self::Missing => "Missing",
            Self::Degraded => "Degraded",
            Self::Unknown => "Unknown",
        }
    }

    pub fn because(self, message: impl Into<String>) -> Health {
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_LENGTH {
            message = format!("{}…", &message[..message.floor_char_boundary(MAX_MESSAGE_LENGTH)]);
        }
        Health { status: self, message }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Holds a word that is not a health status.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{:?} is not one of {}", .0, Status::ALL.map(Status::as_str).join(", "))]
pub struct InvalidStatus(String);

impl FromStr for Status {
    type Err = InvalidStatus;

    fn from_str(text: &str) -> Result<Self, InvalidStatus> {
        Self::ALL.into_iter().find(|status| status.as_str() == text).ok_or_else(|| InvalidStatus(text.into()))
    }
}

/// Gives an object's health status, with the reason for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Health {
    pub status: Status,
    /// Explains the status to a person.
    pub message: String,
}

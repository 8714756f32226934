use std::{fmt::Display, io};

pub type Result<T> = std::result::Result<T, Error>;

/// Why there are no manifests, in words for the Application's owner.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub cause: Cause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The same inputs would fail the same way.
    Input,
    /// A relative path climbs out of the repository.
    Outside,
    /// Trying again may help.
    Passing,
    /// Not a failure: something that the plan needs is on its way.
    Waiting,
}

impl Error {
    pub fn input(message: impl Into<String>) -> Self {
        Self { cause: Cause::Input, message: message.into() }
    }

    pub fn passing(message: impl Into<String>) -> Self {
        Self { cause: Cause::Passing, message: message.into() }
    }

    pub fn waiting() -> Self {
        Self { cause: Cause::Waiting, message: "waiting for an input".into() }
    }

    /// Says where it happened.
    pub fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::passing(error.to_string())
    }
}

use std::{fmt::Display, io};

/// Whatever fails in this crate fails with an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Why there are no manifests, in words for the Application's owner.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub cause: Cause,
    pub message: String,
    /// What the Application's condition gives as its cause, if that is known.
    pub explanation: Option<Box<swell_api::Cause>>,
}

/// A cause says whether trying again can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The same inputs would fail the same way.
    Input,
    /// A relative path climbs out of the repository.
    Outside,
    /// Trying again may help.
    Transient,
    /// Not a failure: something that the plan needs is on its way.
    Waiting,
}

impl Error {
    pub fn input(message: impl Into<String>) -> Self {
        Self { cause: Cause::Input, message: message.into(), explanation: None }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { cause: Cause::Transient, message: message.into(), explanation: None }
    }

    pub fn waiting() -> Self {
        Self { cause: Cause::Waiting, ..Self::input("waiting for an input") }
    }

    pub fn because(self, cause: impl Into<swell_api::Cause>) -> Self {
        Self { explanation: Some(Box::new(cause.into())), ..self }
    }

    /// Says where it happened.
    pub fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<swell_pool::Panicked> for Error {
    fn from(panicked: swell_pool::Panicked) -> Self {
        Self::input(panicked.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::transient(error.to_string())
    }
}

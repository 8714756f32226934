//! A refusal, as both transports report it.

use axum::http::StatusCode;
use swell_cluster::ApiError;
use swell_pool::Panicked;
pub use tonic::Code;

/// Every step of a request may refuse it.
pub type Result<T> = std::result::Result<T, Error>;

/// An error refuses a request. Its code says whether a retry helps, and its message is masked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub code: Code,
    pub message: String,
}

/// Messages quote names from the request, which may be of any length.
const MAX_MESSAGE_LENGTH: usize = 4000;

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let mut message = message.into();
        swell_mask::text_in_place(&mut message);
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_LENGTH));
        Self { code, message }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(Code::InvalidArgument, message.to_string())
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(Code::NotFound, message)
    }

    pub fn precondition(message: impl ToString) -> Self {
        Self::new(Code::FailedPrecondition, message.to_string())
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, message)
    }

    pub fn unauthenticated(message: impl Into<String>) -> Self {
        Self::new(Code::Unauthenticated, message)
    }

    /// Says nothing of the object, so that forbidden and absent look the same.
    pub fn denied() -> Self {
        Self::new(Code::PermissionDenied, "permission denied")
    }

    /// Says first what could not be done.
    pub fn about(self, what: impl std::fmt::Display) -> Self {
        Self::new(self.code, format!("{what}: {}", self.message))
    }

    pub fn http_status(&self) -> StatusCode {
        match self.code {
            Code::InvalidArgument | Code::FailedPrecondition => StatusCode::BAD_REQUEST,
            Code::OutOfRange => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

/// A panic's message stays in the log, since it may quote anything.
impl From<Panicked> for Error {
    fn from(_: Panicked) -> Self {
        Self::new(Code::Internal, "the request failed: see the gateway's log")
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(_: tokio::task::JoinError) -> Self {
        Panicked.into()
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::new(swell_service::rpc::code_of_http(error.code()), error.message)
    }
}

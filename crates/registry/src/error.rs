use url::Url;

/// Carries the [`Error`] of a failed fetch.
pub type Result<T> = std::result::Result<T, Error>;

/// Says why a fetch failed, in words that are fit for an Application's status.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
}

/// Classifies a failure, which decides whether a retry helps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The network, the server or the disk failed. Trying again soon may help.
    Unavailable,
    /// The server wants other credentials.
    Denied,
    NotFound,
    /// The request, the settings or what was served is wrong.
    Invalid,
    TooLarge,
}

impl ErrorKind {
    pub(crate) fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

/// A URL that may be shown: without its user, password and query, where signed URLs keep their secret.
pub fn without_credentials(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// What lies behind an error of reqwest's, whose own text only repeats the URL.
pub(crate) fn causes(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer in time".into();
    }
    let error = error.without_url();
    let deepest = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
    let cause = deepest.map(ToString::to_string).unwrap_or_default();
    if cause.contains("UnknownIssuer") {
        return "its certificate is signed by an unknown authority; add that one to argocd-tls-certs-cm".into();
    }
    cause
}

impl From<swell_version::InvalidRange> for Error {
    fn from(error: swell_version::InvalidRange) -> Self {
        ErrorKind::Invalid.because(error.to_string())
    }
}

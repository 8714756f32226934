//! Why a request to an API server failed, and whether it is worth sending again.

use std::error::Error;

use kube::core::{Status, response::reason};

/// The API server passes these on as a 500, though they are about the object that was sent.
const FAULTS_OF_THE_OBJECT: [&str; 8] = [
    "failed to create typed",
    "failed to convert",
    "failed to prune fields",
    "field not declared in schema",
    "duplicate entries for key",
    "associative list",
    "cannot unmarshal",
    "denied the request",
];

/// The API server says these with a 4xx while it, or something that the object needs, is not ready.
const NOT_READY: [&str; 5] = [
    "could not find the requested resource",
    "not yet ready to handle request",
    "status unknown for quota",
    "custom resource definition is terminating",
    "because it is being terminated",
];

/// Reports a refusal, or that there was no answer. The message may quote the object that was sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub answer: Answer,
    pub message: String,
}

/// Says who answered a request that failed, and with what.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Nothing came back, so a write may or may not have landed.
    None,
    /// The API server sent a Status. `kind` is that of its details, such as `namespaces`.
    Status { code: u16, reason: String, kind: String, causes: Vec<StatusCause> },
    /// The answer was no Status. It came from a proxy, or from the API server's flow control or router.
    Plain { code: u16 },
    /// Swell did not send the request, and gives the code with which a server would have refused it.
    Local { code: u16 },
}

/// Is one of the causes in a Status, such as a field that is not valid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatusCause {
    pub reason: String,
    pub field: String,
}

impl ApiError {
    pub fn local(code: u16, message: impl ToString) -> Self {
        Self { answer: Answer::Local { code }, message: message.to_string() }
    }

    pub(crate) fn unanswered(why: &str) -> Self {
        Self { answer: Answer::None, message: format!("cannot reach the API server: {why}") }
    }

    /// Every timeout has one wording, or a status would change with whichever came first.
    pub fn timeout() -> Self {
        Self::unanswered("it does not answer")
    }

    /// Reads a response that is a failure, or is not JSON.
    pub(crate) fn of_response(code: http::StatusCode, body: &[u8]) -> Self {
        match serde_json::from_slice::<Status>(body) {
            Ok(status) if !status.message.is_empty() => Status { code: code.as_u16(), ..status }.into(),
            _ => Self {
                answer: Answer::Plain { code: code.as_u16() },
                message: format!("the API server answered {code}"),
            },
        }
    }

    /// The HTTP status, if there was an answer.
    pub fn code(&self) -> Option<u16> {
        match self.answer {
            Answer::None => None,
            Answer::Status { code, .. } | Answer::Plain { code } | Answer::Local { code } => Some(code),
        }
    }

    pub fn is_unanswered(&self) -> bool {
        self.answer == Answer::None
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// The API server passes etcd's and gRPC's refusals on as a 500 with their text.
    pub fn is_too_large(&self) -> bool {
        self.code() == Some(413) || self.server_says(&["is too large", "larger than max"])
    }

    /// Whether the cause lies with the server or the network, so that the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match &self.answer {
            Answer::None => true,
            _ if self.is_too_large() => false,
            Answer::Plain { code } => !matches!(code, 400 | 414 | 415 | 422),
            // The kind is not served yet.
            Answer::Local { code } => *code == 404,
            Answer::Status { code: 401 | 408 | 410 | 429 | 502.., .. } => true,
            Answer::Status { code: 500, .. } => {
                self.server_says(&["failed calling webhook", "conversion webhook for"])
                    || !self.server_says(&FAULTS_OF_THE_OBJECT)
            }
            Answer::Status { reason, kind, causes, .. } => {
                reason == reason::CONFLICT
                    || (reason == reason::NOT_FOUND && kind == "namespaces")
                    || causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
                    || self.server_says(&NOT_READY)
            }
        }
    }

    fn server_says(&self, phrases: &[&str]) -> bool {
        matches!(self.answer, Answer::Status { .. }) && phrases.iter().any(|phrase| self.message.contains(phrase))
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        let (kind, causes) = status.details.map(|details| (details.kind, details.causes)).unwrap_or_default();
        let causes = causes.into_iter().map(|cause| StatusCause { reason: cause.reason, field: cause.field }).collect();
        Self {
            answer: Answer::Status { code: status.code, reason: status.reason, kind, causes },
            message: status.message,
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            return (*status).into();
        }
        let error: &(dyn Error + 'static) = &error;
        let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
        let is_timeout = root.is::<tokio::time::error::Elapsed>()
            || root.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::TimedOut);
        if is_timeout { Self::timeout() } else { Self::unanswered(&root.to_string()) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn answered(code: u16, body: &str) -> ApiError {
        ApiError::of_response(code.try_into().unwrap(), body.as_bytes())
    }

    fn status(code: u16, reason: &str, message: &str, details: Value) -> ApiError {
        let status =
            json!({"kind": "Status", "status": "Failure", "reason": reason, "message": message, "details": details});
        answered(code, &status.to_string())
    }

    #[test]
    fn a_status_keeps_its_reason_and_causes() {
        let details = json!({"kind": "Service", "causes": [{"reason": "FieldValueInvalid", "field": "spec.type"}]});
        let causes = vec![StatusCause { reason: "FieldValueInvalid".into(), field: "spec.type".into() }];
        let expected = Answer::Status { code: 422, reason: "Invalid".into(), kind: "Service".into(), causes };
        assert_eq!(status(422, "Invalid", "no", details), ApiError { answer: expected, message: "no".into() });
    }

    #[test]
    fn what_the_server_or_the_network_causes_is_transient() {
        let terminating = json!({"causes": [{"reason": "NamespaceTerminating"}]});
        for error in [
            ApiError::timeout(),
            ApiError::local(404, "no such kind"),
            answered(429, "Too many requests, please try again later."),
            answered(502, "<html>Bad Gateway</html>"),
            answered(403, "<html>Blocked by the gateway</html>"),
            answered(408, ""),
            answered(200, "<html>Log in</html>"),
            status(401, "Unauthorized", "Unauthorized", Value::Null),
            status(429, "TooManyRequests", "storage is (re)initializing", Value::Null),
            status(500, "", "rpc error: code = Unavailable desc = connection refused", Value::Null),
            status(500, "", "etcdserver: mvcc: database space exceeded", Value::Null),
            status(500, "InternalError", "failed calling webhook \"a\": cannot unmarshal", Value::Null),
            status(503, "ServiceUnavailable", "apiserver is shutting down", Value::Null),
            status(504, "Timeout", "Timeout: request did not complete", Value::Null),
            status(409, "Conflict", "the object has been modified", Value::Null),
            status(404, "NotFound", "namespaces \"a\" not found", json!({"kind": "namespaces"})),
            status(403, "Forbidden", "no", terminating),
            status(403, "Forbidden", "pods \"a\" is forbidden: not yet ready to handle request", Value::Null),
        ] {
            assert!(error.is_transient(), "{error:?}");
        }
    }

    #[test]
    fn what_the_object_or_a_policy_causes_is_not() {
        for error in [
            ApiError::local(400, "dial tcp"),
            answered(413, "<html>Too large</html>"),
            status(422, "Invalid", "Service \"a\" is invalid: spec.type: Unsupported value: \"dial tcp\"", Value::Null),
            status(500, "", "failed to create typed patch object: .spec.a: field not declared in schema", Value::Null),
            status(500, "", "etcdserver: request is too large", Value::Null),
            status(500, "", "admission webhook \"a\" denied the request", Value::Null),
            status(403, "Forbidden", "User \"a\" cannot patch resource \"secrets\"", Value::Null),
            status(409, "AlreadyExists", "jobs \"a\" already exists", Value::Null),
        ] {
            assert!(!error.is_transient(), "{error:?}");
        }
    }
}

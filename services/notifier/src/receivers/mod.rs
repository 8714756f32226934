//! The kinds of `service.*`. Each makes a [`Message`] from rendered fields, with no I/O, and later sends it.

mod email;
mod github;
mod http;
mod slack;
mod teams;
mod webhook;

use std::{fmt, time::Duration};

pub use http::Clients;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use slack::Threads;
use swell_cluster::Data;

use crate::fields::Fields;

/// The timeout of one attempt at a delivery.
pub const TIMEOUT: Duration = Duration::from_secs(20);

/// Holds the settings of one `service.*` key.
pub enum Receiver {
    Webhook(webhook::Webhook),
    Slack(slack::Slack),
    Teams(teams::Teams),
    Email(email::Email),
    GitHub(github::GitHub),
}

/// Holds what is sent. It names no address and no credential, so a corrected service setting also applies to queued
/// messages.
#[derive(Clone, Serialize, Deserialize)]
pub enum Message {
    Webhook(webhook::Call),
    Slack(slack::Post),
    Teams(Value),
    Email(email::Mail),
    GitHub(github::Status),
}

/// Names a service, and a recipient within it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    pub service: String,
    pub recipient: String,
    /// The namespace whose settings have the service, or empty for the hub's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tenant: String,
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.service, if self.recipient.is_empty() { "" } else { ":" }, self.recipient)
    }
}

/// Holds a composed message until it is delivered. It is stored in an annotation, so its fields keep their names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Notification {
    pub id: u64,
    pub trigger: String,
    pub to: Destination,
    /// In seconds since 1970.
    pub written: i64,
    pub message: Message,
}

/// Says why one attempt at a delivery failed, and whether a retry helps.
pub struct DeliveryError {
    pub reason: String,
    /// The receiver will never take this message.
    pub is_permanent: bool,
    /// The delay that the receiver has asked for.
    pub retry_after: Duration,
}

impl DeliveryError {
    pub fn transient(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_permanent: false, retry_after: Duration::ZERO }
    }

    pub fn permanent(reason: impl ToString) -> Self {
        Self { is_permanent: true, ..Self::transient(reason) }
    }
}

/// Holds the kind of a `service.*` key that Swell does not have.
#[derive(Debug, thiserror::Error)]
#[error("{0} is not supported: use webhook, slack, teams, teams-workflows, email or github")]
pub struct UnsupportedService(String);

/// Says why a template's rendered fields make no message.
#[derive(Debug, thiserror::Error)]
pub enum DraftError {
    #[error("{field} is not a list in JSON: {error}")]
    NotAList { field: String, error: serde_json::Error },
    #[error("{field} is not JSON: {error}")]
    NotJson { field: &'static str, error: serde_json::Error },
    #[error("github.status.state is empty: of what GitHub takes, only statuses are sent")]
    NoState,
    #[error("{revision:?} in {repository:?} is no commit: check repoURLPath and revisionPath")]
    NoCommit { repository: String, revision: String },
    #[error("path must not lead out of the service's URL with \"..\"")]
    PathEscapes,
}

/// Holds the rendered fields that a message is made from.
pub struct Draft<'a> {
    pub fields: Data,
    /// The diagnosis to append, or nothing.
    pub diagnosis: &'a str,
    pub app: &'a Value,
}

impl Draft<'_> {
    fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    fn field_or<'a>(&'a self, name: &str, otherwise: &'a str) -> &'a str {
        Some(self.field(name)).filter(|text| !text.is_empty()).unwrap_or(otherwise)
    }

    fn list(&self, name: &str) -> Result<Vec<Value>, DraftError> {
        let text = Some(self.field(name).trim()).filter(|text| !text.is_empty()).unwrap_or("[]");
        serde_json::from_str(text).map_err(|error| DraftError::NotAList { field: name.into(), error })
    }
}

fn with_paragraph(text: &str, paragraph: &str) -> String {
    if paragraph.is_empty() { text.into() } else { format!("{}\n\n{paragraph}", text.trim_end()).trim_start().into() }
}

fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Receiver {
    pub fn read<'a>(kind: &str, fields: impl FnOnce() -> Fields<'a>) -> Result<Self, UnsupportedService> {
        Ok(match kind {
            "webhook" => Self::Webhook(webhook::Webhook::read(fields())),
            "slack" => Self::Slack(slack::Slack::read(fields())),
            "teams" | "teams-workflows" => Self::Teams(teams::Teams::read(fields(), kind != "teams")),
            "email" => Self::Email(email::Email::read(fields())),
            "github" => Self::GitHub(github::GitHub::read(fields())),
            _ => return Err(UnsupportedService(kind.into())),
        })
    }

    /// Names the section of a template that this receiver reads.
    pub fn section(&self, service: &str) -> String {
        match self {
            Self::Webhook(_) => format!("webhook.{service}"),
            Self::Slack(_) => "slack".into(),
            Self::Teams(teams) if teams.is_workflow => "teams-workflows".into(),
            Self::Teams(_) => "teams".into(),
            Self::Email(_) => "email".into(),
            Self::GitHub(_) => "github".into(),
        }
    }

    /// How many requests one recipient gets at once. A Slack thread needs the answer to its first message.
    pub fn at_once(&self) -> usize {
        if matches!(self, Self::Slack(_)) { 1 } else { 4 }
    }

    pub fn compose(&self, draft: &Draft<'_>) -> Result<Message, DraftError> {
        Ok(match self {
            Self::Webhook(_) => Message::Webhook(webhook::compose(draft)?),
            Self::Slack(slack) => Message::Slack(slack.compose(draft)?),
            Self::Teams(teams) => Message::Teams(teams.compose(draft)?),
            Self::Email(email) => Message::Email(email.compose(draft)),
            Self::GitHub(_) => Message::GitHub(github::compose(draft)?),
        })
    }

    pub async fn send(
        &self,
        notification: &Notification,
        clients: &Clients,
        threads: &Threads,
    ) -> Result<(), DeliveryError> {
        let recipient = &notification.to.recipient;
        match (self, &notification.message) {
            (Self::Webhook(webhook), Message::Webhook(call)) => webhook.send(call, clients).await,
            (Self::Slack(slack), Message::Slack(post)) => slack.send(post, &notification.to, clients, threads).await,
            (Self::Teams(teams), Message::Teams(card)) => teams.send(card, recipient, clients).await,
            (Self::Email(email), Message::Email(mail)) => email.send(mail, recipient, notification.id).await,
            (Self::GitHub(github), Message::GitHub(status)) => github.send(status, clients).await,
            _ => Err(DeliveryError::permanent("the service is now of another kind")),
        }
    }
}

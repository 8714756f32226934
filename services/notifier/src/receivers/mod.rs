//! The kinds of `service.*`. Each makes a [`Message`] from rendered fields, with no I/O, and later sends it.

mod email;
mod github;
mod http;
mod slack;
mod teams;
mod webhook;

use std::time::Duration;

pub use http::Clients;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use slack::Threads;
use swell_cluster::Data;

use crate::fields::Fields;

/// For one try.
pub const TIMEOUT: Duration = Duration::from_secs(20);

pub enum Receiver {
    Webhook(webhook::Webhook),
    Slack(slack::Slack),
    Teams(teams::Teams),
    Email(email::Email),
    GitHub(github::GitHub),
}

/// It names no address and no credential, so that mending a service's settings mends what waits for it.
#[derive(Clone, Serialize, Deserialize)]
pub enum Message {
    Webhook(webhook::Call),
    Slack(slack::Post),
    Teams(Value),
    Email(email::Mail),
    GitHub(github::Status),
}

pub struct Failure {
    pub reason: String,
    /// The receiver will never take this message.
    pub is_final: bool,
    /// How long it has asked to be left alone.
    pub pause: Duration,
}

impl Failure {
    pub fn passing(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_final: false, pause: Duration::ZERO }
    }

    pub fn last(reason: impl ToString) -> Self {
        Self { is_final: true, ..Self::passing(reason) }
    }
}

/// What a message is made from.
pub struct Draft<'a> {
    pub fields: Data,
    /// To be appended, or empty.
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

    fn list(&self, name: &str) -> Result<Vec<Value>, String> {
        let text = Some(self.field(name).trim()).filter(|text| !text.is_empty()).unwrap_or("[]");
        serde_json::from_str(text).map_err(|error| format!("{name} is not a list in JSON: {error}"))
    }
}

fn with_paragraph(text: &str, paragraph: &str) -> String {
    if paragraph.is_empty() { text.into() } else { format!("{}\n\n{paragraph}", text.trim_end()).trim_start().into() }
}

fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Receiver {
    pub fn read<'a>(kind: &str, fields: impl FnOnce() -> Fields<'a>) -> Result<Self, String> {
        Ok(match kind {
            "webhook" => Self::Webhook(webhook::Webhook::read(fields())),
            "slack" => Self::Slack(slack::Slack::read(fields())),
            "teams" | "teams-workflows" => Self::Teams(teams::Teams::read(fields(), kind != "teams")),
            "email" => Self::Email(email::Email::read(fields())),
            "github" => Self::GitHub(github::GitHub::read(fields())),
            _ => {
                return Err(format!(
                    "{kind} is not supported: use webhook, slack, teams, teams-workflows, email or github"
                ));
            }
        })
    }

    /// The part of a template that is meant for it.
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

    pub fn compose(&self, draft: &Draft<'_>) -> Result<Message, String> {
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
        letter: &crate::ledger::Letter,
        clients: &Clients,
        threads: &Threads,
    ) -> Result<(), Failure> {
        let recipient = &letter.to.recipient;
        match (self, &letter.message) {
            (Self::Webhook(webhook), Message::Webhook(call)) => webhook.send(call, clients).await,
            (Self::Slack(slack), Message::Slack(post)) => slack.send(post, &letter.to, clients, threads).await,
            (Self::Teams(teams), Message::Teams(card)) => teams.send(card, recipient, clients).await,
            (Self::Email(email), Message::Email(mail)) => email.send(mail, recipient, letter.id).await,
            (Self::GitHub(github), Message::GitHub(status)) => github.send(status, clients).await,
            _ => Err(Failure::last("the service is now of another kind")),
        }
    }
}

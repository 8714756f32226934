//! Says what is wrong where its owner looks: in the log, and as an Event on the object.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use swell_cluster::{Client, Resource};
use swell_manifest::Object;
use tokio::sync::mpsc;

use crate::{WRITES, config::Config};

/// Events are written one at a time, and dropped beyond this backlog.
const BACKLOG: usize = 500;
const MAX_MESSAGE_LENGTH: usize = 600;

/// Reports problems about one object, in the log and as Events.
#[derive(Clone)]
pub struct Warnings {
    events: mpsc::Sender<Value>,
    subject: Value,
    /// The problems that have been reported and still stand.
    reported: BTreeSet<String>,
}

impl Warnings {
    pub fn start(client: Client, subject: Value) -> Self {
        let (events, mut queued) = mpsc::channel::<Value>(BACKLOG);
        tokio::spawn(async move {
            while let Some(event) = queued.recv().await {
                if let Err(error) = client.create(&Resource::events(), &event, WRITES).await {
                    tracing::debug!(%error, "cannot record an event");
                }
            }
        });
        Self { events, subject, reported: BTreeSet::new() }
    }

    pub fn about(&self, object: &Value) -> Self {
        let subject = json!({
            "apiVersion": object.api_version(),
            "kind": object.kind(),
            "namespace": object.namespace(),
            "name": object.name(),
            "uid": object.uid(),
        });
        Self { events: self.events.clone(), subject, reported: BTreeSet::new() }
    }

    /// Replaces the set of current problems, and reports the new ones.
    pub fn set(&mut self, problems: impl IntoIterator<Item = String>, config: &Config) {
        let problems = BTreeSet::from_iter(problems);
        problems.difference(&self.reported).for_each(|problem| self.report("NotificationSettings", problem, config));
        self.reported = problems;
    }

    pub fn report(&self, reason: &str, message: &str, config: &Config) {
        let message = format!("{:.MAX_MESSAGE_LENGTH$}", config.redact(message));
        let (name, now) = (self.subject.str_at("/name"), jiff::Timestamp::now());
        tracing::warn!(service = "notifier", object = name, "{message}");
        let time = swell_api::Time::from(now);
        let _ = self.events.try_send(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": self.subject["namespace"], "name": format!("{name:.200}.{:x}", now.as_nanosecond())},
            "involvedObject": self.subject,
            "source": {"component": "swell-notifier"},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        }));
    }
}

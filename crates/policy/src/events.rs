//! Which Kubernetes Events are recorded about Argo CD's objects, and what they look like.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::Time;
use swell_manifest::Object;

use crate::{glob_matches, project_or_default, settings::Settings};

const MAX_MESSAGE_LENGTH: usize = 1000;

type Labels = BTreeMap<String, String>;

/// An Event's `reason`. All but the last are Argo CD's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    ResourceCreated,
    ResourceUpdated,
    ResourceDeleted,
    ResourceActionRan,
    OperationStarted,
    OperationCompleted,
    StatusRefreshed,
    StatusNotWritten,
}

impl Reason {
    pub fn name(self) -> String {
        format!("{self:?}")
    }
}

/// Says which service records an Event. Each has a setting of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Controller,
    Server,
}

impl Source {
    /// Exporters and alerts select Events by Argo CD's names.
    fn component(self) -> &'static str {
        match self {
            Self::Controller => "argocd-application-controller",
            Self::Server => "argocd-server",
        }
    }

    fn setting(self) -> &'static str {
        match self {
            Self::Controller => "controller.events",
            Self::Server => "server.events",
        }
    }
}

/// Describes what happened to an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub reason: Reason,
    pub is_warning: bool,
    pub message: String,
    /// Who asked for it. Empty for what Swell did by itself.
    pub user: String,
}

impl Event {
    pub fn normal(reason: Reason, message: String) -> Self {
        Self { reason, is_warning: false, message, user: String::new() }
    }

    pub fn warning(reason: Reason, message: String) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }
}

/// Holds one service's settings for Events.
#[derive(Clone, Debug, Default)]
pub struct EventSettings {
    source: Source,
    /// Empty for all.
    reasons: Vec<String>,
    included_labels: Vec<String>,
    excluded_labels: Vec<String>,
    /// The labels that each project passes on to its Applications' Events.
    project_labels: BTreeMap<String, Labels>,
}

impl EventSettings {
    /// `projects` gives the names and labels of the projects whose Applications will get Events.
    pub fn new<'a>(
        settings: &Settings,
        source: Source,
        projects: impl IntoIterator<Item = (&'a str, &'a Labels)>,
    ) -> Self {
        let list = |text: &str| -> Vec<String> {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
        };
        let mut this = Self {
            source,
            reasons: list(settings.parameter(source.setting())),
            included_labels: list(settings.value("resource.includeEventLabelKeys")),
            excluded_labels: list(settings.value("resource.excludeEventLabelKeys")),
            project_labels: BTreeMap::new(),
        };
        for (name, labels) in projects {
            let mut labels = labels.clone();
            labels.retain(|key, _| this.is_copied(key));
            if !labels.is_empty() {
                this.project_labels.insert(name.to_owned(), labels);
            }
        }
        this
    }

    /// The first `all` or `none` in the list decides, whatever else it names.
    pub fn records(&self, reason: Reason) -> bool {
        match self.reasons.iter().find(|listed| matches!(listed.as_str(), "all" | "none")) {
            Some(word) => word == "all",
            None => self.reasons.is_empty() || self.reasons.contains(&reason.name()),
        }
    }

    fn is_copied(&self, label: &str) -> bool {
        let is_among = |patterns: &[String]| patterns.iter().any(|pattern| glob_matches(pattern, label));
        is_among(&self.included_labels) && !is_among(&self.excluded_labels)
    }

    /// An Application's own labels win over its project's.
    fn labels_of(&self, app: &Value) -> Labels {
        let project = project_or_default(app.str_at("/spec/project"));
        let mut labels = self.project_labels.get(project).cloned().unwrap_or_default();
        let own = app["metadata"]["labels"].as_object().into_iter().flatten().filter(|(key, _)| self.is_copied(key));
        labels.extend(own.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))));
        labels
    }

    /// The Kubernetes object for an Event about `subject`, which is an Application, a project or a set.
    pub fn object(&self, subject: &Value, event: &Event, now: Timestamp) -> Value {
        let (namespace, name) = (subject.namespace(), subject.name());
        let (mut labels, mut annotations) = (Labels::new(), BTreeMap::new());
        if subject.kind() == "Application" {
            labels = self.labels_of(subject);
            annotations.insert("dest-server", subject.str_at("/spec/destination/server"));
            annotations.insert("dest-namespace", subject.str_at("/spec/destination/namespace"));
        }
        if !event.user.is_empty() {
            annotations.insert("user", event.user.as_str());
        }
        // A name that is cut must not end in a dot or a dash.
        let start = format!("{name:.200}");
        let own_name = format!("{}.{:x}", start.trim_end_matches(['.', '-']), now.as_nanosecond());
        let time = Time::from(now);
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": namespace, "name": own_name, "labels": labels, "annotations": annotations},
            "involvedObject": {
                "apiVersion": "argoproj.io/v1alpha1",
                "kind": subject.kind(),
                "namespace": namespace,
                "name": name,
                "uid": subject.uid(),
                "resourceVersion": subject.resource_version(),
            },
            "source": {"component": self.source.component()},
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason.name(),
            "message": format!("{:.MAX_MESSAGE_LENGTH$}", event.message),
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data(entries: &[(&str, &str)]) -> Labels {
        entries.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    #[test]
    fn each_service_records_the_reasons_of_its_own_setting() {
        for (listed, expected) in [
            ("", true),
            ("all", true),
            ("none", false),
            ("ResourceDeleted, ResourceCreated", true),
            ("ResourceDeleted", false),
            ("ResourceCreated,none,all", false),
        ] {
            let settings = Settings::new(&data(&[]), &data(&[("server.events", listed)]), Default::default());
            let records = |source| EventSettings::new(&settings, source, []).records(Reason::ResourceCreated);
            assert_eq!((records(Source::Server), records(Source::Controller)), (expected, true), "{listed}");
        }
    }

    #[test]
    fn an_event_has_the_chosen_labels_of_its_application_and_project() {
        let config =
            data(&[("resource.includeEventLabelKeys", "team, env*"), ("resource.excludeEventLabelKeys", "envoy")]);
        let settings = Settings::new(&config, &data(&[]), Default::default());
        let project = data(&[("team", "platform"), ("environment", "prod"), ("cost", "1")]);
        let events = EventSettings::new(&settings, Source::Server, [("default", &project)]);
        let metadata = json!({"name": "web", "labels": {"team": "shop", "envoy": "on", "tier": "1"}});
        let app = json!({"kind": "Application", "metadata": metadata, "spec": {"destination": {"namespace": "shop"}}});
        let event = Event { user: "ada".into(), ..Event::normal(Reason::ResourceCreated, "made".into()) };
        let object = events.object(&app, &event, Timestamp::UNIX_EPOCH);
        assert_eq!(object["metadata"]["labels"], json!({"team": "shop", "environment": "prod"}));
        let annotations = json!({"dest-server": "", "dest-namespace": "shop", "user": "ada"});
        assert_eq!(object["metadata"]["annotations"], annotations);

        let project = json!({"kind": "AppProject", "metadata": metadata});
        assert_eq!(events.object(&project, &event, Timestamp::UNIX_EPOCH)["metadata"]["labels"], json!({}));
    }
}

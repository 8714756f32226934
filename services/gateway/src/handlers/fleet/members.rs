//! The fleet's rows: Applications, and Flux's objects in the same terms.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use swell_cluster::{Data, IN_CLUSTER_SERVER};
use swell_diagnosis::{
    State,
    flux::{self, Neighbours},
};
use swell_manifest::{Object, ObjectKey};

use crate::{
    cache::{Entry, labels_of},
    call::Call,
    handlers::flux::{Visible, origin_of, project_of},
    row::Row,
};

/// An Application or a Flux object that the caller may get.
pub struct Member<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub project: Cow<'a, str>,
    pub labels: Cow<'a, Data>,
    pub row: Cow<'a, Row>,
    /// The name of its cluster, however its destination gives it.
    pub cluster: Cow<'a, str>,
    origin: Origin<'a>,
}

enum Origin<'a> {
    Application(&'a Entry),
    /// The object, and the Application through which Swell runs it.
    Flux(&'a Value, Option<&'a Entry>),
}

/// These are worked out only for a row that is shown.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RowDetails {
    app_namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    synced_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted_at: Option<String>,
    syncing: bool,
    /// The Application through which Swell runs a Flux object.
    #[serde(skip_serializing_if = "Option::is_none")]
    application: Option<String>,
}

/// Returns them in order of name. A Flux object stands for its Application too.
pub fn members<'a>(hub: &'a Visible<'a>, entries: &'a [Arc<Entry>]) -> Vec<Member<'a>> {
    let (mut members, mut compiled, mut names) = (Vec::new(), HashMap::new(), HashMap::new());
    for entry in entries {
        let origin = origin_of(hub.call, entry).filter(|key| hub.find(key).found().is_some());
        if let Some(key) = origin.filter(|key| !compiled.contains_key(key)) {
            compiled.insert(key, &**entry);
            continue;
        }
        let Row { server, cluster_name, .. } = &entry.row;
        let cluster = *names.entry((server, cluster_name)).or_insert_with(|| name_of(hub.call, server, cluster_name));
        members.push(Member {
            kind: "Application",
            name: &entry.name,
            project: entry.project.as_str().into(),
            labels: Cow::Borrowed(&entry.labels),
            row: if entry.row.ages() { Cow::Owned(Row::of(&entry.object())) } else { Cow::Borrowed(&entry.row) },
            cluster: cluster.into(),
            origin: Origin::Application(entry),
        });
    }
    let applications = members.len();
    members.extend(hub.all().map(|object| Member::of_flux(hub, object, compiled.get(&ObjectKey::of(object)).copied())));
    if members.len() > applications {
        members.sort_by_key(|member| member.name);
    }
    members
}

fn name_of<'a>(call: &'a Call, server: &'a str, cluster_name: &'a str) -> &'a str {
    match call.world.clusters.resolve(server, cluster_name) {
        Ok(cluster) if cluster.name.is_empty() => &cluster.server,
        Ok(cluster) => &cluster.name,
        Err(_) if server.is_empty() => cluster_name,
        Err(_) => server,
    }
}

impl<'a> Member<'a> {
    fn of_flux(hub: &'a Visible<'a>, object: &'a Value, application: Option<&'a Entry>) -> Self {
        let mut row = Row::of_flux(object, hub);
        // Without `wait`, Flux's status says Ready whatever becomes of the Pods.
        if let Some(app) = application.filter(|app| (row.state, app.row.state) == (State::Synced, State::Degraded)) {
            row.state = app.row.state;
            row.health = app.row.health.clone();
            row.causes = app.row.causes.clone();
        }
        let access = &object["spec"]["kubeConfig"];
        let cluster = match access["secretRef"]["name"].as_str().or(access["configMapRef"]["name"].as_str()) {
            Some(name) => format!("{}/{name}", object.namespace()).into(),
            None => name_of(hub.call, IN_CLUSTER_SERVER, "").into(),
        };
        Self {
            kind: object.kind(),
            name: object.name(),
            project: project_of(object.namespace()).into(),
            labels: Cow::Owned(labels_of(object)),
            row: Cow::Owned(row),
            cluster,
            origin: Origin::Flux(object, application),
        }
    }

    pub fn details(&self) -> RowDetails {
        let text = |value: &Value| value.as_str().map(String::from);
        match self.origin {
            Origin::Application(entry) => {
                let app = entry.object();
                let (sync, operation) = (&app["status"]["sync"], &app["status"]["operationState"]);
                RowDetails {
                    app_namespace: entry.namespace.clone(),
                    revision: text(&sync["revision"]).or(text(&sync["revisions"][0])),
                    syncing: operation["phase"] == "Running" && operation["finishedAt"].is_null(),
                    synced_at: app.list_at("/status/history").last().and_then(|entry| text(&entry["deployedAt"])),
                    deleted_at: text(&app["metadata"]["deletionTimestamp"]),
                    application: None,
                }
            }
            Origin::Flux(object, application) => {
                let ready = flux::condition(object, "Ready");
                let times = [
                    "/status/artifact/lastUpdateTime",
                    "/status/history/0/lastDeployed",
                    "/status/history/0/lastReconciled",
                ];
                let became_ready = (ready["status"] == "True").then_some(&ready["lastTransitionTime"]);
                RowDetails {
                    app_namespace: object.namespace().into(),
                    revision: flux::revision_of(object).map(String::from),
                    syncing: ready["status"] == "Unknown" && self.row.state == State::Progressing,
                    synced_at: times.into_iter().find_map(|at| object.pointer(at)).or(became_ready).and_then(text),
                    deleted_at: text(&object["metadata"]["deletionTimestamp"]),
                    application: application.map(|app| format!("{}/{}", app.namespace, app.name)),
                }
            }
        }
    }
}

//! What is exposed about each Application, under Argo CD's names.

use std::collections::BTreeMap;

use swell_api::{OperationPhase, OperationState};
use swell_control::{Application, World};
use swell_policy::{normalize_url, project_or_default};
use swell_telemetry::metrics::{Queue, Row, Table, Waiting, without_login};

/// Of its rows, the lowest is shown.
pub static WRITABLE: Table =
    Table::new("swell_status_writable", "0 while the hub keeps refusing the status of any Application, else 1.", &[]);
static UNWRITTEN: Queue = Queue::new("app_status");
static INFO: Table = Table::new(
    "argocd_app_info",
    "An Application, with its state in the labels.",
    &[
        "namespace",
        "name",
        "project",
        "autosync_enabled",
        "repo",
        "dest_server",
        "dest_namespace",
        "sync_status",
        "health_status",
        "operation",
    ],
);
static CONDITIONS: Table = Table::new(
    "argocd_app_condition",
    "An Application's conditions of one type.",
    &["namespace", "name", "project", "condition"],
);
static SYNCS: Table = Table::new(
    "argocd_app_sync_total",
    "Operations that have ended.",
    &["namespace", "name", "project", "dest_server", "phase", "dry_run"],
);
static SYNC_SECONDS: Table = Table::new(
    "argocd_app_sync_duration_seconds_total",
    "The time taken by operations that have ended.",
    &["namespace", "name", "project", "dest_server"],
);
static CONNECTED: Table = Table::new(
    "argocd_cluster_connection_status",
    "0 while an Application's cluster cannot be reached or has no shard, else 1.",
    &["server"],
);

/// Holds an Application's series, which go when it does.
#[derive(Default)]
pub struct Series {
    state: Vec<Row>,
    /// The project and the server that the counters are labelled with.
    counted_under: (String, String),
    syncs: Vec<((OperationPhase, bool), Row)>,
    sync_seconds: Option<Row>,
    queued: Option<Waiting>,
    refused: Option<Row>,
}

fn project_and_server<'a>(app: &'a Application, world: &World) -> (&'a str, String) {
    let Ok(spec) = &app.spec else { return ("", String::new()) };
    (project_or_default(&spec.project), world.cluster_of(spec).map(|cluster| cluster.server).unwrap_or_default())
}

impl Series {
    pub fn set_queued(&mut self, is_queued: bool) {
        if is_queued != self.queued.is_some() {
            self.queued = is_queued.then(|| UNWRITTEN.enter());
        }
    }

    pub fn set_refused(&mut self, is_refused: bool) {
        self.refused = is_refused.then(|| WRITABLE.row(&[], 0.0));
    }

    pub fn show(&mut self, app: &Application, world: &World) {
        let (spec, status) = (app.spec.as_ref().ok(), &app.status);
        let (project, server) = project_and_server(app, world);
        let server = server.as_str();
        let repository = spec.and_then(|spec| spec.all_sources().first()).map_or("", |source| &source.repo_url);
        let is_syncing = app.operation.is_some() || status.operation_state.as_ref().is_some_and(|s| !s.is_finished());
        let labels = [
            app.namespace.as_str(),
            &app.name,
            project,
            &spec.is_some_and(|spec| spec.automated().is_some()).to_string(),
            &normalize_url(&without_login(repository)),
            server,
            spec.map_or("", |spec| &spec.destination.namespace),
            &format!("{:?}", status.sync.status),
            if status.health.status.is_empty() { "Unknown" } else { &status.health.status },
            match (app.is_deleted(), is_syncing) {
                (true, _) => "delete",
                (false, true) => "sync",
                (false, false) => "",
            },
        ];
        let mut conditions = BTreeMap::<&str, f64>::new();
        status.conditions.iter().for_each(|condition| *conditions.entry(&condition.r#type).or_default() += 1.0);
        let conditions = conditions
            .into_iter()
            .map(|(kind, count)| CONDITIONS.row(&[&app.namespace, &app.name, project, kind], count));

        let is_cut_off = status.conditions.iter().any(|condition| condition.cause.reason.is_cluster_outage());
        let connected = (!server.is_empty()).then(|| CONNECTED.row(&[server], f64::from(!is_cut_off)));
        self.state = conditions.chain(connected).chain([INFO.row(&labels, 1.0)]).collect();
    }

    /// Counts the operation that has ended between the two, if one has.
    pub fn count_sync(&mut self, before: &Application, after: &Application, world: &World) {
        fn ended(app: &Application) -> Option<&OperationState> {
            app.status.operation_state.as_ref().filter(|state| state.is_finished())
        }
        let Some(state) = ended(after).filter(|state| ended(before).map(OperationState::id) != Some(state.id())) else {
            return;
        };
        let (project, server) = project_and_server(after, world);
        let server = server.as_str();
        if self.counted_under != (project.to_owned(), server.to_owned()) {
            self.counted_under = (project.into(), server.into());
            self.syncs = Vec::new();
            self.sync_seconds = None;
        }
        let (namespace, name) = (after.namespace.as_str(), after.name.as_str());
        let outcome = (state.phase, state.operation.sync.as_ref().is_some_and(|sync| sync.dry_run));
        match self.syncs.iter().find(|(known, _)| *known == outcome) {
            Some((_, row)) => row.add(1.0),
            None => {
                let (phase, dry_run) = (format!("{:?}", outcome.0), outcome.1.to_string());
                self.syncs.push((outcome, SYNCS.row(&[namespace, name, project, server, &phase, &dry_run], 1.0)));
            }
        }
        let seconds =
            state.finished_at.map_or(0, |end| end.timestamp().as_second() - state.started_at.timestamp().as_second());
        let row = self.sync_seconds.get_or_insert_with(|| SYNC_SECONDS.row(&[namespace, name, project, server], 0.0));
        row.add(seconds.max(0) as f64);
    }
}

//! An Application as the controller keeps it.

use std::collections::BTreeMap;

use serde_json::Value;
use swell_api::{ApplicationSpec, ApplicationStatus, Condition, Operation, Time, handover, names, switching};
use swell_manifest::{Digest, Object};

use crate::{
    controller::Mode,
    invalid::SpecError,
    limits::{self, json_size},
    runner::Runner,
    world::World,
};

/// Holds what the controller needs of an Application object.
#[derive(Clone, Debug, PartialEq)]
pub struct Application {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub version: String,
    pub created: Time,
    /// The set or the Helm release that made it.
    pub creator: Option<String>,
    /// The kind and name of an owner whose reference was copied, as from a backup.
    pub copied_owner: Option<String>,
    /// See [`handover::is_unconfirmed_copy`].
    pub is_unconfirmed_copy: bool,
    /// As read, it follows from the annotations alone. [`Self::assign_runner`] adds the cluster and the settings.
    pub runner: Runner,
    /// Only Argo CD's and Swell's.
    pub annotations: BTreeMap<String, String>,
    /// The annotation that holds the causes of `status.conditions`.
    pub condition_reasons: Option<String>,
    /// Whether it has annotations besides those two kinds.
    pub has_other_annotations: bool,
    pub finalizers: Vec<String>,
    /// Empty unless it is being deleted.
    pub deleted_at: String,
    pub spec: Result<ApplicationSpec, SpecError>,
    pub unknown_fields: Vec<String>,
    pub operation: Option<Result<Operation, SpecError>>,
    pub status: ApplicationStatus,
    /// Names the refresh that the annotation asks for; empty if none.
    pub refresh: String,
    /// In bytes of JSON, as the object was last read.
    pub size_without_status: usize,
    /// The size up to which the whole object may grow.
    pub size_limit: usize,
}

impl Application {
    /// `previous` is the same Application as it was last seen.
    pub fn read(object: &Value, previous: Option<&Self>) -> Self {
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        let is_kept = |name: &str| name.starts_with("argocd.argoproj.io/") || name.starts_with("swell.cd/");
        let spec = swell_api::read::<ApplicationSpec>("spec", &object["spec"]).map_err(unreadable);
        let metadata_size = json_size(&object["metadata"]);
        let fitting =
            |(spec, _): (ApplicationSpec, Vec<String>)| limits::check_spec(&spec, metadata_size).map(|()| spec);
        let mut application = Self {
            name: object.name().into(),
            namespace: object.namespace().into(),
            uid: object.uid().into(),
            version: object.resource_version().into(),
            created: object.str_at("/metadata/creationTimestamp").parse::<jiff::Timestamp>().unwrap_or_default().into(),
            creator: creator(object),
            runner: Runner::Swell,
            is_unconfirmed_copy: handover::is_unconfirmed_copy(object),
            copied_owner: handover::copied_owner(object)
                .map(|owner| format!("{} {}", owner.kind(), owner.str_at("/name"))),
            condition_reasons: object.annotation(names::CONDITION_REASONS).map(String::from),
            has_other_annotations: annotations
                .clone()
                .any(|(name, _)| !is_kept(name) && name != names::CONDITION_REASONS),
            annotations: annotations
                .filter(|(name, _)| is_kept(name))
                .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
                .collect(),
            finalizers: object
                .list_at("/metadata/finalizers")
                .iter()
                .filter_map(|name| name.as_str().map(String::from))
                .collect(),
            deleted_at: object.str_at("/metadata/deletionTimestamp").into(),
            unknown_fields: spec.as_ref().map(|(_, unknown)| unknown.clone()).unwrap_or_default(),
            spec: spec.and_then(fitting),
            operation: object["operation"]
                .is_object()
                .then(|| Ok(swell_api::read("operation", &object["operation"]).map_err(unreadable)?.0)),
            status: read_status(&object["status"]),
            refresh: String::new(),
            size_without_status: metadata_size + json_size(&object["spec"]) + json_size(&object["operation"]),
            size_limit: previous.map_or(limits::MAX_OBJECT_BYTES, |previous| previous.size_limit),
        };
        application.runner = Runner::of(&application.annotations, &switching::Mark::Unmarked, false);
        Condition::restore_causes(&mut application.status.conditions, application.condition_reasons.as_deref());
        // A suspension holds whatever a parent, a set or another tool writes into the spec.
        if application.annotations.contains_key(names::SUSPENDED)
            && let Ok(ApplicationSpec { sync_policy: Some(policy), .. }) = &mut application.spec
            && let Some(automated) = &mut policy.automated
        {
            automated.enabled = Some(false);
        }
        if application.annotations.contains_key(names::REFRESH) {
            let unchanged = previous.filter(|previous| previous.refresh_request() == application.refresh_request());
            let fresh = || format!("{:016x}", Digest::of_parts([&application.uid, &application.version]).short());
            application.refresh = unchanged.map_or_else(fresh, |previous| previous.refresh.clone());
        }
        application
    }

    /// Lists that were parsed or pushed to have up to four times the room that they need.
    pub fn shrink(&mut self) {
        let status = &mut self.status;
        status.resources.shrink_to_fit();
        status.history.shrink_to_fit();
        if let Some(result) = status.operation_state.as_mut().and_then(|state| state.sync_result.as_mut()) {
            result.resources.shrink_to_fit();
        }
    }

    fn refresh_request(&self) -> [Option<&String>; 2] {
        [names::REFRESH, names::REFRESH_TIMESTAMP].map(|name| self.annotations.get(name))
    }

    /// Its name in tracking ids.
    pub fn instance_name(&self, world: &World) -> String {
        world.instance_name(&self.namespace, &self.name)
    }

    /// The name of its cluster, if that is paused.
    pub fn paused_cluster(&self, world: &World) -> Option<String> {
        let cluster = world.cluster_of(self.spec.as_ref().ok()?).ok().filter(|cluster| cluster.is_paused)?;
        Some(if cluster.name.is_empty() { cluster.id } else { cluster.name })
    }

    pub fn is_deleted(&self) -> bool {
        !self.deleted_at.is_empty()
    }

    /// Another controller is in charge of it.
    pub fn is_skipped(&self) -> bool {
        matches!(self.runner, Runner::ArgoCd | Runner::Skipped)
    }

    /// Argo CD is shut out of it, in favour of Swell.
    pub fn is_moved(&self) -> bool {
        matches!(self.runner, Runner::Moved | Runner::Stopping(_))
    }

    /// An observer looks at Argo CD's Applications as if they were Swell's.
    pub fn assign_runner(&mut self, world: &World, mode: Mode) {
        let cluster = self.spec.as_ref().ok().and_then(|spec| world.cluster_of(spec).ok());
        let mark = cluster.map(|cluster| cluster.mark).unwrap_or_default();
        let is_gradual = switching::is_gradual(&world.config) && mode != Mode::Observing;
        self.runner = Runner::of(&self.annotations, &mark, is_gradual);
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }
}

fn unreadable(error: impl ToString) -> SpecError {
    SpecError::Unreadable(error.to_string())
}

fn creator(object: &Value) -> Option<String> {
    let set = object.list_at("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true);
    let release = || {
        Some(format!(
            "{}/{}",
            object.annotation("meta.helm.sh/release-namespace")?,
            object.annotation("meta.helm.sh/release-name")?
        ))
    };
    set.map(|owner| owner.str_at("/uid").to_owned()).or_else(release)
}

/// Anyone may have written the status. A field that cannot be read costs that field, not the history.
fn read_status(status: &Value) -> ApplicationStatus {
    let read = |status: &Value| {
        serde::Deserialize::deserialize(status).or_else(|_| swell_api::read("status", status).map(|(status, _)| status))
    };
    read(status).unwrap_or_else(|_| {
        let fields = status.as_object().into_iter().flatten().map(|(name, field)| (name.clone(), field.clone()));
        read(&fields.filter(|field| read(&Value::from_iter([field.clone()])).is_ok()).collect()).unwrap_or_default()
    })
}

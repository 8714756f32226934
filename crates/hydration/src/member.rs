//! An Application that has a hydrator, and whether it needs a hydration.

use std::collections::BTreeMap;

use serde_json::Value;
use swell_api::{
    hydrator::{HydratePhase, HydratorStatus, SourceHydrator},
    names,
};
use swell_manifest::Object;
use swell_policy::{normalize_url, project_or_default};

use crate::WatchedPaths;

/// The Applications with one key are hydrated from one dry commit, into one commit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupKey {
    pub dry_repository: String,
    pub dry_revision: String,
    pub repository: String,
    pub branch: String,
}

/// Holds what the hydrator needs of an Application.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub project: String,
    pub destination_namespace: String,
    pub spec: SourceHydrator,
    pub status: HydratorStatus,
    /// The manifest-generate-paths annotation.
    pub generate_paths: String,
    pub request: Option<Request>,
}

/// Someone has set the hydrate annotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// It renders again even if the dry commit is the same.
    pub is_hard: bool,
    timestamp: String,
}

/// Says what a dry revision was last seen to stand for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Head {
    #[default]
    Unknown,
    /// The repository cannot be read, or lacks the revision.
    Unresolved,
    At(String),
}

/// Says what a dry commit calls for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// A hydration only if these paths differ from what they were at that commit.
    IfChanged {
        paths: WatchedPaths,
        since: String,
    },
    Hydration,
}

impl Member {
    /// `None` for an Application that has no hydrator that can be read, or is being deleted.
    pub fn read(app: &Value) -> Option<Self> {
        let spec = app.pointer("/spec/sourceHydrator").filter(|spec| spec.is_object() && !app.is_deleting())?;
        let status = swell_api::read("status", &app["status"]["sourceHydrator"]);
        Some(Self {
            namespace: app.namespace().into(),
            name: app.name().into(),
            uid: app.uid().into(),
            project: project_or_default(app.str_at("/spec/project")).into(),
            destination_namespace: app.str_at("/spec/destination/namespace").into(),
            spec: swell_api::read("spec", spec).ok()?.0,
            status: status.map(|(status, _)| status).unwrap_or_default(),
            generate_paths: app.annotation(names::MANIFEST_GENERATE_PATHS).unwrap_or_default().into(),
            request: app.annotation(names::HYDRATE).map(|kind| Request {
                is_hard: kind == "hard",
                timestamp: app.annotation(names::HYDRATE_TIMESTAMP).unwrap_or_default().into(),
            }),
        })
    }

    pub fn key(&self) -> GroupKey {
        let dry = &self.spec.dry_source;
        GroupKey {
            dry_repository: normalize_url(&dry.repo_url),
            dry_revision: if dry.target_revision.is_empty() { "HEAD".into() } else { dry.target_revision.clone() },
            repository: normalize_url(self.spec.sync_repository()),
            branch: self.spec.push_branch().into(),
        }
    }

    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Whether both are one Application that asks for the same, whatever its status.
    pub fn asks_the_same(&self, other: &Self) -> bool {
        (&self.uid, &self.project, &self.spec) == (&other.uid, &other.project, &other.spec)
    }

    pub fn has_failed(&self) -> bool {
        self.status.current_operation.as_ref().is_some_and(|operation| operation.phase == HydratePhase::Failed)
    }

    fn is_hydrated(&self) -> bool {
        let operation = self.status.current_operation.as_ref();
        operation.is_some_and(|it| it.phase == HydratePhase::Hydrated && it.source_hydrator == self.spec)
    }

    pub fn is_hard(&self) -> bool {
        self.request.as_ref().is_some_and(|request| request.is_hard)
    }

    /// Whether its last success was with this commit and its present spec.
    pub fn was_hydrated_from(&self, commit: &str) -> bool {
        let success = self.status.last_successful_operation.as_ref();
        success.is_some_and(|success| success.dry_sha == commit && success.source_hydrator == self.spec)
    }

    /// Whether a hydration of its group from this commit renders it too.
    pub fn takes_part(&self, commit: &str) -> bool {
        self.is_hard() || !self.is_hydrated() || !self.was_hydrated_from(commit)
    }

    /// Whether its status may be behind what is known of its dry source.
    pub fn is_behind(&self, head: &Head) -> bool {
        match head {
            Head::Unknown => !self.is_hydrated(),
            Head::Unresolved => true,
            Head::At(commit) => self.need(commit) != Need::Nothing,
        }
    }

    /// A hydration that was cut off is still `Hydrating`, and so is begun again.
    pub fn need(&self, commit: &str) -> Need {
        let since = &self.status.last_compared_dry_revision;
        if self.is_hard() || !self.is_hydrated() {
            return Need::Hydration;
        }
        if since == commit {
            return Need::Nothing;
        }
        match WatchedPaths::of(&self.generate_paths, &self.spec.dry_source.path) {
            Some(paths) if !since.is_empty() => Need::IfChanged { paths, since: since.clone() },
            _ => Need::Hydration,
        }
    }
}

/// The project whose own write credentials a group may use; empty if it spans several.
pub fn shared_project(group: &[Member]) -> &str {
    match group {
        [first, others @ ..] if others.iter().all(|other| other.project == first.project) => &first.project,
        _ => "",
    }
}

/// The members that would overwrite each other, by uid, each with what it is told.
pub fn shared_folders(group: &[Member]) -> BTreeMap<String, String> {
    let (mut owners, mut errors) = (BTreeMap::new(), BTreeMap::new());
    for member in group {
        let folder = member.spec.folder();
        if let Some(owner) = owners.insert(folder.clone(), member) {
            for (one, other) in [(member, owner), (owner, member)] {
                let message = format!(
                    "app {} hydrator uses the same destination: path={folder}. Give each its own syncSource.path",
                    other.qualified_name()
                );
                errors.insert(one.uid.clone(), message);
            }
        }
    }
    errors
}

/// What the members with no error of their own are told. It quotes no error, which may be another tenant's.
pub fn blame(group: &[Member], errors: &BTreeMap<String, String>) -> String {
    let failed = group.iter().filter(|member| errors.contains_key(&member.uid));
    let first = failed.map(Member::qualified_name).min().unwrap_or_default();
    match errors.len() {
        0 | 1 => format!("cannot hydrate because application {first} has an error"),
        count => format!("cannot hydrate because application {first} and {} more have errors", count - 1),
    }
}

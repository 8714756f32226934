//! The source hydrator's part of an Application: `spec.sourceHydrator` and `status.sourceHydrator`.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::{
    Time,
    source::{ApplicationSource, Directory, Helm, Kustomize, Plugin},
};

/// The key of `argocd-cmd-params-cm` that turns the hydrator on.
pub const ENABLED: &str = "hydrator.enabled";

argo_struct! {
    /// Renders a source into a Git branch, from which the Application is then synced.
    pub struct SourceHydrator {
        pub dry_source: DrySource,
        pub sync_source: SyncSource,
    }
    omitted_when_empty {
        pub hydrate_to: Option<HydrateTo>,
    }
}

argo_struct! {
    /// The folder of a Git repository that is rendered, and how.
    pub struct DrySource {
        #[serde(rename = "repoURL")]
        pub repo_url: String,
        /// A branch, tag or commit. Empty means HEAD.
        pub target_revision: String,
        pub path: String,
    }
    omitted_when_empty {
        pub helm: Option<Box<Helm>>,
        pub kustomize: Option<Box<Kustomize>>,
        pub directory: Option<Box<Directory>>,
        pub plugin: Option<Box<Plugin>>,
    }
}

argo_struct! {
    /// Where the rendered manifests are synced from.
    pub struct SyncSource {
        pub target_branch: String,
        /// A folder below the repository's root.
        pub path: String,
    }
    omitted_when_empty {
        /// Defaults to the dry source's.
        #[serde(rename = "repoURL")]
        pub repo_url: String,
    }
}

argo_struct! {
    /// A branch that gets the commits in place of the sync source's. Something else must move them on.
    pub struct HydrateTo {
        pub target_branch: String,
    }
    omitted_when_empty {}
}

impl SourceHydrator {
    /// The source that is rendered into the branch.
    pub fn dry(&self) -> ApplicationSource {
        let DrySource { repo_url, target_revision, path, helm, kustomize, directory, plugin } = self.dry_source.clone();
        let path = if path.is_empty() { ".".to_owned() } else { path };
        ApplicationSource { repo_url, target_revision, path, helm, kustomize, directory, plugin, ..Default::default() }
    }

    /// The repository that is pushed to and synced from.
    pub fn sync_repository(&self) -> &str {
        if self.sync_source.repo_url.is_empty() { &self.dry_source.repo_url } else { &self.sync_source.repo_url }
    }

    /// The branch that gets the commits.
    pub fn push_branch(&self) -> &str {
        self.hydrate_to.as_ref().map_or(&self.sync_source.target_branch, |staging| &staging.target_branch)
    }

    /// The sync source's path, with no empty or `.` names.
    pub fn folder(&self) -> String {
        self.sync_source.path.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/")
    }

    /// Refuses what could never be hydrated, whatever the project allows.
    pub fn check(&self) -> Result<(), InvalidHydrator> {
        let required = |field, value: &str| match value.trim() {
            "" => Err(InvalidHydrator::Missing(field)),
            _ => Ok(()),
        };
        let branch = |field, name: &str| {
            required(field, name)?;
            if is_branch_name(name) { Ok(()) } else { Err(InvalidHydrator::Branch(field, name.to_owned())) }
        };
        required("drySource.repoURL", &self.dry_source.repo_url)?;
        branch("syncSource.targetBranch", &self.sync_source.target_branch)?;
        if let Some(staging) = &self.hydrate_to {
            branch("hydrateTo.targetBranch", &staging.target_branch)?;
        }
        let folder = self.folder();
        let is_unsafe = |name: &str| name == ".." || name.eq_ignore_ascii_case(".git");
        if folder.is_empty() || folder.split('/').any(is_unsafe) || folder.contains(char::is_control) {
            return Err(InvalidHydrator::Path(self.sync_source.path.clone()));
        }
        Ok(())
    }
}

/// The rules of `git check-ref-format --branch`. A full ref is refused too, since it would be read as that ref.
fn is_branch_name(name: &str) -> bool {
    let is_bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    !(matches!(name, "HEAD" | "@")
        || name.starts_with('-')
        || name.starts_with("refs/")
        || name.ends_with('.')
        || name.contains("..")
        || name.contains("@{")
        || name.contains(|letter: char| letter.is_control() || " ~^:?*[\\".contains(letter))
        || name.split('/').any(is_bad_part))
}

/// Says what is wrong with `spec.sourceHydrator`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidHydrator {
    #[error("spec.sourceHydrator.{0} is required")]
    Missing(&'static str),
    #[error("spec.sourceHydrator.{0} is {1:?}, which is not a branch's name: use one such as env/test")]
    Branch(&'static str, String),
    #[error("spec.sourceHydrator.syncSource.path is {0:?}: name a folder below the repository's root")]
    Path(String),
}

/// Holds `spec.sourceHydrator` with the source that follows from it, so that a spec can lend its sources as a slice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "SourceHydrator", into = "SourceHydrator")]
pub struct Hydration {
    declared: SourceHydrator,
    synced: ApplicationSource,
}

impl Hydration {
    /// The source that the Application is compared with and synced from.
    pub fn synced(&self) -> &ApplicationSource {
        &self.synced
    }
}

impl From<SourceHydrator> for Hydration {
    fn from(declared: SourceHydrator) -> Self {
        let synced = ApplicationSource {
            repo_url: declared.sync_repository().to_owned(),
            path: declared.sync_source.path.clone(),
            target_revision: declared.sync_source.target_branch.clone(),
            ..ApplicationSource::default()
        };
        Self { declared, synced }
    }
}

impl From<Hydration> for SourceHydrator {
    fn from(hydration: Hydration) -> Self {
        hydration.declared
    }
}

impl Deref for Hydration {
    type Target = SourceHydrator;

    fn deref(&self) -> &SourceHydrator {
        &self.declared
    }
}

argo_struct! {
    /// Reports the hydrator's work for one Application.
    pub struct HydratorStatus {
        pub last_successful_operation: Option<Box<SuccessfulHydration>>,
        pub current_operation: Option<Box<HydrateOperation>>,
        /// The newest dry commit that has been looked at, whether or not it called for a hydration.
        pub last_compared_dry_revision: String,
    }
}

/// Says how far a hydration has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum HydratePhase {
    #[default]
    Hydrating,
    Failed,
    Hydrated,
}

argo_struct! {
    /// Records the latest hydration.
    pub struct HydrateOperation {
        pub started_at: Time,
        pub phase: HydratePhase,
        pub message: String,
        pub source_hydrator: SourceHydrator,
    }
    omitted_when_empty {
        pub finished_at: Option<Time>,
        #[serde(rename = "drySHA")]
        pub dry_sha: String,
        #[serde(rename = "hydratedSHA")]
        pub hydrated_sha: String,
    }
}

argo_struct! {
    /// Records the latest hydration that succeeded.
    pub struct SuccessfulHydration {
        pub source_hydrator: SourceHydrator,
    }
    omitted_when_empty {
        #[serde(rename = "drySHA")]
        pub dry_sha: String,
        #[serde(rename = "hydratedSHA")]
        pub hydrated_sha: String,
    }
}

impl HydratorStatus {
    /// Records a hydration that could not begin. The same failure again changes nothing.
    pub fn refuse(&mut self, spec: &SourceHydrator, message: &str, now: Time) {
        let is_on_record = self.current_operation.as_ref().is_some_and(|operation| {
            operation.phase == HydratePhase::Failed
                && operation.message == message
                && operation.source_hydrator == *spec
        });
        if !is_on_record {
            self.current_operation = Some(Box::new(HydrateOperation {
                started_at: now,
                finished_at: Some(now),
                phase: HydratePhase::Failed,
                message: message.to_owned(),
                source_hydrator: spec.clone(),
                ..HydrateOperation::default()
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::ApplicationSpec;

    fn declared() -> Value {
        json!({
            "drySource": {"repoURL": "https://git.test/a", "targetRevision": "HEAD", "path": "shop"},
            "syncSource": {"targetBranch": "env/test", "path": "./out/shop/"},
        })
    }

    #[test]
    fn the_sync_source_takes_the_place_of_all_others() {
        let written = json!({"sourceHydrator": declared(), "sources": [{"repoURL": "other"}]});
        let (spec, unknown) = crate::read::<ApplicationSpec>("spec", &written).unwrap();
        let synced = json!([{"repoURL": "https://git.test/a", "path": "./out/shop/", "targetRevision": "env/test"}]);
        assert_eq!(json!(spec.all_sources()), synced);
        assert!(!spec.is_multi_source() && unknown.is_empty());
        assert_eq!(json!(spec)["sourceHydrator"], declared());
        assert_eq!(spec.source_hydrator.unwrap().folder(), "out/shop");
    }

    #[test]
    fn a_branch_or_a_folder_that_cannot_be_written_is_named() {
        let check = |field: &str, value: &str| {
            let mut written = declared();
            written["syncSource"][field] = value.into();
            serde_json::from_value::<super::SourceHydrator>(written).unwrap().check()
        };
        assert_eq!(check("path", "a/b.c"), Ok(()));
        for path in ["", ".", "/", "./", "a/..", "../a", ".git/hooks", "a\nb"] {
            assert!(check("path", path).unwrap_err().to_string().contains("syncSource.path"), "{path}");
        }
        for branch in ["", "HEAD", "-f", "a b", "a:b", "a..b", "a/", "refs/tags/v1", "a.lock", "*"] {
            assert!(check("targetBranch", branch).unwrap_err().to_string().contains("targetBranch"), "{branch}");
        }
    }
}

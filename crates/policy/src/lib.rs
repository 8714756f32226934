//! What a project, a role or a setting allows, and when.

pub mod events;
mod glob;
mod global_projects;
mod neighbours;
mod project;
mod project_check;
mod projects;
pub mod rbac;
mod repositories;
mod selector;
pub mod settings;
pub mod signatures;
mod windows;

pub use glob::glob_matches;
pub use global_projects::GlobalProjectsError;
pub use neighbours::{is_at_another_commit, is_child, may_name, mention, project_or_default};
pub use project::{
    InvalidServiceAccount, NotPermitted, Target, destination_allowed, is_orphan_ignored, namespace_listed,
    object_allowed, service_account,
};
pub use project_check::{ProjectMistake, check_project};
pub use projects::{DeclaredProject, ProjectError, global_projects_of, projects_in_force};
pub use repositories::{branches, branches_with_aliases, follows, normalize_url, repository_allowed, repository_of};
pub use selector::{InvalidSelector, Selector};
pub use windows::{WindowError, Windows, windows_for};

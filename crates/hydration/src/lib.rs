//! The source hydrator's decisions: which Applications are hydrated together and when, what their commit holds, and
//! what their statuses say.

mod commands;
mod commit;
mod member;
mod metadata;
mod paths;
mod status;
#[cfg(test)]
mod tests;

pub use commit::{Author, Commit, CommitError, Folder, NOTES_REF, Style, paths_to_read, plan};
pub use member::{GroupKey, Head, Member, Need, Request, blame, shared_folders, shared_project};
pub use metadata::Metadata;
pub use paths::WatchedPaths;
pub use status::{Step, record};

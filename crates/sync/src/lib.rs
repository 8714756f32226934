//! Decides when to sync, in which order, and how an operation proceeds.
//!
//! Everything here is a function of plain data and the time. The planner and the applier load,
//! ask, and act.

pub mod auto;
pub mod autoscaling;
mod catalog;
mod children;
mod claims;
mod compare;
pub mod deletion;
mod directives;
pub mod fence;
mod flux;
pub mod gate;
mod inheritance;
mod journal;
mod live;
pub mod machine;
mod manifests;
mod options;
mod plan;
mod planning;
mod prunes;
pub mod records;
pub mod refusal;
pub mod remedy;
pub mod retry;
mod scope;
mod settings;
mod summary;
mod targets;
mod tracking;
mod verdicts;

#[cfg(test)]
mod fixtures;

pub use catalog::{Catalog, GroupKind, KindInfo};
pub use children::Child;
pub use claims::{Claims, Newcomer, Outlook, Position};
pub use compare::{Comparison, Entry, Extra, NOT_PRUNED, Standing, Unreadable};
pub use directives::{DeletePolicy, Directives, Phase, Role};
pub use inheritance::Inheritance;
pub use journal::Journal;
pub use live::{Live, Observation, Observed, is_at_least};
pub use manifests::{ManifestReader, Manifests};
pub use options::{Guard, Options, Switch};
pub use plan::{Action, Control, Plan, Revision, Task, Writing};
pub use planning::{Request, plan};
pub use prunes::Prunes;
pub use scope::{Scope, tier_of};
pub use settings::Settings;
pub use summary::Summary;
pub use targets::{InvalidManifest, Target, Targets};
pub use tracking::{Method, Tracking};
pub use verdicts::{Verdict, Verdicts, key_digest};

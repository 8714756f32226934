//! Keeps an Application from writing while another hub does, and until it has caught up with that hub.

use swell_manifest::Digest;

use crate::{context::Context, inputs::Lock, slot::Render};

/// An `Access` says whether this hub may work on the Application.
pub enum Access {
    Granted,
    /// It is granted, for the first time since another hub had it.
    Regained,
    /// The lock has not been answered for yet.
    Unknown,
    Denied(String),
}

/// A `Takeover` remembers that another hub has held the Application's objects since its sources were last fetched.
#[derive(Default)]
pub struct Takeover {
    was_locked_out: bool,
    /// The refresh that the target must answer first, or empty.
    pub wanted_refresh: String,
}

impl Takeover {
    pub fn access(&mut self, target: &Render, context: &Context) -> Access {
        match &context.inputs.lock {
            Lock::Pending => Access::Unknown,
            Lock::Ours if !self.was_locked_out => Access::Granted,
            // The other hub may have deployed a commit that this one has not polled for yet.
            Lock::Ours => {
                if self.wanted_refresh.is_empty() {
                    let parts = [&context.identity.shard, &context.identity.uid, &context.now.to_string()];
                    self.wanted_refresh = format!("{:016x}", Digest::of_parts(parts).short());
                }
                let is_fetched = target.desired().is_some_and(|desired| desired.refresh == self.wanted_refresh);
                if is_fetched || context.spec.intent.deletion.is_some() {
                    *self = Self::default();
                    return Access::Regained;
                }
                Access::Denied(
                    "this hub is taking over its objects from another, and first fetches its sources again".into(),
                )
            }
            Lock::HeldBy(hub) => {
                *self = Self { was_locked_out: true, wanted_refresh: String::new() };
                Access::Denied(format!(
                    "another hub with the same installationID holds its objects: {hub}. This hub takes over when that \
                     one stops or drops the Application"
                ))
            }
            Lock::Failed(why) => Access::Denied(format!("cannot tell whether another hub holds its objects: {why}")),
        }
    }
}

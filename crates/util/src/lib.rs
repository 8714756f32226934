//! Small building blocks that know nothing of Swell, and that pure crates may use too.

mod backoff;
mod weak_map;

pub use backoff::Backoff;
pub use weak_map::WeakMap;

//! Helm's release records, for charts that the engine applies.
//!
//! Nobody runs `helm install`. A render ends with [`as_release`], which adds a marker: a Secret that holds the release
//! without its number. The applier, when it writes or deletes a marker, asks [`History`] what becomes of Helm's records.

mod chart;
mod encoding;
mod error;
mod history;
pub mod marker;
mod record;
mod stamp;

#[cfg(test)]
mod tests;

pub use chart::Chart;
pub use error::{InvalidRelease, ReleaseBusy};
pub use history::{Change, Event, History};
pub use marker::Marker;
pub use record::{Record, records, selector};
pub use stamp::{RELEASE_NAME, RELEASE_NAMESPACE, as_release};

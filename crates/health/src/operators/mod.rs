//! Custom resources that have no script: a table for the kinds that need one, conventions for all.

mod conventions;
mod table;
#[cfg(test)]
mod tests;
mod unfamiliar;
mod words;

use serde_json::Value;
use swell_manifest::Object;

use crate::{
    Health,
    Status::{Healthy, Progressing},
};
pub(crate) use table::Row;

/// Judges a custom resource, by its `row` of the table if it has one.
pub(crate) fn assess(object: &Value, row: Option<&Row>) -> Option<Health> {
    let Some(row) = row else { return unfamiliar::assess(object) };
    if row.is_passive(object) {
        return Some(Healthy.because("Its operator reports nothing on it"));
    }
    let verdict = conventions::suspended(object)
        .or_else(|| conventions::outdated(object))
        .or_else(|| row.apply(object))
        .or_else(|| conventions::read_status(object));
    verdict.or_else(|| {
        row.always_reports.then(|| {
            Progressing.because(match conventions::phase(object) {
                Some(phase) => phase.to_owned(),
                None => format!("Waiting for its operator to report on this {}", object.kind()),
            })
        })
    })
}

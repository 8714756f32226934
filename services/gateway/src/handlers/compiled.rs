//! Applications that the generator compiles from Flux's objects and from profiles.
//!
//! Their projects allow a great deal, and trust their annotations. The right to suspend a Flux object is `update` in such a
//! project, and must not let anybody choose what is deployed there, or as whom.

use serde_json::Value;
use swell_api::names;
use swell_manifest::Object;

use crate::{
    cache::project_of,
    call::Call,
    error::{Error, Result},
    hub::take_over,
};

pub fn check_not_compiled(call: &Call, app: &Value) -> Result<()> {
    if !call.is_compiled(app) {
        return Ok(());
    }
    let origin = app.annotation(names::COMPILED_FROM).unwrap_or("a Flux object or a profile");
    Err(Error::precondition(format!(
        "only Swell writes the Applications of the project {}: change {origin} instead",
        project_of(app)
    )))
}

/// Whether `wanted` does no more than approve a prune, or free a deletion.
pub fn is_only_approval(app: &Value, wanted: &Value) -> bool {
    let [present, wanted] = [app, wanted].map(|sent| {
        let mut rest = Value::Null;
        take_over(&mut rest, sent, true);
        rest.remove_annotation(names::DELETION_APPROVED);
        if app.is_deleting() {
            rest["metadata"]["finalizers"] = Value::Null;
        }
        rest
    });
    present == wanted
}

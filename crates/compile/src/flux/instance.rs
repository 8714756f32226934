//! The source that the Flux Operator derives from a FluxInstance, and which is therefore in no repository.

use serde_json::{Value, json};
use swell_api::foreign::{GIT_REPOSITORY, OCI_REPOSITORY};
use swell_manifest::Object;

use crate::{
    Pass,
    json::or,
    owner::{OWNER, Owner},
    pass::Result,
};

/// A source of that name which somebody else made is left alone. None is ever deleted.
pub fn reconcile(pass: &mut Pass, owner: &Owner, instance: &Value) -> Result {
    let sync = &instance["spec"]["sync"];
    let (kind, reference) = match sync.kind() {
        "GitRepository" => (GIT_REPOSITORY, json!({"name": sync["ref"]})),
        "OCIRepository" => (OCI_REPOSITORY, json!({"tag": sync["ref"]})),
        _ => return Ok(()),
    };
    let name = or(sync.str_at("/name"), instance.namespace());
    let live = pass.get(kind, instance.namespace(), name)?;
    if live.as_ref().is_some_and(|live| live.label(OWNER) != Some(&owner.id)) {
        return Ok(());
    }
    // What `flux suspend` or a CRD's defaults have added stays.
    let mut spec = live.as_ref().map_or(json!({}), |live| live["spec"].clone());
    (spec["url"], spec["ref"]) = (sync["url"].clone(), reference);
    spec["interval"] = or(sync.str_at("/interval"), "1m").into();
    spec["secretRef"] = sync["pullSecret"].as_str().map_or(Value::Null, |name| json!({ "name": name }));
    pass.put(kind, live.as_ref(), json!({"metadata": owner.metadata(instance.namespace(), name), "spec": spec}))
}

//! Tells the planner which fields of a render are generated.

use serde_json::Value;
use swell_manifest::ObjectKey;
use swell_proto::{Desired, KeptFields};
use swell_render::UnstableFields;

/// A later source's object replaces an earlier one's, as when it gives a Secret a fixed password.
pub fn forget_replaced(unstable: &mut Vec<UnstableFields>, later: &[Value]) {
    let is_replaced = |key: &ObjectKey, other: ObjectKey| {
        let may_share_namespace =
            key.namespace == other.namespace || key.namespace.is_empty() || other.namespace.is_empty();
        may_share_namespace && (&key.group, &key.kind, &key.name) == (&other.group, &other.kind, &other.name)
    };
    unstable.retain(|fields| !later.iter().any(|object| is_replaced(&fields.object, ObjectKey::of(object))));
}

/// What is not kept becomes a warning.
pub fn report(mut unstable: Vec<UnstableFields>, keep: bool, desired: &mut Desired) {
    for fields in unstable.iter_mut().filter(|fields| keep && !fields.generated.is_empty()) {
        let (generated, ObjectKey { group, kind, namespace, name }) =
            (std::mem::take(&mut fields.generated), fields.object.clone());
        let pointers = generated.iter().map(|field| field.pointer.clone()).collect();
        let fields_json = serde_json::json!(generated).to_string();
        desired.kept_fields.push(KeptFields { group, kind, namespace, name, pointers, fields_json });
    }
    unstable.retain(|fields| !fields.generated.is_empty() || !fields.others.is_empty());
    if !unstable.is_empty() {
        desired.warnings.push(UnstableFields::describe(&unstable));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_sources_object_is_not_kept_for_an_earlier_ones_sake() {
        let fields = |name| UnstableFields {
            object: ObjectKey::new("", "Secret", "shop", name),
            generated: Vec::new(),
            others: Vec::new(),
        };
        let mut unstable = vec![fields("replaced"), fields("other")];
        forget_replaced(
            &mut unstable,
            &[json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "replaced"}})],
        );
        assert_eq!(unstable, [fields("other")]);
    }
}

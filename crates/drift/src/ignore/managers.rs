//! `managedFieldsManagers`: the fields that certain managers own.

use std::collections::BTreeSet;

use serde_json::Value;
use swell_manifest::Object;

use super::selection::Selection;
use crate::fields::{lists, owners::Owners};

/// The places that one of `managers` owns in `live` and where `other` differs: those in `live`,
/// and those in `other`.
pub(super) fn disputed(managers: &[String], live: &Value, other: &Value) -> (Selection, Selection) {
    walk(managers, &Owners::of(live.list_at("/metadata/managedFields")), live, Some(other))
}

fn walk(managers: &[String], owners: &Owners, live: &Value, other: Option<&Value>) -> (Selection, Selection) {
    let (mut in_live, mut in_other) = (Selection::default(), Selection::default());
    if !owners.includes_any(managers) || Some(live) == other {
        return (in_live, in_other);
    }
    let mut note = |live_step: String, other_step: String, (live, other): (Selection, Selection)| {
        in_live.below.extend((!live.is_empty()).then_some((live_step, live)));
        in_other.below.extend((!other.is_empty()).then_some((other_step, other)));
    };
    match live {
        Value::Object(fields) if !owners.is_atomic() => {
            for (key, field) in fields {
                let other = other.and_then(|other| other.get(key));
                note(key.clone(), key.clone(), walk(managers, &owners.field(key), field, other));
            }
        }
        Value::Array(items) if !owners.is_atomic() => {
            let others = other.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            for (index, (item, partner)) in items.iter().zip(partners(items, others)).enumerate() {
                let owners = owners.item(item);
                let found = match partner {
                    Some(partner) => walk(managers, &owners, item, Some(&others[partner])),
                    None => (
                        Selection { whole: owners.is_held_by_any(managers), ..Selection::default() },
                        Selection::default(),
                    ),
                };
                note(index.to_string(), partner.unwrap_or_default().to_string(), found);
            }
        }
        // Whoever created a map as `{}` owns none of the fields that we now want in it.
        Value::Object(fields) if fields.is_empty() && other.is_some() => {}
        _ => {
            in_live.whole = true;
            in_other.whole = other.is_some();
        }
    }
    (in_live, in_other)
}

fn partners(items: &[Value], others: &[Value]) -> Vec<Option<usize>> {
    if let Some(key) = lists::merge_key(items, others) {
        return lists::pair_by_key(key, items, others);
    }
    // A set of scalars, or a key that is not one of the usual: equal items first, then by place.
    let equal: Vec<_> = items.iter().map(|item| others.iter().position(|other| other == item)).collect();
    let taken: BTreeSet<_> = equal.iter().flatten().copied().collect();
    let by_place = |index| others.get(index).is_some_and(Value::is_object) && !taken.contains(&index);
    equal.iter().enumerate().map(|(index, equal)| equal.or(by_place(index).then_some(index))).collect()
}

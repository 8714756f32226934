//! Copies the live values of ignored fields into a manifest.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use swell_manifest::Object;

use super::selection::Selection;
use crate::fields::lists;

const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The rest of the metadata is the object's identity, or the server's.
const KEPT_METADATA: [&str; 4] = ["annotations", "finalizers", "labels", "ownerReferences"];

/// What is ignored at one place: by the rules' reading of the manifest, and of the live object.
#[derive(Clone, Copy)]
struct Ignored<'a> {
    desired: &'a Selection,
    live: &'a Selection,
}

impl<'a> Ignored<'a> {
    fn field(self, key: &str) -> Self {
        Self { desired: self.desired.field(key), live: self.live.field(key) }
    }

    fn is_whole(self) -> bool {
        self.desired.whole || self.live.whole
    }

    fn is_empty(self) -> bool {
        self.desired.is_empty() && self.live.is_empty()
    }
}

pub(super) fn keep_live(desired: &mut Value, in_desired: &Selection, live: &Value, in_live: &Selection) {
    let ignored = Ignored { desired: in_desired, live: in_live };
    let before = [TRACKING_ID, LAST_APPLIED].map(|key| (key, desired.annotation(key).map(str::to_owned)));
    if let Value::Object(fields) = desired {
        keep_fields(fields, live, ignored, |key| !matches!(key, "apiVersion" | "kind" | "metadata" | "status"));
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            keep_fields(metadata, &live["metadata"], ignored.field("metadata"), |key| KEPT_METADATA.contains(&key));
        }
    }
    // A rule for all annotations must neither disown the object nor copy an old manifest into it.
    for (key, value) in before {
        match value {
            Some(value) => desired.set_annotation(key, value),
            None => desired.remove_annotation(key),
        }
    }
}

fn keep(desired: &mut Value, live: &Value, ignored: Ignored) {
    match desired {
        Value::Object(fields) => keep_fields(fields, live, ignored, |_| true),
        Value::Array(items) => keep_items(items, live.as_array().map_or(&[], Vec::as_slice), ignored),
        _ => {}
    }
}

fn keep_fields(desired: &mut Map<String, Value>, live: &Value, ignored: Ignored, may_change: impl Fn(&str) -> bool) {
    let live_keys = live.as_object().into_iter().flat_map(Map::keys);
    let keys: BTreeSet<_> = desired
        .keys()
        .chain(live_keys)
        .filter(|key| may_change(key) && !ignored.field(key).is_empty())
        .cloned()
        .collect();
    for key in keys {
        let ignored = ignored.field(&key);
        match (desired.get_mut(&key).filter(|field| !field.is_null()), live.get(&key)) {
            (_, Some(live)) if ignored.is_whole() => drop(desired.insert(key, live.clone())),
            (_, None) if ignored.is_whole() => drop(desired.remove(&key)),
            (Some(field), live) => keep(field, live.unwrap_or(&Value::Null), ignored),
            // Leaving out a field that only we own would reset it, so it is sent with its parents.
            (None, Some(live)) => {
                let empty = if live.is_array() { Value::Array(Vec::new()) } else { Value::Object(Map::new()) };
                let mut field = empty.clone();
                keep(&mut field, live, ignored);
                desired.extend((field != empty).then_some((key, field)));
            }
            (None, None) => {}
        }
    }
}

fn keep_items(desired: &mut Vec<Value>, live: &[Value], ignored: Ignored) {
    let partners = match lists::merge_key(desired, live) {
        Some(key) => lists::pair_by_key(key, desired, live),
        None => pair_without_key(desired, live, ignored),
    };
    let mut kept = Vec::new();
    for (index, (mut item, partner)) in std::mem::take(desired).into_iter().zip(&partners).enumerate() {
        let in_desired = ignored.desired.item(index);
        match *partner {
            Some(partner) => {
                let ignored = Ignored { desired: in_desired, live: ignored.live.item(partner) };
                if ignored.is_whole() {
                    item = live[partner].clone();
                } else {
                    keep(&mut item, &live[partner], ignored);
                }
            }
            None if in_desired.whole => continue,
            // A new item is created with the values from Git, as a new object is.
            None => {}
        }
        kept.push(item);
    }
    for (index, item) in live.iter().enumerate() {
        if ignored.live.item(index).whole && !partners.contains(&Some(index)) {
            kept.insert(index.min(kept.len()), item.clone());
        }
    }
    *desired = kept;
}

/// Pairs the items that are ignored whole, then those that are equal but for ignored fields, then
/// the rest in order.
fn pair_without_key(desired: &[Value], live: &[Value], ignored: Ignored) -> Vec<Option<usize>> {
    let stripped = |items: &[Value], selection: &Selection| -> Vec<Value> {
        let mut items = items.to_vec();
        items.iter_mut().enumerate().for_each(|(index, item)| selection.item(index).remove_from(item));
        items
    };
    let (bare_desired, bare_live) = (stripped(desired, ignored.desired), stripped(live, ignored.live));
    let whole =
        |selection: &Selection, length| (0..length).map(|index| selection.item(index).whole).collect::<Vec<_>>();
    let (desired_whole, live_whole) = (whole(ignored.desired, desired.len()), whole(ignored.live, live.len()));
    let passes: [&dyn Fn(usize, usize) -> bool; 3] = [
        &|ours, theirs| desired_whole[ours] && live_whole[theirs],
        &|ours, theirs| !desired_whole[ours] && !live_whole[theirs] && bare_desired[ours] == bare_live[theirs],
        &|_, theirs| !live_whole[theirs],
    ];
    let mut partners = vec![None; desired.len()];
    let mut free: Vec<_> = (0..live.len()).collect();
    for fits in passes {
        for (ours, partner) in partners.iter_mut().enumerate().filter(|(_, partner)| partner.is_none()) {
            *partner = free.iter().position(|theirs| fits(ours, *theirs)).map(|found| free.remove(found));
        }
    }
    partners
}

//! A StatefulSet's claims have no owner reference. Only their names tell: `<template>-<set>-<ordinal>`.

use swell_manifest::ObjectKey;
use swell_sync::GroupKind;

pub fn stateful_sets() -> GroupKind {
    GroupKind::new("apps", "StatefulSet")
}

pub fn kind() -> GroupKind {
    GroupKind::new("", "PersistentVolumeClaim")
}

pub fn is_claim(key: &ObjectKey) -> bool {
    key.group.is_empty() && key.kind == "PersistentVolumeClaim"
}

/// The name of the template from which this set would have made the claim.
pub fn template_of<'a>(claim: &'a ObjectKey, set: &ObjectKey) -> Option<&'a str> {
    let (rest, ordinal) = claim.name.rsplit_once('-')?;
    let is_candidate = is_claim(claim) && claim.namespace == set.namespace && ordinal.parse::<u32>().is_ok();
    if is_candidate { rest.strip_suffix(&set.name)?.strip_suffix('-') } else { None }
}

#[test]
fn a_claim_is_known_by_its_set_and_an_ordinal() {
    let (set, claims) = (stateful_sets().key("ns", "my-db"), GroupKind::new("", "PersistentVolumeClaim"));
    assert_eq!(template_of(&claims.key("ns", "wal-log-my-db-12"), &set), Some("wal-log"));
    for name in ["data-my-db", "data-my-db-old", "data-army-db-0", "my-db-0"] {
        assert_eq!(template_of(&claims.key("ns", name), &set), None, "{name}");
    }
    assert_eq!(template_of(&claims.key("other", "data-my-db-0"), &set), None);
}

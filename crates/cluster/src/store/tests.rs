use futures::{executor::block_on, stream};

use super::*;

fn put(name: &str, uid: &str) -> Change {
    Change::Put(json!({"metadata": {"namespace": "ns", "name": name, "uid": uid}}))
}

fn failed() -> Change {
    Change::Failed(kube::Error::TlsRequired.into())
}

fn watch(changes: impl IntoIterator<Item = Change>) -> Store {
    Store::new(&Resource::secrets(), stream::iter(Vec::from_iter(changes)).boxed())
}

/// Each change, with the uids that the store has afterwards.
fn drain(store: &mut Store<String>) -> Vec<String> {
    let mut seen = Vec::new();
    while let Some(change) = block_on(store.next()) {
        let change = match change {
            Change::Listing => "listing".into(),
            Change::Listed => "listed".into(),
            Change::Put(object) => format!("put {}", object.uid()),
            Change::Deleted(object) => {
                format!("deleted {} {}/{} {}", object.kind(), object.namespace(), object.name(), object.uid())
            }
            Change::Failed(_) => "failed".into(),
        };
        let uids = store.listed().map_or("unknown".into(), |all| Vec::from_iter(all.values().cloned()).join(" "));
        seen.push(format!("{change}: {uids}"));
    }
    seen
}

fn listed(then: impl IntoIterator<Item = Change>) -> Store<String> {
    let first = [Change::Listing, put("a", "a1"), put("b", "b1"), put("c", "c1"), Change::Listed];
    watch(first.into_iter().chain(then)).keeping(|object| object.uid().to_owned())
}

#[test]
fn a_new_listing_reports_what_vanished_and_what_was_made_again() {
    let seen = drain(&mut listed([Change::Listing, put("a", "a1"), put("b", "b2"), Change::Listed]));
    let expected = [
        "put c1: unknown",
        "listed: a1 b1 c1",
        "listing: unknown",
        "put a1: unknown",
        "deleted Secret ns/b b1: unknown",
        "put b2: unknown",
        "deleted Secret ns/c c1: unknown",
        "listed: a1 b2",
    ];
    assert_eq!(seen[3..], expected);
}

#[test]
fn a_listing_that_fails_deletes_nothing_and_what_it_showed_must_come_again() {
    let broken = [failed(), Change::Listing, put("d", "d1"), failed()];
    let whole = [Change::Listing, put("a", "a1"), put("b", "b1"), put("c", "c1"), Change::Listed];
    let seen = drain(&mut listed(broken.into_iter().chain(whole)));
    assert_eq!(seen[5..9], ["failed: unknown", "listing: unknown", "put d1: unknown", "failed: unknown"]);
    assert_eq!(seen[13..], ["deleted Secret ns/d d1: unknown", "listed: a1 b1 c1"]);
}

#[test]
fn objects_that_a_narrower_watch_does_not_list_are_deleted_and_an_earlier_copy_keeps_them() {
    let mut store = listed([]);
    drain(&mut store);
    let before = store.listed().unwrap().clone();
    store.switch_to(watch([Change::Listing, put("a", "a1"), put("b", "b1"), Change::Listed]));
    assert!(!store.is_listed());
    assert_eq!(drain(&mut store)[3..], ["deleted Secret ns/c c1: unknown", "listed: a1 b1"]);
    assert_eq!(before.get("ns", "c").unwrap(), "c1");
}

//! Applications whose owner reference came from a backup.

use swell_api::names::{DELETION_APPROVED, RESOURCES_FINALIZER, SUSPENDED};

use super::*;

/// The set `fleet` with the Application `a`, as `kubectl apply` leaves it with a reference to this uid.
fn restored(uid: &str) -> Hub {
    let mut hub = Hub::new("{}");
    hub.list(["a"]);
    hub.settle();
    let metadata = &mut hub.app("a")["metadata"];
    metadata["ownerReferences"][0]["uid"] = uid.into();
    metadata["managedFields"] = json!([{"manager": "kubectl"}]);
    hub
}

#[test]
fn a_copied_reference_is_claimed_if_it_is_right_and_left_to_the_garbage_collector_if_not() {
    assert_eq!(restored("u1").settle(), ["claim a"]);
    assert_eq!(restored("old").settle(), NOTHING);
}

#[test]
fn an_application_that_the_garbage_collector_deleted_is_let_go_only_if_the_set_would_make_the_same() {
    for (change, is_let_go) in [
        (json!({}), true),
        (json!({"spec": {"source": {"targetRevision": "hotfix"}}}), false),
        (json!({"metadata": {"annotations": {SUSPENDED: "admin"}}}), false),
        (json!({"metadata": {"annotations": {DELETION_APPROVED: "2030-01-01T00:00:00Z"}}}), false),
        (json!({"metadata": {"managedFields": null}}), false),
    ] {
        let mut hub = restored("old");
        hub.app("a")["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
        for (pointer, value) in ["/spec/source/targetRevision", "/metadata/annotations", "/metadata/managedFields"]
            .into_iter()
            .filter_map(|pointer| Some((pointer, change.pointer(pointer)?.clone())))
        {
            *pointer.split('/').skip(1).fold(hub.app("a"), |object, key| &mut object[key]) = value;
        }
        hub.settle();
        let expected = if is_let_go { json!([]) } else { json!([RESOURCES_FINALIZER]) };
        assert_eq!(hub.app("a")["metadata"]["finalizers"], expected, "{change}");
    }
}

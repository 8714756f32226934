//! Listings that the API server gives in several parts.

use futures::StreamExt;
use swell_cluster::{Change, Hub, Resource, Selection};
use swell_testbed::{TIMEOUT, block_on};

use crate::world::*;

#[test]
fn a_watch_lists_every_page_and_then_follows() {
    const COUNT: usize = 210;
    let case = Case::new();
    case.create_namespace();
    let map = |index: usize| config_map(&format!("map-{index:03}"), "one").labelled("paged", "yes");
    (0..COUNT).for_each(|index| drop(case.apply(map(index))));

    let (kubeconfig, namespace) = (case.cluster.admin_kubeconfig("pager").unwrap(), case.name.clone());
    let (sender, changes) = std::sync::mpsc::channel();
    block_on(async move {
        let hub = Hub::connect(Some(&kubeconfig), &namespace).await.unwrap();
        let selection = Selection { labels: Some("paged=yes".into()), ..Selection::in_namespace(&namespace) };
        let mut watch = hub.client.watch(&Resource::config_maps(), selection);
        tokio::spawn(async move { while sender.send(watch.next().await.unwrap()).is_ok() {} });
    });
    let next = || changes.recv_timeout(TIMEOUT).unwrap();

    assert!(matches!(next(), Change::Listing));
    for index in 0..COUNT {
        assert!(matches!(next(), Change::Put(object) if object.name() == map(index).name()), "{index}");
    }
    assert!(matches!(next(), Change::Listed));
    let pages = || case.audit(|entry| entry.user == "pager" && entry.verb == "list").len();
    case.eventually("both pages in the audit log", pages, |pages| *pages == 2);

    // Other tests' Swells would have to list them.
    case.cluster.api.request("DELETE", &Resource::config_maps().collection_path(&case.name), None).unwrap();
    (0..COUNT).for_each(|_| assert!(matches!(next(), Change::Deleted(object) if object.kind() == "ConfigMap")));
}

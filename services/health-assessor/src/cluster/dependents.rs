//! Watches Pods, and each kind that stands between a Pod and its topmost owner, for their owner references.

use std::sync::Arc;

use futures::StreamExt;
use serde_json::Value;
use swell_cluster::{Change, Resource, Selection};
use swell_manifest::{Object, split_api_version};
use swell_sync::GroupKind;

use super::{Cluster, State, resource};
use crate::summaries::Uid;

impl Cluster {
    /// Watches a kind for its owner references, for as long as the cluster is watched.
    pub fn follow_dependents(self: &Arc<Self>, state: &mut State, kind: &GroupKind) {
        if state.summaries.followed.contains(kind) {
            return;
        }
        let is_readable = !self.settings.excludes(kind, &self.entry.server);
        // What has no namespace, such as a Node, is not made for a resource in the way that a workload is.
        let Some(info) = state.index.catalog.get(kind).filter(|info| is_readable && info.watchable && info.namespaced)
        else {
            return;
        };
        for namespace in self.namespaces(info) {
            let work = self.clone().watch_dependents(resource(kind, info), namespace);
            tokio::spawn(self.closed.clone().run_until_cancelled_owned(work));
        }
        state.summaries.followed.insert(kind.clone());
    }

    // Boxed, because it starts more of its own kind.
    fn watch_dependents(
        self: Arc<Self>,
        resource: Resource,
        namespace: String,
    ) -> futures::future::BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut store = self.client.watch(&resource, Selection::in_namespace(&namespace));
            let mut has_objects = false;
            while let Some(change) = store.next().await {
                match change {
                    Change::Put(object) => {
                        has_objects = true;
                        self.note_dependent(&object.uid().into(), Some(&object));
                    }
                    Change::Deleted(object) => self.note_dependent(&object.uid().into(), None),
                    // Swell may lack the right, and then shows only the images that tracked objects name.
                    Change::Failed(error)
                        if error.is_forbidden() && !has_objects && self.client.check_ready().await.is_ok() =>
                    {
                        return;
                    }
                    Change::Listing | Change::Listed | Change::Failed(_) => {}
                }
            }
        })
    }

    fn note_dependent(self: &Arc<Self>, uid: &Uid, object: Option<&Value>) {
        self.update(|state| {
            let concerned = state.summaries.put_dependent(uid, object);
            state.index.changed.extend(concerned.into_iter().map(Arc::from));
            for owner in object.into_iter().flat_map(|object| object.list_at("/metadata/ownerReferences")) {
                let kind = GroupKind::new(split_api_version(owner.str_at("/apiVersion")).0, owner.str_at("/kind"));
                self.follow_dependents(state, &kind);
            }
        });
    }
}

//! Looks through the metadata of the kinds that are not watched, for strays and orphans.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use swell_cluster::ApiError;
use swell_manifest::ObjectKey;
use swell_proto::{Incomplete, incomplete::Reason};
use swell_sync::{GroupKind, KindInfo, Live};
use swell_util::Backoff;

use crate::{
    cluster::{Cluster, resource},
    index::may_be_orphan,
};

const INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Findings {
    /// Kinds that hold a tracked object.
    strays: BTreeSet<GroupKind>,
    untracked: Vec<ObjectKey>,
}

impl Cluster {
    pub async fn sweep_forever(self: Arc<Self>) {
        let mut catalogs = self.catalog.subscribe();
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
        while let Ok(Some(catalog)) = catalogs.wait_for(Option::is_some).await.map(|catalog| catalog.clone()) {
            let mut findings = Findings::default();
            let mut outcome = Ok(());
            for (kind, info) in catalog
                .iter()
                .filter(|(kind, info)| info.watchable && !self.settings.excludes(kind, &self.entry.server))
            {
                let is_watched = self.state.lock().index.is_watched(kind);
                // A kind that is forbidden or broken can hold nothing that an Application is known to
                // have: those kinds are in its status, and are watched.
                if !is_watched
                    && let Err(error) = self.search(kind, info, &mut findings).await
                    && error.is_unanswered()
                {
                    outcome = Err(Incomplete::new(Reason::SearchFailed, kind, error));
                    break;
                }
            }
            let pause = if outcome.is_ok() { INTERVAL } else { backoff.next_delay() };
            self.update(|state| {
                // Nobody has asked for anything yet at the time of the first.
                if state.swept.is_some() {
                    self.stop_unused_watches(state, &findings.strays);
                }
                findings.strays.iter().for_each(|kind| self.ensure_watched(state, kind));
                state.index.set_swept(findings.untracked);
                state.swept = Some(outcome);
            });
            self.settled.notify_waiters();
            tokio::time::sleep(pause).await;
        }
    }

    async fn search(&self, kind: &GroupKind, info: &KindInfo, findings: &mut Findings) -> Result<(), ApiError> {
        let resource = resource(kind, info);
        for namespace in self.namespaces(info) {
            let mut token = String::new();
            loop {
                let (objects, next) = self.client.list_metadata(&resource, &namespace, &token).await?;
                for mut object in objects {
                    object["apiVersion"] = resource.api_version().into();
                    object["kind"] = kind.kind.as_str().into();
                    let (key, live) = (ObjectKey::of(&object), Live::of(&object, &self.settings.tracking));
                    if !live.owner.is_empty() && !live.dependent {
                        findings.strays.insert(kind.clone());
                    } else if may_be_orphan(&key, &live) {
                        findings.untracked.push(key);
                    }
                }
                if next.is_empty() {
                    break;
                }
                token = next;
            }
        }
        Ok(())
    }
}

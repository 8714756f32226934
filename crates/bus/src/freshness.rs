//! Asks the repo-watcher whether the renders on the bus are the newest.

use std::time::Duration;

use anyhow::Context;
use futures::{Stream, StreamExt};
use prost::Message;
use swell_proto::{Freshness, FreshnessRequest};

use crate::{
    Address, Bus,
    resync::{CONFIRM, inbox_of},
    stage::HUB,
};

pub(crate) const RENDERS: &str = "renders";
const TIMEOUT: Duration = Duration::from_secs(3);

/// No repo-watcher has answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the repo-watcher does not answer, so new commits are not noticed: check that it runs and reaches NATS")]
pub struct NoRepoWatcher;

/// A planner asks the repo-watcher this about Applications of one cluster.
pub struct FreshnessQuestion {
    pub applications: Vec<Address>,
    bus: Bus,
    reply: async_nats::Subject,
}

impl FreshnessQuestion {
    /// The answer to so many fits in one message.
    pub const MAX_APPLICATIONS: usize = 500;

    pub async fn answer(self, freshness: Freshness) {
        // If this is lost, the asker asks again.
        let _ = self.bus.client().publish(self.reply, freshness.encode_to_vec().into()).await;
    }
}

impl Bus {
    /// `applications` are uids, at most [`FreshnessQuestion::MAX_APPLICATIONS`].
    pub async fn freshness(&self, cluster: &str, applications: Vec<String>) -> Result<Freshness, NoRepoWatcher> {
        let subject = CONFIRM.subject(&Address::new(cluster, RENDERS));
        let request = self.client().request(subject, FreshnessRequest { applications }.encode_to_vec().into());
        let reply = tokio::time::timeout(TIMEOUT, request).await.ok().and_then(Result::ok).ok_or(NoRepoWatcher)?;
        Freshness::decode(reply.payload).map_err(|_| NoRepoWatcher)
    }

    /// Why the repo-watcher may miss a commit, if it may.
    pub async fn repo_watcher_trouble(&self) -> Option<String> {
        match self.freshness(HUB, Vec::new()).await {
            Ok(freshness) => Some(freshness.trouble).filter(|trouble| !trouble.is_empty()),
            Err(error) => Some(error.to_string()),
        }
    }

    pub async fn freshness_questions(&self) -> anyhow::Result<impl Stream<Item = FreshnessQuestion> + use<>> {
        let filter = CONFIRM.subject(&Address::new("*", RENDERS));
        let (requests, bus) =
            (self.client().subscribe(filter).await.context("cannot listen for shards")?, self.clone());
        let read = move |request: async_nats::Message| {
            let cluster = Address::from_subject(&request.subject)?.cluster;
            let uids = FreshnessRequest::decode(request.payload.clone()).ok()?.applications.into_iter();
            let applications = uids.take(FreshnessQuestion::MAX_APPLICATIONS).map(|uid| Address::new(&cluster, uid));
            Some(FreshnessQuestion {
                applications: applications.collect(),
                bus: bus.clone(),
                reply: inbox_of(request)?,
            })
        };
        Ok(requests.filter_map(move |request| std::future::ready(read(request))))
    }
}

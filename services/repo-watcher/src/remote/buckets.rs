//! Buckets. Their past cannot be fetched, so a revision is kept for as long as something follows it.

use std::sync::Arc;

use swell_pool::Limiter;
use swell_registry::{Bucket, BucketListing};
use swell_render::{Checkout, Error, Memory, Result};
use tokio::sync::watch;

use super::{
    ProbeContext,
    packages::call,
    probe::{Mutability, Probes},
};
use crate::{
    access::{Clients, Remote},
    config::Config,
};

/// Lists and downloads buckets.
pub struct Buckets {
    clients: Clients,
    listings: Probes<Remote, Arc<BucketListing>>,
    /// By the listing's digest.
    contents: Probes<(Remote, String), Arc<Memory>>,
}

impl Buckets {
    pub fn new(clients: Clients, config: &watch::Receiver<Arc<Config>>, limiter: &Limiter) -> Self {
        let (listings, contents) =
            (Probes::new("list bucket", config, limiter), Probes::new("read bucket", config, limiter));
        Self { clients, listings, contents }
    }

    pub fn checkout(&self, remote: Remote, revision: &str, probe_context: &ProbeContext) -> Result<Checkout> {
        let is_pinned = revision.starts_with("sha256:");
        if !is_pinned && !matches!(revision, "" | "HEAD") {
            return Err(Error::input("a bucket's targetRevision must be empty, or sha256: and a digest"));
        }
        Bucket::parse(&remote.url).map_err(|error| Error::input(error.to_string()))?;
        if let Some(files) = self.contents.settled(|key| key.1 == revision && key.0 == remote, None, probe_context) {
            return Ok(Checkout { revision: revision.to_owned(), files });
        }

        let clients = self.clients.clone();
        let listing = self.listings.get(remote.clone(), Mutability::Moving, probe_context, move |remote| {
            let clients = clients.clone();
            async move {
                call(&clients, &remote, async |client| client.bucket_list(&Bucket::parse(&remote.url)?).await)
                    .await
                    .map(Arc::new)
            }
        })?;
        let (clients, current) = (self.clients.clone(), listing.digest.clone());
        if is_pinned && revision != current {
            return Err(Error::input(format!("{remote} is no longer at {revision}, but at {current}")));
        }
        let files = self.contents.get(
            (remote, current.clone()),
            Mutability::Fixed(None),
            probe_context,
            move |(remote, _)| {
                let (clients, listing) = (clients.clone(), listing.clone());
                async move {
                    let objects = call(&clients, &remote, async |client| {
                        client.bucket_download(&Bucket::parse(&remote.url)?, &listing).await
                    });
                    let (keys, contents): (Vec<_>, Vec<_>) = objects.await?.into_iter().unzip();
                    let hash = move || Memory::of_files(keys.iter().map(String::as_str).zip(contents));
                    let files = swell_pool::try_run(swell_pool::NO_PROJECT, hash).await?;
                    files.map(Arc::new).map_err(|error| error.within(remote))
                }
            },
        )?;
        Ok(Checkout { revision: current, files })
    }
}

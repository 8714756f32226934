//! Charts, OCI artifacts and plain files.

use std::{fs, io, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use swell_api::Reason;
use swell_pool::Limiter;
use swell_registry::{Client, Constraint, ErrorKind, Index, OciRepository, Resolved};
use swell_render::{Blob, Checkout, Error, Folder, Result};
use tokio::sync::watch;

use super::{
    ProbeContext,
    probe::{Mutability, Probes},
};
use crate::{
    access::{Clients, Remote},
    config::Config,
};

/// Resolves, downloads and unpacks charts, OCI artifacts and plain files.
pub struct Packages {
    folder: Arc<PathBuf>,
    clients: Clients,
    indexes: Probes<Remote, Arc<Index>>,
    charts: Probes<ChartKey, Arc<Folder>>,
    /// By revision, and whether that is taken never to move.
    tags: Probes<(Remote, String, bool), Resolved>,
    /// By digest.
    layers: Probes<(Remote, String), Arc<Folder>>,
    files: Probes<Remote, Blob>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct ChartKey {
    name: String,
    version: String,
    pass_credentials: bool,
    repository: Remote,
    /// What the index says of it.
    url: String,
    digest: String,
}

impl Packages {
    /// An unpacked archive lasts as long as something uses it, so an earlier run's are of no use.
    pub fn new(
        folder: PathBuf,
        clients: Clients,
        config: &watch::Receiver<Arc<Config>>,
        limiter: &Limiter,
    ) -> io::Result<Self> {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder)?;
        Ok(Self {
            folder: Arc::new(folder),
            clients,
            indexes: Probes::new("read index", config, limiter),
            charts: Probes::new("download chart", config, limiter),
            tags: Probes::new("resolve tag", config, limiter),
            layers: Probes::new("pull", config, limiter),
            files: Probes::new("download", config, limiter),
        })
    }

    /// Unpacks files that a user has sent. They last as long as the checkout.
    pub async fn unpack_upload(&self, project: &str, archive: Vec<u8>) -> Result<Checkout> {
        let parent = self.folder.clone();
        let files = swell_pool::try_run(project, move || Folder::of_upload(&archive, &parent)).await??;
        Ok(Checkout { revision: "upload".into(), files: Arc::new(files) })
    }

    pub fn helm_chart(
        &self,
        repository: Remote,
        name: &str,
        version: &str,
        pass_credentials: bool,
        probe_context: &ProbeContext,
    ) -> Result<Checkout> {
        let mutability = Mutability::Fixed(probe_context.distrust_before);
        // An exact version that is here needs no index, and so outlasts an outage of its repository.
        let is_wanted = |key: &ChartKey| {
            (key.name == name && key.version == version && key.pass_credentials == pass_credentials)
                && key.repository == repository
        };
        if let Some(files) = self.charts.settled(is_wanted, probe_context.distrust_before, probe_context) {
            return Ok(Checkout { revision: version.to_owned(), files });
        }

        let index = self.index(&repository, probe_context)?;
        let chosen = index.choose(name, version).map_err(|error| Error::input(error.to_string()))?.clone();
        let (url, digest, revision) = (chosen.url.clone(), chosen.digest.clone(), chosen.version.clone());
        let key =
            ChartKey { name: name.to_owned(), version: revision.clone(), pass_credentials, repository, url, digest };
        let (clients, folder) = (self.clients.clone(), self.folder.clone());
        let files = self.charts.get(key, mutability, probe_context, move |key| {
            let (clients, folder, chosen) = (clients.clone(), folder.clone(), chosen.clone());
            async move {
                let remote = &key.repository;
                let download =
                    async |client: Client| client.helm_chart(&remote.url, &chosen, key.pass_credentials).await;
                unpack(remote, call(&clients, remote, download).await?, true, folder).await.map(Arc::new)
            }
        })?;
        Ok(Checkout { revision, files })
    }

    pub fn index(&self, repository: &Remote, probe_context: &ProbeContext) -> Result<Arc<Index>> {
        let (clients, last) = (self.clients.clone(), Arc::new(Mutex::new(None::<Arc<Index>>)));
        self.indexes.get(repository.clone(), Mutability::Moving, probe_context, move |remote| {
            let (clients, last) = (clients.clone(), last.clone());
            async move {
                let known = last.lock().clone();
                let read = async |client: Client| client.helm_index(&remote.url, known.as_deref()).await;
                let index = Arc::new(call(&clients, &remote, read).await?);
                Ok(last.lock().insert(index).clone())
            }
        })
    }

    /// A chart's exact version is not polled.
    pub fn oci(
        &self,
        repository: Remote,
        revision: &str,
        is_chart: bool,
        probe_context: &ProbeContext,
    ) -> Result<(Resolved, Arc<Folder>)> {
        let is_fixed = revision.starts_with("sha256:")
            || (is_chart && !revision.is_empty() && Constraint::range(revision).is_none());
        let mutability = if is_fixed { Mutability::Fixed(probe_context.distrust_before) } else { Mutability::Moving };
        let clients = self.clients.clone();
        let resolved = self.tags.get(
            (repository.clone(), revision.to_owned(), is_fixed),
            mutability,
            probe_context,
            move |(remote, revision, _)| {
                let clients = clients.clone();
                async move {
                    call(&clients, &remote, async |client| client.oci_resolve(&registry(&remote)?, &revision).await)
                        .await
                }
            },
        )?;

        let (clients, folder) = (self.clients.clone(), self.folder.clone());
        let files = self.layers.get(
            (repository, resolved.digest.clone()),
            Mutability::Fixed(None),
            probe_context,
            move |(remote, digest)| {
                let (clients, folder) = (clients.clone(), folder.clone());
                async move {
                    let layer =
                        call(&clients, &remote, async |client| client.oci_pull(&registry(&remote)?, &digest).await)
                            .await?;
                    unpack(&remote, layer.bytes, layer.is_chart, folder)
                        .await
                        .map(|files| Arc::new(files.of_layer(layer.media_type)))
                }
            },
        )?;
        Ok((resolved, files))
    }

    pub fn file(&self, remote: Remote, probe_context: &ProbeContext) -> Result<Blob> {
        let clients = self.clients.clone();
        self.files.get(remote, Mutability::Moving, probe_context, move |remote| {
            let clients = clients.clone();
            async move { call(&clients, &remote, async |client| client.get(&remote.url).await).await.map(Blob::of) }
        })
    }
}

/// A mirror of a registry may be written as a web address.
pub fn registry(remote: &Remote) -> swell_registry::Result<OciRepository> {
    OciRepository::parse(remote.url.split_once("://").map_or(&remote.url, |(_, rest)| rest))
}

pub async fn call<T>(
    clients: &Clients,
    remote: &Remote,
    request: impl AsyncFnOnce(Client) -> swell_registry::Result<T>,
) -> Result<T> {
    let result = async { request(clients.of(remote)?).await };
    result.await.map_err(|error| {
        let reason =
            if error.kind == ErrorKind::Denied { Reason::RepositoryRefuses } else { Reason::RepositoryUnreachable };
        remote.failure("read", Error::transient(error.to_string()).because(reason))
    })
}

async fn unpack(remote: &Remote, archive: Vec<u8>, is_chart: bool, parent: Arc<PathBuf>) -> Result<Folder> {
    let unpacked =
        swell_pool::try_run(swell_pool::NO_PROJECT, move || Folder::unpack(&archive, is_chart, &parent)).await?;
    let folder = unpacked.map_err(|error| remote.failure("unpack what came from", error.because(Reason::Other)))?;
    tracing::info!(repository = %remote, "downloaded");
    Ok(folder)
}

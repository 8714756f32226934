//! Rendered manifests, stored by digest, compressed and sealed.
//!
//! A bundle is cut into messages on `swell.v1.<cluster>.bundle.<digest>.<n>`. Unlike the subjects of
//! JetStream's object store, these can be granted to a spoke cluster by cluster.

use std::collections::BTreeSet;

use async_nats::jetstream::stream;
use bytes::Bytes;
use futures::TryStreamExt;
use serde_json::Value;
use swell_credentials::Key;

use crate::{
    Address, Bus,
    envelope::{gunzip, gzip},
    streams,
};

/// A shorter message ends the bundle.
const CHUNK_BYTES: usize = 512 << 10;
const MAX_BUNDLE_BYTES: u64 = 1 << 30;

/// This error says why a bundle cannot be stored or read.
#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("the rendered manifests are not on the bus")]
    Missing,
    #[error("the rendered manifests are damaged, or the services do not share one SWELL_SECRET")]
    Damaged,
    #[error("cannot reach the bus: {0:#}")]
    Bus(#[from] anyhow::Error),
}

/// A bundle holds a list of manifests, compressed.
#[derive(Clone, PartialEq, Eq)]
pub struct Bundle(Bytes);

impl Bundle {
    pub fn pack(manifests: &[Value]) -> Self {
        let json = serde_json::to_vec(manifests).expect("JSON values serialise");
        Self(gzip(&json).into_boxed_slice().into())
    }

    pub fn unpack(&self) -> Result<Vec<Value>, BundleError> {
        let json = gunzip(&self.0, MAX_BUNDLE_BYTES).map_err(|_| BundleError::Damaged)?;
        serde_json::from_slice(&json).map_err(|_| BundleError::Damaged)
    }

    /// Holds Secret values: seal it before storing it.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes.into_boxed_slice().into())
    }
}

/// This handle stores and reads the bundles of one cluster, under that cluster's key.
#[derive(Clone)]
pub struct Bundles {
    bus: Bus,
    cluster: String,
    key: Key,
}

impl Bus {
    pub fn bundles(&self, cluster: &str) -> Bundles {
        Bundles { bus: self.clone(), cluster: cluster.to_owned(), key: self.cluster_key(cluster) }
    }
}

impl Bundles {
    /// Returns the digest. Storing the same bundle twice, even at once, is harmless.
    pub async fn put(&self, bundle: &Bundle) -> Result<String, BundleError> {
        let digest = self.key.digest(&bundle.0);
        // Each chunk is sealed alone, so that two writers' chunks can mix. The first is written
        // last, so that a listing never shows half a bundle.
        for index in (0..=bundle.0.len() / CHUNK_BYTES).rev() {
            let chunk = &bundle.0[index * CHUNK_BYTES..bundle.0.len().min((index + 1) * CHUNK_BYTES)];
            let sealed = Bytes::from(self.key.seal(chunk.to_vec()));
            let bytes = sealed.len();
            let publish = async { self.bus.jetstream().publish(self.subject(&digest, index), sealed).await?.await };
            if let Err(error) = publish.await {
                self.bus.recheck_streams();
                self.bus.writes.record_error(&error, bytes);
                return Err(anyhow::Error::from(error).into());
            }
        }
        Ok(digest)
    }

    pub async fn get(&self, digest: &str) -> Result<Bundle, BundleError> {
        if digest.is_empty() || !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(BundleError::Missing);
        }
        let mut content = Vec::new();
        for index in 0.. {
            let sealed = self.read(self.subject(digest, index)).await?.ok_or(BundleError::Missing)?;
            let chunk = self.key.open(sealed.to_vec()).ok_or(BundleError::Damaged)?;
            content.extend_from_slice(&chunk);
            if chunk.len() < CHUNK_BYTES {
                break;
            }
        }
        if self.key.digest(&content) != digest {
            return Err(BundleError::Damaged);
        }
        Ok(Bundle::from_bytes(content))
    }

    async fn read(&self, subject: String) -> anyhow::Result<Option<Bytes>> {
        anyhow::ensure!(self.bus.is_connected(), "there is no connection");
        if self.bus.spoke().is_none() {
            return Ok(self.bus.last_message(streams::BUNDLES, &subject).await?.map(|message| message.payload));
        }
        // This way of asking may lag behind a write, but only it can be granted cluster by cluster.
        match self
            .bus
            .jetstream()
            .get_stream_no_info(streams::BUNDLES)
            .await?
            .direct_get_last_for_subject(subject)
            .await
        {
            Ok(message) => Ok(Some(message.payload)),
            Err(error) if error.kind() == stream::DirectGetErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn remove(&self, digest: &str) -> anyhow::Result<()> {
        let stream = self.bus.jetstream().get_stream_no_info(streams::BUNDLES).await?;
        stream.purge().filter(self.subject(digest, "*")).await?;
        Ok(())
    }

    /// Every stored bundle of every cluster; an address's name is the digest.
    pub async fn list(bus: &Bus) -> anyhow::Result<BTreeSet<Address>> {
        let stream = bus.jetstream().get_stream_no_info(streams::BUNDLES).await?;
        let mut subjects = stream.info_with_subjects("swell.v1.*.bundle.*.0").await?;
        let mut found = BTreeSet::new();
        while let Some((subject, _)) = subjects.try_next().await? {
            found.extend(Address::from_subject(&subject));
        }
        Ok(found)
    }

    fn subject(&self, digest: &str, chunk: impl std::fmt::Display) -> String {
        format!("swell.v1.{}.bundle.{digest}.{chunk}", self.cluster)
    }
}

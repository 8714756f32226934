//! Finished renders, by key. They hold Secret values, so they are sealed.

use std::{
    io::Write,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use swell_credentials::Key;
use swell_render::Rendered;
use swell_store::Store;

/// An entry only spares a render after a revert or a lost bus: a current result lives on the bus.
const LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
const SWEEP: Duration = Duration::from_secs(3600);

/// The cache keeps finished renders on disk, compressed and sealed.
#[derive(Clone)]
pub struct Cache {
    store: Store,
    key: Key,
}

impl Cache {
    pub async fn open(folder: &Path, key: Key) -> Self {
        Self { store: Store::open(folder).await, key }
    }

    /// What an entry is stored and shared under.
    pub fn name_for(&self, inputs: &str) -> String {
        self.key.digest(inputs.as_bytes())
    }

    pub async fn get(&self, project: &str, name: &str) -> Option<Rendered> {
        let mut entry = self.store.get(name.to_owned()).await?;
        entry.truncate(entry.len().checked_sub(size_of::<u64>())?);
        self.unseal(project, entry).await
    }

    pub async fn unseal(&self, project: &str, sealed: Vec<u8>) -> Option<Rendered> {
        let packed = self.key.open(sealed)?;
        let unpack = move || serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(packed.as_slice()))).ok();
        swell_pool::try_run(project, unpack).await.ok()?
    }

    /// Blocks.
    pub fn seal(&self, rendered: &Rendered) -> std::io::Result<Vec<u8>> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&serde_json::to_vec(rendered)?)?;
        Ok(self.key.seal(encoder.finish()?))
    }

    pub async fn put(&self, name: &str, sealed: &[u8]) {
        self.store.put(name.to_owned(), [sealed, &now().to_be_bytes()].concat()).await;
    }

    pub async fn expire_forever(&self) {
        loop {
            tokio::time::sleep(SWEEP).await;
            let oldest = now().saturating_sub(LIFE.as_secs());
            self.store
                .retain(move |_, entry| entry.last_chunk().is_some_and(|time| u64::from_be_bytes(*time) > oldest))
                .await;
        }
    }

    pub async fn flush(&self) {
        self.store.flush().await;
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}

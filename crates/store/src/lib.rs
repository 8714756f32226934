//! A disposable on-disk cache, private to one process.
//!
//! Everything in it can be rebuilt, so no failure here is an error: a damaged folder is dropped,
//! and a failed read is a miss.

use std::{fs, path::Path, sync::Arc};

use swell_pool::panics::catch;
use tokio::{sync::Semaphore, task::spawn_blocking};

/// sled's default is 1 GiB; the operating system's page cache does the same job for free.
const MEMORY_BYTES: u64 = 2 << 20;
/// Each call takes a thread, and each thread keeps memory of its own.
const CALLS_AT_ONCE: usize = 2;

/// Caches values on disk. Anything in it may be lost.
#[derive(Clone)]
pub struct Store {
    db: Option<sled::Db>,
    turns: Arc<Semaphore>,
}

impl Store {
    pub async fn open(dir: impl AsRef<Path>) -> Self {
        let dir = dir.as_ref().to_owned();
        let db = spawn_blocking(move || open_or_rebuild(&dir)).await.ok().flatten();
        Self { db, turns: Semaphore::new(CALLS_AT_ONCE).into() }
    }

    pub async fn get(&self, key: impl Into<Vec<u8>>) -> Option<Vec<u8>> {
        let key = key.into();
        self.run(move |db| Ok(db.get(key)?.map(|value| value.to_vec()))).await.flatten()
    }

    pub async fn put(&self, key: impl Into<Vec<u8>>, value: Vec<u8>) {
        let key = key.into();
        self.run(move |db| db.insert(key, value)).await;
    }

    pub async fn remove(&self, key: impl Into<Vec<u8>>) {
        let key = key.into();
        self.run(move |db| db.remove(key)).await;
    }

    /// Removes every entry for which `keep(key, value)` is false.
    pub async fn retain(&self, mut keep: impl FnMut(&[u8], &[u8]) -> bool + Send + 'static) {
        self.run(move |db| {
            for entry in db.iter() {
                let (key, value) = entry?;
                if !keep(&key, &value) {
                    db.remove(key)?;
                }
            }
            Ok(())
        })
        .await;
    }

    /// Writes reach the disk within a second anyway; this is for a clean stop.
    pub async fn flush(&self) {
        self.run(|db| db.flush()).await;
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&sled::Db) -> sled::Result<T> + Send + 'static,
    ) -> Option<T> {
        let db = self.db.clone()?;
        let _turn = self.turns.acquire().await;
        let result = spawn_blocking(move || catch(|| work(&db))).await.ok()?.ok()?;
        result.inspect_err(|error| tracing::warn!(%error, "the cache failed")).ok()
    }
}

fn open_or_rebuild(dir: &Path) -> Option<sled::Db> {
    let open = || {
        let config = sled::Config::new().path(dir).cache_capacity(MEMORY_BYTES).flush_every_ms(Some(1000));
        // sled panics on some kinds of damage.
        catch(|| config.open().map_err(|error| error.to_string()))
            .unwrap_or_else(|_| Err("the files are damaged".to_owned()))
    };
    let result = open().or_else(|error| {
        if error.contains("could not acquire lock") {
            return Err("another process uses it; give each process its own --state-dir".to_owned());
        }
        tracing::warn!(dir = %dir.display(), error, "dropping a cache that does not open");
        fs::remove_dir_all(dir).map_err(|error| error.to_string())?;
        open()
    });
    result.inspect_err(|error| tracing::warn!(dir = %dir.display(), error, "running without a cache")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_damaged_folder_is_rebuilt() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("conf"), "not what sled wrote here").unwrap();
        fs::write(dir.path().join("db"), vec![0xAB; 100_000]).unwrap();

        let store = Store::open(dir.path()).await;
        store.put("key", b"value".to_vec()).await;
        assert_eq!(store.get("key").await.unwrap(), b"value");
    }

    #[tokio::test]
    async fn the_space_of_overwritten_values_is_used_again() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path()).await;
        for round in 0..20_000_u32 {
            store.put((round % 5).to_string(), vec![round as u8; 2000]).await;
            if round % 100 == 0 {
                store.flush().await;
            }
        }
        let size = fs::metadata(dir.path().join("db")).unwrap().len();
        assert!(size < 10_000_000, "40 MB of writes to 10 kB of values left {size} bytes");
    }

    #[tokio::test]
    async fn a_folder_in_use_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let first = Store::open(dir.path()).await;
        first.put("key", b"value".to_vec()).await;

        let second = Store::open(dir.path()).await;
        second.put("key", b"other".to_vec()).await;
        assert_eq!(second.get("key").await, None);
        assert_eq!(first.get("key").await.unwrap(), b"value");
    }
}

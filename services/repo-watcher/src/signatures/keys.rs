//! The keys of argocd-gpg-keys-cm, and the verdicts that were reached with them.

use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use swell_cluster::Data;
use swell_gpg::{Keyring, Signature};
use swell_render::{Error, Result};
use tokio::{sync::OnceCell, time::Instant};

use super::object::SignedObject;

/// A key or a signature that expires is noticed after this time at the latest.
const VERDICT_LIFETIME: Duration = Duration::from_secs(6 * 3600);
const MAX_VERDICTS: usize = 100_000;

/// Holds one version of the hub's keys. Only its clones are equal to it.
#[derive(Clone, Default)]
pub struct Keys(Arc<Inner>);

#[derive(Default)]
struct Inner {
    data: Arc<Data>,
    /// It is made when a signature is first checked, so a hub that requires none needs no `gpg`.
    keyring: OnceCell<Keyring>,
    /// By the id of the commit or tag.
    verdicts: Mutex<HashMap<String, (Instant, Arc<Verdict>)>>,
}

/// Says who made a commit or a tag, and who signed it.
pub struct Verdict {
    pub author: String,
    pub signature: Signature,
}

impl PartialEq for Keys {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Keys {}

impl Hash for Keys {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl Keys {
    /// Returns the keys in `data`. If those are the same, their verdicts are kept.
    pub fn updated(&self, data: Arc<Data>) -> Self {
        if self.0.data == data { self.clone() } else { Self(Arc::new(Inner { data, ..Inner::default() })) }
    }

    /// Judges the object with this id. `read` is awaited only if there is no verdict on it yet.
    pub(super) async fn judge(
        &self,
        id: &str,
        read: impl Future<Output = Result<SignedObject>>,
    ) -> Result<Arc<Verdict>> {
        let known = self.0.verdicts.lock().get(id).cloned();
        if let Some((_, verdict)) = known.filter(|(at, _)| at.elapsed() < VERDICT_LIFETIME) {
            return Ok(verdict);
        }
        let SignedObject { payload, signature, author } = read.await?;
        let signature = if signature.is_empty() {
            Signature::default()
        } else {
            let keyring = self.0.keyring.get_or_try_init(|| self.import()).await.map_err(failed)?;
            keyring.verify(&payload, &signature).await.map_err(failed)?
        };
        let verdict = Arc::new(Verdict { author, signature });
        let mut verdicts = self.0.verdicts.lock();
        if verdicts.len() >= MAX_VERDICTS {
            verdicts.clear();
        }
        verdicts.insert(id.to_owned(), (Instant::now(), verdict.clone()));
        Ok(verdict)
    }

    /// An entry that is no key does not stop the others.
    async fn import(&self) -> std::result::Result<Keyring, swell_gpg::Error> {
        let mut keyring = Keyring::new()?;
        for (name, key) in self.0.data.iter() {
            if swell_gpg::key_id(name).is_none() {
                tracing::warn!("{name} in {} is left out: its name must be the key's ID", swell_gpg::CONFIG_MAP);
                continue;
            }
            match keyring.import(key.as_bytes()).await {
                Err(error @ (swell_gpg::Error::NoKey | swell_gpg::Error::PrivateKey)) => {
                    tracing::warn!("{name} in {}: {error}", swell_gpg::CONFIG_MAP);
                }
                imported => imported?,
            }
        }
        Ok(keyring)
    }
}

fn failed(error: swell_gpg::Error) -> Error {
    Error::transient(format!("cannot check a signature: {error}"))
}

//! All that a spoke is given.

use anyhow::{Context, Result};
use async_nats::{AuthError, ConnectOptions};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use nkeys::KeyPair;
use serde::{Deserialize, Serialize};

use crate::{Key, tls};

/// These credentials let a shard in another cluster onto the hub's NATS, for its own cluster only.
#[derive(Serialize, Deserialize)]
pub struct SpokeCredentials {
    /// The id of the cluster that it serves.
    pub cluster: String,
    /// Tells this hub's Lease in the cluster from another hub's.
    pub hub: String,
    pub(crate) token: String,
    pub(crate) seed: String,
    pub(crate) authority: String,
    pub(crate) key: [u8; 32],
}

impl SpokeCredentials {
    /// One word, for `SWELL_SPOKE`.
    pub fn encode(&self) -> String {
        BASE64.encode(serde_json::to_vec(self).expect("strings and numbers serialise"))
    }

    pub fn decode(text: &str) -> Result<Self> {
        // A parser's own error could repeat the text.
        (BASE64.decode(text.trim()).ok().and_then(|json| serde_json::from_slice(&json).ok()))
            .context("SWELL_SPOKE is not as `swell spoke add` printed it: copy it again, whole")
    }

    pub fn login(&self) -> Result<ConnectOptions> {
        let user = KeyPair::from_seed(&self.seed).ok().context("SWELL_SPOKE is damaged: copy it again")?;
        let options = login(self.token.clone(), user).custom_inbox_prefix(Self::inbox_prefix(&self.cluster));
        // The other servers of a NATS cluster announce addresses that work only inside the hub.
        tls::trust(options.ignore_discovered_servers(), BASE64.decode(&self.authority)?)
    }

    /// A spoke gets replies only on subjects that begin with this.
    pub fn inbox_prefix(cluster: &str) -> String {
        format!("_INBOX_{cluster}")
    }

    pub fn cluster_key(&self) -> Key {
        Key::from_bytes(self.key)
    }
}

pub(crate) fn login(token: String, user: KeyPair) -> ConnectOptions {
    ConnectOptions::with_jwt(token, move |nonce| std::future::ready(user.sign(&nonce).map_err(AuthError::new)))
}

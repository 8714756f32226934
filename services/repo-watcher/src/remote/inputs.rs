//! The inputs of compiled Applications, from their Secrets on the hub.

use std::{io::Read, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::read::GzDecoder;
use swell_api::inputs::{self, Inputs, KEY, SALT, URL, secret_name};
use swell_cluster::{Hub, Resource};
use swell_manifest::Digest;
use swell_pool::Limiter;
use swell_render::{Error, Result};
use swell_util::WeakMap;
use tokio::sync::watch;

use super::{
    CALL_TIMEOUT, CALLS_AT_ONCE, ProbeContext,
    probe::{Mutability, Probes},
};
use crate::{access::LISTING_TIMEOUT, config::Config};

/// A Secret holds 1 MiB, and manifests shrink to a twentieth at best.
const MAX_UNPACKED_BYTES: u64 = 64 << 20;

type Parsed = WeakMap<Digest, Inputs>;

/// Reads and caches the Secrets that hold the inputs of compiled Applications.
pub struct InputSecrets {
    hub: Hub,
    /// By Application too: to know a digest gives no right to what it names.
    secrets: Probes<(String, Digest), Arc<Inputs>>,
    /// Applications whose Secrets have proved equal share one copy.
    parsed: Arc<Parsed>,
}

impl InputSecrets {
    pub fn new(hub: Hub, config: &watch::Receiver<Arc<Config>>) -> Self {
        let limiter = Limiter::new(CALLS_AT_ONCE, CALL_TIMEOUT);
        Self { hub, secrets: Probes::new("read inputs", config, &limiter), parsed: Arc::default() }
    }

    /// `None` for an Application in any other namespace than the hub's, whose name may be that of one in it.
    pub fn for_namespace(&self, namespace: &str) -> Option<&Self> {
        (namespace == self.hub.namespace).then_some(self)
    }

    pub fn get(&self, application: &str, revision: &str, probe_context: &ProbeContext) -> Result<Arc<Inputs>> {
        let digest = revision.parse::<Digest>().ok().filter(|digest| digest.to_string() == revision);
        let digest =
            digest.ok_or_else(|| Error::input(format!("the targetRevision of {URL} must be 64 hexadecimal digits")))?;
        let (hub, parsed) = (self.hub.clone(), self.parsed.clone());
        self.secrets.get(
            (application.to_owned(), digest),
            Mutability::Fixed(None),
            probe_context,
            move |(application, digest)| {
                let (hub, parsed) = (hub.clone(), parsed.clone());
                async move {
                    let name = secret_name(&application, &digest.to_string());
                    let read = async {
                        let (packed, salt) = download(&hub, &name).await?;
                        swell_pool::try_run(swell_pool::NO_PROJECT, move || unpack(&packed, &salt, digest, &parsed))
                            .await?
                    };
                    read.await.map_err(|error: Error| error.within(format!("the Secret {name}")))
                }
            },
        )
    }
}

/// The packed inputs, and their salt.
async fn download(hub: &Hub, name: &str) -> Result<(Vec<u8>, Vec<u8>)> {
    let secrets = Resource::secrets();
    let answer = tokio::time::timeout(LISTING_TIMEOUT, hub.client.get(&secrets, &hub.namespace, name)).await;
    let secret = answer.map_err(|_| Error::transient("the hub did not answer in time"))?;
    let secret = secret.map_err(|error| Error::transient(error.to_string()))?;
    let secret = secret.ok_or_else(|| Error::transient("it does not exist yet"))?;
    let read = |key: &str| secret["data"][key].as_str().and_then(|text| STANDARD.decode(text).ok());
    let packed = read(KEY).ok_or_else(|| Error::transient(format!("it has no key {KEY}")))?;
    Ok((packed, read(SALT).unwrap_or_default()))
}

fn unpack(packed: &[u8], salt: &[u8], revision: Digest, parsed: &Parsed) -> Result<Arc<Inputs>> {
    let mut json = Vec::new();
    let read = GzDecoder::new(packed).take(MAX_UNPACKED_BYTES + 1).read_to_end(&mut json);
    if read.map_err(|_| Error::transient("it is not gzipped"))? as u64 > MAX_UNPACKED_BYTES {
        return Err(Error::input(format!("it unpacks to more than the limit of {} MiB", MAX_UNPACKED_BYTES >> 20)));
    }
    if inputs::revision(salt, &json) != revision {
        return Err(Error::transient("its content does not have the digest in targetRevision"));
    }
    let digest = Digest::of_bytes(&json);
    if let Some(known) = parsed.get(&digest) {
        return Ok(known);
    }
    // The parser's own message would quote the value.
    let inputs = serde_json::from_slice(&json).map_err(|_| Error::input("it does not hold inputs"))?;
    Ok(parsed.get_or_insert_with(&digest, || inputs))
}

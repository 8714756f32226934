//! The GnuPG public keys in argocd-gpg-keys-cm.
//!
//! Reading a key starts `gpg`, so such a call takes one of its client's turns for renders.

use parking_lot::Mutex;
use serde_json::{Value, json};
use swell_cluster::{Data, Resource};
use swell_gpg::{CONFIG_MAP, Keyring, PublicKey};

use crate::{
    access::Need,
    call::Call,
    error::{Code, Error, Result},
    hub,
    requests::gpgkey::{CreateRequest, Query},
};

const MAX_KEYS_AT_ONCE: usize = 100;
/// Kubernetes stores no more in a ConfigMap.
const MAX_DATA_BYTES: usize = 1 << 20;

impl From<swell_gpg::Error> for Error {
    fn from(error: swell_gpg::Error) -> Self {
        match error {
            swell_gpg::Error::NoKey | swell_gpg::Error::PrivateKey => Self::invalid(format!("keyData: {error}")),
            _ => Self::new(Code::Internal, error.to_string()),
        }
    }
}

/// As in Argo CD, a right is for all keys or for none.
pub fn need(action: &'static str) -> Result<Need> {
    Ok(Need::Permission("gpgkeys", action, String::new()))
}

pub async fn list(call: Call, _: Query) -> Result<Value> {
    let _permit = call.client.previews.acquire().await;
    let mut keyring = Keyring::new()?;
    for (name, data) in stored(&call).await? {
        if swell_gpg::key_id(&name).is_some() {
            import_stored(&mut keyring, &name, &data).await?;
        }
    }
    let mut keys = keyring.list().await?;
    keys.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(json!({"metadata": {}, "items": keys.iter().map(describe).collect::<Vec<_>>()}))
}

pub async fn get(call: Call, request: Query) -> Result<Value> {
    let id = read_id(&request)?;
    let entry = stored(&call).await?.into_iter().find(|(name, _)| is_named(name, &id));
    let (name, data) = entry.ok_or_else(|| no_such_key(&id))?;
    let _permit = call.client.previews.acquire().await;
    let mut keyring = Keyring::new()?;
    import_stored(&mut keyring, &name, &data).await?;
    let key = keyring.list().await?.into_iter().find(|key| key.id == id);
    let key = key.ok_or_else(|| Error::precondition(format!("{name} in {CONFIG_MAP} holds a key with another ID")))?;
    Ok(describe_with(&key, &data))
}

/// A key that is there already is skipped, unless `upsert` asks to replace it, as after its expiry was extended.
pub async fn create(call: Call, request: CreateRequest) -> Result<Value> {
    let data = request.publickey.map(|key| key.key_data).unwrap_or_default();
    if data.trim().is_empty() {
        return Err(Error::invalid("submitted key data is empty: put an exported public key into keyData"));
    }
    if data.len() > MAX_DATA_BYTES {
        return Err(Error::invalid("keyData is larger than the limit of 1 MiB"));
    }
    if request.upsert {
        // An older copy of a key would undo its revocation.
        call.require("gpgkeys", "delete", "")?;
    }
    let _permit = call.client.previews.acquire().await;
    let mut keyring = Keyring::new()?;
    keyring.import(data.as_bytes()).await?;
    let found = keyring.list().await?;
    if found.len() > MAX_KEYS_AT_ONCE {
        return Err(Error::invalid(format!("keyData holds more than {MAX_KEYS_AT_ONCE} keys: send them in parts")));
    }
    let mut keys = Vec::new();
    for key in found {
        keys.push((keyring.export(&key).await?, key));
    }

    let skipped = Mutex::new(Vec::new());
    edit(&call, |stored| {
        let mut skipped = skipped.lock();
        skipped.clear();
        for (data, key) in &keys {
            if request.upsert || !stored.keys().any(|name| is_named(name, &key.id)) {
                stored.retain(|name, _| !is_named(name, &key.id));
                stored.insert(key.id.clone(), data.clone());
            } else {
                skipped.push(key.id.clone());
            }
        }
        Ok(())
    })
    .await?;
    let skipped = skipped.into_inner();
    let created = keys.iter().filter(|(_, key)| !skipped.contains(&key.id));
    let items: Vec<_> = created.map(|(data, key)| describe_with(key, data)).collect();
    Ok(json!({"created": {"metadata": {}, "items": items}, "skipped": skipped}))
}

pub async fn delete(call: Call, request: Query) -> Result<Value> {
    let id = read_id(&request)?;
    edit(&call, |stored| {
        let before = stored.len();
        stored.retain(|name, _| !is_named(name, &id));
        if stored.len() < before { Ok(()) } else { Err(no_such_key(&id)) }
    })
    .await?;
    Ok(json!({}))
}

fn read_id(request: &Query) -> Result<String> {
    swell_gpg::key_id(&request.key_id).ok_or_else(|| {
        Error::invalid(format!(
            "{:?} is not a valid GnuPG key ID: keyID takes its 16 hexadecimal digits, or the fingerprint's 40",
            request.key_id
        ))
    })
}

fn is_named(entry: &str, id: &str) -> bool {
    swell_gpg::key_id(entry).is_some_and(|own| own == id)
}

fn no_such_key(id: &str) -> Error {
    Error::not_found(format!("no such key: {id}"))
}

async fn import_stored(keyring: &mut Keyring, name: &str, data: &str) -> Result<()> {
    keyring.import(data.as_bytes()).await.map_err(|error| match error {
        swell_gpg::Error::NoKey | swell_gpg::Error::PrivateKey => {
            Error::precondition(format!("{name} in {CONFIG_MAP} must be mended or removed: {error}"))
        }
        other => other.into(),
    })
}

fn describe(key: &PublicKey) -> Value {
    let PublicKey { id, fingerprint, owner, trust, algorithm } = key;
    json!({"keyID": id, "fingerprint": fingerprint, "owner": owner, "trust": trust, "subType": algorithm})
}

fn describe_with(key: &PublicKey, data: &str) -> Value {
    let mut described = describe(key);
    described["keyData"] = data.into();
    described
}

fn data_of(config_map: &Value) -> Data {
    serde_json::from_value(config_map["data"].clone()).unwrap_or_default()
}

async fn stored(call: &Call) -> Result<Data> {
    let hub = &call.api.hub;
    Ok(data_of(&hub.client.get(&Resource::config_maps(), &hub.namespace, CONFIG_MAP).await?.unwrap_or_default()))
}

async fn edit(call: &Call, change: impl Fn(&mut Data) -> Result<()>) -> Result<()> {
    let (hub, config_maps) = (&call.api.hub, Resource::config_maps());
    let edited = hub::edit(hub, &config_maps, (&hub.namespace, CONFIG_MAP), |config_map| {
        let mut data = data_of(config_map);
        change(&mut data)?;
        if config_map.is_null() {
            // Argo CD sees only the ConfigMaps that have this label.
            config_map["metadata"]["labels"] = json!({"app.kubernetes.io/part-of": "argocd"});
        }
        config_map["data"] = json!(data);
        Ok(())
    });
    edited.await.map(drop)
}

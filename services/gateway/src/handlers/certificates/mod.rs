//! The SSH host keys and the TLS certificates by which repositories' servers are trusted.

mod known_hosts;
mod tls;
mod x509;

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use swell_cluster::{Data, Resource};

use crate::{
    access::Need,
    call::Call,
    error::{Error, Result},
    hub,
    requests::certificate::{self, CreateRequest, Query},
};

/// An entry is one host key, or one certificate, of one server.
#[derive(Clone, Debug, PartialEq)]
struct Entry {
    server: String,
    /// The key's algorithm.
    algorithm: String,
    /// A host key in Base64, or certificates in PEM.
    data: String,
    /// A host key's fingerprint, or a certificate's subject.
    info: String,
}

/// This says why an entry cannot be added.
#[derive(Debug, PartialEq, thiserror::Error)]
enum EntryError {
    #[error("invalid hostname in request: {0:?}")]
    Host(String),
    #[error("the key for '{0}' is not a host key of its certSubType: send what ssh-keyscan prints")]
    Key(String),
    #[error("no valid PEM data received for '{0}': send X.509 certificates, and nothing else")]
    Pem(String),
    #[error("key for '{0}' (subtype: '{1}') already exists, and upsert was not specified")]
    KeyExists(String, String),
    #[error("TLS certificate for server '{0}' already exists, and upsert was not specified")]
    CertificateExists(String),
}

type Added = std::result::Result<Vec<Entry>, EntryError>;
type Selector<'a> = &'a dyn Fn(&Entry) -> bool;

/// A store is the ConfigMap that holds the entries of one `certType`.
struct Store {
    cert_type: &'static str,
    config_map: &'static str,
    list: fn(&Data) -> Vec<Entry>,
    /// Takes whether it may replace an entry, and returns those that are new or changed.
    add: fn(&mut Data, &Entry, bool) -> Added,
    remove: fn(&mut Data, Selector) -> Vec<Entry>,
}

static STORES: [Store; 2] = [
    Store {
        cert_type: "ssh",
        config_map: "argocd-ssh-known-hosts-cm",
        list: known_hosts::list,
        add: known_hosts::add,
        remove: known_hosts::remove,
    },
    Store {
        cert_type: "https",
        config_map: "argocd-tls-certs-cm",
        list: tls::list,
        add: tls::add,
        remove: tls::remove,
    },
];

impl Store {
    fn of(cert_type: &str) -> Result<&'static Self> {
        let cert_type = if cert_type == "tls" { "https" } else { cert_type };
        let store = STORES.iter().find(|store| store.cert_type == cert_type);
        store.ok_or_else(|| Error::invalid(format!("unknown certificate type: {cert_type:?}; use ssh or https")))
    }

    fn selected(query: &Query) -> Result<&'static [Self]> {
        match query.cert_type.as_str() {
            "" | "*" => Ok(&STORES),
            cert_type => Self::of(cert_type).map(std::slice::from_ref),
        }
    }

    /// As in Argo CD, `certSubType` selects only among host keys. The brackets of `[host]:port` are no pattern.
    fn selects(&self, query: &Query, entry: &Entry) -> bool {
        let pattern = query.host_name_pattern.replace('[', "\\[").replace(']', "\\]");
        (pattern.is_empty() || swell_policy::glob_matches(&pattern, &entry.server))
            && (self.cert_type != "ssh" || ["", "*", &entry.algorithm].contains(&query.cert_sub_type.as_str()))
    }

    async fn read(&self, call: &Call) -> Result<Data> {
        let found = call.api.hub.client.get(&Resource::config_maps(), &call.world.namespace, self.config_map).await?;
        Ok(data_of(&found.unwrap_or_default()))
    }

    /// Returns the entries that `change` has given, as they are shown.
    async fn edit(&self, call: &Call, change: impl Fn(&mut Data) -> Result<Vec<Entry>>) -> Result<Vec<Value>> {
        let changed = Mutex::new(Vec::new());
        hub::edit(&call.api.hub, &Resource::config_maps(), (&call.world.namespace, self.config_map), |object| {
            let mut data = data_of(object);
            let entries = change(&mut data)?;
            if !entries.is_empty() {
                object["data"] = json!(data);
                // Argo CD reads only ConfigMaps with this label.
                object["metadata"]["labels"]["app.kubernetes.io/part-of"] = "argocd".into();
            }
            *changed.lock() = entries;
            Ok(())
        })
        .await?;
        Ok(changed.into_inner().iter().map(|entry| self.show(entry)).collect())
    }

    fn show(&self, entry: &Entry) -> Value {
        json!({
            "serverName": entry.server,
            "certType": self.cert_type,
            "certSubType": entry.algorithm,
            "certData": BASE64_STANDARD.encode(&entry.data),
            "certInfo": entry.info,
        })
    }
}

fn data_of(config_map: &Value) -> Data {
    serde_json::from_value(config_map["data"].clone()).unwrap_or_default()
}

/// A name in DNS, or an IPv4 address.
fn is_host(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    name.len() <= 253 && name.strip_suffix('.').unwrap_or(name).split('.').all(is_label)
}

/// The policy has no names for certificates, so a right covers all of them.
pub fn need(action: &'static str) -> Result<Need> {
    Ok(Need::Permission("certificates", action, String::new()))
}

pub async fn list(call: Call, query: Query) -> Result<Value> {
    let mut items = Vec::new();
    for store in Store::selected(&query)? {
        let (data, query) = (store.read(&call).await?, query.clone());
        let shown = call.compute(move |_| {
            let selected = (store.list)(&data).into_iter().filter(|entry| store.selects(&query, entry));
            Ok(selected.map(|entry| store.show(&Entry { data: String::new(), ..entry })).collect::<Vec<_>>())
        });
        items.extend(shown.await?);
    }
    Ok(json!({"metadata": {}, "items": items}))
}

fn read_sent(sent: certificate::Certificate) -> Result<(&'static Store, Entry)> {
    let data = BASE64_STANDARD.decode(&sent.cert_data).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let data =
        data.ok_or_else(|| Error::invalid(format!("the certData of {:?} must be text in Base64", sent.server_name)))?;
    let entry = Entry { server: sent.server_name, algorithm: sent.cert_sub_type, data, info: String::new() };
    Ok((Store::of(&sent.cert_type)?, entry))
}

/// Nothing is stored if one entry is refused.
pub async fn create(call: Call, request: CreateRequest) -> Result<Value> {
    const MAX_ENTRIES: usize = 1000;
    let sent = request.certificates.unwrap_or_default().items;
    if sent.len() > MAX_ENTRIES {
        return Err(Error::invalid(format!("a request may add {MAX_ENTRIES} certificates: send several")));
    }
    let sent = sent.into_iter().map(read_sent).collect::<Result<Vec<_>>>()?;
    let add = |store: &Store, data: &mut Data| -> Result<Vec<Entry>> {
        let mut added = Vec::new();
        for (_, entry) in sent.iter().filter(|(own, _)| own.cert_type == store.cert_type) {
            added.extend((store.add)(data, entry, request.upsert).map_err(Error::invalid)?);
        }
        Ok(added)
    };
    for store in &STORES {
        add(store, &mut store.read(&call).await?)?;
    }
    let mut items = Vec::new();
    for store in &STORES {
        items.extend(store.edit(&call, |data| add(store, data)).await?);
    }
    Ok(json!({"metadata": {}, "items": items}))
}

pub async fn delete(call: Call, query: Query) -> Result<Value> {
    let mut items = Vec::new();
    for store in Store::selected(&query)? {
        items.extend(store.edit(&call, |data| Ok((store.remove)(data, &|entry| store.selects(&query, entry)))).await?);
    }
    Ok(json!({"metadata": {}, "items": items}))
}

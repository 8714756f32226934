//! How a cluster is kept in its Secret, and what of that is shown.

use serde_json::{Value, json};
use swell_api::{
    names::{COMPILED, LAST_APPLIED, REFRESH, SECRET_TYPE, SKIP_RECONCILE},
    switching::{Mark, RUN_BY},
};
use swell_cluster::{ALIAS_LABEL, Clusters, Data, IN_CLUSTER, IN_CLUSTER_SERVER, SPOKE_KEY, Secret};
use swell_manifest::Object;
use swell_mask::without_logins;

use crate::error::{Error, Result};

/// An update may name these in `updatedFields`.
pub const FIELDS: [&str; 8] =
    ["name", "namespaces", "config", "shard", "clusterResources", "labels", "annotations", "project"];

/// Argo CD marks the Secrets that it has made with this.
const MANAGED_BY: &str = "managed-by";

/// A registration is one cluster Secret. The hub's own cluster may have one with no Secret behind it.
#[derive(Clone, Default, PartialEq)]
pub struct Registration {
    /// The Secret's name; empty while there is none.
    pub secret: String,
    pub labels: Data,
    pub annotations: Data,
    pub data: Data,
}

impl Registration {
    pub fn of(object: &Value) -> Self {
        let Secret { name, labels, data } = Secret::of(object);
        Self { secret: name, labels, annotations: texts(&object["metadata"]["annotations"]), data }
    }

    pub fn to_secret(&self) -> Secret {
        Secret { name: self.secret.clone(), labels: self.labels.clone(), data: self.data.clone() }
    }

    /// A cluster of which only the address is known yet.
    pub fn at(server: &str) -> Self {
        Self {
            labels: [(SECRET_TYPE.into(), "cluster".into())].into(),
            data: [("server".into(), server.trim().trim_end_matches('/').into())].into(),
            ..Self::default()
        }
    }

    /// The hub's own cluster, while it has no Secret.
    pub fn in_cluster() -> Self {
        let mut own = Self::at(IN_CLUSTER_SERVER);
        own.data.insert("name".into(), IN_CLUSTER.into());
        own
    }

    pub fn field(&self, key: &str) -> &str {
        self.data.get(key).map_or("", |value| value.trim())
    }

    /// The address by which the API and the policy know it.
    pub fn server(&self) -> String {
        without_logins(self.field("server"))
    }

    pub fn has_server(&self, server: &str) -> bool {
        self.server().trim_end_matches('/') == without_logins(server).trim_end_matches('/')
    }

    /// Its token in NATS subjects.
    pub fn id(&self) -> String {
        Clusters::id_of(self.field("server"))
    }

    pub fn rbac_name(&self) -> String {
        match self.field("project") {
            "" => self.server(),
            project => format!("{project}/{}", self.server()),
        }
    }

    pub fn is_alias(&self) -> bool {
        self.labels.contains_key(ALIAS_LABEL)
    }

    pub fn is_spoke(&self) -> bool {
        self.data.contains_key(SPOKE_KEY) && self.id() != IN_CLUSTER
    }

    /// The generator keeps its Secret in step with a Cluster or a SveltosCluster.
    pub fn is_discovered(&self) -> bool {
        self.labels.contains_key(COMPILED)
    }

    pub fn is_paused(&self) -> bool {
        let [skip, run_by] = [SKIP_RECONCILE, RUN_BY].map(|name| self.annotations.get(name).map(String::as_str));
        Mark::read(skip, run_by) == Mark::Paused
    }

    /// Its `config`, without the fields that say nothing.
    pub fn config(&self) -> Value {
        pruned(serde_json::from_str(self.field("config")).unwrap_or_default()).unwrap_or_else(|| json!({}))
    }

    /// Holds only fields that are known to be no credential.
    fn shown_config(&self) -> Value {
        let config = self.config();
        json!({
            "tlsClientConfig": {
                "insecure": config.pointer("/tlsClientConfig/insecure") == Some(&json!(true)),
                "serverName": config.str_at("/tlsClientConfig/serverName"),
            },
            "proxyUrl": without_logins(config.str_at("/proxyUrl")),
            "disableCompression": config["disableCompression"] == true,
        })
    }

    /// Takes the `fields` of a cluster that a client has sent.
    pub fn take(&mut self, sent: &Value, fields: &[&str]) -> Result<()> {
        for &field in fields {
            let text = match field {
                "name" if sent.str_at("/name").is_empty() => self.server(),
                "name" | "project" => sent[field].as_str().unwrap_or_default().to_owned(),
                "namespaces" => {
                    sent.list_at("/namespaces").iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",")
                }
                "shard" => sent[field].as_i64().map(|shard| shard.to_string()).unwrap_or_default(),
                "clusterResources" => if sent[field] == true { "true" } else { "" }.to_owned(),
                "config" => match pruned(sent[field].clone()) {
                    // Credentials are never shown, so a client that sends back what it got must not lose them.
                    Some(config) if Some(&config) != pruned(self.shown_config()).as_ref() => config.to_string(),
                    _ => continue,
                },
                "labels" => {
                    replace_shown(&mut self.labels, &sent[field], is_hidden_label);
                    continue;
                }
                "annotations" => {
                    replace_shown(&mut self.annotations, &sent[field], is_hidden_annotation);
                    continue;
                }
                other => {
                    let advice = swell_api::suggest(other, FIELDS);
                    return Err(Error::invalid(format!("updatedFields cannot name {other:?}: {advice}")));
                }
            };
            if text.is_empty() {
                self.data.remove(field);
            } else {
                self.data.insert(field.into(), text);
            }
        }
        Ok(())
    }

    /// Whether it has nothing that would bind other projects if it were the hub's own Secret.
    pub fn is_only_a_name(&self) -> bool {
        let shown = self.show();
        self.config() == json!({})
            && ["labels", "annotations", "namespaces"].iter().all(|key| pruned(shown[key].clone()).is_none())
    }

    /// The cluster as the API shows it, without its state.
    pub fn show(&self) -> Value {
        let shown = |entries: &Data, is_hidden: fn(&str, &str) -> bool| -> Data {
            entries.clone().into_iter().filter(|(key, value)| !is_hidden(key, value)).collect()
        };
        let namespaces = self.field("namespaces").split(',').map(str::trim).filter(|name| !name.is_empty());
        let mut cluster = json!({
            "server": self.server(),
            "name": self.field("name"),
            "project": self.field("project"),
            "config": self.shown_config(),
            "namespaces": namespaces.collect::<Vec<_>>(),
            "clusterResources": self.field("clusterResources") == "true",
            "labels": shown(&self.labels, is_hidden_label),
            "annotations": shown(&self.annotations, is_hidden_annotation),
        });
        if let Ok(shard) = self.field("shard").parse::<i64>() {
            cluster["shard"] = shard.into();
        }
        if let Some(time) = self.annotations.get(REFRESH).and_then(|time| time.parse::<jiff::Timestamp>().ok()) {
            cluster["refreshRequestedAt"] = json!(time);
        }
        cluster
    }
}

fn texts(map: &Value) -> Data {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

fn is_hidden_label(key: &str, _: &str) -> bool {
    [SECRET_TYPE, ALIAS_LABEL].contains(&key)
}

/// kubectl and its like keep a copy of the whole Secret in an annotation.
fn is_hidden_annotation(key: &str, value: &str) -> bool {
    let is_copy = || serde_json::from_str::<Value>(value).is_ok_and(|copy| copy["kind"] == "Secret");
    [LAST_APPLIED, MANAGED_BY, REFRESH].contains(&key) || is_copy()
}

/// A client can neither set nor remove the entries that it is not shown.
fn replace_shown(entries: &mut Data, sent: &Value, is_hidden: fn(&str, &str) -> bool) {
    entries.retain(|key, value| is_hidden(key, value));
    entries.extend(texts(sent).into_iter().filter(|(key, value)| !is_hidden(key, value)));
}

/// Go's clients send every field, set or not. A program's arguments and variables stay as they are.
fn pruned(value: Value) -> Option<Value> {
    match value {
        Value::Object(fields) => {
            let keep = |(key, value): (String, Value)| {
                let is_variables = key == "env" && value.as_object().is_some_and(|names| !names.is_empty());
                Some((key, if is_variables { value } else { pruned(value)? }))
            };
            let fields: serde_json::Map<_, _> = fields.into_iter().filter_map(keep).collect();
            (!fields.is_empty()).then_some(Value::Object(fields))
        }
        Value::Null | Value::Bool(false) => None,
        Value::String(text) if text.is_empty() => None,
        Value::Array(items) if items.is_empty() => None,
        value => Some(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn registered() -> Registration {
        let mut cluster = Registration::at("https://a.test/");
        let config = json!({"bearerToken": "hunter2", "tlsClientConfig": {"serverName": "a", "keyData": "a2V5"}});
        let sent = json!({"name": "a", "config": config, "shard": 0, "labels": {"tier": "test"}});
        cluster.take(&sent, &FIELDS).unwrap();
        cluster.annotations.insert(LAST_APPLIED.into(), "hunter2".into());
        cluster.annotations.insert("kapp.test/original".into(), r#"{"kind": "Secret", "data": "hunter2"}"#.into());
        cluster
    }

    #[test]
    fn what_is_shown_holds_no_credential_and_can_be_sent_back() {
        let (shown, mut cluster) = (registered().show(), registered());
        assert!(!shown.to_string().contains("hunter2") && !shown.to_string().contains("a2V5"), "{shown}");
        assert_eq!((&shown["shard"], &shown["labels"]), (&json!(0), &json!({"tier": "test"})));
        cluster.take(&shown, &FIELDS).unwrap();
        assert!(cluster == registered());
    }

    #[test]
    fn stored_credentials_do_not_follow_a_changed_connection() {
        let mut cluster = registered();
        cluster.take(&json!({"config": {"proxyUrl": "http://proxy.test", "username": ""}}), &["config"]).unwrap();
        assert_eq!(cluster.config(), json!({"proxyUrl": "http://proxy.test"}));
    }

    #[test]
    fn a_mask_changes_only_its_fields_and_no_hidden_label() {
        let mut cluster = registered();
        cluster.take(&json!({"name": "b", "labels": {SECRET_TYPE: "repository", "x": "y"}}), &["labels"]).unwrap();
        assert_eq!((cluster.field("name"), json!(cluster.labels)), ("a", json!({SECRET_TYPE: "cluster", "x": "y"})));
        assert!(cluster.take(&json!({}), &["lables"]).unwrap_err().message.contains("labels"));
    }
}

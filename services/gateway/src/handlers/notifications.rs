//! The names of the hub's triggers, services and templates, which anyone who has logged in may subscribe to.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use swell_cluster::Resource;
use swell_policy::settings::NOTIFICATIONS_MAP;

use crate::{call::Call, error::Result, requests::notification::Query};

/// A service's key is `service.KIND.NAME`, or `service.KIND` if its kind is its name.
const SERVICE: &str = "service.";

pub async fn triggers(call: Call, _: Query) -> Result<Value> {
    list(&call, "trigger.").await
}

pub async fn templates(call: Call, _: Query) -> Result<Value> {
    list(&call, "template.").await
}

pub async fn services(call: Call, _: Query) -> Result<Value> {
    list(&call, SERVICE).await
}

async fn list(call: &Call, prefix: &str) -> Result<Value> {
    let map = call.api.hub.client.get(&Resource::config_maps(), &call.world.namespace, NOTIFICATIONS_MAP).await?;
    let keys = map.iter().filter_map(|map| map["data"].as_object()).flat_map(|data| data.keys());
    let names = keys.filter_map(|key| key.strip_prefix(prefix)).map(|rest| match rest.split_once('.') {
        Some((_kind, name)) if prefix == SERVICE => name,
        _ => rest,
    });
    let items: Vec<_> = BTreeSet::from_iter(names).into_iter().map(|name| json!({"name": name})).collect();
    Ok(json!({"items": items}))
}

//! The names of the hub's triggers, services and templates, which anyone who has logged in may subscribe to.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use swell_cluster::Resource;
use swell_policy::settings::NOTIFICATIONS_MAP;

use crate::{call::Call, error::Result, requests::notification::Query};

pub async fn triggers(call: Call, _: Query) -> Result<Value> {
    list(&call, |key| key.strip_prefix("trigger.")).await
}

pub async fn templates(call: Call, _: Query) -> Result<Value> {
    list(&call, |key| key.strip_prefix("template.")).await
}

/// A service's key is `service.KIND.NAME`, or `service.KIND` if its kind is its name.
pub async fn services(call: Call, _: Query) -> Result<Value> {
    list(&call, |key| key.strip_prefix("service.").map(|rest| rest.split_once('.').map_or(rest, |(_, name)| name)))
        .await
}

async fn list(call: &Call, name_of: fn(&str) -> Option<&str>) -> Result<Value> {
    let map = call.api.hub.client.get(&Resource::config_maps(), &call.world.namespace, NOTIFICATIONS_MAP).await?;
    let keys = map.iter().filter_map(|map| map["data"].as_object()).flat_map(|data| data.keys());
    let names: BTreeSet<_> = keys.filter_map(|key| name_of(key)).collect();
    Ok(json!({"items": Vec::from_iter(names.into_iter().map(|name| json!({"name": name})))}))
}

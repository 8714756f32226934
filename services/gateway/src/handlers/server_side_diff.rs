//! Compares manifests that a client sends with an Application's live objects, by dry runs.
//!
//! The client has read Secrets only masked, and sends the masks back. No value that would be masked reaches a dry run,
//! since the answer would confirm a guess at it.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use swell_manifest::{Object, ObjectKey};
use swell_mask::holds_mask;
use swell_proto::{Alternative, Answer, DiffQuestion, ManagedResource, TreeQuestion, query::Question};

use super::shard::{self, ask};
use crate::{
    call::Call,
    error::{Code, Error, Result},
    requests::application::ServerSideDiffQuery,
};

/// A pair holds the two states of one object. Either may be null.
struct Pair {
    key: ObjectKey,
    live: Value,
    target: Value,
    /// The request says nothing of the live object.
    is_live_unknown: bool,
}

pub async fn diff(call: Call, request: ServerSideDiffQuery) -> Result<Value> {
    let pairs = call.compute(move |_| read_pairs(&request)).await?;
    let own = own_objects(&call, &pairs).await?;
    if let Some(Pair { key, .. }) = pairs.iter().find(|pair| !pair.live.is_null() && !own.contains(&pair.key)) {
        let (ObjectKey { group, kind, name, .. }, app) = (key, call.app.name());
        let message = format!("{group}/{kind} {name} not found as part of application {app}");
        return Err(Error::new(Code::PermissionDenied, message));
    }
    // Only the Application's own objects are read. Any other is shown as new.
    let is_tried = move |pair: &Pair| {
        !pair.target.is_null() && (!pair.live.is_null() || (pair.is_live_unknown && own.contains(&pair.key)))
    };
    let manifests_json = pairs.iter().filter(|pair| is_tried(pair)).map(|pair| pair.target.to_string()).collect();
    let tried = try_out(&call, manifests_json).await?;
    call.compute(move |_| {
        let mut tried: HashMap<_, _> = tried.into_iter().map(|it| (key_of_answer(it.key.clone()), it)).collect();
        let mut items = Vec::new();
        for pair in pairs {
            let (live, predicted) = match tried.remove(&pair.key).filter(|_| is_tried(&pair)) {
                Some(resource) => states_of(&pair, &resource)?,
                None => (pair.live, pair.target),
            };
            let ObjectKey { group, kind, namespace, name } = pair.key;
            items.push(json!({
                "group": group,
                "kind": kind,
                "namespace": namespace,
                "name": name,
                "liveState": live.to_string(),
                "targetState": predicted.to_string(),
                "modified": live != predicted,
            }));
        }
        Ok(json!({"modified": items.iter().any(|item| item["modified"] == true), "items": items}))
    })
    .await
}

fn read_pairs(request: &ServerSideDiffQuery) -> Result<Vec<Pair>> {
    let read = |field: String, text: &str| match text {
        "" | "null" => Ok(Value::Null),
        _ => serde_json::from_str::<Value>(text)
            .ok()
            .filter(|object| !object.kind().is_empty() && !object.name().is_empty())
            .ok_or_else(|| Error::invalid(format!("{field} must be a JSON object with a kind and a name"))),
    };
    let (mut pairs, mut seen) = (Vec::new(), HashSet::new());
    for index in 0..request.live_resources.len().max(request.target_manifests.len()) {
        let entry = request.live_resources.get(index);
        let live = read(format!("liveResources[{index}].liveState"), entry.map_or("", |entry| &entry.live_state))?;
        let manifest = request.target_manifests.get(index).map_or("", String::as_str);
        let mut target = read(format!("targetManifests[{index}]"), manifest)?;
        let key = match entry {
            Some(it) => ObjectKey::new(&it.group, &it.kind, &it.namespace, &it.name),
            None => ObjectKey::of(&target),
        };
        if [&live, &target].into_iter().any(|state| !state.is_null() && ObjectKey::of(state) != key) {
            let what = "must have the same group, kind, namespace and name";
            return Err(Error::invalid(format!(
                "liveResources[{index}], its state and targetManifests[{index}] {what}"
            )));
        }
        if !seen.insert(key.clone()) {
            return Err(Error::invalid(format!("{key} is listed twice")));
        }
        fold_masked_strings(&mut target);
        pairs.push(Pair { key, live, target, is_live_unknown: entry.is_none() });
    }
    Ok(pairs)
}

fn key_of_answer(key: Option<swell_proto::ObjectKey>) -> ObjectKey {
    let key = key.unwrap_or_default();
    ObjectKey::new(&key.group, &key.kind, &key.namespace, &key.name)
}

/// A mask in a Secret's `stringData` stands for a value of its `data`.
fn fold_masked_strings(target: &mut Value) {
    if swell_mask::is_secret(target)
        && holds_mask(&target["stringData"])
        && let Some(strings) = target.as_object_mut().and_then(|fields| fields.remove("stringData"))
    {
        json_patch::merge(target, &json!({"data": strings}));
    }
}

/// The status may be shortened, so the shard is asked about an object that it does not list.
async fn own_objects(call: &Call, pairs: &[Pair]) -> Result<HashSet<ObjectKey>> {
    let listed = |row: &Value| {
        ObjectKey::new(row.str_at("/group"), row.str_at("/kind"), row.str_at("/namespace"), row.str_at("/name"))
    };
    let mut own: HashSet<_> = call.app.list_at("/status/resources").iter().map(listed).collect();
    if pairs.iter().any(|pair| (pair.is_live_unknown || !pair.live.is_null()) && !own.contains(&pair.key)) {
        let nodes = ask(call, Question::Tree(TreeQuestion {})).await?.nodes;
        own.extend(nodes.into_iter().filter(|node| !node.orphaned).map(|node| key_of_answer(node.key)));
    }
    Ok(own)
}

async fn try_out(call: &Call, manifests_json: Vec<String>) -> Result<Vec<ManagedResource>> {
    if manifests_json.is_empty() {
        return Ok(Vec::new());
    }
    let Answer { manifests_json, .. } = shard::masked(call, Answer { manifests_json, ..Answer::default() }).await?;
    let alternative = Some(Alternative { manifests_json, ..Alternative::default() });
    Ok(ask(call, Question::Diff(DiffQuestion { alternative, ..DiffQuestion::default() })).await?.resources)
}

/// Returns the live object, and what an apply would make of it.
fn states_of(pair: &Pair, resource: &ManagedResource) -> Result<(Value, Value)> {
    let read = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    // The API server may well refuse a mask, as in a Secret for a registry. That says nothing of the real value.
    if !resource.refusal.is_empty() && !holds_mask(&read(&resource.target_json)) {
        return Err(Error::precondition(format!("the dry run of {} is refused: {}", pair.key, resource.refusal)));
    }
    let (mut live, mut predicted) = (read(&resource.normalized_live_json), read(&resource.predicted_live_json));
    keep_masks((&pair.live, &pair.target), Some(&mut live), &mut predicted);
    Ok((live, predicted))
}

/// Where the client has sent a mask, only the masks that it has sent can tell whether the value differs.
fn keep_masks((sent_live, sent_target): (&Value, &Value), mut live: Option<&mut Value>, predicted: &mut Value) {
    match predicted {
        Value::Object(fields) => {
            for (name, field) in fields {
                let live = live.as_mut().and_then(|live| live.get_mut(name));
                keep_masks((&sent_live[name], &sent_target[name]), live, field);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let live = live.as_mut().and_then(|live| live.get_mut(index));
                keep_masks((&sent_live[index], &sent_target[index]), live, item);
            }
        }
        leaf if sent_target.is_string() && holds_mask(sent_target) && holds_mask(leaf) => {
            if let Some(live) = live.filter(|_| sent_live.is_string() && holds_mask(sent_live)) {
                live.clone_from(sent_live);
                leaf.clone_from(sent_target);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::requests::application::Diff;

    const SHORT: &str = "++++++++";
    const LONG: &str = "++++++++++++";

    #[test]
    fn the_masks_that_were_sent_say_which_values_differ() {
        let sent_live = json!({"data": {"same": SHORT, "changed": SHORT, "guessed": SHORT}});
        let sent_target = json!({"data": {"same": SHORT, "changed": LONG, "guessed": "aHVudGVyMg==", "new": SHORT}});
        // A mask is never the live value, so the dry run finds that each has changed.
        let mut live = sent_live.clone();
        let mut predicted = json!({"data": {"same": LONG, "changed": LONG, "guessed": LONG, "new": SHORT}});
        keep_masks((&sent_live, &sent_target), Some(&mut live), &mut predicted);
        assert_eq!(live, sent_live);
        assert_eq!(predicted["data"], json!({"same": SHORT, "changed": LONG, "guessed": LONG, "new": SHORT}));
    }

    #[test]
    fn the_states_of_a_pair_must_be_of_one_object() {
        let object = |kind: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}}).to_string();
        let refusal = |live_state: String, manifests: &[String]| {
            let entry = Diff { kind: "ConfigMap".into(), name: "a".into(), live_state, ..Diff::default() };
            let request = ServerSideDiffQuery {
                live_resources: vec![entry],
                target_manifests: manifests.to_vec(),
                ..ServerSideDiffQuery::default()
            };
            read_pairs(&request).err().map(|error| error.message).unwrap_or_default()
        };
        assert_eq!(refusal(object("ConfigMap"), &[object("ConfigMap")]), "");
        assert_eq!(refusal(object("ConfigMap"), &[]), "");
        assert!(refusal(object("ConfigMap"), &[object("Secret")]).contains("must have the same group"));
        assert!(refusal(object("Secret"), &[]).contains("must have the same group"));
        assert!(refusal("[1]".into(), &[]).contains("liveResources[0].liveState must be a JSON object"));
        assert!(refusal(String::new(), &[object("ConfigMap"), object("ConfigMap")]).contains("listed twice"));
    }
}

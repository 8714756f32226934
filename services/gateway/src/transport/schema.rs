//! Turns protobuf messages into JSON, and back, as proto/argocd describes them.

mod set_fields;

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use prost::Message;
use prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, MethodDescriptor, ReflectMessage,
    UnknownField, Value as Wire,
};
use serde_json::{Map, Value, json};
use swell_api::suggest;

use crate::error::{Error, Result};

static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let descriptors: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
    DescriptorPool::decode(descriptors).expect("the build script wrote them")
});

/// Whole objects, which clients send back as they got them. Their handlers check what they take of them.
const OBJECTS: [&str; 7] =
    ["ApplicationSet", "Application", "ApplicationSpec", "Project", "ApplicationStatus", "ObjectMeta", "Info"];

/// `rpc` is `package.Service/Method`.
pub fn method(rpc: &str) -> Option<MethodDescriptor> {
    let (service, name) = rpc.split_once('/')?;
    POOL.get_service_by_name(service)?.methods().find(|method| method.name() == name)
}

pub fn messages() -> impl Iterator<Item = MessageDescriptor> {
    POOL.all_messages().filter(|message| !message.is_map_entry())
}

fn inlined(field: &FieldDescriptor) -> Option<MessageDescriptor> {
    if field.name().starts_with("inline") { field.kind().as_message().cloned() } else { None }
}

/// The keys of a message's JSON object.
pub fn json_fields(message: &MessageDescriptor) -> Vec<FieldDescriptor> {
    message
        .fields()
        .flat_map(|field| inlined(&field).map_or_else(|| vec![field], |inner| json_fields(&inner)))
        .collect()
}

/// The type of a field's value, or of each of its values.
pub fn element(field: &FieldDescriptor) -> Kind {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => entry.map_entry_value_field().kind(),
        kind => kind,
    }
}

pub fn field_named(message: &MessageDescriptor, name: &str, path: &str) -> Result<FieldDescriptor> {
    let fields = json_fields(message);
    fields.iter().find(|field| field.name() == name).cloned().ok_or_else(|| {
        let advice =
            if fields.is_empty() { "send none".into() } else { suggest(name, fields.iter().map(|field| field.name())) };
        Error::invalid(format!("{path}{name} is not a field that Swell knows: {advice}"))
    })
}

/// Refuses unknown fields and wrong types in a JSON request, quoting no value. Reads numbers sent as text.
pub fn check(message: &MessageDescriptor, request: &mut Map<String, Value>, path: &str) -> Result<()> {
    request.retain(|_, value| !value.is_null());
    for (name, value) in request {
        let field = field_named(message, name, path)?;
        let wrong = |expected: &str| Error::invalid(format!("{path}{name} must be {expected}"));
        let values: Vec<_> = match value {
            Value::Array(items) if field.is_list() => items.iter_mut().collect(),
            Value::Object(entries) if field.is_map() => entries.values_mut().collect(),
            _ if field.is_list() => return Err(wrong("a list")),
            _ if field.is_map() => return Err(wrong("an object")),
            value => vec![value],
        };
        for value in values {
            match (element(&field), &mut *value) {
                (Kind::String | Kind::Bytes, Value::String(_)) | (Kind::Bool, Value::Bool(_)) => {}
                (Kind::String | Kind::Bytes, _) => return Err(wrong("text")),
                (Kind::Bool, _) => return Err(wrong("true or false")),
                (Kind::Message(inner), _) if ["Json", "Time", "IntOrString"].contains(&inner.name()) => {}
                (Kind::Message(inner), Value::Object(_)) if OBJECTS.contains(&inner.name()) => {}
                (Kind::Message(inner), Value::Object(fields)) => check(&inner, fields, &format!("{path}{name}."))?,
                (Kind::Message(_), _) => return Err(wrong("an object")),
                (_, number) => {
                    let read = number.as_i64().or_else(|| number.as_str()?.parse().ok());
                    *number = read.ok_or_else(|| wrong("a whole number"))?.into();
                }
            }
        }
    }
    Ok(())
}

pub fn decode(message: &MessageDescriptor, bytes: &[u8]) -> Result<Value> {
    let decoded = DynamicMessage::decode(message.clone(), bytes);
    to_json(&decoded.map_err(|_| Error::invalid(format!("the request is not a valid {} message", message.name())))?)
}

/// Go clients send every field, set or not.
fn holds_nothing(field: &UnknownField) -> bool {
    let mut bytes = Vec::new();
    field.encode(&mut bytes);
    let key = bytes.iter().take_while(|byte| *byte & 0x80 != 0).count() + 1;
    let is_nested = bytes[0] & 7 == 2 && bytes.len() > key + 1;
    let empty = || POOL.get_message_by_name("objects.Empty");
    let nested = || DynamicMessage::decode(empty()?, &bytes[key + 1..]).ok();
    // Only a short one is looked into, which bounds the recursion.
    bytes[key..] == [0]
        || (is_nested && bytes.len() < 64 && nested().is_some_and(|inner| inner.unknown_fields().all(holds_nothing)))
}

fn to_json(message: &DynamicMessage) -> Result<Value> {
    let descriptor = message.descriptor();
    let mut object = Map::new();
    for (field, value) in message.fields() {
        match wire_to_json(value)? {
            Value::Object(inner) if inlined(&field).is_some() => object.extend(inner),
            Value::Null => {}
            value => drop(object.insert(field.name().to_owned(), value)),
        }
    }
    let number = |name: &str| object.get(name).and_then(Value::as_i64).unwrap_or_default();
    Ok(match descriptor.name() {
        "Time" if object.is_empty() => Value::Null,
        "Time" => Timestamp::from_second(number("seconds")).map_or(Value::Null, |time| json!(time)),
        "IntOrString" if number("type") == 0 => number("intVal").into(),
        "IntOrString" => object.remove("strVal").unwrap_or_default(),
        "Json" => match message.get_field_by_number(1).as_deref().and_then(Wire::as_bytes) {
            Some(raw) if !raw.is_empty() => {
                serde_json::from_slice(raw).map_err(|_| Error::invalid("a field that must hold JSON does not"))?
            }
            _ => Value::Null,
        },
        // Only the server writes these.
        "ApplicationStatus" | "SetStatus" | "Connection" | "Info" => Value::Null,
        name => {
            let is_strict = !["ObjectMeta", "Project", "Cluster"].contains(&name);
            if let Some(unknown) = message.unknown_fields().find(|field| is_strict && !holds_nothing(field)) {
                return Err(Error::invalid(format!(
                    "field {} of {name} is set, and Swell does not support it",
                    unknown.number()
                )));
            }
            set_fields::complete(name, object)
        }
    })
}

fn wire_to_json(value: &Wire) -> Result<Value> {
    Ok(match value {
        Wire::Bool(flag) => json!(flag),
        Wire::I32(number) => json!(number),
        Wire::I64(number) => json!(number),
        Wire::String(text) => json!(text),
        Wire::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
        Wire::Message(message) => to_json(message)?,
        Wire::List(items) => items.iter().map(wire_to_json).collect::<Result<_>>()?,
        Wire::Map(entries) => {
            let entry =
                |(key, value): (&MapKey, _)| Ok((key.as_str().unwrap_or_default().to_owned(), wire_to_json(value)?));
            Value::Object(entries.iter().map(entry).collect::<Result<_>>()?)
        }
        _ => Value::Null,
    })
}

/// What the message has no field for is left out.
pub fn encode(message: &MessageDescriptor, json: &Value) -> Vec<u8> {
    from_json(message, json).encode_to_vec()
}

fn from_json(descriptor: &MessageDescriptor, json: &Value) -> DynamicMessage {
    let spelt_out = match descriptor.name() {
        "Time" => {
            let time: Timestamp = json.as_str().and_then(|text| text.parse().ok()).unwrap_or_default();
            Some(json!({"seconds": time.as_second(), "nanos": time.subsec_nanosecond()}))
        }
        "IntOrString" if json.is_string() => Some(json!({"type": 1, "strVal": json})),
        "IntOrString" => Some(json!({"intVal": json})),
        "Json" => Some(json!({"raw": BASE64_STANDARD.encode(json.to_string())})),
        _ => None,
    };
    let json = spelt_out.as_ref().unwrap_or(json);
    let mut message = DynamicMessage::new(descriptor.clone());
    for field in descriptor.fields() {
        let one = |value| json_to_wire(&element(&field), value);
        let value = match (inlined(&field), &json[field.name()]) {
            (Some(inner), _) => {
                json_fields(&inner).iter().any(|key| json.get(key.name()).is_some()).then(|| one(json)).flatten()
            }
            (_, Value::Array(items)) if field.is_list() => Some(Wire::List(items.iter().filter_map(one).collect())),
            (_, Value::Object(entries)) if field.is_map() => {
                let entries =
                    entries.iter().filter_map(|(key, value)| Some((MapKey::String(key.clone()), one(value)?)));
                Some(Wire::Map(entries.collect()))
            }
            (_, value) => one(value),
        };
        if let Some(value) = value {
            // A stored object may hold a value of the wrong shape, which is left out too.
            let _ = message.try_set_field(&field, value);
        }
    }
    message
}

fn json_to_wire(kind: &Kind, json: &Value) -> Option<Wire> {
    Some(match kind {
        Kind::Bool => Wire::Bool(json.as_bool()?),
        Kind::Int32 => Wire::I32(json.as_i64()?.try_into().ok()?),
        Kind::Int64 => Wire::I64(json.as_i64()?),
        Kind::String => Wire::String(json.as_str()?.to_owned()),
        Kind::Bytes => Wire::Bytes(BASE64_STANDARD.decode(json.as_str()?).ok()?.into()),
        Kind::Message(inner) if !json.is_null() => Wire::Message(from_json(inner, json)),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(name: &str) -> MessageDescriptor {
        POOL.get_message_by_name(name).unwrap()
    }

    #[test]
    fn an_application_survives_the_wire() {
        let patch =
            json!({"patch": "[]", "target": {"kind": "Service", "name": "web"}, "options": {"allowNameChange": true}});
        let app = json!({
            "metadata": {"name": "web", "labels": {"a": "b"}, "creationTimestamp": "2026-01-02T03:04:05Z"},
            "spec": {
                "sources": [
                    {"repoURL": "r", "helm": {"valuesObject": {"a": [1, null]}}},
                    {"kustomize": {"replicas": [{"name": "a", "count": 0}, {"name": "b", "count": "2"}], "patches": [patch]}},
                    {"plugin": {"parameters": [{"name": "a", "array": ["x"]}, {"name": "b", "string": ""}]}},
                ],
                "syncPolicy": {"automated": {"enabled": false}},
                "revisionHistoryLimit": 0,
            },
            "operation": {"sync": {"syncStrategy": {"hook": {"force": true}}}},
        });
        let descriptor = message("objects.Application");
        assert_eq!(decode(&descriptor, &encode(&descriptor, &app)), Ok(app));
    }

    #[test]
    fn an_unknown_field_is_refused_only_when_it_is_set() {
        let spec = message("objects.ApplicationSpec");
        assert_eq!(decode(&spec, b"\x52\x00"), Ok(json!({})));
        assert_eq!(decode(&spec, b"\x52\x02\x0a\x00"), Ok(json!({})));
        assert!(
            decode(&spec, b"\x52\x03\x0a\x01x").unwrap_err().message.starts_with("field 10 of ApplicationSpec is set")
        );
        assert!(decode(&spec, b"\x0a\xff").is_err());
    }
}

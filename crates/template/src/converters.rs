//! The converters that Helm and Sveltos have, and Argo CD has not.

use serde_json::Value as Json;

use crate::{CallError, Engine};

impl Engine {
    /// Adds `toToml`, `fromToml` and `fromJsonArray`. Every engine has the other converters for JSON and YAML.
    pub fn with_converters(self) -> Self {
        self.function("toToml", |arguments| match arguments {
            [value] => toml::to_string(&without_nulls(value)).map(Json::from).map_err(CallError::new),
            _ => Err(CallError::new(format!("wrong number of arguments: want 1, got {}", arguments.len()))),
        })
        .function("fromToml", |arguments| {
            // The error's own text would quote the line, which may be a Secret's.
            let table = text(arguments)?.parse::<toml::Table>().map_err(|error| CallError::new(error.message()))?;
            Ok(from_toml(table.into()))
        })
        .function("fromJsonArray", |arguments| match serde_json::from_str(text(arguments)?) {
            Ok(list @ Json::Array(_)) => Ok(list),
            Ok(_) => Err(CallError::new("the JSON is not an array")),
            Err(error) => Err(CallError::new(error)),
        })
    }
}

fn text(arguments: &[Json]) -> Result<&str, CallError> {
    if let [Json::String(text)] = arguments { Ok(text) } else { Err(CallError::new("it takes one string")) }
}

/// TOML has no null, and Go leaves such fields out.
fn without_nulls(value: &Json) -> Json {
    match value {
        Json::Array(items) => items.iter().map(without_nulls).collect(),
        Json::Object(fields) => {
            let present = fields.iter().filter(|(_, field)| !field.is_null());
            present.map(|(key, field)| (key.clone(), without_nulls(field))).collect()
        }
        other => other.clone(),
    }
}

fn from_toml(value: toml::Value) -> Json {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(truth) => truth.into(),
        toml::Value::Datetime(moment) => moment.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(from_toml).collect(),
        toml::Value::Table(fields) => fields.into_iter().map(|(key, field)| (key, from_toml(field))).collect(),
    }
}

#[test]
fn converters_are_there_only_when_asked_for() {
    let text = r#"{{ $t := toToml . }}{{ $t }}{{ (fromToml $t).a.n }} {{ last (fromJsonArray "[1, 2]") }}"#;
    assert!(Engine::default().parse(text).is_err());
    let data = serde_json::json!({ "a": { "n": 1, "none": null }, "z": "x" });
    let rendered = Engine::default().with_converters().parse(text).unwrap().render(&data);
    assert_eq!(rendered.unwrap(), "z = \"x\"\n\n[a]\nn = 1\n1 2");
}

//! Writes the web UI's types from the Rust types that make the answers.

use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::handlers::{fleet, flux, objects, overview, previews, profiles, session};

const HEADER: &str = "// The gateway's answers. `cargo xtask generate` writes this file from their Rust types.\n";

/// Returns `ui/src/api/types.ts`.
pub fn ui_types() -> String {
    let mut generator = SchemaSettings::default().for_serialize().into_generator();
    generator.subschema_for::<fleet::Fleet>();
    generator.subschema_for::<fleet::Groups>();
    generator.subschema_for::<flux::page::FluxOverview>();
    generator.subschema_for::<objects::Events>();
    generator.subschema_for::<overview::Overview>();
    generator.subschema_for::<previews::Diffs>();
    generator.subschema_for::<profiles::Grid>();
    generator.subschema_for::<session::Settings>();
    generator.subschema_for::<session::User>();
    let mut declarations: Vec<_> =
        generator.definitions().iter().map(|(name, schema)| (name_of(name), declare(name_of(name), schema))).collect();
    declarations.sort();
    declarations.into_iter().fold(HEADER.into(), |file, (_, declaration)| file + "\n" + &declaration)
}

/// Every list of objects names them as a sync's selection does.
fn name_of(definition: &str) -> &str {
    if definition == "SelectedResource" { "ObjectKey" } else { definition }
}

fn declare(name: &str, schema: &Value) -> String {
    let (comment, body) = (comment(schema, ""), type_of(schema));
    if body.starts_with('{') {
        format!("{comment}export interface {name} {body}\n")
    } else {
        format!("{comment}export type {name} = {body};\n")
    }
}

fn comment(schema: &Value, indent: &str) -> String {
    let line = |text: &str| format!("{indent}/** {} */\n", text.replace('\n', " ").replace("*/", "* /"));
    schema["description"].as_str().map(line).unwrap_or_default()
}

fn type_of(schema: &Value) -> String {
    alternatives(schema).join(" | ")
}

fn alternatives(schema: &Value) -> Vec<String> {
    if let Some(reference) = schema["$ref"].as_str() {
        return vec![name_of(reference.rsplit('/').next().unwrap_or(reference)).into()];
    }
    if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        return choices.iter().flat_map(alternatives).collect();
    }
    if let Some(values) = schema.get("enum").or(schema.get("const")) {
        return one_or_many(values).iter().map(Value::to_string).collect();
    }
    let of_kind = |kind: &Value| match kind.as_str() {
        Some("object") => object(schema),
        Some("array") => match &alternatives(&schema["items"])[..] {
            [only] => format!("{only}[]"),
            several => format!("({})[]", several.join(" | ")),
        },
        Some("integer") => "number".into(),
        Some(same) => same.into(),
        None => "unknown".into(),
    };
    one_or_many(&schema["type"]).iter().map(of_kind).collect()
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn object(schema: &Value) -> String {
    let Some(properties) = schema["properties"].as_object() else {
        return format!("Record<string, {}>", type_of(&schema["additionalProperties"]));
    };
    let field = |(name, field): (&String, &Value)| {
        let is_required = one_or_many(&schema["required"]).iter().any(|required| required == name);
        let mut types = alternatives(field);
        if !is_required {
            // An optional field is left out, and is never null.
            types.retain(|name| name != "null");
        }
        let (mark, types) = (if is_required { "" } else { "?" }, types.join(" | ").replace('\n', "\n  "));
        format!("{}  {name}{mark}: {types};\n", comment(field, "  "))
    };
    format!("{{\n{}}}", properties.iter().map(field).collect::<String>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn absent_null_and_nested_types_are_told_apart() {
        let schema = json!({
            "type": "object",
            "required": ["gap", "states"],
            "properties": {
                "cells": {"type": "object", "additionalProperties": {"$ref": "#/$defs/Cell"}},
                "count": {"type": ["integer", "null"], "description": "Left out if unknown."},
                "gap": {"anyOf": [{"type": "string"}, {"type": "null"}]},
                "states": {"type": "array", "items": {"oneOf": [{"enum": ["a", "b"]}, {"const": "c"}]}},
                "value": true,
            },
        });
        let expected = [
            "export interface Row {",
            "  cells?: Record<string, Cell>;",
            "  /** Left out if unknown. */",
            "  count?: number;",
            "  gap: string | null;",
            r#"  states: ("a" | "b" | "c")[];"#,
            "  value?: unknown;",
            "}",
        ];
        assert_eq!(declare("Row", &schema).lines().collect::<Vec<_>>(), expected);
    }
}

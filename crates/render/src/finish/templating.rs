//! Manifests whose text is a Go template, as in a profile's `kustomizationRefs`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use swell_manifest::{ObjectKey, yaml};
use swell_template::Engine;

use super::{Budget, is_printed_bare};
use crate::{Error, Result, manifests};

pub fn apply(objects: Vec<Value>, values: &BTreeMap<String, String>, budget: &mut Budget) -> Result<Vec<Value>> {
    let engine = Engine::default().option("missingkey=error").expect("Go has this option").with_converters();
    let values = json!(values);
    let mut filled = Vec::new();
    for object in objects {
        let mut text = String::new();
        print(&object, 0, &mut text);
        if !text.contains("{{") {
            filled.push(object);
            continue;
        }
        let key = ObjectKey::of(&object);
        let rendered = engine.parse(&text).and_then(|template| template.render(&values));
        let rendered = rendered.map_err(|error| Error::input(format!("the template in {key}: {}", error.message)))?;
        budget.spend(rendered.len()).map_err(|fault| Error::input(fault).within(&key))?;
        let documents = budget.output.read(rendered.as_bytes())?;
        let objects = manifests::from_documents(&format!("the output of the template in {key}"), documents)?;
        budget.output.add(&objects)?;
        filled.extend(objects);
    }
    Ok(filled)
}

/// Lays an object out as Kustomize prints it, which is the text that templates are written for: actions are not
/// escaped, and `nindent` finds the indentation that it expects.
fn print(value: &Value, indent: usize, out: &mut String) {
    let line = |index: usize, start: &str, out: &mut String| {
        *out += &" ".repeat(if index > 0 || out.ends_with('\n') { indent } else { 0 });
        *out += start;
    };
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (index, (key, field)) in fields.iter().enumerate() {
                line(index, &inline(key), out);
                let (gap, deeper) = match field {
                    Value::Object(fields) if !fields.is_empty() => (":\n", 2),
                    Value::Array(items) if !items.is_empty() => (":\n", 0),
                    _ => (": ", 2),
                };
                *out += gap;
                print(field, indent + deeper, out);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                line(index, "- ", out);
                print(item, indent + 2, out);
            }
        }
        Value::String(text) if text.contains("{{") && text.contains('\n') => {
            *out += if text.ends_with('\n') { "|2+\n" } else { "|2-\n" };
            text.lines().for_each(|content| line(1, &format!("{content}\n"), out));
        }
        Value::String(text) => *out += &format!("{}\n", inline(text)),
        other => *out += &yaml::write(other),
    }
}

fn inline(text: &str) -> String {
    if !text.contains("{{") {
        yaml::write(&text.into()).trim_end().to_owned()
    } else if is_printed_bare(text) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_actions_change() {
        let object = |name: &str, quoted: &str, script: &str| {
            let others = json!([[1, [], {}], { "a": [null, "yes"], "b": " x\n\n" }, script, { "deep": script }]);
            json!({ "apiVersion": "v1", "kind": "A", "metadata": { "name": name }, quoted: quoted, "others": others })
        };
        let values = BTreeMap::from([("Region".into(), "7".into())]);
        let written = object("a-{{ .Region }}", r#"{{ default "x" .Region }}"#, "  {{ .Region }}\n\nit's\n\n");
        let filled = apply(vec![written], &values, &mut Budget::ample());
        assert_eq!(filled, Ok(vec![object("a-7", "7", "  7\n\nit's\n\n")]));

        let error = apply(vec![object("a", "{{ .Zone }}", "")], &values, &mut Budget::ample()).unwrap_err();
        assert!(error.message.starts_with("the template in A") && error.message.contains("Zone"), "{error}");
    }
}

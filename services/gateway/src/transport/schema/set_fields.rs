//! Protobuf cannot tell an empty list from an absent one, and Go's clients send a blank template with every generator.
//! This gives a decoded set the shape that Argo CD's CRD and the generator expect.

use serde_json::{Map, Value, json};

/// Completes the object of the message with this name. Null stands for a field that is left out.
pub fn complete(message: &str, mut object: Map<String, Value>) -> Value {
    match message {
        "SetSpec" => {
            object.entry("generators").or_insert(json!([]));
        }
        "ListGenerator" if !object.contains_key("elementsYaml") => {
            object.entry("elements").or_insert(json!([]));
        }
        "SetTemplate" => return template(object.into()),
        _ => {}
    }
    object.into()
}

fn is_blank(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| fields.iter().all(|(key, field)| key != "automated" && is_blank(field)))
}

fn template(mut template: Value) -> Value {
    if is_blank(&template) {
        return Value::Null;
    }
    require(&mut template, "metadata", json!({}));
    require(&mut template, "spec", json!({}));
    let spec = &mut template["spec"];
    require(spec, "project", "".into());
    require(spec, "destination", json!({}));
    if let Some(source) = spec.get_mut("source") {
        require(source, "repoURL", "".into());
    }
    for source in spec.get_mut("sources").and_then(Value::as_array_mut).into_iter().flatten() {
        require(source, "repoURL", "".into());
    }
    template
}

fn require(object: &mut Value, key: &str, empty: Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.entry(key).or_insert(empty);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::schema;

    /// What a set's spec is after the way to a client and back.
    fn round_trip(spec: &Value) -> Value {
        let message = schema::method("applicationset.ApplicationSetService/Get").unwrap().output();
        schema::decode(&message, &schema::encode(&message, &json!({"spec": spec}))).unwrap()["spec"].take()
    }

    #[test]
    fn a_set_with_every_generator_survives_the_wire() {
        let spec = swell_manifest::yaml::read_one(include_bytes!("every_generator.yaml")).unwrap();
        assert_eq!(round_trip(&spec), spec);
    }

    #[test]
    fn a_blank_template_goes_and_any_other_gets_the_required_keys() {
        let list = |template: Value| json!({"generators": [{"list": {"elements": [], "template": template}}]});
        let blank = list(json!({"metadata": {}, "spec": {"project": "", "destination": {}}}));
        assert_eq!(round_trip(&blank), json!({"generators": [{"list": {"elements": []}}]}));
        let required = json!({"project": "", "destination": {}, "source": {"repoURL": "", "path": "a"}});
        assert_eq!(
            round_trip(&list(json!({"spec": {"source": {"path": "a"}}}))),
            list(json!({"metadata": {}, "spec": required}))
        );
    }
}

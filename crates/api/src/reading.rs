//! Reads users' objects, and says where they are wrong.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Names the field of a user's object that has the wrong type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct ReadError {
    /// The field's path, such as `spec.syncPolicy.syncOptions`.
    pub field: String,
    /// It may quote the field's value.
    problem: String,
}

/// Returns the value and the paths of fields that it does not know; or an error that names the
/// field. `root` is the path of the value itself, such as `spec`.
pub fn read<T: DeserializeOwned>(root: &str, value: &Value) -> Result<(T, Vec<String>), ReadError> {
    let mut value = value.clone();
    drop_nulls(&mut value);
    if value.is_null() {
        value = Value::Object(Default::default());
    }
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path<'_>| unknown.push(format!("{root}.{path}").replace(".?", ""));
    let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    let read = read
        .map_err(|error| ReadError { field: format!("{root}.{}", error.path()), problem: error.inner().to_string() })?;
    Ok((read, unknown))
}

/// Go reads a null as an absent field. Within Helm's values a null means "remove the default".
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.iter_mut().filter(|(name, _)| *name != "valuesObject").for_each(|(_, field)| drop_nulls(field));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The candidate that `text` is probably a misspelling of.
pub fn closest<'a>(text: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let text = text.to_lowercase();
    let distances = candidates.into_iter().map(|word| (strsim::damerau_levenshtein(&text, &word.to_lowercase()), word));
    distances.min().filter(|(distance, word)| *distance <= 1 + word.len() / 5).map(|(_, word)| word)
}

/// Ends a complaint about `text` with the likely spelling, or else with the choices.
pub fn suggest<'a>(text: &str, candidates: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match closest(text, candidates.clone()) {
        Some(word) => format!("did you mean {word}?"),
        None => format!("use one of {}", candidates.into_iter().collect::<Vec<_>>().join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ApplicationSpec;

    #[test]
    fn unknown_fields_and_wrong_types_are_named() {
        let spec = json!({"project": "p", "info": null, "syncPolicy": {"automated": {"selfheal": true}}});
        let (read_spec, unknown) = read::<ApplicationSpec>("spec", &spec).unwrap();
        assert_eq!(read_spec.project, "p");
        assert_eq!(unknown, ["spec.syncPolicy.automated.selfheal"]);

        let error = read::<ApplicationSpec>("spec", &json!({"syncPolicy": {"syncOptions": "x"}})).unwrap_err();
        assert!(error.to_string().starts_with("spec.syncPolicy.syncOptions: invalid type"), "{error}");
    }
}

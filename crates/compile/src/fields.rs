//! Checks a spec against the fields that Swell honours. Any other is refused by name, never dropped.

use serde_json::Value;

use crate::{Stop, pass::Result};

/// Names with spaces between them, and the shape of each.
pub type Fields = &'static [(&'static str, Shape)];

/// Describes the values that a field may hold.
pub enum Shape {
    Text,
    /// Text that must be there.
    Name,
    Flag,
    Number,
    Duration,
    /// A map of strings.
    TextMap,
    Any,
    OneOf(&'static [&'static str]),
    Map(Fields),
    List(&'static Shape),
    Required(&'static Shape),
    /// Known, and accepted only while it is empty or false. With the way out.
    Unhonoured(&'static str),
    /// The same, for a number that the original CRD gives this default.
    Fixed(i64, &'static str),
}

use Shape::*;

pub const SELECTOR: Shape = Map(&[
    ("matchLabels", TextMap),
    ("matchExpressions", List(&Map(&[("key operator", Name), ("values", List(&Text))]))),
]);
pub const PATCHES: Shape = List(&Map(&[
    ("patch", Name),
    ("target", Map(&[("group version kind name namespace labelSelector annotationSelector", Text)])),
]));
pub const IGNORED_PATHS: Shape = List(&Map(&[
    ("paths", Required(&List(&Text))),
    (
        "target",
        Map(&[
            ("group version kind name namespace", Text),
            ("labelSelector annotationSelector", Unhonoured("name the kind and the object instead")),
        ]),
    ),
]));
pub const LOCAL_REFERENCE: Shape = Map(&[("name", Name)]);

/// `groups` together are the fields of `spec`.
pub fn check(spec: &Value, groups: &[Fields]) -> Result {
    let mut problems = Vec::new();
    check_map("spec", spec, groups, &mut problems);
    if problems.is_empty() { Ok(()) } else { Err(Stop::invalid(crate::conditions::some_of(&problems))) }
}

fn check_map(path: &str, map: &Value, groups: &[Fields], problems: &mut Vec<String>) {
    let known = || {
        let fields = groups.iter().flat_map(|fields| fields.iter());
        fields.flat_map(|(names, shape)| names.split(' ').map(move |name| (name, shape)))
    };
    for (name, shape) in known() {
        check_value(&format!("{path}.{name}"), &map[name], shape, problems);
    }
    for name in map.as_object().into_iter().flat_map(|map| map.keys()) {
        if known().all(|(other, _)| other != name) {
            let way_out = swell_api::closest(name, known().map(|(name, _)| name))
                .map_or("remove it".into(), |meant| format!("did you mean {meant}?"));
            problems.push(format!("{path}.{name} is not a field that Swell knows: {way_out}"));
        }
    }
}

fn check_value(path: &str, value: &Value, shape: &Shape, problems: &mut Vec<String>) {
    let problem = match (shape, value) {
        (Name | Required(_), Value::Null) => "is required".into(),
        (Name, Value::String(text)) if text.is_empty() => "is required".into(),
        (_, Value::Null) | (Any, _) | (Text | Name, Value::String(_)) | (Flag, Value::Bool(_)) => return,
        (Text | Name, _) => "must be a string: put it in quotes".into(),
        (Flag, _) => "must be true or false".into(),
        (Number, _) if value.is_i64() => return,
        (Number, _) => "must be a whole number".into(),
        (Duration, Value::String(text)) if swell_api::parse_duration(text).is_ok() => return,
        (Duration, _) => "must be a duration, such as 5m".into(),
        (OneOf(words), Value::String(word)) if word.is_empty() || words.contains(&word.as_str()) => return,
        (OneOf(words), _) => format!("is {value}, and Swell honours only {}", words.join(", ")),
        (Required(shape), _) => return check_value(path, value, shape, problems),
        (Map(fields), Value::Object(_)) => return check_map(path, value, &[fields], problems),
        (TextMap, Value::Object(map)) => {
            return map.iter().for_each(|(key, value)| check_value(&format!("{path}.{key}"), value, &Text, problems));
        }
        (Map(_) | TextMap, _) => "must be a map".into(),
        (List(shape), Value::Array(items)) => {
            for (index, item) in items.iter().enumerate() {
                check_value(&format!("{path}[{index}]"), item, if item.is_null() { &Name } else { shape }, problems);
            }
            return;
        }
        (List(_), _) => "must be a list".into(),
        (Unhonoured(_), _) if is_empty(value) => return,
        (Fixed(default, _), _) if value == default => return,
        (Unhonoured(way_out) | Fixed(_, way_out), _) => format!("is not honoured: {way_out}"),
    };
    problems.push(format!("{path} {problem}"));
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    }
}

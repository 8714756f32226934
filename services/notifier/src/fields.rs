//! Takes a setting's YAML apart as Go does, whatever the case of its keys, and names what is left over.

use std::cell::RefCell;

use serde_json::{Map, Value};
use swell_cluster::Data;

/// Collects the messages about invalid settings.
pub type Problems = RefCell<Vec<String>>;

/// Reads the fields of a YAML map. When it is dropped, it reports those that nobody read.
pub struct Fields<'a> {
    pub path: String,
    rest: Map<String, Value>,
    problems: &'a Problems,
}

pub fn read_yaml(path: &str, text: &str, problems: &Problems) -> Option<Value> {
    let value = swell_manifest::yaml::read_one(text.as_bytes());
    value.map_err(|error| problems.borrow_mut().push(format!("{path}: {error}"))).ok()
}

pub fn list(path: &str, value: Value, problems: &Problems) -> Vec<Value> {
    if !value.is_array() && !value.is_null() {
        problems.borrow_mut().push(format!("{path} must be a list"));
    }
    if let Value::Array(items) = value { items } else { Vec::new() }
}

pub fn text(path: &str, value: Value, problems: &Problems) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => {
            problems.borrow_mut().push(format!("{path} must be text: put it in quotes"));
            String::new()
        }
    }
}

pub fn texts(path: &str, value: Value, problems: &Problems) -> Vec<String> {
    list(path, value, problems).into_iter().map(|item| text(path, item, problems)).collect()
}

pub fn records<'a>(path: &str, value: Value, problems: &'a Problems) -> Vec<Fields<'a>> {
    let items = list(path, value, problems).into_iter().enumerate();
    items.map(|(index, item)| Fields::new(format!("{path}[{index}]"), item, problems)).collect()
}

impl<'a> Fields<'a> {
    pub fn new(path: String, value: Value, problems: &'a Problems) -> Self {
        if !value.is_object() && !value.is_null() {
            problems.borrow_mut().push(format!("{path} must be a map"));
        }
        Self { path, rest: if let Value::Object(fields) = value { fields } else { Map::new() }, problems }
    }

    pub fn complain(&self, name: &str, problem: impl std::fmt::Display) {
        self.problems.borrow_mut().push(format!("{}.{name}: {problem}", self.path));
    }

    pub fn names(&self) -> Vec<String> {
        self.rest.keys().cloned().collect()
    }

    fn key(&self, name: &str) -> Option<String> {
        self.rest.keys().find(|key| key.eq_ignore_ascii_case(name)).cloned()
    }

    pub fn has(&self, name: &str) -> bool {
        self.key(name).is_some()
    }

    /// Removes a field, and returns its path and its value.
    fn take(&mut self, name: &str) -> (String, Value) {
        let value = self.rest.remove(name).or_else(|| self.key(name).and_then(|key| self.rest.remove(&key)));
        (format!("{}.{name}", self.path), value.unwrap_or_default())
    }

    pub fn text(&mut self, name: &str) -> String {
        let (path, value) = self.take(name);
        text(&path, value, self.problems)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        let text = self.text(name);
        if !["", "true", "false"].contains(&text.as_str()) {
            self.complain(name, "must be true or false");
        }
        text == "true"
    }

    pub fn texts(&mut self, name: &str) -> Vec<String> {
        let (path, value) = self.take(name);
        texts(&path, value, self.problems)
    }

    pub fn nested(&mut self, name: &str) -> Self {
        let (path, value) = self.take(name);
        Self::new(path, value, self.problems)
    }

    pub fn records(&mut self, name: &str) -> Vec<Self> {
        let (path, value) = self.take(name);
        records(&path, value, self.problems)
    }

    pub fn into_texts(mut self) -> Data {
        self.names().into_iter().map(|name| (name.clone(), self.text(&name))).collect()
    }
}

impl Drop for Fields<'_> {
    fn drop(&mut self) {
        let unread = self.rest.keys().map(|name| format!("{}.{name} is not honoured", self.path));
        self.problems.borrow_mut().extend(unread);
    }
}

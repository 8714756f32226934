//! Values while a template runs. As in Go, a map is shared by all that hold it.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use serde_json::Value as Json;

use crate::{MAX_OUTPUT_BYTES, layout};

/// Above what the YAML reader accepts. A map that was put inside itself ends here too.
const MAX_DEPTH: usize = 150;
/// The only key of an object that stands for a time.
pub const TIME: &str = "\0time";

/// A value is what a pipeline gives. Its clones share their memory.
#[derive(Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Rc<str>),
    List(Rc<[Value]>),
    Map(Rc<Map>),
    Time(jiff::ZonedDateTime),
}

/// A map can be changed through any value that refers to it.
#[derive(PartialEq)]
pub struct Map {
    pub entries: RefCell<BTreeMap<String, Value>>,
    pub of_strings: bool,
}

impl Map {
    pub fn get(&self, key: &str) -> Option<Value> {
        self.entries.borrow().get(key).cloned()
    }

    pub fn zero(&self) -> Value {
        if self.of_strings { "".into() } else { Value::Nil }
    }

    pub fn snapshot(&self) -> BTreeMap<String, Value> {
        self.entries.borrow().clone()
    }
}

impl Value {
    pub fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub fn map(entries: impl IntoIterator<Item = (String, Value)>) -> Self {
        Self::Map(Rc::new(Map { entries: RefCell::new(entries.into_iter().collect()), of_strings: false }))
    }

    pub fn string_map(entries: impl IntoIterator<Item = (String, Value)>) -> Self {
        Self::Map(Rc::new(Map { entries: RefCell::new(entries.into_iter().collect()), of_strings: true }))
    }

    pub fn from_json(json: &Json, string_maps: &[&str]) -> Self {
        match json {
            Json::Null => Self::Nil,
            Json::Bool(truth) => Self::Bool(*truth),
            Json::Number(n) => n.as_i64().map_or_else(|| Self::Float(n.as_f64().unwrap_or_default()), Self::Int),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::list(items.iter().map(|item| Self::from_json(item, string_maps))),
            Json::Object(_) if let Some(moment) = crate::time_of(json) => {
                Self::Time(moment.to_zoned_datetime(jiff::tz::TimeZone::UTC))
            }
            Json::Object(fields) => Self::map(fields.iter().map(|(key, field)| {
                let value = match field.as_object() {
                    Some(inner) if string_maps.contains(&key.as_str()) && inner.values().all(Json::is_string) => {
                        Self::string_map(inner.iter().map(|(key, text)| (key.clone(), Self::from_json(text, &[]))))
                    }
                    _ => Self::from_json(field, string_maps),
                };
                (key.clone(), value)
            })),
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Self::Nil => Json::Null,
            Self::Bool(truth) => (*truth).into(),
            Self::Int(number) => (*number).into(),
            Self::Float(number) if number.fract() == 0.0 && number.abs() < 9e18 => (*number as i64).into(),
            Self::Float(number) => (*number).into(),
            Self::Text(text) => (**text).into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(map) => map.entries.borrow().iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
            Self::Time(moment) => layout::format("2006-01-02T15:04:05.999999999Z07:00", moment).into(),
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(truth) => *truth,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Map(map) => !map.entries.borrow().is_empty(),
            Self::Time(_) => true,
        }
    }

    /// As Go's `reflect.Kind` prints.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Time(_) => "struct",
            _ => self.type_name(),
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
            Self::List(_) => "[]interface {}",
            Self::Map(map) if map.of_strings => "map[string]string",
            Self::Map(_) => "map[string]interface {}",
            Self::Time(_) => "time.Time",
        }
    }

    /// Shared parts count each time, as they would when printed. What passes is safe to walk.
    pub(crate) fn check_size(&self) -> Result<(), String> {
        self.size().map(drop)
    }

    pub(crate) fn size(&self) -> Result<usize, String> {
        let mut total = 0;
        self.weigh(&mut total, 0)?;
        Ok(total)
    }

    fn weigh(&self, total: &mut usize, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("a value holds itself, or is nested more than {MAX_DEPTH} levels deep"));
        }
        *total += if let Self::Text(text) = self { text.len().max(8) } else { 8 };
        within_limit(*total)?;
        match self {
            Self::List(items) => items.iter().try_for_each(|item| item.weigh(total, depth + 1)),
            Self::Map(map) => map.entries.borrow().iter().try_for_each(|(key, value)| {
                *total += key.len();
                value.weigh(total, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}

pub(crate) fn within_limit(bytes: usize) -> Result<(), String> {
    if bytes > MAX_OUTPUT_BYTES {
        Err(format!("the result is larger than {} MiB", MAX_OUTPUT_BYTES >> 20))
    } else {
        Ok(())
    }
}

macro_rules! from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
from!(bool => Bool, i64 => Int, f64 => Float, &str => Text, String => Text, jiff::ZonedDateTime => Time);

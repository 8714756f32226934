//! The functions that every template has: Go's, Sprig's and Argo CD's.

/// A table of functions: each has its names, the fewest and the most arguments, and its body.
macro_rules! functions {
    ($arguments:ident; $($names:literal $count:expr => $body:expr,)*) => {
        pub const ALL: &[super::Builtin] = &[$(
            super::Builtin($names, $count, |#[allow(unused_variables)] $arguments| Ok(Value::from($body))),
        )*];
    };
}

mod basic;
mod collections;
mod encoding;
mod numbers;
mod text;
pub mod time;

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    ops::{Deref, RangeInclusive},
    rc::Rc,
    sync::LazyLock,
};

pub use text::{normalize, slugify};

use crate::value::{Map, Value};

type Result<T> = std::result::Result<T, String>;

const MANY: usize = usize::MAX;

/// A built-in function has its names, the number of arguments that it takes, and its body.
pub struct Builtin(&'static str, RangeInclusive<usize>, fn(&Arguments) -> Result<Value>);

static BY_NAME: LazyLock<HashMap<&str, &Builtin>> = LazyLock::new(|| {
    let tables = [basic::ALL, collections::ALL, encoding::ALL, numbers::ALL, text::ALL, time::ALL];
    tables.into_iter().flatten().flat_map(|builtin| builtin.0.split(' ').map(move |name| (name, builtin))).collect()
});

/// Sprig has these. The first three would show the process's surroundings, so Argo CD removes them too.
const LEFT_OUT: &str = "env expandenv getHostByName bcrypt htpasswd derivePassword genPrivateKey buildCustomCert genCA \
    genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey encryptAES decryptAES \
    durationRound call";

pub fn find(name: &str) -> Result<&'static Builtin> {
    // Sprig's plain functions hide some errors that their `must` twins return. Here a twin is the same function, unless a table has both.
    let twin = name.strip_prefix("must").and_then(|rest| Some(rest.get(..1)?.to_lowercase() + &rest[1..]));
    let found = BY_NAME.get(name).or_else(|| BY_NAME.get(twin?.as_str()));
    found.copied().ok_or_else(|| match swell_api::closest(name, BY_NAME.keys().copied()) {
        _ if LEFT_OUT.split(' ').any(|known| known == name) => format!("function {name:?} is not supported"),
        Some(known) => format!("function {name:?} not defined: did you mean {known}, or the field .{name}?"),
        None => format!("function {name:?} not defined: a field starts with a dot, as in .{name}"),
    })
}

pub fn call(name: &str, Builtin(_, count, function): &Builtin, values: &[Value], changed: &Changed) -> Result<Value> {
    if !count.contains(&values.len()) {
        let bound = if count.start() == count.end() { "" } else { "at least " };
        let (bound, wanted) = if values.len() > *count.end() && !bound.is_empty() {
            ("at most ", count.end())
        } else {
            (bound, count.start())
        };
        return Err(format!("wrong number of arguments: want {bound}{wanted}, got {}", values.len()));
    }
    let arguments = Arguments { values, changed };
    // These look at one level and build nothing, so large data costs them nothing.
    if matches!(name, "index" | "get" | "dig" | "hasKey" | "len" | "default" | "empty" | "not" | "set" | "unset") {
        return function(&arguments);
    }
    Value::List(values.into()).check_size()?;
    let result = function(&arguments)?;
    result.check_size().map(|()| result)
}

/// The maps that a render changed. Only they can form cycles or long chains, so they are kept to
/// the end and then emptied one by one.
#[derive(Default)]
pub struct Changed {
    maps: RefCell<HashMap<*const Map, Rc<Map>>>,
    /// The size of the entries that were added to them, without their values.
    pub added_bytes: Cell<usize>,
}

impl Drop for Changed {
    fn drop(&mut self) {
        self.maps.get_mut().values().for_each(|map| drop(map.entries.take()));
    }
}

struct Arguments<'a> {
    values: &'a [Value],
    changed: &'a Changed,
}

impl Deref for Arguments<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.values
    }
}

impl Arguments<'_> {
    fn wrong<T>(&self, index: usize, expected: &str) -> Result<T> {
        let found = if self[index] == Value::Nil { "no value" } else { self[index].type_name() };
        Err(format!("argument {} must be {expected}, got {found}", index + 1))
    }

    fn text(&self, index: usize) -> Result<&str> {
        if let Value::Text(text) = &self[index] { Ok(text) } else { self.wrong(index, "a string") }
    }

    fn int(&self, index: usize) -> Result<i64> {
        match self[index] {
            Value::Int(number) => Ok(number),
            Value::Float(number) if number.fract() == 0.0 => Ok(number as i64),
            _ => self.wrong(index, "an integer"),
        }
    }

    fn size(&self, index: usize) -> Result<usize> {
        usize::try_from(self.int(index)?).map_err(|_| format!("argument {} must not be negative", index + 1))
    }

    fn bool(&self, index: usize) -> Result<bool> {
        if let Value::Bool(truth) = self[index] { Ok(truth) } else { self.wrong(index, "true or false") }
    }

    fn list(&self, index: usize) -> Result<&[Value]> {
        if let Value::List(items) = &self[index] { Ok(items) } else { self.wrong(index, "a list") }
    }

    /// As in Go, a missing value passes for an empty map.
    fn map(&self, index: usize) -> Result<Rc<Map>> {
        match &self[index] {
            Value::Map(map) => Ok(map.clone()),
            Value::Nil => Ok(Rc::new(Map { entries: RefCell::default(), of_strings: false })),
            _ => self.wrong(index, "a map"),
        }
    }

    fn insert(&self, map: &Rc<Map>, key: String, value: Value) {
        self.changed.maps.borrow_mut().insert(Rc::as_ptr(map), map.clone());
        let bytes = key.len() + size_of::<(String, Value)>();
        if map.entries.borrow_mut().insert(key, value).is_none() {
            self.changed.added_bytes.update(|added| added + bytes);
        }
    }
}

#[cfg(test)]
pub fn names() -> impl Iterator<Item = &'static str> {
    BY_NAME.keys().copied()
}

//! Gives an expression its value. As in Go, a duration is a count of nanoseconds.

use std::{borrow::Cow, cmp::Ordering};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    Environment, Link, Node,
    budget::{Budget, PATTERN_COST, STEP_COST},
};
use crate::{format_time, go_regex, time, time_of};

type Result<T> = std::result::Result<T, String>;

/// Each with the number of its arguments.
pub const BUILTINS: [(&str, usize); 19] = [
    ("all", 2),
    ("any", 2),
    ("one", 2),
    ("none", 2),
    ("count", 2),
    ("filter", 2),
    ("map", 2),
    ("len", 1),
    ("int", 1),
    ("string", 1),
    ("lower", 1),
    ("upper", 1),
    ("trim", 1),
    ("split", 2),
    ("hasPrefix", 2),
    ("hasSuffix", 2),
    ("now", 0),
    ("date", 1),
    ("duration", 1),
];
pub const METHODS: [&str; 12] =
    ["Add", "Sub", "Before", "After", "Equal", "Unix", "Format", "UTC", "Hour", "Seconds", "Minutes", "Hours"];

/// Holds the values that an expression can refer to.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub environment: &'static Environment,
    pub variables: &'a Value,
    pub item: &'a Value,
    pub budget: &'a Budget,
}

impl<'a> Scope<'a> {
    pub(super) fn owned(self, node: &'a Node) -> Result<Value> {
        self.paid(node).map(Cow::into_owned)
    }

    /// For a value that is about to be copied or read whole.
    fn paid(self, node: &'a Node) -> Result<Cow<'a, Value>> {
        let value = self.evaluate(node)?;
        self.budget.spend_on(&value)?;
        Ok(value)
    }

    fn evaluate(self, node: &'a Node) -> Result<Cow<'a, Value>> {
        self.budget.spend(if matches!(node, Node::Binary("matches", _)) { PATTERN_COST } else { STEP_COST })?;
        Ok(match node {
            Node::Literal(value) => Cow::Borrowed(value),
            Node::Variable(name) => Cow::Borrowed(&self.variables[name]),
            Node::Item => Cow::Borrowed(self.item),
            Node::List(items) => Cow::Owned(self.each(items)?.into()),
            Node::Chain(head, links) => self.follow(self.evaluate(head)?, links)?,
            Node::Not(inner) => Cow::Owned((!self.holds(inner)?).into()),
            Node::Choice(parts) => self.evaluate(&parts[if self.holds(&parts[0])? { 1 } else { 2 }])?,
            Node::Binary("and" | "&&", sides) => Cow::Owned((self.holds(&sides[0])? && self.holds(&sides[1])?).into()),
            Node::Binary("or" | "||", sides) => Cow::Owned((self.holds(&sides[0])? || self.holds(&sides[1])?).into()),
            Node::Binary("??", sides) => match self.evaluate(&sides[0])? {
                value if value.is_null() => self.evaluate(&sides[1])?,
                value => value,
            },
            Node::Binary(operator, sides) => {
                let (left, right) = (self.evaluate(&sides[0])?, self.evaluate(&sides[1])?);
                // A comparison with nil reads nothing of the other side.
                if !left.is_null() && !right.is_null() {
                    self.budget.spend_on(&left).and_then(|()| self.budget.spend_on(&right))?;
                }
                Cow::Owned(binary(operator, &left, &right).ok_or_else(|| misfit(operator))?)
            }
            Node::Builtin(name @ ("all" | "any" | "one" | "none" | "count" | "filter" | "map"), arguments) => {
                Cow::Owned(self.survey(name, &*self.evaluate(&arguments[0])?, &arguments[1])?)
            }
            Node::Builtin(name, arguments) => {
                Cow::Owned(builtin(name, &self.each(arguments)?).ok_or_else(|| misfit(name))?)
            }
        })
    }

    fn holds(self, node: &'a Node) -> Result<bool> {
        self.evaluate(node)?.as_bool().ok_or_else(|| "a condition must be true or false".into())
    }

    fn each(self, nodes: &'a [Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.owned(node)).collect()
    }

    fn follow(self, mut value: Cow<'a, Value>, links: &'a [Link]) -> Result<Cow<'a, Value>> {
        for link in links {
            if link.is_optional && value.is_null() {
                break;
            }
            let key = self.paid(&link.key)?;
            if let Cow::Owned(made) = &value {
                self.budget.spend_on(made)?;
            }
            value = match (&link.arguments, value) {
                (None, Cow::Borrowed(value)) => Cow::Borrowed(member(value, &key)?),
                (None, value) => Cow::Owned(member(&value, &key)?.clone()),
                (Some(arguments), value) => {
                    let (name, arguments) = (print(&key), self.each(arguments)?);
                    Cow::Owned(match value.get(&name) {
                        Some(function) => {
                            (self.environment.call)(function, &arguments).map_err(|error| error.to_string())?
                        }
                        None => method(&value, &name, &arguments).ok_or_else(|| misfit(&name))?,
                    })
                }
            };
        }
        Ok(value)
    }

    fn survey(self, name: &str, list: &Value, predicate: &Node) -> Result<Value> {
        // A status leaves an empty list out.
        let items = if list.is_null() { &[][..] } else { &list.as_array().ok_or_else(|| misfit(name))?[..] };
        let mut kept = Vec::new();
        for item in items {
            let scope = Scope { environment: self.environment, variables: self.variables, item, budget: self.budget };
            match name {
                "map" => kept.push(scope.owned(predicate)?),
                _ if scope.holds(predicate)? == (name == "all") => {}
                "all" | "none" => return Ok(false.into()),
                "any" => return Ok(true.into()),
                "filter" => {
                    self.budget.spend_on(item)?;
                    kept.push(item.clone());
                }
                _ => kept.push(Value::Null),
            }
        }
        Ok(match name {
            "all" | "none" | "any" => (name != "any").into(),
            "one" => (kept.len() == 1).into(),
            "count" => kept.len().into(),
            _ => kept.into(),
        })
    }
}

fn misfit(name: &str) -> String {
    format!("{name} cannot be used with these values")
}

fn member<'v>(value: &'v Value, key: &Value) -> Result<&'v Value> {
    let found = match (value, key) {
        (Value::Object(_), Value::String(key)) => Some(&value[key]),
        (Value::Array(items), _) => key.as_i64().and_then(|index| {
            items.get(usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok()?)
        }),
        _ => None,
    };
    found.ok_or_else(|| format!("cannot take {} of {}", print(key), if value.is_null() { "nil" } else { "this value" }))
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.as_f64()?.partial_cmp(&right.as_f64()?),
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => Some(time_of(left)?.cmp(&time_of(right)?)),
    }
}

fn are_equal(left: &Value, right: &Value) -> bool {
    order(left, right).map_or(left == right, Ordering::is_eq)
}

fn binary(operator: &str, left: &Value, right: &Value) -> Option<Value> {
    Some(match (operator, right) {
        ("==", _) => are_equal(left, right).into(),
        ("!=", _) => (!are_equal(left, right)).into(),
        ("<", _) => order(left, right)?.is_lt().into(),
        ("<=", _) => order(left, right)?.is_le().into(),
        (">", _) => order(left, right)?.is_gt().into(),
        (">=", _) => order(left, right)?.is_ge().into(),
        ("in", Value::Array(items)) => items.iter().any(|item| are_equal(left, item)).into(),
        ("in", Value::Object(fields)) => fields.contains_key(left.as_str()?).into(),
        ("in", Value::Null) => false.into(),
        ("matches" | "contains" | "startsWith" | "endsWith", _) if left.is_null() => false.into(),
        ("matches", Value::String(pattern)) => go_regex(pattern).ok()?.is_match(left.as_str()?).into(),
        ("contains", Value::String(part)) => left.as_str()?.contains(part).into(),
        ("startsWith", Value::String(part)) => left.as_str()?.starts_with(part).into(),
        ("endsWith", Value::String(part)) => left.as_str()?.ends_with(part).into(),
        ("+", Value::String(end)) => format!("{}{end}", left.as_str()?).into(),
        ("+", _) if left.is_object() => method(left, "Add", std::slice::from_ref(right))?,
        ("-", Value::Object(_)) => method(left, "Sub", std::slice::from_ref(right))?,
        ("-", _) if left.is_object() => method(left, "Add", &[right.as_i64()?.checked_neg()?.into()])?,
        _ => arithmetic(operator, left, right)?,
    })
}

fn arithmetic(operator: &str, left: &Value, right: &Value) -> Option<Value> {
    Some(match (operator, left.as_i64().zip(right.as_i64())) {
        ("+", Some((left, right))) => left.checked_add(right)?.into(),
        ("-", Some((left, right))) => left.checked_sub(right)?.into(),
        ("*", Some((left, right))) => left.checked_mul(right)?.into(),
        ("%", Some((left, right))) => left.checked_rem(right)?.into(),
        ("+", _) => (left.as_f64()? + right.as_f64()?).into(),
        ("-", _) => (left.as_f64()? - right.as_f64()?).into(),
        ("*", _) => (left.as_f64()? * right.as_f64()?).into(),
        ("/", _) => (left.as_f64()? / right.as_f64()?).into(),
        _ => return None,
    })
}

fn builtin(name: &str, arguments: &[Value]) -> Option<Value> {
    Some(match (name, arguments) {
        ("len", [Value::String(text)]) => text.chars().count().into(),
        ("len", [Value::Array(items)]) => items.len().into(),
        ("len", [Value::Object(fields)]) => fields.len().into(),
        ("int", [Value::String(text)]) => text.parse::<i64>().ok()?.into(),
        ("int", [number]) => (number.as_f64()? as i64).into(),
        ("string", [value]) => print(value).into(),
        ("lower", [Value::String(text)]) => text.to_lowercase().into(),
        ("upper", [Value::String(text)]) => text.to_uppercase().into(),
        ("trim", [Value::String(text)]) => text.trim().into(),
        ("split", [Value::String(text), Value::String(separator)]) => text.split(separator.as_str()).collect(),
        ("hasPrefix", [text, part]) => binary("startsWith", text, part)?,
        ("hasSuffix", [text, part]) => binary("endsWith", text, part)?,
        ("now", []) => time(Timestamp::now()),
        ("date", [Value::String(text)]) => time(text.parse().ok()?),
        ("duration", [Value::String(text)]) => {
            i64::try_from(swell_api::parse_duration(text).ok()?.as_nanos()).ok()?.into()
        }
        _ => return None,
    })
}

fn method(value: &Value, name: &str, arguments: &[Value]) -> Option<Value> {
    Some(match (name, arguments) {
        ("Seconds", []) => (value.as_f64()? / 1e9).into(),
        ("Minutes", []) => (value.as_f64()? / 60e9).into(),
        ("Hours", []) => (value.as_f64()? / 3600e9).into(),
        ("Add", [length]) => time(time_of(value)?.checked_add(SignedDuration::from_nanos(length.as_i64()?)).ok()?),
        ("Sub", [other]) => i64::try_from(time_of(value)?.duration_since(time_of(other)?).as_nanos()).ok()?.into(),
        ("Before", [other]) => (time_of(value)? < time_of(other)?).into(),
        ("After", [other]) => (time_of(value)? > time_of(other)?).into(),
        ("Equal", [other]) => (time_of(value)? == time_of(other)?).into(),
        ("Unix", []) => time_of(value)?.as_second().into(),
        ("Hour", []) => (time_of(value)?.as_second() / 3600 % 24).into(),
        ("UTC", []) => time(time_of(value)?),
        ("Format", [Value::String(layout)]) => format_time(layout, time_of(value)?).into(),
        _ => return None,
    })
}

/// Go's `%v`, by which Argo CD has recorded what `oncePer` gave.
pub fn print(value: &Value) -> String {
    match value {
        _ if let Some(moment) = time_of(value) => format_time("2006-01-02 15:04:05.999999999 -0700 MST", moment),
        Value::Null => "<nil>".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(print)).join(" ")),
        Value::Object(fields) => {
            let entries = fields.iter().map(|(key, field)| format!("{key}:{}", print(field)));
            format!("map[{}]", Vec::from_iter(entries).join(" "))
        }
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

//! Go's own functions, and Sprig's for defaults and types.

use std::cmp::Ordering;

use super::{Arguments, MANY, Result};
use crate::{format, value::Value};

functions! { a;
    "not empty" 1..=1 => !a[0].is_true(),
    "eq" 2..=MANY => equals_any(&a[0], &a[1..])?,
    "ne" 2..=2 => !equals_any(&a[0], &a[1..])?,
    "lt" 2..=2 => order(&a[0], &a[1])?.is_lt(),
    "le" 2..=2 => order(&a[0], &a[1])?.is_le(),
    "gt" 2..=2 => order(&a[0], &a[1])?.is_gt(),
    "ge" 2..=2 => order(&a[0], &a[1])?.is_ge(),
    "len" 1..=1 => match &a[0] {
        Value::Text(text) => text.len(),
        Value::List(items) => items.len(),
        Value::Map(map) => map.entries.borrow().len(),
        _ => return a.wrong(0, "a string, a list or a map"),
    } as i64,
    "index" 1..=MANY => index(a)?,
    "print" 0..=MANY => print(a),
    "println" 0..=MANY => a.iter().map(Value::to_string).collect::<Vec<_>>().join(" ") + "\n",
    "printf" 1..=MANY => format::printf(a.text(0)?, &a[1..])?,
    "default" 1..=MANY => a.get(1).filter(|given| given.is_true()).unwrap_or(&a[0]).clone(),
    "coalesce" 0..=MANY => a.iter().find(|value| value.is_true()).cloned().unwrap_or_default(),
    "all" 0..=MANY => a.iter().all(Value::is_true),
    "any" 0..=MANY => a.iter().any(Value::is_true),
    "ternary" 3..=3 => a[usize::from(!a.bool(2)?)].clone(),
    "fail" 1..=1 => Err::<Value, _>(a.text(0)?)?,
    "kindOf" 1..=1 => a[0].kind(),
    "kindIs" 2..=2 => is_named(a.text(0)?, &a[1], a[1].kind()),
    "typeOf" 1..=1 => a[0].type_name(),
    "typeIs typeIsLike" 2..=2 => is_named(a.text(0)?, &a[1], a[1].type_name()),
    "deepEqual" 2..=2 => a[0] == a[1],
}

/// Templates written for Go ask whether a number from YAML is a `float64`.
fn is_named(asked: &str, value: &Value, name: &str) -> bool {
    asked == name || matches!((asked, value), ("float64" | "int64", Value::Int(_)))
}

fn equals_any(value: &Value, others: &[Value]) -> Result<bool> {
    for other in others {
        let is_equal = match (value, other) {
            (Value::Nil, _) | (_, Value::Nil) | (Value::Bool(_), Value::Bool(_)) | (Value::Time(_), Value::Time(_)) => {
                value == other
            }
            _ => order(value, other)?.is_eq(),
        };
        if is_equal {
            return Ok(true);
        }
    }
    Ok(false)
}

fn order(left: &Value, right: &Value) -> Result<Ordering> {
    let order = match (left, right) {
        (Value::Text(left), Value::Text(right)) => left.partial_cmp(right),
        (Value::Int(left), Value::Int(right)) => left.partial_cmp(right),
        (Value::Int(left), Value::Float(right)) => (*left as f64).partial_cmp(right),
        (Value::Float(left), Value::Int(right)) => left.partial_cmp(&(*right as f64)),
        (Value::Float(left), Value::Float(right)) => left.partial_cmp(right),
        _ => None,
    };
    order.ok_or_else(|| format!("incompatible types for comparison: {} and {}", left.type_name(), right.type_name()))
}

fn index(a: &Arguments) -> Result<Value> {
    (1..a.len()).try_fold(a[0].clone(), |value, step| {
        let beyond = |length: usize| format!("index {} is out of range: the length is {length}", a[step]);
        match value {
            Value::Map(map) => Ok(map.get(a.text(step)?).unwrap_or_else(|| map.zero())),
            Value::List(items) => items.get(a.size(step)?).cloned().ok_or_else(|| beyond(items.len())),
            Value::Text(text) => {
                Ok(i64::from(*text.as_bytes().get(a.size(step)?).ok_or_else(|| beyond(text.len()))?).into())
            }
            other => Err(format!("can't index a value of type {}", other.type_name())),
        }
    })
}

/// A space goes between two values if neither is a string.
pub fn print(values: &[Value]) -> String {
    let mut text = String::new();
    for (index, value) in values.iter().enumerate() {
        if index > 0 && !matches!(value, Value::Text(_)) && !matches!(values[index - 1], Value::Text(_)) {
            text.push(' ');
        }
        text += &value.to_string();
    }
    text
}

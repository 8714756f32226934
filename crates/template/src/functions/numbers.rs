//! Arithmetic, sequences and versions.

use swell_version::{Constraint, Version};

use super::{Arguments, MANY, Result};
use crate::{
    lex,
    value::{Value, within_limit},
};

functions! { a;
    "int int64" 1..=1 => to_int(&a[0]),
    "float64" 1..=1 => to_float(&a[0]),
    "atoi" 1..=1 => a.text(0)?.parse().unwrap_or(0_i64),
    "toDecimal" 1..=1 => i64::from_str_radix(&a[0].to_string(), 8).unwrap_or(0),
    "add" 0..=MANY => a.iter().map(to_int).fold(0, i64::wrapping_add),
    "add1" 1..=1 => to_int(&a[0]).wrapping_add(1),
    "sub" 2..=2 => to_int(&a[0]).wrapping_sub(to_int(&a[1])),
    "mul" 1..=MANY => a.iter().map(to_int).fold(1, i64::wrapping_mul),
    "div" 2..=2 => to_int(&a[0]).checked_div(to_int(&a[1])).ok_or("division by zero")?,
    "mod" 2..=2 => to_int(&a[0]).checked_rem(to_int(&a[1])).ok_or("division by zero")?,
    "max biggest" 1..=MANY => a.iter().map(to_int).fold(i64::MIN, i64::max),
    "min" 1..=MANY => a.iter().map(to_int).fold(i64::MAX, i64::min),
    "addf" 0..=MANY => decimal(a, |x, y| x + y)?,
    "add1f" 1..=1 => decimal(&[a[0].clone(), Value::Int(1)], |x, y| x + y)?,
    "subf" 1..=MANY => decimal(a, |x, y| x - y)?,
    "mulf" 1..=MANY => decimal(a, |x, y| x * y)?,
    "divf" 1..=MANY => decimal(a, |x, y| x / y)?,
    "maxf" 1..=MANY => a.iter().map(to_float).fold(f64::MIN, f64::max),
    "minf" 1..=MANY => a.iter().map(to_float).fold(f64::MAX, f64::min),
    "floor" 1..=1 => to_float(&a[0]).floor(),
    "ceil" 1..=1 => to_float(&a[0]).ceil(),
    "round" 2..=3 => {
        let scale = 10_f64.powf(a.int(1)? as f64);
        let scaled = to_float(&a[0]) * scale;
        (if scaled.fract() >= a.get(2).map_or(0.5, to_float) { scaled.ceil() } else { scaled.floor() }) / scale
    },
    "randInt" 2..=2 => match a.int(0)?..a.int(1)? {
        range if range.is_empty() => return Err("the range is empty".into()),
        range => rand::random_range(range),
    },
    "until" 1..=1 => Value::list(steps(0, a.int(0)?, a.int(0)?.signum())?),
    "untilStep" 3..=3 => Value::list(steps(a.int(0)?, a.int(1)?, a.int(2)?)?),
    "seq" 1..=3 => sequence(a)?,
    "semverCompare" 2..=2 => Constraint::parse(a.text(0)?).map_err(|error| error.to_string())?.matches(&version(a.text(1)?)?),
    "semver" 1..=1 => {
        let (text, version) = (a.text(0)?, version(a.text(0)?)?);
        let numbers = ["Major", "Minor", "Patch"].into_iter().zip(version.numbers().map(|number| Value::Int(number as i64)));
        let metadata = text.split_once('+').map_or("", |(_, metadata)| metadata);
        let texts = [("Prerelease", version.prerelease()), ("Metadata", metadata), ("Original", text)];
        Value::map(numbers.chain(texts.map(|(key, text)| (key, text.into()))).map(|(key, value)| (key.to_owned(), value)))
    },
}

pub fn to_int(value: &Value) -> i64 {
    match value {
        Value::Int(number) => *number,
        Value::Text(text) => {
            let whole = text.split_once('.').filter(|(_, rest)| rest.bytes().all(|digit| digit == b'0'));
            lex::integer(whole.map_or(text, |(whole, _)| whole)).unwrap_or(0)
        }
        other => to_float(other) as i64,
    }
}

fn to_float(value: &Value) -> f64 {
    match value {
        Value::Int(number) => *number as f64,
        Value::Float(number) => *number,
        Value::Bool(truth) => f64::from(*truth),
        Value::Text(text) => text.parse().unwrap_or(0.0),
        _ => 0.0,
    }
}

/// Sprig reckons in decimals, so that 0.1 + 0.2 is 0.3. A result that is a rounding error away from a
/// short decimal is taken for it.
fn decimal(values: &[Value], operation: fn(f64, f64) -> f64) -> Result<f64> {
    let tidy = |exact: f64| {
        let short: f64 = format!("{exact:.11e}").parse().unwrap_or(exact);
        if (short - exact).abs() <= exact.abs() * 1e-14 && exact.fract() != 0.0 { short } else { exact }
    };
    let result = values.iter().map(to_float).reduce(|x, y| tidy(operation(x, y))).unwrap_or(0.0);
    if result.is_finite() { Ok(result) } else { Err("division by zero, or overflow".into()) }
}

fn steps(start: i64, stop: i64, step: i64) -> Result<Vec<i64>> {
    if step == 0 || (stop > start) != (step > 0) {
        return Ok(Vec::new());
    }
    let count = start.abs_diff(stop).div_ceil(step.unsigned_abs());
    within_limit((count as usize).saturating_mul(8))?;
    Ok((0..count as i64).map(|index| start.wrapping_add(index.wrapping_mul(step))).collect())
}

fn sequence(a: &Arguments) -> Result<String> {
    let (start, end) = (if a.len() == 1 { 1 } else { a.int(0)? }, a.int(a.len() - 1)?);
    let direction = if end < start { -1 } else { 1 };
    let numbers = steps(start, end.saturating_add(direction), if a.len() == 3 { a.int(1)? } else { direction })?;
    Ok(numbers.iter().map(i64::to_string).collect::<Vec<_>>().join(" "))
}

fn version(text: &str) -> Result<Version> {
    Version::parse(text).ok_or_else(|| format!("{text:?} is not a semantic version"))
}

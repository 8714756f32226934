//! What a scalar means to kubectl.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Number, Value};

#[derive(Debug, PartialEq)]
pub(super) enum Scalar<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Above `i64::MAX`.
    Unsigned(u64),
    Float(f64),
    Text(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    /// The meaning of text without quotes or a tag.
    pub fn plain(text: Cow<'a, str>) -> Self {
        match &*text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            other => numeric(other).unwrap_or(Self::Text(text)),
        }
    }

    /// The meaning of text under one of YAML's own tags; `name` is what follows `!!`.
    pub(super) fn tagged(name: &str, text: Cow<'a, str>) -> Result<Self, String> {
        let mismatch = || format!("the value does not fit its tag !!{name}");
        match name {
            "binary" => {
                let bytes = BASE64_STANDARD.decode(text.replace('\n', "")).map_err(|_| mismatch())?;
                Ok(Self::Text(text_of_bytes(&bytes).into()))
            }
            "null" | "bool" | "int" | "float" => match (name, Self::plain(text)) {
                ("float", Self::Int(number)) => Ok(Self::Float(number as f64)),
                ("null", scalar @ Self::Null)
                | ("bool", scalar @ Self::Bool(_))
                | ("int", scalar @ (Self::Int(_) | Self::Unsigned(_)))
                | ("float", scalar @ Self::Float(_)) => Ok(scalar),
                _ => Err(mismatch()),
            },
            _ => Ok(Self::Text(text)),
        }
    }

    pub fn to_value(&self) -> Result<Value, &'static str> {
        let float = |float| {
            number(float).map(Value::Number).ok_or("Kubernetes has no infinity or NaN; quote the value if it is text")
        };
        match self {
            Self::Null => Ok(Value::Null),
            Self::Bool(truth) => Ok((*truth).into()),
            Self::Int(number) => Ok((*number).into()),
            Self::Unsigned(number) => float(*number as f64),
            Self::Float(number) => float(*number),
            Self::Text(text) => Ok(Value::String(text.as_ref().to_owned())),
        }
    }

    pub fn to_key(&self) -> Result<String, &'static str> {
        match self {
            Self::Null => Err("a key is empty or null; quote it if it is text"),
            Self::Unsigned(_) => Err("a key is too large a number; quote it"),
            Self::Bool(truth) => Ok(truth.to_string()),
            Self::Int(number) => Ok(number.to_string()),
            Self::Float(number) => Ok(float_key(*number as f32)),
            Self::Text(text) => Ok(text.as_ref().to_owned()),
        }
    }
}

/// A float after Go has printed it as JSON and read it back: a whole one becomes an integer.
pub(super) fn number(float: f64) -> Option<Number> {
    match float.to_string().parse::<i64>() {
        Ok(whole) => Some(whole.into()),
        Err(_) => Number::from_f64(float),
    }
}

fn numeric(text: &str) -> Option<Scalar<'static>> {
    match text.as_bytes() {
        // After a leading point an underscore must stand between two digits; elsewhere anything goes.
        bytes @ [b'.', ..] => {
            let is_digit = |index| bytes.get(index).is_some_and(u8::is_ascii_digit);
            let separated = text.match_indices('_').all(|(at, _)| is_digit(at - 1) && is_digit(at + 1));
            if separated { float(&text.replace('_', "")) } else { None }
        }
        [b'0'..=b'9' | b'+' | b'-', ..] => {
            let text = text.replace('_', "");
            integer(&text).or_else(|| float(&text))
        }
        _ => None,
    }
}

/// Go's integer literals: `0x`, `0o` and `0b` in either case, and a leading zero for octal.
fn integer(text: &str) -> Option<Scalar<'static>> {
    if let Some(signed_bits) = text.strip_prefix("0b").filter(|bits| bits.starts_with(['+', '-'])) {
        return i64::from_str_radix(signed_bits, 2).ok().map(Scalar::Int);
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    match i64::try_from(sign * i128::from(magnitude)) {
        Ok(number) => Some(Scalar::Int(number)),
        Err(_) => (unsigned == text).then_some(Scalar::Unsigned(magnitude)),
    }
}

/// What overflows stays text, which is lucky for a short commit id such as `1234e567`.
fn float(text: &str) -> Option<Scalar<'static>> {
    text.parse().ok().filter(|float: &f64| float.is_finite()).map(Scalar::Float)
}

/// Go's `%g` at single precision, which is how kubectl turns a float into a key.
fn float_key(float: f32) -> String {
    let scientific = format!("{float:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..=5)) => float.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if float.is_nan() => ".nan".to_owned(),
        None if float < 0.0 => "-.inf".to_owned(),
        None => ".inf".to_owned(),
    }
}

/// Go's JSON encoder replaces every stray byte, where Rust would replace a run of them once.
fn text_of_bytes(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}

//! Go's `fmt` and `strconv`, as far as templates use them.

use std::{fmt, iter::Peekable, str::Chars};

use crate::{
    layout,
    value::{Value, within_limit},
};

/// Rust's formatting refuses a precision much above this.
const MAX_WIDTH: usize = 10_000;

/// Go's `%v`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nil => f.write_str("<nil>"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(number) => f.write_str(&general(*number, None)),
            Self::Text(text) => f.write_str(text),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(" ")),
            Self::Map(map) => {
                let entries: Vec<_> =
                    map.entries.borrow().iter().map(|(key, value)| format!("{key}:{value}")).collect();
                write!(f, "map[{}]", entries.join(" "))
            }
            Self::Time(moment) => f.write_str(&layout::format("2006-01-02 15:04:05.999999999 -0700 MST", moment)),
        }
    }
}

#[derive(Default)]
struct Verb {
    flags: String,
    width: usize,
    precision: Option<usize>,
    letter: char,
}

pub(crate) fn printf(layout: &str, arguments: &[Value]) -> Result<String, String> {
    let (mut output, mut chars, mut next, mut is_reordered) = (String::new(), layout.chars().peekable(), 0, false);
    while let Some(c) = chars.next() {
        if c != '%' {
            output.push(c);
            continue;
        }
        let flags = std::iter::from_fn(|| chars.next_if(|c| "+-# 0".contains(*c))).collect();
        let mut verb = Verb { flags, ..Verb::default() };
        let mut size = |chars: &mut Peekable<Chars>| match (chars.next_if_eq(&'*'), arguments.get(next)) {
            (Some(_), Some(Value::Int(size))) => {
                next += 1;
                size.unsigned_abs() as usize
            }
            _ => digits(chars),
        };
        verb.width = size(&mut chars);
        verb.precision = chars.next_if_eq(&'.').map(|_| size(&mut chars));
        if verb.width.max(verb.precision.unwrap_or(0)) > MAX_WIDTH {
            return Err(format!("a width or precision is above {MAX_WIDTH}"));
        }
        if chars.next_if_eq(&'[').is_some() {
            next = digits(&mut chars).saturating_sub(1);
            is_reordered = true;
            chars.next();
        }
        match (chars.next(), arguments.get(next)) {
            (None, _) => output += "%!(NOVERB)",
            (Some('%'), _) => output.push('%'),
            (Some(letter), None) => output += &format!("%!{letter}(MISSING)"),
            (Some(letter), Some(value)) => {
                verb.letter = letter;
                next += 1;
                output += &verb.apply(value)?;
            }
        }
        within_limit(output.len())?;
    }
    if !is_reordered && next < arguments.len() {
        output += &format!("%!(EXTRA {})", arguments[next..].iter().map(typed).collect::<Vec<_>>().join(", "));
    }
    Ok(output)
}

fn digits(chars: &mut Peekable<Chars>) -> usize {
    let digits = std::iter::from_fn(|| chars.next_if(char::is_ascii_digit)?.to_digit(10));
    digits.fold(0, |number: usize, digit| number.saturating_mul(10).saturating_add(digit as usize))
}

fn typed(value: &Value) -> String {
    if *value == Value::Nil { value.to_string() } else { format!("{}={value}", value.type_name()) }
}

impl Verb {
    fn apply(&self, value: &Value) -> Result<String, String> {
        let cut = |text: &str| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect::<String>();
        let text = match (self.letter, value) {
            ('T', _) => value.type_name().to_owned(),
            (_, Value::List(items)) => return Ok(format!("[{}]", spaced(items.iter().map(|item| self.apply(item)))?)),
            (_, Value::Map(map)) => {
                let entry =
                    |(key, value): (String, Value)| Ok(format!("{}:{}", self.apply(&key.into())?, self.apply(&value)?));
                return Ok(format!("map[{}]", spaced(map.snapshot().into_iter().map(entry))?));
            }
            ('v', Value::Text(text)) if self.flags.contains('#') => quote(text),
            ('v' | 's', Value::Text(text)) => cut(text),
            ('q', Value::Text(text)) => quote(&cut(text)),
            ('x', Value::Text(text)) => hex::encode(&**text),
            ('X', Value::Text(text)) => hex::encode_upper(&**text),
            ('v' | 'd' | 'x' | 'X' | 'o' | 'b', Value::Int(number)) => return Ok(self.integer(*number)),
            ('c', Value::Int(code)) => u32::try_from(*code).ok().and_then(char::from_u32).unwrap_or('\u{fffd}').into(),
            ('f' | 'F' | 'e' | 'g', Value::Int(number)) => return Ok(self.float(*number as f64)),
            ('f' | 'F' | 'e' | 'g' | 'v', Value::Float(number)) => return Ok(self.float(*number)),
            ('v', _) | ('t', Value::Bool(_)) | ('s', Value::Time(_)) => value.to_string(),
            (letter, _) => return Ok(format!("%!{letter}({})", typed(value))),
        };
        Ok(self.pad("", &text))
    }

    fn integer(&self, number: i64) -> String {
        let size = number.unsigned_abs();
        let (prefix, digits) = match self.letter {
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            'o' => ("0", format!("{size:o}")),
            'b' => ("0b", format!("{size:b}")),
            _ => ("", size.to_string()),
        };
        let lead = self.sign(number < 0).to_owned() + if self.flags.contains('#') { prefix } else { "" };
        self.pad(&lead, &format!("{digits:0>0$}", self.precision.unwrap_or(0)))
    }

    fn float(&self, number: f64) -> String {
        let (size, precision) = (number.abs(), self.precision.unwrap_or(6));
        let digits = match self.letter {
            'f' | 'F' => format!("{size:.precision$}"),
            'e' => exponential(&format!("{size:.precision$e}")),
            _ => general(size, self.precision),
        };
        self.pad(self.sign(number < 0.0), &digits)
    }

    fn sign(&self, is_negative: bool) -> &str {
        if is_negative { "-" } else { ["+", " "].into_iter().find(|flag| self.flags.contains(flag)).unwrap_or("") }
    }

    fn pad(&self, lead: &str, text: &str) -> String {
        let room = self.width.saturating_sub(lead.len() + text.chars().count());
        match (self.flags.contains('-'), self.flags.contains('0')) {
            (true, _) => format!("{lead}{text}{}", " ".repeat(room)),
            (false, true) => format!("{lead}{}{text}", "0".repeat(room)),
            (false, false) => format!("{}{lead}{text}", " ".repeat(room)),
        }
    }
}

fn spaced(parts: impl Iterator<Item = Result<String, String>>) -> Result<String, String> {
    let mut text = String::new();
    for (index, part) in parts.enumerate() {
        text += if index == 0 { "" } else { " " };
        text += &part?;
        within_limit(text.len())?;
    }
    Ok(text)
}

/// Turns Rust's `1e6` into Go's `1e+06`.
fn exponential(rust: &str) -> String {
    let Some((digits, exponent)) = rust.split_once('e') else { return rust.to_owned() };
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// Go's `%g`.
pub fn general(number: f64, precision: Option<usize>) -> String {
    if !number.is_finite() {
        return format!("{number:+}").replace("inf", "Inf");
    }
    let precision = precision.map(|digits| digits.max(1));
    let number = precision.and_then(|digits| format!("{number:.0$e}", digits - 1).parse().ok()).unwrap_or(number);
    let shortest = format!("{number:e}");
    let exponent: i64 = shortest.split_once('e').and_then(|(_, exponent)| exponent.parse().ok()).unwrap_or(0);
    if exponent < -4 || exponent >= precision.unwrap_or(6) as i64 { exponential(&shortest) } else { number.to_string() }
}

/// Go's `%q`.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\x07'..='\r' => quoted.extend(['\\', char::from(b"abtnvfr"[c as usize - 7])]),
            '\0'..='\x1f' | '\x7f' => quoted += &format!("\\x{:02x}", u32::from(c)),
            _ if is_invisible(c) => quoted += &format!("\\u{:04x}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

pub fn is_invisible(c: char) -> bool {
    c.is_control() || (c.is_whitespace() && c != ' ') || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{feff}')
}

//! Reads settings' values as Argo CD does.

use regex::Regex;

use crate::{Selector, global_projects::GlobalProjects};

/// Go's `strconv.ParseBool`.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// A Kubernetes quantity of bytes, such as `10M` or `1.5Gi`.
pub fn parse_bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let power = |units: [&str; 5]| units.iter().position(|known| *known == unit).map(|index| index as i32 + 1);
    let scale = match (power(["k", "M", "G", "T", "P"]), power(["Ki", "Mi", "Gi", "Ti", "Pi"])) {
        (Some(power), _) => 1000_f64.powi(power),
        (_, Some(power)) => 1024_f64.powi(power),
        _ if unit.is_empty() => 1.0,
        _ => 10_f64.powi(unit.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    Some((number.parse::<f64>().ok()? * scale).ceil() as u64)
}

/// Whether a password matches `passwordPattern`. A pattern that cannot be read matches none.
pub fn password_matches(pattern: &str, password: &str) -> bool {
    Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(password))
}

pub(super) fn not_bool(text: &str) -> Option<String> {
    parse_bool(text).is_none().then(|| format!("{text:?} is neither true nor false"))
}

pub(super) fn not_bytes(text: &str) -> Option<String> {
    parse_bytes(text).is_none().then(|| format!("{text:?} is not a size such as 10M"))
}

pub(super) fn not_regex(text: &str) -> Option<String> {
    Regex::new(text).is_err().then(|| "it is not a regular expression".to_owned())
}

pub(super) fn not_selector(text: &str) -> Option<String> {
    Selector::parse(text).err().map(|error| error.to_string())
}

pub(super) fn not_global_projects(text: &str) -> Option<String> {
    GlobalProjects::parse(text).err().map(|error| error.to_string())
}

pub(super) fn not_lowest_tls(text: &str) -> Option<String> {
    (!["1.0", "1.1", "1.2", "1.3"].contains(&text)).then(|| format!("{text:?} is not a version from 1.0 to 1.3"))
}

pub(super) fn not_highest_tls(text: &str) -> Option<String> {
    (!["1.2", "1.3"].contains(&text)).then(|| format!("Swell speaks TLS 1.2 and 1.3, not {text:?}"))
}

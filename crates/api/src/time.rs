//! Times and durations, as Argo CD writes them.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A moment, to the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Time(#[schemars(with = "String")] Timestamp);

impl Time {
    pub fn timestamp(self) -> Timestamp {
        self.0
    }

    /// Saturates, since durations come from users.
    pub fn after(self, duration: Duration) -> Timestamp {
        self.0.checked_add(duration).unwrap_or(Timestamp::MAX)
    }
}

impl From<Timestamp> for Time {
    fn from(exact: Timestamp) -> Self {
        Self(Timestamp::from_second(exact.as_second()).unwrap_or(exact))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Holds a text that is not a duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration such as 30s, 5m or 1h30m")]
pub struct InvalidDuration(String);

/// Reads Go's syntax, such as `1h30m` or `1.5s`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    const UNITS: [(&str, f64); 7] =
        [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let invalid = || InvalidDuration(text.into());
    if let Ok(seconds) = text.parse() {
        return Ok(Duration::from_secs(seconds));
    }
    let mut rest = text;
    let mut seconds = 0.0;
    loop {
        let digits = rest.find(|c: char| !c.is_ascii_digit() && c != '.').ok_or_else(invalid)?;
        let number: f64 = rest[..digits].parse().map_err(|_| invalid())?;
        let (unit, scale) = UNITS.iter().find(|(unit, _)| rest[digits..].starts_with(unit)).ok_or_else(invalid)?;
        seconds += number * scale;
        rest = &rest[digits + unit.len()..];
        if rest.is_empty() {
            return Duration::try_from_secs_f64(seconds).map_err(|_| invalid());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_in_go() {
        for (text, millis) in [("5", 5000), ("1h30m", 5_400_000), ("1.5s", 1500), ("20ms", 20), ("0", 0)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "s", "5 s", "-1s", "1d", "1m5", "99999999999999999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}

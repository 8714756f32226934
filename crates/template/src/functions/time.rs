//! Dates, in Go's layouts. The local zone is always UTC.

use jiff::{SignedDuration, Timestamp, ZonedDateTime, tz::TimeZone};

use super::{Result, numbers::to_int};
use crate::{
    layout::{format, parse},
    value::Value,
};

functions! { a;
    "now" 0..=0 => moment(&Value::Nil),
    "date" 2..=2 => format(a.text(0)?, &in_zone(&a[1], "UTC")),
    "dateInZone date_in_zone" 3..=3 => format(a.text(0)?, &in_zone(&a[1], a.text(2)?)),
    "htmlDate" 1..=1 => format("2006-01-02", &in_zone(&a[0], "UTC")),
    "htmlDateInZone" 2..=2 => format("2006-01-02", &in_zone(&a[0], a.text(1)?)),
    "toDate" 2..=2 => parse(a.text(0)?, a.text(1)?)?,
    "unixEpoch" 1..=1 => moment(&a[0]).timestamp().as_second().to_string(),
    "dateModify date_modify must_date_modify" 2..=2 => {
        let text = a.text(0)?;
        let length = swell_api::parse_duration(text.trim_start_matches(['+', '-'])).map_err(|error| error.to_string())?;
        let length = SignedDuration::try_from(length).map_err(|error| error.to_string())?;
        moment(&a[1]).checked_add(if text.starts_with('-') { -length } else { length }).map_err(|error| error.to_string())?
    },
    "duration" 1..=1 => duration(to_int(&a[0])),
    "ago" 1..=1 => duration(Timestamp::now().as_second() - moment(&a[0]).timestamp().as_second()),
}

/// As in Sprig, what is neither a time nor a count of seconds means now.
fn moment(value: &Value) -> ZonedDateTime {
    match value {
        Value::Time(moment) => moment.clone(),
        Value::Int(seconds) => Timestamp::from_second(*seconds).unwrap_or_default().to_zoned_datetime(TimeZone::UTC),
        _ => Timestamp::now().to_zoned_datetime(TimeZone::UTC),
    }
}

fn in_zone(value: &Value, zone: &str) -> ZonedDateTime {
    moment(value).with_time_zone(TimeZone::get(zone).unwrap_or(TimeZone::UTC))
}

fn duration(seconds: i64) -> String {
    let (sign, total) = (if seconds < 0 { "-" } else { "" }, seconds.unsigned_abs());
    match (total / 3600, total / 60 % 60, total % 60) {
        (0, 0, seconds) => format!("{sign}{seconds}s"),
        (0, minutes, seconds) => format!("{sign}{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{sign}{hours}h{minutes}m{seconds}s"),
    }
}

pub fn method(moment: &ZonedDateTime, name: &str, arguments: &[Value]) -> Result<Value> {
    Ok(match (name, arguments) {
        ("Format", [Value::Text(layout)]) => format(layout, moment).into(),
        ("UTC" | "Local", []) => moment.with_time_zone(TimeZone::UTC).into(),
        ("Unix", []) => moment.timestamp().as_second().into(),
        ("Year", []) => i64::from(moment.year()).into(),
        ("Day", []) => i64::from(moment.day()).into(),
        ("Hour", []) => i64::from(moment.hour()).into(),
        _ => return Err(format!("a time has Format LAYOUT, UTC, Local, Unix, Year, Day and Hour, not {name}")),
    })
}

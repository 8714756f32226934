//! Go's layouts for dates.

use jiff::{ZonedDateTime, fmt::strtime, tz::TimeZone};

/// A part of Go's reference time, and its `strftime` twin. A part comes before any that is its prefix.
const PARTS: [(&str, &str); 32] = [
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "%Z"),
    ("2006", "%Y"),
    ("002", "%j"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("_2", "%e"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
    ("pm", "%P"),
    ("-07:00", "%:z"),
    ("-0700", "%z"),
    ("Z07:00", "%:z"),
    ("Z0700", "%z"),
    (".000000000", "%.9f"),
    (".000000", "%.6f"),
    (".000", "%.3f"),
    (".999999999", "%.f"),
    (".999999", "%.f"),
    ("%", "%%"),
];

fn strftime_layout(mut layout: &str, is_utc: bool) -> String {
    let mut translated = String::new();
    while let Some(first) = layout.chars().next() {
        let own = &layout[..first.len_utf8()];
        let (part, twin) = PARTS.into_iter().find(|(part, _)| layout.starts_with(part)).unwrap_or((own, own));
        translated += if is_utc && part.starts_with("Z0") { "Z" } else { twin };
        layout = &layout[part.len()..];
    }
    translated
}

pub fn format(layout: &str, moment: &ZonedDateTime) -> String {
    strtime::format(strftime_layout(layout, moment.offset().is_zero()), moment).unwrap_or_default()
}

pub(crate) fn parse(layout: &str, text: &str) -> Result<ZonedDateTime, String> {
    let read = || {
        let parts = strtime::parse(strftime_layout(layout, text.ends_with('Z')), text)?;
        let zone = parts.offset().map_or(TimeZone::UTC, TimeZone::fixed);
        parts.to_date()?.to_datetime(parts.to_time().unwrap_or_default()).to_zoned_datetime(zone)
    };
    read().map_err(|_: jiff::Error| format!("{text:?} is not a date in the layout {layout:?}"))
}

//! Values that a program was given, and may quote when it complains.

use std::{collections::BTreeSet, ops::Range};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::{leaves, objects::each_secret, urls};

/// A shorter value is masked only between quotes: anywhere else, that would garble the message and give the value away.
const SHORTEST_WORD: usize = 4;
/// A shorter value is masked only as a whole word.
const SHORTEST_PART: usize = 7;

/// Values that must not appear in a message.
#[derive(Clone, Debug, Default)]
pub struct Known(BTreeSet<String>);

impl Known {
    pub fn add(&mut self, secret: &str) {
        if !secret.trim().is_empty() {
            self.0.insert(secret.to_owned());
        }
    }

    /// Adds every string and number in a tree of values.
    pub fn add_values(&mut self, values: &Value) {
        for leaf in leaves(values) {
            match leaf {
                Value::String(text) => self.add(text),
                Value::Number(number) => self.add(&number.to_string()),
                _ => {}
            }
        }
    }

    /// Adds all of a Secret but its identity and annotations, also decoded. Any other object adds nothing.
    pub fn add_secret(&mut self, manifest: &Value) {
        if !crate::is_secret(manifest) {
            return;
        }
        each_secret(&mut manifest.clone(), &[], &mut |place, value| {
            if place.starts_with("annotations/") && value.is_string() {
                return;
            }
            self.add_values(value);
            let decoded = leaves(value).into_iter().filter_map(|leaf| STANDARD.decode(leaf.as_str()?).ok());
            decoded.filter_map(|bytes| String::from_utf8(bytes).ok()).for_each(|text| self.add(&text));
        });
    }

    /// Forgets the values that a message needs, such as one that is also the name of a key.
    pub fn retain(&mut self, is_secret: impl Fn(&str) -> bool) {
        self.0.retain(|secret| is_secret(secret));
    }

    /// Replaces each value by `mask`: whole or a line of it, as it is or escaped or in base64. URLs are masked too.
    pub fn hide(&self, message: &str, mask: &str) -> String {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for spelling in self.0.iter().flat_map(|secret| spellings(secret)) {
            let found = message.match_indices(spelling.as_str()).map(|(start, _)| start..start + spelling.len());
            ranges.extend(found.filter(|range| stands_out(message, range)));
        }
        ranges.sort_by_key(|range| range.start);
        let (mut result, mut done) = (String::new(), 0);
        for range in ranges {
            if range.start >= done {
                result.extend([&message[done..range.start], mask]);
            }
            done = done.max(range.end);
        }
        urls::text(&(result + &message[done..])).into_owned()
    }
}

impl<S: AsRef<str>> Extend<S> for Known {
    fn extend<I: IntoIterator<Item = S>>(&mut self, secrets: I) {
        secrets.into_iter().for_each(|secret| self.add(secret.as_ref()));
    }
}

impl<S: AsRef<str>> FromIterator<S> for Known {
    fn from_iter<I: IntoIterator<Item = S>>(secrets: I) -> Self {
        let mut known = Self::default();
        known.extend(secrets);
        known
    }
}

fn spellings(secret: &str) -> BTreeSet<String> {
    let mut spellings = BTreeSet::from([STANDARD.encode(secret)]);
    // A template may take a URL apart.
    let logins = urls::credentials(secret).into_iter().map(|credential| &secret[credential.range()]);
    let passwords = logins.map(|login| login.split_once(':').map_or(login, |(_, password)| password));
    for line in secret.lines().chain(passwords).map(str::trim).filter(|line| !line.is_empty()) {
        spellings.insert(line.to_owned());
        if line.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            continue;
        }
        let backslashed = line.replace('\\', "\\\\").replace('\t', "\\t");
        let json = backslashed.replace('"', "\\\"");
        spellings.extend([
            json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"),
            json,
            backslashed.replace('\'', "\\'"),
            line.replace('\'', "''"),
            line.bytes().map(percent_encoded).collect(),
        ]);
    }
    spellings
}

fn percent_encoded(byte: u8) -> String {
    match byte {
        b' ' => "+".into(),
        _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    }
}

fn stands_out(message: &str, range: &Range<usize>) -> bool {
    let (before, after) = (&message[..range.start], &message[range.end..]);
    match range.len() {
        SHORTEST_PART.. => true,
        SHORTEST_WORD.. => {
            let starts_word = !before.ends_with(char::is_alphanumeric) || before.ends_with("\\n");
            starts_word && !after.starts_with(char::is_alphanumeric)
        }
        _ => ['\'', '"', '`'].into_iter().any(|quote| before.ends_with(quote) && after.starts_with(quote)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_found_however_it_is_spelled() {
        for (secret, message, expected) in [
            ("hunter2", "got xhunter2x and aHVudGVyMg==", "got x***x and ***"),
            ("first line\n  second\n", r#"got "first line\n  second\n""#, r#"got "***\n  ***\n""#),
            (r#"it's "a<b""#, r#"'it\'s "a<b"' or "it's \"a\u003cb\"""#, r#"'***' or "***""#),
            ("p@ss word", "p%40ss+word", "***"),
            ("postgres://u:hunter2@db", "the password hunter2 is weak", "the password *** is weak"),
            ("port", "port is not supported", "*** is not supported"),
            ("abc", "abc: 'abc' is short", "abc: '***' is short"),
        ] {
            assert_eq!(Known::from_iter([secret]).hide(message, "***"), expected);
        }
    }

    #[test]
    fn values_that_overlap_leave_no_part() {
        assert_eq!(Known::from_iter(["correct-horse", "horse-battery"]).hide("correct-horse-battery!", "***"), "***!");
    }

    #[test]
    fn a_secret_gives_all_but_its_identity() {
        let mut known = Known::default();
        let metadata = json!({"name": "database"});
        known.add_secret(&json!({"kind": "Secret", "metadata": metadata, "data": {"a": "aHVudGVyMg=="}, "pin": 4711}));
        assert_eq!(known.hide("database: hunter2, 4711", "***"), "database: ***, ***");
    }
}

//! Go's regular expressions, where their spelling differs from the `regex` crate's.

use regex::Regex;

/// This error says why a pattern does not compile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{pattern:?} is not a regular expression: {cause}")]
pub struct InvalidRegex {
    pattern: String,
    cause: String,
}

/// In Go, `\d`, `\w` and `\s` are ASCII, a brace that starts no count is itself, and so is `[` in a class.
pub fn go_regex(pattern: &str) -> Result<Regex, InvalidRegex> {
    let (mut spelled, mut chars, mut in_class) = (String::new(), pattern.chars(), false);
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match c {
            '\\' => match chars.next() {
                Some(letter @ ('d' | 'w' | 's' | 'D' | 'W' | 'S')) => {
                    let class = ["digit", "word", "space"]["dws".find(letter.to_ascii_lowercase()).unwrap_or(0)];
                    spelled += &format!("[[:{}{class}:]]", if letter.is_uppercase() { "^" } else { "" });
                }
                Some(sign @ ('<' | '>')) => spelled.push(sign),
                Some('p' | 'P' | 'x') if rest[1..].starts_with('{') => {
                    let (escape, after) = rest.split_at(rest.find('}').map_or(rest.len(), |at| at + 1));
                    spelled.extend(["\\", escape]);
                    chars = after.chars();
                }
                escaped => spelled.extend([c].into_iter().chain(escaped)),
            },
            '[' if in_class && rest.starts_with(':') && rest.contains(":]") => {
                spelled.push(c);
                spelled.extend(chars.by_ref().take_while(|c| *c != ']').chain([']']));
            }
            '[' | '&' | '~' if in_class => spelled.extend(['\\', c]),
            '{' if !in_class && !starts_with_count(rest) => spelled += r"\{",
            _ => {
                in_class = c == '[' || (in_class && c != ']');
                spelled.push(c);
            }
        }
    }
    Regex::new(&spelled).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.rsplit("error: ").next().unwrap_or_default().to_owned();
        InvalidRegex { pattern: pattern.to_owned(), cause }
    })
}

fn starts_with_count(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',').starts_with('}')
}

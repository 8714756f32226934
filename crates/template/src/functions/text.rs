//! Strings, regular expressions and paths.

use regex::Regex;

use super::{Arguments, MANY, Result};
use crate::{
    format,
    value::{Value, within_limit},
};

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

functions! { a;
    "toString" 1..=1 => a[0].to_string(),
    "upper" 1..=1 => a.text(0)?.to_uppercase(),
    "lower" 1..=1 => a.text(0)?.to_lowercase(),
    "title" 1..=1 => at_word_starts(a.text(0)?, |c| !c.is_alphanumeric() && c != '_', |c| c.to_uppercase().collect()),
    "untitle" 1..=1 => at_word_starts(a.text(0)?, char::is_whitespace, |c| c.to_lowercase().collect()),
    "swapcase" 1..=1 => {
        let swap = |c: char| if c.is_uppercase() { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() };
        a.text(0)?.chars().map(swap).collect::<String>()
    },
    "snakecase" 1..=1 => separate_words(a.text(0)?, '_'),
    "kebabcase" 1..=1 => separate_words(a.text(0)?, '-'),
    "camelcase" 1..=1 => at_word_starts(a.text(0)?, is_joint, |c| c.to_uppercase().collect()).replace(is_joint, ""),
    "initials" 1..=1 => a.text(0)?.split_whitespace().filter_map(|word| word.chars().next()).collect::<String>(),
    "nospace" 1..=1 => a.text(0)?.replace(char::is_whitespace, ""),
    "trim" 1..=1 => a.text(0)?.trim(),
    "trimAll trimall" 2..=2 => a.text(1)?.trim_matches(&a.text(0)?.chars().collect::<Vec<_>>()[..]),
    "trimPrefix" 2..=2 => a.text(1)?.strip_prefix(a.text(0)?).unwrap_or(a.text(1)?),
    "trimSuffix" 2..=2 => a.text(1)?.strip_suffix(a.text(0)?).unwrap_or(a.text(1)?),
    "contains" 2..=2 => a.text(1)?.contains(a.text(0)?),
    "hasPrefix" 2..=2 => a.text(1)?.starts_with(a.text(0)?),
    "hasSuffix" 2..=2 => a.text(1)?.ends_with(a.text(0)?),
    "repeat" 2..=2 => repeat(a.text(1)?, a.size(0)?)?,
    "replace" 3..=3 => replace(a.text(2)?, a.text(0)?, a.text(1)?)?,
    "indent" 2..=2 => indent(a)?,
    "nindent" 2..=2 => format!("\n{}", indent(a)?),
    "trunc" 2..=2 => match (a.int(0)?, a.text(1)?) {
        (count @ 0.., text) => &text[..text.floor_char_boundary(count as usize)],
        (count, text) => &text[text.ceil_char_boundary(text.len().saturating_sub(count.unsigned_abs() as usize))..],
    },
    "substr" 3..=3 => {
        let text = a.text(2)?;
        let end = text.floor_char_boundary(usize::try_from(a.int(1)?).unwrap_or(text.len()));
        let start = a.int(0)?.max(0) as usize;
        if start > end { return Err("the start is after the end".into()) }
        &text[text.floor_char_boundary(start)..end]
    },
    "abbrev" 2..=2 => abbreviate(a.text(1)?, 0, a.int(0)?.max(0) as usize),
    "abbrevboth" 3..=3 => abbreviate(a.text(2)?, a.size(0)?, a.size(1)?),
    "wrap" 2..=2 => wrap(a.text(1)?, a.size(0)?, "\n", false)?,
    "wrapWith" 3..=3 => wrap(a.text(2)?, a.size(0)?, a.text(1)?, true)?,
    "quote" 0..=MANY => spaced(a, format::quote),
    "squote" 0..=MANY => spaced(a, |text| format!("'{text}'")),
    "cat" 0..=MANY => spaced(a, str::to_owned),
    "plural" 3..=3 => a.text(usize::from(a.int(2)? != 1))?,
    "splitList" 2..=2 => Value::list(split(a.text(1)?, a.text(0)?, -1)),
    "split" 2..=2 => numbered(split(a.text(1)?, a.text(0)?, -1)),
    "splitn" 3..=3 => numbered(split(a.text(2)?, a.text(0)?, a.int(1)?)),
    "randAlpha" 1..=1 => random(a.size(0)?, LETTERS)?,
    "randNumeric" 1..=1 => random(a.size(0)?, "0123456789")?,
    "randAlphaNum" 1..=1 => random(a.size(0)?, &format!("{LETTERS}0123456789"))?,
    "randAscii" 1..=1 => random(a.size(0)?, &(' '..='~').collect::<String>())?,
    "shuffle" 1..=1 => {
        let mut chars: Vec<_> = a.text(0)?.chars().collect();
        chars.sort_by_cached_key(|_| rand::random::<u64>());
        String::from_iter(chars)
    },

    "regexMatch" 2..=2 => pattern(a)?.is_match(a.text(1)?),
    "regexFind" 2..=2 => pattern(a)?.find(a.text(1)?).map_or("", |found| found.as_str()),
    "regexFindAll" 3..=3 => Value::list(pattern(a)?.find_iter(a.text(1)?).take(most(a.int(2)?)).map(|found| found.as_str())),
    "regexSplit" 3..=3 => Value::list(pattern(a)?.splitn(a.text(1)?, most(a.int(2)?))),
    "regexReplaceAll" 3..=3 => replace_matches(a, true)?,
    "regexReplaceAllLiteral" 3..=3 => replace_matches(a, false)?,
    "regexQuoteMeta" 1..=1 => {
        let escape = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
        a.text(0)?.chars().flat_map(escape).collect::<String>()
    },

    "base osBase" 1..=1 => match a.text(0)? {
        "" => ".",
        path => path.rsplit('/').find(|name| !name.is_empty()).unwrap_or("/"),
    },
    "dir osDir" 1..=1 => clean(a.text(0)?.trim_end_matches(|c| c != '/')),
    "clean osClean" 1..=1 => clean(a.text(0)?),
    "ext osExt" 1..=1 => {
        let path = a.text(0)?;
        path.rfind(['.', '/']).map(|at| &path[at..]).filter(|end| end.starts_with('.')).unwrap_or("")
    },
    "isAbs osIsAbs" 1..=1 => a.text(0)?.starts_with('/'),

    "normalize" 1..=1 => normalize(a.text(0)?),
    "slugify" 1..=3 => {
        let length = if a.len() > 1 { a.size(0)? } else { 50 };
        slugify(a.text(a.len() - 1)?, length, a.len() < 3 || a.bool(1)?)
    },
}

/// A name that Kubernetes accepts, as Argo CD makes it.
pub fn normalize(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
    name.to_lowercase().chars().map(allowed).take(253).collect::<String>().trim_matches(['-', '.']).to_owned()
}

/// Lower-case words with hyphens between them. `whole_words` cuts between words where it can.
pub fn slugify(text: &str, longest: usize, whole_words: bool) -> String {
    let name = normalize(text);
    let slug = name.split(['-', '.']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if longest == 0 || slug.len() <= longest {
        return slug;
    }
    let end = if whole_words { slug[..=longest].rfind('-').unwrap_or(longest) } else { longest };
    slug[..end].trim_end_matches('-').to_owned()
}

fn at_word_starts(text: &str, is_gap: fn(char) -> bool, change: fn(char) -> String) -> String {
    let before = [' '].into_iter().chain(text.chars());
    before.zip(text.chars()).map(|(before, c)| if is_gap(before) { change(c) } else { c.into() }).collect()
}

fn is_joint(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

fn separate_words(text: &str, joint: char) -> String {
    let (chars, mut words): (Vec<_>, _) = (text.chars().collect(), String::new());
    for (index, &c) in chars.iter().enumerate() {
        let before = index.checked_sub(1).map_or(' ', |index| chars[index]);
        let ends_acronym = before.is_uppercase() && chars.get(index + 1).is_some_and(|next| next.is_lowercase());
        let starts_word = c.is_uppercase() && (before.is_lowercase() || before.is_numeric() || ends_acronym);
        // Digits start a word when letters follow them, as in `http_2xx`.
        let starts_number = c.is_numeric()
            && before.is_alphabetic()
            && chars[index..].iter().find(|next| !next.is_numeric()).is_some_and(|next| next.is_lowercase());
        words.extend((starts_word || starts_number).then_some(joint));
        words.extend(if is_joint(c) { joint } else { c }.to_lowercase());
    }
    words
}

fn repeat(text: &str, count: usize) -> Result<String> {
    within_limit(text.len().saturating_mul(count)).map(|()| text.repeat(count))
}

fn replace(text: &str, old: &str, new: &str) -> Result<String> {
    within_limit(text.matches(old).count().saturating_mul(new.len())).map(|()| text.replace(old, new))
}

fn indent(a: &Arguments) -> Result<String> {
    let margin = repeat(" ", a.size(0)?)?;
    Ok(margin.clone() + &replace(a.text(1)?, "\n", &format!("\n{margin}"))?)
}

fn abbreviate(text: &str, offset: usize, width: usize) -> String {
    if width < 4 || (offset > 0 && width < 7) || text.len() <= width {
        return text.to_owned();
    }
    match offset.min(text.len() - (width - 3)) {
        0..=4 => format!("{}...", &text[..text.floor_char_boundary(width - 3)]),
        offset => format!("...{}", abbreviate(&text[text.ceil_char_boundary(offset)..], 0, width - 3)),
    }
}

fn wrap(mut text: &str, width: usize, line_end: &str, cuts_words: bool) -> Result<String> {
    let (width, mut wrapped) = (width.max(1), String::new());
    while text.len() > width {
        if let Some(rest) = text.strip_prefix(' ') {
            text = rest;
            continue;
        }
        let (line, rest) = match text.as_bytes()[..=width].iter().rposition(|byte| *byte == b' ') {
            Some(space) => (&text[..space], &text[space + 1..]),
            None if cuts_words => text.split_at(text.ceil_char_boundary(width)),
            None => match text.split_once(' ') {
                Some(parts) => parts,
                None => break,
            },
        };
        wrapped.extend([line, line_end]);
        within_limit(wrapped.len())?;
        text = rest;
    }
    Ok(wrapped + text)
}

fn spaced(values: &[Value], write: fn(&str) -> String) -> String {
    values
        .iter()
        .filter(|value| **value != Value::Nil)
        .map(|value| write(&value.to_string()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// A negative count means all.
fn most(count: i64) -> usize {
    usize::try_from(count).unwrap_or(usize::MAX)
}

fn split<'a>(text: &'a str, separator: &str, count: i64) -> Vec<&'a str> {
    match separator {
        "" => text.split_inclusive(|_| true).collect(),
        _ => text.splitn(most(count), separator).collect(),
    }
}

fn numbered(parts: Vec<&str>) -> Value {
    Value::string_map(parts.into_iter().enumerate().map(|(index, part)| (format!("_{index}"), part.into())))
}

fn random(count: usize, alphabet: &str) -> Result<String> {
    within_limit(count)?;
    Ok((0..count).map(|_| char::from(alphabet.as_bytes()[rand::random_range(0..alphabet.len())])).collect())
}

fn pattern(a: &Arguments) -> Result<Regex> {
    crate::go_regex(a.text(0)?).map_err(|error| error.to_string())
}

fn replace_matches(a: &Arguments, expands: bool) -> Result<String> {
    let (text, replacement) = (a.text(1)?, a.text(2)?);
    let (mut replaced, mut done) = (String::new(), 0);
    for captures in pattern(a)?.captures_iter(text) {
        let whole = captures.get_match();
        within_limit(
            replaced.len() + replacement.len() + replacement.matches('$').count().saturating_mul(whole.len()),
        )?;
        replaced += &text[done..whole.start()];
        if expands {
            captures.expand(replacement, &mut replaced)
        } else {
            replaced += replacement
        }
        done = whole.end();
    }
    Ok(replaced + &text[done..])
}

fn clean(path: &str) -> String {
    let (is_absolute, mut names) = (path.starts_with('/'), Vec::new());
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        match name {
            ".." if names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
            ".." if is_absolute => {}
            _ => names.push(name),
        }
    }
    match (is_absolute, names.join("/")) {
        (true, path) => format!("/{path}"),
        (false, path) if path.is_empty() => ".".into(),
        (false, path) => path,
    }
}

//! Rehearses a Lua pattern search against the clock.
//!
//! Lua's own matcher cannot be interrupted. This one takes the same steps and keeps no result: if
//! it ends in time, so will Lua's. A malformed pattern just fails here, and Lua then reports it.

use std::ops::Range;

use super::Deadline;

/// Lua gives up on a pattern at the same depth.
const DEEPEST: usize = 200;
const STEPS_PER_CLOCK_CHECK: usize = 4096;

/// Searches `text` from `start` for the first match, or for `every` match.
pub(super) fn rehearse(
    text: &[u8],
    pattern: &[u8],
    mut start: usize,
    every: bool,
    deadline: Deadline,
) -> mlua::Result<()> {
    let anchored = pattern.first() == Some(&b'^');
    let mut search = Search { text, pattern, captures: Vec::new(), steps: 0, deadline };
    while start <= text.len() {
        search.captures.clear();
        let end = search.from(start, usize::from(anchored), 0)?;
        if anchored || (end.is_some() && !every) {
            break;
        }
        start = end.unwrap_or(0).max(start + 1);
    }
    Ok(())
}

struct Search<'a> {
    text: &'a [u8],
    pattern: &'a [u8],
    /// An open capture ends at `usize::MAX`.
    captures: Vec<Range<usize>>,
    steps: usize,
    deadline: Deadline,
}

impl Search<'_> {
    fn spend(&mut self, steps: usize) -> mlua::Result<()> {
        self.steps += steps;
        if self.steps < STEPS_PER_CLOCK_CHECK {
            return Ok(());
        }
        self.steps = 0;
        self.deadline.check()
    }

    /// Where the match ends, if the pattern from `item` on matches the text at `at`.
    fn from(&mut self, mut at: usize, mut item: usize, depth: usize) -> mlua::Result<Option<usize>> {
        if depth > DEEPEST {
            return Err(mlua::Error::runtime("pattern too complex"));
        }
        let (text, pattern) = (self.text, self.pattern);
        loop {
            self.spend(1)?;
            let advanced = match pattern[item..] {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == text.len()).then_some(at)),
                [b'(', ..] | [b')', ..] => return self.capture(at, item, depth),
                [b'%', b'b', open, close, ..] => {
                    self.spend(text.len() - at)?;
                    balanced(&text[at..], open, close).map(|length| (at + length, item + 4))
                }
                [b'%', b'f', ..] => {
                    let set = class_at(&pattern[item + 2..]);
                    self.spend(set.len())?;
                    let before = at.checked_sub(1).map_or(0, |index| text[index]);
                    let here = text.get(at).copied().unwrap_or(0);
                    (!accepts(set, before) && accepts(set, here)).then_some((at, item + 2 + set.len()))
                }
                [b'%', digit @ b'1'..=b'9', ..] => {
                    let captured =
                        self.captures.get(usize::from(digit - b'1')).and_then(|range| text.get(range.clone()));
                    self.spend(captured.map_or(0, <[u8]>::len))?;
                    captured
                        .filter(|captured| text[at..].starts_with(captured))
                        .map(|captured| (at + captured.len(), item + 2))
                }
                _ => {
                    let class = class_at(&pattern[item..]);
                    let next = item + class.len();
                    let fits = self.fits(class, at)?;
                    match pattern.get(next) {
                        Some(b'*' | b'-' | b'?') if !fits => Some((at, next + 1)),
                        Some(b'?') => match self.from(at + 1, next + 1, depth + 1)? {
                            None => Some((at, next + 1)),
                            found => return Ok(found),
                        },
                        _ if !fits => None,
                        Some(b'*') => return self.longest(class, at, next + 1, depth),
                        Some(b'+') => return self.longest(class, at + 1, next + 1, depth),
                        Some(b'-') => return self.shortest(class, at, next + 1, depth),
                        _ => Some((at + 1, next)),
                    }
                }
            };
            let Some(position) = advanced else {
                return Ok(None);
            };
            (at, item) = position;
        }
    }

    fn fits(&mut self, class: &[u8], at: usize) -> mlua::Result<bool> {
        self.spend(class.len())?;
        Ok(self.text.get(at).is_some_and(|byte| accepts(class, *byte)))
    }

    fn capture(&mut self, at: usize, item: usize, depth: usize) -> mlua::Result<Option<usize>> {
        let before = self.captures.clone();
        if self.pattern[item] == b'(' {
            self.captures.push(at..usize::MAX);
        } else if let Some(open) = self.captures.iter_mut().rfind(|range| range.end == usize::MAX) {
            open.end = at;
        }
        let found = self.from(at, item + 1, depth + 1)?;
        self.captures = before;
        Ok(found)
    }

    fn longest(&mut self, class: &[u8], at: usize, rest: usize, depth: usize) -> mlua::Result<Option<usize>> {
        let mut end = at;
        while self.fits(class, end)? {
            end += 1;
        }
        for end in (at..=end).rev() {
            if let Some(found) = self.from(end, rest, depth + 1)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn shortest(&mut self, class: &[u8], mut at: usize, rest: usize, depth: usize) -> mlua::Result<Option<usize>> {
        loop {
            let found = self.from(at, rest, depth + 1)?;
            if found.is_some() || !self.fits(class, at)? {
                return Ok(found);
            }
            at += 1;
        }
    }
}

/// The length of the balanced run that `text` starts with.
fn balanced(text: &[u8], open: u8, close: u8) -> Option<usize> {
    let mut depth = 1;
    let last = text.strip_prefix(&[open])?.iter().position(|byte| {
        depth += if *byte == close { -1 } else { i64::from(*byte == open) };
        depth == 0
    })?;
    Some(last + 2)
}

/// The first item of `pattern`: a character, a `%` class or a `[set]`.
fn class_at(pattern: &[u8]) -> &[u8] {
    let length = match pattern {
        [b'%', ..] => 2,
        [b'[', ..] => {
            let first = if pattern.get(1) == Some(&b'^') { 2 } else { 1 };
            let mut end = first;
            while let Some(byte) = pattern.get(end).filter(|byte| **byte != b']' || end == first) {
                end += if *byte == b'%' { 2 } else { 1 };
            }
            end + 1
        }
        _ => 1,
    };
    &pattern[..length.min(pattern.len())]
}

fn accepts(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', name] => in_named_class(*name, byte),
        [b'[', b'^', set @ .., b']'] => !in_set(set, byte),
        [b'[', set @ .., b']'] => in_set(set, byte),
        _ => class == [byte],
    }
}

fn in_set(mut set: &[u8], byte: u8) -> bool {
    loop {
        let found;
        (found, set) = match set {
            [] => return false,
            [b'%', name, rest @ ..] => (in_named_class(*name, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [single, rest @ ..] => (*single == byte, rest),
        };
        if found {
            return true;
        }
    }
}

fn in_named_class(name: u8, byte: u8) -> bool {
    let member = match name.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'g' => byte.is_ascii_graphic(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == 0x0B,
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return name == byte,
    };
    member != name.is_ascii_uppercase()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn the_rehearsal_matches_where_lua_does() {
        let items = ["a", "b+", ".-", "%a*", "[^b]?", "[%d-]", "[]a-c]", "%b()", "%f[%w]", "(.)%1", "%S", "$"];
        let lua = mlua::Lua::new();
        let find: mlua::Function = lua.load("string.find").eval().unwrap();
        let deadline = Deadline(Instant::now() + Duration::from_secs(3600));
        for choice in 0..items.len().pow(3) {
            let pattern: String = (0..3).map(|place| items[choice / items.len().pow(place) % items.len()]).collect();
            for text in ["", "aab", "abb-1", "(a(b))a]", "a 1$"] {
                let (_, expected): (Option<usize>, Option<usize>) = find.call((text, format!("^{pattern}"))).unwrap();
                let mut search = Search {
                    text: text.as_bytes(),
                    pattern: pattern.as_bytes(),
                    captures: Vec::new(),
                    steps: 0,
                    deadline,
                };
                assert_eq!(search.from(0, 0, 0).unwrap(), expected, "{pattern} on {text}");
            }
        }
    }
}

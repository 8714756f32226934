//! Whether a live value still has the text on which two renders agree.

use std::ops::Range;

use crate::{holes::is_base64, pem};

/// What a generator can put into a hole, as far as one sample shows.
#[derive(Clone, Copy, PartialEq)]
enum Alphabet {
    Word,
    Base64,
    Pem,
    Any,
}

impl Alphabet {
    fn of(sample: &str) -> Self {
        let has_only =
            |others: &[u8]| sample.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte));
        match () {
            () if sample.is_empty() => Self::Any,
            () if pem::is_block(sample) => Self::Pem,
            () if has_only(b"-%") => Self::Word,
            () if has_only(b"+/=") => Self::Base64,
            () => Self::Any,
        }
    }

    /// How many of the bytes beside a hole both renders may have drawn alike by chance.
    fn margin<'a>(self, beside: impl Iterator<Item = &'a u8>) -> usize {
        match self {
            Self::Word => beside.take(1).filter(|byte| b"+/".contains(byte)).count(),
            Self::Base64 => beside.take(2).take_while(|byte| is_base64(**byte)).count(),
            Self::Pem => 0,
            Self::Any => beside.take(2).count(),
        }
    }

    /// Whether a value of another length than the sample's can be a generated one.
    fn allows(self, value: &[u8], sample: &str) -> bool {
        let has_only = |others: &[u8]| value.iter().all(|byte| byte.is_ascii_alphanumeric() || others.contains(byte));
        match self {
            Self::Word => has_only(b"%"),
            Self::Base64 => has_only(b"+/="),
            Self::Pem => false,
            Self::Any => sample.contains('\n') || !value.contains(&b'\n'),
        }
    }
}

/// Whether the renders agree on nothing that means anything, so that any live value will do.
pub(crate) fn is_all_generated(text: &str, holes: &[Range<usize>]) -> bool {
    let fixed = fixed_parts(text, holes);
    match holes {
        _ if !fixed.iter().any(|part| part.iter().any(u8::is_ascii_alphanumeric)) => true,
        [only] => Alphabet::of(&text[only.clone()]) == Alphabet::Any && fixed.iter().all(|part| part.len() <= 2),
        _ => false,
    }
}

/// The text before, between and after the holes.
fn fixed_parts<'a>(text: &'a str, holes: &[Range<usize>]) -> Vec<&'a [u8]> {
    let starts = [0].into_iter().chain(holes.iter().map(|hole| hole.end));
    let ends = holes.iter().map(|hole| hole.start).chain([text.len()]);
    starts.zip(ends).map(|(start, end)| &text.as_bytes()[start..end]).collect()
}

/// What `live` has in each hole of `text`, or `None` if it differs around them.
pub(crate) fn split<'a>(text: &str, holes: &[Range<usize>], live: &'a str) -> Option<Vec<&'a str>> {
    if matches!(holes, [only] if only.len() == text.len()) {
        return Some(vec![live]);
    }
    let mut fixed = fixed_parts(text, holes);
    let mut margins = Vec::new();
    for (index, hole) in holes.iter().enumerate() {
        let alphabet = Alphabet::of(&text[hole.clone()]);
        let (before, after) = (fixed[index], fixed[index + 1]);
        let (left, right) = (alphabet.margin(before.iter().rev()), alphabet.margin(after.iter()));
        fixed[index] = &before[..before.len() - left];
        fixed[index + 1] = &after[right..];
        margins.push((alphabet, left, right));
    }

    let mut rest = live.as_bytes().strip_prefix(fixed[0])?;
    let mut pieces = Vec::new();
    for (index, (hole, (alphabet, left, right))) in holes.iter().zip(margins).enumerate() {
        let (next, is_last) = (fixed[index + 1], index + 1 == holes.len());
        let ends_at =
            |end: &usize| rest.get(*end..).is_some_and(|after| after.starts_with(next) && (!is_last || after == next));
        let start = live.len() - rest.len() + left;
        let usual = if alphabet == Alphabet::Pem { pem::leading_block(live.get(start..)?)?.len() } else { hole.len() };
        let end = match left + usual + right {
            end if ends_at(&end) => end,
            _ => (left + right + 1..=rest.len())
                .find(ends_at)
                .filter(|end| alphabet.allows(&rest[left..end - right], &text[hole.clone()]))?,
        };
        pieces.push(live.get(start..start + end - left - right)?);
        rest = &rest[end + next.len()..];
    }
    Some(pieces)
}

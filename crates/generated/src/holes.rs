//! Finds where two renders of one text differ.
//!
//! Two random texts agree here and there by chance. If that were taken for fixed text, the live value would not fit
//! it, and a password would change. So texts are compared word by word, and short agreements count for nothing.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::{hashes::PATTERN as BCRYPT, pem};

/// Between two holes, a shorter stretch may be chance.
const MIN_AGREEMENT: usize = 8;
/// Comparing takes quadratic time. What differs in a longer line is one hole.
const MAX_TOKENS: usize = 1000;

const UUID: &str = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
/// RFC 3339, and how Go prints a time.
const TIME: &str =
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:]{8}(?:\.[0-9]+)?(?:Z| ?[+-][0-9:]{4,5}(?: [A-Z]{3,5})?(?: m=[+-][0-9.]+)?)?";

/// Words, single other characters, and the things whose parts mean nothing by themselves.
fn tokens(text: &str) -> Vec<&str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("{}|{BCRYPT}|{UUID}|{TIME}|[0-9A-Za-z]+|(?s:.)", pem::BLOCK)).expect("the pattern is valid")
    });
    TOKEN.find_iter(text).map(|token| token.as_str()).collect()
}

struct Hole {
    /// In the first text.
    bytes: Range<usize>,
    /// Both texts have one token of one length here, so what stands beside it is structure.
    is_regular: bool,
}

/// Whether the texts hold the same words in another order, as the output of `keys` does.
pub(crate) fn is_reordering(first: &str, second: &str) -> bool {
    let [mut first, mut second] = [first, second].map(tokens);
    first.sort_unstable();
    second.sort_unstable();
    first == second
}

/// The places in `first` that are generated.
pub(crate) fn between(first: &str, second: &str) -> Vec<Range<usize>> {
    let (ours, theirs) = (tokens(first), tokens(second));
    let [mut our_lines, mut their_lines] =
        [&ours, &theirs].map(|tokens| tokens.split_inclusive(|token| *token == "\n").collect::<Vec<_>>());
    if our_lines.len() != their_lines.len() {
        our_lines = vec![&ours[..]];
        their_lines = vec![&theirs[..]];
    }

    let mut holes: Vec<Hole> = Vec::new();
    let mut offset = 0;
    for (ours, theirs) in our_lines.into_iter().zip(their_lines) {
        let mut starts = vec![offset];
        for token in ours {
            offset += token.len();
            starts.push(offset);
        }
        for (here, there) in differences(ours, theirs) {
            let is_regular = matches!((&ours[here.clone()], &theirs[there]), ([one], [other]) if is_alike(one, other));
            push_merging(&mut holes, Hole { bytes: starts[here.start]..starts[here.end], is_regular }, first);
        }
    }
    holes.into_iter().map(|hole| hole.bytes).collect()
}

fn is_alike(one: &str, other: &str) -> bool {
    let is_word = |token: &str| token.len() > 1 || token.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (one.len() == other.len() && is_word(one) && is_word(other)) || (pem::is_block(one) && pem::is_block(other))
}

/// The ranges of tokens that differ, in each of the two lines.
fn differences(ours: &[&str], theirs: &[&str]) -> Vec<(Range<usize>, Range<usize>)> {
    let pairs = || ours.iter().zip(theirs);
    if ours.len() == theirs.len() && pairs().all(|(one, other)| one == other || is_alike(one, other)) {
        let differing = pairs().enumerate().filter(|(_, (one, other))| one != other);
        return differing.map(|(index, _)| (index..index + 1, index..index + 1)).collect();
    }
    let start = pairs().take_while(|(one, other)| one == other).count();
    let backwards = ours[start..].iter().rev().zip(theirs[start..].iter().rev());
    let end = backwards.take_while(|(one, other)| one == other).count();
    let (here, there) = (start..ours.len() - end, start..theirs.len() - end);
    if here.len().max(there.len()) > MAX_TOKENS {
        return vec![(here, there)];
    }
    let shift = |range: Range<usize>| range.start + start..range.end + start;
    let steps = capture_diff_slices(Algorithm::Myers, &ours[here], &theirs[there]);
    let changes = steps.iter().map(|step| step.as_tag_tuple()).filter(|(tag, ..)| *tag != DiffTag::Equal);
    changes.map(|(_, here, there)| (shift(here), shift(there))).collect()
}

fn push_merging(holes: &mut Vec<Hole>, mut hole: Hole, text: &str) {
    while let Some(last) = holes.last() {
        let between = &text[last.bytes.end..hole.bytes.start];
        // No generator of one-line values makes a line break.
        let is_structure = between.len() >= MIN_AGREEMENT
            || between.contains('\n')
            || (last.is_regular && hole.is_regular && !between.bytes().all(is_base64));
        if is_structure {
            break;
        }
        hole = Hole { bytes: last.bytes.start..hole.bytes.end, is_regular: false };
        holes.pop();
    }
    holes.push(hole);
}

pub(crate) fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

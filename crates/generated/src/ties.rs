//! Which generated values belong together, so that one cannot change without the other.

use percent_encoding::percent_decode_str;
use swell_manifest::Digest;

use crate::{encoding::decode_unpadded, pem::Blocks};

/// Shorter values are equal by chance.
const MIN_EQUAL: usize = 5;
/// Shorter values turn up inside others by chance.
const MIN_CONTAINED: usize = 8;
/// This much of a public key is looked for in a private one.
const KEY_SAMPLE: usize = 24;
/// An Ed25519 public key in a bit string. The private key does not hold it.
const ED25519_LENGTH: usize = 33;

/// What one render has put into one hole.
pub(crate) struct Drawn {
    pub text: String,
    /// The index of its object.
    object: usize,
    /// What the text holds in base64 or in a URL's encoding.
    decoded: Vec<String>,
    sha256: String,
    blocks: Blocks,
}

impl Drawn {
    pub fn new(text: &str, object: usize) -> Self {
        let unescaped = percent_decode_str(text).decode_utf8().ok().filter(|plain| plain != text);
        Self {
            text: text.to_owned(),
            object,
            decoded: decode_unpadded(text).into_iter().chain(unescaped.map(String::from)).collect(),
            sha256: Digest::of_bytes(text).to_string(),
            blocks: Blocks::of(text),
        }
    }

    pub fn equals(&self, other: &Self) -> bool {
        self.text.len() >= MIN_EQUAL && self.text == other.text
    }

    pub fn is_tied_to(&self, other: &Self) -> bool {
        self.equals(other) || self.is_made_from(other) || other.is_made_from(self)
    }

    fn is_made_from(&self, other: &Self) -> bool {
        let holds_it = || self.decoded.iter().chain([&self.text]).any(|text| text.contains(&other.text));
        let needs_it = self.blocks.certificates.iter().any(|certificate| {
            let key = &certificate.public_key;
            let is_its_key = |private: &Vec<u8>| match key.get(key.len() / 2..key.len() / 2 + KEY_SAMPLE) {
                Some(sample) => private.windows(KEY_SAMPLE).any(|window| window == sample),
                None => key.len() == ED25519_LENGTH && self.object == other.object,
            };
            let mut others = other.blocks.certificates.iter();
            other.blocks.keys.iter().any(is_its_key)
                || others.any(|one| one.public_key == *key || certificate.is_signed_by(one))
        });
        needs_it
            || self.text == other.sha256
            || self.blocks.keys.iter().any(|key| other.blocks.keys.contains(key))
            || (other.text.len() >= MIN_CONTAINED && holds_it())
    }
}

/// Splits `0..count` into the groups that `are_tied` connects.
pub(crate) fn groups(count: usize, are_tied: impl Fn(usize, usize) -> bool) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for index in 0..count {
        let joined = groups.extract_if(.., |group| group.iter().any(|other| are_tied(index, *other)));
        let mut group: Vec<_> = joined.flatten().chain([index]).collect();
        group.sort_unstable();
        groups.push(group);
    }
    groups
}

//! bcrypt hashes, which vary by their salt alone. Whether one may be kept depends on the password behind it.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use swell_manifest::Object;

use crate::encoding::decode;

pub(crate) const PATTERN: &str = r"\$2[aby]\$[0-9]{2}\$[./0-9A-Za-z]{53}";
/// The cost that Helm uses, at which one check takes some 70 ms.
const MAX_COST: &str = "10";

/// Whether it is a hash that is cheap enough to check.
pub(crate) fn is_hash(text: &str) -> bool {
    static HASH: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("^{PATTERN}$")).expect("the pattern is valid"));
    HASH.is_match(text) && &text[4..6] <= MAX_COST
}

pub(crate) fn is_hash_of(hash: &str, password: &str) -> bool {
    is_hash(hash) && bcrypt::verify(password, hash).unwrap_or(false)
}

/// Where the manifests hold a password that is not generated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GivenPassword {
    secret: String,
    key: String,
}

impl GivenPassword {
    /// The keys of this Secret that are named like passwords, with their values.
    pub fn all_in(object: &Value) -> Vec<(Self, String)> {
        if object.kind() != "Secret" {
            return Vec::new();
        }
        let data = object["data"].as_object().into_iter().flatten();
        let read = |(key, value): (&String, &Value)| {
            Some((Self { secret: object.name().to_owned(), key: key.clone() }, decode(value.as_str()?)?))
        };
        data.filter(|(key, _)| key.to_lowercase().contains("pass")).filter_map(read).collect()
    }

    pub fn read<'a>(&self, mut manifests: impl Iterator<Item = &'a Value>) -> Option<String> {
        let secret = manifests.find(|object| object.kind() == "Secret" && object.name() == self.secret)?;
        decode(secret["data"][&self.key].as_str()?)
    }
}

//! Reads text that is stored in base64.

use base64::{Engine, engine::general_purpose::STANDARD};

/// The text that `encoded` holds in base64, if it holds text.
pub(crate) fn decode(encoded: &str) -> Option<String> {
    let text = String::from_utf8(STANDARD.decode(encoded.replace(['\n', '\r'], "")).ok()?).ok()?;
    text.chars().all(|letter| !letter.is_control() || letter.is_whitespace()).then_some(text)
}

/// The same for a part of a text, whose padding may lie outside it.
pub(crate) fn decode_unpadded(encoded: &str) -> Option<String> {
    let bare = encoded.trim_end_matches('=');
    decode(&format!("{bare}{}", "=".repeat((4 - bare.len() % 4) % 4)))
}

//! Opens the small age files in which SOPS wraps a data key, for X25519 identities.

use aws_lc_rs::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey},
    agreement::{self, PrivateKey, UnparsedPublicKey, X25519},
    hkdf, hmac,
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};

pub struct Identity(PrivateKey);

impl Identity {
    /// Reads `AGE-SECRET-KEY-1…`.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, secret) = bech32::decode(text).ok()?;
        let key = PrivateKey::from_private_key(&X25519, &secret).ok()?;
        kind.as_str().eq_ignore_ascii_case("age-secret-key-").then_some(Self(key))
    }

    /// `None` if the file is for others, or damaged.
    pub fn open(&self, armored: &str) -> Option<Vec<u8>> {
        let encoded: String = armored.lines().map(str::trim).filter(|line| !line.starts_with("-----")).collect();
        let file = STANDARD.decode(encoded).ok()?;
        let (header, rest) = file.split_at(file.windows(5).position(|bytes| bytes == b"\n--- ")? + 4);
        let (mac, payload) = rest[1..].split_at(rest[1..].iter().position(|byte| *byte == b'\n')?);
        let (salt, sealed) = payload[1..].split_at_checked(16)?;

        let lines: Vec<_> = str::from_utf8(header).ok()?.strip_prefix("age-encryption.org/v1\n")?.lines().collect();
        let file_key = lines.windows(2).find_map(|pair| self.file_key(pair[0].strip_prefix("-> X25519 ")?, pair[1]))?;
        let mac_key = hmac::Key::new(hmac::HMAC_SHA256, &derive(&file_key, &[], "header")?);
        hmac::verify(&mac_key, header, &STANDARD_NO_PAD.decode(mac).ok()?).ok()?;
        // A data key fits the first chunk, whose nonce then marks it as the last.
        unseal(&derive(&file_key, salt, "payload")?, 1, sealed)
    }

    fn file_key(&self, share: &str, sealed: &str) -> Option<Vec<u8>> {
        let share = STANDARD_NO_PAD.decode(share).ok()?;
        let salt = [&share, self.0.compute_public_key().ok()?.as_ref()].concat();
        let wrapping = |shared: &[u8]| derive(shared, &salt, "age-encryption.org/v1/X25519").ok_or(());
        let key = agreement::agree(&self.0, UnparsedPublicKey::new(&X25519, &share), (), wrapping).ok()?;
        unseal(&key, 0, &STANDARD_NO_PAD.decode(sealed).ok()?)
    }
}

fn derive(secret: &[u8], salt: &[u8], purpose: &str) -> Option<[u8; 32]> {
    let mut key = [0; 32];
    let extracted = hkdf::Salt::new(hkdf::HKDF_SHA256, salt).extract(secret);
    extracted.expand(&[purpose.as_bytes()], hkdf::HKDF_SHA256).ok()?.fill(&mut key).ok()?;
    Some(key)
}

fn unseal(key: &[u8], last_of_nonce: u8, sealed: &[u8]) -> Option<Vec<u8>> {
    let key = LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, key).ok()?);
    let mut nonce = [0; 12];
    nonce[11] = last_of_nonce;
    Some(key.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed.to_vec()).ok()?.to_vec())
}

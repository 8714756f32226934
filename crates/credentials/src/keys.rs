//! Keys derived from the secret that all services share.

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey},
    hmac,
};

const MIN_SECRET_LENGTH: usize = 16;

/// A key derives other keys, makes keyed digests and encrypts.
#[derive(Clone)]
pub struct Key([u8; 32]);

impl Key {
    pub fn checked(secret: Option<&str>) -> anyhow::Result<Self> {
        let secret = secret.unwrap_or_default();
        anyhow::ensure!(
            secret.len() >= MIN_SECRET_LENGTH,
            "set SWELL_SECRET to random text of {MIN_SECRET_LENGTH} characters or more, \
             the same for all services; `openssl rand -hex 32` makes one"
        );
        Ok(Self::from_secret(secret))
    }

    fn from_secret(secret: &str) -> Self {
        Self(sign(secret.as_bytes(), b"swell"))
    }

    pub(crate) fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub(crate) fn bytes(&self) -> [u8; 32] {
        self.0
    }

    /// The key of what is meant for one cluster's shard.
    pub fn of_cluster(&self, cluster: &str) -> Self {
        self.derive(&format!("bundles/{cluster}"))
    }

    /// A key for one purpose, from which this one cannot be recovered.
    pub fn derive(&self, purpose: &str) -> Self {
        Self(sign(&self.0, purpose.as_bytes()))
    }

    /// A keyed digest, in hex. A plain hash would let a weak password in a manifest be guessed.
    pub fn digest(&self, content: &[u8]) -> String {
        hex::encode(sign(&self.derive("digest").0, content))
    }

    /// Encrypts and authenticates.
    pub fn seal(&self, mut content: Vec<u8>) -> Vec<u8> {
        let nonce = self
            .cipher()
            .seal_in_place_append_tag(Aad::empty(), &mut content)
            .expect("AES-GCM seals anything that fits in memory");
        content.extend_from_slice(nonce.as_ref());
        content
    }

    /// `None` if it was damaged or sealed with another key.
    pub fn open(&self, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let nonce = sealed.split_off(sealed.len().checked_sub(NONCE_LEN)?);
        let nonce = Nonce::try_assume_unique_for_key(&nonce).ok()?;
        let length = self.cipher().open_in_place(nonce, Aad::empty(), &mut sealed).ok()?.len();
        sealed.truncate(length);
        Some(sealed)
    }

    fn cipher(&self) -> RandomizedNonceKey {
        RandomizedNonceKey::new(&AES_256_GCM, &self.derive("seal").0).expect("the key has 32 bytes")
    }
}

fn sign(key: &[u8], content: &[u8]) -> [u8; 32] {
    let mut out = [0; 32];
    out.copy_from_slice(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), content).as_ref());
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_opens_undamaged_content() {
        let key = Key::from_secret("0123456789abcdef");
        let sealed = key.derive("a").seal(b"hunter2".to_vec());
        assert!(!sealed.windows(7).any(|window| window == b"hunter2"));
        assert_eq!(key.derive("a").open(sealed.clone()).unwrap(), b"hunter2");
        assert_eq!(key.derive("b").open(sealed.clone()), None);
        assert_eq!(key.derive("a").open(sealed[1..].to_vec()), None);
        assert_eq!(key.derive("a").open(Vec::new()), None);
    }
}

//! Reads what `gpg --with-colons --list-keys` prints.

/// Describes a primary key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PublicKey {
    pub id: String,
    pub fingerprint: String,
    /// Its first user ID, such as `Name <address>`.
    pub owner: String,
    /// `expired`, `revoked` or `unknown`, as GnuPG words it.
    pub trust: &'static str,
    /// Such as `rsa4096` or `ed25519`.
    pub algorithm: String,
}

/// Returns the 16 digits of a key's ID, given these or its fingerprint.
pub fn key_id(text: &str) -> Option<String> {
    let is_valid = matches!(text.len(), 16 | 40) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_valid.then(|| text[text.len() - 16..].to_ascii_uppercase())
}

pub(crate) fn parse(listing: &str) -> Vec<PublicKey> {
    let mut keys: Vec<PublicKey> = Vec::new();
    for line in listing.lines() {
        let fields: Vec<_> = line.split(':').collect();
        let field = |index: usize| fields.get(index).copied().unwrap_or_default();
        if field(0) == "pub" {
            let trust = match field(1) {
                "e" => "expired",
                "r" => "revoked",
                _ => "unknown",
            };
            let algorithm = match field(3) {
                "1" | "2" | "3" => format!("rsa{}", field(2)),
                "17" => format!("dsa{}", field(2)),
                _ => field(16).to_owned(),
            };
            keys.push(PublicKey { id: field(4).to_owned(), trust, algorithm, ..PublicKey::default() });
        } else if let Some(key) = keys.last_mut() {
            match field(0) {
                "fpr" if key.fingerprint.is_empty() => key.fingerprint = field(9).to_owned(),
                "uid" if key.owner.is_empty() => key.owner = field(9).replace(r"\x3a", ":").replace(r"\x5c", r"\"),
                _ => {}
            }
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_its_own_fingerprint_and_its_first_user() {
        let keys = parse(concat!(
            "tru::1:1\npub:e:255:22:00000000000000AA:1:2::-:::sc:::::ed25519:::0:\nfpr:::::::::F1:\n",
            "uid:e::::1::H::Ada (ci\\x3a prod) <ada@swell.test>:\nuid:e::::1::H::Other:\nsub:e:255:18:BB\nfpr:::::::::F2:\n",
            "pub:-:4096:1:00000000000000CC\n",
        ));
        let owner = "Ada (ci: prod) <ada@swell.test>".into();
        let (id, fingerprint, algorithm) = ("00000000000000AA".into(), "F1".into(), "ed25519".into());
        assert_eq!(keys[0], PublicKey { id, fingerprint, owner, trust: "expired", algorithm });
        assert_eq!((keys.len(), keys[1].algorithm.as_str()), (2, "rsa4096"));
    }

    #[test]
    fn only_long_ids_and_fingerprints_name_a_key() {
        let fingerprint = format!("{}{}", "0".repeat(24), "ab".repeat(8));
        assert_eq!(key_id(&fingerprint), Some("AB".repeat(8)));
        for wrong in ["", "ABABABAB", "../../../../etc/x", "éééééééé"] {
            assert_eq!(key_id(wrong), None, "{wrong}");
        }
    }
}

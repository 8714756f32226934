//! Reads GnuPG's verdict on a signature from its status lines.

use std::fmt;

/// Says whether a signature proves anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Validity {
    Good,
    #[default]
    Unsigned,
    Bad,
    Expired,
    ExpiredKey,
    RevokedKey,
    UnknownKey,
}

/// These are Argo CD's phrases, which clients look for.
impl fmt::Display for Validity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Good => "signed",
            Self::Unsigned => "unsigned",
            Self::Bad => "bad signature",
            Self::Expired => "expired signature",
            Self::ExpiredKey => "signed with expired key",
            Self::RevokedKey => "signed with revoked key",
            Self::UnknownKey => "signed with key not in keyring",
        })
    }
}

/// Holds the verdict on one signature. The default stands for none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    pub validity: Validity,
    /// Of the key or subkey that made it.
    pub key_id: String,
    /// Of the same. It is empty unless the signature fits its data.
    pub fingerprint: String,
}

impl Signature {
    /// Whether it is good, and was made by the key with this ID or fingerprint.
    pub fn is_good_from(&self, key: &str) -> bool {
        let is_named = |own: &String| !own.is_empty() && own.eq_ignore_ascii_case(key.trim());
        self.validity == Validity::Good && (is_named(&self.key_id) || is_named(&self.fingerprint))
    }

    pub(crate) fn from_status(status: &str, has_succeeded: bool) -> Self {
        let (mut verdicts, mut fingerprint) = (Vec::new(), "");
        for line in status.lines().filter_map(|line| line.strip_prefix("[GNUPG:] ")) {
            let mut words = line.split(' ');
            let (keyword, key) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
            let validity = match keyword {
                "GOODSIG" => Validity::Good,
                "BADSIG" => Validity::Bad,
                "EXPSIG" => Validity::Expired,
                "EXPKEYSIG" => Validity::ExpiredKey,
                "REVKEYSIG" => Validity::RevokedKey,
                "ERRSIG" => Validity::UnknownKey,
                "VALIDSIG" => {
                    fingerprint = key;
                    continue;
                }
                _ => continue,
            };
            verdicts.push((validity, key));
        }
        // As for Git, several signatures in one are bad: it would be unclear which key the verdict is about.
        let (validity, key) = match verdicts[..] {
            [(Validity::Good, key)] if !has_succeeded || fingerprint.is_empty() => (Validity::Bad, key),
            [verdict] => verdict,
            _ => (Validity::Bad, ""),
        };
        Self { validity, key_id: crate::key_id(key).unwrap_or_default(), fingerprint: fingerprint.to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "00000000000000AA";
    const FINGERPRINT: &str = "11111111111111111111111100000000000000AA";

    fn read(keywords: &[&str], has_succeeded: bool) -> Signature {
        let line =
            |word: &&str| format!("[GNUPG:] {word} {} Ada\n", if *word == "VALIDSIG" { FINGERPRINT } else { KEY });
        Signature::from_status(&keywords.iter().map(line).collect::<String>(), has_succeeded)
    }

    #[test]
    fn only_one_good_and_valid_signature_counts() {
        for (keywords, has_succeeded, validity) in [
            (&["NEWSIG", "GOODSIG", "VALIDSIG"][..], true, Validity::Good),
            (&["GOODSIG", "VALIDSIG"], false, Validity::Bad),
            (&["GOODSIG"], true, Validity::Bad),
            (&["GOODSIG", "VALIDSIG", "ERRSIG"], true, Validity::Bad),
            (&["NODATA"], false, Validity::Bad),
            (&["EXPKEYSIG", "VALIDSIG"], true, Validity::ExpiredKey),
            (&["REVKEYSIG", "VALIDSIG"], true, Validity::RevokedKey),
            (&["ERRSIG", "NO_PUBKEY"], false, Validity::UnknownKey),
        ] {
            let signature = read(keywords, has_succeeded);
            assert_eq!(signature.validity, validity, "{keywords:?}");
            assert_eq!(signature.is_good_from(KEY), validity == Validity::Good, "{keywords:?}");
        }
    }

    #[test]
    fn a_fingerprint_must_match_whole() {
        let signature = read(&["GOODSIG", "VALIDSIG"], true);
        assert!(signature.is_good_from(&FINGERPRINT.to_lowercase()));
        assert!(!signature.is_good_from(&FINGERPRINT.replace('1', "2")) && !signature.is_good_from(""));
    }
}

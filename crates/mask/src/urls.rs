//! Finds the credentials of URLs in any text.

use std::{borrow::Cow, ops::Range};

use serde_json::Value;

use crate::{MASK, each_string, is_mask};

/// A query parameter whose name ends in one of these holds a credential.
const SECRET_PARAMETERS: [&str; 9] =
    ["token", "password", "passwd", "secret", "signature", "credential", "apikey", "accesskey", "authorization"];
/// With these schemes, a user without a password is often a token.
const TOKEN_SCHEMES: [&str; 6] = ["http", "oci", "socks", "ws", "nats", "tls"];

/// A credential's place in a text.
#[derive(Clone)]
pub(crate) enum Credential {
    /// The user and the password, without the `@`.
    Login(Range<usize>),
    /// The value of a query parameter.
    Parameter(Range<usize>),
}

impl Credential {
    pub(crate) fn range(&self) -> Range<usize> {
        let (Self::Login(range) | Self::Parameter(range)) = self;
        range.clone()
    }
}

/// Masks the login of every URL in a text, and query parameters such as `token`. Text that is JSON stays JSON.
pub fn text(text: &str) -> Cow<'_, str> {
    masked_with(text, |_| MASK.into())
}

pub fn text_in_place(original: &mut String) {
    if let Cow::Owned(masked) = text(original) {
        *original = masked;
    }
}

/// [`text`], for every string in a value.
pub fn json(value: &mut Value) {
    each_string(value, &mut text_in_place);
}

/// Like [`text`], but leaves no trace of a login. This is for a URL that serves as a name.
pub fn without_logins(text: &str) -> String {
    let cut = |credential| match credential {
        Credential::Login(range) => Some((range.start..range.end + 1, String::new())),
        Credential::Parameter(range) => Some((range, MASK.to_owned())),
    };
    replaced(text, cut).into_owned()
}

pub(crate) fn masked_with(text: &str, mut mask: impl FnMut(&str) -> String) -> Cow<'_, str> {
    replaced(text, |credential| {
        let secret = &text[credential.range()];
        (!is_mask(secret)).then(|| (credential.range(), mask(secret)))
    })
}

fn replaced(text: &str, replacement: impl FnMut(Credential) -> Option<(Range<usize>, String)>) -> Cow<'_, str> {
    let (mut result, mut done) = (String::new(), 0);
    for (range, new) in credentials(text).into_iter().filter_map(replacement) {
        result.extend([&text[done..range.start], &new]);
        done = range.end;
    }
    if done == 0 { text.into() } else { (result + &text[done..]).into() }
}

/// In order, and without overlaps.
pub(crate) fn credentials(text: &str) -> Vec<Credential> {
    let mut found = Vec::new();
    let mut marks = text.match_indices("://").map(|(at, _)| at).peekable();
    while let Some(mark) = marks.next() {
        let is_scheme = |letter: &u8| letter.is_ascii_alphanumeric();
        let scheme = &text[mark - text[..mark].bytes().rev().take_while(is_scheme).count()..mark];
        let start = mark + "://".len();
        let rest = &text[start..marks.peek().copied().unwrap_or(text.len())];
        let rest =
            rest.split(|letter: char| letter.is_whitespace() || "\"\\<>`".contains(letter)).next().unwrap_or(rest);

        let login = login_length(&scheme.to_ascii_lowercase(), rest);
        found.extend(login.map(|length| Credential::Login(start..start + length)));
        let after = login.unwrap_or(0);
        found.extend(secret_parameters(&rest[after..], start + after).map(Credential::Parameter));
    }
    found
}

/// `rest` is what follows `://`.
fn login_length(scheme: &str, rest: &str) -> Option<usize> {
    let authority = rest.split('/').next().unwrap_or(rest);
    let length = match authority.rfind('@') {
        Some(length) => length,
        None if authority.starts_with('[') => return None,
        // A password with a slash that nobody escaped: what follows the colon is no port.
        None => {
            let (_, port) = authority.split_once(':')?;
            if port.split(['?', '#']).next().is_some_and(|port| port.parse::<u16>().is_ok()) {
                return None;
            }
            rest.find('@')?
        }
    };
    let is_digest = rest[length..].starts_with("@sha256:");
    let is_secret = rest[..length].contains(':') || TOKEN_SCHEMES.iter().any(|start| scheme.starts_with(start));
    (length > 0 && is_secret && !is_digest).then_some(length)
}

fn secret_parameters(url: &str, offset: usize) -> impl Iterator<Item = Range<usize>> {
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let mut next = offset + path.len() + 1;
    query.split('&').filter_map(move |pair| {
        let start = next;
        next += pair.len() + 1;
        let (name, value) = pair.split_once('=')?;
        // The sentence around the URL may go on.
        let value = value.trim_end_matches([')', ',', ';', ':', '\'']);
        let word = name.to_ascii_lowercase().replace(['-', '_'], "");
        let is_secret = word == "sig" || SECRET_PARAMETERS.iter().any(|end| word.ends_with(end));
        let start = start + name.len() + 1;
        (is_secret && !value.is_empty()).then_some(start..start + value.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_masked_once() {
        for (given, expected) in [
            ("https://me:hunter2@a.test/x.git", "https://#@a.test/x.git"),
            ("at HTTPS://me:p@ss@a.test/x@y, and", "at HTTPS://#@a.test/x@y, and"),
            ("s3+https://token@a.test", "s3+https://#@a.test"),
            ("'postgres://u:hunter2@db' is bad", "'postgres://#@db' is bad"),
            ("redis://:hunter2@db:6379", "redis://#@db:6379"),
            ("https://key:a/b+c@a.test/x", "https://#@a.test/x"),
            ("ssh://git:hünter2@a.test", "ssh://#@a.test"),
            (r#"{"a":"http://u:p@a.test","b":"me@b.test"}"#, r#"{"a":"http://#@a.test","b":"me@b.test"}"#),
            ("amqp://u:p@a.test,amqp://v:q@b.test", "amqp://#@a.test,amqp://#@b.test"),
            ("(https://a.test/v?ref=main&private_token=abc): 404", "(https://a.test/v?ref=main&private_token=#): 404"),
            ("https://u:p@a.test?X-Amz-Signature=abc&sig=d", "https://#@a.test?X-Amz-Signature=#&sig=#"),
        ] {
            let expected = expected.replace('#', MASK);
            assert_eq!(text(given), expected);
            assert!(matches!(text(&expected), Cow::Borrowed(_)), "{expected}");
        }
    }

    #[test]
    fn what_is_no_credential_stays() {
        for given in [
            "ssh://git@a.test/x.git",
            "git@a.test:x.git",
            "https://a.test:8443/x@y",
            "https://[::1]/x@y",
            "oci://a.test/chart@sha256:abc",
            "docker-pullable://nginx:1@sha256:abc",
            "https://a.test/?key=PROJECT&token=",
            "https://a.test and me@b.test",
            "://",
            "é://@",
        ] {
            assert_eq!(text(given), given);
        }
    }

    #[test]
    fn a_name_keeps_no_trace_of_a_login() {
        assert_eq!(without_logins("https://me:hunter2@a.test/x"), "https://a.test/x");
        assert_eq!(without_logins(&text("https://me:hunter2@a.test/x")), "https://a.test/x");
    }
}

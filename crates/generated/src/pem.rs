//! The certificates and keys in a text.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use der::{
    Decode, Reader, SliceReader, Tag, Tagged,
    asn1::{AnyRef, GeneralizedTime, UtcTime},
};
use jiff::Timestamp;
use regex::Regex;

use crate::encoding::decode_unpadded;

/// A PEM block, perhaps indented or in a quoted string, or one in base64, as in a kubeconfig.
pub(crate) const BLOCK: &str =
    r"-----BEGIN [A-Z0-9 ]+-----[0-9A-Za-z+/=\\ \t\r\n]*-----END [A-Z0-9 ]+-----|LS0tLS1CRUdJTi[0-9A-Za-z+/]+=*";

/// The object identifier 2.5.29.17.
const SUBJECT_ALT_NAME: [u8; 3] = [0x55, 0x1d, 0x11];
/// The object identifier 2.5.29.19.
const BASIC_CONSTRAINTS: [u8; 3] = [0x55, 0x1d, 0x13];

static BLOCKS: LazyLock<Regex> = LazyLock::new(|| Regex::new(BLOCK).expect("the pattern is valid"));

/// What matters here of an X.509 certificate. Names are in DER.
pub(crate) struct Certificate {
    pub issuer: Vec<u8>,
    pub subject: Vec<u8>,
    alt_names: Vec<u8>,
    pub public_key: Vec<u8>,
    pub not_after: Timestamp,
    is_authority: bool,
}

impl Certificate {
    /// Whether both were made for the same names, whenever and with whatever key.
    pub fn has_names_of(&self, other: &Self) -> bool {
        (&self.issuer, &self.subject, &self.alt_names) == (&other.issuer, &other.subject, &other.alt_names)
    }

    /// Charts often give an authority and its certificate one name.
    pub fn is_signed_by(&self, other: &Self) -> bool {
        let is_root = self.is_authority && self.issuer == self.subject;
        !is_root && other.is_authority && other.subject == self.issuer
    }

    fn parse(der: &[u8]) -> Option<Self> {
        let signed = children(*children(AnyRef::from_der(der).ok()?)?.first()?)?;
        let (tagged, plain): (Vec<_>, Vec<_>) = signed.into_iter().partition(|part| part.tag().is_context_specific());
        let [_serial, _algorithm, issuer, validity, subject, key] = plain[..] else { return None };
        let end = *children(validity)?.get(1)?;
        let not_after = match end.tag() {
            Tag::UtcTime => end.decode_as::<UtcTime>().ok()?.to_unix_duration(),
            _ => end.decode_as::<GeneralizedTime>().ok()?.to_unix_duration(),
        };
        let extensions = tagged.last().and_then(|last| children(*children(*last)?.first()?)).unwrap_or_default();
        let extension = |wanted: [u8; 3]| {
            extensions.iter().copied().filter_map(children).find_map(|extension| {
                let (name, content) = (*extension.first()?, *extension.last()?);
                (name.value() == wanted).then(|| content.value())
            })
        };
        let constraints = extension(BASIC_CONSTRAINTS).and_then(|content| children(AnyRef::from_der(content).ok()?));
        Some(Self {
            issuer: issuer.value().to_vec(),
            subject: subject.value().to_vec(),
            alt_names: extension(SUBJECT_ALT_NAME).unwrap_or_default().to_vec(),
            is_authority: constraints.and_then(|fields| fields.first()?.decode_as::<bool>().ok()) == Some(true),
            public_key: children(key)?.get(1)?.value().to_vec(),
            not_after: Timestamp::from_second(not_after.as_secs().try_into().ok()?).ok()?,
        })
    }
}

fn children(parent: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    let (mut reader, mut found) = (SliceReader::new(parent.value()).ok()?, Vec::new());
    while !reader.is_finished() {
        found.push(AnyRef::decode(&mut reader).ok()?);
    }
    Some(found)
}

pub(crate) fn leading_block(text: &str) -> Option<&str> {
    let may_be_one = text.starts_with("-----BEGIN ") || text.starts_with("LS0tLS1CRUdJTi");
    may_be_one.then(|| BLOCKS.find(text)).flatten().filter(|block| block.start() == 0).map(|block| block.as_str())
}

pub(crate) fn is_block(text: &str) -> bool {
    leading_block(text) == Some(text)
}

/// The PEM blocks of one text.
#[derive(Default)]
pub(crate) struct Blocks {
    pub certificates: Vec<Certificate>,
    /// The DER of the others, which are keys.
    pub keys: Vec<Vec<u8>>,
}

impl Blocks {
    pub fn of(text: &str) -> Self {
        let mut blocks = Self::default();
        for found in BLOCKS.find_iter(text).map(|found| found.as_str()) {
            match decode_unpadded(found) {
                Some(inner) => BLOCKS.find_iter(&inner).for_each(|block| blocks.add(block.as_str())),
                None => blocks.add(found),
            }
        }
        blocks
    }

    fn add(&mut self, block: &str) {
        let body = block.split("-----").nth(2).unwrap_or_default().replace(r"\n", "").replace(r"\r", "");
        let Ok(der) = STANDARD.decode(body.replace(char::is_whitespace, "")) else { return };
        match Certificate::parse(&der) {
            Some(certificate) => self.certificates.push(certificate),
            None => self.keys.push(der),
        }
    }

    /// Whether `other` has a certificate for the names of each of these.
    pub fn are_named_in(&self, other: &Self) -> bool {
        self.certificates.iter().all(|ours| other.certificates.iter().any(|theirs| ours.has_names_of(theirs)))
    }
}

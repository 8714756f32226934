//! Reads the two fields of a certificate that a list shows. It decides nothing about trust.

const SEQUENCE: u8 = 0x30;
/// The optional first field of a certificate.
const VERSION: u8 = 0xa0;
/// The last numbers of the identifiers 2.5.4.N, which name the parts of a subject.
const ATTRIBUTES: [(u8, &str); 7] =
    [(3, "CN"), (5, "SERIALNUMBER"), (6, "C"), (7, "L"), (8, "ST"), (10, "O"), (11, "OU")];
const ALGORITHMS: [(&[u8], &str); 3] = [
    (b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01", "rsa"),
    (b"\x2a\x86\x48\xce\x3d\x02\x01", "ecdsa"),
    (b"\x2b\x65\x70", "ed25519"),
];

/// A summary says whom a certificate is for, and what kind of key it has.
pub struct Summary {
    /// Such as `CN=Root,O=Shop`.
    pub subject: String,
    pub algorithm: &'static str,
}

/// The tag and the content of each value in some DER, up to the first that is cut short.
fn values(mut der: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, first], rest) = der.split_first_chunk()?;
        let (length, rest) = match first {
            0..=0x7f => (usize::from(first), rest),
            0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(usize::from(first - 0x80))?;
                (digits.iter().fold(0, |length, digit| (length << 8) | usize::from(*digit)), rest)
            }
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(length)?;
        der = rest;
        Some((tag, content))
    })
}

fn first_sequence(der: &[u8]) -> Option<&[u8]> {
    values(der).next().filter(|(tag, _)| *tag == SEQUENCE).map(|(_, content)| content)
}

pub fn summarise(certificate: &[u8]) -> Option<Summary> {
    let signed = first_sequence(first_sequence(certificate)?)?;
    // The serial number, the signature's algorithm, the issuer and the validity come before these two.
    let mut fields = values(signed).filter(|(tag, _)| *tag != VERSION).skip(4).map(|(_, content)| content);
    let (subject, key) = (fields.next()?, fields.next()?);
    let (_, algorithm) = values(first_sequence(key)?).next()?;
    let algorithm = ALGORITHMS.iter().find(|(id, _)| *id == algorithm).map_or("unknown", |(_, name)| name);

    let part = |(_, set): (u8, &[u8])| {
        let mut pair = values(first_sequence(set)?).map(|(_, content)| content);
        let (id, text) = (pair.next()?, pair.next()?);
        let (_, name) = ATTRIBUTES.iter().find(|(last, _)| id == [0x55, 4, *last])?;
        Some(format!("{name}={}", String::from_utf8_lossy(text).replace(',', "\\,")))
    };
    let mut parts: Vec<_> = values(subject).filter_map(part).collect();
    parts.reverse();
    Some(Summary { subject: parts.join(","), algorithm })
}

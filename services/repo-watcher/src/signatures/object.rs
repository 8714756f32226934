//! Takes a commit or an annotated tag apart, into its signature and what that covers.

const SIGNATURE_START: &[u8] = b"-----BEGIN PGP ";
const MAX_AUTHOR_LENGTH: usize = 200;

/// Holds the parts of a signed or unsigned Git object.
#[derive(Debug, Default, PartialEq)]
pub struct SignedObject {
    pub payload: Vec<u8>,
    /// It is empty unless there is one of GnuPG's.
    pub signature: Vec<u8>,
    /// As `Name <address>`.
    pub author: String,
}

impl SignedObject {
    /// A commit has its signature in the header `gpgsig`, whose further lines start with a space.
    pub fn of_commit(content: &[u8]) -> Self {
        let mut object = Self { author: identity(content, "author "), ..Self::default() };
        let (mut is_in_headers, mut is_in_signature) = (true, false);
        for line in lines(content) {
            is_in_headers &= line != b"\n";
            let start: &[u8] = if is_in_signature { b" " } else { b"gpgsig " };
            let part = line.strip_prefix(start).filter(|_| is_in_headers);
            is_in_signature = part.is_some();
            match part {
                Some(part) => object.signature.extend(part),
                None => object.payload.extend(line),
            }
        }
        if !object.signature.starts_with(SIGNATURE_START) {
            object.signature.clear();
        }
        object
    }

    /// A tag has its signature at the end of its message.
    pub fn of_tag(content: &[u8]) -> Self {
        let (mut start, mut offset) = (content.len(), 0);
        for line in lines(content) {
            if line.starts_with(b"-----BEGIN PGP SIGNATURE-----") || line.starts_with(b"-----BEGIN PGP MESSAGE-----") {
                start = offset;
            }
            offset += line.len();
        }
        let (payload, signature) = content.split_at(start);
        Self { payload: payload.to_vec(), signature: signature.to_vec(), author: identity(content, "tagger ") }
    }
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|byte| *byte == b'\n')
}

/// Such a header reads `author Name <address> SECONDS ZONE`.
fn identity(content: &[u8], header: &str) -> String {
    let mut headers = lines(content).take_while(|line| *line != b"\n");
    let value =
        String::from_utf8_lossy(headers.find_map(|line| line.strip_prefix(header.as_bytes())).unwrap_or_default());
    value.rsplitn(3, ' ').last().unwrap_or_default().chars().take(MAX_AUTHOR_LENGTH).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADERS: &str = "tree 1\nauthor Ada L <ada@swell.test> 1 +0000\n";
    const SIGNATURE: &str = "-----BEGIN PGP SIGNATURE-----\n\nabc\n-----END PGP SIGNATURE-----\n";

    #[test]
    fn only_a_header_signs_a_commit() {
        let header = format!("gpgsig {}\n", SIGNATURE.trim().replace('\n', "\n "));
        let signed = SignedObject::of_commit(format!("{HEADERS}{header}\n indented\n").as_bytes());
        let (payload, author) = (format!("{HEADERS}\n indented\n").into(), "Ada L <ada@swell.test>".into());
        assert_eq!(signed, SignedObject { payload, signature: SIGNATURE.into(), author });
        for unsigned in [format!("{HEADERS}\n{header}"), format!("{HEADERS}{}\n", header.replace("PGP", "SSH"))] {
            assert!(SignedObject::of_commit(unsigned.as_bytes()).signature.is_empty(), "{unsigned}");
        }
    }

    #[test]
    fn the_last_block_signs_a_tag() {
        let payload = format!("object 1\ntagger Ada <ada@swell.test> 1 +0000\n\nquoting\n{SIGNATURE}");
        let signed = SignedObject::of_tag(format!("{payload}{SIGNATURE}").as_bytes());
        let author = "Ada <ada@swell.test>".into();
        assert_eq!(signed, SignedObject { payload: payload.into(), signature: SIGNATURE.into(), author });
        assert!(SignedObject::of_tag(b"object 1\n\nplain\n").signature.is_empty());
    }
}

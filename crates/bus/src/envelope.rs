//! An event as it travels: protobuf, with its trace in a header.

use std::io::{self, Read, Write};

use async_nats::HeaderMap;
use bytes::Bytes;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use swell_telemetry::TraceParent;

const TOMBSTONE: &str = "Swell-Tombstone";
const ENCODING: &str = "Content-Encoding";

/// Both its publisher and NATS keep each level. NATS also refuses messages over 1 MiB; compressed, the report of
/// the largest Application that the API server can store fits.
const COMPRESS_ABOVE: usize = 1 << 10;
const MAX_EVENT_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub(crate) struct Envelope {
    pub payload: Bytes,
    pub tombstone: bool,
    pub trace: TraceParent,
    compressed: bool,
}

impl Envelope {
    pub fn of(event: &impl prost::Message) -> Self {
        let plain = event.encode_to_vec();
        let compressed = plain.len() > COMPRESS_ABOVE;
        let payload = if compressed { gzip(&plain) } else { plain }.into_boxed_slice().into();
        Self { payload, tombstone: false, trace: TraceParent::current(), compressed }
    }

    pub fn tombstone() -> Self {
        Self { payload: Bytes::new(), tombstone: true, trace: TraceParent::current(), compressed: false }
    }

    pub fn received(headers: Option<&HeaderMap>, payload: Bytes) -> Self {
        let header = |name: &'static str| headers?.get(name).map(|value| value.as_str());
        Self {
            payload,
            tombstone: header(TOMBSTONE).is_some(),
            trace: TraceParent::new(header(TraceParent::HEADER).unwrap_or_default()),
            compressed: header(ENCODING) == Some("gzip"),
        }
    }

    pub fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if !self.trace.is_empty() {
            headers.insert(TraceParent::HEADER, self.trace.as_str());
        }
        if self.tombstone {
            headers.insert(TOMBSTONE, "true");
        }
        if self.compressed {
            headers.insert(ENCODING, "gzip");
        }
        headers
    }

    pub fn decode<E: prost::Message + Default>(&self) -> anyhow::Result<E> {
        if !self.compressed {
            return Ok(E::decode(&*self.payload)?);
        }
        Ok(E::decode(gunzip(&self.payload, MAX_EVENT_BYTES)?.as_slice())?)
    }
}

pub(crate) fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

pub(crate) fn gunzip(compressed: &[u8], limit: u64) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    GzDecoder::new(compressed).take(limit + 1).read_to_end(&mut plain)?;
    if plain.len() as u64 > limit {
        return Err(io::Error::other(format!("larger than {limit} bytes")));
    }
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use swell_proto::Desired;

    use super::*;

    #[test]
    fn a_large_event_travels_compressed() {
        let event = Desired { error: "x".repeat(2 << 20), ..Desired::default() };
        let sent = Envelope::of(&event);
        assert!(sent.payload.len() < 1 << 20);
        let received = Envelope::received(Some(&sent.headers()), sent.payload);
        assert_eq!(received.decode::<Desired>().unwrap(), event);
    }
}

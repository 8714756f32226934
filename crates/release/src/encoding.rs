//! JSON in a Secret, as Helm stores it: gzipped and in base64, beneath the Secret's own base64.

use std::io::{Read, Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::Value;

/// Anyone who may write a Secret can make a megabyte unpack to a gigabyte.
const MAX_UNPACKED_BYTES: u64 = 32 << 20;

pub fn pack(value: &Value) -> String {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    let packed = gzip.write_all(value.to_string().as_bytes()).and_then(|()| gzip.finish());
    STANDARD.encode(STANDARD.encode(packed.expect("writing to memory cannot fail")))
}

/// `None` unless it holds a JSON object.
pub fn unpack(data: &str) -> Option<Value> {
    let packed = STANDARD.decode(STANDARD.decode(data).ok()?).ok()?;
    let mut json = Vec::new();
    GzDecoder::new(packed.as_slice()).take(MAX_UNPACKED_BYTES).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok().filter(Value::is_object)
}

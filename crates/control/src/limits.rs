//! How large an Application may be.

use std::io;

use serde::Serialize;
use swell_api::ApplicationSpec;

use crate::invalid::SpecError;

/// etcd's default limit is 1.5 MiB. The rest is left for others' changes to the object.
pub const MAX_OBJECT_BYTES: usize = 1408 << 10;
/// How far the limit comes down for a hub that refuses less.
pub const MIN_OBJECT_BYTES: usize = 128 << 10;
/// For times and for the condition, which are added after measuring.
pub const RESERVE: usize = 8 << 10;
/// In `comparedTo`, in the operation's result, and in the newest entry of the history.
const COPIES_OF_SOURCES: usize = 3;

pub fn json_size(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("plain data serialises");
    counter.0
}

/// `metadata` is the size of the object's metadata.
pub fn check_spec(spec: &ApplicationSpec, metadata: usize) -> Result<(), SpecError> {
    let limit = MAX_OBJECT_BYTES.saturating_sub(metadata + 4 * RESERVE) / (1 + COPIES_OF_SOURCES);
    match json_size(&spec.all_sources()) + spec.source_hydrator.as_ref().map_or(0, json_size) {
        sources if sources > limit => Err(SpecError::TooLarge { sources, limit }),
        _ => Ok(()),
    }
}

//! Any bytes are read or refused, and what was read is read the same after being written.
#![no_main]

use swell_manifest::yaml;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for document in yaml::read_documents(bytes).unwrap_or_default() {
        let written = yaml::write(&document.value);
        assert_eq!(yaml::read_one(written.as_bytes()), Ok(document.value), "written as {written:?}");
    }
});

mod helm;
mod oci;
mod unpack;
mod version;

use crate::{Error, ErrorKind, Result};

/// Checks an error's kind and wording, and that it repeats none of the tests' secrets.
#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, wording: &str) {
    let error: Error = result.err().unwrap_or_else(|| panic!("no error that says {wording:?}"));
    assert!(error.kind == kind && error.to_string().contains(wording), "{error:?} is not {kind:?}: {wording}");
    assert!(!format!("{error:?}").contains("sesame"), "{error:?}");
}

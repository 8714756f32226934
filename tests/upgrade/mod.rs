//! The upgrade from the last release. `cargo xtask test-upgrade` builds that, and runs these tests.

mod flux;
mod operations;
mod spokes;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use swell_testbed::Scratch;

use crate::world::*;

/// A path to start Swell from. It leads to the release until [`Self::upgrade`], as an image's tag would.
struct Program(Scratch);

impl Program {
    fn released() -> Self {
        let release = std::env::var_os("SWELL_TEST_RELEASE")
            .expect("run `cargo xtask test-upgrade`, or set SWELL_TEST_RELEASE to a binary of the last release");
        let release = fs::canonicalize(release).expect("SWELL_TEST_RELEASE names no file");
        assert_ne!(release, Path::new(BINARY).canonicalize().unwrap(), "SWELL_TEST_RELEASE is the binary under test");
        let program = Self(Scratch::new("release").unwrap());
        symlink(release, program.path()).unwrap();
        program
    }

    fn path(&self) -> PathBuf {
        self.0.join("swell")
    }

    /// Processes that start from now on run the binary under test.
    fn upgrade(&self) {
        fs::remove_file(self.path()).unwrap();
        symlink(BINARY, self.path()).unwrap();
    }
}

fn cascading() -> Value {
    json!({ "metadata": { "finalizers": ["resources-finalizer.argocd.argoproj.io"] } })
}

/// Counts how often the Job was created, by anyone.
#[track_caller]
fn runs(case: &Case, job: &str) -> usize {
    let is_job = |entry: &AuditEntry| entry.namespace == case.name && entry.resource == "jobs" && entry.name == job;
    case.audit(|entry| is_job(entry) && entry.is_write() && entry.code == 201).len()
}

/// The revisions in the Application's history.
fn history(app: &Value) -> Vec<&str> {
    app.list_at("/status/history").iter().map(|entry| entry.str_at("/revision")).collect()
}

//! The last release, built from the project's history, which the upgrade tests start from.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use swell_tools::output;

use crate::{ROOT, cargo};

/// The commit of the last release. Move it with each release.
const COMMIT: &str = "b879f56338b97f6650ef64ed6ab74bdf98865776";

/// Names the released binary to the tests. A user may set it to one that is built already.
pub const VARIABLE: &str = "SWELL_TEST_RELEASE";

/// Returns the absolute path of the released binary, which is built into the cache on first use.
pub fn binary() -> Result<PathBuf> {
    if let Some(given) = env::var_os(VARIABLE) {
        return fs::canonicalize(&given).with_context(|| format!("{VARIABLE} names no file: {}", given.display()));
    }
    let folder = std::path::absolute(swell_tools::cache_dir())?.join("releases").join(COMMIT);
    let binary = folder.join("swell");
    if !binary.exists() {
        eprintln!("Building the release {COMMIT:.7} into {}. This is done once.", folder.display());
        build(&folder.join("source"), &binary)?;
    }
    Ok(binary)
}

/// The binary appears only when it is complete, so an interrupted build goes on at the next call.
fn build(source: &Path, binary: &Path) -> Result<()> {
    fs::create_dir_all(source).with_context(|| format!("cannot make {}", source.display()))?;
    let archive = source.join("source.tar");
    output(Command::new("git").current_dir(ROOT).args(["archive", COMMIT, "--output"]).arg(&archive)).with_context(
        || format!("cannot read the commit {COMMIT}: run `git fetch --unshallow`, or set {VARIABLE} to its binary"),
    )?;
    output(Command::new("tar").current_dir(source).arg("-xf").arg(&archive))?;

    // In a shared target folder, cargo would take the release's crates for this checkout's.
    let target = source.join("target");
    let mut build = cargo();
    build.current_dir(source).args(["build", "--locked", "--bin", "swell"]);
    build.env("CARGO_TARGET_DIR", &target).env("CARGO_INCREMENTAL", "0").env("SWELL_UI", "off");
    ensure!(build.status().context("cannot run cargo")?.success(), "the release does not build");
    fs::rename(target.join("debug/swell"), binary).with_context(|| format!("cannot write {}", binary.display()))?;
    fs::remove_dir_all(source).with_context(|| format!("cannot remove {}", source.display()))
}

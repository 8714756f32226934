//! Finds, installs and runs other programs.
//!
//! This crate is kept light, so that `cargo xtask` starts in seconds on a fresh machine.

mod catalog;
mod install;
mod tether;
pub mod ui;

pub use catalog::{Tool, cache_dir, search_path};
pub use install::ensure;
pub use tether::{Signal, Tether, Tethered};

use anyhow::{Context, Result, ensure};
use std::process::Command;

/// Runs a command to its end and returns what it printed, or an error with what it complained of.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

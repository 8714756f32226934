//! Refuses an optimised build that `.cargo/rustc` does not protect. `cargo install --git` does not read `.cargo`.

use std::{env, process::Command};

const FLAG: &str = "-Zmir-enable-passes=-SimplifyComparisonIntegral";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let version = Command::new(variable("RUSTC")).arg("--version").output().map(|output| output.stdout);
    let version = String::from_utf8(version.unwrap_or_default()).unwrap_or_default();
    let is_faulty = variable("OPT_LEVEL") != "0" && [" 1.95.", " 1.96.0"].iter().any(|bad| version.contains(bad));
    let is_protected =
        variable("RUSTC_WRAPPER").ends_with(".cargo/rustc") || variable("CARGO_ENCODED_RUSTFLAGS").contains(FLAG);
    if is_faulty && !is_protected {
        println!(
            "cargo::error={} miscompiles Swell (https://github.com/rust-lang/rust/issues/158206). \
             Use Rust 1.96.1 or later, or put this before the command: RUSTC_BOOTSTRAP=1 RUSTFLAGS={FLAG}",
            version.trim()
        );
    }
}

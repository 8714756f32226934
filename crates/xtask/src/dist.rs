//! The release archive.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{ROOT, cargo};

/// Beside the binary.
const CONTENT: [&str; 4] = ["LICENSE", "README.md", "docs", "deploy"];

pub fn build() -> Result<()> {
    swell_tools::Tool::NPM.ensure()?;
    let mut build = cargo();
    build.args(["build", "--release", "--locked", "--bin", "swell"]).env("SWELL_UI", "required");
    ensure!(build.status().context("cannot run cargo")?.success(), "the build failed");

    let (root, version) = (fs::canonicalize(ROOT)?, env!("CARGO_PKG_VERSION"));
    let name = format!("swell-{version}-{}-{}", env::consts::OS, env::consts::ARCH);
    let target = root.join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()));
    // The Dockerfile takes whichever archive is there, so there is only ever one.
    let dist = root.join("dist");
    let _ = fs::remove_dir_all(&dist);
    let folder = dist.join(&name);
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let binary = target.join("release/swell");
    fs::copy(&binary, folder.join("swell")).with_context(|| format!("cannot copy {}", binary.display()))?;
    run(&root, Command::new("cp").arg("-R").args(CONTENT).arg(&folder))?;

    let archive = format!("{name}.tar.gz");
    run(&dist, Command::new("tar").args(["--owner=0", "--group=0", "-czf", &archive, &name]))?;
    fs::write(dist.join("SHA256SUMS"), run(&dist, Command::new("sha256sum").arg(&archive))? + "\n")?;
    fs::remove_dir_all(folder)?;
    println!("{}", dist.join(archive).display());
    Ok(())
}

fn run(folder: &Path, command: &mut Command) -> Result<String> {
    swell_tools::output(command.current_dir(folder))
}

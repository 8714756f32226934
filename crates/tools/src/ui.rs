//! The web UI's own tools, for its linters, its tests and its benchmark.

use std::{fs, path::Path, process::Command};

use anyhow::Result;

use crate::{Tool, output, search_path};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../services/gateway/ui");

/// `npm` in the UI's folder, whose packages are installed first if need be.
pub fn npm() -> Result<Command> {
    let (program, folder) = (Tool::NPM.ensure()?, Path::new(FOLDER));
    let npm = || {
        let mut npm = Command::new(&program);
        npm.current_dir(folder).env("PATH", search_path());
        npm
    };
    // Two tests may get here at once.
    let guard = fs::File::open(folder.join("package.json"))?;
    guard.lock()?;
    let (lock, installed) =
        (fs::read(folder.join("package-lock.json"))?, folder.join("node_modules/installed-lock.json"));
    if fs::read(&installed).ok().as_ref() != Some(&lock) {
        output(npm().args(["ci", "--ignore-scripts", "--prefer-offline"]))?;
        fs::write(installed, lock)?;
    }
    Ok(npm())
}

/// The same, for a script that drives Chromium against the gateway at `url`.
pub fn npm_with_browser(url: &str) -> Result<Command> {
    let mut npm = npm()?;
    npm.env("SWELL_TEST_CHROMIUM", Tool::CHROMIUM.ensure()?).env("SWELL_TEST_URL", url);
    Ok(npm)
}

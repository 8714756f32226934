//! Chores, run as `cargo xtask`. Tools are installed before the long build, so that a missing one is told at once.

mod dist;
mod release;

use std::{
    env, fs,
    os::unix::process::CommandExt,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, bail};
use swell_tools::Tool;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const USAGE: &str = "usage: cargo xtask TASK

  demo                   installs the tools, builds Swell and runs `swell demo`
  test [ARG...]          installs the tools and runs `cargo test --workspace ARG...`
  test-upgrade [ARG...]  tests the upgrade from the last release, and its spokes; ARG goes to the tests
  lint-ui                runs eslint and tsc on the web UI
  dist                   builds a release archive in dist/
  generate               writes deploy/crds, docs/reference and the web UI's types from Swell's code";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Result<()> {
    match arguments {
        ["demo"] => {
            swell_tools::ensure(&[Tool::FOR_DEMO, &[Tool::NPM]].concat())?;
            become_command(swell().arg("demo"))
        }
        ["test", rest @ ..] => become_command(tests()?.args(rest)),
        ["test-upgrade", rest @ ..] => {
            let mut tests = tests()?;
            tests.env(release::VARIABLE, release::binary()?);
            become_command(tests.args(["--test", "e2e", "--", "--ignored", "upgrade::"]).args(rest))
        }
        ["lint-ui"] => become_command(swell_tools::ui::npm()?.args(["run", "lint"])),
        ["dist"] => dist::build(),
        ["generate"] => {
            generate("deploy/crds/swell.yaml", &["crds"])?;
            generate("docs/reference/commands.md", &["reference", "commands"])?;
            generate("docs/reference/settings.md", &["reference", "settings"])?;
            generate("services/gateway/ui/src/api/types.ts", &["reference", "ui-types"])
        }
        _ => bail!(USAGE),
    }
}

/// Installs the tools, and prepares `cargo test`.
fn tests() -> Result<Command> {
    swell_tools::ensure(&[Tool::FOR_DEMO, Tool::FOR_TESTS_ONLY].concat())?;
    let mut tests = cargo();
    if env::var_os("RUST_TEST_THREADS").is_none() {
        // Tests mostly wait, but they all wait on one API server.
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        tests.env("RUST_TEST_THREADS", (cores * 2).clamp(2, 12).to_string());
    }
    tests.args(["test", "--workspace"]);
    Ok(tests)
}

fn generate(file: &str, arguments: &[&str]) -> Result<()> {
    let text = swell_tools::output(swell().args(arguments).stderr(Stdio::inherit()))?;
    fs::write(format!("{ROOT}/{file}"), text + "\n").with_context(|| format!("cannot write {file}"))
}

fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(ROOT).env("PATH", swell_tools::search_path());
    // `cargo run` describes this crate in variables that some build scripts watch; passing them on would rebuild those.
    let is_about_xtask = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| is_about_xtask(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo
}

fn swell() -> Command {
    let mut command = cargo();
    command.args(["run", "--bin", "swell", "--"]);
    command
}

/// Leaves no process in between, so that signals and the exit code need no passing on.
fn become_command(command: &mut Command) -> Result<()> {
    Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}

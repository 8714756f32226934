use crate::{TIMEOUT, wait_for};
use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use swell_tools::{Signal, Tethered};

/// A server process that can be stopped and started again, with its output in one log file.
pub struct Daemon {
    name: String,
    log: PathBuf,
    command: Mutex<Command>,
    process: Mutex<Option<Tethered>>,
}

impl Daemon {
    /// Prepares the process without starting it. Its log is `<folder>/<name>.log`.
    pub fn new(name: &str, folder: &Path, mut command: Command) -> Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        command.stdout(file.try_clone()?).stderr(file);
        Ok(Self { name: name.into(), log, command: command.into(), process: None.into() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Starts the process unless it is running.
    pub fn start(&self) -> Result<()> {
        let mut process = self.process.lock();
        if process.as_mut().is_none_or(|process| process.ended().is_some()) {
            *process = Some(Tethered::spawn(&mut self.command.lock())?);
        }
        Ok(())
    }

    /// Waits until `is_ready`, and fails at once, with the log, if the process ends instead.
    pub fn wait_until(&self, mut is_ready: impl FnMut() -> bool) -> Result<()> {
        let ready = wait_for("it to be ready", || match self.ended() {
            Some(status) => bail!("it ended ({status})"),
            None => Ok(is_ready().then_some(())),
        });
        ready.with_context(|| format!("{} did not start. Its log ends:\n{}\n", self.name, self.log_tail(30)))
    }

    /// How the process ended, if it did so without being stopped or killed.
    pub fn ended(&self) -> Option<ExitStatus> {
        self.process.lock().as_mut()?.ended()
    }

    /// Fails if it has ended by itself.
    pub fn check_alive(&self) -> Result<()> {
        match self.ended() {
            Some(status) => bail!("{} ended ({status}). Its log ends:\n{}", self.name, self.log_tail(30)),
            None => Ok(()),
        }
    }

    /// Sends SIGTERM and waits. `None` if the process was not running or had to be killed.
    pub fn stop(&self) -> Option<ExitStatus> {
        let process = self.process.lock().take();
        process?.stop(TIMEOUT)
    }

    /// Sends SIGKILL and waits.
    pub fn kill(&self) {
        self.process.lock().take();
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let mut process = self.process.lock();
        process.as_mut().with_context(|| format!("{} is not running", self.name))?.signal(signal)
    }

    /// Waits for the process to end by itself.
    pub fn wait(&self) -> Result<ExitStatus> {
        wait_for(&format!("{} to end", self.name), || Ok(self.ended()))
    }

    pub fn id(&self) -> Option<u32> {
        self.process.lock().as_ref().map(Tethered::id)
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// Everything printed so far, by every run.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self, count: usize) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }
}

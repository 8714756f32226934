//! Child processes that cannot outlive this one.
//!
//! No destructor runs after SIGKILL, and Linux's parent-death signal follows threads rather than
//! processes and spares grandchildren. So a small shell waits on a pipe whose other end only we hold:
//! however we end, the kernel closes it.

use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// Runs a shell script when it is dropped or this process ends, whichever is first.
pub struct Tether(Child);

impl Tether {
    /// The script gets `argument` as `$1`, and leads a process group of its own.
    pub fn new(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(format!("trap '' HUP INT TERM; read -r _; {script}")).arg("tether").arg(argument);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(Self(shell.spawn().context("cannot run /bin/sh")?))
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

/// Names a Unix signal that can be sent to a [`Tethered`] process.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Interrupt,
    Terminate,
    Kill,
    Pause,
    Resume,
}

/// A child process that is killed, with its descendants, when this value is dropped or this process ends.
///
/// It is outside the terminal's process group, so Ctrl-C reaches only us and we choose the order of stopping.
pub struct Tethered {
    child: Child,
    _tether: Tether,
}

impl Tethered {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let tether = Tether::new("kill -s KILL 0", "")?;
        let child = command.stdin(Stdio::null()).process_group(i32::try_from(tether.0.id())?).spawn();
        let child = child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self { child, _tether: tether })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// How the process ended, if it has.
    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        let name = match signal {
            Signal::Interrupt => "INT",
            Signal::Terminate => "TERM",
            Signal::Kill => "KILL",
            Signal::Pause => "STOP",
            Signal::Resume => "CONT",
        };
        // Once the process has been waited for, its id may be someone else's.
        if self.ended().is_none() {
            crate::output(Command::new("/bin/sh").arg("-c").arg(format!("kill -s {name} {}", self.id())))?;
        }
        Ok(())
    }

    /// Waits for the process to end; `None` if it still runs after `patience`.
    pub fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + patience;
        while self.ended().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.ended()
    }

    /// Asks the process to end, and kills it after `patience`; `None` if that was needed.
    pub fn stop(mut self, patience: Duration) -> Option<ExitStatus> {
        self.signal(Signal::Terminate).ok()?;
        // A paused process would not hear it. One that has just ended cannot be resumed, which is as well.
        let _ = self.signal(Signal::Resume);
        self.wait(patience)
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{BufRead, BufReader, Read};

    #[test]
    fn descendants_end_with_the_child() {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "sleep 600 & echo started; wait"]).stdout(writer);
        let child = Tethered::spawn(&mut shell).unwrap();
        drop(shell);
        let mut reader = BufReader::new(reader);
        reader.read_line(&mut String::new()).unwrap();

        drop(child);
        // The pipe ends only when `sleep`, which inherited it, is gone.
        let (done, ended) = std::sync::mpsc::channel();
        std::thread::spawn(move || done.send(reader.read_to_end(&mut Vec::new()).is_ok()));
        assert_eq!(ended.recv_timeout(Duration::from_secs(60)), Ok(true));
    }
}

//! Runs a program under limits of time and output.

use std::{
    env,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{AccessFlags, Pid, access},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use crate::{Error, Result};

/// Of standard error, only so much reaches a condition.
const MAX_STDERR_LENGTH: usize = 4000;

/// These limits hold for one run of a program.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    pub output_bytes: usize,
    /// What the error advises when the output is past its limit.
    pub output_advice: &'static str,
}

/// An output is what a program that ended by itself has left.
pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// Ends a program and all that it started, unless it ended by itself.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = killpg(leader, Signal::SIGKILL);
        }
    }
}

/// A program's path, or its name if it is not on PATH. To start a bare name in an environment of its own, Rust copies
/// this whole process first.
pub fn locate(program: impl AsRef<OsStr>) -> PathBuf {
    let (program, folders) = (Path::new(&program), env::var_os("PATH").unwrap_or_default());
    let found = env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|path| program.components().count() == 1 && path.is_file() && access(path, AccessFlags::X_OK).is_ok());
    found.filter(|path| path.is_absolute()).unwrap_or_else(|| program.into())
}

/// Fails if the program cannot start, passes a limit or is killed. `name` stands for it in errors.
pub async fn run(name: &str, command: &mut Command, input: &[u8], limits: Limits) -> Result<Output> {
    run_until(name, command, input, limits, |_| std::future::pending()).await
}

/// Like [`run`], and also stops the program with the error that `watch` returns. `watch` is given its process id.
pub(crate) async fn run_until<F: Future<Output = Error>>(
    name: &str,
    command: &mut Command,
    input: &[u8],
    limits: Limits,
    watch: impl FnOnce(u32) -> F,
) -> Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(|error| cannot_start(name, command, &error))?;
    let id = child.id().unwrap_or_default();
    let mut group = Group(i32::try_from(id).ok().filter(|id| *id > 0).map(Pid::from_raw));
    let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(Error::transient(format!("cannot talk to {name}")));
    };

    let write = async move {
        // A program need not read its input.
        let _ = stdin.write_all(input).await;
        Ok(())
    };
    let read = async {
        let mut output = Vec::new();
        stdout.take(limits.output_bytes as u64 + 1).read_to_end(&mut output).await?;
        if output.len() > limits.output_bytes {
            let (limit, advice) = (limits.output_bytes >> 20, limits.output_advice);
            return Err(Error::input(format!("{name} printed more than the limit of {limit} MiB: {advice}")));
        }
        Ok(output)
    };
    let read_complaint = async {
        // The cause usually comes last, after any warnings.
        let mut text = Vec::with_capacity(MAX_STDERR_LENGTH);
        let mut is_cut = false;
        while stderr.read_buf(&mut text).await? > 0 {
            is_cut |= text.drain(..text.len().saturating_sub(MAX_STDERR_LENGTH)).len() > 0;
        }
        if is_cut {
            // The rest of a secret that was cut in two would not be recognised, and so not masked.
            let first_break = |mark: u8| text.trim_ascii_end().iter().position(|byte| *byte == mark);
            let end = first_break(b'\n').or(first_break(b' ')).unwrap_or(0);
            text.drain(..end);
        }
        Ok(String::from_utf8_lossy(&text).trim().to_owned())
    };
    let finish = async {
        let ((), stdout, stderr) = tokio::try_join!(write, read, read_complaint)?;
        Ok::<_, Error>(Output { status: child.wait().await?, stdout, stderr })
    };

    let output = tokio::select! {
        output = finish => output?,
        () = tokio::time::sleep(limits.time) => {
            return Err(Error::transient(format!("{name} was stopped at the limit of {} s", limits.time.as_secs())));
        }
        error = watch(id) => return Err(error),
    };
    group.0 = None;
    match output.status.code() {
        Some(_) => Ok(output),
        None => Err(Error::transient(format!("{name} was killed ({})", output.status))),
    }
}

fn cannot_start(name: &str, command: &Command, error: &io::Error) -> Error {
    let program = command.as_std().get_program().display();
    match error.kind() {
        io::ErrorKind::NotFound => {
            Error::transient(format!("cannot start {name}: {program} is not installed, or not on PATH"))
        }
        io::ErrorKind::InvalidInput | io::ErrorKind::ArgumentListTooLong => {
            Error::input(format!("cannot start {name}: a parameter is too long or holds a NUL character"))
        }
        _ => Error::transient(format!("cannot start {name}: {error}")),
    }
}

//! Reads objects through one long-lived `git cat-file`, so that a read starts no process.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::PathBuf,
    process::{Child, ChildStdin, ChildStdout, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use swell_render::{Error, MAX_INPUT_BYTES, Result};
use tokio::runtime::Handle;

use super::command;

/// A quiet repository keeps no process.
const IDLE: Duration = Duration::from_secs(5);

/// Reads the objects of one clone.
pub struct Objects {
    git_dir: PathBuf,
    reader: Arc<Mutex<Option<Reader>>>,
    runtime: Handle,
}

/// Holds one Git object.
pub struct Object {
    pub id: String,
    pub content: Vec<u8>,
}

struct Reader {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    last_used: Instant,
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Objects {
    pub fn new(git_dir: PathBuf, runtime: Handle) -> Self {
        Self { git_dir, reader: Arc::default(), runtime }
    }

    /// Blocks. `name` is anything that `git rev-parse` takes.
    pub fn read(&self, name: &str) -> Result<Option<Object>> {
        let mut slot = self.reader.lock();
        let mut reader = slot.take().map_or_else(|| self.start(), Ok)?;
        // After a failure the reader is out of step, and is not put back.
        let object = reader.read(name)?;
        *slot = Some(reader);
        Ok(object)
    }

    pub fn close(&self) {
        self.reader.lock().take();
    }

    fn start(&self) -> Result<Reader> {
        let mut command = command::local(&self.git_dir);
        command.args(["-c", "core.deltaBaseCacheLimit=8m", "cat-file", "--batch"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (requests, replies) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::Error::other("git has no pipes"))?;

        let slot = Arc::downgrade(&self.reader);
        self.runtime.spawn(async move {
            loop {
                tokio::time::sleep(IDLE).await;
                let Some(slot) = slot.upgrade() else { return };
                let Some(mut slot) = slot.try_lock() else { continue };
                slot.take_if(|reader| reader.last_used.elapsed() >= IDLE);
                if slot.is_none() {
                    return;
                }
            }
        });
        Ok(Reader { child, requests, replies: BufReader::new(replies), last_used: Instant::now() })
    }
}

impl Reader {
    fn read(&mut self, name: &str) -> Result<Option<Object>> {
        self.last_used = Instant::now();
        self.requests.write_all(format!("{name}\n").as_bytes())?;
        let mut header = String::new();
        self.replies.read_line(&mut header)?;
        let (id, size) = match header.split_whitespace().collect::<Vec<_>>()[..] {
            [id, _, size] => (id.to_owned(), size.parse::<usize>().map_err(io::Error::other)?),
            [_, "missing" | "ambiguous"] => return Ok(None),
            _ => return Err(Error::transient("git cat-file ended")),
        };
        if size > MAX_INPUT_BYTES {
            return Err(Error::input(format!("a file is larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20)));
        }
        // A line end follows the content.
        let mut content = vec![0; size + 1];
        self.replies.read_exact(&mut content)?;
        content.pop();
        Ok(Some(Object { id, content }))
    }
}

use std::{net::TcpStream, process::Command};

use anyhow::Result;

use crate::{Daemon, Port, Scratch, Tool};

/// An S3 server that checks signatures: rclone, over a folder whose folders are its buckets.
pub struct BucketServer {
    _daemon: Daemon,
    port: Port,
    folder: Scratch,
}

impl BucketServer {
    pub const ACCESS_KEY: &str = "reader";
    pub const SECRET_KEY: &str = "open/sesame+7";

    pub fn start() -> Result<Self> {
        let (folder, port) = (Scratch::new("s3")?, Port::reserve()?);
        std::fs::create_dir(folder.join("buckets"))?;
        let mut command = Command::new(Tool::RCLONE.ensure()?);
        command.args(["serve", "s3", "--config=", "--dir-cache-time=0s"]).arg(folder.join("buckets"));
        command.arg(format!("--addr={}", port.address())).arg("--cache-dir").arg(folder.join("cache"));
        command.arg(format!("--auth-key={},{}", Self::ACCESS_KEY, Self::SECRET_KEY));
        let daemon = Daemon::new("rclone", folder.path(), command)?;
        daemon.start()?;
        daemon.wait_until(|| TcpStream::connect(port.address()).is_ok())?;
        Ok(Self { _daemon: daemon, port, folder })
    }

    /// `HOST:PORT`, for plain HTTP.
    pub fn endpoint(&self) -> String {
        self.port.address().to_string()
    }

    /// Adds or replaces an object, and makes its bucket.
    pub fn put(&self, bucket: &str, key: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let place = self.folder.join(format!("buckets/{bucket}/{key}"));
        std::fs::create_dir_all(place.parent().unwrap_or(&place))?;
        // So that the server never lists half of it.
        Ok(std::fs::rename(self.folder.write("upload", content)?, place)?)
    }
}

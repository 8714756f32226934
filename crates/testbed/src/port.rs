use anyhow::{Context, Result, bail};
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use tokio::net::TcpSocket;

/// Below the ports that Linux and macOS hand out for port 0 and for outgoing connections.
const PORTS: Range<u16> = 20_000..24_000;

/// A loopback port that stays ours while its server is starting or down.
///
/// The kernel gives it to nobody unasked, and a file lock keeps other test beds off it.
pub struct Port {
    number: u16,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let locks = swell_tools::cache_dir().join("ports");
        fs::create_dir_all(&locks).with_context(|| format!("cannot make {}", locks.display()))?;
        let first = rand::random_range(PORTS);
        for number in (first..PORTS.end).chain(PORTS.start..first) {
            let port = Self { number, _lock: File::create(locks.join(number.to_string()))? };
            if port._lock.try_lock().is_ok() && port.bind().is_ok() {
                return Ok(port);
            }
        }
        bail!("every port in {PORTS:?} is taken")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }

    pub(crate) fn is_listening(&self) -> bool {
        std::net::TcpStream::connect(self.address()).is_ok()
    }

    pub(crate) fn bind(&self) -> std::io::Result<TcpSocket> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(self.address())?;
        Ok(socket)
    }
}

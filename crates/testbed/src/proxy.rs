//! Another address for a server on loopback, whose link can be cut or delayed.

use crate::{Port, runtime::RUNTIME};
use anyhow::{Context, Result};
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::{net::TcpStream, sync::watch};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Forwards TCP connections to a server, and can cut or delay them.
pub struct Proxy {
    link: Arc<Link>,
    port: Port,
    _stop: DropGuard,
}

struct Link {
    is_cut: watch::Sender<bool>,
    /// What a client sends waits, if it is this many bytes at once.
    delays_from: watch::Sender<usize>,
    /// Has a receiver for each upload that was delayed and has had no answer.
    delayed: watch::Sender<()>,
}

impl Proxy {
    /// `target` is `IP:PORT`, with or without a scheme.
    pub fn start(target: &str) -> Result<Self> {
        let target: SocketAddr = target.rsplit('/').next().unwrap_or_default().parse().context("not IP:PORT")?;
        let (port, stop) = (Port::reserve()?, CancellationToken::new());
        let (is_cut, delays_from) = (watch::Sender::new(false), watch::Sender::new(usize::MAX));
        let link = Arc::new(Link { is_cut, delays_from, delayed: watch::Sender::new(()) });
        let _runtime = RUNTIME.enter();
        let (listener, shared, stopped) = (port.bind()?.listen(1024)?, link.clone(), stop.clone());
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(stopped.clone().run_until_cancelled_owned(forward(client, target, shared.clone())));
            }
        }));
        Ok(Self { link, port, _stop: stop.drop_guard() })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// From now on nothing passes, and neither end is told.
    pub fn cut(&self) {
        self.link.is_cut.send_replace(true);
    }

    /// New connections work again, and those that were cut are closed.
    pub fn mend(&self) {
        self.link.is_cut.send_replace(false);
    }

    /// Keeps back what a client sends in one piece of at least `bytes`, until [`deliver`](Self::deliver).
    pub fn delay_uploads(&self, bytes: usize) {
        self.link.delays_from.send_replace(bytes);
    }

    pub fn deliver(&self) {
        self.delay_uploads(usize::MAX);
    }

    /// How many uploads were kept back, on connections that the server has neither answered nor closed since.
    pub fn delayed(&self) -> usize {
        self.link.delayed.receiver_count()
    }
}

async fn forward(mut client: TcpStream, target: SocketAddr, link: Arc<Link>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut is_cut = link.is_cut.subscribe();
    tokio::select! {
        biased;
        _ = is_cut.wait_for(|is_cut| *is_cut) => {}
        ended = relay(&mut client, &mut server, &link) => return ended,
    }
    let _ = is_cut.wait_for(|is_cut| !is_cut).await;
    Ok(())
}

async fn relay(client: &mut TcpStream, server: &mut TcpStream, link: &Link) -> std::io::Result<()> {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let unanswered = parking_lot::Mutex::new(None);
    let upload = async {
        let (mut buffer, mut delays_from) = (vec![0; 16 << 10], link.delays_from.subscribe());
        while let length @ 1.. = from_client.read(&mut buffer).await? {
            if length >= *delays_from.borrow() {
                *unanswered.lock() = Some(link.delayed.subscribe());
                let _ = delays_from.wait_for(|least| length < *least).await;
            }
            to_server.write_all(&buffer[..length]).await?;
        }
        to_server.shutdown().await
    };
    let download = async {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let length = from_server.read(&mut buffer).await?;
            unanswered.lock().take();
            match length {
                0 => return to_client.shutdown().await,
                _ => to_client.write_all(&buffer[..length]).await?,
            }
        }
    };
    tokio::try_join!(upload, download).map(drop)
}

//! Another address for a server on loopback, whose link can be cut.

use crate::{Port, runtime::RUNTIME};
use anyhow::{Context, Result};
use std::net::SocketAddr;
use tokio::{net::TcpStream, sync::watch};
use tokio_util::sync::{CancellationToken, DropGuard};

pub struct Proxy {
    is_cut: watch::Sender<bool>,
    port: Port,
    _stop: DropGuard,
}

impl Proxy {
    /// `target` is `IP:PORT`, with or without a scheme.
    pub fn start(target: &str) -> Result<Self> {
        let target: SocketAddr = target.rsplit('/').next().unwrap_or_default().parse().context("not IP:PORT")?;
        let (port, stop, is_cut) = (Port::reserve()?, CancellationToken::new(), watch::Sender::new(false));
        let _runtime = RUNTIME.enter();
        let (listener, link, stopped) = (port.bind()?.listen(1024)?, is_cut.subscribe(), stop.clone());
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(stopped.clone().run_until_cancelled_owned(forward(client, target, link.clone())));
            }
        }));
        Ok(Self { is_cut, port, _stop: stop.drop_guard() })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// From now on nothing passes, and neither end is told.
    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    /// New connections work again, and those that were cut are closed.
    pub fn mend(&self) {
        self.is_cut.send_replace(false);
    }
}

async fn forward(mut client: TcpStream, target: SocketAddr, mut link: watch::Receiver<bool>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        biased;
        _ = link.wait_for(|is_cut| *is_cut) => {}
        ended = tokio::io::copy_bidirectional(&mut client, &mut server) => return ended.map(drop),
    }
    let _ = link.wait_for(|is_cut| !is_cut).await;
    Ok(())
}

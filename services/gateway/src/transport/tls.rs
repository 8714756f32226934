//! The gateway's TLS port. A renewed certificate is used from the next connection on.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::serve::Listener;
use swell_cluster::{Data, Hub, Watched, loaded};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs::default_provider,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
    server::TlsStream,
};

const SECRETS: [&str; 2] = ["argocd-server-tls", "argocd-secret"];
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);

pub struct TlsListener {
    listener: TcpListener,
    secrets: [Watched<Data>; 2],
    acceptor: TlsAcceptor,
    handshakes: JoinSet<io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl TlsListener {
    pub async fn new(listener: TcpListener, hub: &Hub) -> anyhow::Result<Self> {
        let mut secrets = SECRETS.map(|name| hub.secret(name));
        let acceptor = match configured(&mut secrets).await? {
            Some(acceptor) => acceptor,
            None => {
                tracing::warn!("no certificate in the Secret {}: using a self-signed one", SECRETS[0]);
                let own = rcgen::generate_simple_self_signed(["localhost".into(), "argocd-server".into()])?;
                acceptor(&own.cert.pem(), &own.signing_key.serialize_pem())?
            }
        };
        Ok(Self { listener, secrets, acceptor, handshakes: JoinSet::new() })
    }

    async fn renew(&mut self) {
        if self.secrets.iter().any(|secret| secret.has_changed().unwrap_or_default()) {
            match configured(&mut self.secrets).await {
                Ok(Some(acceptor)) => self.acceptor = acceptor,
                Ok(None) => {}
                Err(error) => tracing::warn!("keeping the old certificate: {error:#}"),
            }
        }
    }
}

async fn configured(secrets: &mut [Watched<Data>; 2]) -> anyhow::Result<Option<TlsAcceptor>> {
    let [own, shared] = secrets;
    for (name, data) in SECRETS.into_iter().zip([loaded(own).await, loaded(shared).await]) {
        if let (Some(chain), Some(key)) = (data.get("tls.crt"), data.get("tls.key")) {
            // The parser's message may quote a line of the key.
            return acceptor(chain, key)
                .ok()
                .map(Some)
                .with_context(|| format!("tls.crt and tls.key of the Secret {name} are not a matching PEM pair"));
        }
    }
    Ok(None)
}

fn acceptor(chain: &str, key: &str) -> anyhow::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.listener) => {
                    self.renew().await;
                    let handshake = tokio::time::timeout(HANDSHAKE_PATIENCE, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move { Ok((handshake.await??, peer)) });
                }
                Some(finished) = self.handshakes.join_next() => if let Ok(Ok(connection)) = finished {
                    return connection;
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.listener.local_addr()
    }
}

//! The gateway's TLS port. A renewed certificate, or a changed setting, is used from the next connection on.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::serve::Listener;
use swell_cluster::{Data, Hub, Watched, loaded};
use swell_policy::settings::{Settings, Work};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig, SupportedCipherSuite,
        crypto::aws_lc_rs::default_provider,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        sign::{CertifiedKey, SingleCertAndKey},
        version::{TLS12, TLS13},
    },
    server::TlsStream,
};
use tokio_util::either::Either;

const SECRETS: [&str; 2] = ["argocd-server-tls", "argocd-secret"];
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte that a client of TLS sends. No request in plain HTTP starts with it.
const HANDSHAKE_RECORD: u8 = 0x16;

type Connection = Either<TlsStream<TcpStream>, TcpStream>;

/// This listener shakes hands with several clients at once, so that a slow one holds up no other.
pub struct TlsListener {
    listener: TcpListener,
    secrets: [Watched<Data>; 2],
    settings: Watched<Settings>,
    certificate: Arc<CertifiedKey>,
    /// `None` while the settings allow nothing that Swell speaks.
    acceptor: Option<TlsAcceptor>,
    takes_plain: bool,
    handshakes: JoinSet<io::Result<(Connection, SocketAddr)>>,
}

impl TlsListener {
    pub async fn new(listener: TcpListener, hub: &Hub) -> anyhow::Result<Self> {
        let mut secrets = SECRETS.map(|name| hub.secret(name));
        let certificate = match configured(&mut secrets).await? {
            Some(certificate) => certificate,
            None => {
                tracing::warn!("no certificate in the Secret {}: using a self-signed one", SECRETS[0]);
                let own = rcgen::generate_simple_self_signed(["localhost".into(), "argocd-server".into()])?;
                certified(&own.cert.pem(), &own.signing_key.serialize_pem())?
            }
        };
        let mut settings = hub.settings();
        let acceptor = acceptor(&certificate, &*loaded(&mut settings).await);
        Ok(Self { listener, secrets, settings, certificate, acceptor, takes_plain: false, handshakes: JoinSet::new() })
    }

    /// Takes plain HTTP on the same port too, as Argo CD's server does.
    pub fn or_plain(self) -> Self {
        Self { takes_plain: true, ..self }
    }

    async fn renew(&mut self) {
        let is_renewed = self.secrets.iter().any(|secret| secret.has_changed().unwrap_or_default());
        if is_renewed {
            match configured(&mut self.secrets).await {
                Ok(Some(certificate)) => self.certificate = certificate,
                Ok(None) => {}
                Err(error) => tracing::warn!("keeping the old certificate: {error:#}"),
            }
        }
        if is_renewed || self.settings.has_changed().unwrap_or_default() {
            self.acceptor = acceptor(&self.certificate, &*loaded(&mut self.settings).await);
        }
    }
}

async fn configured(secrets: &mut [Watched<Data>; 2]) -> anyhow::Result<Option<Arc<CertifiedKey>>> {
    let [own, shared] = secrets;
    for (name, data) in SECRETS.into_iter().zip([loaded(own).await, loaded(shared).await]) {
        if let (Some(chain), Some(key)) = (data.get("tls.crt"), data.get("tls.key")) {
            // The parser's message may quote a line of the key.
            return certified(chain, key)
                .ok()
                .map(Some)
                .with_context(|| format!("tls.crt and tls.key of the Secret {name} are not a matching PEM pair"));
        }
    }
    Ok(None)
}

fn certified(chain: &str, key: &str) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
    Ok(CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?, &default_provider())?.into())
}

/// As in Go, `server.tls.ciphers` has no say in TLS 1.3.
fn is_allowed(suite: &SupportedCipherSuite, settings: &Settings) -> bool {
    let parameter = |key: &str| settings.parameter(&format!("server.tls.{key}"));
    if matches!(suite, SupportedCipherSuite::Tls13(_)) {
        return parameter("maxversion") != "1.2";
    }
    let is_listed = parameter("ciphers").split(':').any(|name| suite.suite().as_str() == Some(name.trim()));
    parameter("minversion") != "1.3" && (is_listed || parameter("ciphers").is_empty())
}

fn acceptor(certificate: &Arc<CertifiedKey>, settings: &Settings) -> Option<TlsAcceptor> {
    let mut provider = default_provider();
    provider.cipher_suites.retain(|suite| is_allowed(suite, settings) && settings.stop(Work::Tls).is_none());
    let mut versions = vec![&TLS13, &TLS12];
    versions.retain(|version| provider.cipher_suites.iter().any(|suite| suite.version() == *version));
    let Ok(builder) = ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(&versions) else {
        tracing::error!("the TLS port is closed: the server.tls settings allow nothing that Swell speaks");
        return None;
    };
    let resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::clone(certificate)));
    let mut config = builder.with_no_client_auth().with_cert_resolver(resolver);
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Some(Arc::new(config).into())
}

async fn open(stream: TcpStream, acceptor: Option<TlsAcceptor>, takes_plain: bool) -> io::Result<Connection> {
    if takes_plain {
        let mut first = [0];
        // A proxy may connect long before it has a request.
        let _ = tokio::time::timeout(HANDSHAKE_TIMEOUT, stream.peek(&mut first)).await;
        if first != [HANDSHAKE_RECORD] {
            return Ok(Either::Right(stream));
        }
    }
    let acceptor = acceptor.ok_or(io::ErrorKind::ConnectionRefused)?;
    Ok(Either::Left(tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??))
}

impl Listener for TlsListener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.listener) => {
                    self.renew().await;
                    let opening = open(stream, self.acceptor.clone(), self.takes_plain);
                    self.handshakes.spawn(async move { Ok((opening.await?, peer)) });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_narrow_versions_and_suites() {
        const SUITE: &str = "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384";
        let own = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let certificate = certified(&own.cert.pem(), &own.signing_key.serialize_pem()).unwrap();
        let offered = |entries: &[(&str, &str)]| {
            let parameters = entries.iter().map(|(key, value)| (format!("server.tls.{key}"), value.to_string()));
            let acceptor =
                acceptor(&certificate, &Settings::new(&Data::new(), &parameters.collect(), Default::default()))?;
            let suites = &acceptor.config().crypto_provider().cipher_suites;
            Some(suites.iter().filter_map(|suite| suite.suite().as_str()).collect::<Vec<_>>())
        };
        assert!(offered(&[]).unwrap().contains(&SUITE));
        assert!(offered(&[("minversion", "1.3")]).unwrap().iter().all(|name| name.starts_with("TLS13")));
        assert_eq!(offered(&[("maxversion", "1.2"), ("ciphers", SUITE)]), Some(vec![SUITE]));
        assert_eq!(offered(&[("maxversion", "1.1")]), None);
    }
}

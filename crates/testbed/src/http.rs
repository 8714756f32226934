//! HTTP servers inside this process that can go down and come back, and a plain client.

use crate::runtime::RUNTIME;
use crate::{Authority, Port, TIMEOUT, block_on, wait_for};
use anyhow::Result;
use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::rustls::{RootCertStore, ServerConfig, server::WebPkiClientVerifier};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::sync::{CancellationToken, DropGuard};

/// Says whether a server speaks TLS, and whether it asks for a client certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tls {
    #[default]
    Off,
    /// HTTPS, with a certificate from the server's own authority.
    On,
    /// The same, and clients must show a certificate from that authority.
    Mutual,
}

/// Sets the TLS and the login of a test server.
#[derive(Clone, Debug, Default)]
pub struct ServerOptions {
    pub tls: Tls,
    /// The user name and password that every request must bring.
    pub login: Option<(String, String)>,
}

/// Serves a router on a loopback port, and can go down and come back.
pub struct HttpServer {
    port: Port,
    router: Router,
    authority: Authority,
    acceptor: Option<TlsAcceptor>,
    serving: Mutex<Option<(DropGuard, JoinHandle<io::Result<()>>)>>,
}

impl HttpServer {
    pub fn start(router: Router, tls: Tls) -> Result<Self> {
        let authority = Authority::new()?;
        let acceptor = (tls != Tls::Off).then(|| acceptor(&authority, tls)).transpose()?;
        let server = Self { port: Port::reserve()?, router, authority, acceptor, serving: None.into() };
        server.up()?;
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Scheme, host and port, without a closing slash.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.acceptor.is_some() { "https" } else { "http" }, self.address())
    }

    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// Listens again, on the same port.
    pub fn up(&self) -> Result<()> {
        let mut serving = self.serving.lock();
        if serving.is_some() {
            return Ok(());
        }
        let _inside = RUNTIME.enter();
        let listener = wait_for("the port", || Ok(self.port.bind().and_then(|socket| socket.listen(1024)).ok()))?;
        let stop = CancellationToken::new();
        let (router, stopped) = (self.router.clone(), stop.clone().cancelled_owned());
        let task = match self.acceptor.clone() {
            None => RUNTIME.spawn(axum::serve(listener, router).with_graceful_shutdown(stopped).into_future()),
            Some(acceptor) => {
                let listener = TlsListener { listener, acceptor, handshakes: JoinSet::new() };
                RUNTIME.spawn(axum::serve(listener, router).with_graceful_shutdown(stopped).into_future())
            }
        };
        *serving = Some((stop.drop_guard(), task));
        Ok(())
    }

    /// Closes the port and the idle connections, so that clients are refused.
    pub fn down(&self) {
        if let Some((stop, task)) = self.serving.lock().take() {
            drop(stop);
            // A request that a test is holding up must not hold this up for ever.
            block_on(async { tokio::time::timeout(Duration::from_secs(5), task).await.is_ok() });
        }
    }
}

fn acceptor(authority: &Authority, tls: Tls) -> Result<TlsAcceptor> {
    let identity = authority.server()?;
    let provider = Arc::new(default_provider());
    let config = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let config = if tls == Tls::Mutual {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.pem().as_bytes())?)?;
        config.with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?)
    } else {
        config.with_no_client_auth()
    };
    let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes())?];
    let config = config.with_single_cert(chain, PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?)?;
    Ok(Arc::new(config).into())
}

struct TlsListener {
    listener: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<io::Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.listener) => {
                    let handshake = self.acceptor.accept(stream);
                    self.handshakes.spawn(async move { Ok((handshake.await?, peer)) });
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

/// The challenge to answer with, unless no login is needed or the request has the right one.
pub(crate) fn challenge(headers: &HeaderMap, login: Option<&(String, String)>) -> Option<Response> {
    let (user, password) = login?;
    let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    let refused = headers.get(header::AUTHORIZATION).is_none_or(|given| *given != expected);
    refused
        .then(|| (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, r#"Basic realm="testbed""#)]).into_response())
}

/// Holds the response to [`get`] or [`post`].
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub location: Option<String>,
    pub body: String,
}

/// For plain HTTP only; trusting no authority spares loading the system's.
static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build();
    client.expect("a client without certificates can always be built")
});

pub fn get(url: &str) -> Result<Reply> {
    Ok(send(CLIENT.get(url))?)
}

pub fn post(url: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Result<Reply> {
    let request = headers.iter().fold(CLIENT.post(url), |request, (name, value)| request.header(*name, *value));
    Ok(send(request.body(body.into()))?)
}

pub(crate) fn send(request: reqwest::RequestBuilder) -> reqwest::Result<Reply> {
    block_on(async {
        let response = request.timeout(TIMEOUT).send().await?;
        let location = response.headers().get(header::LOCATION).and_then(|value| Some(value.to_str().ok()?.into()));
        Ok(Reply { status: response.status().as_u16(), location, body: response.text().await? })
    })
}

//! gRPC between services, over TLS. The certificate, and the token that every call carries, are derived from the
//! shared secret.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context as _;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use futures::StreamExt;
use hyper_util::rt::TokioIo;
use swell_bus::Bus;
use swell_credentials::Authority;
use swell_proto::{
    PingRequest, PingResponse,
    probe_server::{Probe, ProbeServer},
};
use swell_telemetry::TraceParent;
use tokio::net::{TcpListener, TcpStream};
use tonic::{
    Code, Request, Response, Status,
    metadata::{Ascii, MetadataValue},
    service::{Interceptor, InterceptorLayer, Routes, interceptor::InterceptedService},
    transport::{self, Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig, server::TcpIncoming},
};

use crate::Context;

/// For `max_decoding_message_size`: a plan holds all manifests of an Application.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;

const KEEP_ALIVE: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LOCATE_TIMEOUT: Duration = Duration::from_secs(2);

/// The authority signs nothing else, so one name serves every address. It is never looked up.
const SERVER_NAME: &str = "rpc.swell.internal";
/// Core NATS, since an old answer means nothing.
const LOCATE_REPO_WATCHER: &str = "swell.v1._hub.locate.repo-watcher";

/// Streams that are not being read must not use up the window that all streams share.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// Generated clients are made from a channel.
pub type Channel = InterceptedService<transport::Channel, Caller>;

/// This interceptor adds the token and the current trace to every call.
#[derive(Clone)]
pub struct Caller(MetadataValue<Ascii>);

impl Interceptor for Caller {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        let trace = TraceParent::current();
        if !trace.is_empty()
            && let Ok(trace) = trace.as_str().parse()
        {
            request.metadata_mut().insert(TraceParent::HEADER, trace);
        }
        Ok(request)
    }
}

/// A channel to `HOST:PORT` that connects on first use, and again after a failure.
pub fn channel(bus: &Bus, address: impl std::fmt::Display) -> anyhow::Result<Channel> {
    Ok(InterceptedService::new(endpoint(bus, address)?.connect_lazy(), Caller(token(bus).parse()?)))
}

/// A channel to whichever repo-watcher leads when it connects, or to `otherwise` if none says so.
pub fn channel_to_repo_watcher(bus: &Bus, otherwise: SocketAddr) -> anyhow::Result<Channel> {
    let asker = bus.clone();
    let connect = tower::service_fn(move |_| {
        let bus = asker.clone();
        async move {
            let address = locate_repo_watcher(&bus).await.unwrap_or_else(|| otherwise.to_string());
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            std::io::Result::Ok(TokioIo::new(stream))
        }
    });
    let channel = endpoint(bus, SERVER_NAME)?.connect_with_connector_lazy(connect);
    Ok(InterceptedService::new(channel, Caller(token(bus).parse()?)))
}

async fn locate_repo_watcher(bus: &Bus) -> Option<String> {
    let request = bus.is_connected().then(|| bus.client().request(LOCATE_REPO_WATCHER, Default::default()))?;
    let answer = tokio::time::timeout(LOCATE_TIMEOUT, request).await.ok()?.ok()?;
    String::from_utf8(answer.payload.into()).ok()
}

/// Tells whoever asks that the repo-watcher is at this address.
pub async fn announce_repo_watcher(bus: &Bus, address: &str) -> anyhow::Result<()> {
    let mut questions = bus.client().subscribe(LOCATE_REPO_WATCHER).await.context("cannot listen for questions")?;
    while let Some(question) = questions.next().await {
        if let Some(inbox) = question.reply {
            let _ = bus.client().publish(inbox, address.to_owned().into()).await;
        }
    }
    Ok(())
}

fn endpoint(bus: &Bus, address: impl std::fmt::Display) -> anyhow::Result<Endpoint> {
    let authority = Certificate::from_pem(authority(bus).pem()?);
    let tls = ClientTlsConfig::new().ca_certificate(authority).domain_name(SERVER_NAME).timeout(CONNECT_TIMEOUT);
    Ok(Endpoint::from_shared(format!("https://{address}"))
        .with_context(|| format!("{address} is not HOST:PORT"))?
        .tls_config(tls)?
        .connect_timeout(CONNECT_TIMEOUT)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .http2_keep_alive_interval(KEEP_ALIVE))
}

/// Serves authenticated callers until shutdown. Open streams are cut: callers resume elsewhere.
pub async fn serve(listener: TcpListener, routes: Routes, context: &Context) -> anyhow::Result<()> {
    let expected = token(&context.bus);
    let authenticate = move |request: Request<()>| {
        let offered = request.metadata().get("authorization").map(MetadataValue::as_bytes).unwrap_or_default();
        match verify_slices_are_equal(offered, expected.as_bytes()) {
            Ok(()) => Ok(request),
            Err(_) => Err(Status::unauthenticated("the services do not share one SWELL_SECRET")),
        }
    };
    let own = authority(&context.bus).server(&[SERVER_NAME.into()])?;
    let server = Server::builder()
        .tls_config(ServerTlsConfig::new().identity(Identity::from_pem(own.certificate, own.key)).timeout(KEEP_ALIVE))?
        .max_concurrent_streams(u32::MAX >> 1)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .http2_max_pending_accept_reset_streams(Some(100_000))
        .http2_keepalive_interval(Some(KEEP_ALIVE))
        .layer(InterceptorLayer::new(authenticate))
        .add_routes(routes.add_service(ProbeServer::new(Alive)))
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)));
    context.shutdown.run_until_cancelled(server).await.transpose()?;
    Ok(())
}

/// Translates an API server's HTTP status for a user of Swell. `None` stands for no answer.
pub fn code_of_http(status: Option<u16>) -> Code {
    match status {
        Some(400 | 413 | 415 | 422) => Code::InvalidArgument,
        // The API server has refused Swell or the project, and the user's own login is good.
        Some(401 | 403) => Code::FailedPrecondition,
        Some(404) => Code::NotFound,
        Some(409) => Code::Aborted,
        _ => Code::Unavailable,
    }
}

struct Alive;

#[tonic::async_trait]
impl Probe for Alive {
    async fn ping(&self, _: Request<PingRequest>) -> Result<Response<PingResponse>, Status> {
        Ok(Response::new(PingResponse {}))
    }
}

/// The caller's trace.
pub fn trace_of<T>(request: &Request<T>) -> TraceParent {
    let header = request.metadata().get(TraceParent::HEADER).and_then(|value| value.to_str().ok());
    TraceParent::new(header.unwrap_or_default())
}

fn authority(bus: &Bus) -> Authority {
    Authority::new(bus.key("rpc").derive("tls"))
}

fn token(bus: &Bus) -> String {
    format!("Bearer {}", bus.key("rpc").digest(b"token"))
}

//! gRPC between services: every call carries a token derived from the shared secret, and its trace.

use std::time::Duration;

use anyhow::Context as _;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use swell_proto::{
    PingRequest, PingResponse,
    probe_server::{Probe, ProbeServer},
};
use swell_telemetry::TraceParent;
use tokio::net::TcpListener;
use tonic::{
    Request, Response, Status,
    metadata::{Ascii, MetadataValue},
    service::{Interceptor, InterceptorLayer, Routes, interceptor::InterceptedService},
    transport::{self, Endpoint, Server, server::TcpIncoming},
};

use crate::{Bus, Context};

/// For `max_decoding_message_size`: a plan holds all manifests of an Application.
pub const LARGEST_MESSAGE: usize = 1 << 30;

const KEEP_ALIVE: Duration = Duration::from_secs(20);

/// Streams that are not being read must not use up the window that all streams share.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// What generated clients are made from.
pub type Channel = InterceptedService<transport::Channel, Caller>;

#[derive(Clone)]
pub struct Caller(MetadataValue<Ascii>);

impl Interceptor for Caller {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        let trace = TraceParent::current();
        if let Some(trace) = trace.as_str().parse().ok().filter(|_| !trace.is_empty()) {
            request.metadata_mut().insert(TraceParent::HEADER, trace);
        }
        Ok(request)
    }
}

/// A channel to `HOST:PORT` that connects on first use, and again after a failure.
pub fn channel(bus: &Bus, address: impl std::fmt::Display) -> anyhow::Result<Channel> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .with_context(|| format!("{address} is not HOST:PORT"))?
        .connect_timeout(Duration::from_secs(5))
        .initial_connection_window_size(CONNECTION_WINDOW)
        .http2_keep_alive_interval(KEEP_ALIVE);
    Ok(InterceptedService::new(endpoint.connect_lazy(), Caller(token(bus).parse()?)))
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
    let server = Server::builder()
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

fn token(bus: &Bus) -> String {
    format!("Bearer {}", bus.key("rpc").digest(b"token"))
}

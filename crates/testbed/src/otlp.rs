//! Receives traces as an OpenTelemetry collector does, over gRPC.

use crate::{HttpServer, Tls};
use anyhow::Result;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value::Value};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use tonic::{Request, Response, Status};

/// Describes one span that an [`OtlpReceiver`] has received.
#[derive(Clone, Debug)]
pub struct Span {
    /// The `service.name` of the process that sent it.
    pub service: String,
    pub name: String,
    /// Ids are in hex, as in logs. A root's parent is empty.
    pub trace_id: String,
    pub span_id: String,
    pub parent_id: String,
    pub attributes: BTreeMap<String, String>,
    /// The whole span as text, events and status included, to search for what must not be in it.
    pub text: String,
}

/// Collects the spans that are exported to it.
pub struct OtlpReceiver {
    pub http: HttpServer,
    spans: Collector,
}

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<Span>>>);

impl OtlpReceiver {
    pub fn start() -> Result<Self> {
        let spans = Collector::default();
        let router = tonic::service::Routes::new(TraceServiceServer::new(spans.clone())).into_axum_router();
        Ok(Self { http: HttpServer::start(router, Tls::Off)?, spans })
    }

    pub fn spans(&self) -> Vec<Span> {
        self.spans.0.lock().clone()
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        for batch in request.into_inner().resource_spans {
            let resource = attributes(&batch.resource.unwrap_or_default().attributes);
            let spans = batch.scope_spans.iter().flat_map(|scope| &scope.spans);
            self.0.lock().extend(spans.map(|span| Span {
                service: resource.get("service.name").cloned().unwrap_or_default(),
                name: span.name.clone(),
                trace_id: hex::encode(&span.trace_id),
                span_id: hex::encode(&span.span_id),
                parent_id: hex::encode(&span.parent_span_id),
                attributes: attributes(&span.attributes),
                text: format!("{span:?}"),
            }));
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

fn attributes(pairs: &[KeyValue]) -> BTreeMap<String, String> {
    let text = |pair: &KeyValue| match pair.value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => text.clone(),
        Some(Value::IntValue(number)) => number.to_string(),
        Some(Value::BoolValue(flag)) => flag.to_string(),
        other => format!("{other:?}"),
    };
    pairs.iter().map(|pair| (pair.key.clone(), text(pair))).collect()
}

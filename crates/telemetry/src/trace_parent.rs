//! Carries a trace from one service to the next.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// A W3C `traceparent` value. Empty when there is no trace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TraceParent(String);

impl TraceParent {
    pub const HEADER: &str = "traceparent";

    pub fn new(header: impl Into<String>) -> Self {
        Self(header.into())
    }

    pub fn current() -> Self {
        Self::of(&Span::current())
    }

    pub fn of(span: &Span) -> Self {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
        Self(headers.remove(Self::HEADER).unwrap_or_default())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn trace_id(&self) -> &str {
        self.0.split('-').nth(1).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes a span that has not been entered yet a child of this parent.
    pub fn adopt(&self, span: Span) -> Span {
        if !self.is_empty() {
            let headers = HashMap::from([(Self::HEADER.to_owned(), self.0.clone())]);
            // Fails only for a span that is filtered out, which needs no parent.
            let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
        }
        span
    }
}

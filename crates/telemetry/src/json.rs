//! One flat JSON object per log line, with the fields of the enclosing spans and the trace id.

use std::{fmt, io::Write};

use opentelemetry::trace::TraceContextExt;
use serde_json::{Map, Value};
use tracing::{Event, Subscriber, field, span};
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

use crate::masking::MaskedStderr;

/// Formats each log event as one line of JSON.
pub struct JsonLines;

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }
}

impl field::Visit for Fields {
    fn record_debug(&mut self, field: &field::Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &field::Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &field::Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &field::Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &field::Field, value: bool) {
        self.set(field.name(), value);
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for JsonLines {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut line = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(fields) = span.extensions().get::<Fields>() {
                line.0.extend(fields.0.clone());
            }
        }
        event.record(&mut line);
        line.set("time", format!("{:.3}", jiff::Timestamp::now()));
        line.set("level", event.metadata().level().as_str());
        line.set("target", event.metadata().target());

        let current = opentelemetry::Context::current();
        let span = current.span();
        if span.span_context().is_valid() {
            line.set("trace_id", span.span_context().trace_id().to_string());
            line.set("span_id", span.span_context().span_id().to_string());
        }
        let _ = MaskedStderr.write_all(format!("{}\n", Value::Object(line.0)).as_bytes());
    }
}

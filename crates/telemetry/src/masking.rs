//! The two ways out of the process, for log lines and for spans. Both mask what passes.

use std::{borrow::Cow, io, time::Duration};

use opentelemetry::{KeyValue, Value, trace::Status};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SpanData, SpanExporter},
};

/// Takes a whole line with each write, and passes it on in one, so that lines from several threads never mix.
pub struct MaskedStderr;

impl io::Write for MaskedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(swell_mask::text(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// An exporter that masks each span before the inner one sends it.
#[derive(Debug)]
pub struct MaskedSpans<E>(pub E);

impl<E: SpanExporter> SpanExporter for MaskedSpans<E> {
    fn export(&self, mut batch: Vec<SpanData>) -> impl Future<Output = OTelSdkResult> + Send {
        batch.iter_mut().for_each(mask_span);
        self.0.export(batch)
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

fn mask_span(span: &mut SpanData) {
    mask_text(&mut span.name);
    mask_attributes(&mut span.attributes);
    for event in &mut span.events.events {
        mask_text(&mut event.name);
        mask_attributes(&mut event.attributes);
    }
    if let Status::Error { description } = &mut span.status {
        mask_text(description);
    }
}

fn mask_text(text: &mut Cow<'static, str>) {
    if let Cow::Owned(masked) = swell_mask::text(text) {
        *text = masked.into();
    }
}

/// A list, such as an error's causes, becomes text if it holds a secret.
fn mask_attributes(attributes: &mut [KeyValue]) {
    for attribute in attributes.iter_mut().filter(|it| matches!(it.value, Value::String(_) | Value::Array(_))) {
        let mut text = Cow::Owned(attribute.value.to_string());
        mask_text(&mut text);
        if text != attribute.value.as_str() {
            attribute.value = text.into();
        }
    }
}

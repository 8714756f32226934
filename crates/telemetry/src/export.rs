//! Where spans go, by OpenTelemetry's standard variables. The SDK reads those for sampling, batching and headers.

use std::env;

use anyhow::{Context, Result, bail};
use opentelemetry_otlp::{
    SpanExporter, WithTonicConfig,
    tonic_types::transport::{Certificate, ClientTlsConfig},
};

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The variable for traces goes before the one for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// `None` if there is no collector, or exporting is turned off.
pub fn exporter() -> Result<Option<SpanExporter>> {
    let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if is_disabled {
        return Ok(None);
    }
    let Some(endpoint) = setting("ENDPOINT") else { return Ok(None) };
    match variable("OTEL_TRACES_EXPORTER").as_deref() {
        None | Some("otlp") => {}
        Some("none") => return Ok(None),
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}: use otlp or none"),
    }
    let builder = SpanExporter::builder();
    let exporter = match setting("PROTOCOL").as_deref() {
        None | Some("grpc") if endpoint.starts_with("https:") => builder.with_tonic().with_tls_config(tls()?).build(),
        None | Some("grpc") => builder.with_tonic().build(),
        Some("http/protobuf") => builder.with_http().build(),
        Some(other) => bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}: use grpc or http/protobuf"),
    };
    exporter.map(Some).context("cannot export traces: check OTEL_EXPORTER_OTLP_ENDPOINT")
}

fn tls() -> Result<ClientTlsConfig> {
    let Some(file) = setting("CERTIFICATE") else { return Ok(ClientTlsConfig::new().with_native_roots()) };
    let pem =
        std::fs::read(&file).with_context(|| format!("cannot read {file}: check OTEL_EXPORTER_OTLP_CERTIFICATE"))?;
    Ok(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)))
}

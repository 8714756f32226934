//! Logs, traces and metrics.
//!
//! Spans always have ids, so that logs can be joined by trace even with no collector. They are
//! exported when one of the standard `OTEL_EXPORTER_OTLP_*ENDPOINT` variables is set.

mod export;
mod json;
mod masking;
pub mod metrics;
mod trace_parent;

use std::{env, io, io::IsTerminal, time::Duration};

use anyhow::Context;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
pub use trace_parent::TraceParent;
use tracing::Level;
use tracing_subscriber::{EnvFilter, Layer, filter::Targets, fmt, prelude::*};

/// The longest that a collector which does not answer can delay an exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Says how log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

/// Holds the flags for logs.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "telemetry")]
pub struct TelemetryOptions {
    /// Format of the log on standard error [default: text on a terminal, else json]
    #[arg(long, env = "SWELL_LOG_FORMAT")]
    pub log_format: Option<LogFormat>,

    /// What to log: a level, or tracing directives such as "warn,swell_planner=debug"
    #[arg(long, env = "SWELL_LOG_LEVEL", default_value = "warn,swell=info,kube_client=off")]
    pub log_level: String,
}

/// Keeps the exporter alive. Call [`Telemetry::flush`] before the process ends.
pub struct Telemetry {
    provider: SdkTracerProvider,
}

impl Telemetry {
    pub async fn flush(self) {
        // Shutting down blocks until the exporter, which runs on this runtime, has answered.
        let _ = tokio::task::spawn_blocking(move || self.provider.shutdown_with_timeout(FLUSH_TIMEOUT)).await;
    }
}

/// Installs the process's subscriber. Must be called inside a Tokio runtime.
pub fn init(options: &TelemetryOptions, service_name: &str) -> anyhow::Result<Telemetry> {
    metrics::started();
    let mut resource = Resource::builder();
    if env::var_os("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name(service_name.to_owned());
    }
    let mut provider = SdkTracerProvider::builder().with_resource(resource.build());
    if let Some(exporter) = export::exporter()? {
        provider = provider.with_batch_exporter(masking::MaskedSpans(exporter));
    }
    let provider = provider.build();

    let traces = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("swell"))
        .with_location(false)
        .with_threads(false)
        .with_filter(Targets::new().with_target("swell", Level::INFO));

    let filter = EnvFilter::try_new(&options.log_level)
        .with_context(|| format!("--log-level {:?} is not a level or a filter", options.log_level))?;
    let terminal = io::stderr().is_terminal();
    let default_format = if terminal { LogFormat::Text } else { LogFormat::Json };
    let logs = match options.log_format.unwrap_or(default_format) {
        LogFormat::Json => json::JsonLines.boxed(),
        LogFormat::Text => fmt::layer().with_ansi(terminal).with_writer(|| masking::MaskedStderr).boxed(),
    };

    tracing_subscriber::registry().with(traces).with(logs.with_filter(filter)).try_init()?;
    Ok(Telemetry { provider })
}

//! Logs, traces, metrics and health endpoints.

mod health;
mod server;
mod token;
mod traces;

use std::io::IsTerminal;

use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::{FilterExt, Targets},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

pub use self::{
    health::Check,
    server::{Source, listen},
    token::TokenFile,
    traces::{Traces, step},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Json,
    Text,
}

/// Logs to standard error, at `default_level` unless `RUST_LOG` says otherwise.
pub fn init(format: LogFormat, default_level: &str) {
    install(format, default_level, &Traces::OFF);
}

/// The same, and exports spans if the `OTEL_*` settings ask for it. A bad setting is logged, and stops only the export.
pub fn init_with_traces(format: LogFormat, default_level: &str, service: &str) -> Traces {
    let traces = Traces::from_env(service);
    install(format, default_level, traces.as_ref().unwrap_or(&Traces::OFF));
    traces.unwrap_or_else(|error| {
        tracing::error!("no traces are exported: {error:#}");
        Traces::OFF
    })
}

fn install(format: LogFormat, default_level: &str, traces: &Traces) {
    let wanted = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new(format!("{default_level},async_nats=warn")));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match format {
        LogFormat::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
        LogFormat::Text => lines.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    // One filter, since nested ones would be asked about every debug line of every library, each time it is reached.
    let lines = lines.with_filter(wanted.and(without_secrets().with_target(traces::STEP_TARGET, LevelFilter::OFF)));
    // It fails only if there is a subscriber already.
    let _ = tracing_subscriber::registry().with(traces.layer()).with(lines).try_init();
}

/// These clients quote bodies and credentials: kube on a decoding error, the others when asked for detail.
/// No value of `RUST_LOG` lets those lines through.
fn without_secrets() -> Targets {
    Targets::new().with_default(Level::TRACE).with_target("kube_client", LevelFilter::OFF).with_targets(
        ["async_nats", "hyper", "hyper_util", "opentelemetry", "reqwest", "tower", "rustls"]
            .map(|name| (name, Level::INFO)),
    )
}

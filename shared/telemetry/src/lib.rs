//! Logs, traces, metrics and health endpoints.

use std::io::IsTerminal;

use tracing_subscriber::{EnvFilter, Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Json,
    Text,
}

/// Logs to standard error, at `default_level` unless `RUST_LOG` says otherwise.
pub fn init(format: LogFormat, default_level: &str) {
    let wanted = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new(format!("{default_level},async_nats=warn")));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match format {
        LogFormat::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
        LogFormat::Text => lines.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    // It fails only if there is a subscriber already.
    let _ = tracing_subscriber::registry().with(lines.with_filter(wanted).with_filter(without_secrets())).try_init();
}

/// These clients quote bodies and credentials: kube on a decoding error, the others when asked for detail.
/// No value of `RUST_LOG` lets those lines through.
fn without_secrets() -> Targets {
    use tracing::{Level, level_filters::LevelFilter};
    Targets::new().with_default(Level::TRACE).with_target("kube_client", LevelFilter::OFF).with_targets(
        ["async_nats", "hyper", "hyper_util", "reqwest", "tower", "rustls"].map(|name| (name, Level::INFO)),
    )
}

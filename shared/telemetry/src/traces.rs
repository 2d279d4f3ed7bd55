//! Spans, exported over OTLP by the standard `OTEL_*` settings.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, bail, ensure};
use axum::http::Uri;
use opentelemetry::{
    Context, Key, KeyValue,
    propagation::TextMapPropagator,
    trace::{TraceContextExt, TracerProvider},
};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing::{Level, Metadata, Span, field::Empty, subscriber::Interest};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, Registry, filter::DynFilterFn};

/// The target of the spans that [`step`] makes.
pub(crate) const STEP_TARGET: &str = module_path!();
/// Besides the steps, only these crates' spans and lines are exported. Others may quote what they send.
const CLOUD_TARGET: &str = "loadline_cloud";
const RUNNER_TARGET: &str = "loadline_journal::runner";
const TRACEPARENT: &str = "traceparent";
/// How long a collector that is down may delay a shutdown.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// The exporter, if one is configured.
pub struct Traces(Option<SdkTracerProvider>);

impl Traces {
    pub(crate) const OFF: Self = Self(None);

    pub(crate) fn from_env(service: &str) -> Result<Self> {
        let Some(protocol) = export_protocol(|name| std::env::var(name).ok())? else { return Ok(Self::OFF) };
        let exporter = SpanExporter::builder().with_http().with_protocol(protocol).build()?;
        Ok(Self(Some(
            SdkTracerProvider::builder().with_resource(resource(service)).with_batch_exporter(exporter).build(),
        )))
    }

    pub fn are_on(&self) -> bool {
        self.0.is_some()
    }

    /// Exports the spans that are still buffered.
    pub async fn flush(self) {
        let Some(provider) = self.0 else { return };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(FLUSH_TIMEOUT)).await
        {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }

    pub(crate) fn layer(&self) -> Option<Box<dyn Layer<Registry> + Send + Sync>> {
        let layer = tracing_opentelemetry::layer()
            .with_tracer(self.0.as_ref()?.tracer("loadline"))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false);
        // A routine call to the cloud is part of no step, and would be a trace of its own.
        let in_a_trace = || Context::map_current(|context| context.has_active_span());
        let filter = DynFilterFn::new(move |meta, _| is_ours(meta) && (meta.target() == STEP_TARGET || in_a_trace()))
            .with_callsite_filter(|meta| if is_ours(meta) { Interest::sometimes() } else { Interest::never() })
            .with_max_level_hint(Level::INFO);
        Some(layer.with_filter(filter).boxed())
    }
}

fn is_ours(meta: &Metadata<'_>) -> bool {
    *meta.level() <= Level::INFO
        && [STEP_TARGET, CLOUD_TARGET, RUNNER_TARGET].iter().any(|prefix| meta.target().starts_with(prefix))
}

/// `None` if nothing is to be exported. An endpoint may hold a password, so no error repeats one.
fn export_protocol(env: impl Fn(&str) -> Option<String>) -> Result<Option<Protocol>> {
    let get = |name: &str| env(name).map(|value| value.trim().to_ascii_lowercase()).filter(|value| !value.is_empty());
    let otlp = |setting: &str| {
        let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"), format!("OTEL_EXPORTER_OTLP_{setting}")];
        names.into_iter().find_map(|name| get(&name).map(|value| (name, value)))
    };
    let Some((name, endpoint)) = otlp("ENDPOINT") else { return Ok(None) };
    let exporters = get("OTEL_TRACES_EXPORTER").unwrap_or_else(|| "otlp".to_owned());
    if exporters == "none" || get("OTEL_SDK_DISABLED").is_some_and(|disabled| disabled == "true") {
        return Ok(None);
    }
    ensure!(
        exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
        "OTEL_TRACES_EXPORTER is {exporters:?}, and must be otlp or none"
    );
    let protocol = match otlp("PROTOCOL") {
        None => Protocol::HttpBinary,
        Some((name, protocol)) => match protocol.as_str() {
            "http/protobuf" => Protocol::HttpBinary,
            "http/json" => Protocol::HttpJson,
            "grpc" => bail!(
                "{name} asks for gRPC, which loadline does not speak; use http/protobuf and the collector's HTTP port, \
                 usually 4318"
            ),
            _ => bail!("{name} is {protocol:?}, and must be http/protobuf or http/json"),
        },
    };
    let is_http = endpoint.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    ensure!(is_http, "{name} is not a URL such as http://collector:4318");
    if let Some((name, compression)) = otlp("COMPRESSION").filter(|(_, compression)| compression != "none") {
        bail!("{name} is {compression:?}, but loadline sends spans uncompressed; unset it");
    }
    Ok(Some(protocol))
}

/// Attributes from the environment take precedence over the defaults.
fn resource(service: &str) -> Resource {
    let detected = Resource::builder().build();
    let defaults =
        [("service.name", service), ("service.namespace", "loadline"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let unset = defaults.into_iter().filter(|(key, _)| {
        detected.get_ref(&Key::from_static_str(key)).is_none_or(|value| value.as_str().starts_with("unknown_service"))
    });
    Resource::builder().with_attributes(unset.map(|(key, value)| KeyValue::new(key, value.to_owned()))).build()
}

/// Opens a span under the W3C `traceparent` given, or as a root, and gives its own `traceparent`.
///
/// The caller may record `loadline.about`, `loadline.seq`, `loadline.decided_in_ms` and `otel.status_code`.
pub fn step(name: &str, service: &str, cluster: &str, parent: Option<&str>, links: &[&str]) -> (Span, Option<String>) {
    let span = tracing::info_span!(
        "step",
        otel.name = name,
        otel.status_code = Empty,
        loadline.service = service,
        loadline.cluster = cluster,
        loadline.about = Empty,
        loadline.seq = Empty,
        loadline.decided_in_ms = Empty,
    );
    let propagator = TraceContextPropagator::new();
    let context = |header: &str| {
        propagator.extract_with_context(&Context::new(), &HashMap::from([(TRACEPARENT.to_owned(), header.to_owned())]))
    };
    // It fails only if traces are off.
    let _ = span.set_parent(parent.map(context).unwrap_or_default());
    for link in links {
        span.add_link(context(link).span().span_context().clone());
    }
    let mut headers: HashMap<String, String> = HashMap::new();
    propagator.inject_context(&span.context(), &mut headers);
    (span, headers.remove(TRACEPARENT))
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    const ENDPOINT: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318");

    fn with(settings: &[(&str, &str)]) -> Result<Option<Protocol>, String> {
        let env = |name: &str| settings.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        export_protocol(env).map_err(|error| error.to_string())
    }

    #[test]
    fn nothing_is_exported_without_an_endpoint_or_when_turned_off() {
        assert_eq!(with(&[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]), Ok(None));
        assert_eq!(with(&[(ENDPOINT.0, "")]), Ok(None));
        assert_eq!(with(&[ENDPOINT, ("OTEL_SDK_DISABLED", "TRUE")]), Ok(None));
        assert_eq!(with(&[ENDPOINT, ("OTEL_TRACES_EXPORTER", "none")]), Ok(None));
    }

    #[test]
    fn protobuf_is_the_default_and_the_setting_for_traces_comes_first() {
        assert_eq!(with(&[ENDPOINT]), Ok(Some(Protocol::HttpBinary)));
        let both =
            [ENDPOINT, ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json")];
        assert_eq!(with(&both), Ok(Some(Protocol::HttpJson)));
    }

    #[test]
    fn a_setting_that_cannot_be_met_is_named_and_no_endpoint_is_repeated() {
        for setting in [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "smoke"),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
            ("OTEL_TRACES_EXPORTER", "zipkin"),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "me:hunter2@collector:4318"),
        ] {
            let error = with(&[ENDPOINT, setting]).unwrap_err();
            assert!(error.starts_with(setting.0) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_step_continues_its_parent_and_never_the_span_around_it() {
        let traces = Traces(Some(SdkTracerProvider::builder().build()));
        let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry().with(traces.layer()));
        let trace_of = |parent| step("one", "sizer", "prod", parent, &[]).1.unwrap()[3..35].to_owned();
        let (outer, header) = step("outer", "sizer", "prod", None, &[]);
        let (_inside, header) = (outer.enter(), header.unwrap());

        assert_eq!(trace_of(Some(&header)), header[3..35]);
        assert_ne!(trace_of(None), header[3..35]);
        assert_ne!(trace_of(Some("00-not-a-header")), header[3..35]);
        let unsampled = format!("{}00", &header[..53]);
        assert!(step("one", "sizer", "prod", Some(&unsampled), &[]).1.unwrap().ends_with("-00"));
    }
}

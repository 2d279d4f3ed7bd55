//! A stand-in for an OpenTelemetry collector.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use loadline_tests::kube::{items, text};
use serde_json::Value;

/// Receives OTLP over HTTP.
pub(super) struct Collector {
    pub(super) url: String,
    /// Each one's content type and body.
    pub(super) requests: Arc<Mutex<Vec<(String, Bytes)>>>,
}

#[derive(Debug)]
pub(super) struct Span {
    pub(super) service: String,
    pub(super) name: String,
    pub(super) trace: String,
    pub(super) id: String,
    pub(super) parent: String,
    pub(super) whole: String,
}

impl Collector {
    pub(super) async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let collector = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = collector.requests.clone();
        let receive = move |headers: HeaderMap, body: Bytes| {
            requests.lock().unwrap().push((headers["content-type"].to_str().unwrap().to_owned(), body));
            std::future::ready(())
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/v1/traces", post(receive))).into_future());
        collector
    }

    pub(super) fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for (_, body) in self.requests.lock().unwrap().iter() {
            for source in items(&serde_json::from_slice::<Value>(body).unwrap()["resourceSpans"]) {
                let service = items(&source["resource"]["attributes"])
                    .iter()
                    .find(|attribute| attribute["key"] == "service.name");
                for span in items(&source["scopeSpans"]).iter().flat_map(|scope| items(&scope["spans"])) {
                    spans.push(Span {
                        service: text(&service.unwrap()["value"]["stringValue"]),
                        name: text(&span["name"]),
                        trace: text(&span["traceId"]),
                        id: text(&span["spanId"]),
                        parent: text(&span["parentSpanId"]),
                        whole: span.to_string(),
                    });
                }
            }
        }
        spans
    }
}

//! Takes a call to the cloud's API through faults, the token check, the rate limits and the record.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use super::cluster_api::forward;
use super::dialect::{Call, Reply};
use super::faults::{Effect, End, When};
use super::records::Exchange;
use super::shared::Shared;
use crate::lock;

pub(super) async fn handle(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    Query(query): Query<BTreeMap<String, String>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let received = Instant::now();
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let call = Call {
        method: method.to_string(),
        path: uri.path().to_owned(),
        query,
        target: uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        content_type: text(header::CONTENT_TYPE).map(str::to_owned),
        authorization: text(header::AUTHORIZATION).map(str::to_owned),
        is_json: text(header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with("application/json")),
        body: body.to_vec(),
        base_url: shared.url.clone(),
    };
    // A task of its own, because a cloud goes on with a call whose caller has hung up.
    tokio::spawn(exchange(shared, call, received)).await.ok().flatten().unwrap_or_else(hang_up)
}

async fn exchange(shared: Arc<Shared>, call: Call, received: Instant) -> Option<Response> {
    let Some((effect, fault)) = lock(&shared.faults).next_effect(&call.method, &call.path) else {
        return Some(settle(&shared, call, None, received).await);
    };
    if effect == Effect::Hold(When::Before) {
        fault.count_hit();
        (fault.ended().await? == End::Released).then_some(())?;
        return Some(settle(&shared, call, None, received).await);
    }
    let response = settle(&shared, call, Some(&effect), received).await;
    fault.count_hit();
    match effect {
        Effect::LoseReply => None,
        Effect::Hold(_) => (fault.ended().await? == End::Released).then_some(response),
        Effect::Slow(delay) => {
            tokio::time::sleep(delay).await;
            Some(response)
        }
        Effect::Error { .. } | Effect::RateLimit { .. } => Some(response),
    }
}

/// The rate limit's headers, and the reply to a call that is not carried out.
fn admit(shared: &Shared, call: &Call, effect: Option<&Effect>) -> (Vec<(&'static str, u64)>, Option<Reply>) {
    let (dialect, cloud) = (shared.dialect, shared.cloud());
    if !dialect.is_authorized(call, &cloud.settings.token) {
        return (Vec::new(), Some(dialect.error(401, None)));
    }
    let forced = match effect {
        Some(&Effect::RateLimit { window, wait }) => Some((window, wait)),
        _ => None,
    };
    let rate_limit = lock(&shared.limiter).take(&cloud.settings, forced, Instant::now());
    let refusal = match effect {
        _ if rate_limit.refused.is_some() => Some(429),
        Some(Effect::Error { when: When::Before, status, .. }) => Some(*status),
        _ => None,
    };
    (dialect.limit_headers(&rate_limit), refusal.map(|status| dialect.error(status, None)))
}

async fn settle(shared: &Shared, call: Call, effect: Option<&Effect>, received: Instant) -> Response {
    let dialect = shared.dialect;
    let (headers, mut reply) = admit(shared, &call, effect);
    if let Some(kubernetes) = shared.kubernetes.as_ref().filter(|_| reply.is_none() && dialect.is_kubernetes()) {
        reply = Some(forward(&kubernetes.client, &call).await);
    }
    let mut cloud = shared.cloud();
    let mut reply = reply.unwrap_or_else(|| dialect.answer(&mut cloud, &call));
    let applied = reply.status < 300;
    if let Some(Effect::Error { status, message, .. }) = effect {
        reply = dialect.error(*status, message.as_deref());
    }
    if cloud.settings.unknown_fields && !dialect.is_kubernetes() {
        add_unknown_fields(&mut reply.body);
    }

    let status = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = match &reply.body {
        Value::Null => status.into_response(),
        Value::String(text) => (status, text.clone()).into_response(),
        body => (status, Json(body)).into_response(),
    };
    for (name, value) in headers {
        response.headers_mut().insert(name, value.into());
    }
    let request = match call.body.as_slice() {
        [] => Value::Null,
        body => serde_json::from_slice(body).unwrap_or_else(|_| String::from_utf8_lossy(body).into()),
    };
    let Call { method, path, query, .. } = call;
    // Recorded under the cloud's lock, so the record has the order of the effects.
    let (status, reply) = (status.as_u16(), Arc::new(reply.body));
    lock(&shared.records).push(Exchange { method, path, query, request, status, reply, applied, received });
    response
}

fn add_unknown_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_unknown_fields),
        Value::Object(fields) => {
            fields.iter_mut().filter(|(key, _)| *key != "labels").for_each(|(_, value)| add_unknown_fields(value));
            fields.insert("added_later".to_owned(), serde_json::json!({ "values": [1, null] }));
        }
        _ => {}
    }
}

/// A body that fails at once makes the server close the connection before it has sent anything.
fn hang_up() -> Response {
    let failure = futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("the reply is lost"))]);
    (StatusCode::BAD_GATEWAY, Body::from_stream(failure)).into_response()
}

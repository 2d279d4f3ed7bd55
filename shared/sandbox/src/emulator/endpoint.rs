//! The HTTP endpoint through which people inject faults and read the records.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::actions::Action;
use super::faults::{Effect, Fault};
use super::settings::Settings;
use super::shared::Shared;
use crate::lock;

type Answer = Result<Json<Value>, (StatusCode, Json<Value>)>;

pub(super) fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/emulator/settings", get(settings).patch(change_settings))
        .route("/emulator/faults", get(faults).post(inject).delete(clear_all))
        .route("/emulator/faults/{id}", delete(clear))
        .route("/emulator/actions", post(act))
        .route("/emulator/state", get(state))
        .route("/emulator/exchanges", get(exchanges))
}

fn refuse(why: impl ToString) -> (StatusCode, Json<Value>) {
    (StatusCode::BAD_REQUEST, Json(json!({ "error": why.to_string() })))
}

/// Takes any content type, so that `curl -d` works.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, (StatusCode, Json<Value>)> {
    let mut reader = serde_json::Deserializer::from_slice(body);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(refuse)?;
    reader.end().map_err(refuse)?;
    Ok(value)
}

fn without_token(settings: &Settings) -> Json<Value> {
    Json(json!(Settings { token: "(hidden)".to_owned(), ..settings.clone() }))
}

async fn settings(State(shared): State<Arc<Shared>>) -> Json<Value> {
    without_token(&shared.cloud().settings)
}

async fn change_settings(State(shared): State<Arc<Shared>>, body: Bytes) -> Answer {
    let changes: Map<String, Value> = parse(&body)?;
    let mut cloud = shared.cloud();
    let mut merged = json!(cloud.settings);
    for (key, value) in changes {
        merged[key] = value;
    }
    let settings: Settings = serde_path_to_error::deserialize(merged).map_err(refuse)?;
    if settings.provider != cloud.settings.provider {
        return Err(refuse("provider: it is chosen when the sandbox starts"));
    }
    cloud.settings = settings;
    cloud.changed = true;
    Ok(without_token(&cloud.settings))
}

async fn faults(State(shared): State<Arc<Shared>>) -> Json<Value> {
    let mut faults = lock(&shared.faults);
    let listed = faults.active().iter();
    Json(
        listed.map(|(fault, injected)| json!({ "id": injected.id, "hits": injected.hits(), "fault": fault })).collect(),
    )
}

async fn inject(State(shared): State<Arc<Shared>>, body: Bytes) -> Answer {
    let fault: Fault = parse(&body)?;
    if let Effect::Error { status, .. } = fault.effect
        && !(400..600).contains(&status)
    {
        return Err(refuse(format!("effect.error.status: {status} is not from 400 to 599")));
    }
    Ok(Json(json!({ "id": lock(&shared.faults).add(fault).id })))
}

async fn clear(State(shared): State<Arc<Shared>>, Path(id): Path<u64>) -> Answer {
    let mut faults = lock(&shared.faults);
    let found = faults.active().iter().find(|(_, injected)| injected.id == id);
    found.ok_or_else(|| refuse(format!("there is no fault {id}")))?.1.clear();
    Ok(Json(json!({})))
}

async fn clear_all(State(shared): State<Arc<Shared>>) -> Json<Value> {
    shared.clear_faults();
    Json(json!({}))
}

async fn act(State(shared): State<Arc<Shared>>, body: Bytes) -> Answer {
    parse::<Action>(&body)?.apply(&shared).map_err(refuse)?;
    Ok(Json(json!({})))
}

async fn state(State(shared): State<Arc<Shared>>) -> Json<Value> {
    let bill = shared.bill();
    let downtime = lock(&shared.downtime).by_workload().into_iter();
    let downtime: Map<String, Value> = downtime.map(|(name, total)| (name, total.as_secs_f64().into())).collect();
    let cloud = shared.cloud();
    Json(json!({
        "upgrading": cloud.upgrade.is_some(),
        "bill": format!("{}.{:06}", bill / 1_000_000, bill % 1_000_000),
        "pools": cloud.pools,
        "deleted": cloud.deleted,
        "downtime": downtime,
    }))
}

async fn exchanges(State(shared): State<Arc<Shared>>) -> Json<Value> {
    Json(json!(lock(&shared.records).exchanges))
}

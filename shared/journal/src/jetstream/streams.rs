//! Creates a stream, or updates its configuration.

use anyhow::Context;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::api::{CallError, Stream, with_retries};

/// The journal still works if these settings cannot be updated.
const LIMIT_SETTINGS: [&str; 4] = ["max_age", "max_bytes", "num_replicas", "duplicate_window"];

/// Creates or updates the stream. Settings that `wanted` does not name, such as placement, are kept.
pub(super) async fn ensure(stream: &Stream, mut wanted: Value) -> anyhow::Result<()> {
    let name = &stream.name;
    wanted["name"] = name.as_str().into();
    let mut config = match with_retries(|| stream.info()).await {
        Ok(info) => info.config,
        Err(CallError::NoStream(_)) => {
            let created = with_retries(|| stream.call::<IgnoredAny>("STREAM.CREATE", wanted.clone())).await;
            created.with_context(|| format!("cannot create the stream {name}"))?;
            tracing::info!(stream = name, "created a stream");
            return Ok(());
        }
        Err(fault) => return Err(fault.into()),
    };

    let changes = changes(&config, &wanted);
    if changes.is_empty() {
        return Ok(());
    }
    let listed = Value::from(changes.clone());
    let only_limits = changes.keys().all(|key| LIMIT_SETTINGS.contains(&key.as_str()));
    config.extend(changes);
    match stream.call::<IgnoredAny>("STREAM.UPDATE", config.into()).await {
        Ok(_) => tracing::info!(stream = name, changes = %listed, "updated a stream"),
        Err(fault) if only_limits => tracing::warn!(stream = name, changes = %listed, %fault, "cannot update a stream"),
        Err(fault) => return Err(fault).with_context(|| format!("the stream {name} must be changed to {listed}")),
    }
    Ok(())
}

fn changes(config: &Map<String, Value>, wanted: &Value) -> Map<String, Value> {
    let wanted = wanted.as_object().into_iter().flatten();
    // The server may leave out what is false.
    let differing = wanted.filter(|(key, value)| config.get(*key).unwrap_or(&Value::Bool(false)) != *value);
    differing.map(|(key, value)| (key.clone(), value.clone())).collect()
}

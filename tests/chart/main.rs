//! The Helm chart and the image. They need root, and `helm`, `buildah` and `docker-registry` on the `PATH`, so they run
//! only when named: `cargo test -p loadline --test chart`.

mod changes;
mod dry_run;
mod helm;
mod image;
mod install;
mod kubelet;
mod manual;
mod nats_health;
mod policies;
mod rendering;
mod running;

use serde_json::Value;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn component(object: &Value) -> &str {
    text(&object["metadata"]["labels"]["app.kubernetes.io/component"])
}

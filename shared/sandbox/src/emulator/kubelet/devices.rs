//! The DRA drivers for GPUs: their DeviceClasses, and each node's ResourceSlice.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::Context;
use super::api::{Api, RETRY};
use crate::emulator::cloud::Gpus;

pub(super) const SLICES: &str = "/apis/resource.k8s.io/v1/resourceslices";
const CLASSES: &str = "/apis/resource.k8s.io/v1/deviceclasses";

pub(super) async fn install_classes(context: Arc<Context>) {
    for driver in ["gpu.nvidia.com", "gpu.amd.com"] {
        let expression = format!("device.driver == '{driver}' && device.attributes['{driver}'].type == 'gpu'");
        let spec = json!({ "selectors": [{ "cel": { "expression": expression } }] });
        let class = json!({ "metadata": { "name": driver }, "spec": spec });
        while context.api.call("POST", CLASSES, &class).await.is_err() {
            tokio::time::sleep(RETRY).await;
        }
    }
}

/// The slice has the node's name.
pub(super) async fn publish(api: &Api, node: &str, gpus: &Gpus, count: u32) -> Result<()> {
    let attributes = json!({ "type": { "string": "gpu" }, "productName": { "string": gpus.model } });
    let devices: Value =
        (0..count).map(|index| json!({ "name": format!("gpu-{index}"), "attributes": attributes })).collect();
    let pool = json!({ "name": node, "generation": jiff::Timestamp::now().as_millisecond(), "resourceSliceCount": 1 });
    let spec =
        json!({ "driver": format!("gpu.{}.com", gpus.vendor), "nodeName": node, "pool": pool, "devices": devices });
    let slice = json!({ "metadata": { "name": node }, "spec": spec });
    if api.call("POST", SLICES, &slice).await?.is_none() {
        api.call("PATCH", &format!("{SLICES}/{node}"), &slice).await?;
    }
    Ok(())
}

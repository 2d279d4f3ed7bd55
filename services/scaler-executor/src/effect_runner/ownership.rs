//! Checks that the cloud's cluster is the one that the API server serves. Until then nothing in the cloud is
//! recorded or changed.

use std::{collections::BTreeSet, sync::Arc};

use loadline_cloud::{CloudError, CloudSnapshot};
use loadline_kube::KubeWriter;
use loadline_state::machines_among;
use tokio::sync::Mutex;

pub(super) struct Ownership {
    cluster: Arc<dyn KubeWriter>,
    /// The machines that this process has seen to be Nodes. The journal is not used, as it may be out of date.
    verified: Mutex<BTreeSet<String>>,
}

impl Ownership {
    pub(super) fn new(cluster: Arc<dyn KubeWriter>) -> Self {
        Self { cluster, verified: Mutex::default() }
    }

    pub(super) async fn is_verified(&self) -> bool {
        !self.verified.lock().await.is_empty()
    }

    pub(super) async fn check(&self, cloud: &CloudSnapshot) -> Result<(), CloudError> {
        let mut verified = self.verified.lock().await;
        if cloud.machines().any(|machine| verified.contains(&machine.id)) {
            return Ok(());
        }
        let nodes = self.cluster.nodes().await.map_err(|error| {
            CloudError::Unavailable(format!("The cloud's machines cannot be compared with the Nodes: {error:#}"))
        })?;
        *verified =
            machines_among(cloud.machines(), &nodes).map_err(|error| CloudError::Unavailable(error.to_string()))?;
        Ok(())
    }
}

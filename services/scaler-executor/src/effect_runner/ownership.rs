//! The proof that the cloud's cluster is the API server's, without which nothing in the cloud is read or changed.

use std::{collections::BTreeSet, sync::Arc};

use loadline_cloud::{CloudError, CloudSnapshot};
use loadline_kube::KubeWriter;
use loadline_state::machines_among;
use tokio::sync::Mutex;

pub(super) struct Ownership {
    cluster: Arc<dyn KubeWriter>,
    /// The machines that this process has seen to be Nodes. The journal is not asked, as it may be an old one.
    proven: Mutex<BTreeSet<String>>,
}

impl Ownership {
    pub(super) fn new(cluster: Arc<dyn KubeWriter>) -> Self {
        Self { cluster, proven: Mutex::default() }
    }

    pub(super) async fn check(&self, view: &CloudSnapshot) -> Result<(), CloudError> {
        let mut proven = self.proven.lock().await;
        if view.pools.iter().flat_map(|pool| &pool.machines).any(|machine| proven.contains(&machine.id)) {
            return Ok(());
        }
        let nodes = self.cluster.nodes().await.map_err(|error| {
            CloudError::Unavailable(format!("The cloud's machines cannot be compared with the Nodes: {error:#}"))
        })?;
        *proven = machines_among(&view.pools, &nodes).map_err(|error| CloudError::Unavailable(error.to_string()))?;
        Ok(())
    }
}

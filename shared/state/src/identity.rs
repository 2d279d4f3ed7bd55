//! Which cluster a journal, a service and a cloud's machines belong to.

use std::collections::BTreeSet;

use loadline_types::{Machine, Node};
use serde::{Deserialize, Serialize};

use crate::Role;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Identity {
    /// The UID of the Namespace `kube-system`. The sizer has none, as it cannot reach Kubernetes.
    pub kubernetes: Option<String>,
    /// The provider's `clusterId`. An operator may correct it, so it counts only for a service that has no UID.
    pub cloud: Option<String>,
}

impl Identity {
    /// Why a service may not write to the journal that has this identity.
    pub fn refuses(&self, service: &Self) -> Option<String> {
        let (what, journals, own) = match &service.kubernetes {
            Some(own) => ("the UID of kube-system", self.kubernetes.as_ref()?, own),
            None => ("clusterId", self.cloud.as_ref()?, service.cloud.as_ref()?),
        };
        (journals != own).then(|| {
            format!(
                "the journal belongs to another cluster: {what} is {journals} there, and {own} here; \
                 give each cluster on one NATS its own name (clusterName in the chart)"
            )
        })
    }

    /// The first UID is never replaced. The `clusterId` is that of scaler-executor, which calls the cloud.
    pub(crate) fn record(&mut self, role: Role, service: &Self) {
        if service.kubernetes.is_some() && self.refuses(service).is_none() {
            self.kubernetes.clone_from(&service.kubernetes);
            if role == Role::ScalerExecutor {
                self.cloud.clone_from(&service.cloud);
            }
        }
    }
}

/// The IDs of the machines that are among these Nodes. A machine is in one cluster only, so one is proof enough.
pub fn machines_among<'a>(
    machines: impl Iterator<Item = &'a Machine>,
    nodes: impl IntoIterator<Item = &'a Node>,
) -> Result<BTreeSet<String>, AnotherCluster> {
    let known: BTreeSet<&str> = nodes.into_iter().filter_map(|node| node.provider_id.as_deref()).collect();
    let ours = machines.filter(|machine| machine.provider_id.as_deref().is_some_and(|id| known.contains(id)));
    Some(ours.map(|machine| machine.id.clone()).collect::<BTreeSet<_>>())
        .filter(|ids| !ids.is_empty())
        .ok_or(AnotherCluster)
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "None of the cloud's machines is a Node of this cluster, so loadline changes nothing in the cloud. \
     Check that the provider's clusterId or clusterName is this cluster's."
)]
pub struct AnotherCluster;

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(kubernetes: Option<&str>, cloud: &str) -> Identity {
        Identity { kubernetes: kubernetes.map(String::from), cloud: Some(cloud.into()) }
    }

    #[test]
    fn a_journal_keeps_its_first_uid_and_follows_a_corrected_cluster_id() {
        let mut journal = Identity::default();
        journal.record(Role::Sizer, &identity(None, "typo"));
        journal.record(Role::ScalerExecutor, &identity(Some("blue"), "typo"));
        journal.record(Role::ScalerExecutor, &identity(Some("green"), "other"));
        assert_eq!(journal, identity(Some("blue"), "typo"));
        assert!(journal.refuses(&identity(Some("green"), "typo")).unwrap().contains("is blue there, and green here"));
        assert!(journal.refuses(&identity(None, "right")).is_some());

        journal.record(Role::ScalerExecutor, &identity(Some("blue"), "right"));
        assert_eq!(journal.refuses(&identity(None, "right")), None);
    }
}

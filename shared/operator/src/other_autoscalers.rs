//! Finds other node autoscalers that run in the cluster.

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client, ResourceExt, api::ListParams};
use loadline_cloud::PROVIDERS;

use crate::api::call;

const PAGE: u32 = 500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OtherAutoscaler {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) replicas: i32,
    /// Cluster Autoscaler's `--nodes`: each node group's name, with its minimum and maximum size.
    groups: Vec<(String, (u32, u32))>,
}

/// Lists the autoscalers whose Deployment wants at least one replica.
pub(crate) async fn find(client: &Client) -> Result<Vec<OtherAutoscaler>> {
    let (deployments, mut other_autoscalers) = (Api::<Deployment>::all(client.clone()), Vec::new());
    let mut params = ListParams::default().limit(PAGE);
    loop {
        let page = call("list Deployments", deployments.list(&params)).await?;
        other_autoscalers.extend(page.items.iter().filter_map(OtherAutoscaler::of));
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(other_autoscalers),
        }
    }
}

impl OtherAutoscaler {
    pub(crate) fn of(deployment: &Deployment) -> Option<Self> {
        let (name, spec) = (deployment.name_any(), deployment.spec.as_ref()?);
        let containers = &spec.template.spec.as_ref()?.containers;
        let known = loadline_kube::is_node_autoscaler(&name, &spec.template);
        let replicas = spec.replicas.unwrap_or(1);
        let words = containers.iter().flat_map(|container| container.command.iter().chain(&container.args).flatten());
        let namespace = deployment.namespace().unwrap_or_default();
        (known && replicas > 0).then(|| Self {
            namespace,
            name,
            replicas,
            groups: words.filter_map(|word| group(word)).collect(),
        })
    }

    /// At some providers, one group stands for every pool that has no group of its own.
    pub(crate) fn bounds(&self, pool: &str) -> Option<(u32, u32)> {
        let named = |name: &str| self.groups.iter().find(|(group, _)| group == name).map(|(_, bounds)| *bounds);
        named(pool).or_else(|| PROVIDERS.iter().find_map(|provider| named(provider.default_node_group?)))
    }

    /// The API server allows only letters, digits, dots and hyphens in these names, so they need no quotes.
    pub(crate) fn scale_to(&self, replicas: i32) -> String {
        format!("kubectl -n {} scale deployment {} --replicas={replicas}", self.namespace, self.name)
    }
}

fn group(word: &str) -> Option<(String, (u32, u32))> {
    let mut parts = word.strip_prefix("--nodes=")?.splitn(3, ':');
    let bounds = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    Some((parts.next()?.to_owned(), bounds))
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    pub(crate) fn autoscaler(name: &str, image: &str, replicas: i32) -> Option<OtherAutoscaler> {
        let container = json!({ "name": "c", "image": image, "args": ["--nodes=1:10:workers", "--nodes=0:3:gpu"] });
        let spec =
            json!({ "replicas": replicas, "selector": {}, "template": { "spec": { "containers": [container] } } });
        let deployment = json!({ "metadata": { "namespace": "kube-system", "name": name }, "spec": spec });
        OtherAutoscaler::of(&serde_json::from_value(deployment).unwrap())
    }

    #[test]
    fn an_autoscaler_is_known_by_its_name_or_its_image_unless_it_is_scaled_to_zero() {
        assert!(autoscaler("prod-cluster-autoscaler", "mirror/ca:1", 1).is_some());
        assert!(autoscaler("nodes", "example.com/karpenter/controller:1", 2).is_some());
        assert!(autoscaler("cluster-autoscaler", "mirror/ca:1", 0).is_none());
        assert!(autoscaler("dns-autoscaler", "example.com/cluster-proportional-autoscaler:1", 1).is_none());
    }
}

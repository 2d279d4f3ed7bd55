//! The client for DigitalOcean Kubernetes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use async_trait::async_trait;
use loadline_state::ResizeOrder;
use loadline_types::{Machine, NodePool, ProviderCapabilities, Size};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    api::{Api, Request, Response},
    rate_limit::CallKind,
    sizes, wire,
};
use crate::{
    BadConfig, CloudError, CloudSnapshot, Provider, Token,
    http::{Http, is_id},
    lock::lock,
    pools,
    price_list::PriceList,
};

const API_URL: &str = "https://api.digitalocean.com";
const TAG: &str = "loadline";
const MAX_PAGES: u32 = 50;

const CLEARS_LABELS: &str = "DigitalOcean cleared a pool's labels or taints on scaling, so they were put back";
const REFUSES_TAGS: &str = "the token may not tag a pool (tag:read and tag:create), so it was made without tags";
const KEEPS_LAST_NODE: &str = "DigitalOcean would not delete a pool's last node, so the pool was deleted with it";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DigitalOceanConfig {
    pub cluster_id: String,
    pub token: Token,
    pub api_url: Option<String>,
}

pub struct DigitalOcean {
    api: Api,
    price_list: PriceList,
    /// By pool ID, as of the last listing.
    tags: Mutex<BTreeMap<String, Vec<String>>>,
    workarounds: Mutex<BTreeSet<&'static str>>,
}

impl DigitalOcean {
    /// Does not call the cloud or read the token.
    pub fn new(config: DigitalOceanConfig) -> Result<Self, BadConfig> {
        if !is_id(&config.cluster_id) {
            let how = "clusterId must be the cluster's UUID, as `doctl kubernetes cluster list` shows it";
            return Err(BadConfig(how.to_owned()));
        }
        let http = Http::new("DigitalOcean", config.api_url.as_deref().unwrap_or(API_URL))?;
        let api = Api { http, token: config.token, cluster: config.cluster_id };
        Ok(Self { api, price_list: PriceList::default(), tags: Mutex::default(), workarounds: Mutex::default() })
    }

    fn note(&self, workaround: &'static str, pool: &str) {
        tracing::warn!(pool, "{workaround}");
        lock(&self.workarounds).insert(workaround);
    }

    async fn cluster(&self, call: CallKind) -> Result<Response<wire::Cluster>, CloudError> {
        let Response(reply, token) =
            self.api.fetch::<wire::ClusterReply>(Request::cluster(&self.api.cluster, call)).await?;
        Ok(Response(reply.kubernetes_cluster, token))
    }

    async fn fetch_sizes(&self) -> Result<(ProviderCapabilities, Vec<Size>), CloudError> {
        let Response(cluster, _) = self.cluster(CallKind::Read).await?;
        let (claimed_brands, region) = (cluster.claimed_brands(), cluster.region);
        let options = Request::read(&["kubernetes", "options"], "kubernetes:read and actions:read");
        let Response(reply, _) = self.api.fetch::<wire::OptionsReply>(options).await?;
        let for_kubernetes: BTreeSet<String> = reply.options.sizes.into_iter().map(|size| size.slug).collect();

        let mut all = BTreeMap::new();
        for page in 1..=MAX_PAGES {
            // The link to the next page is not followed: it could lead the token anywhere.
            let page = page.to_string();
            let query = [("page", page.as_str()), ("per_page", "200")];
            let request = Request::read(&["sizes"], "sizes:read and regions:read").query(&query);
            let Response(reply, _) = self.api.fetch::<wire::SizesReply>(request).await?;
            let sizes = reply.sizes.iter().map(|size| size.read(&region, &for_kubernetes, &claimed_brands));
            all.extend(sizes.map(|size| (size.name.clone(), size)));
            if !reply.has_next() {
                if all.values().all(|size| size.withdrawn) {
                    return Err(CloudError::Unclear(
                        "DigitalOcean lists no size for this cluster's region.".to_owned(),
                    ));
                }
                return Ok((sizes::capabilities(Some(&region)), all.into_values().collect()));
            }
        }
        Err(CloudError::Unclear(format!("DigitalOcean's list of sizes has more than {MAX_PAGES} pages.")))
    }

    async fn write_pool(&self, method: Method, path: &[&str], body: Value, count: u32) -> Result<NodePool, CloudError> {
        let request = Request::write(method, &self.api.cluster, path, Some(body));
        let Response(reply, token) = self.api.fetch::<wire::PoolReply>(request).await?;
        let pool = reply.node_pool.read(&token);
        if pool.target != count {
            let found = pool.target;
            return Err(CloudError::Unclear(format!("DigitalOcean took a count of {count}, but shows {found}.")));
        }
        Ok(pool)
    }

    /// Puts back labels and taints that a PUT has cleared. DigitalOcean does not document that a PUT keeps omitted
    /// fields, and loadline would not recognize a pool without its labels.
    async fn restore(&self, pool: &NodePool, target: u32) -> Result<NodePool, CloudError> {
        self.note(CLEARS_LABELS, &pool.name);
        let taints = pools::taints_json(&pool.taints);
        let mut body = json!({ "name": cloud_name(pool), "count": target, "labels": pool.labels, "taints": taints });
        if let Some(tags) = lock(&self.tags).get(&pool.id) {
            body["tags"] = json!(tags);
        }
        self.write_pool(Method::PUT, &[&pool.id], body, target).await.map_err(|error| {
            let name = &pool.name;
            CloudError::Unclear(format!(
                "Pool {name} was scaled, but lost its labels or taints; put them back. {error}"
            ))
        })
    }

    async fn delete(&self, pool: &NodePool, machine: &str, skip_drain: &str) -> Result<(), CloudError> {
        refuse_if_autoscaled(pool)?;
        if pools::is_deleting(pool, machine) {
            return Ok(());
        }
        let request = Request::write(Method::DELETE, &self.api.cluster, &[&pool.id, "nodes", machine], None);
        let holds_only_it = pool.target == 1 && matches!(&pool.machines[..], [only] if only.id == machine);
        match self.api.execute(request.query(&[("skip_drain", skip_drain), ("replace", "0")])).await {
            // A fixed pool may be emptied only while another has a node, but it can be deleted.
            Err(CloudError::Refused(_)) if holds_only_it && pool.created_for_capacity_pool().is_some() => {
                self.delete_pool(pool).await.inspect(|()| self.note(KEEPS_LAST_NODE, &pool.name))
            }
            other => other,
        }
    }

    async fn count_droplets(&self, query: &[(&str, &str)]) -> Result<Option<u64>, CloudError> {
        let request = Request::read(&["droplets"], "droplet:read and image:read").query(query);
        Ok(self.api.fetch::<Value>(request).await?.0["meta"]["total"].as_u64())
    }
}

#[async_trait]
impl Provider for DigitalOcean {
    async fn capabilities_and_sizes(&self) -> Result<(ProviderCapabilities, Vec<Size>), CloudError> {
        self.price_list.get(self.fetch_sizes()).await
    }

    async fn list_node_pools(&self) -> Result<CloudSnapshot, CloudError> {
        let Response(cluster, token) = self.cluster(CallKind::ListNodePools).await?;
        if matches!(cluster.state(), "deleting" | "deleted") {
            return Err(CloudError::Denied(format!(
                "The cluster {} has been deleted at DigitalOcean.",
                self.api.cluster
            )));
        }
        if cluster.node_pools.is_empty() {
            return Err(CloudError::Unclear(
                "DigitalOcean lists no node pool, though every cluster has one.".to_owned(),
            ));
        }
        let upgrading = cluster.state() == "upgrading";
        *lock(&self.tags) = cluster.node_pools.iter().map(|pool| (pool.id.clone(), pool.own_tags())).collect();
        let pools = cluster.node_pools.into_iter().map(|pool| pool.read(&token)).collect();
        Ok(CloudSnapshot { upgrading, pools: with_unique_names(pools), ..CloudSnapshot::default() })
    }

    async fn read_node_pool(&self, listed: &NodePool) -> Result<Option<NodePool>, CloudError> {
        match self.api.fetch::<wire::PoolReply>(Request::node_pool(&self.api.cluster, &listed.id)).await {
            Ok(Response(reply, token)) => {
                lock(&self.tags).insert(listed.id.clone(), reply.node_pool.own_tags());
                Ok(Some(reply.node_pool.read(&token)).filter(|pool| pool.name == listed.name))
            }
            // A list tells a missing pool from a missing cluster.
            Err(CloudError::Denied(_) | CloudError::Refused(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn create_pool(&self, order: &ResizeOrder) -> Result<NodePool, CloudError> {
        let untagged = json!({
            "name": order.node_pool,
            "size": order.size,
            "count": order.target_count,
            "labels": order.labels,
            "taints": pools::taints_json(&order.taints),
        });
        let mut tagged = untagged.clone();
        tagged["tags"] = json!(tags(order));
        match self.write_pool(Method::POST, &[], tagged, order.target_count).await {
            // Tags need scopes of their own, and only split the cloud's bill.
            Err(CloudError::Denied(_)) => {
                let pool = self.write_pool(Method::POST, &[], untagged, order.target_count).await?;
                self.note(REFUSES_TAGS, &pool.name);
                Ok(pool)
            }
            other => other,
        }
    }

    async fn set_target(&self, pool: &NodePool, target: u32) -> Result<NodePool, CloudError> {
        refuse_if_autoscaled(pool)?;
        pools::refuse_target_below_machines("DigitalOcean", pool, target)?;
        let body = json!({ "name": cloud_name(pool), "count": target });
        let mut scaled = self.write_pool(Method::PUT, &[&pool.id], body, target).await?;
        if (scaled.labels.is_empty() && !pool.labels.is_empty())
            || (scaled.taints.is_empty() && !pool.taints.is_empty())
        {
            scaled = self.restore(pool, target).await?;
        }
        Ok(NodePool { name: pool.name.clone(), ..scaled })
    }

    /// The node is drained already. The cloud's own drain is for a pod that came since.
    async fn delete_machine(&self, pool: &NodePool, machine: &str) -> Result<(), CloudError> {
        self.delete(pool, machine, "0").await
    }

    async fn delete_dead_machine(&self, pool: &NodePool, machine: &str) -> Result<(), CloudError> {
        self.delete(pool, machine, "1").await
    }

    async fn reboot(&self, pool: &NodePool, machine: &Machine) -> Result<(), CloudError> {
        pools::ensure_machine_in_pool(pool, machine)?;
        let droplet = machine.provider_id.as_deref().and_then(|id| id.strip_prefix("digitalocean://"));
        let droplet = droplet.ok_or_else(|| CloudError::Refused(format!("The node {} has no droplet.", machine.id)))?;
        self.api.execute(Request::power_cycle(droplet)).await
    }

    async fn delete_pool(&self, pool: &NodePool) -> Result<(), CloudError> {
        refuse_if_autoscaled(pool)?;
        self.api.execute(Request::write(Method::DELETE, &self.api.cluster, &[&pool.id], None)).await
    }

    async fn machines_left(&self, _: &str) -> Result<u32, CloudError> {
        let Response(account, _) = self.api.fetch::<Value>(Request::read(&["account"], "account:read")).await?;
        // The plain list leaves out the droplets that have GPUs.
        let plain = self.count_droplets(&[("per_page", "1")]).await?;
        let with_gpus = self.count_droplets(&[("per_page", "1"), ("type", "gpus")]).await?;
        let used = plain.zip(with_gpus).map(|(plain, with_gpus)| plain.saturating_add(with_gpus));
        let Some((limit, used)) = account["account"]["droplet_limit"].as_u64().zip(used) else {
            return Err(CloudError::Unclear("DigitalOcean does not say how many droplets are left.".to_owned()));
        };
        Ok(limit.saturating_sub(used).try_into().unwrap_or(u32::MAX))
    }

    fn workarounds(&self) -> Vec<&'static str> {
        lock(&self.workarounds).iter().copied().collect()
    }
}

/// A tenant's own pool is tagged with its org and project, so that the cloud's bill can be split too. A tag has no dots.
fn tags(order: &ResizeOrder) -> Vec<String> {
    use loadline_types::keys::{ORG, PROJECT};
    let tag = |(name, key)| Some(format!("{TAG}-{name}:{}", order.labels.get(key)?.replace('.', "_")));
    [TAG.to_owned()].into_iter().chain([("org", ORG), ("project", PROJECT)].into_iter().filter_map(tag)).collect()
}

fn refuse_if_autoscaled(pool: &NodePool) -> Result<(), CloudError> {
    if pool.autoscaled {
        return Err(CloudError::Refused(format!("DigitalOcean's own autoscaler manages the pool {}.", pool.name)));
    }
    Ok(())
}

/// Of pools with one name, the lowest ID keeps it, whatever order they are listed in. The others get `name~id`.
fn with_unique_names(mut pools: Vec<NodePool>) -> Vec<NodePool> {
    pools.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
    let mut taken = BTreeSet::new();
    for pool in &mut pools {
        if !taken.insert(pool.name.clone()) {
            pool.name = format!("{}~{}", pool.name, pool.id);
        }
    }
    pools
}

/// Undoes [`with_unique_names`], as a PUT would rename the pool.
fn cloud_name(pool: &NodePool) -> &str {
    pool.name.strip_suffix(&format!("~{}", pool.id)).unwrap_or(&pool.name)
}

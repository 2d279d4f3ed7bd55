//! Reads the account, chooses a size, and says what a verification will do and cost. It changes nothing.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client};
use loadline_cloud::Provider;
use loadline_kube::convert;
use loadline_state::{Periods, ResizeOrder, machines_among};
use loadline_types::{Money, Node, Period, ProviderCapabilities, Size, Taint, counted, is_spot};
use tokio::time::Instant;

use super::scratch::{LABEL, NODES, retried};
use crate::{
    Target,
    api::call,
    finding::{Finding, Report},
};

pub struct Options {
    /// The size to try, in place of the cheapest.
    pub size: Option<String>,
    /// For all the steps together. The clean-up gets as long again.
    pub timeout: Period,
    pub reboot: bool,
}

/// A verification that is ready to run.
pub struct Verification {
    pub(super) cloud: Arc<dyn Provider>,
    pub(super) client: Client,
    pub(super) capabilities: ProviderCapabilities,
    pub(super) size: Size,
    pub(super) order: ResizeOrder,
    pub(super) periods: Periods,
    pub(super) options: Options,
    pub(super) report: Report,
}

/// `None` if the reads already show a difference, which `show` has been told.
pub async fn prepare(target: &Target, options: Options, show: fn(&Finding)) -> Result<Option<Verification>> {
    let (server, install) = (target.server().await?, target.install().await?);
    let config = target.one_of(&install.config)?;
    let (cloud, client) = (install.cloud(config).await?, server.client);
    let version = call(format!("use {}", server.name), client.apiserver_version()).await?.git_version;
    let nodes = call("list the nodes", Api::<core::Node>::all(client.clone()).list(&Default::default())).await?;
    let nodes: Vec<Node> = nodes.iter().map(convert::node).collect();
    let mut report = Report { show, wrong: 0 };
    let (own, provider) = (env!("CARGO_PKG_VERSION"), config.provider.info().key);
    report.add([Finding::ok("versions", format!("loadline {own}, provider {provider}, Kubernetes {version}"))]);

    let periods = config.settings.periods;
    let (deadline, pause) =
        (Instant::now() + Duration::from(options.timeout.min(periods.max_cloud_call_delay)), periods.cloud_busy);
    let read = async {
        let pools = retried(deadline, pause, || cloud.list_node_pools()).await?;
        let (capabilities, sizes) = retried(deadline, pause, || cloud.capabilities_and_sizes()).await?;
        let size = choose_size(sizes, options.size.as_deref());
        let name = size.as_ref().map_or("", |size| &size.name);
        let left = retried(deadline, pause, || cloud.machines_left(name)).await?;
        anyhow::Ok((pools, capabilities, size, left))
    };
    let (listed, capabilities, size, left) = match read.await {
        Ok(read) => read,
        Err(error) => {
            report.add([Finding::wrong(
                "scopes",
                format!("{error:#}"),
                "docs/reference/providers.md lists what the token needs.",
            )]);
            return Ok(None);
        }
    };
    let name = &capabilities.provider;
    ensure!(
        !capabilities.adopts_only,
        "verify makes a node pool, which loadline never does on {name}; use `loadline doctor`"
    );
    let size = size?;
    ensure!(!listed.upgrading, "the cloud is upgrading the cluster; try again when it is done");
    report.add([Finding::ok("scopes", "the token can read the cluster, the sizes and the quota")]);
    report.add([match machines_among(listed.machines(), &nodes) {
        Ok(ours) => {
            Finding::ok("identity", format!("{} of the cloud's are Nodes here", counted(ours.len(), "machine")))
        }
        Err(error) => {
            Finding::wrong("identity", error.to_string(), "docs/reference/providers.md shows how to find it.")
        }
    }]);
    let room = format!("the account has room for {left} more of {}", size.name);
    report.add([match left {
        NODES.. => Finding::ok("quota", room),
        _ => Finding::wrong("quota", format!("{room}, and {NODES} are needed"), "Ask the cloud to raise the limit."),
    }]);
    let leftovers = listed.pools.iter().filter(|pool| pool.labels.contains_key(LABEL));
    report.add(leftovers.map(|pool| {
        let fix = "Unless that run is still going, delete the pool at the cloud: it is being billed.";
        Finding::note("leftover", format!("the pool {} is from another run of verify", pool.name), fix)
    }));

    // The name lacks the prefix of loadline's own node pools, so a running install leaves it alone.
    let id = format!("{:08x}", rand::random::<u32>());
    let order = ResizeOrder {
        node_pool: format!("loadline-verify-{id}"),
        size: size.name.clone(),
        target_count: 1,
        labels: [(LABEL.to_owned(), id.clone())].into(),
        taints: vec![Taint::no_schedule(LABEL, &id)],
        ..ResizeOrder::default()
    };
    let is_sound = report.wrong == 0;
    Ok(is_sound.then_some(Verification { cloud, client, capabilities, size, order, periods, options, report }))
}

fn choose_size(sizes: Vec<Size>, named: Option<&str>) -> Result<Size> {
    let mut for_sale = sizes.into_iter().filter(|size| !size.withdrawn);
    match named {
        Some(name) => for_sale
            .find(|size| size.name == name)
            .with_context(|| format!("--size: the cloud does not sell {name:?} here")),
        None => (for_sale.filter(|size| size.price.is_some() && !size.has_gpu() && !is_spot(&size.name)))
            .min_by_key(|size| size.price)
            .context("no size has a known price; name one with --size"),
    }
}

/// The most that the nodes cost if they run for `time`.
fn most_cost(capabilities: &ProviderCapabilities, hourly: Money, time: Period) -> Money {
    let hour = Period::mins(60).as_millis();
    let billed =
        if capabilities.bills_by_hour { (time.as_millis() + hour - 1) / hour * hour } else { time.as_millis() };
    let (least_time, least) = capabilities.least_billed;
    let each = Money::from_millionths(hourly.times(billed.max(least_time.as_millis())).millionths() / hour);
    each.max(least).times(NODES)
}

impl Verification {
    /// What it will do, and cost.
    pub fn describe(&self) -> String {
        let Self { capabilities, size, order, options, .. } = self;
        let cost = match size.price {
            Some(price) => {
                let most = most_cost(capabilities, price, options.timeout.times(2)) + Money::from_millionths(4_999);
                format!("A node costs ${price} an hour, so this costs at most ${}.", most.to_cents_string())
            }
            None => "The price of this size is not known.".to_owned(),
        };
        let reboot = if options.reboot { ", reboots the other" } else { "" };
        format!(
            "verify makes the pool {} at {}, with one tainted node of {}.\n\
             It grows the pool to {NODES}, deletes one node by its ID{reboot}, and removes the pool. It changes nothing else.\n\
             It stops after {}, and takes at most as long again to clean up. {cost}",
            order.node_pool, capabilities.provider, size.name, options.timeout
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cheapest_size_is_tried_and_costs_cents_by_each_clouds_rule() {
        let tried = |provider: &str| {
            let static_prices = loadline_cloud::static_prices(provider).unwrap();
            let size = choose_size(static_prices.sizes, None).unwrap();
            let cost = |minutes| most_cost(&static_prices.capabilities, size.price.unwrap(), Period::mins(minutes));
            format!("{} {} {}", size.name, cost(10), cost(90))
        };
        assert_eq!(tried("digitalocean"), "s-1vcpu-2gb 0.02 0.05358");
        assert_eq!(tried("civo"), "g4s.kube.xsmall 0.01488 0.02976");
    }
}

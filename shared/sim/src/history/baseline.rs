//! Finds the best pool of one size under Cluster Autoscaler's rule for removal: what a careful operator has today.

use std::{collections::BTreeMap, sync::Arc};

use loadline_planner::{Request, plan_scale_up};
use loadline_types::{
    Cluster, Load, Money, Period, Placement, Pod, Policy, Pool, Resources, ScaleDown, ScaleUp, Snapshot, Timestamp,
};

use super::{Figures, Scenario};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Baseline {
    pub size: String,
    pub figures: Figures,
}

impl Scenario {
    /// `None` if no one size can hold the pods. Sizes are played from the likeliest, until none is left that could cost
    /// less. `progress` is told each size and its simulated time.
    pub fn best_baseline(&self, progress: impl Fn(&str, Timestamp)) -> std::io::Result<Option<Baseline>> {
        let mut best: Option<Baseline> = None;
        for (least_cost, size) in self.sizes_by_least_cost() {
            if best.as_ref().is_some_and(|best| best.figures.pods_unplaced == 0 && best.figures.cost <= least_cost) {
                break;
            }
            let figures = self.with_one_size(&size).play(|at| progress(&size, at))?.figures;
            let merit = |figures: &Figures| (figures.pods_unplaced, figures.cost);
            if best.as_ref().is_none_or(|best| merit(&figures) < merit(&best.figures)) {
                best = Some(Baseline { size, figures });
            }
        }
        Ok(best)
    }

    /// Every pool that may buy the size buys no other. Nodes go when at most half used, and none is replaced.
    pub fn with_one_size(&self, size: &str) -> Self {
        let mut scenario = self.clone();
        let offers = Snapshot::new(&self.input.cluster, &self.inventory, self.load.began).offers;
        for pool in scenario.input.cluster.pools.values_mut().map(Arc::make_mut) {
            let has_size = offers.iter().any(|offer| offer.pool == pool.name && offer.size == size);
            let scale_down = ScaleDown {
                policy: Policy::Consolidate,
                below_cpu: 50,
                below_memory: 50,
                min_saving: 100,
                eviction_cost: Money::ZERO,
                guide_scale_in: false,
                ..pool.scale_down.clone()
            };
            *pool = Pool {
                sizes: if has_size { vec![size.to_owned()] } else { pool.sizes.clone() },
                scale_up: ScaleUp { forecast: false, ..pool.scale_up.clone() },
                scale_down,
                ..pool.clone()
            };
        }
        scenario
    }

    /// The sizes that place as many kinds of pod as all sizes together, each with a cost that it cannot go below.
    fn sizes_by_least_cost(&self) -> Vec<(Money, String)> {
        let snapshot = Snapshot::new(&self.input.cluster, &self.inventory, self.load.began);
        let offers = snapshot.offers.iter().filter_map(|offer| Some((&offer.size, (offer.price?, &offer.allocatable))));
        let unplaceable = self.unplaceable_templates();
        let mut sizes: Vec<(Money, String)> = (offers.collect::<BTreeMap<_, _>>().into_iter())
            .filter(|(size, _)| self.with_one_size(size).unplaceable_templates() <= unplaceable)
            .map(|(size, (price, allocatable))| (self.least_cost(price, allocatable), size.clone()))
            .collect();
        sizes.sort();
        sizes
    }

    /// How many workloads have a pod that no node can be bought for.
    fn unplaceable_templates(&self) -> usize {
        let mut cluster: Cluster = self.input.cluster.with_only(|_, _| false);
        cluster.nodes.clear();
        let mut request = Request::default();
        for template in &self.input.templates {
            let (key, placement) = (template.workload.id.key.clone(), Placement::Waiting { since: self.load.began });
            request.pods.push(key.clone());
            cluster.insert_pod(Pod { key, placement, ..Pod::default() }, template.shape.clone());
        }
        plan_scale_up(&Snapshot::new(&cluster, &self.inventory, self.load.began), &request).unplaceable.len()
    }

    /// What the load would cost if its pods packed perfectly, and every node went at once.
    fn least_cost(&self, price: Money, allocatable: &Resources) -> Money {
        let (cluster, templates) = (&self.input.cluster, &self.input.templates);
        let everywhere = cluster.daemon_sets.values().map(|set| &set.shape);
        let everywhere = everywhere.filter(|shape| shape.node_selector.is_empty() && shape.node_affinity.is_none());
        let usable = Load::of(allocatable) - everywhere.map(|shape| Load::of(&shape.requests)).sum();
        let mut replicas: Vec<u32> = templates.iter().map(|template| template.workload.desired).collect();
        let (mut node_millis, mut since) = (0, self.load.began);
        for change in self.load.changes.iter().map(Some).chain([None]) {
            let loads = templates
                .iter()
                .zip(&replicas)
                .map(|(it, count)| Load::of(&it.shape.requests).scaled((*count).into(), 1));
            let nodes = (loads.sum::<Load>().share_of(usable) + Load::WHOLE - 1) / Load::WHOLE;
            let until = change.map_or(self.load.ended, |change| change.at);
            node_millis += i128::from(nodes) * i128::from((until - since).as_millis());
            since = until;
            if let Some(change) = change {
                replicas[change.template] = change.replicas;
            }
        }
        let millionths = node_millis * i128::from(price.millionths()) / i128::from(Period::mins(60).as_millis());
        Money::from_millionths(millionths.try_into().unwrap_or(i64::MAX))
    }
}

//! Implements kube-scheduler's filters, and the part of its scoring that pods' preferences set.

use loadline_types::TaintEffect;

use super::{Layout, NodeState};
use crate::{
    Rule,
    world::{Check, Constraint, PODS, PodClass},
};

/// What an untolerated `PreferNoSchedule` taint weighs: as much as the strongest preferred term.
const SOFT_TAINT_WEIGHT: i64 = 100;

/// A resource that is not requested is not checked, even on an overcommitted node.
pub(crate) fn fits_within(free: &[i128], demand: &[i64]) -> bool {
    demand.iter().zip(free).all(|(amount, free)| i128::from(*amount) <= *free || *amount == 0)
}

impl<'w> Layout<'w> {
    /// Whether the pod could be planned onto the node now.
    pub(crate) fn can_schedule(&self, pod: usize, node: usize) -> bool {
        let class = self.world.pods[pod].class;
        self.has_room(class, node) && self.checks(class).all(|check| self.passes(check, node))
    }

    /// As [`Self::can_schedule`], but ignores inter-pod constraints.
    pub(crate) fn has_room(&self, class: usize, node: usize) -> bool {
        let (class, simulated) = (&self.world.classes[class], &self.nodes[node]);
        fits_within(&simulated.free, &class.demand)
            && simulated.state == NodeState::Schedulable
            && self.world.refusal(class, simulated.node_info).is_none()
            && self.shortage(class, node).is_none()
    }

    /// The first rule that the pod would break there.
    pub(crate) fn broken_rule(&self, pod: usize, node: usize) -> Option<Rule> {
        let class = self.world.class_of(pod);
        let lacking = self.lacking(class, node).map(|dimension| match dimension {
            PODS => Rule::PodCount,
            _ if dimension < self.world.dimensions.resources.len() => Rule::Resources,
            _ => Rule::AttachLimit,
        });
        let between_pods = || {
            self.failed_check(pod, node).map(|check| match check.constraint {
                Constraint::AntiAffinity => Rule::PodAntiAffinity,
                Constraint::OthersAntiAffinity => Rule::OthersAntiAffinity,
                Constraint::Affinity { .. } => Rule::PodAffinity,
                Constraint::Spread { .. } => Rule::Spread,
            })
        };
        let refusal = self.world.refusal(class, self.nodes[node].node_info);
        refusal.or(lacking).or_else(|| self.shortage(class, node)).or_else(between_pods)
    }

    /// A sentence about a rule that [`Self::broken_rule`] gave. Counts are left out, so that it seldom changes.
    pub(crate) fn describe(&self, rule: Rule, pod: usize, node: usize) -> String {
        let (class, node_info, topology) = (self.world.class_of(pod), self.node_info(node), &self.world.topology);
        let check = self.failed_check(pod, node);
        let key = check.map_or("", |check| topology.topology_keys[topology.counters[check.counter].topology_key].key);
        let unlabelled = check.is_some_and(|check| self.count_at(check.counter, node).is_none());
        let text = match rule {
            Rule::CannotTell => class.unsupported.clone(),
            Rule::Claim => class.storage.problem.clone(),
            Rule::Gated => Some("it has a scheduling gate".to_owned()),
            Rule::Cordon => Some("the node is cordoned".to_owned()),
            Rule::Taint => {
                node_info.untolerated_taint(class.shape).map(|it| format!("it does not tolerate the taint {it}"))
            }
            Rule::NodeSelector => {
                node_info.missing_label(class.shape).map(|(key, value)| format!("it selects the label {key}={value}"))
            }
            Rule::Tenant => Some(node_info.tenant.map_or("its tenant has a pool of its own".to_owned(), |name| {
                format!("the node is for tenant {name} alone")
            })),
            Rule::NodeAffinity => Some("no term of its node affinity matches".to_owned()),
            Rule::HostPort => Some("one of its host ports is in use".to_owned()),
            Rule::VolumeZone => Some("one of its volumes cannot be had there".to_owned()),
            Rule::PodCount | Rule::Resources | Rule::AttachLimit => self.lacking(class, node).map(|dimension| {
                let left = i64::try_from(self.nodes[node].free[dimension].max(0)).unwrap_or(i64::MAX);
                let say = |amount| self.world.dimensions.describe(dimension, amount);
                format!("it needs {}, with {} left", say(class.demand[dimension]), say(left))
            }),
            Rule::PodAffinity if !class.storage.together.is_empty() => {
                Some(format!("it shares its claim {} with a pod on another node", class.storage.together[0]))
            }
            Rule::PodAffinity | Rule::Spread if unlabelled => Some(format!("it needs a node with the label {key}")),
            Rule::PodAffinity => Some(format!("its pod affinity finds no matching pod in the same {key}")),
            Rule::PodAntiAffinity => Some(format!("its anti-affinity finds a matching pod in the same {key}")),
            Rule::OthersAntiAffinity => Some(format!("a pod in the same {key} has an anti-affinity to it")),
            Rule::Spread => Some(format!("its spread over {key} would pass its maxSkew")),
        };
        text.unwrap_or_else(|| "the node cannot take it".to_owned())
    }

    fn lacking(&self, class: &PodClass, node: usize) -> Option<usize> {
        (class.demand.iter().zip(&self.nodes[node].free)).position(|(amount, free)| !fits_within(&[*free], &[*amount]))
    }

    fn failed_check(&self, pod: usize, node: usize) -> Option<&'w Check> {
        self.checks(self.world.pods[pod].class).find(|check| !self.passes(check, node))
    }

    /// Checks host ports, and the volumes that a plain sum does not cover.
    fn shortage(&self, class: &'w PodClass<'w>, node: usize) -> Option<Rule> {
        let simulated = &self.nodes[node];
        if !class.shape.host_ports.is_empty()
            && simulated.with_ports.iter().any(|other| class.clashes_with(&self.world.classes[*other]))
        {
            return Some(Rule::HostPort);
        }
        let unattached = || class.storage.shared.iter().filter(|(_, claim)| !simulated.shared_claims.contains(claim));
        for (driver, _) in unattached() {
            let more = unattached().filter(|(other, _)| other == driver).count() as i128;
            let over = |dimension: usize| i128::from(class.demand[dimension]) + more > simulated.free[dimension];
            if self.world.dimensions.of_driver(driver).is_some_and(over) {
                return Some(Rule::AttachLimit);
            }
        }
        (!class.storage.unbound_claims.is_empty() && self.free_volumes(class, node).is_none())
            .then_some(Rule::VolumeZone)
    }

    /// The free volumes that the class's claims would take there, if each claim can be served.
    pub(super) fn free_volumes(&self, class: &'w PodClass<'w>, node: usize) -> Option<Vec<&'w str>> {
        let node_info = self.node_info(node);
        let mut picked = Vec::new();
        for claim in &class.storage.unbound_claims {
            let mut untaken =
                claim.free.iter().filter(|volume| !self.taken.contains_key(volume.0) && !picked.contains(&volume.0));
            match untaken.find(|(_, affinity)| affinity.is_none_or(|terms| node_info.matches_any(terms))) {
                Some((name, _)) => picked.push(*name),
                None if claim.can_be_provisioned_for(node_info) => {}
                None => return None,
            }
        }
        Some(picked)
    }

    /// The inter-pod constraints that a class must pass in this layout.
    pub(crate) fn checks(&self, class: usize) -> impl Iterator<Item = &'w Check> {
        let pod_class = &self.world.classes[class];
        let hardened = pod_class
            .soft
            .iter()
            .enumerate()
            .filter(move |(index, _)| self.hardened_preferences.contains(&(class, *index)));
        pod_class.checks.iter().chain(hardened.map(|(_, (check, _))| check))
    }

    /// The counter's count in the node's domain; `None` if the node lacks the label.
    pub(crate) fn count_at(&self, counter: usize, node: usize) -> Option<u32> {
        let domain = self.domain(self.world.topology.counters[counter].topology_key, node)?;
        Some(self.counts[counter].by_domain.get(domain))
    }

    /// How many domains a spread has.
    pub(crate) fn domains_of(&self, counter: usize) -> u32 {
        self.world.topology.counters[counter].node_set.map_or(0, |node_set| self.domains[node_set].keys())
    }

    /// The lowest count among a spread's domains.
    pub(crate) fn least(&self, counter: usize) -> u32 {
        self.counts[counter].least(self.domains_of(counter))
    }

    pub(crate) fn passes(&self, check: &Check, node: usize) -> bool {
        let count = self.count_at(check.counter, node);
        match check.constraint {
            Constraint::AntiAffinity | Constraint::OthersAntiAffinity => count.is_none_or(|count| count == 0),
            Constraint::Affinity { group, counts_itself } => {
                let first_of_group = || counts_itself && self.counts[group.0..group.1].iter().all(|it| it.total == 0);
                count.is_some_and(|count| count > 0 || first_of_group())
            }
            Constraint::Spread { max_skew, min_domains, counts_itself } => count.is_some_and(|count| {
                let least = if self.domains_of(check.counter) < min_domains { 0 } else { self.least(check.counter) };
                count + u32::from(counts_itself) <= least.saturating_add(max_skew)
            }),
        }
    }

    /// The weight of the preferences that a pod of this class would go against there.
    pub(crate) fn preference_penalty(&self, class: usize, node: usize) -> i64 {
        let (class, node_info) = (&self.world.classes[class], self.node_info(node));
        let soft_taints = node_info.taints.iter().filter(|taint| {
            taint.effect == TaintEffect::PreferNoSchedule && !class.shape.tolerations.iter().any(|t| t.tolerates(taint))
        });
        let unmet = class.shape.preferred_nodes.iter().filter(|preferred| !node_info.matches(&preferred.term));
        let between_pods = class.soft.iter().map(|(check, weight)| {
            let count = self.count_at(check.counter, node);
            let times = match check.constraint {
                Constraint::AntiAffinity | Constraint::OthersAntiAffinity => count.unwrap_or(0),
                Constraint::Affinity { .. } => u32::from(count.is_none_or(|count| count == 0)),
                Constraint::Spread { .. } => count.unwrap_or(self.counts[check.counter].total + 1),
            };
            weight * i64::from(times)
        });
        soft_taints.count() as i64 * SOFT_TAINT_WEIGHT
            + unmet.map(|preferred| i64::from(preferred.weight)).sum::<i64>()
            + between_pods.sum::<i64>()
    }
}

//! kube-scheduler's filters, and the part of its scoring that users ask for.

use loadline_types::TaintEffect;

use super::{Layout, NodeState};
use crate::{
    Rule,
    world::{Check, PODS, PodClass, Test},
};

/// What an untolerated `PreferNoSchedule` taint weighs: as much as the strongest preferred term.
const SOFT_TAINT_WEIGHT: i64 = 100;

/// A resource that is not requested is not checked, even on an overcommitted node.
pub(crate) fn holds(free: &[i128], demand: &[i64]) -> bool {
    demand.iter().zip(free).all(|(amount, free)| i128::from(*amount) <= *free || *amount == 0)
}

impl<'w> Layout<'w> {
    /// Whether the pod could be planned onto the spot now.
    pub(crate) fn takes(&self, pod: usize, spot: usize) -> bool {
        let kind = self.world.pods[pod].kind;
        self.has_room(kind, spot) && self.checks(kind).all(|check| self.passes(check, spot))
    }

    /// As [`Self::takes`], but for the rules between pods.
    pub(crate) fn has_room(&self, kind: usize, spot: usize) -> bool {
        let (kind, here) = (&self.world.kinds[kind], &self.spots[spot]);
        holds(&here.free, &kind.demand)
            && here.node_state == NodeState::Open
            && self.world.refusal(kind, here.site).is_none()
            && self.shortage(kind, spot).is_none()
    }

    /// The first rule that the pod would break there.
    pub(crate) fn broken_rule(&self, pod: usize, spot: usize) -> Option<Rule> {
        let kind = self.world.kind_of(pod);
        let lacking = self.lacking(kind, spot).map(|dimension| match dimension {
            PODS => Rule::PodCount,
            _ if dimension < self.world.dimensions.resources.len() => Rule::Resources,
            _ => Rule::AttachLimit,
        });
        let between_pods = || {
            self.failed_check(pod, spot).map(|check| match check.test {
                Test::Apart => Rule::PodAntiAffinity,
                Test::Unwelcome => Rule::OthersAntiAffinity,
                Test::Near { .. } => Rule::PodAffinity,
                Test::Spread { .. } => Rule::Spread,
            })
        };
        let refusal = self.world.refusal(kind, self.spots[spot].site);
        refusal.or(lacking).or_else(|| self.shortage(kind, spot)).or_else(between_pods)
    }

    /// A sentence about a rule that [`Self::broken_rule`] gave. Counts are left out, so that it seldom changes.
    pub(crate) fn describe(&self, rule: Rule, pod: usize, spot: usize) -> String {
        let (kind, site, topology) = (self.world.kind_of(pod), self.site(spot), &self.world.topology);
        let check = self.failed_check(pod, spot);
        let key = check.map_or("", |check| topology.axes[topology.tallies[check.tally].axis].key);
        let unlabelled = check.is_some_and(|check| self.count_at(check.tally, spot).is_none());
        let text = match rule {
            Rule::CannotTell => kind.shape.unsupported.clone(),
            Rule::Claim => kind.storage.problem.clone(),
            Rule::Gated => Some("it has a scheduling gate".to_owned()),
            Rule::Cordon => Some("the node is cordoned".to_owned()),
            Rule::Taint => site.repelling_taint(kind.shape).map(|it| format!("it does not tolerate the taint {it}")),
            Rule::NodeSelector => {
                site.missing_label(kind.shape).map(|(key, value)| format!("it selects the label {key}={value}"))
            }
            Rule::Tenant => Some(site.tenant.map_or("its tenant has a pool of its own".to_owned(), |name| {
                format!("the node is for tenant {name} alone")
            })),
            Rule::NodeAffinity => Some("no term of its node affinity matches".to_owned()),
            Rule::HostPort => Some("one of its host ports is in use".to_owned()),
            Rule::VolumeZone => Some("one of its volumes cannot be had there".to_owned()),
            Rule::PodCount | Rule::Resources | Rule::AttachLimit => self.lacking(kind, spot).map(|dimension| {
                let left = i64::try_from(self.spots[spot].free[dimension].max(0)).unwrap_or(i64::MAX);
                let say = |amount| self.world.dimensions.describe(dimension, amount);
                format!("it needs {}, with {} left", say(kind.demand[dimension]), say(left))
            }),
            Rule::PodAffinity if !kind.storage.together.is_empty() => {
                Some(format!("it shares its claim {} with a pod on another node", kind.storage.together[0]))
            }
            Rule::PodAffinity | Rule::Spread if unlabelled => Some(format!("it needs a node with the label {key}")),
            Rule::PodAffinity => Some(format!("its pod affinity finds no matching pod in the same {key}")),
            Rule::PodAntiAffinity => Some(format!("its anti-affinity finds a matching pod in the same {key}")),
            Rule::OthersAntiAffinity => Some(format!("a pod in the same {key} has an anti-affinity to it")),
            Rule::Spread => Some(format!("its spread over {key} would pass its maxSkew")),
        };
        text.unwrap_or_else(|| "the node cannot take it".to_owned())
    }

    fn lacking(&self, kind: &PodClass, spot: usize) -> Option<usize> {
        (kind.demand.iter().zip(&self.spots[spot].free)).position(|(amount, free)| !holds(&[*free], &[*amount]))
    }

    fn failed_check(&self, pod: usize, spot: usize) -> Option<&'w Check> {
        self.checks(self.world.pods[pod].kind).find(|check| !self.passes(check, spot))
    }

    /// Host ports, and the volumes that a plain sum does not cover.
    fn shortage(&self, kind: &'w PodClass<'w>, spot: usize) -> Option<Rule> {
        let here = &self.spots[spot];
        if !kind.shape.host_ports.is_empty()
            && here.with_ports.iter().any(|other| kind.clashes_with(&self.world.kinds[*other]))
        {
            return Some(Rule::HostPort);
        }
        let unattached = || kind.storage.shared.iter().filter(|(_, claim)| !here.shared_claims.contains(claim));
        for (driver, _) in unattached() {
            let more = unattached().filter(|(other, _)| other == driver).count() as i128;
            let over = |dimension: usize| i128::from(kind.demand[dimension]) + more > here.free[dimension];
            if self.world.dimensions.of_driver(driver).is_some_and(over) {
                return Some(Rule::AttachLimit);
            }
        }
        (!kind.storage.wants.is_empty() && self.free_volumes(kind, spot).is_none()).then_some(Rule::VolumeZone)
    }

    /// The free volumes that the kind's claims would take there, if each claim can be served.
    pub(super) fn free_volumes(&self, kind: &'w PodClass<'w>, spot: usize) -> Option<Vec<&'w str>> {
        let site = self.site(spot);
        let mut picked = Vec::new();
        for want in &kind.storage.wants {
            let mut untaken = want.free.iter().filter(|it| !self.taken.contains_key(it.0) && !picked.contains(&it.0));
            match untaken.find(|(_, affinity)| affinity.is_none_or(|terms| site.matches_any(terms))) {
                Some((name, _)) => picked.push(*name),
                None if want.can_be_made_for(site) => {}
                None => return None,
            }
        }
        Some(picked)
    }

    /// The rules between pods that bind a kind in this layout.
    pub(crate) fn checks(&self, kind: usize) -> impl Iterator<Item = &'w Check> {
        let details = &self.world.kinds[kind];
        let guarded = details.soft.iter().enumerate().filter(move |(at, _)| self.guards.contains(&(kind, *at)));
        details.checks.iter().chain(guarded.map(|(_, (check, _))| check))
    }

    /// The tally's count in the spot's domain; `None` if the spot lacks the label.
    pub(crate) fn count_at(&self, tally: usize, spot: usize) -> Option<u32> {
        let domain = self.domain(self.world.topology.tallies[tally].axis, spot)?;
        Some(self.counts[tally].by_domain.get(domain))
    }

    /// How many domains a spread has.
    pub(crate) fn domains_of(&self, tally: usize) -> u32 {
        self.world.topology.tallies[tally].field.map_or(0, |field| self.domains[field].keys())
    }

    /// The lowest count among a spread's domains.
    pub(crate) fn least(&self, tally: usize) -> u32 {
        self.counts[tally].least(self.domains_of(tally))
    }

    pub(crate) fn passes(&self, check: &Check, spot: usize) -> bool {
        let count = self.count_at(check.tally, spot);
        match check.test {
            Test::Apart | Test::Unwelcome => count.is_none_or(|count| count == 0),
            Test::Near { group, counts_itself } => {
                let first_of_group = || counts_itself && self.counts[group.0..group.1].iter().all(|it| it.total == 0);
                count.is_some_and(|count| count > 0 || first_of_group())
            }
            Test::Spread { max_skew, min_domains, counts_itself } => count.is_some_and(|count| {
                let least = if self.domains_of(check.tally) < min_domains { 0 } else { self.least(check.tally) };
                count + u32::from(counts_itself) <= least.saturating_add(max_skew)
            }),
        }
    }

    /// The weight of the preferences that a pod of this kind would go against there.
    pub(crate) fn discomfort(&self, kind: usize, spot: usize) -> i64 {
        let (kind, site) = (&self.world.kinds[kind], self.site(spot));
        let soft_taints = site.taints.iter().filter(|taint| {
            taint.effect == TaintEffect::PreferNoSchedule && !kind.shape.tolerations.iter().any(|t| t.tolerates(taint))
        });
        let unmet = kind.shape.preferred_nodes.iter().filter(|preferred| !site.matches(&preferred.term));
        let between_pods = kind.soft.iter().map(|(check, weight)| {
            let count = self.count_at(check.tally, spot);
            let times = match check.test {
                Test::Apart | Test::Unwelcome => count.unwrap_or(0),
                Test::Near { .. } => u32::from(count.is_none_or(|count| count == 0)),
                Test::Spread { .. } => count.unwrap_or(self.counts[check.tally].total + 1),
            };
            weight * i64::from(times)
        });
        soft_taints.count() as i64 * SOFT_TAINT_WEIGHT
            + unmet.map(|preferred| i64::from(preferred.weight)).sum::<i64>()
            + between_pods.sum::<i64>()
    }
}

//! Compiles pod affinity, anti-affinity and topology spread constraints into checks on counts of pods per domain.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Cluster, Key, Labels, NodeTerm, Operator, PodShape, PodTerm, Selector, Spread, Toleration, keys};

use super::{Check, Constraint, NodeInfo, PodClass};

/// The weight of a soft spread: that of the strongest preferred term.
const SOFT_SPREAD_WEIGHT: i64 = 100;

/// A topology key, with its values numbered.
pub(crate) struct TopologyKey<'a> {
    pub key: &'a str,
    /// Each new node is a domain of its own.
    pub per_node: bool,
    pub domain_by_node_info: Vec<Option<u32>>,
}

/// The nodes that a spread constraint counts.
pub(crate) struct SpreadNodeSet {
    pub topology_key: usize,
    /// By `NodeInfo`.
    pub is_eligible: Vec<bool>,
    pub honours_taints: bool,
}

/// One count of pods per domain.
pub(crate) struct DomainCounter {
    pub topology_key: usize,
    /// Set for a spread constraint.
    pub node_set: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Topology<'a> {
    pub topology_keys: Vec<TopologyKey<'a>>,
    pub node_sets: Vec<SpreadNodeSet>,
    pub counters: Vec<DomainCounter>,
}

/// The pods that a counter counts.
enum Counted<'a> {
    /// The pods that every term selects. For anti-affinity, `holders` is the counter of the pods that carry the term.
    Terms {
        terms: &'a [PodTerm],
        holders: Option<(usize, Option<i64>)>,
    },
    Peers {
        namespace: &'a str,
        selector: &'a Selector,
    },
}

type NodeSetKey<'a> = (usize, Vec<&'a str>, Option<(&'a Labels, &'a Option<Vec<NodeTerm>>)>, Option<&'a [Toleration]>);

struct Compiler<'a, 's> {
    cluster: &'a Cluster,
    node_infos: &'s [NodeInfo<'a>],
    topology: Topology<'a>,
    counted: Vec<(usize, Counted<'a>)>,
    node_sets: BTreeMap<NodeSetKey<'a>, usize>,
    anti_affinity_counters: BTreeMap<(&'a PodTerm, Option<i64>), usize>,
    affinity_counters: BTreeMap<&'a [PodTerm], usize>,
    /// By the claim that only one node can mount.
    claim_counters: BTreeMap<&'a Key, usize>,
    spread_counters: BTreeMap<(&'a str, Option<&'a Selector>, usize), usize>,
}

/// Fills in each class's checks, and the counters that count it.
pub(super) fn compile<'a>(
    cluster: &'a Cluster,
    node_infos: &[NodeInfo<'a>],
    classes: &mut [PodClass<'a>],
) -> Topology<'a> {
    let mut compiler = Compiler {
        cluster,
        node_infos,
        topology: Topology::default(),
        counted: Vec::new(),
        node_sets: BTreeMap::new(),
        anti_affinity_counters: BTreeMap::new(),
        affinity_counters: BTreeMap::new(),
        claim_counters: BTreeMap::new(),
        spread_counters: BTreeMap::new(),
    };
    classes.iter_mut().for_each(|class| compiler.add_rules(class));
    compiler.match_classes(classes);
    let mut watched = vec![false; compiler.topology.counters.len()];
    for class in classes.iter().filter(|class| class.movable) {
        class
            .checks
            .iter()
            .chain(class.soft.iter().map(|(check, _)| check))
            .for_each(|check| watched[check.counter] = true);
    }
    for class in classes {
        class.counted_in.retain(|counter| watched[*counter]);
        class.counted_in.sort_unstable();
        class.counted_in.dedup();
    }
    compiler.topology
}

/// The label keys that any inter-pod constraint selects by.
pub(super) fn selected_keys(cluster: &Cluster) -> BTreeSet<&str> {
    let shapes = cluster.shapes().map(|(_, shape, _)| shape).chain(cluster.daemon_sets.values().map(|set| &set.shape));
    let selectors = shapes.flat_map(|shape| {
        let preferred = shape.preferred_affinity.iter().chain(&shape.preferred_anti_affinity).map(|it| &it.term);
        let terms = shape.affinity.iter().chain(&shape.anti_affinity).chain(preferred);
        terms.map(|term| &term.selector).chain(shape.spread.iter().map(|spread| &spread.selector)).flatten()
    });
    selectors.flat_map(|selector| &selector.0).map(|rule| rule.key.as_str()).collect()
}

/// The namespaces whose pods the constraints of these pods can select, or `None` if that may be any.
pub(super) fn selected_namespaces<'a>(cluster: &'a Cluster, pods: &[Key]) -> Option<BTreeSet<&'a str>> {
    let shapes: BTreeSet<_> = pods.iter().filter_map(|key| Some(cluster.pod(key)?.shape)).collect();
    let mut namespaces = BTreeSet::new();
    for shape in shapes.into_iter().filter_map(|id| cluster.shape(id)) {
        let preferred = shape.preferred_affinity.iter().chain(&shape.preferred_anti_affinity).map(|it| &it.term);
        for term in shape.affinity.iter().chain(&shape.anti_affinity).chain(preferred) {
            namespaces
                .extend(term.namespace_selector.is_none().then_some(&term.namespaces)?.iter().map(String::as_str));
        }
        namespaces.extend(shape.spread.first().map(|_| shape.namespace.as_str()));
    }
    Some(namespaces)
}

impl<'a> Compiler<'a, '_> {
    fn add_rules(&mut self, class: &mut PodClass<'a>) {
        let shape = class.shape;
        let required = shape.anti_affinity.iter().map(|term| (term, None));
        let preferred = shape.preferred_anti_affinity.iter().map(|it| (&it.term, Some(i64::from(it.weight))));
        for (term, weight) in required.chain(preferred) {
            let selected = self.anti_affinity_counter(term, weight);
            class.counted_in.push(selected + 1);
            class.add_check(Check { counter: selected, constraint: Constraint::AntiAffinity }, weight);
        }
        for claim in class.storage.together.clone() {
            let counter = self.claim_counters.get(claim).copied().unwrap_or_else(|| self.counter(keys::HOSTNAME, None));
            self.claim_counters.insert(claim, counter);
            class.counted_in.push(counter);
            class.add_check(
                Check {
                    counter,
                    constraint: Constraint::Affinity { group: (counter, counter + 1), counts_itself: true },
                },
                None,
            );
        }
        if !class.movable {
            return;
        }
        self.add_affinity(class, &shape.affinity, None);
        for preferred in &shape.preferred_affinity {
            self.add_affinity(class, std::slice::from_ref(&preferred.term), Some(preferred.weight.into()));
        }
        for spread in &shape.spread {
            let counts_itself = spread.selector.as_ref().is_some_and(|selector| class.has_labels(selector));
            let constraint =
                Constraint::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains, counts_itself };
            let counter = self.spread_counter(shape, spread);
            class.add_check(Check { counter, constraint }, (!spread.hard).then_some(SOFT_SPREAD_WEIGHT));
        }
    }

    /// The counter of the pods that the term selects. The next one counts those that carry it.
    fn anti_affinity_counter(&mut self, term: &'a PodTerm, weight: Option<i64>) -> usize {
        if let Some(known) = self.anti_affinity_counters.get(&(term, weight)) {
            return *known;
        }
        let selected = self.counter(&term.topology_key, None);
        let holders = Some((self.counter(&term.topology_key, None), weight));
        self.counted.push((selected, Counted::Terms { terms: std::slice::from_ref(term), holders }));
        self.anti_affinity_counters.insert((term, weight), selected);
        selected
    }

    fn add_affinity(&mut self, class: &mut PodClass<'a>, terms: &'a [PodTerm], weight: Option<i64>) {
        let next = self.topology.counters.len();
        let first = self.affinity_counters.get(terms).copied().unwrap_or_else(|| {
            for term in terms {
                let counter = self.counter(&term.topology_key, None);
                self.counted.push((counter, Counted::Terms { terms, holders: None }));
            }
            self.affinity_counters.insert(terms, next);
            next
        });
        let group = (first, first + terms.len());
        let counts_itself = terms.iter().all(|term| self.selects(term, class));
        for counter in group.0..group.1 {
            class.add_check(Check { counter, constraint: Constraint::Affinity { group, counts_itself } }, weight);
        }
    }

    fn spread_counter(&mut self, shape: &'a PodShape, spread: &'a Spread) -> usize {
        let node_set = self.node_set(shape, spread);
        let key = (shape.namespace.as_str(), spread.selector.as_ref(), node_set);
        self.spread_counters.get(&key).copied().unwrap_or_else(|| {
            let counter = self.counter(&spread.topology_key, Some(node_set));
            if let Some(selector) = key.1.filter(|selector| !selector.0.is_empty()) {
                self.counted.push((counter, Counted::Peers { namespace: key.0, selector }));
            }
            self.spread_counters.insert(key, counter);
            counter
        })
    }

    fn node_set(&mut self, shape: &'a PodShape, spread: &'a Spread) -> usize {
        let topology_key = self.topology_key(&spread.topology_key);
        let alike = shape.spread.iter().filter(|other| other.hard == spread.hard);
        let key = (
            topology_key,
            alike.map(|other| other.topology_key.as_str()).collect(),
            spread.honour_affinity.then_some((&shape.node_selector, &shape.node_affinity)),
            spread.honour_taints.then_some(shape.tolerations.as_slice()),
        );
        *self.node_sets.entry(key).or_insert_with_key(|(_, needed, ..)| {
            let eligible = |node_info: &NodeInfo| {
                needed.iter().all(|key| node_info.label(key).is_some())
                    && !(spread.honour_affinity && node_info.unselected_by(shape).is_some())
                    && !(spread.honour_taints && node_info.untolerated_taint(shape).is_some())
            };
            let is_eligible = self.node_infos.iter().map(eligible).collect();
            self.topology.node_sets.push(SpreadNodeSet {
                topology_key,
                is_eligible,
                honours_taints: spread.honour_taints,
            });
            self.topology.node_sets.len() - 1
        })
    }

    fn counter(&mut self, key: &'a str, node_set: Option<usize>) -> usize {
        let topology_key = self.topology_key(key);
        self.topology.counters.push(DomainCounter { topology_key, node_set });
        self.topology.counters.len() - 1
    }

    fn topology_key(&mut self, key: &'a str) -> usize {
        self.topology.topology_keys.iter().position(|topology_key| topology_key.key == key).unwrap_or_else(|| {
            let mut numbers = BTreeMap::new();
            let mut number = |value| {
                let next = numbers.len() as u32;
                *numbers.entry(value).or_insert(next)
            };
            let domain_by_node_info =
                self.node_infos.iter().map(|node_info| node_info.label(key).map(&mut number)).collect();
            self.topology.topology_keys.push(TopologyKey { key, per_node: key == keys::HOSTNAME, domain_by_node_info });
            self.topology.topology_keys.len() - 1
        })
    }

    fn selects(&self, term: &PodTerm, class: &PodClass) -> bool {
        let namespace = &class.shape.namespace;
        let by_labels = |selector: &Selector| match self.cluster.namespaces.get(namespace) {
            Some(known) => selector.matches(&known.labels),
            None => selector.matches(&Labels::from([("kubernetes.io/metadata.name".to_owned(), namespace.clone())])),
        };
        term.selector.as_ref().is_some_and(|selector| class.has_labels(selector))
            && (term.namespaces.contains(namespace) || term.namespace_selector.as_ref().is_some_and(by_labels))
    }

    /// Selectors are indexed by a label that they require, so that each class is matched against only a few.
    fn match_classes(&self, classes: &mut [PodClass<'a>]) {
        let mut by_label = BTreeMap::<(&str, &str), Vec<usize>>::new();
        let mut unfiled = Vec::new();
        for (index, (_, counted)) in self.counted.iter().enumerate() {
            let selector = match counted {
                Counted::Terms { terms, .. } => terms.first().and_then(|term| term.selector.as_ref()),
                Counted::Peers { selector, .. } => Some(*selector),
            };
            match selector.into_iter().flat_map(|it| &it.0).find(|rule| rule.operator == Operator::In) {
                Some(rule) => {
                    rule.values.iter().for_each(|value| by_label.entry((&rule.key, value)).or_default().push(index))
                }
                None => unfiled.push(index),
            }
        }
        for class in classes {
            let labels = class.shape.labels.iter().chain(&class.own_labels);
            let filed = labels.filter_map(|(key, value)| by_label.get(&(key.as_str(), value.as_str()))).flatten();
            for index in filed.chain(&unfiled).copied().collect::<BTreeSet<_>>() {
                match &self.counted[index] {
                    (counter, Counted::Terms { terms, holders })
                        if terms.iter().all(|term| self.selects(term, class)) =>
                    {
                        class.counted_in.push(*counter);
                        if let Some((counter, weight)) = *holders {
                            class.add_check(Check { counter, constraint: Constraint::OthersAntiAffinity }, weight);
                        }
                    }
                    (counter, Counted::Peers { namespace, selector })
                        if !class.terminating && class.shape.namespace == *namespace && class.has_labels(selector) =>
                    {
                        class.counted_in.push(*counter);
                    }
                    _ => {}
                }
            }
        }
    }
}

//! Rules between pods, compiled to tests on counts of pods per domain.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Cluster, Key, Labels, NodeTerm, Operator, PodTerm, Selector, Shape, Spread, Toleration, keys};

use super::{NodeInfo, PodClass};

/// The weight of a soft spread: that of the strongest preferred term.
const SOFT_SPREAD_WEIGHT: i64 = 100;

/// A topology key, with its values numbered.
pub(crate) struct Axis<'a> {
    pub key: &'a str,
    /// Each new node is a domain of its own.
    pub per_node: bool,
    pub domain_of_site: Vec<Option<u32>>,
}

/// The nodes that a spread constraint counts.
pub(crate) struct Field {
    pub axis: usize,
    pub has_site: Vec<bool>,
    pub honours_taints: bool,
}

/// One count of pods per domain.
pub(crate) struct Tally {
    pub axis: usize,
    /// Set for a spread constraint.
    pub field: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Check {
    pub tally: usize,
    pub test: Test,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Test {
    /// The domain holds no pod that this pod's term selects.
    Apart,
    /// The domain holds no pod whose term selects this pod.
    Unwelcome,
    /// The domain holds a pod that matches all the terms, whose tallies are `group.0..group.1`.
    Near {
        group: (usize, usize),
        counts_itself: bool,
    },
    Spread {
        max_skew: u32,
        min_domains: u32,
        counts_itself: bool,
    },
}

impl Check {
    /// Whether placing other pods can turn a refusal into a pass.
    pub(crate) fn depends_on_order(&self) -> bool {
        matches!(self.test, Test::Near { .. } | Test::Spread { .. })
    }
}

#[derive(Default)]
pub(crate) struct Topology<'a> {
    pub axes: Vec<Axis<'a>>,
    pub fields: Vec<Field>,
    pub tallies: Vec<Tally>,
}

/// The pods that a tally counts.
enum Counted<'a> {
    /// Those that every term selects. For anti-affinity, `holders` tallies the pods that carry the term.
    Terms {
        terms: &'a [PodTerm],
        holders: Option<(usize, Option<i64>)>,
    },
    Peers {
        namespace: &'a str,
        selector: &'a Selector,
    },
}

type FieldKey<'a> = (usize, Vec<&'a str>, Option<(&'a Labels, &'a Option<Vec<NodeTerm>>)>, Option<&'a [Toleration]>);

struct Compiler<'a, 's> {
    cluster: &'a Cluster,
    sites: &'s [NodeInfo<'a>],
    topology: Topology<'a>,
    counted: Vec<(usize, Counted<'a>)>,
    fields: BTreeMap<FieldKey<'a>, usize>,
    repelling: BTreeMap<(&'a PodTerm, Option<i64>), usize>,
    attracting: BTreeMap<&'a [PodTerm], usize>,
    /// By the claim that only one node can mount.
    sharing: BTreeMap<&'a Key, usize>,
    spreading: BTreeMap<(&'a str, Option<&'a Selector>, usize), usize>,
}

/// Fills in each kind's checks, and the tallies that count it.
pub(super) fn compile<'a>(cluster: &'a Cluster, sites: &[NodeInfo<'a>], kinds: &mut [PodClass<'a>]) -> Topology<'a> {
    let mut compiler = Compiler {
        cluster,
        sites,
        topology: Topology::default(),
        counted: Vec::new(),
        fields: BTreeMap::new(),
        repelling: BTreeMap::new(),
        attracting: BTreeMap::new(),
        sharing: BTreeMap::new(),
        spreading: BTreeMap::new(),
    };
    kinds.iter_mut().for_each(|kind| compiler.add_rules(kind));
    compiler.match_kinds(kinds);
    let mut watched = vec![false; compiler.topology.tallies.len()];
    for kind in kinds.iter().filter(|kind| kind.movable) {
        kind.checks.iter().chain(kind.soft.iter().map(|(check, _)| check)).for_each(|it| watched[it.tally] = true);
    }
    for kind in kinds {
        kind.counted_in.retain(|tally| watched[*tally]);
        kind.counted_in.sort_unstable();
        kind.counted_in.dedup();
    }
    compiler.topology
}

/// The label keys that any rule between pods looks at.
pub(super) fn selected_keys(cluster: &Cluster) -> BTreeSet<&str> {
    let shapes = cluster.shapes().map(|(_, shape, _)| shape).chain(cluster.daemon_sets.values().map(|set| &set.shape));
    let selectors = shapes.flat_map(|shape| {
        let preferred = shape.preferred_affinity.iter().chain(&shape.preferred_anti_affinity).map(|it| &it.term);
        let terms = shape.affinity.iter().chain(&shape.anti_affinity).chain(preferred);
        terms.map(|term| &term.selector).chain(shape.spread.iter().map(|spread| &spread.selector)).flatten()
    });
    selectors.flat_map(|selector| &selector.0).map(|rule| rule.key.as_str()).collect()
}

impl<'a> Compiler<'a, '_> {
    fn add_rules(&mut self, kind: &mut PodClass<'a>) {
        let shape = kind.shape;
        let required = shape.anti_affinity.iter().map(|term| (term, None));
        let preferred = shape.preferred_anti_affinity.iter().map(|it| (&it.term, Some(i64::from(it.weight))));
        for (term, weight) in required.chain(preferred) {
            let selected = self.repelling(term, weight);
            kind.counted_in.push(selected + 1);
            kind.add_check(Check { tally: selected, test: Test::Apart }, weight);
        }
        for claim in kind.storage.together.clone() {
            let tally = self.sharing.get(claim).copied().unwrap_or_else(|| self.tally(keys::HOSTNAME, None));
            self.sharing.insert(claim, tally);
            kind.counted_in.push(tally);
            kind.add_check(Check { tally, test: Test::Near { group: (tally, tally + 1), counts_itself: true } }, None);
        }
        if !kind.movable {
            return;
        }
        self.attract(kind, &shape.affinity, None);
        for preferred in &shape.preferred_affinity {
            self.attract(kind, std::slice::from_ref(&preferred.term), Some(preferred.weight.into()));
        }
        for spread in &shape.spread {
            let counts_itself = spread.selector.as_ref().is_some_and(|selector| kind.has_labels(selector));
            let test = Test::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains, counts_itself };
            let tally = self.spreading(shape, spread);
            kind.add_check(Check { tally, test }, (!spread.hard).then_some(SOFT_SPREAD_WEIGHT));
        }
    }

    /// The tally of the pods that the term selects. The next one counts those that carry it.
    fn repelling(&mut self, term: &'a PodTerm, weight: Option<i64>) -> usize {
        if let Some(known) = self.repelling.get(&(term, weight)) {
            return *known;
        }
        let selected = self.tally(&term.topology_key, None);
        let holders = Some((self.tally(&term.topology_key, None), weight));
        self.counted.push((selected, Counted::Terms { terms: std::slice::from_ref(term), holders }));
        self.repelling.insert((term, weight), selected);
        selected
    }

    fn attract(&mut self, kind: &mut PodClass<'a>, terms: &'a [PodTerm], weight: Option<i64>) {
        let next = self.topology.tallies.len();
        let first = self.attracting.get(terms).copied().unwrap_or_else(|| {
            for term in terms {
                let tally = self.tally(&term.topology_key, None);
                self.counted.push((tally, Counted::Terms { terms, holders: None }));
            }
            self.attracting.insert(terms, next);
            next
        });
        let group = (first, first + terms.len());
        let counts_itself = terms.iter().all(|term| self.selects(term, kind));
        for tally in group.0..group.1 {
            kind.add_check(Check { tally, test: Test::Near { group, counts_itself } }, weight);
        }
    }

    fn spreading(&mut self, shape: &'a Shape, spread: &'a Spread) -> usize {
        let field = self.field(shape, spread);
        let key = (shape.namespace.as_str(), spread.selector.as_ref(), field);
        self.spreading.get(&key).copied().unwrap_or_else(|| {
            let tally = self.tally(&spread.topology_key, Some(field));
            if let Some(selector) = key.1.filter(|selector| !selector.0.is_empty()) {
                self.counted.push((tally, Counted::Peers { namespace: key.0, selector }));
            }
            self.spreading.insert(key, tally);
            tally
        })
    }

    fn field(&mut self, shape: &'a Shape, spread: &'a Spread) -> usize {
        let axis = self.axis(&spread.topology_key);
        let alike = shape.spread.iter().filter(|other| other.hard == spread.hard);
        let key = (
            axis,
            alike.map(|other| other.topology_key.as_str()).collect(),
            spread.honour_affinity.then_some((&shape.node_selector, &shape.node_affinity)),
            spread.honour_taints.then_some(shape.tolerations.as_slice()),
        );
        *self.fields.entry(key).or_insert_with_key(|(_, needed, ..)| {
            let eligible = |site: &NodeInfo| {
                needed.iter().all(|key| site.label(key).is_some())
                    && !(spread.honour_affinity && site.unselected_by(shape).is_some())
                    && !(spread.honour_taints && site.repelling_taint(shape).is_some())
            };
            let has_site = self.sites.iter().map(eligible).collect();
            self.topology.fields.push(Field { axis, has_site, honours_taints: spread.honour_taints });
            self.topology.fields.len() - 1
        })
    }

    fn tally(&mut self, key: &'a str, field: Option<usize>) -> usize {
        let axis = self.axis(key);
        self.topology.tallies.push(Tally { axis, field });
        self.topology.tallies.len() - 1
    }

    fn axis(&mut self, key: &'a str) -> usize {
        self.topology.axes.iter().position(|axis| axis.key == key).unwrap_or_else(|| {
            let mut numbers = BTreeMap::new();
            let mut number = |value| {
                let next = numbers.len() as u32;
                *numbers.entry(value).or_insert(next)
            };
            let domain_of_site = self.sites.iter().map(|site| site.label(key).map(&mut number)).collect();
            self.topology.axes.push(Axis { key, per_node: key == keys::HOSTNAME, domain_of_site });
            self.topology.axes.len() - 1
        })
    }

    fn selects(&self, term: &PodTerm, kind: &PodClass) -> bool {
        let namespace = &kind.shape.namespace;
        let by_labels = |selector: &Selector| match self.cluster.namespaces.get(namespace) {
            Some(known) => selector.matches(&known.labels),
            None => selector.matches(&Labels::from([("kubernetes.io/metadata.name".to_owned(), namespace.clone())])),
        };
        term.selector.as_ref().is_some_and(|selector| kind.has_labels(selector))
            && (term.namespaces.contains(namespace) || term.namespace_selector.as_ref().is_some_and(by_labels))
    }

    /// Selectors are filed under a label that they demand, so that each kind meets only a few.
    fn match_kinds(&self, kinds: &mut [PodClass<'a>]) {
        let mut by_label = BTreeMap::<(&str, &str), Vec<usize>>::new();
        let mut unfiled = Vec::new();
        for (at, (_, counted)) in self.counted.iter().enumerate() {
            let selector = match counted {
                Counted::Terms { terms, .. } => terms.first().and_then(|term| term.selector.as_ref()),
                Counted::Peers { selector, .. } => Some(*selector),
            };
            match selector.into_iter().flat_map(|it| &it.0).find(|rule| rule.operator == Operator::In) {
                Some(rule) => rule.values.iter().for_each(|it| by_label.entry((&rule.key, it)).or_default().push(at)),
                None => unfiled.push(at),
            }
        }
        for kind in kinds {
            let labels = kind.shape.labels.iter().chain(&kind.own_labels);
            let filed = labels.filter_map(|(key, value)| by_label.get(&(key.as_str(), value.as_str()))).flatten();
            for at in filed.chain(&unfiled).copied().collect::<BTreeSet<_>>() {
                match &self.counted[at] {
                    (tally, Counted::Terms { terms, holders }) if terms.iter().all(|it| self.selects(it, kind)) => {
                        kind.counted_in.push(*tally);
                        if let Some((tally, weight)) = *holders {
                            kind.add_check(Check { tally, test: Test::Unwelcome }, weight);
                        }
                    }
                    (tally, Counted::Peers { namespace, selector })
                        if !kind.terminating && kind.shape.namespace == *namespace && kind.has_labels(selector) =>
                    {
                        kind.counted_in.push(*tally);
                    }
                    _ => {}
                }
            }
        }
    }
}

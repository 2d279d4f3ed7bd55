//! Describes the fixed properties of an existing or offered node, and the filters that depend on those alone.

use loadline_types::{AttachLimits, Labels, Node, NodeTerm, Offer, Phase, PodShape, Resources, Taint, keys};

use crate::Rule;

/// The name and hostname of a node that does not exist yet. No selector can name it.
const UNNAMED: &str = "(new node)";

pub(crate) struct NodeInfo<'a> {
    pub name: &'a str,
    pub(super) labels: &'a Labels,
    pub taints: &'a [Taint],
    pub(super) cordoned: bool,
    pub(super) gpu: bool,
    pub allocatable: &'a Resources,
    pub attach_limits: &'a AttachLimits,
    /// `None` for an offer.
    pub phase: Option<Phase>,
    /// Index into `World::pools`.
    pub pool: Option<usize>,
    pub(super) pool_name: Option<&'a str>,
    /// The name of the `Tenant` that the node is dedicated to.
    pub tenant: Option<&'a str>,
    /// In millionths an hour.
    pub price: Option<i64>,
    /// By dimension.
    pub capacity: Vec<i64>,
    /// The classes of the DaemonSet pods that are still to come.
    pub daemons: Vec<usize>,
}

impl<'a> NodeInfo<'a> {
    pub(super) fn of_node(node: &'a Node, attach_limits: &'a AttachLimits, phase: Phase) -> Self {
        Self {
            name: &node.name,
            labels: &node.labels,
            taints: &node.taints,
            cordoned: node.cordoned,
            gpu: node.allocatable.has_gpu(),
            allocatable: &node.allocatable,
            attach_limits,
            phase: Some(phase),
            pool: None,
            pool_name: None,
            tenant: node.taints.iter().find(|taint| taint.key == keys::TENANT).map(|taint| taint.value.as_str()),
            price: None,
            capacity: Vec::new(),
            daemons: Vec::new(),
        }
    }

    pub(super) fn of_offer(offer: &'a Offer) -> Self {
        Self {
            name: UNNAMED,
            labels: &offer.labels,
            taints: &offer.taints,
            cordoned: false,
            gpu: offer.allocatable.has_gpu(),
            allocatable: &offer.allocatable,
            attach_limits: &offer.attach_limits,
            phase: None,
            pool: None,
            pool_name: None,
            tenant: None,
            price: offer.price.map(|price| price.millionths()),
            capacity: Vec::new(),
            daemons: Vec::new(),
        }
    }

    pub(crate) fn label(&self, key: &str) -> Option<&'a str> {
        if self.phase.is_none() && key == keys::HOSTNAME {
            return Some(UNNAMED);
        }
        self.labels.get(key).map(String::as_str).or_else(|| self.pool_name.filter(|_| key == keys::MEMBER_OF))
    }

    pub(crate) fn matches(&self, term: &NodeTerm) -> bool {
        !(term.labels.is_empty() && term.name.is_empty())
            && term.labels.iter().all(|rule| rule.admits(self.label(&rule.key)))
            && term.name.iter().all(|rule| rule.admits(Some(self.name)))
    }

    pub(crate) fn matches_any(&self, terms: &[NodeTerm]) -> bool {
        terms.iter().any(|term| self.matches(term))
    }

    /// The first pair of the pod's `nodeSelector` that is not among the labels.
    pub(crate) fn missing_label<'s>(&self, shape: &'s PodShape) -> Option<(&'s String, &'s String)> {
        shape.node_selector.iter().find(|(key, value)| self.label(key) != Some(value))
    }

    pub(crate) fn untolerated_taint(&self, shape: &PodShape) -> Option<&'a Taint> {
        self.taints.iter().find(|taint| taint.repels(&shape.tolerations))
    }

    pub(crate) fn unselected_by(&self, shape: &PodShape) -> Option<Rule> {
        if self.missing_label(shape).is_some() {
            return Some(Rule::NodeSelector);
        }
        shape.node_affinity.as_ref().is_some_and(|terms| !self.matches_any(terms)).then_some(Rule::NodeAffinity)
    }

    pub(crate) fn refuses(&self, shape: &PodShape) -> Option<Rule> {
        if self.cordoned && Taint::no_schedule(keys::UNSCHEDULABLE, "").repels(&shape.tolerations) {
            return Some(Rule::Cordon);
        }
        self.unselected_by(shape).or_else(|| self.untolerated_taint(shape).map(|_| Rule::Taint))
    }

    pub(crate) fn has_gpu(&self) -> bool {
        self.gpu
    }

    /// Its price, or a token amount if that is unknown, so that scaling it down still counts as a saving.
    pub(crate) fn price_or_minimum(&self) -> i64 {
        self.price.unwrap_or(0).max(1)
    }
}

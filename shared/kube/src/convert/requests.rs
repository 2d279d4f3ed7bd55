//! Adds up a pod's resource requests as kube-scheduler does.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, PodSpec, PodStatus, ResourceRequirements},
    apimachinery::pkg::api::resource,
};
use loadline_types::Resources;

use super::list;
use crate::quantity::Quantity;

type RawQuantities = BTreeMap<String, resource::Quantity>;

/// Exact amounts, as only the total is rounded. Unlike [`Resources`], it tells zero from absent.
#[derive(Clone, Default)]
struct Amounts<'a>(BTreeMap<&'a str, Quantity>);

impl<'a> Amounts<'a> {
    /// The API server and the manifest reader both refuse a quantity that does not parse.
    fn of(raw: Option<&'a RawQuantities>) -> Self {
        let parsed = raw.into_iter().flatten().map(|(name, text)| (name.as_str(), text.0.parse().unwrap_or_default()));
        Self(parsed.collect())
    }

    /// Requests, with a limit standing in for each that is missing.
    fn requested(resources: Option<&'a ResourceRequirements>) -> Self {
        let mut amounts = Self::of(resources.and_then(|resources| resources.limits.as_ref()));
        amounts.0.extend(Self::of(resources.and_then(|resources| resources.requests.as_ref())).0);
        amounts
    }

    fn combine(&mut self, other: &Self, how: fn(Quantity, Quantity) -> Quantity) {
        for (name, amount) in &other.0 {
            let own = self.0.entry(name).or_default();
            *own = how(*own, *amount);
        }
    }

    fn add(&mut self, other: &Self) {
        self.combine(other, |own, other| own + other);
    }

    fn raise_to(&mut self, other: &Self) {
        self.combine(other, Ord::max);
    }

    fn rounded(&self) -> Resources {
        let round =
            |name: &str, amount: &Quantity| if name == Resources::CPU { amount.millis() } else { amount.units() };
        self.0.iter().map(|(name, amount)| (name, round(name, amount))).collect()
    }
}

pub(super) fn resources(raw: Option<&RawQuantities>) -> Resources {
    Amounts::of(raw).rounded()
}

pub(super) fn is_sidecar(init: &Container) -> bool {
    init.restart_policy.as_deref() == Some("Always")
}

/// With a status, an in-place resize that is under way counts.
pub(super) fn effective(spec: &PodSpec, status: Option<&PodStatus>) -> Resources {
    let (mut sidecars, mut starting) = (Amounts::default(), Amounts::default());
    for init in list(&spec.init_containers) {
        if is_sidecar(init) {
            sidecars.add(&reserved(init, status));
        } else {
            let mut peak = Amounts::requested(init.resources.as_ref());
            peak.add(&sidecars);
            starting.raise_to(&peak);
        }
    }
    let mut total = sidecars;
    for container in &spec.containers {
        total.add(&reserved(container, status));
    }
    total.raise_to(&starting);

    if let Some(own) = &spec.resources {
        let is_huge = |name: &str| name.starts_with("hugepages-");
        for (name, amount) in Amounts::requested(Some(own)).0 {
            let stated = own.requests.as_ref().is_some_and(|requests| requests.contains_key(name));
            let shared = name == Resources::CPU || name == Resources::MEMORY;
            if is_huge(name) || shared && (stated || !total.0.contains_key(name)) {
                total.0.insert(name, amount);
            }
        }
    }
    total.add(&Amounts::of(spec.overhead.as_ref()));
    total.rounded()
}

fn reserved<'a>(container: &'a Container, status: Option<&'a PodStatus>) -> Amounts<'a> {
    let wanted = Amounts::requested(container.resources.as_ref());
    let Some(status) = status else { return wanted };
    let mut statuses = list(&status.container_statuses).iter().chain(list(&status.init_container_statuses));
    let Some(own) = statuses.find(|own| own.name == container.name) else { return wanted };
    let Some(applied) = &own.resources else { return wanted };

    let mut reserved = Amounts::of(applied.requests.as_ref());
    reserved.raise_to(&Amounts::of(own.allocated_resources.as_ref()));
    let pending = list(&status.conditions).iter().find(|condition| condition.type_ == "PodResizePending");
    if pending.is_none_or(|pending| pending.reason.as_deref() != Some("Infeasible")) {
        reserved.raise_to(&wanted);
    }
    reserved
}

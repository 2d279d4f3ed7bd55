//! The machines and workloads that the simulated world keeps.

use loadline_types::{Money, PodShape, Protection, ShapeId, Timestamp};

pub(super) struct Vm {
    pub(super) pool: String,
    pub(super) size: String,
    pub(super) price: Money,
    /// Its Node's name.
    pub(super) name: String,
    /// From when the cloud lists it; `None` for never.
    pub(super) listed: Option<Timestamp>,
    /// It is being deleted, and is still in its pool's count.
    pub(super) lowers_count: bool,
    pub(super) joins: bool,
}

pub(super) struct Deployment {
    pub(super) shape: ShapeId,
    pub(super) replicas: u32,
    pub(super) min_available: Option<u32>,
    pub(super) stateful: bool,
    /// `None` until it has had a ready pod; then since when it has had none, if that is so.
    pub(super) down_since: Option<Option<Timestamp>>,
    /// What each of its pods has apart from its shape.
    pub(super) claims: Vec<String>,
    pub(super) protection: Option<Protection>,
    /// How many of the pods that it still has to make are for a rise in `replicas`, and replace none.
    pub(super) rising: u32,
}

impl Deployment {
    pub(super) fn new(shape: &PodShape, replicas: u32) -> Self {
        let stateful = shape.owner.as_ref().is_some_and(|owner| owner.kind == "StatefulSet");
        let (min_available, down_since, claims, protection) = Default::default();
        Self { shape: shape.id(), replicas, min_available, stateful, down_since, claims, protection, rising: 0 }
    }
}

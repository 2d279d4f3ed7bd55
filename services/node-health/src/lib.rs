//! Journals nodes.

use std::{convert::Infallible, sync::Arc};

use loadline_cluster::Watch;
use loadline_journal::{Edge, Observing};
use loadline_model::{Kind, Period, Role, Service};

pub struct NodeHealth;

impl Service for NodeHealth {
    type Effect = Infallible;

    const ROLE: Role = Role::NodeHealth;
    const LOGIC: u32 = 1;
}

pub fn edge(cluster: Arc<dyn Watch>, alive: Period) -> Arc<dyn Edge<Infallible>> {
    Arc::new(Observing(move || cluster.observe(Kind::OF_NODES, alive.into())))
}

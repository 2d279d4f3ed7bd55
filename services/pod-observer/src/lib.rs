//! Journals pods and what constrains them.

use std::{convert::Infallible, sync::Arc};

use loadline_cluster::Watch;
use loadline_journal::{Edge, Observing};
use loadline_model::{Kind, Period, Role, Service};

pub struct PodObserver;

impl Service for PodObserver {
    type Effect = Infallible;

    const ROLE: Role = Role::PodObserver;
    const LOGIC: u32 = 1;
}

pub fn edge(cluster: Arc<dyn Watch>, alive: Period) -> Arc<dyn Edge<Infallible>> {
    Arc::new(Observing(move || cluster.observe(Kind::OF_PODS, alive.into())))
}

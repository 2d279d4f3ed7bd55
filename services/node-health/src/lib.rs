//! Records nodes in the journal, finds the unhealthy ones, and decides how to repair them.

mod diagnosis;
mod triage;

use std::{convert::Infallible, sync::Arc};

use loadline_journal::{EffectRunner, Observing};
use loadline_kube::Watch;
use loadline_state::{Decision, Role, Service, State};
use loadline_types::{Kind, Period, Timestamp};

pub struct NodeHealth;

impl Service for NodeHealth {
    type Effect = Infallible;

    const ROLE: Role = Role::NodeHealth;
    const LOGIC: u32 = 3;
    const REVIEWS: bool = true;

    fn review(state: &State, now: Timestamp) -> Decision {
        triage::review(state, now)
    }
}

pub fn effect_runner(cluster: Arc<dyn Watch>, alive: Period) -> Arc<dyn EffectRunner<Infallible>> {
    Arc::new(Observing(move || cluster.observe(Kind::OF_NODES, alive.into())))
}

//! Approves or refuses each purchase.

mod verdict;

use std::convert::Infallible;

use loadline_model::{Decision, Role, Service, State, Timestamp};

pub struct QuotaGate;

impl Service for QuotaGate {
    type Effect = Infallible;

    const ROLE: Role = Role::QuotaGate;
    const LOGIC: u32 = 1;

    fn decide(state: &State, now: Timestamp) -> Decision {
        verdict::judge(state, now)
    }
}

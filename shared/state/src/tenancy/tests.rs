use loadline_types::Timestamp;

use super::TenancyEvent;
use crate::{Event, Record, Role, State};

#[test]
fn only_the_gate_can_say_that_the_webhook_is_registered() {
    let mut state = State::default();
    for (role, counts) in [(Role::ScalerExecutor, false), (Role::QuotaGate, true)] {
        state.fold_as(role, Event::Tenancy(TenancyEvent::WebhookChecked { registered: true }));
        assert_eq!(state.tenancy().webhook_registered(), counts);
    }
}

#[test]
fn the_ledgers_time_never_goes_back_though_the_services_clocks_differ() {
    let mut state = State::default();
    for (seq, role, now) in [(1, Role::Sizer, 9_000), (2, Role::QuotaGate, 4_000)] {
        state.apply(&Record { seq, role, now: Timestamp(now), basis: None, events: vec![Event::Alive] });
    }
    assert_eq!(state.tenancy().now(), Timestamp(9_000));
}

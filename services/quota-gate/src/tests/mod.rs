//! Tests of quota-gate and the cost ledger, on scripted journals.

mod budgets;
mod exceptions;
mod fixture;
mod gate;
mod idle;
mod properties;
mod scheduler;
mod webhook;

use loadline_state::{Event, tenancy::TenancyEvent};

fn of_tenancy(events: &[Event]) -> impl Iterator<Item = &TenancyEvent> {
    events.iter().filter_map(|event| if let Event::Tenancy(event) = event { Some(event) } else { None })
}

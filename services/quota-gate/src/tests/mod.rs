//! The gate and the ledger, on journals that are written by hand.

mod exceptions;
mod gate;
mod idle;
mod ledger;
mod properties;
mod scene;
mod scheduler;
mod webhook;

use loadline_state::{Event, tenancy::TenancyEvent};

use crate::QuotaGate;

fn of_tenancy(events: &[Event]) -> impl Iterator<Item = &TenancyEvent> {
    events.iter().filter_map(|event| if let Event::Tenancy(event) = event { Some(event) } else { None })
}

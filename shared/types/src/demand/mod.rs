//! Capacity that is asked for before its pods exist.

mod request;
mod room;

pub use request::CapacityRequest;
pub use room::{Demand, DemandLimits, HeadroomEntry, Room};

//! Capacity that is asked for before its pods exist.

mod room;
mod want;

pub use room::{Demand, DemandLimits, HeadroomEntry, Room};
pub use want::CapacityRequest;

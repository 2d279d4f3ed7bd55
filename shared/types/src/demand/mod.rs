//! Capacity that is asked for before its pods exist.

mod room;
mod want;

pub use room::{Demand, Limits, Room, Spare};
pub use want::Want;

//! Forecast: what each pool's load has been, and the room that it is likely to need next.
//!
//! Time is cut into slots, 288 to a day. Nothing here has an event of its own: it is all folded from the pods that
//! pod-observer reports, and worked out anew as each slot ends. A pool's [`Outlook`] is then one of these:
//!
//! ```text
//!               rises around this time              it has gone unused, or cost too much
//!   [Calm] ───────────────────────────► [Room] ──────────────────────────────────────► [Unused], [OverShare]
//!          ◄───────────────────────────        ◄──────────────────────────────────────
//!                   none any more                     that has passed
//! ```

mod fold;
mod history;
mod outlook;
mod series;
#[cfg(test)]
mod tests;

pub(crate) use fold::Forecasts;
pub use history::PoolHistory;
pub use outlook::{Outlook, SHORTEST_STAY};
pub use series::{SLOTS_PER_DAY, SLOTS_PER_HOUR, Series, median};

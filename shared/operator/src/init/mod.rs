//! `loadline init`: `CapacityPool`s that mirror today's cloud pools. It changes nothing.

mod discover;
mod text;

pub use self::discover::run;
pub(crate) use self::text::quoted;

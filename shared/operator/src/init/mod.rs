//! `loadline init`: prints `CapacityPool`s that mirror the existing node pools. It changes nothing.

mod discover;
mod text;

pub use self::discover::run;
pub(crate) use self::text::quoted;

//! The providers, against the sandbox's emulator.

#[macro_use]
mod contract;
mod digitalocean;
mod rig;

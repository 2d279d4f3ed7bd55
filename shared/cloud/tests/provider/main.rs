//! Tests the providers against the sandbox's emulator.

#[macro_use]
mod contract;
mod civo;
mod digitalocean;
mod fixture;

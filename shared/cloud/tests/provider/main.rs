//! Tests the providers against the sandbox's emulator.

#[macro_use]
mod contract;
mod civo;
mod cluster_api;
mod digitalocean;
mod fixture;

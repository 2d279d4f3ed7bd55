//! Tests of the sandbox through its public interface, on the real programs.

mod digitalocean;
mod faults;
mod kubelets;
mod nats;
mod processes;
mod support;

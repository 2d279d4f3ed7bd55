//! `Kubernetes`, against a real control plane.

mod events_and_status;
mod nodes;
mod pods;
mod proxy;
mod support;
mod watching;

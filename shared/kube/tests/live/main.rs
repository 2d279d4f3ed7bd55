//! `Kubernetes`, against a real control plane.

mod nodes;
mod pods;
mod proxy;
mod support;
mod telling;
mod watching;

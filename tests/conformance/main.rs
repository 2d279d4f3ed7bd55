//! Checks that loadline reads Kubernetes as Kubernetes does, by asking a real API server and scheduler.

mod devices;
mod plane;
mod probe;
mod quantities;
mod resources;
mod scheduler;
mod world;

//! The journal on real NATS servers.

mod checkpoints;
mod connecting;
mod damage;
mod fencing;
mod inbox;
mod logins;
mod proxy;
mod reading;
mod resets;
mod support;

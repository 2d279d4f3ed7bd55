//! A sandbox with the services as separate processes, and the means to drive and watch it.
//!
//! A test starts a [`World`], acts through its `kube`, `cloud` and `services`, waits with [`World::eventually`], and
//! ends with [`World::finish`].

mod binary;
pub mod cloud;
pub mod faults;
pub mod federation;
pub mod history;
pub mod journal;
pub mod kube;
pub mod manual;
pub mod objects;
pub mod port_forward;
pub mod relay;
pub mod services;
mod setup;
mod waiting;
mod world;

pub use self::{
    binary::binary,
    setup::{Setup, TIMEOUT},
    waiting::Finding,
    world::{Cluster, World, turn},
};

//! Reads and validates `loadline.yaml`.

mod checked;
mod demands;
mod file;
mod messages;
mod parsed;
mod tenants;
mod workloads;

pub use self::{
    checked::{ClusterConfig, Config},
    file::File,
};

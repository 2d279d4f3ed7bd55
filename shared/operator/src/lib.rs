//! The commands for whoever runs an install. Each works with a kubeconfig alone.

mod api;
mod catalog_draft;
mod cloud_view;
pub mod credentials;
pub mod doctor;
mod finding;
mod forward;
pub mod handback;
pub mod init;
mod install;
pub mod node_requests;
mod other_autoscalers;
pub mod pause;
pub mod plan;
pub mod simulate;
mod target;
pub mod verify;

pub use self::{
    finding::Finding,
    install::{Connection, Install},
    target::Target,
};

//! The commands for whoever runs an install. Each works with a kubeconfig alone.

mod api;
pub(crate) mod doctor;
mod forward;
pub(crate) mod handback;
pub(crate) mod init;
mod install;
pub(crate) mod pause;
mod rivals;
mod target;

pub(crate) use install::Connection;
pub(crate) use target::Target;

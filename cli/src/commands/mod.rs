//! Each command's flags, and what it prints. The work is done in the libraries.

pub(crate) mod completions;
pub(crate) mod cost;
pub(crate) mod crds;
pub(crate) mod demand;
#[cfg(feature = "sandbox")]
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod events;
pub(crate) mod explain;
pub(crate) mod export;
pub(crate) mod generate_secret;
pub(crate) mod handback;
pub(crate) mod init;
pub(crate) mod nats_health;
pub(crate) mod node;
pub(crate) mod pause;
pub(crate) mod plan;
pub(crate) mod replay;
pub(crate) mod run;
#[cfg(feature = "sandbox")]
pub(crate) mod sandbox;
pub(crate) mod simulate;
pub(crate) mod status;
pub(crate) mod ui;
pub(crate) mod verify;

//! A real local control plane and NATS, and the cloud emulator.

mod control_plane;
pub mod credits;
mod emulator;
mod folder;
mod metrics;
mod nats;
mod port;
mod process;
mod sandbox;
mod tools;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use control_plane::ControlPlane;
pub use emulator::{
    Allocatable, AutoScale, CLUSTER_NAME, CLUSTER_NAMESPACE, Effect, Emulator, Exchange, Fault, Injected, Machine,
    MachineState, Pool, PoolSpec, Provider, Removal, SECRET_MARK, Settings, Sickness, SoldOut, Taint, When, Window,
};
pub use nats::Nats;
pub use nix::sys::signal::Signal;
pub use port::Port;
pub use process::Process;
pub use sandbox::{Cluster, Options, Sandbox};
pub use tools::Tool;

/// A test that panics while it holds a lock must still be able to clean up.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the other provider needs a large C build")]
fn install_tls_provider() {
    // Fails only if one is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A plain HTTP client that ignores the proxy variables.
fn loopback_client() -> reqwest::Result<reqwest::Client> {
    install_tls_provider();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build()
}

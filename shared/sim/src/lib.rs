//! The services in memory, in virtual time.
//!
//! The loop, the decisions and the effect runners are the real ones. The journal, the cloud and Kubernetes are
//! simulated. Run it on a single-threaded tokio runtime whose clock is paused: then a run is repeatable.

pub mod faults;
mod federator;
pub mod history;
mod inbox;
mod log;
mod process;
mod simulation;
pub mod week;
pub mod what_if;
mod world;

pub use federator::Federator;
pub use inbox::MemoryInbox;
pub use simulation::{Simulation, shape};
pub use world::{ApiHealth, Behaviour, Call, Fault, Tally, World};

/// There is one thread, so waiting for the lock could only hang.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    match mutex.try_lock() {
        Ok(guard) => guard,
        Err(std::sync::TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Err(std::sync::TryLockError::WouldBlock) => panic!("the world is still borrowed"),
    }
}

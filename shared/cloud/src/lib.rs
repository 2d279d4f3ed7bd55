//! The provider trait and the clouds' clients.

mod built_in;
mod civo;
mod digitalocean;
mod http;
mod pools;
mod price_list;
mod provider;
mod token;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use built_in::{BuiltIn, built_in};
pub use civo::{Civo, CivoConfig};
pub use digitalocean::{DigitalOcean, DigitalOceanConfig};
pub use http::BadConfig;
pub use provider::{CloudError, Provider, View};
pub use token::Token;

/// What is locked here is only ever a cache or a count, so a panic elsewhere leaves it usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

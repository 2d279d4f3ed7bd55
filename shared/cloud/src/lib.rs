//! The provider trait and the clouds' clients.

mod built_in;
mod digitalocean;
mod provider;

pub use built_in::{BuiltIn, built_in};
pub use provider::{CloudError, Provider, View};

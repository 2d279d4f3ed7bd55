//! What is known of each cloud without an account.

use loadline_model::{Conventions, Size};

use crate::{civo, digitalocean};

/// A provider's sizes as they were on one day, in no particular region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuiltIn {
    pub conventions: Conventions,
    /// In name order.
    pub sizes: Vec<Size>,
    /// When the prices were taken, for people.
    pub priced_on: &'static str,
}

pub fn built_in(provider: &str) -> Option<BuiltIn> {
    match provider {
        "digitalocean" => Some(digitalocean::built_in()),
        "civo" => Some(civo::built_in()),
        _ => None,
    }
}

//! The type of a provider's built-in price list, which needs no account.

use loadline_types::{ProviderTraits, Size};

/// A provider's sizes as they were on one day, in no particular region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuiltIn {
    pub conventions: ProviderTraits,
    /// In name order.
    pub sizes: Vec<Size>,
    /// When the prices were taken, as text for display.
    pub priced_on: &'static str,
}

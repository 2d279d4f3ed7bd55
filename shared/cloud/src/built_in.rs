//! What is known of each cloud without an account.

use loadline_types::{Conventions, Size};

/// A provider's sizes as they were on one day, in no particular region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuiltIn {
    pub conventions: Conventions,
    /// In name order.
    pub sizes: Vec<Size>,
    /// When the prices were taken, for people.
    pub priced_on: &'static str,
}

//! A provider's price list that is compiled into the binary, for commands that have no account.

use loadline_types::{ProviderCapabilities, Resources, Size};

/// A provider's sizes as they were on one day, in no particular region.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StaticPriceList {
    pub capabilities: ProviderCapabilities,
    /// In name order.
    pub sizes: Vec<Size>,
    /// When the prices were taken, as text for display.
    pub priced_on: &'static str,
    /// `None` if what they request is not known.
    pub own_daemons: Option<OwnDaemons>,
}

/// The DaemonSets that a cloud runs on every node, and that no application's manifests contain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnDaemons {
    /// Those, in `kube-system`, that only this cloud runs.
    pub known_by: &'static [&'static str],
    /// Those that a user's own manifests may have too.
    pub common: &'static [&'static str],
    /// What they request together.
    pub requests: Resources,
}

//! The result of reading manifests.

use loadline_types::{Cluster, Timestamp};

/// Everything that was read.
pub struct Input {
    pub cluster: Cluster,
    pub warnings: Vec<String>,
    /// The latest time that a pod or node mentions, which for a dump is about when it was taken.
    pub taken_at: Option<Timestamp>,
}

//! A namespace, and the pause that its annotation can set.

use serde::{Deserialize, Serialize};

use crate::{Labels, Timestamp, is_default};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Namespace {
    pub name: String,
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause: Option<Pause>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause_reason: Option<String>,
}

/// An operator's pause of loadline, set by an annotation on `kube-system`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Pause {
    /// Only scale-down is paused, and scale-up goes on.
    pub removals_only: bool,
    pub until: Option<Timestamp>,
}

//! The two ways to ask for spare capacity: a demand, or a pool's `headroom`.

use serde::{Deserialize, Serialize};

use crate::{Key, Labels, Period, Resources, Selector, Timestamp, Toleration, Window, is_default};

/// Capacity for `count` identical pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Room", default)]
pub struct Room {
    pub count: u32,
    /// The requests of each pod.
    pub requests: Resources,
    /// Selects the pods that use the capacity up. With `None`, no pod does.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Option<Selector>,
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: Labels,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Demand", default)]
pub struct Demand {
    /// `namespace/id`.
    pub key: Key,
    pub room: Room,
    pub from: Timestamp,
    pub until: Timestamp,
    #[serde(skip_serializing_if = "is_default")]
    pub revision: Option<u64>,
}

/// An entry of a pool's `headroom`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Spare", default)]
pub struct HeadroomEntry {
    /// The namespace whose tenant pays, and whose pods use the capacity up. With `None`, any namespace's pods do.
    pub namespace: Option<String>,
    pub room: Room,
    /// With `None`, the entry always applies.
    pub window: Option<Window>,
}

impl HeadroomEntry {
    /// No demand can have this key, as no namespace has a colon in its name.
    pub fn key(pool: &str, index: usize) -> Key {
        Key::new(&format!("pool:{pool}"), &format!("headroom[{index}]"))
    }
}

/// What one namespace may ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "demand.Limits", default)]
pub struct DemandLimits {
    pub max_count: u32,
    /// The longest time from the sending of a message to its `until`.
    pub max_duration: Period,
    pub max_open: u32,
    /// How many messages are accepted in a minute. They may all come at once.
    pub per_minute: u32,
}

impl DemandLimits {
    pub const MESSAGE_BYTES: usize = 16 << 10;

    pub fn max_open_in_cluster(self) -> usize {
        (self.max_open as usize).saturating_mul(10)
    }
}

impl Default for DemandLimits {
    fn default() -> Self {
        Self { max_count: 10_000, max_duration: Period::mins(31 * 24 * 60), max_open: 2_000, per_minute: 6_000 }
    }
}

//! What a watch reports, before it is compared with what the journal already holds.

use std::{collections::BTreeSet, sync::Arc};

use crate::{Kind, Object, Pod, Shape};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    /// A pod, whose `shape` is this shape's ID.
    Pod(Arc<Pod>, Arc<Shape>),
    /// Anything but a pod.
    Seen(Object),
    /// Deleted, or a pod that has finished. The name is that of [`Object::identity`].
    Gone(Kind, String),
    /// A list call has completed, and returned exactly these names.
    Listed(Kind, BTreeSet<String>),
    /// The API server has just confirmed that every watch is up to date.
    Alive,
    /// The API server cannot be reached. This is repeated each period, for as long as the outage lasts.
    Outage,
}

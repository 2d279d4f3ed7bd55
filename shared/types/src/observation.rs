//! What a watch reports, before it is compared with what the journal already holds.

use std::{collections::BTreeSet, sync::Arc};

use crate::{Cluster, Kind, Object, Pod, PodShape};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    /// A pod, whose `shape` is this shape's ID.
    Pod(Arc<Pod>, Arc<PodShape>),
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

impl Observation {
    /// Adds the object, if it has one, to a cluster that is read once.
    pub fn add_to(self, cluster: &mut Cluster) {
        match self {
            Self::Pod(pod, shape) => {
                cluster.insert_shape(pod.shape, shape);
                cluster.insert(Object::Pod(pod));
            }
            Self::Seen(object) => cluster.insert(object),
            Self::Gone(..) | Self::Listed(..) | Self::Alive | Self::Outage => {}
        }
    }
}

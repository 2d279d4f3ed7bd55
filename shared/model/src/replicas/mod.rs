//! How many replicas each workload gets, and where.

use serde::{Deserialize, Serialize};

use crate::{Role, State, event::Topic, state::At};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaEvent {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replicas {}

impl Topic for ReplicaEvent {
    fn writer(&self) -> Role {
        Role::HpaFederator
    }

    fn sentence(&self) -> String {
        match *self {}
    }
}

impl State {
    pub(crate) fn apply_replicas(&mut self, event: &ReplicaEvent, _at: At) {
        match *event {}
    }
}

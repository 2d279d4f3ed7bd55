//! Room that is asked for before its pods exist.

use serde::{Deserialize, Serialize};

use crate::{Role, State, event::Topic, state::At};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DemandEvent {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Demands {}

impl Topic for DemandEvent {
    fn writer(&self) -> Role {
        Role::PodObserver
    }

    fn sentence(&self) -> String {
        match *self {}
    }
}

impl State {
    pub(crate) fn apply_demand(&mut self, event: &DemandEvent, _at: At) {
        match *event {}
    }
}

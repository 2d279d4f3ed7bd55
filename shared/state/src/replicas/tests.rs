use super::{Reachability, ReplicaEvent};
use crate::{Event, Role, Settings, State};

#[test]
fn a_new_leader_trusts_no_cluster_until_it_has_reached_it() {
    let mut state = State::default();
    state.fold(ReplicaEvent::Reached { cluster: "east".into(), reach: Reachability::Up }.into());
    assert!(state.replicas().is_up("east"));
    state.fold_as(Role::HpaFederator, Event::BecameLeader { settings: Settings::default(), after_reset: false });
    assert!(!state.replicas().is_up("east"));
}

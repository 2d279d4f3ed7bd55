use std::sync::Arc;

use loadline_types::{Key, demand::Demand};

use super::{DemandEvent, Position, Receipt, Status};
use crate::{Event, State};

#[test]
fn progress_counts_only_for_the_latest_message_and_is_queued_for_publishers_as_is_expiry() {
    let (mut state, key) = (State::default(), Key::new("shop", "sale"));
    for sequence in [1, 2] {
        let demand = Arc::new(Demand { key: key.clone(), ..Demand::default() });
        let receipt = Receipt { position: Position { sequence, nanos: 0 }, event: None };
        state.fold(Event::Demand(DemandEvent::Accepted { demand, receipt }));
    }
    for (sequence, is_unplanned) in [(1, true), (2, false)] {
        state.fold(Event::Demand(DemandEvent::Progress {
            demand: key.clone(),
            sequence,
            progress: Status::Ready.into(),
        }));
        assert_eq!(state.demands().unplanned().contains(&key), is_unplanned);
    }
    state.fold(Event::Demand(DemandEvent::Expired { demand: key }));
    assert!(state.demands().open().is_empty());
    assert!(
        state.demands().unsent_updates().iter().map(|news| news.progress.status).eq([Status::Ready, Status::Expired])
    );
}

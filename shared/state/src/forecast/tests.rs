//! What a history predicts, and when its forecast stands down.

use std::sync::Arc;

use loadline_types::{Key, Kind, Load, Money, Node, Object, Period, Placement, Pod, PodShape, Timestamp, keys};

use super::{
    history::{Outcome, Rise},
    *,
};
use crate::{Event, Record, Role, State, testing};

const POD: Load = Load { millicores: 250, mebibytes: 512 };

fn pods(count: u32) -> Load {
    POD.scaled(count.into(), 1)
}

/// Adds slots in which the pool has so many pods.
fn extend(history: &mut PoolHistory, slots: i64, count: impl Fn(i64) -> u32, kept: i64) {
    for slot in history.slots().end..history.slots().end + slots {
        let added = count(slot).saturating_sub(count((slot - 1).max(0)));
        let (kept, cost) = (Money::from_millionths(kept), Money::from_millionths(100));
        let outcome = Outcome { expected_rise: history.outlook() != Outlook::Calm, kept, cost };
        history.record(slot..slot + 1, pods(count(slot)), Rise { pods: added, load: pods(added) }, outcome);
    }
}

fn history(slots: i64, count: impl Fn(i64) -> u32) -> PoolHistory {
    let mut history = PoolHistory::default();
    extend(&mut history, slots, count, 0);
    history
}

fn room(history: &PoolHistory) -> Option<u32> {
    if let Outlook::Room(room) = history.outlook() { Some(room.count) } else { None }
}

/// Rises of three pods, in slots that differ from day to day.
fn restless(slot: i64) -> u32 {
    if slot % 5 == 0 { 103 } else { 100 }
}

#[test]
fn a_saturday_is_judged_by_the_last_weekend_once_a_week_is_known() {
    let mut series = Series::default();
    let mut add_day = |day: i64| {
        series.record(day * SLOTS_PER_DAY..(day + 1) * SLOTS_PER_DAY, if day % 7 < 5 { 50 } else { 10 });
        series.predict((day + 1) * SLOTS_PER_DAY + 100).unwrap()
    };
    let predicted: Vec<u32> = (0..14).map(&mut add_day).collect();
    assert_eq!(predicted, [50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 50, 10, 10, 50]);
    assert_eq!(series.slots().count() as i64, 8 * SLOTS_PER_DAY);
}

#[test]
fn room_is_kept_for_the_usual_rise_and_none_for_a_steady_load_or_one_spike() {
    assert_eq!(room(&history(600, restless)), Some(3));
    assert_eq!(history(600, |_| 100).outlook(), Outlook::Calm);
    assert_eq!(history(600, |slot| if slot == 598 { 400 } else { 100 }).outlook(), Outlook::Calm);
}

#[test]
fn the_room_is_at_most_a_twentieth_of_the_load() {
    assert_eq!(room(&history(600, |slot| if slot % 5 == 0 { 160 } else { 100 })), Some(5));
}

#[test]
fn an_hourly_job_gets_room_only_just_before_it() {
    let hourly = |slot: i64| if slot % SLOTS_PER_HOUR == 0 { 105 } else { 100 };
    let mut history = history(3 * SLOTS_PER_DAY, hourly);
    let mut rooms = Vec::new();
    for _ in 0..SLOTS_PER_HOUR {
        rooms.push(room(&history).unwrap_or(0));
        extend(&mut history, 1, hourly, 0);
    }
    assert_eq!(rooms, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5]);
}

#[test]
fn the_forecast_stands_down_when_no_rise_comes_until_one_does() {
    let mut history = history(3 * SLOTS_PER_DAY, restless);
    extend(&mut history, 4 * SLOTS_PER_HOUR, |_| 100, 0);
    assert_eq!(history.outlook(), Outlook::Unused);
    extend(&mut history, 5, restless, 0);
    assert_eq!(room(&history), Some(3));
}

#[test]
fn the_forecast_stands_down_once_it_has_had_its_share_of_the_cost() {
    let mut history = history(SLOTS_PER_DAY, restless);
    extend(&mut history, 17, restless, 50);
    assert_eq!(room(&history), Some(3));
    extend(&mut history, 1, restless, 50);
    assert_eq!(history.outlook(), Outlook::OverShare);
    extend(&mut history, SLOTS_PER_DAY, restless, 0);
    assert_eq!(room(&history), Some(3));
}

#[test]
fn room_is_likely_to_stay_idle_for_as_long_as_it_has_been() {
    let fallen = history(100, |slot| if slot < 80 { 100 } else { 50 });
    assert_eq!(fallen.slots_within(pods(50), pods(70)), 20);
    assert_eq!(fallen.slots_within(pods(50), pods(100)), SLOTS_PER_DAY);
    let short = history(10, |slot| if slot < 8 { 100 } else { 50 });
    assert_eq!(short.slots_within(pods(50), pods(70)), SLOTS_PER_DAY);
}

#[test]
fn the_morning_is_seen_coming() {
    let history = history(2 * SLOTS_PER_DAY + 90, |slot| if slot % SLOTS_PER_DAY < 96 { 20 } else { 80 });
    assert_eq!(history.slots_until_growth(pods(10), 36), Some(6));
    assert_eq!(history.slots_until_growth(pods(70), 36), None);
}

#[test]
fn the_fold_counts_new_pods_as_a_rise_but_not_the_first_listing_or_an_evicted_pods_successor() {
    let (mut state, shape) = (State::default(), PodShape { requests: POD.to_resources(), ..PodShape::default() });
    let key = |name: &str| Key::new("shop", name);
    let pod = |name: &str| {
        let placement = Placement::Bound { node: testing::NODE.into() };
        Event::Seen(Object::Pod(Arc::new(Pod { key: key(name), shape: shape.id(), placement, ..Pod::default() })))
    };
    let mut fold = |minute: i64, role: Role, events: Vec<Event>| {
        let now = Timestamp(0) + Period::mins(minute);
        state.apply(&Record { seq: state.seq + 1, role, now, basis: None, events });
    };
    let node =
        Node { name: testing::NODE.into(), labels: [(keys::POOL.into(), "default".into())].into(), ..Node::default() };
    fold(0, Role::NodeHealth, vec![Event::Seen(Object::Node(Arc::new(node)))]);
    let listing =
        [Event::Seen(Object::Pool(Arc::default())), Event::Shape(shape.id(), Arc::new(shape.clone())), pod("a")];
    let listed = Kind::OF_PODS.iter().map(|kind| Event::Listed(*kind));
    fold(0, Role::PodObserver, listing.into_iter().chain(listed).chain([Event::Alive]).collect());
    fold(6, Role::PodObserver, vec![pod("b"), pod("c")]);
    fold(11, Role::PodObserver, vec![Event::Alive]);
    fold(12, Role::ScalerExecutor, vec![Event::Evicted { machine: testing::machine(), pods: vec![key("a")] }]);
    fold(13, Role::PodObserver, vec![pod("d"), Event::ObjectDeleted(Kind::Pod, "shop/a".into())]);
    fold(26, Role::PodObserver, vec![Event::Alive]);

    let history = state.history("default").unwrap();
    let rises: Vec<u32> = history.slots().map(|slot| history.rise_at(slot).map_or(0, |rise| rise.pods)).collect();
    assert_eq!(rises, [0, 2, 0, 0, 0]);
    assert_eq!([0, 1, 4].map(|slot| history.load_at(slot).unwrap()), [1, 3, 3].map(pods));
}

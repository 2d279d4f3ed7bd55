//! Which inbox messages are accepted, and how each is answered.

use loadline_demand::Reason;
use loadline_state::{Record, Role, Service, State};
use loadline_types::Timestamp;

use super::*;
use crate::PodObserver;

const SECOND: i64 = 1_000_000_000;

#[derive(Default)]
struct Fixture {
    state: State,
    limits: DemandLimits,
    rate_limiter: RateLimiter,
    last: Position,
    journal: Vec<Event>,
}

fn demand(id: &str, count: u32, more: &str) -> String {
    format!(r#"{{"id":"{id}","count":{count},"requests":{{"cpu":1}},"ttl":"1h"{more}}}"#)
}

fn revised(count: u32, revision: u64) -> String {
    demand("a", count, &format!(r#","revision":{revision}"#))
}

fn event(id: u32, data: &str) -> String {
    format!(r#"{{"specversion":"1.0","type":"dev.loadline.demand.v1","source":"ci","id":"{id}","data":{data}}}"#)
}

impl Fixture {
    fn message(&mut self, namespace: &str, body: &str) -> InboxMessage {
        self.last = Position { sequence: self.last.sequence + 1, nanos: self.last.nanos + 1 };
        InboxMessage {
            namespace: namespace.into(),
            position: self.last,
            headers: Vec::new(),
            body: body.to_owned().into(),
        }
    }

    fn record(&mut self, events: Vec<Event>) {
        self.journal.extend(events.clone());
        let seq = self.state.seq + 1;
        self.state.apply(&Record { seq, role: Role::PodObserver, now: Timestamp(0), basis: None, events });
    }

    /// Each answer's status, or its reason if it has one.
    fn read(&mut self, messages: &[InboxMessage]) -> Vec<String> {
        let batch = messages.iter().map(|message| DecodedMessage::new(message.clone(), self.limits)).collect();
        let result = process_batch(self.state.demands(), self.limits, &mut self.rate_limiter, batch);
        self.record(result.events);
        let word = |(_, answer): (String, Answer)| match answer.reason {
            Some(Reason::Refused(reason)) => format!("{reason:?}"),
            _ => format!("{:?}", answer.status),
        };
        result.answers.into_iter().map(word).collect()
    }

    fn send(&mut self, namespace: &str, body: &str) -> String {
        let message = self.message(namespace, body);
        self.read(&[message]).join(" ")
    }

    fn counts(&self) -> Vec<u32> {
        self.state.demands().open().values().map(|open| open.demand.room.count).collect()
    }
}

/// The answers must not depend on where a batch ends.
fn assert_answers(limits: DemandLimits, script: &[(String, &str)], counts: &[u32]) {
    for size in 1..=script.len() {
        let mut fixture = Fixture { limits, ..Fixture::default() };
        let messages: Vec<InboxMessage> = script.iter().map(|(body, _)| fixture.message("shop", body)).collect();
        let answers: Vec<String> = messages.chunks(size).flat_map(|batch| fixture.read(batch)).collect();
        assert_eq!(answers, script.iter().map(|(_, answer)| *answer).collect::<Vec<_>>(), "in batches of {size}");
        assert_eq!(fixture.counts(), counts, "in batches of {size}");
    }
}

#[test]
fn without_revisions_the_order_in_the_inbox_decides() {
    let script = [
        (demand("a", 1, ""), "Accepted"),
        (demand("b", 2, ""), "Accepted"),
        ("{".to_owned(), "Unreadable"),
        (demand("a", 3, ""), "Accepted"),
        (demand("b", 0, ""), "Withdrawn"),
    ];
    assert_answers(DemandLimits::default(), &script, &[3]);
}

#[test]
fn an_older_revision_brings_nothing_back() {
    let script = [
        (revised(2, 2), "Accepted"),
        (revised(1, 1), "OldRevision"),
        (revised(2, 2), "Accepted"),
        (revised(9, 2), "OldRevision"),
        (demand("a", 0, ""), "OldRevision"),
        (revised(0, 3), "Withdrawn"),
        (revised(0, 3), "NotOpen"),
        (revised(2, 2), "OldRevision"),
        (revised(3, 3), "OldRevision"),
        (demand("a", 7, ""), "Accepted"),
        (revised(2, 2), "OldRevision"),
        (revised(4, 4), "Accepted"),
    ];
    assert_answers(DemandLimits::default(), &script, &[4]);
}

#[test]
fn only_an_open_demand_is_said_to_be_withdrawn() {
    let script = [
        (demand("b", 1, ""), "Accepted"),
        (demand("typo", 0, ""), "NotOpen"),
        (demand("b", 0, ""), "Withdrawn"),
        (demand("b", 0, ""), "NotOpen"),
        // A withdrawal that overtakes its demand still keeps it out.
        (event(1, &revised(0, 2)), "NotOpen"),
        (event(1, &revised(0, 2)), "NotOpen"),
        (revised(1, 1), "OldRevision"),
    ];
    assert_answers(DemandLimits::default(), &script, &[]);

    let mut fixture = Fixture::default();
    fixture.send("shop", &demand("typo", 0, ""));
    assert_eq!(fixture.journal, [Event::Demand(DemandEvent::Read { through: fixture.last, refused: Vec::new() })]);
}

#[test]
fn a_repeated_cloud_event_brings_nothing_back() {
    let (first, second, end) =
        (event(1, &demand("a", 1, "")), event(2, &demand("a", 2, "")), event(3, &demand("a", 0, "")));
    let script = [
        (first.clone(), "Accepted"),
        (first.clone(), "Accepted"),
        (second.clone(), "Accepted"),
        (first, "Repeat"),
        (end.clone(), "Withdrawn"),
        (second, "Repeat"),
        (end.clone(), "Withdrawn"),
        (event(4, &demand("a", 4, "")), "Accepted"),
        (end, "Repeat"),
    ];
    assert_answers(DemandLimits::default(), &script, &[4]);
}

#[test]
fn a_redelivered_message_is_answered_again_and_recorded_once() {
    let mut fixture = Fixture::default();
    let bodies = [demand("a", 1, ""), demand("a", 0, ""), demand("b", 2, ""), "junk".to_owned()];
    let messages = bodies.map(|body| fixture.message("shop", &body));
    fixture.read(&messages);
    let journal = fixture.journal.clone();
    assert_eq!(fixture.read(&messages), ["Repeat", "Withdrawn", "Accepted", "Unreadable"]);
    assert_eq!((fixture.counts(), &fixture.journal), (vec![2], &journal));

    // An inbox that was recreated counts from 1 again.
    fixture.last.sequence = 0;
    assert_eq!(fixture.send("shop", &demand("a", 5, "")), "Accepted");
}

#[test]
fn a_demand_expires_on_time_and_its_revision_is_remembered() {
    let mut fixture = Fixture::default();
    fixture.send("shop", &revised(1, 5));
    let end = Timestamp(3_600_000);
    let early = PodObserver::decide(&fixture.state, Timestamp(end.0 - 1));
    assert_eq!((early.events.len(), early.wake), (0, Some(end)));
    fixture.record(PodObserver::decide(&fixture.state, end).events);
    assert_eq!(
        (fixture.counts(), fixture.state.demands().unsent_updates()[0].progress.status),
        (vec![], Status::Expired)
    );
    assert_eq!(fixture.send("shop", &revised(1, 4)), "OldRevision");
}

#[test]
fn only_so_many_demands_are_open() {
    let script = [
        (demand("a", 1, ""), "Accepted"),
        (demand("b", 1, ""), "TooManyOpen"),
        (demand("a", 2, ""), "Accepted"),
        (demand("a", 0, ""), "Withdrawn"),
        (demand("b", 3, ""), "Accepted"),
    ];
    let limits = DemandLimits { max_open: 1, ..DemandLimits::default() };
    assert_answers(limits, &script, &[3]);
    let mut fixture = Fixture { limits, ..Fixture::default() };
    let answers: Vec<String> = (0..11).map(|n| fixture.send(&format!("team-{n}"), &demand("a", 1, ""))).collect();
    assert_eq!(answers[9..], ["Accepted", "TooManyOpen"]);
}

#[test]
fn a_flood_is_only_counted_and_costs_no_other_namespace_and_no_withdrawal_anything() {
    let mut fixture =
        Fixture { limits: DemandLimits { per_minute: 60, ..DemandLimits::default() }, ..Fixture::default() };
    let mut flood: Vec<InboxMessage> = (0..500).map(|_| fixture.message("loud", "junk")).collect();
    flood.extend((0..100).map(|_| fixture.message("loud", &demand("a", 1, ""))));
    fixture.read(&flood);
    let refusals = |reason, count| Refusals { namespace: "loud".into(), reason, count };
    let refused = vec![refusals(RefusalReason::Unreadable, 500), refusals(RefusalReason::TooFast, 40)];
    assert_eq!(fixture.journal[60..], [Event::Demand(DemandEvent::Read { through: fixture.last, refused })]);

    assert_eq!(fixture.send("calm", &demand("a", 1, "")), "Accepted");
    assert_eq!(fixture.send("loud", &demand("a", 0, "")), "Withdrawn");
    fixture.last.nanos += SECOND;
    assert_eq!([(); 2].map(|()| fixture.send("loud", &demand("a", 1, ""))), ["Accepted", "TooFast"]);
}

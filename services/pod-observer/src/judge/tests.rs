use loadline_demand::Reason;
use loadline_state::{Record, Role, Service, State};
use loadline_types::Timestamp;

use super::*;
use crate::PodObserver;

const SECOND: i64 = 1_000_000_000;

#[derive(Default)]
struct Office {
    state: State,
    limits: DemandLimits,
    rates: Rates,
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

impl Office {
    fn post(&mut self, namespace: &str, body: &str) -> InboxMessage {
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
    fn read(&mut self, letters: &[InboxMessage]) -> Vec<String> {
        let batch = letters.iter().map(|letter| Opened::new(letter.clone(), self.limits)).collect();
        let verdicts = judge(self.state.demands(), self.limits, &mut self.rates, batch);
        self.record(verdicts.facts);
        let word = |(_, answer): (String, Answer)| match answer.reason {
            Some(Reason::Refused(reason)) => format!("{reason:?}"),
            _ => format!("{:?}", answer.status),
        };
        verdicts.answers.into_iter().map(word).collect()
    }

    fn send(&mut self, namespace: &str, body: &str) -> String {
        let letter = self.post(namespace, body);
        self.read(&[letter]).join(" ")
    }

    fn counts(&self) -> Vec<u32> {
        self.state.demands().open().values().map(|open| open.demand.room.count).collect()
    }
}

/// The verdicts must not depend on where a batch ends.
fn assert_story(limits: DemandLimits, story: &[(String, &str)], counts: &[u32]) {
    for size in 1..=story.len() {
        let mut office = Office { limits, ..Office::default() };
        let letters: Vec<InboxMessage> = story.iter().map(|(body, _)| office.post("shop", body)).collect();
        let answers: Vec<String> = letters.chunks(size).flat_map(|batch| office.read(batch)).collect();
        assert_eq!(answers, story.iter().map(|(_, answer)| *answer).collect::<Vec<_>>(), "in batches of {size}");
        assert_eq!(office.counts(), counts, "in batches of {size}");
    }
}

#[test]
fn without_revisions_the_order_in_the_inbox_decides() {
    let story = [
        (demand("a", 1, ""), "Accepted"),
        (demand("b", 2, ""), "Accepted"),
        ("{".to_owned(), "Unreadable"),
        (demand("a", 3, ""), "Accepted"),
        (demand("b", 0, ""), "Withdrawn"),
    ];
    assert_story(DemandLimits::default(), &story, &[3]);
}

#[test]
fn an_older_revision_brings_nothing_back() {
    let story = [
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
    assert_story(DemandLimits::default(), &story, &[4]);
}

#[test]
fn only_an_open_demand_is_said_to_be_withdrawn() {
    let story = [
        (demand("b", 1, ""), "Accepted"),
        (demand("typo", 0, ""), "NotOpen"),
        (demand("b", 0, ""), "Withdrawn"),
        (demand("b", 0, ""), "NotOpen"),
        // A withdrawal that overtakes its demand still keeps it out.
        (event(1, &revised(0, 2)), "NotOpen"),
        (event(1, &revised(0, 2)), "NotOpen"),
        (revised(1, 1), "OldRevision"),
    ];
    assert_story(DemandLimits::default(), &story, &[]);

    let mut office = Office::default();
    office.send("shop", &demand("typo", 0, ""));
    assert_eq!(office.journal, [Event::Demand(DemandEvent::Read { through: office.last, refused: Vec::new() })]);
}

#[test]
fn a_repeated_cloud_event_brings_nothing_back() {
    let (first, second, end) =
        (event(1, &demand("a", 1, "")), event(2, &demand("a", 2, "")), event(3, &demand("a", 0, "")));
    let story = [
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
    assert_story(DemandLimits::default(), &story, &[4]);
}

#[test]
fn a_redelivered_message_is_answered_again_and_journalled_once() {
    let mut office = Office::default();
    let bodies = [demand("a", 1, ""), demand("a", 0, ""), demand("b", 2, ""), "junk".to_owned()];
    let letters = bodies.map(|body| office.post("shop", &body));
    office.read(&letters);
    let journal = office.journal.clone();
    assert_eq!(office.read(&letters), ["Repeat", "Withdrawn", "Accepted", "Unreadable"]);
    assert_eq!((office.counts(), &office.journal), (vec![2], &journal));

    // An inbox that was made anew counts from 1 again.
    office.last.sequence = 0;
    assert_eq!(office.send("shop", &demand("a", 5, "")), "Accepted");
}

#[test]
fn a_demand_expires_on_time_and_its_revision_is_remembered() {
    let mut office = Office::default();
    office.send("shop", &revised(1, 5));
    let end = Timestamp(3_600_000);
    let early = PodObserver::decide(&office.state, Timestamp(end.0 - 1));
    assert_eq!((early.events.len(), early.wake), (0, Some(end)));
    office.record(PodObserver::decide(&office.state, end).events);
    assert_eq!((office.counts(), office.state.demands().news()[0].progress.status), (vec![], Status::Expired));
    assert_eq!(office.send("shop", &revised(1, 4)), "OldRevision");
}

#[test]
fn only_so_many_demands_are_open() {
    let story = [
        (demand("a", 1, ""), "Accepted"),
        (demand("b", 1, ""), "TooManyOpen"),
        (demand("a", 2, ""), "Accepted"),
        (demand("a", 0, ""), "Withdrawn"),
        (demand("b", 3, ""), "Accepted"),
    ];
    let limits = DemandLimits { max_open: 1, ..DemandLimits::default() };
    assert_story(limits, &story, &[3]);
    let mut office = Office { limits, ..Office::default() };
    let answers: Vec<String> = (0..11).map(|n| office.send(&format!("team-{n}"), &demand("a", 1, ""))).collect();
    assert_eq!(answers[9..], ["Accepted", "TooManyOpen"]);
}

#[test]
fn a_flood_is_only_counted_and_costs_no_other_namespace_and_no_withdrawal_anything() {
    let mut office = Office { limits: DemandLimits { per_minute: 60, ..DemandLimits::default() }, ..Office::default() };
    let mut flood: Vec<InboxMessage> = (0..500).map(|_| office.post("loud", "junk")).collect();
    flood.extend((0..100).map(|_| office.post("loud", &demand("a", 1, ""))));
    office.read(&flood);
    let refusals = |reason, count| Refusals { namespace: "loud".into(), reason, count };
    let refused = vec![refusals(RefusalReason::Unreadable, 500), refusals(RefusalReason::TooFast, 40)];
    assert_eq!(office.journal[60..], [Event::Demand(DemandEvent::Read { through: office.last, refused })]);

    assert_eq!(office.send("calm", &demand("a", 1, "")), "Accepted");
    assert_eq!(office.send("loud", &demand("a", 0, "")), "Withdrawn");
    office.last.nanos += SECOND;
    assert_eq!([(); 2].map(|()| office.send("loud", &demand("a", 1, ""))), ["Accepted", "TooFast"]);
}

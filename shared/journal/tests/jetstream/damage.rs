//! Junk, tampering and newer formats in the journal.

use bytes::Bytes;
use loadline_formats::{Stored, Unreadable};
use loadline_journal::{Log, LogError};
use loadline_state::{
    Event,
    Role::{QuotaGate, Sizer},
};
use loadline_types::Kind;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::support::*;

#[tokio::test]
async fn a_newer_format_is_read_without_what_is_unknown_until_it_asks_for_a_newer_reader() {
    let world = World::start(1).await;
    let log = world.replica(LONG_LEASE).await;
    let mut entries = log.follow().await.unwrap();
    become_leader(&log, Sizer, "first").await;
    texts(&mut entries, 1).await;

    let gone = Event::ObjectDeleted(Kind::Pod, "shop/web".into());
    let events =
        json!(["Dawn", "Alive", { "Teleported": { "to": [1] } }, { "Told": { "notice": 4, "by": "x" } }, gone]);
    let mut newer = successor(&stored(&log).await[0], events);
    newer["mood"] = json!({ "calm": true });
    let as_stored = |envelope: &_| Stored { seq: 2, role: Sizer, bytes: packed(envelope), trace: None };
    assert!(matches!(as_stored(&newer).decode(), Err(Unreadable::Damaged { seq: 2, .. })));
    let current: serde_json::Value = rmp_serde::from_slice(&stored(&log).await[0].bytes).unwrap();
    let next_format = u32::try_from(current["format"].as_u64().unwrap()).unwrap() + 1;
    newer["format"] = next_format.into();
    world.publish(Sizer, packed(&newer)).await;
    assert_eq!(
        next(&mut entries).await.unwrap().record.events,
        [Event::Alive, Event::EventsRecorded { notice: 4 }, gone]
    );

    newer["events"] = json!([{ "Listed": "Starship" }]);
    assert!(matches!(as_stored(&newer).decode(), Err(Unreadable::TooNew { seq: 2, needs }) if needs == next_format));

    let mut too_new = successor(&stored(&log).await[1], json!([]));
    (too_new["format"], too_new["reader"]) = (99.into(), 98.into());
    assert!(matches!(as_stored(&too_new).decode(), Err(Unreadable::TooNew { needs: 98, .. })));
    too_new["events"] = "in another shape".into();
    world.publish(Sizer, packed(&too_new)).await;
    assert!(matches!(next(&mut entries).await, Err(LogError::Unreadable(Unreadable::TooNew { seq: 3, needs: 98 }))));
    assert!(entries.recv().await.is_none());
}

#[tokio::test]
async fn junk_is_skipped_and_reported_and_a_new_leader_writes_after_it() {
    let world = World::start(1).await;
    let log = world.replica(LONG_LEASE).await;
    let mut entries = log.follow().await.unwrap();
    let mut journal_writer = become_leader(&log, Sizer, "first").await;
    texts(&mut entries, 1).await;

    let first = stored(&log).await.remove(0);
    let mut too_new = successor(&first, json!([]));
    (too_new["reader"], too_new["link"]["epoch"]) = (999.into(), u64::MAX.into());
    let nested = [&b"\x81\xa1x"[..], &[0x91; 100_000]].concat();
    let junk = ["hello".into(), Bytes::new(), first.bytes, packed(&too_new), nested.into()];
    let mut expected = Vec::new();
    for body in junk {
        expected.push(format!("message {} is damaged", world.publish(Sizer, body).await));
        assert!(matches!(journal_writer.append(draft("refused")).await, Err(LogError::LeadershipLost)));
        journal_writer = become_leader(&log, Sizer, "again").await;
        journal_writer.append(draft("on")).await.unwrap();
        assert_eq!(texts(&mut entries, 3).await, ["", "again", "on"]);
    }
    let chain_errors = chain_errors(&stored(&log).await);
    assert_eq!(chain_errors.iter().map(|line| line.split(':').next().unwrap()).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn junk_with_malformed_headers_stops_nobody() {
    let world = World::start(1).await;
    let log = world.replica(LONG_LEASE).await;
    become_leader(&log, Sizer, "first").await.release().await;
    let mut raw = tokio::net::TcpStream::connect(world.config.url.trim_start_matches("nats://")).await.unwrap();
    raw.write_all(b"CONNECT {\"headers\":true}\r\nHPUB loadline.v1.prod.plans 6 8\r\n\xff\xfe\r\n\r\nhi\r\n")
        .await
        .unwrap();
    eventually(async || (world.api("INFO", JOURNAL).await["state"]["last_seq"] == 2).then_some(())).await;

    become_leader(&log, Sizer, "again").await;
    assert_eq!(texts(&mut log.follow().await.unwrap(), 3).await, ["first", "", "again"]);
}

#[tokio::test]
async fn the_chain_names_what_is_changed_missing_or_out_of_order() {
    let world = World::start(1).await;
    let log = world.replica(LONG_LEASE).await;
    let mut sizer = become_leader(&log, Sizer, "one").await;
    let _gate = become_leader(&log, QuotaGate, "two").await;
    for text in ["buy 3", "four", "five"] {
        sizer.append(draft(text)).await.unwrap();
    }
    let all = stored(&log).await;
    let of = |seqs: &[usize]| chain_errors(seqs.iter().map(|seq| &all[seq - 1]));

    assert_eq!(of(&[1, 2, 3, 4, 5]), [""; 0]);
    assert_eq!(of(&[2, 3, 4, 5]), [""; 0], "retention leaves no hole");
    assert_eq!(of(&[1, 2, 4, 5]), ["message 3 is damaged: it is missing: 4 follows it on its subject"]);
    assert_eq!(of(&[2, 4, 5]), ["message 3 is damaged: it is missing: 4 follows it on its subject"]);
    assert_eq!(of(&[1, 3, 4, 5]), ["message 2 is damaged: it is missing: the next one is 3"]);
    assert_eq!(of(&[1, 2, 3, 3, 4]), ["message 3 is damaged: it is out of order: it comes after 3"]);
    assert_eq!(of(&[1, 2, 4, 3, 5])[1], "message 3 is damaged: it is out of order: it comes after 4");

    let mut altered = all.clone();
    altered[2].bytes = [all[2].bytes.strip_suffix(b"3").unwrap(), b"9"].concat().into();
    assert_eq!(text(&altered[2].decode().unwrap()), "buy 9");
    assert_eq!(
        chain_errors(&altered),
        ["message 3 is damaged: it was changed: its SHA-256 is not the one that 4 carries"]
    );

    let moved = Stored { seq: 6, role: QuotaGate, ..all[4].clone() };
    assert_eq!(chain_errors(all.iter().chain([&moved])).len(), 1, "a message counts only on its own subject");

    for (field, value) in [("n", json!(0)), ("n", json!(9)), ("epoch", json!(99)), ("writer", json!("other"))] {
        let mut envelope = successor(&all[4], json!([]));
        envelope["link"][field] = value;
        let forged = Stored { seq: 6, role: Sizer, bytes: packed(&envelope), trace: None };
        let found = chain_errors(all.iter().chain([&forged]));
        assert!(found.len() == 1 && found[0].starts_with("message 6 is damaged: it is out of turn"), "{found:?}");
    }
}

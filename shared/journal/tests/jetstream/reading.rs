//! Reading the journal in order, through restarts and retention.

use std::time::Duration;

use loadline_formats::Draft;
use loadline_journal::{Log, LogError, Nats, NatsConfig};
use loadline_state::{
    Basis, DecisionKind, Record,
    Role::{PodObserver, QuotaGate, Sizer},
};

use crate::support::*;

#[tokio::test]
async fn a_message_is_read_as_it_was_written_with_its_trace_outside_the_body() {
    let world = World::start(1).await;
    let log = world.replica(LONG_LEASE).await;
    let mut entries = log.follow().await.unwrap();
    assert!(stored(&log).await.is_empty());

    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let basis = Some(Basis { read: 1, logic: 3, pass: DecisionKind::Review });
    let sent = Draft { basis, trace: Some(trace.into()), ..draft("decision") };
    become_leader(&log, Sizer, "first").await.append(sent.clone()).await.unwrap();

    assert_eq!(next(&mut entries).await.unwrap().trace, None);
    let entry = next(&mut entries).await.unwrap();
    assert_eq!(*entry.record, Record { seq: 2, role: Sizer, now: sent.now, basis, events: sent.events });
    assert_eq!(entry.trace, sent.trace);
    assert!(!String::from_utf8_lossy(&stored(&log).await[1].bytes).contains(trace));

    drop(entries);
    eventually(async || (world.api("INFO", JOURNAL).await["state"]["consumer_count"] == 0).then_some(())).await;
}

#[tokio::test]
async fn a_reader_that_is_far_behind_gets_everything_in_order() {
    let world = World::start(1).await;
    let log = world.replica(LONG_LEASE).await;
    let mut entries = log.follow().await.unwrap();
    // More than one pull holds, by count and then by size.
    let small = (0..4200).map(|count| count.to_string());
    let sent: Vec<_> = small.chain((0..20).map(|count| format!("{count}{}", "x".repeat(480_000)))).collect();
    let mut journal_writer = become_leader(&log, PodObserver, &sent[0]).await;
    for text in &sent[1..] {
        journal_writer.append(draft(text)).await.unwrap();
    }
    assert!(texts(&mut entries, sent.len()).await == sent);

    let refusal = journal_writer.append(draft(&"x".repeat(512_000))).await.unwrap_err().to_string();
    assert!(refusal.ends_with("is too large: the limit is 512000"), "{refusal}");
}

#[tokio::test]
async fn reading_and_writing_go_on_through_restarts() {
    let world = World::start(1).await;
    let log = world.replica(LONG_LEASE).await;
    let mut entries = log.follow().await.unwrap();
    let mut journal_writer = become_leader(&log, Sizer, "0").await;
    assert_eq!(texts(&mut entries, 1).await, ["0"]);
    for round in ["1", "2", "3"] {
        world.servers.kill(0);
        let (appended, restarted) = tokio::join!(journal_writer.append(draft(round)), world.servers.restart(0));
        appended.unwrap();
        restarted.unwrap();
        assert_eq!(texts(&mut entries, 1).await, [round]);
    }
}

#[tokio::test]
async fn a_full_stream_drops_its_oldest_messages_and_a_subject_that_it_empties_goes_on() {
    let mut world = World::start(1).await;
    world.config.max_bytes = 1 << 20;
    let log = world.replica(LONG_LEASE).await;
    let mut entries = log.follow().await.unwrap();
    let mut quiet = become_leader(&log, Sizer, "sizer").await;
    become_leader(&log, QuotaGate, "gate").await.release().await;
    let mut busy = become_leader(&log, PodObserver, "pods").await;
    texts(&mut entries, 3).await;
    let large = "x".repeat(300_000);
    for _ in 0..5 {
        busy.append(draft(&large)).await.unwrap();
        assert!(texts(&mut entries, 1).await == [large.as_str()]);
    }

    quiet.append(draft("sizer again")).await.unwrap();
    become_leader(&log, QuotaGate, "gate again").await;
    assert_eq!(texts(&mut entries, 2).await, ["sizer again", "gate again"]);
    assert_eq!(stored(&log).await[0].seq, 6);
    assert_eq!(verified_texts(&log).await[3..], ["sizer again", "gate again"]);
}

#[tokio::test]
async fn a_reader_that_retention_overtakes_starts_afresh() {
    let mut world = World::start(1).await;
    world.config.max_bytes = 1 << 20;
    let log = world.replica(LONG_LEASE).await;
    let mut entries = log.follow().await.unwrap();
    let mut journal_writer = become_leader(&log, PodObserver, "first").await;
    texts(&mut entries, 1).await;
    for _ in 0..60 {
        journal_writer.append(draft(&"x".repeat(300_000))).await.unwrap();
    }
    for seq in 2.. {
        match next(&mut entries).await {
            Ok(entry) => assert_eq!(entry.record.seq, seq),
            Err(error) => return assert!(matches!(error, LogError::Reset), "{error}"),
        }
    }
}

#[tokio::test]
async fn only_the_creator_makes_the_stream_and_it_keeps_the_configuration() {
    let world = World::start(1).await;
    let other = world.nats.journal("prod", LONG_LEASE, false);
    let missing = "the stream loadline_journal_prod does not exist yet; pod-observer creates it";
    assert_eq!(other.follow().await.unwrap_err().to_string(), missing);
    assert_eq!(other.become_leader(Sizer, &|| draft("early")).await.err().unwrap().to_string(), missing);
    assert_eq!(other.read_all().await.unwrap_err().to_string(), missing);

    world.replica(LONG_LEASE).await.follow().await.unwrap();
    become_leader(&other, Sizer, "kept").await;
    assert_eq!(world.api("PURGE", JOURNAL).await["error"]["err_code"], 10110);
    let deleted = world.request(&format!("$JS.API.STREAM.MSG.DELETE.{JOURNAL}"), r#"{"seq":1}"#).await;
    assert_eq!(deleted["error"]["err_code"], 10057);

    let config = NatsConfig { max_bytes: 2 << 20, retention: Duration::from_secs(3600), ..world.config.clone() };
    let changed = Nats::connect(&config, "changed").await.unwrap().journal("prod", LONG_LEASE, true);
    let limits = async || {
        let config = world.api("INFO", JOURNAL).await["config"].take();
        (config["max_bytes"].as_u64(), config["max_age"].as_u64())
    };
    // Until this replica is the leader, the stream may be another cluster's.
    let before = limits().await;
    changed.follow().await.unwrap();
    assert_eq!(limits().await, before);
    become_leader(&changed, loadline_state::Role::PodObserver, "changed").await;
    assert_eq!(limits().await, (Some(2 << 20), Some(3_600_000_000_000)));
    assert_eq!(verified_texts(&other).await, ["kept", "changed"]);

    let refusal = world.nats.journal("a.b", LONG_LEASE, true).follow().await.unwrap_err().to_string();
    assert!(refusal.starts_with(r#"the cluster name "a.b" is not a DNS label"#), "{refusal}");
}

//! Leader election and fencing: one writer for each subject, and each message stored once.

use std::{
    sync::{Mutex, atomic::Ordering::SeqCst},
    time::Duration,
};

use loadline_journal::{JetStreamLog, Log, LogError, Nats, NatsConfig};
use loadline_state::Role::{QuotaGate, Sizer};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{proxy::Proxy, support::*};

const SHORT_LEASE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct RaceResults {
    acked: Vec<String>,
    /// Appends that were given up with no answer, and may or may not be stored.
    unknown: Vec<String>,
    deposed: usize,
}

/// Steals the lease, writes until it is refused, and steals it again.
async fn race(world: &World, log: &JetStreamLog, name: &str, results: &Mutex<RaceResults>, stop: &CancellationToken) {
    let mut texts = (0..).map(|count| format!("{name}{count}"));
    while !stop.is_cancelled() {
        world.vacate(Sizer).await;
        let Ok(Ok(mut journal_writer)) =
            tokio::time::timeout(SHORT_LEASE * 3, log.become_leader(Sizer, &|| draft("takeover"))).await
        else {
            continue;
        };
        for text in texts.by_ref().take_while(|_| !stop.is_cancelled()) {
            let outcome = journal_writer.append(draft(&text)).await;
            let mut results = results.lock().unwrap();
            match outcome {
                Ok(()) => {
                    results.acked.push(text);
                    continue;
                }
                Err(LogError::LeadershipLost) => results.deposed += 1,
                Err(LogError::Unavailable(_)) => results.unknown.push(text),
                Err(other) => panic!("{other}"),
            }
            break;
        }
    }
}

#[tokio::test]
async fn racing_writers_lose_and_double_nothing_through_lost_acks_and_a_killed_leader() {
    let world = World::start(3).await;
    let reader = world.replica(LONG_LEASE).await;
    let mut entries = eventually(async || reader.follow().await.ok()).await;
    let proxy = Proxy::start(world.servers.urls()).await;
    let config = NatsConfig { url: proxy.url.clone(), ..world.config.clone() };
    let a = Nats::connect(&config, "a").await.unwrap().journal("prod", LONG_LEASE, false);
    let b = Nats::connect(&config, "b").await.unwrap().journal("prod", LONG_LEASE, false);

    let (results, stop) = (Mutex::new(RaceResults::default()), CancellationToken::new());
    let faults = async {
        let counts = || results.lock().map(|results| (results.acked.len(), results.deposed)).unwrap();
        let progress = async || {
            let (acked, deposed) = counts();
            eventually(async || (counts().0 >= acked + 30 && counts().1 >= deposed + 10).then_some(())).await;
        };
        let lose_acks = async || {
            proxy.to_lose.store(3, SeqCst);
            eventually(async || (proxy.to_lose.load(SeqCst) == 0).then_some(())).await;
        };
        progress().await;
        lose_acks().await;
        progress().await;
        world.servers.kill(world.leader().await);
        lose_acks().await;
        progress().await;
        stop.cancel();
    };
    tokio::join!(race(&world, &a, "a", &results, &stop), race(&world, &b, "b", &results, &stop), faults);

    let journal = verified_texts(&reader).await;
    assert_eq!(texts(&mut entries, journal.len()).await, journal);
    let RaceResults { mut acked, unknown, .. } = results.into_inner().unwrap();
    let mut written: Vec<_> =
        journal.into_iter().filter(|text| text != "takeover" && !unknown.contains(text)).collect();
    written.sort();
    acked.sort();
    assert_eq!(written, acked);
}

#[tokio::test]
async fn a_message_whose_ack_is_lost_is_stored_once() {
    let world = World::start(1).await;
    let proxy = Proxy::start(world.servers.urls()).await;
    let config = NatsConfig { url: proxy.url.clone(), ..world.config.clone() };
    let log = Nats::connect(&config, "a").await.unwrap().journal("prod", LONG_LEASE, true);

    proxy.to_lose.store(1, SeqCst);
    let mut journal_writer = become_leader(&log, Sizer, "first").await;
    assert_eq!(proxy.to_lose.swap(1, SeqCst), 0);
    journal_writer.append(draft("second")).await.unwrap();
    assert_eq!((proxy.to_lose.load(SeqCst), journal_writer.last()), (0, 2));
    journal_writer.append(draft("third")).await.unwrap();
    assert_eq!(verified_texts(&log).await, ["first", "second", "third"]);
}

#[tokio::test]
async fn a_deposed_writer_is_refused_although_it_believes_in_its_lease() {
    let world = World::start(1).await;
    let (a, b) = (world.replica(LONG_LEASE).await, world.replica(LONG_LEASE).await);
    let mut old = become_leader(&a, Sizer, "a").await;
    let mut bystander = become_leader(&a, QuotaGate, "gate").await;
    world.vacate(Sizer).await;
    let mut new = become_leader(&b, Sizer, "b").await;

    assert!(old.lease().is_valid());
    assert!(matches!(old.append(draft("late")).await, Err(LogError::LeadershipLost)));
    assert!(!old.lease().is_valid());
    old.release().await;
    let lease =
        world.request(&format!("$JS.API.STREAM.MSG.GET.{LEASES}"), r#"{"last_by_subj":"$KV.*.prod.sizer"}"#).await;
    assert!(lease["message"]["data"].is_string(), "it released another's lease: {lease}");

    new.append(draft("b again")).await.unwrap();
    bystander.append(draft("gate again")).await.unwrap();
    assert_eq!(verified_texts(&a).await, ["a", "gate", "b", "b again", "gate again"]);
}

#[tokio::test]
async fn a_holder_learns_that_its_lease_was_taken_without_writing() {
    let world = World::start(1).await;
    let journal_writer = become_leader(&world.replica(SHORT_LEASE).await, Sizer, "a").await;
    world.request("$KV.loadline_leases.prod.sizer", "someone else").await;
    with_timeout(journal_writer.lease().lost()).await;
    assert!(!journal_writer.lease().is_valid());
}

#[tokio::test]
async fn a_lease_that_is_renewed_is_kept_and_a_silent_one_is_taken_only_once_it_has_run_out() {
    let world = World::start(1).await;
    let period = SHORT_LEASE * 4;
    let (a, b) = (world.replica(period).await, world.replica(period).await);
    let journal_writer = become_leader(&a, Sizer, "a").await;
    let lease = journal_writer.lease();
    let mut contender = std::pin::pin!(become_leader(&b, Sizer, "b"));
    assert!(tokio::time::timeout(period + SHORT_LEASE, &mut contender).await.is_err());
    eventually(async || lease.is_valid().then_some(())).await;

    drop(journal_writer);
    let journal_writer = contender.await;
    assert!(!lease.is_valid());
    assert_eq!(journal_writer.last(), 2);
}

#[tokio::test]
async fn a_contender_with_a_shorter_period_waits_out_the_holders() {
    let world = World::start(1).await;
    let (a, b) = (world.replica(SHORT_LEASE * 3).await, world.replica(SHORT_LEASE / 10).await);
    let began = Instant::now();
    drop(become_leader(&a, Sizer, "a").await);
    become_leader(&b, Sizer, "b").await;
    assert!(began.elapsed() >= SHORT_LEASE * 3);
}

#[tokio::test]
async fn a_released_lease_is_taken_without_waiting_for_it_to_run_out() {
    let world = World::start(1).await;
    let (a, b) = (world.replica(LONG_LEASE).await, world.replica(LONG_LEASE).await);
    let journal_writer = become_leader(&a, Sizer, "a").await;
    let lease = journal_writer.lease();
    let mut contender = std::pin::pin!(become_leader(&b, Sizer, "b"));
    assert!(tokio::time::timeout(SHORT_LEASE / 4, &mut contender).await.is_err());
    journal_writer.release().await;
    assert!(!lease.is_valid());
    contender.await;
    assert_eq!(verified_texts(&a).await, ["a", "b"]);
}

#[tokio::test]
async fn an_election_that_is_cancelled_at_any_point_leaves_the_lease_free() {
    let world = World::start(1).await;
    let log = world.replica(LONG_LEASE).await;
    for wakeups in 1.. {
        let first = || draft("cancelled");
        let (mut election, mut left) = (log.become_leader(Sizer, &first), wakeups);
        let until_cancelled = std::future::poll_fn(|context| {
            left -= 1;
            if left == 0 { std::task::Poll::Ready(None) } else { election.as_mut().poll(context).map(Some) }
        });
        if let Some(journal_writer) = with_timeout(until_cancelled).await {
            assert!(journal_writer.unwrap().lease().is_valid());
            break;
        }
        drop(election);
        become_leader(&log, Sizer, "next").await.release().await;
    }
    assert!(verified_texts(&log).await.len() > 3);
}

#[tokio::test]
async fn a_recreated_lease_bucket_locks_nobody_out() {
    let world = World::start(1).await;
    let log = world.replica(LONG_LEASE).await;
    for _ in 0..3 {
        become_leader(&log, Sizer, "before").await.release().await;
    }
    let mut holder = become_leader(&world.replica(SHORT_LEASE).await, QuotaGate, "holder").await;
    world.api("DELETE", LEASES).await;
    let keys = async || world.api("INFO", LEASES).await["state"]["messages"].as_u64().filter(|keys| *keys == 1);
    eventually(keys).await;

    holder.append(draft("still the holder")).await.unwrap();
    become_leader(&log, Sizer, "after").await;
    assert_eq!(verified_texts(&log).await[3..], ["holder", "still the holder", "after"]);
}

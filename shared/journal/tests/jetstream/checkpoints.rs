//! Checkpoints: the real loop writes them, and readers begin from them.

use std::{convert::Infallible, sync::Arc};

use loadline_formats::Draft;
use loadline_journal::{Clock, JetStreamLog, JournalWriter, Log, Nats, NatsConfig, NoEffects, Runner, Start};
use loadline_state::{Event, Role, Service, Settings, State};
use loadline_types::{Kind, Namespace, Object};
use tokio::{io::AsyncReadExt, sync::watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::support::{JOURNAL, LONG_LEASE, World, eventually, next, with_timeout};

const CHECKPOINT_STREAM: &str = "OBJ_loadline_checkpoints_prod";

struct Gate;

impl Service for Gate {
    type Effect = Infallible;

    const ROLE: Role = Role::QuotaGate;
    const LOGIC: u32 = 1;
}

/// A journal that holds 1 MiB.
async fn small_journal(world: &World) -> JetStreamLog {
    let config = NatsConfig { max_bytes: 1 << 20, ..world.config.clone() };
    Nats::connect(&config, "small").await.unwrap().journal("prod", LONG_LEASE, true)
}

async fn start_gate(world: &World) -> DropGuard {
    let (log, settings, stop) = (Arc::new(small_journal(world).await), Settings::default(), CancellationToken::new());

    let (effect_runner, leader_status) = (Arc::new(NoEffects), watch::Sender::default());
    tokio::spawn(
        Runner::<Gate> { log, effect_runner, settings, clock: Clock::System, leader_status, monitor: None }
            .run(stop.clone()),
    );
    stop.drop_guard()
}

/// Writes as pod-observer, and keeps the state of a reader that has missed nothing.
struct Observer {
    log: JetStreamLog,
    journal_writer: Box<dyn JournalWriter>,
    entries: crate::support::Entries,
    state: State,
    checkpoints: Vec<u64>,
}

fn draft_of(events: Vec<Event>) -> Draft {
    Draft { now: Clock::System.now(), basis: None, events, trace: None }
}

impl Observer {
    async fn new(world: &World) -> Self {
        let log = small_journal(world).await;
        let entries = log.follow().await.unwrap();
        let settings = Settings { dry_run: true, ..Settings::default() };
        let first = || draft_of(vec![Event::BecameLeader { settings: settings.clone(), after_reset: false }]);
        let mut journal_writer = log.become_leader(Role::PodObserver, &first).await.unwrap();
        let listed = Kind::OF_PODS.iter().copied().map(Event::Listed);
        journal_writer.append(draft_of(listed.chain([Event::Alive]).collect())).await.unwrap();
        Self { log, journal_writer, entries, state: State::default(), checkpoints: Vec::new() }
    }

    async fn fold_one(&mut self) {
        let record = next(&mut self.entries).await.unwrap().record;
        self.state.apply(&record);
        if let [Event::Checkpoint { seq, .. }] = record.events[..] {
            self.checkpoints.push(seq);
        }
    }

    /// Writes a namespace with a label of so many bytes.
    async fn write(&mut self, name: &str, bytes: usize) {
        let labels = [("at".to_owned(), format!("{}{}", self.state.seq, "x".repeat(bytes)))].into();
        let namespace = Namespace { name: name.to_owned(), labels, pause: None, pause_reason: None };
        self.journal_writer.append(draft_of(vec![Event::Seen(Object::Namespace(namespace))])).await.unwrap();
        while self.state.seq < self.journal_writer.last() {
            self.fold_one().await;
        }
    }

    /// Writes over a tenth of the size limit, and waits for the checkpoint.
    async fn fill_a_tenth(&mut self) {
        let before = self.checkpoints.len();
        self.write("filler", 110_000).await;
        while self.checkpoints.len() == before {
            self.fold_one().await;
        }
    }

    /// Checks that a new reader reaches the same state, and returns the message that it started from.
    async fn assert_resumes(&self, world: &World) -> u64 {
        let mut resumed = small_journal(world).await.resume().await.unwrap();
        let began = resumed.state.seq;
        while resumed.state.seq < self.state.seq {
            resumed.state.apply(&next(&mut resumed.entries).await.unwrap().record);
        }
        assert!(!resumed.gap && resumed.state == self.state);
        began
    }
}

async fn first_seq(world: &World) -> u64 {
    world.api("INFO", JOURNAL).await["state"]["first_seq"].as_u64().unwrap()
}

#[tokio::test]
async fn a_reader_has_the_whole_state_after_old_messages_have_gone_and_passes_over_a_damaged_checkpoint() {
    let world = World::start(1).await;
    let mut observer = Observer::new(&world).await;
    let gate = start_gate(&world).await;
    while observer.state.leaders().len() < 2 {
        observer.fold_one().await;
    }
    observer.write("early", 1).await;
    assert_eq!(observer.assert_resumes(&world).await, 0);
    for _ in 0..15 {
        observer.fill_a_tenth().await;
    }
    observer.write("late", 1).await;
    let first = first_seq(&world).await;
    let [.., older, newest] = observer.checkpoints[..] else { unreachable!() };
    assert!(first > 5 && observer.checkpoints.len() == 15);
    assert_eq!(observer.assert_resumes(&world).await, newest);
    assert!(
        observer.state.cluster.namespaces.contains_key("early") && observer.state.settings(Role::PodObserver).dry_run
    );

    let opened = async |start| observer.log.open(start).await.unwrap().state.seq;
    let oldest = *observer.checkpoints.iter().find(|seq| **seq + 1 >= first).unwrap();
    assert_eq!((opened(Start::Oldest).await, opened(Start::BeforeMessage(1)).await), (oldest, oldest));
    assert_eq!(opened(Start::BeforeMessage(newest - 1)).await, older);

    // Any client of the object store can read it.
    let checkpoint = observer.log.open(Start::Latest).await.unwrap().checkpoint.unwrap();
    let jetstream = async_nats::jetstream::new(world.nats.client().clone());
    let store = jetstream.get_object_store("loadline_checkpoints_prod").await.unwrap();
    let (mut object, mut bytes) = (store.get(checkpoint.sha256()).await.unwrap(), Vec::new());
    with_timeout(object.read_to_end(&mut bytes)).await.unwrap();
    assert_eq!(bytes, checkpoint.bytes);

    // Makes the checkpoint's metadata point to other bytes.
    drop(gate);
    let mut meta = serde_json::to_value(&object.info).unwrap();
    meta["nuid"] = "bad".into();
    world.request("$O.loadline_checkpoints_prod.C.bad", "junk").await;
    let stream = jetstream.get_stream(CHECKPOINT_STREAM).await.unwrap();
    let mut kept = Vec::new();
    for seq in 1..=stream.cached_info().state.last_sequence {
        let message = stream.get_raw_message(seq).await.unwrap();
        let described = String::from_utf8_lossy(&message.payload).contains(&checkpoint.sha256());
        kept.push((message.subject, if described { meta.to_string().into() } else { message.payload }));
    }
    world.api("DELETE", CHECKPOINT_STREAM).await;
    drop(observer.log.follow().await.unwrap());
    for (subject, payload) in kept {
        world.request(&subject, payload).await;
    }
    let starting_state = observer.log.open(Start::Latest).await.unwrap();
    assert!(starting_state.passed_over[0].starts_with(&format!("the checkpoint of message {newest} is damaged")));
    assert_eq!(observer.assert_resumes(&world).await, older);

    let _gate = start_gate(&world).await;
    while observer.checkpoints.len() == 15 {
        observer.fold_one().await;
    }
    assert!(observer.assert_resumes(&world).await > newest);
}

#[tokio::test]
async fn after_a_gap_the_last_checkpoint_is_kept_its_watch_cache_is_stale_and_every_reader_restarts() {
    let world = World::start(1).await;
    let mut observer = Observer::new(&world).await;
    observer.write("early", 1).await;
    let gate = start_gate(&world).await;
    observer.fill_a_tenth().await;
    drop(gate);
    eventually(async || observer.log.lease_ends(Role::QuotaGate).await.unwrap().is_none().then_some(())).await;
    let mut running = small_journal(&world).await.resume().await.unwrap();
    for _ in 0..4 {
        observer.write("filler", 400_000).await;
        while running.state.seq < observer.state.seq {
            running.state.apply(&next(&mut running.entries).await.unwrap().record);
        }
    }

    let late = small_journal(&world).await.resume().await.unwrap();
    assert!(late.gap && late.state.cluster.namespaces.contains_key("early"));
    assert!(
        running.state.fresh_until(Role::PodObserver).is_some() && late.state.fresh_until(Role::PodObserver).is_none()
    );

    let _gate = start_gate(&world).await;
    while next(&mut running.entries).await.is_ok() {}
    let again = small_journal(&world).await.resume().await.unwrap();
    assert!(!again.gap && again.state.cluster.namespaces.contains_key("early"));
    assert!(again.state.no_removal_until() > Clock::System.now());
}

#[tokio::test]
async fn the_checkpoints_of_a_wiped_journal_are_not_used() {
    let world = World::start(1).await;
    let mut observer = Observer::new(&world).await;
    let gate = start_gate(&world).await;
    observer.fill_a_tenth().await;
    drop(gate);
    eventually(async || observer.log.lease_ends(Role::QuotaGate).await.unwrap().is_none().then_some(())).await;
    observer.journal_writer.release().await;

    world.api("DELETE", JOURNAL).await;
    let mut observer = Observer::new(&world).await;
    for _ in 0..8 {
        observer.write("new", 1).await;
    }
    assert_eq!(observer.assert_resumes(&world).await, 0);
}

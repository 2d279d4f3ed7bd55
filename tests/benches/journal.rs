//! Replay against reading, hashing and decoding; start-up against a tenth of the history; and the memory of both,
//! and of checkpoints of a large cluster. Arguments: the events (1,000,000), and the large cluster's pods (150,000).

use std::{
    collections::BTreeMap,
    convert::Infallible,
    hint::black_box,
    process::{Command, ExitCode},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use loadline_formats::{Draft, hash};
use loadline_journal::{
    Chain, Clock, JetStreamLog, JournalWriter, Log, Logic, Nats, NatsConfig, NoEffects, Replay, Runner, Start,
};
// The services' allocator.
use loadline_runtime as _;
use loadline_sandbox::Process;
use loadline_state::{Basis, DecisionKind, Event, Record, Role, Service, Settings, State};
use loadline_types::{Key, Kind, Node, Object, Period, Placement, Pod, PodShape, Resources, Timestamp};
use sizer::Sizer;
use tokio_util::sync::CancellationToken;

const PODS: usize = 5_000;
const EVENTS_PER_MESSAGE: usize = 20;
const MESSAGES_PER_CHECKPOINT: usize = 1_000;
const MESSAGES_PER_DECISION: usize = 100;
const LEASE: Duration = Duration::from_secs(30);
const ROUNDS: usize = 5;
const MAX_TIMES_DECODING: f64 = 3.0;
/// What two measurements of the same thing may differ by.
const NOISE: f64 = 1.25;
const MAX_MIB: f64 = 256.0;

/// The loop that writes checkpoints, with nothing to decide.
struct Gate;

impl Service for Gate {
    type Effect = Infallible;

    const ROLE: Role = Role::QuotaGate;
    const LOGIC: u32 = 1;
}

#[tokio::main(worker_threads = 4)]
async fn main() -> Result<ExitCode> {
    if let Ok(url) = std::env::var("GATE_ON") {
        // It creates no stream, so this only makes it write one checkpoint after another.
        let nats =
            Nats::connect(&NatsConfig { url, retention: Duration::from_secs(1), ..NatsConfig::default() }, "gate")
                .await?;
        let (log, settings) = (Arc::new(nats.journal("large", Duration::from_secs(2), false)), Settings::default());

        let (effect_runner, leader_status) = (Arc::new(NoEffects), Default::default());
        Runner::<Gate> { log, effect_runner, settings, clock: Clock::System, leader_status, monitor: None }
            .run(CancellationToken::new())
            .await;
    }
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<usize>().ok());
    let (events, pods) = (numbers.next().unwrap_or(1_000_000), numbers.next().unwrap_or(150_000));
    let dir = tempfile::tempdir()?;
    let server = loadline_sandbox::Nats::start(dir.path(), 1).await?;
    let nats = Nats::connect(&NatsConfig { url: server.url(), ..NatsConfig::default() }, "bench").await?;
    let [long, short, large] = ["long", "short", "large"].map(|name| nats.journal(name, LEASE, true));
    let third = churn(&long, events).await?;
    churn(&short, events / 10).await?;

    let (mut decoding, mut replaying, mut deciding) = (Duration::MAX, Duration::MAX, Duration::MAX);
    let (mut long_start, mut short_start) = (Duration::MAX, Duration::MAX);
    for _ in 0..ROUNDS {
        decoding = decoding.min(decode(&long).await?);
        let (rest, decisions) = replay(&long).await?;
        (replaying, deciding) = (replaying.min(rest), deciding.min(decisions));
        (long_start, short_start) = (long_start.min(start_up(&long).await?), short_start.min(start_up(&short).await?));
    }
    let (times, rate) = (replaying.div_duration_f64(decoding), events as f64 / replaying.as_secs_f64());
    println!(
        "{events} events: read, hashed and decoded in {decoding:.2?}; replayed in {replaying:.2?}, {rate:.0} a second"
    );
    println!("  {times:.2} times as long (target: {MAX_TIMES_DECODING}); decisions took {deciding:.2?} more");

    let config = dir.path().join("loadline.yaml");
    let cluster = "{ name: long, provider: { digitalocean: { clusterId: none, apiUrl: \"http://127.0.0.1:1\" } } }";
    std::fs::write(&config, format!("nats: {{ url: \"{}\" }}\nclusters: [{cluster}]\n", server.url()))?;
    let mut peaks = Vec::new();
    for until in [third.to_string(), "now".to_owned()] {
        let mut command = Command::new(loadline_tests::binary());
        command.args(["replay", "--until", &until, "--config"]).arg(&config);
        let (mut process, mut peak) = (Process::spawn(&command, &dir.path().join("replay.log"))?, 0.0);
        while process.exit_status().is_none() {
            peak = peak_mib(&process).unwrap_or(peak);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        ensure!(process.wait().await.success(), "{}", process.log_tail());
        peaks.push(peak);
    }
    println!("`loadline replay` peaks at {:.0} MiB for a third of them, and {:.0} MiB for all", peaks[0], peaks[1]);
    println!("start-up takes {short_start:.1?}, and {long_start:.1?} with ten times the history");

    let gate = checkpoint_memory(&large, pods, &server.url(), dir.path()).await?;
    let met = times <= MAX_TIMES_DECODING
        && peaks[1] <= peaks[0] * NOISE
        && long_start.div_duration_f64(short_start) <= NOISE
        && gate <= MAX_MIB;
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Writes as the services would, and keeps the state.
struct Author<'a> {
    log: &'a JetStreamLog,
    writers: BTreeMap<Role, Box<dyn JournalWriter>>,
    state: State,
    now: Timestamp,
}

fn shape(index: usize) -> PodShape {
    let requests = Resources::from_iter([(Resources::CPU, 100 + index as i64 % 100), (Resources::MEMORY, 1 << 28)]);
    let labels = [("app".to_owned(), format!("app-{}", index % 100))].into();
    PodShape { namespace: "shop".into(), labels, requests, ..PodShape::default() }
}

impl<'a> Author<'a> {
    /// A listed cluster of so many pods, thirty to a node.
    async fn new(log: &'a JetStreamLog, pods: usize, now: Timestamp) -> Result<Self> {
        let mut author = Self { log, writers: BTreeMap::new(), state: State::default(), now };
        let labels =
            |node: usize| (0..12).map(|key| (format!("example.com/label-{key}"), format!("value-{node}"))).collect();
        let node = |index| Node { name: format!("node-{index}"), labels: labels(index), ..Node::default() };
        let nodes = (0..pods.div_ceil(30)).map(|index| Event::Seen(Object::Node(Arc::new(node(index)))));
        let shapes = (0..100).map(shape).map(|shape| Event::Shape(shape.id(), Arc::new(shape)));
        let listed = |kinds: &'static [Kind]| kinds.iter().copied().map(Event::Listed).chain([Event::Alive]);
        let of_pods: Vec<_> =
            shapes.chain((0..pods).map(|index| author.pod(index, 0, false))).chain(listed(Kind::OF_PODS)).collect();
        for (role, events) in
            [(Role::NodeHealth, nodes.chain(listed(Kind::OF_NODES)).collect()), (Role::PodObserver, of_pods)]
        {
            for events in events.chunks(500) {
                author.write(role, None, events.to_vec()).await?;
            }
        }
        author.write(Role::ScalerExecutor, None, vec![Event::CloudListed { upgrading: false }]).await?;
        Ok(author)
    }

    fn pod(&self, index: usize, round: usize, waits: bool) -> Event {
        let hash = hex_of(index);
        let bound = Placement::Bound { node: format!("node-{}", index / 30) };
        Event::Seen(Object::Pod(Arc::new(Pod {
            key: Key::new("shop", &format!("app-{}-{}", index % 100, &hash[..15])),
            uid: format!("{}-{round}", &hash[16..48]),
            shape: shape(index).id(),
            created: self.now,
            placement: if waits { Placement::Waiting { since: self.now } } else { bound },
            ready: !waits,
            ..Pod::default()
        })))
    }

    async fn write(&mut self, role: Role, basis: Option<Basis>, events: Vec<Event>) -> Result<()> {
        let draft = Draft { now: self.now, basis, events: events.clone(), trace: None };
        match self.writers.get_mut(&role) {
            Some(journal_writer) => journal_writer.append(draft).await?,
            None => drop(self.writers.insert(role, self.log.become_leader(role, &|| draft.clone()).await?)),
        }
        self.state.apply(&Record { seq: self.writers[&role].last(), role, now: self.now, basis, events });
        Ok(())
    }
}

fn hex_of(index: usize) -> String {
    hash(&index.to_le_bytes()).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Pods are replaced, a message a second; some are pending, and the real sizer answers. Returns the time a third of the
/// way in.
async fn churn(log: &JetStreamLog, events: usize) -> Result<Timestamp> {
    let messages = events / EVENTS_PER_MESSAGE;
    let began = Clock::System.now() + Period::secs(-(messages as i64) - 60);
    let mut author = Author::new(log, PODS, began).await?;
    for message in 0..messages {
        author.now = author.now + Period::secs(1);
        let decides = message % MESSAGES_PER_DECISION == 0;
        let replaced =
            (1..EVENTS_PER_MESSAGE).map(|at| author.pod((message * EVENTS_PER_MESSAGE + at) % PODS, message, decides));
        author.write(Role::PodObserver, None, replaced.chain([Event::Alive]).collect()).await?;
        if decides {
            author.now = author.now + Period::millis(300);
            let basis = Basis { read: author.state.seq, logic: Sizer::VERSION, pass: DecisionKind::Decide };
            let decided = Sizer::pass(DecisionKind::Decide, &author.state, author.now).events;
            ensure!(!decided.is_empty(), "the sizer has decided nothing");
            author.write(Role::Sizer, Some(basis), decided).await?;
            author.now = author.now + Period::millis(-300);
        }
        // Counted from the end, so that every journal has the same tail.
        if (messages - message) % MESSAGES_PER_CHECKPOINT == MESSAGES_PER_CHECKPOINT / 2 {
            let recorded = log.store_checkpoint(author.state.clone()).await?;
            author.write(Role::QuotaGate, None, vec![recorded]).await?;
        }
    }
    Ok(began + Period::secs(messages as i64 / 3))
}

async fn decode(log: &JetStreamLog) -> Result<Duration> {
    let (began, (_, mut messages)) = (Instant::now(), log.read_all().await?);
    while let Some(stored) = messages.recv().await.transpose()? {
        black_box((hash(&stored.bytes), stored.decode()?));
    }
    Ok(began.elapsed())
}

/// The time without the decisions, and theirs.
async fn replay(log: &JetStreamLog) -> Result<(Duration, Duration)> {
    let (began, (_, mut messages)) = (Instant::now(), log.read_all().await?);
    let (mut chain, mut replay) = (Chain::default(), Replay::new(&[Logic::of::<Sizer>()]));
    while let Some(stored) = messages.recv().await.transpose()? {
        replay.read(Arc::new(chain.check(&stored)?));
    }
    let deciding = replay.settle();
    let (report, _) = replay.finish();
    ensure!(report.differences.is_empty() && report.decisions > 0, "{report}");
    Ok((began.elapsed() - deciding, deciding))
}

async fn start_up(log: &JetStreamLog) -> Result<Duration> {
    let last = log.stats().await?.last_seq;
    let (began, mut resumed) = (Instant::now(), log.resume().await?);
    ensure!(resumed.state.seq > 0, "it did not begin with a checkpoint");
    while resumed.state.seq < last {
        resumed.state.apply(&resumed.entries.recv().await.context("the journal has ended")??.record);
    }
    Ok(began.elapsed())
}

/// A gate folds the messages and writes checkpoints; a second one reads a checkpoint and writes more.
async fn checkpoint_memory(log: &JetStreamLog, pods: usize, url: &str, dir: &std::path::Path) -> Result<f64> {
    let mut author = Author::new(log, pods, Clock::System.now()).await?;
    let (mut entries, mut most) = (log.follow().await?, 0.0_f64);
    for start in ["the messages", "a checkpoint"] {
        let mut command = Command::new(std::env::current_exe()?);
        let mut gate = Process::spawn(command.env("GATE_ON", url), &dir.join("gate.log"))?;
        let mut written = None;
        while written < Some(3) {
            gate.check()?;
            let Ok(entry) = tokio::time::timeout(Duration::from_millis(200), entries.recv()).await else {
                author.write(Role::PodObserver, None, vec![Event::Alive]).await?;
                continue;
            };
            match entry.context("the journal has ended")??.record.events[..] {
                [Event::BecameLeader { .. }] => written = Some(0),
                [Event::Checkpoint { .. }] => written = written.map(|count| count + 1),
                _ => {}
            }
        }
        let peak = peak_mib(&gate).context("cannot read its memory")?;
        println!(
            "{pods} pods: a gate that starts from {start} and writes 3 checkpoints peaks at {peak:.0} MiB (target: {MAX_MIB})"
        );
        most = most.max(peak);
    }
    let began = Instant::now();
    let bytes = log.open(Start::Latest).await?.checkpoint.context("there is no checkpoint")?.bytes.len();
    println!("  one takes {:.1} MiB, and is read in {:.2?}", bytes as f64 / f64::from(1 << 20), began.elapsed());
    Ok(most)
}

fn peak_mib(process: &Process) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().trim_end_matches("kB").trim();
    Some(kib.parse::<f64>().ok()? / 1_024.0)
}

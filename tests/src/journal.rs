//! A live view of one cluster's journal.

use std::{
    fmt::Write,
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use loadline_formats::Stored;
use loadline_journal::{JetStreamLog, Log, LogError, Nats};
use loadline_state::{Event, PurchaseSpec, Record, Role, State};
use loadline_types::{Timestamp, WaitReason};
use tokio::task::JoinHandle;

use crate::TIMEOUT;

const STORY_LINES: usize = 150;

pub struct Journal {
    cluster: String,
    log: JetStreamLog,
    view: Arc<Mutex<View>>,
    follower: JoinHandle<()>,
}

#[derive(Default)]
struct View {
    state: State,
    records: Vec<Arc<Record>>,
}

/// The folded state. The view is locked while this exists, so it must not be held across an `await`.
pub struct Folded<'a>(MutexGuard<'a, View>);

impl Deref for Folded<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0.state
    }
}

impl Journal {
    pub(crate) fn follow(nats: &Nats, cluster: &str) -> Self {
        let (log, view) = (nats.journal(cluster, TIMEOUT, false), Arc::default());
        let follower = tokio::spawn(follow_with_retries(log.clone(), Arc::clone(&view)));
        Self { cluster: cluster.to_owned(), log, view, follower }
    }

    fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock().unwrap()
    }

    pub fn state(&self) -> Folded<'_> {
        Folded(self.view())
    }

    /// The last message so far, to give to the methods that take `since`.
    pub fn last_seq(&self) -> u64 {
        self.state().seq
    }

    pub fn events_since(&self, since: u64) -> Vec<Event> {
        let view = self.view();
        view.records.iter().filter(|record| record.seq > since).flat_map(|record| record.events.clone()).collect()
    }

    pub fn buys_since(&self, since: u64) -> Vec<PurchaseSpec> {
        let buy = |event| if let Event::Buy(buy) = event { Some(buy) } else { None };
        self.events_since(since).into_iter().filter_map(buy).collect()
    }

    pub fn became_leader_since(&self, role: Role, since: u64) -> bool {
        let view = self.view();
        let mut own = view.records.iter().filter(|record| record.seq > since && record.role == role);
        own.any(|record| matches!(record.events[..], [Event::BecameLeader { .. }]))
    }

    /// The messages as NATS holds them.
    pub async fn stored(&self) -> Vec<Stored> {
        let (_, mut receiver) = self.log.read_all().await.unwrap();
        let mut messages = Vec::new();
        while let Some(message) = receiver.recv().await {
            messages.push(message.unwrap());
        }
        messages
    }

    pub(crate) fn diagnostics(&self) -> String {
        self.sentences_before(Timestamp(i64::MAX))
    }

    pub fn sentences_before(&self, end: Timestamp) -> String {
        let view = self.view();
        let began = view.records.first().map_or(0, |record| record.now.0);
        let mut lines = Vec::new();
        for record in view.records.iter().filter(|record| record.now <= end) {
            let is_shown = |event: &&Event| match event {
                Event::Pending { wait, .. } => wait.reason != WaitReason::TiedToNode,
                Event::Kept { .. } | Event::Cordoned { .. } => true,
                other => !other.is_routine(),
            };
            for event in record.events.iter().filter(is_shown) {
                let seconds = (record.now.0 - began) as f64 / 1000.0;
                lines.push(format!("{seconds:7.2}s {:5} {:15} {}", record.seq, record.role, event.sentence()));
            }
        }
        let mut story = format!("--- the journal of {}\n", self.cluster);
        lines.iter().skip(lines.len().saturating_sub(STORY_LINES)).for_each(|line| writeln!(story, "{line}").unwrap());
        story
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.follower.abort();
    }
}

/// The stream is there only once pod-observer has run.
async fn follow_with_retries(log: JetStreamLog, view: Arc<Mutex<View>>) {
    loop {
        if let Err(LogError::Reset) = read(&log, &view).await {
            *view.lock().unwrap() = View::default();
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn read(log: &JetStreamLog, view: &Mutex<View>) -> Result<(), LogError> {
    let mut entries = log.follow().await?;
    while let Some(entry) = entries.recv().await {
        let (record, mut view) = (entry?.record, view.lock().unwrap());
        if record.seq > view.state.seq {
            view.state.apply(&record);
            view.records.push(record);
        }
    }
    Ok(())
}

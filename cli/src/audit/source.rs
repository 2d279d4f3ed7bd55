//! The one way for a command to read a journal, be it live or an export.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use loadline_journal::{
    Chain, Clock, JetStreamLog, LogError, Opening, Start, Stored,
    export::{Item, Reader},
};
use loadline_model::{Record, State, Timestamp, printable};
use tempfile::NamedTempFile;
use tokio::sync::mpsc;

use super::{spool::spool, when::shown};
use crate::operator::{Connection, Target};

/// Work that is over by then shows no progress.
const QUICK: Duration = Duration::from_millis(400);
const MOST_WARNINGS: usize = 10;
const MOST_FAULTS: usize = 1_000;

#[derive(clap::Args)]
pub(crate) struct Source {
    /// Read what `loadline export` wrote, plain or gzipped, in place of the live journal; - is standard input
    #[arg(long, value_name = "FILE")]
    from_file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) target: Target,
}

/// One cluster's journal.
#[derive(Clone)]
pub(crate) struct Journal {
    pub(crate) cluster: String,
    origin: Origin,
    pub(crate) shows_progress: bool,
    /// Faults are then checked for in full, and left in the reading for the caller to report.
    pub(crate) verifies: bool,
    warned: Arc<Mutex<BTreeSet<String>>>,
}

#[derive(Clone)]
enum Origin {
    Live { log: Box<JetStreamLog>, _connection: Option<Arc<Connection>> },
    File { name: String, path: PathBuf, _spooled: Option<Arc<NamedTempFile>> },
}

impl Source {
    /// Each cluster that is asked about. `command` is what NATS's monitoring shows.
    pub(crate) async fn journals(&self, command: &str) -> Result<Vec<Journal>> {
        let wanted = self.target.cluster.as_deref();
        if let Some(path) = &self.from_file {
            let journal = Journal::of_file(path).with_context(|| path.display().to_string())?;
            let cluster = &journal.cluster;
            ensure!(wanted.is_none_or(|name| name == cluster), "{} is an export of cluster {cluster}", path.display());
            return Ok(vec![journal]);
        }
        let install = self.target.install().await?;
        let clusters = install.config.select(wanted)?;
        let connection = Arc::new(install.nats(command).await?);
        let journals = clusters.into_iter().map(|cluster| {
            let log = connection.nats.journal(&cluster.name, cluster.settings.periods.lease.into(), false);
            Journal::new(cluster.name.clone(), Origin::Live { log: log.into(), _connection: Some(connection.clone()) })
        });
        Ok(journals.collect())
    }

    /// For a command that is about one cluster.
    pub(crate) async fn journal(&self, command: &str) -> Result<Journal> {
        only(self.journals(command).await?)
    }

    pub(crate) fn is_file(&self) -> bool {
        self.from_file.is_some()
    }
}

pub(super) fn only(mut journals: Vec<Journal>) -> Result<Journal> {
    let names: Vec<&str> = journals.iter().map(|journal| journal.cluster.as_str()).collect();
    ensure!(
        names.len() == 1,
        "the configuration has several clusters; choose one with --cluster: {}",
        names.join(", ")
    );
    Ok(journals.remove(0))
}

impl Journal {
    fn new(cluster: String, origin: Origin) -> Self {
        Self { cluster, origin, shows_progress: true, verifies: false, warned: Arc::default() }
    }

    pub(crate) fn of_log(cluster: &str, log: JetStreamLog) -> Self {
        Self::new(cluster.to_owned(), Origin::Live { log: log.into(), _connection: None })
    }

    /// What can be read only once is copied first, since some questions take several passes.
    fn of_file(given: &Path) -> Result<Self> {
        let spooled = if given == Path::new("-") {
            Some(spool(io::stdin())?)
        } else {
            let file = File::open(given).context("cannot open it")?;
            let kind = file.metadata()?.file_type();
            ensure!(!kind.is_dir(), "it is a folder");
            (!kind.is_file()).then(|| spool(file)).transpose()?
        };
        let path = spooled.as_ref().map_or(given, |file| file.path()).to_owned();
        let mut reader = open_export(&path, false, &ProgressBar::hidden())?;
        reader.read()?;
        let cluster = printable(reader.cluster().unwrap_or_default());
        Ok(Self::new(
            cluster,
            Origin::File { name: given.display().to_string(), path, _spooled: spooled.map(Arc::new) },
        ))
    }

    /// `None` for an export.
    pub(crate) fn live(&self) -> Option<&JetStreamLog> {
        match &self.origin {
            Origin::Live { log, .. } => Some(log),
            Origin::File { .. } => None,
        }
    }

    /// The moment that a state read to the end stands for: now, or the end of an export.
    pub(crate) fn present(&self, state: &State) -> Timestamp {
        if self.live().is_some() { Clock::System.now().max(state.now()) } else { state.now() }
    }

    /// The state at a time, or the latest, and the moment that it stands for.
    pub(crate) async fn state(&self, at: Option<Timestamp>) -> Result<(State, Timestamp)> {
        let mut reading = self.read(at.map_or(Start::Latest, Start::Before)).await?;
        let mut state = reading.take_state();
        let mut begins = (state.seq > 0).then(|| state.now());
        while let Some(record) = reading.next().await? {
            begins.get_or_insert(record.now);
            if at.is_some_and(|at| record.now > at) {
                break;
            }
            state.apply(&record);
        }
        let begins = begins.context("the journal is empty")?;
        let present = self.present(&state);
        match at {
            Some(at) if at < begins => bail!("the journal begins at {}, after {}", shown(begins), shown(at)),
            Some(at) if !reading.ended => Ok((state, at)),
            _ => Ok((state, at.map_or(present, |at| at.min(present)))),
        }
    }

    /// The state that a decision had read; `None` if the journal begins later.
    pub(crate) async fn state_after(&self, seq: u64) -> Result<Option<State>> {
        let mut reading = self.read(Start::BeforeMessage(seq)).await?;
        let mut state = reading.take_state();
        while state.seq < seq
            && let Some(record) = reading.next().await?
        {
            state.apply(&record);
        }
        Ok((state.seq == seq && !reading.opening.gap).then_some(state))
    }

    /// A state, and the messages after it up to the present. An export is always read from its beginning.
    pub(crate) async fn read(&self, start: Start) -> Result<Reading> {
        self.begin(Some(start), false).await
    }

    /// With no `start`, it gives every message that is held, and no state. If it `follows`, a live one does not end.
    pub(crate) async fn begin(&self, start: Option<Start>, follows: bool) -> Result<Reading> {
        let style = ProgressStyle::with_template("reading the journal {bar:30} {percent}%, {eta} left")?;
        let progress = ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear);
        let (opening, feed) = match &self.origin {
            Origin::Live { log, .. } => {
                let opening = match start {
                    Some(start) => log.open(start).await?,
                    None => Opening::default(),
                };
                let (last, messages) = log.read_after(opening.sequel().0, follows).await?;
                (opening, Feed::Live { messages, last, first: None })
            }
            Origin::File { name, path, .. } => {
                let mut reader = open_export(path, self.verifies, &progress).with_context(|| name.clone())?;
                let (opening, first) = match reader.read().with_context(|| name.clone())? {
                    Some(Item::Checkpoint(checkpoint, state)) => {
                        (Opening { state: *state, checkpoint: Some(checkpoint), ..Opening::default() }, None)
                    }
                    Some(Item::Message(stored)) => {
                        (Opening { gap: stored.seq > 1, ..Opening::default() }, Some(stored))
                    }
                    None => (Opening::default(), None),
                };
                (opening, Feed::File { name: name.clone(), reader: Box::new(reader), first })
            }
        };
        let mut reading = Reading {
            journal: self.clone(),
            chain: opening.sequel().1,
            opening,
            feed,
            progress,
            hidden_since: self.shows_progress.then(Instant::now),
            faults: Vec::new(),
            ended: false,
        };
        if reading.opening.gap && start.is_some() {
            reading.fault("the first messages are missing, and no checkpoint stands for them".to_owned());
        }
        reading.opening.passed_over.iter().for_each(|why| self.warn(why));
        Ok(reading)
    }

    fn warn(&self, fault: &str) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.len() < MOST_WARNINGS && warned.insert(fault.to_owned()) {
            super::warn(format_args!("{}: {fault}", self.cluster));
        }
    }
}

type Export = Reader<'static>;

fn open_export(path: &Path, verifies: bool, progress: &ProgressBar) -> Result<Export> {
    let file = File::open(path).context("cannot open it")?;
    progress.set_length(file.metadata()?.len());
    Ok(Reader::new(progress.wrap_read(file), verifies)?)
}

/// One pass over a journal.
pub(crate) struct Reading {
    journal: Journal,
    pub(crate) opening: Opening,
    feed: Feed,
    chain: Chain,
    progress: ProgressBar,
    hidden_since: Option<Instant>,
    /// What is changed, missing or out of order, if the journal `verifies`.
    pub(crate) faults: Vec<String>,
    ended: bool,
}

enum Feed {
    Live { messages: mpsc::Receiver<Result<Stored, LogError>>, last: u64, first: Option<u64> },
    File { name: String, reader: Box<Export>, first: Option<Stored> },
}

impl Reading {
    /// The state that the first message follows.
    pub(crate) fn take_state(&mut self) -> State {
        std::mem::take(&mut self.opening.state)
    }

    /// The live journal's last message when the reading began.
    pub(crate) fn last_seq(&self) -> Option<u64> {
        if let Feed::Live { last, .. } = self.feed { Some(last) } else { None }
    }

    /// As the services fold it: a damaged message has no events.
    pub(crate) async fn next(&mut self) -> Result<Option<Record>> {
        Ok(self.next_with_bytes().await?.map(|(record, _)| record))
    }

    pub(crate) async fn next_with_bytes(&mut self) -> Result<Option<(Record, Stored)>> {
        if self.hidden_since.take_if(|since| since.elapsed() > QUICK).is_some() {
            self.progress.set_draw_target(ProgressDrawTarget::stderr());
        }
        let (stored, faults) = match &mut self.feed {
            Feed::Live { messages, last, first } => {
                let stored = messages.recv().await.transpose()?;
                if let Some(stored) = &stored {
                    let first = *first.get_or_insert(stored.seq);
                    self.progress.set_length(last.saturating_sub(first));
                    self.progress.set_position(stored.seq.saturating_sub(first));
                }
                (stored, Vec::new())
            }
            Feed::File { name, reader, first } => {
                tokio::task::consume_budget().await;
                let stored = match first.take() {
                    Some(stored) => Some(stored),
                    None => match reader.read().with_context(|| name.clone())? {
                        Some(Item::Message(stored)) => Some(stored),
                        _ => None,
                    },
                };
                (stored, std::mem::take(&mut reader.faults))
            }
        };
        faults.into_iter().for_each(|fault| self.fault(fault));
        let Some(stored) = stored else {
            self.ended = true;
            self.progress.finish_and_clear();
            return Ok(None);
        };
        let (record, damage) = self.chain.examine(&stored)?;
        if let Some(damage) = damage {
            self.fault(damage.to_string());
        }
        Ok(Some((record, stored)))
    }

    pub(crate) fn fault(&mut self, fault: String) {
        if !self.journal.verifies {
            self.progress.suspend(|| self.journal.warn(&fault));
        } else if self.faults.len() < MOST_FAULTS {
            self.faults.push(printable(&fault));
        }
    }
}

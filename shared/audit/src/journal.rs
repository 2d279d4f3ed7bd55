//! The one way for a command to read a journal, be it live or an export.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use loadline_formats::export::{Item, Reader};
use loadline_journal::{Clock, JetStreamLog, Start, StartingState};
use loadline_operator::Connection;
use loadline_state::State;
use loadline_types::{Timestamp, printable};
use tempfile::NamedTempFile;

use crate::{
    reading::{Export, Feed, JournalReader},
    spool::spool,
    warnings::Warnings,
    when::shown,
};

/// One cluster's journal.
#[derive(Clone)]
pub struct Journal {
    pub cluster: String,
    origin: Origin,
    pub(crate) shows_progress: bool,
    /// Whether to check fully for damage, and leave it in the reader for the caller to report.
    pub(crate) verifies: bool,
    warnings: Warnings,
}

#[derive(Clone)]
enum Origin {
    Live { log: Box<JetStreamLog>, _connection: Option<Arc<Connection>> },
    File { name: String, path: PathBuf, _spooled: Option<Arc<NamedTempFile>> },
}

impl Journal {
    fn new(cluster: String, origin: Origin) -> Self {
        Self { warnings: Warnings::new(&cluster), cluster, origin, shows_progress: true, verifies: false }
    }

    pub fn of_log(cluster: &str, log: JetStreamLog) -> Self {
        Self::new(cluster.to_owned(), Origin::Live { log: log.into(), _connection: None })
    }

    /// Keeps the connection, so that its forwarded port stays open.
    pub(crate) fn of_connection(cluster: &str, log: JetStreamLog, connection: Arc<Connection>) -> Self {
        Self::new(cluster.to_owned(), Origin::Live { log: log.into(), _connection: Some(connection) })
    }

    /// A pipe is copied to a temporary file first, since some commands read the journal several times.
    pub(crate) fn of_file(given: &Path) -> Result<Self> {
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
    pub async fn state(&self, at: Option<Timestamp>) -> Result<(State, Timestamp)> {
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
        Ok((state.seq == seq && !reading.starting_state.gap).then_some(state))
    }

    /// A state, and the messages after it up to the present. An export is always read from its beginning.
    pub(crate) async fn read(&self, start: Start) -> Result<JournalReader> {
        self.begin(Some(start), false).await
    }

    /// With no `start`, reads every retained message and no state. With `follows`, a live journal is read without end.
    pub(crate) async fn begin(&self, start: Option<Start>, follows: bool) -> Result<JournalReader> {
        let style = ProgressStyle::with_template("reading the journal {bar:30} {percent}%, {eta} left")?;
        let progress = ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear);
        let (starting_state, feed) = match &self.origin {
            Origin::Live { log, .. } => {
                let starting_state = match start {
                    Some(start) => log.open(start).await?,
                    None => StartingState::default(),
                };
                let (last, messages) = log.read_after(starting_state.continuation().0, follows).await?;
                (starting_state, Feed::Live { messages, last, first: None })
            }
            Origin::File { name, path, .. } => {
                let mut reader = open_export(path, self.verifies, &progress).with_context(|| name.clone())?;
                let (starting_state, first) = match reader.read().with_context(|| name.clone())? {
                    Some(Item::Checkpoint(checkpoint, state)) => (
                        StartingState { state: *state, checkpoint: Some(checkpoint), ..StartingState::default() },
                        None,
                    ),
                    Some(Item::Message(stored)) => {
                        (StartingState { gap: stored.seq > 1, ..StartingState::default() }, Some(stored))
                    }
                    None => (StartingState::default(), None),
                };
                (starting_state, Feed::File { name: name.clone(), reader: Box::new(reader), first })
            }
        };
        let mut reading = JournalReader {
            warnings: self.warnings.clone(),
            verifies: self.verifies,
            chain: starting_state.continuation().1,
            starting_state,
            feed,
            progress,
            hidden_since: self.shows_progress.then(Instant::now),
            faults: Vec::new(),
            ended: false,
        };
        if reading.starting_state.gap && start.is_some() {
            reading.fault("the first messages are missing, and no checkpoint stands for them".to_owned());
        }
        reading.starting_state.passed_over.iter().for_each(|why| self.warnings.warn(why));
        Ok(reading)
    }
}

fn open_export(path: &Path, verifies: bool, progress: &ProgressBar) -> Result<Export> {
    let file = File::open(path).context("cannot open it")?;
    progress.set_length(file.metadata()?.len());
    Ok(Reader::new(progress.wrap_read(file), verifies)?)
}

//! Makes every recorded decision again from what its service had read, and compares.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    ops::RangeInclusive,
    sync::Arc,
    time::{Duration, Instant},
};

use loadline_state::{Decision, DecisionKind, Event, Record, Role, Service, State};
use loadline_types::{Timestamp, counted};

/// A decision may be stored after messages that it had not read, so the fold stays this far behind the input.
const LOOK_AHEAD: usize = 16_384;
const LOOK_AHEAD_EVENTS: usize = 131_072;
/// Further differences are only counted.
const MAX_DIFFERENCES: usize = 1_000;

/// A service's decision function, without its I/O.
#[derive(Clone, Copy)]
pub struct Logic {
    role: Role,
    version: u32,
    pass: fn(DecisionKind, &State, Timestamp) -> Decision,
}

impl Logic {
    pub fn of<S: Service>() -> Self {
        Self { role: S::ROLE, version: S::VERSION, pass: S::pass }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub seq: u64,
    pub role: Role,
    pub now: Timestamp,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The first events that differ; `None` where one side has no more.
    Decided { recorded: Option<Box<Event>>, replayed: Option<Box<Event>> },
    /// The decision claims to have read up to a sequence that is impossible, or too long ago to check.
    Basis { read: u64 },
    /// The message holds an event that only a decision may write, but has no basis.
    Unexplained(Box<Event>),
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "message {} of {} at {}: ", self.seq, self.role, self.now)?;
        match &self.cause {
            Cause::Decided { recorded, replayed } => {
                let sides = [recorded, replayed];
                let mut lines = sides.map(|side| side.as_ref().map_or("nothing more".to_owned(), |e| e.sentence()));
                if lines[0] == lines[1] {
                    lines = sides.map(|side| format!("{side:?}"));
                }
                write!(f, "decided otherwise\n  recorded: {}\n  replayed: {}", lines[0], lines[1])
            }
            Cause::Basis { read } => write!(f, "cannot have been decided from message {read}"),
            Cause::Unexplained(event) => write!(f, "gives no basis for: {}", event.sentence()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub messages: usize,
    pub decisions: usize,
    /// Decisions that another version of the logic made, which this one cannot check.
    pub other_logic: usize,
    /// Decisions that had read less than the checkpoint that the replay began with.
    pub before_start: usize,
    /// How many of the replayed decisions each service made.
    pub by_service: BTreeMap<Role, usize>,
    /// The first thousand.
    pub differences: Vec<Difference>,
    pub more_differences: usize,
    /// The caller has found messages changed, missing or out of order.
    pub damaged: bool,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.differences.iter().try_for_each(|difference| writeln!(f, "{difference}"))?;
        let verdict = match (self.differences.len() + self.more_differences, self.damaged) {
            (0, false) => "no difference".to_owned(),
            (0, true) => "the record is damaged".to_owned(),
            (differences, false) => counted(differences, "difference"),
            (differences, true) => format!("{}, and the record is damaged", counted(differences, "difference")),
        };
        write!(
            f,
            "{}, {} made again: {verdict}",
            counted(self.messages, "message"),
            counted(self.decisions, "decision")
        )?;
        if self.other_logic > 0 {
            write!(f, " ({} by another version of the logic, not checked)", self.other_logic)?;
        }
        if self.before_start > 0 {
            write!(f, " ({} made before the checkpoint, not checked)", self.before_start)?;
        }
        Ok(())
    }
}

pub struct Replay {
    logics: Vec<Logic>,
    state: State,
    /// The last message in the state that it began with.
    start: u64,
    /// Only the messages of these times are counted and checked.
    range: RangeInclusive<Timestamp>,
    deciding: Duration,
    events_ahead: usize,
    ahead: VecDeque<Arc<Record>>,
    /// Decisions that have been read, by the sequence that each had folded.
    due: BTreeMap<u64, Vec<Arc<Record>>>,
    /// Each subject's last message that has been read.
    last: BTreeMap<Role, u64>,
    report: Report,
}

impl Replay {
    pub fn new(logics: &[Logic]) -> Self {
        Self::from(logics, State::default(), Timestamp(i64::MIN)..=Timestamp(i64::MAX))
    }

    /// Begins with a checkpoint's state.
    pub fn from(logics: &[Logic], state: State, range: RangeInclusive<Timestamp>) -> Self {
        Self {
            logics: logics.to_vec(),
            start: state.seq,
            range,
            deciding: Duration::ZERO,
            events_ahead: 0,
            ahead: VecDeque::new(),
            due: BTreeMap::new(),
            last: state.leaders().iter().map(|(role, leader)| (*role, leader.seq)).collect(),
            state,
            report: Report::default(),
        }
    }

    /// Takes the journal's messages, in order.
    pub fn read(&mut self, record: Arc<Record>) {
        let own_last = self.last.insert(record.role, record.seq).unwrap_or(0);
        if self.range.contains(&record.now) {
            self.report.messages += 1;
            self.schedule(&record, own_last);
        }
        self.events_ahead += record.events.len();
        self.ahead.push_back(record);
        while self.ahead.len() > LOOK_AHEAD || self.events_ahead > LOOK_AHEAD_EVENTS {
            self.fold_one();
        }
    }

    fn schedule(&mut self, record: &Arc<Record>, own_last: u64) {
        let Some(read) = record.basis.map(|basis| basis.read) else {
            if let Some(event) = record.events.iter().find(|event| event.needs_basis(record.role)) {
                self.differ(record, Cause::Unexplained(Box::new(event.clone())));
            }
            return;
        };
        let possible = (own_last.max(1)..record.seq).contains(&read);
        if possible && read < self.start {
            self.report.before_start += 1;
        } else if possible && read == self.state.seq {
            self.check(record);
        } else if possible && read > self.state.seq {
            self.due.entry(read).or_default().push(Arc::clone(record));
        } else {
            self.differ(record, Cause::Basis { read });
        }
    }

    /// Folds and checks all that has been read, and gives how long the decisions have taken in all.
    pub fn settle(&mut self) -> Duration {
        while !self.ahead.is_empty() {
            self.fold_one();
        }
        self.deciding
    }

    pub fn finish(mut self) -> (Report, State) {
        self.settle();
        for (read, records) in std::mem::take(&mut self.due) {
            records.iter().for_each(|record| self.differ(record, Cause::Basis { read }));
        }
        self.report.differences.sort_by_key(|difference| difference.seq);
        (self.report, self.state)
    }

    fn fold_one(&mut self) {
        let Some(record) = self.ahead.pop_front() else { return };
        self.events_ahead -= record.events.len();
        self.state.apply(&record);
        for decision in self.due.remove(&record.seq).unwrap_or_default() {
            self.check(&decision);
        }
    }

    fn check(&mut self, record: &Record) {
        let Some(basis) = record.basis else { return };
        let Some(logic) = self.logics.iter().find(|logic| logic.role == record.role && logic.version == basis.logic)
        else {
            self.report.other_logic += 1;
            return;
        };
        self.report.decisions += 1;
        *self.report.by_service.entry(record.role).or_default() += 1;
        let began = Instant::now();
        let replayed = (logic.pass)(basis.pass, &self.state, record.now).events;
        self.deciding += began.elapsed();
        if replayed != record.events {
            let same = record.events.iter().zip(&replayed).take_while(|(recorded, again)| recorded == again).count();
            let first = |events: &[Event]| events.get(same).cloned().map(Box::new);
            self.differ(record, Cause::Decided { recorded: first(&record.events), replayed: first(&replayed) });
        }
    }

    fn differ(&mut self, record: &Record, cause: Cause) {
        if self.report.differences.len() >= MAX_DIFFERENCES {
            self.report.more_differences += 1;
            return;
        }
        self.report.differences.push(Difference { seq: record.seq, role: record.role, now: record.now, cause });
    }
}

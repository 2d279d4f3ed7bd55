//! Makes every recorded decision again from what its service had read, and compares.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    sync::Arc,
};

use loadline_model::{Decision, Event, Pass, Record, Role, Service, State, Timestamp, counted};

/// A decision is stored after the messages that it did not wait for, so the fold runs this far behind the reading.
const LOOK_AHEAD: usize = 16_384;

/// A service's decisions, without its edge.
#[derive(Clone, Copy)]
pub struct Logic {
    role: Role,
    version: u32,
    pass: fn(Pass, &State, Timestamp) -> Decision,
}

impl Logic {
    pub fn of<S: Service>() -> Self {
        Self { role: S::ROLE, version: S::LOGIC, pass: S::pass }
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
    /// It says that it had read up to a sequence that it cannot have, or one too long ago to check.
    Basis { read: u64 },
    /// It holds a decision's event, and is marked as facts.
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
    pub differences: Vec<Difference>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.differences.iter().try_for_each(|difference| writeln!(f, "{difference}"))?;
        let differences = if self.differences.is_empty() {
            "no difference".into()
        } else {
            counted(self.differences.len(), "difference")
        };
        write!(
            f,
            "{}, {} made again: {differences}",
            counted(self.messages, "message"),
            counted(self.decisions, "decision")
        )?;
        if self.other_logic > 0 {
            write!(f, " ({} by another version of the logic, not checked)", self.other_logic)?;
        }
        Ok(())
    }
}

pub struct Replay {
    logics: Vec<Logic>,
    state: State,
    ahead: VecDeque<Arc<Record>>,
    /// Decisions that have been read, by the sequence that each had folded.
    due: BTreeMap<u64, Vec<Arc<Record>>>,
    /// Each subject's last message that has been read.
    last: BTreeMap<Role, u64>,
    report: Report,
}

impl Replay {
    pub fn new(logics: &[Logic]) -> Self {
        Self {
            logics: logics.to_vec(),
            state: State::default(),
            ahead: VecDeque::new(),
            due: BTreeMap::new(),
            last: BTreeMap::new(),
            report: Report::default(),
        }
    }

    /// Takes the journal's messages, in order.
    pub fn read(&mut self, record: Arc<Record>) {
        self.report.messages += 1;
        let own_last = self.last.insert(record.role, record.seq).unwrap_or(0);
        match record.basis {
            Some(basis) if (own_last.max(self.state.seq + 1)..record.seq).contains(&basis.read) => {
                self.due.entry(basis.read).or_default().push(Arc::clone(&record));
            }
            Some(basis) => self.differ(&record, Cause::Basis { read: basis.read }),
            None => {
                if let Some(event) = record.events.iter().find(|event| event.needs_basis(record.role)) {
                    self.differ(&record, Cause::Unexplained(Box::new(event.clone())));
                }
            }
        }
        self.ahead.push_back(record);
        if self.ahead.len() > LOOK_AHEAD {
            self.fold_one();
        }
    }

    pub fn finish(mut self) -> (Report, State) {
        while !self.ahead.is_empty() {
            self.fold_one();
        }
        for (read, records) in std::mem::take(&mut self.due) {
            records.iter().for_each(|record| self.differ(record, Cause::Basis { read }));
        }
        self.report.differences.sort_by_key(|difference| difference.seq);
        (self.report, self.state)
    }

    fn fold_one(&mut self) {
        let Some(record) = self.ahead.pop_front() else { return };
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
        let replayed = (logic.pass)(basis.pass, &self.state, record.now).events;
        if replayed != record.events {
            let same = record.events.iter().zip(&replayed).take_while(|(recorded, again)| recorded == again).count();
            let first = |events: &[Event]| events.get(same).cloned().map(Box::new);
            self.differ(record, Cause::Decided { recorded: first(&record.events), replayed: first(&replayed) });
        }
    }

    fn differ(&mut self, record: &Record, cause: Cause) {
        self.report.differences.push(Difference { seq: record.seq, role: record.role, now: record.now, cause });
    }
}

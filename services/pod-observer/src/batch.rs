//! Accepts or refuses each inbox message of a batch. Gives the events to record, and the answers to send after that.

use std::{collections::BTreeMap, sync::Arc};

use loadline_demand::{Answer, Reading, Refusal};
use loadline_journal::InboxMessage;
use loadline_state::{
    Event,
    demand::{DemandEvent, Demands, Open, Position, Progress, Receipt, RefusalReason, Refusals, Status, Token},
};
use loadline_types::{
    Key,
    demand::{Demand, DemandLimits},
    names,
};

use crate::rate_limit::RateLimiter;

pub(crate) struct DecodedMessage {
    namespace: String,
    position: Position,
    reading: Reading,
}

impl DecodedMessage {
    pub(crate) fn new(message: InboxMessage, limits: DemandLimits) -> Self {
        let InboxMessage { namespace, position, headers, body } = message;
        let reading = loadline_demand::read(&namespace, &headers, &body, position.time(), limits);
        Self { namespace, position, reading }
    }
}

#[derive(Default)]
pub(crate) struct BatchResult {
    pub(crate) events: Vec<Event>,
    /// Each with its namespace.
    pub(crate) answers: Vec<(String, Answer)>,
    /// The batch's last message.
    pub(crate) through: Position,
}

pub(crate) fn process_batch(
    demands: &Demands,
    limits: DemandLimits,
    rate_limiter: &mut RateLimiter,
    batch: Vec<DecodedMessage>,
) -> BatchResult {
    let mut processor = BatchProcessor {
        demands,
        limits,
        rate_limiter,
        changed: BTreeMap::new(),
        remembered: BTreeMap::new(),
        open_in: BTreeMap::new(),
        open: demands.open().len(),
        refused: BTreeMap::new(),
        result: BatchResult::default(),
    };
    let mut read = demands.read();
    for decoded in batch {
        let redelivered = read.covers(decoded.position);
        if !redelivered {
            read.advance(decoded.position);
        }
        processor.result.through = decoded.position;
        processor.answer(decoded, redelivered);
    }
    let BatchProcessor { refused, mut result, rate_limiter, .. } = processor;
    if read != demands.read() {
        let refused = refused.into_iter().map(|((namespace, reason), count)| Refusals { namespace, reason, count });
        result.events.push(Event::Demand(DemandEvent::Read { through: read, refused: refused.collect() }));
    }
    rate_limiter.forget_refilled(read.nanos);
    result
}

struct BatchProcessor<'a> {
    demands: &'a Demands,
    limits: DemandLimits,
    rate_limiter: &'a mut RateLimiter,
    /// What this batch has changed, which `demands` does not show yet.
    changed: BTreeMap<Key, Option<Open>>,
    /// The events' sequences and the withdrawn revisions that this batch adds to the memory of `demands`.
    remembered: BTreeMap<(String, Token), u64>,
    /// How many demands are open: in the namespaces that have been asked about, and in all.
    open_in: BTreeMap<String, usize>,
    open: usize,
    refused: BTreeMap<(String, RefusalReason), u32>,
    result: BatchResult,
}

impl BatchProcessor<'_> {
    /// A `redelivered` message is in the journal already, but the leader that recorded it may not have answered it.
    fn answer(&mut self, decoded: DecodedMessage, redelivered: bool) {
        let DecodedMessage { namespace, position, reading: Reading { id, event, demand } } = decoded;
        let receipt = Receipt { position, event: event.as_ref().map(|event| event.token) };
        let mut answer = Answer::new(id, Status::Accepted, position.sequence);
        answer.event_id = event.map(|event| event.id);
        let mut current_progress = None;
        let outcome = demand.and_then(|demand| {
            answer.revision = demand.revision;
            if demand.room.count == 0 {
                answer.status = Status::Withdrawn;
            }
            let Some(first) = self.first_copy(&demand, receipt).or(redelivered.then_some(position.sequence)) else {
                return self.apply(demand, receipt);
            };
            current_progress = self.repeated(&demand, first)?;
            self.count_refusal(&namespace, RefusalReason::Repeat, redelivered);
            Ok(())
        });
        if let Err(refusal) = outcome {
            self.count_refusal(&namespace, refusal.reason, redelivered);
            answer = answer.refusing(refusal);
        }
        let follow_up = current_progress.map(|progress| (namespace.clone(), answer.clone().reporting(&progress)));
        self.result.answers.extend([(namespace, answer)].into_iter().chain(follow_up));
    }

    fn count_refusal(&mut self, namespace: &str, reason: RefusalReason, redelivered: bool) {
        // A publisher cannot know that its demand has just expired, so withdrawing it late is worth no warning.
        if !redelivered && reason != RefusalReason::NotOpen {
            let namespace = if names::is_dns_label(namespace) { namespace } else { "" };
            *self.refused.entry((namespace.to_owned(), reason)).or_default() += 1;
        }
    }

    fn open_demand(&self, key: &Key) -> Option<&Open> {
        self.changed.get(key).map_or_else(|| self.demands.open().get(key), Option::as_ref)
    }

    fn recall(&self, key: &Key, token: Token) -> Option<u64> {
        let remembered = self.remembered.get(&(key.namespace().to_owned(), token)).copied();
        remembered.or_else(|| self.demands.memory().recall(key.namespace(), token))
    }

    /// The sequence of an accepted message that this one is a copy of.
    fn first_copy(&self, demand: &Demand, receipt: Receipt) -> Option<u64> {
        // With no `from`, two copies begin at different times, and have the same end or the same length.
        let times = |demand: &Demand| (demand.until, demand.until - demand.from);
        let same = |open: &&Open| {
            let ((end, length), (other_end, other_length)) = (times(&open.demand), times(demand));
            demand.revision.is_some()
                && (open.demand.revision, &open.demand.room) == (demand.revision, &demand.room)
                && if demand.from > receipt.position.time() {
                    (end, length) == (other_end, other_length)
                } else {
                    end == other_end || length == other_length
                }
        };
        let by_event = receipt.event.and_then(|event| self.recall(&demand.key, event));
        by_event.or_else(|| self.open_demand(&demand.key).filter(same).map(|open| open.sequence))
    }

    /// A publisher that sends again, having heard nothing, is told its demand's progress. Nothing changes.
    fn repeated(&self, demand: &Demand, first: u64) -> Result<Option<Progress>, Refusal> {
        match self.open_demand(&demand.key) {
            Some(open) if open.sequence == first => Ok(open.progress.clone()),
            None if demand.room.count == 0 => Ok(None),
            _ => Err(Refusal::new(RefusalReason::Repeat, "this message was read before, and is not in force now")),
        }
    }

    fn apply(&mut self, demand: Demand, mut receipt: Receipt) -> Result<(), Refusal> {
        let (key, withdraws) = (demand.key.clone(), demand.room.count == 0);
        let was_open = self.open_demand(&key).is_some();
        self.check_revision(&demand)?;
        let mut outcome = Ok(());
        if withdraws && !was_open {
            let detail = format!("no demand of this ID is open in namespace {}", key.namespace());
            outcome = Err(Refusal::new(RefusalReason::NotOpen, detail).at("id"));
            // It may have overtaken its demand, so a revision is still recorded, to keep lower ones out.
            if demand.revision.is_none() {
                return outcome;
            }
            // A copy of it must be refused too, and not taken for a repeat of a withdrawal that worked.
            receipt.event = None;
        } else if !was_open {
            self.check_max_open(key.namespace())?;
        }
        // A withdrawal saves money, and there can be only one for each demand.
        let per_minute = self.limits.per_minute;
        if !(withdraws && was_open || self.rate_limiter.admit(key.namespace(), receipt.position.nanos, per_minute)) {
            let detail = format!("its namespace has had its {per_minute} messages a minute (demands.perMinute)");
            return Err(Refusal::new(RefusalReason::TooFast, detail));
        }

        if withdraws == was_open {
            let change = if withdraws { -1 } else { 1 };
            let in_namespace = self.open_in(key.namespace());
            *in_namespace = in_namespace.saturating_add_signed(change);
            self.open = self.open.saturating_add_signed(change);
        }
        let sequence = receipt.position.sequence;
        let revision = demand.revision.filter(|_| withdraws).map(|revision| (Token::of_demand(key.name()), revision));
        for (token, value) in receipt.event.map(|event| (event, sequence)).into_iter().chain(revision) {
            self.remembered.insert((key.namespace().to_owned(), token), value);
        }
        let (change, open) = if withdraws {
            (DemandEvent::Withdrawn { demand: key.clone(), revision: demand.revision, receipt }, None)
        } else {
            let demand = Arc::new(demand);
            let open = Open { demand: Arc::clone(&demand), sequence, progress: None };
            (DemandEvent::Accepted { demand, receipt }, Some(open))
        };
        self.changed.insert(key, open);
        self.result.events.push(Event::Demand(change));
        outcome
    }

    fn check_revision(&self, demand: &Demand) -> Result<(), Refusal> {
        let key = &demand.key;
        let open = self.open_demand(key);
        let ended = || demand.revision.and_then(|_| self.recall(key, Token::of_demand(key.name())));
        let Some(last) = open.and_then(|open| open.demand.revision).or_else(ended) else { return Ok(()) };
        let withdrawn_again = open.is_none() && demand.room.count == 0 && demand.revision == Some(last);
        if demand.revision > Some(last) || withdrawn_again {
            return Ok(());
        }
        let detail = format!("this demand has had revision {last}, and only a higher one counts");
        Err(Refusal::new(RefusalReason::OldRevision, detail).at("revision"))
    }

    fn open_in(&mut self, namespace: &str) -> &mut usize {
        self.open_in.entry(namespace.to_owned()).or_insert_with(|| self.demands.open_in(namespace))
    }

    fn check_max_open(&mut self, namespace: &str) -> Result<(), Refusal> {
        let (own, all) = (self.limits.max_open as usize, self.limits.max_open_in_cluster());
        let detail = if *self.open_in(namespace) >= own {
            format!("its namespace has {own} open demands already (demands.maxOpen)")
        } else if self.open >= all {
            format!("the cluster has {all} open demands already (ten times demands.maxOpen)")
        } else {
            return Ok(());
        };
        Err(Refusal::new(RefusalReason::TooManyOpen, detail))
    }
}

#[cfg(test)]
mod tests;

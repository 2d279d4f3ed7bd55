//! Reads a journal once, and checks each message against the hash chain.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressDrawTarget};
use loadline_formats::{
    Stored,
    export::{Item, Reader},
};
use loadline_journal::{Chain, LogError, StartingState};
use loadline_state::{Record, State};
use loadline_types::printable;
use tokio::sync::mpsc;

use crate::warnings::Warnings;

/// A read that ends within this time shows no progress bar.
const QUICK: Duration = Duration::from_millis(400);
const MAX_FAULTS: usize = 1_000;

pub(crate) type Export = Reader<'static>;

pub(crate) struct JournalReader {
    pub(crate) warnings: Warnings,
    pub(crate) verifies: bool,
    pub(crate) starting_state: StartingState,
    pub(crate) feed: Feed,
    pub(crate) chain: Chain,
    pub(crate) progress: ProgressBar,
    pub(crate) hidden_since: Option<Instant>,
    /// What is changed, missing or out of order, if the journal `verifies`.
    pub(crate) faults: Vec<String>,
    pub(crate) ended: bool,
}

pub(crate) enum Feed {
    Live { messages: mpsc::Receiver<Result<Stored, LogError>>, last: u64, first: Option<u64> },
    File { name: String, reader: Box<Export>, first: Option<Stored> },
}

impl JournalReader {
    /// The state that the first message follows.
    pub(crate) fn take_state(&mut self) -> State {
        std::mem::take(&mut self.starting_state.state)
    }

    /// The live journal's last message when the reading began.
    pub(crate) fn last_seq(&self) -> Option<u64> {
        if let Feed::Live { last, .. } = self.feed { Some(last) } else { None }
    }

    /// The next record, as the services see it: a damaged message has no events.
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
        if !self.verifies {
            self.progress.suspend(|| self.warnings.warn(&fault));
        } else if self.faults.len() < MAX_FAULTS {
            self.faults.push(printable(&fault));
        }
    }
}

//! The inbox of demand events, in memory.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use loadline_demand::Answer;
use loadline_journal::{Clock, Inbox, InboxMessage};
use loadline_state::demand::Position;
use tokio::sync::mpsc;

use crate::lock;

/// The most unread messages. Any beyond them are seen only by the next leader.
const CAPACITY: usize = 1 << 20;

#[derive(Clone)]
pub struct MemoryInbox {
    clock: Clock,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
struct Contents {
    messages: VecDeque<InboxMessage>,
    last: u64,
    readers: Vec<mpsc::Sender<InboxMessage>>,
    answers: Vec<Answer>,
}

impl MemoryInbox {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { clock, contents: Arc::default() }
    }

    pub fn send(&self, namespace: &str, body: impl Into<Vec<u8>>) {
        let mut contents = lock(&self.contents);
        contents.last += 1;
        let position = Position { sequence: contents.last, nanos: self.clock.now().0.saturating_mul(1_000_000) };
        let message =
            InboxMessage { namespace: namespace.to_owned(), position, headers: Vec::new(), body: body.into().into() };
        contents.readers.retain(|reader| reader.try_send(message.clone()).is_ok());
        contents.messages.push_back(message);
    }

    /// Every answer sent to publishers, in order.
    pub fn answers(&self) -> Vec<Answer> {
        lock(&self.contents).answers.clone()
    }
}

#[async_trait]
impl Inbox for MemoryInbox {
    fn open(&self) -> mpsc::Receiver<InboxMessage> {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        let mut contents = lock(&self.contents);
        if contents.messages.iter().all(|message| sender.try_send(message.clone()).is_ok()) {
            contents.readers.push(sender);
        }
        receiver
    }

    async fn answer(&self, answers: Vec<(String, Vec<u8>)>) -> anyhow::Result<()> {
        let answers = answers.iter().map(|(_, body)| Answer::from_json(body)).collect::<Result<Vec<_>, _>>()?;
        lock(&self.contents).answers.extend(answers);
        Ok(())
    }

    async fn discard(&self, through: Position) -> anyhow::Result<()> {
        lock(&self.contents).messages.retain(|message| !through.covers(message.position));
        Ok(())
    }
}

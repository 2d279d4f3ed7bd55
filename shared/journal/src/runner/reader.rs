//! Folds the journal's messages into a replica's state.

use std::sync::Arc;

use loadline_state::{Event, Record, Role, Service, Settings, State};
use loadline_types::{Kind, Object};
use tokio::sync::mpsc;

use super::{Monitor, traces::Traces};
use crate::{Entry, LogError};

pub(super) struct JournalReader {
    entries: mpsc::Receiver<Result<Entry, LogError>>,
    reads_pods: bool,
    pub(super) state: State,
    pub(super) traces: Traces,
    /// Set once every further message on this subject is this replica's own.
    pub(super) own: Option<(Role, Arc<dyn Monitor>)>,
}

impl JournalReader {
    pub(super) fn new<S: Service>(
        entries: mpsc::Receiver<Result<Entry, LogError>>,
        mut state: State,
        traces: Traces,
    ) -> Self {
        if !S::READS_PODS {
            state.cluster = state.cluster.with_only(|_, _| false);
        }
        Self { entries, reads_pods: S::READS_PODS, state, traces, own: None }
    }

    /// Safe to cancel.
    pub(super) async fn fold_next(&mut self) -> Result<(), LogError> {
        let entry =
            self.entries.recv().await.ok_or_else(|| anyhow::anyhow!("the journal has stopped delivering"))??;
        if let Some((_, monitor)) = self.own.as_ref().filter(|(role, _)| *role == entry.record.role) {
            monitor.wrote(&self.state, &entry.record);
        }
        if self.reads_pods || entry.record.role != Role::PodObserver {
            self.state.apply(&entry.record);
        } else {
            self.state.apply(&without_pods(&entry.record));
        }
        self.traces.remember(entry.record.seq, entry.trace);
        Ok(())
    }

    pub(super) async fn fold_until(&mut self, seq: u64) -> Result<(), LogError> {
        while self.state.seq < seq {
            self.fold_next().await?;
        }
        Ok(())
    }

    pub(super) fn check_identity(&self, service: &Settings) -> Result<(), LogError> {
        self.state.refuses(service).map_or(Ok(()), |why| Err(LogError::AnotherCluster(why)))
    }

    /// Folds what has arrived by now, and no more, so that a flood cannot keep the service from deciding.
    pub(super) async fn fold_arrived(&mut self) -> Result<(), LogError> {
        for _ in 0..self.entries.len() {
            self.fold_next().await?;
        }
        Ok(())
    }
}

fn without_pods(record: &Record) -> Record {
    let is_of_pod = |event: &&Event| {
        matches!(event, Event::Shape(..) | Event::Seen(Object::Pod(_)) | Event::ObjectDeleted(Kind::Pod, _))
    };
    Record { events: record.events.iter().filter(|event| !is_of_pod(event)).cloned().collect(), ..*record }
}

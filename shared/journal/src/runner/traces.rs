//! Makes the span of each decision and effect a child of the message that led to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_state::{Decision, Event, Role, State};
use loadline_types::{Object, Period, Pod, counted};
use tracing::Span;

use super::Monitor;

/// How many messages' trace contexts are remembered. Work with an older cause has no parent span.
const MAX_CONTEXTS: usize = 8_192;
const MAX_LINKS: usize = 32;

/// A piece of work's span, and the `traceparent` for what it writes. The default is work that is not traced.
pub(super) struct TracedWork {
    pub(super) span: Span,
    pub(super) trace: Option<String>,
}

impl Default for TracedWork {
    fn default() -> Self {
        Self { span: Span::none(), trace: None }
    }
}

pub(super) struct Traces {
    /// `None` while traces are off.
    monitor: Option<Arc<dyn Monitor>>,
    /// Each traced message's `traceparent`, by sequence.
    contexts: BTreeMap<u64, String>,
}

impl Traces {
    pub(super) fn new(monitor: Option<Arc<dyn Monitor>>) -> Self {
        Self { monitor: monitor.filter(|monitor| monitor.traces()), contexts: BTreeMap::new() }
    }

    pub(super) fn remember(&mut self, seq: u64, trace: Option<String>) {
        if let Some(trace) = trace.filter(|_| self.monitor.is_some()) {
            self.contexts.insert(seq, trace);
            if self.contexts.len() > MAX_CONTEXTS {
                self.contexts.pop_first();
            }
        }
    }

    /// A pod that has become pending starts a trace. No other observation does.
    pub(super) fn observation(&self, state: &State, events: &[Event]) -> TracedWork {
        let Some(monitor) = &self.monitor else { return TracedWork::default() };
        let was_pending = |pod: &Pod| {
            state.cluster.pod(&pod.key).is_some_and(|known| known.uid == pod.uid && known.pending_since().is_some())
        };
        let mut pods = events.iter().filter_map(|event| match event {
            Event::Seen(Object::Pod(pod)) if pod.pending_since().is_some() && !was_pending(pod) => Some(&pod.key),
            _ => None,
        });
        let Some(first) = pods.next() else { return TracedWork::default() };
        let (span, trace) = monitor.start_span("pods wait", None, &[]);
        let about = match pods.count() {
            0 => first.to_string(),
            more => format!("{first} and {}", counted(more, "other pod")),
        };
        span.record("loadline.about", about);
        TracedWork { span, trace }
    }

    /// A purchase or a removal with no traced cause starts a trace.
    pub(super) fn decision(&self, role: Role, state: &State, decision: &Decision, took: Period) -> TracedWork {
        let Some(monitor) = &self.monitor else { return TracedWork::default() };
        let mut causes: BTreeSet<u64> = decision.cause.into_iter().collect();
        if role == Role::Sizer && decision.cause.is_some() {
            // One plan answers the pods of many messages.
            causes.extend(state.unplanned_pods().values().map(|arrival| arrival.seq));
        }
        let mut contexts = causes.iter().filter_map(|seq| self.contexts.get(seq)).map(String::as_str);
        let parent = contexts.next();
        if parent.is_none() && !decision.events.iter().any(|event| matches!(event, Event::Buy(_) | Event::Remove(_))) {
            return TracedWork::default();
        }
        let (span, trace) = monitor.start_span("decide", parent, &contexts.take(MAX_LINKS).collect::<Vec<_>>());
        span.record("loadline.decided_in_ms", took.as_millis());
        TracedWork { span, trace }
    }

    /// The span is named by the first word of the effect's key, so that there are few distinct names.
    pub(super) fn effect(&self, key: &str, cause: Option<u64>) -> TracedWork {
        let parent = cause.and_then(|seq| self.contexts.get(&seq));
        let (Some(monitor), Some(parent)) = (&self.monitor, parent) else { return TracedWork::default() };
        let name = key.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default().to_ascii_lowercase();
        let (span, trace) = monitor.start_span(&name, Some(parent), &[]);
        span.record("loadline.about", key);
        TracedWork { span, trace }
    }
}

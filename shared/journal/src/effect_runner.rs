//! Where a service meets the world.

use std::{convert::Infallible, time::Duration};

use futures::{StreamExt, future::BoxFuture, stream::BoxStream};
use loadline_state::{Event, State};
use loadline_types::Observation;

use crate::{Clock, Lease};

pub trait EffectRunner<Effect>: Send + Sync {
    /// Started once this replica has taken over.
    fn observe(&self) -> BoxStream<'static, Observation> {
        futures::stream::pending().boxed()
    }

    fn perform(&self, effect: Effect, context: Context<'_>) -> BoxFuture<'static, Outcome>;
}

pub struct Context<'a> {
    /// The state in which the effect was owed.
    pub state: &'a State,
    pub lease: &'a Lease,
    pub clock: Clock,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub facts: Vec<Event>,
    pub again: Again,
}

/// When to run an effect again, if it is still owed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Again {
    #[default]
    AsUsual,
    /// It failed: wait longer each time.
    BackOff,
    After(Duration),
}

/// The edge of a service that touches nothing.
pub struct NoEffects;

impl EffectRunner<Infallible> for NoEffects {
    fn perform(&self, effect: Infallible, _: Context<'_>) -> BoxFuture<'static, Outcome> {
        match effect {}
    }
}

/// The edge of a service that only observes.
pub struct Observing<F>(pub F);

impl<F: Fn() -> BoxStream<'static, Observation> + Send + Sync> EffectRunner<Infallible> for Observing<F> {
    fn observe(&self) -> BoxStream<'static, Observation> {
        self.0()
    }

    fn perform(&self, effect: Infallible, _: Context<'_>) -> BoxFuture<'static, Outcome> {
        match effect {}
    }
}

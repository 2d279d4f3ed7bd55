//! Follows a member's own journal, to learn its nodes and which pending pods have no node being provisioned.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use loadline_journal::{Clock, Log, LogError, Nats, Resumed};
use loadline_retry::Retry;
use loadline_state::{Stage, State, replicas::MemberCapacity};
use loadline_types::{Period, Pod, Readiness, Resources, Selector, Timestamp};
use tokio::{sync::watch::Receiver, task::JoinSet, time::Instant};
use tracing::Instrument;

use super::lock::lock;

/// How long the first sync waits for the journal, so that the first division has its weights.
const INITIAL_SYNC_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct MemberJournal {
    state: Arc<Mutex<State>>,
    began: Instant,
    _task: JoinSet<()>,
}

impl MemberJournal {
    pub(super) fn follow(nats: Receiver<Option<Nats>>, cluster: &str, lease: Period) -> Self {
        let (state, mut task) = (Arc::<Mutex<State>>::default(), JoinSet::new());
        let (folded, cluster) = (state.clone(), cluster.to_owned());
        let keep_up = async move {
            let (mut retry, mut warned) = (Retry::new(Duration::from_millis(250), Duration::from_secs(30)), false);
            loop {
                let log = nats.borrow().as_ref().map(|nats| nats.journal(&cluster, lease.into(), false));
                if let Some(log) = log
                    && let Err(error) = fold(&log, &folded).await
                    && !std::mem::replace(&mut warned, true)
                {
                    tracing::warn!("cannot read the journal of member {cluster}: {:#}", anyhow::Error::from(error));
                }
                tokio::time::sleep(retry.next_delay()).await;
            }
        };
        task.spawn(keep_up.in_current_span());
        Self { state, began: Instant::now(), _task: task }
    }

    /// `None` while the member's watch cache is stale.
    fn read<T>(&self, now: Timestamp, read: impl FnOnce(&State) -> Option<T>) -> Option<T> {
        let state = lock(&self.state);
        state.watch_cache_fresh_until().filter(|until| now < *until).and_then(|_| read(&state))
    }

    pub(super) async fn resources(&self, clock: Clock) -> Option<MemberCapacity> {
        loop {
            let capacity = self.read(clock.now(), |state| Some(node_resources(state)));
            if capacity.is_some() || self.began.elapsed() > INITIAL_SYNC_TIMEOUT {
                return capacity;
            }
            tokio::time::sleep(INITIAL_SYNC_TIMEOUT / 20).await;
        }
    }

    /// If some of a workload's pods have been pending for `wait` with no node being provisioned, counts its other pods.
    pub(super) fn schedulable_pods(
        &self,
        namespace: &str,
        selector: &Selector,
        wait: Period,
        now: Timestamp,
    ) -> Option<u32> {
        self.read(now, |state| {
            let belongs = |pod: &&Pod| {
                let matches = |shape: &loadline_types::PodShape| selector.matches_pod(&shape.labels, &pod.own_labels);
                pod.key.namespace() == namespace
                    && pod.terminating.is_none()
                    && state.cluster.shape(pod.shape).is_some_and(matches)
            };
            let has_node_coming = |pod: &Pod| {
                let purchase = state.reserved().get(&pod.key).and_then(|id| state.purchases().get(id));
                purchase.is_some_and(|purchase| purchase.stage != Stage::WouldDo)
            };
            let is_stuck =
                |pod: &Pod| pod.pending_since().is_some_and(|since| since + wait <= now) && !has_node_coming(pod);
            state.cluster.unbound_pods().filter(belongs).find(|pod| is_stuck(pod))?;
            state.cluster.pods().filter(belongs).filter(|pod| !is_stuck(pod)).count().try_into().ok()
        })
    }
}

async fn fold(log: &impl Log, state: &Mutex<State>) -> Result<(), LogError> {
    let Resumed { state: checkpoint, mut entries, .. } = log.resume().await?;
    *lock(state) = checkpoint;
    while let Some(entry) = entries.recv().await {
        let record = entry?.record;
        lock(state).apply(&record);
    }
    Ok(())
}

fn node_resources(state: &State) -> MemberCapacity {
    let is_usable = |node: &loadline_types::Node| node.readiness == Readiness::Ready && !node.cordoned;
    let (mut allocatable, mut requested) = (Resources::default(), Resources::default());
    state.cluster.nodes.values().filter(|node| is_usable(node)).for_each(|node| allocatable.add(&node.allocatable));
    for pod in state.cluster.pods() {
        let node = pod.node().and_then(|name| state.cluster.nodes.get(name));
        if let Some(shape) = state.cluster.shape(pod.shape).filter(|_| node.is_some_and(|node| is_usable(node))) {
            requested.add(&shape.requests);
        }
    }
    let is_reported = |name: &str| name == Resources::CPU || name == Resources::MEMORY || Resources::is_gpu(name);
    let reported = || allocatable.iter().filter(|(name, _)| is_reported(name));
    MemberCapacity {
        allocatable: reported().collect(),
        available: reported().map(|(name, all)| (name, all - requested.get(name))).collect(),
    }
}

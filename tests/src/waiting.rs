//! Waits for conditions, and prints the journal and the logs if one never holds.

use std::time::{Duration, Instant};

use loadline_state::Event;
use serde_json::Value;

use crate::World;

const POLL: Duration = Duration::from_millis(50);
const SLOW_POLL: Duration = Duration::from_millis(200);

/// What a probe gives: `true` or `Some` ends the wait.
pub trait Finding {
    type Found;

    fn found(self) -> Option<Self::Found>;
}

impl Finding for bool {
    type Found = ();

    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Finding for Option<T> {
    type Found = T;

    fn found(self) -> Self {
        self
    }
}

impl World {
    pub async fn eventually<F: Finding>(&self, what: &str, mut probe: impl AsyncFnMut() -> F) -> F::Found {
        let started = Instant::now();
        loop {
            if let Some(found) = probe().await.found() {
                return found;
            }
            if let Err(error) = self.sandbox.check().and_then(|()| self.services.check()) {
                panic!("{}\nwhile waiting until {what}: {error:#}", self.diagnostics());
            }
            assert!(started.elapsed() < self.timeout, "{}\ntimed out waiting until {what}", self.diagnostics());
            tokio::time::sleep(if started.elapsed() < SLOW_POLL * 5 { POLL } else { SLOW_POLL }).await;
        }
    }

    /// For showing that something does not happen, which no condition can.
    pub async fn throughout(&self, period: Duration, what: &str, mut holds: impl AsyncFnMut() -> bool) {
        let started = Instant::now();
        while started.elapsed() < period {
            tokio::time::sleep(SLOW_POLL).await;
            assert!(holds().await, "{}\nit no longer holds that {what}", self.diagnostics());
        }
    }

    /// The first event after message `since` that `wanted` accepts.
    pub async fn recorded<F: Finding>(&self, since: u64, what: &str, wanted: impl Fn(&Event) -> F) -> F::Found {
        self.eventually(what, async || self.journal.events_since(since).iter().find_map(|event| wanted(event).found()))
            .await
    }

    /// Waits until exactly so many pods of a workload run, by the API server's word.
    pub async fn runs(&self, app: &str, pods: usize) {
        self.eventually(&format!("{pods} of {app} run"), async || self.kube.running(app).await == pods).await;
    }

    /// Waits until no purchase or disruption is in progress, and the sizer has answered for every pending pod.
    pub async fn settles(&self) {
        self.eventually("nothing is under way", async || {
            let state = self.journal.state();
            state.purchases().is_empty() && state.disruptions().is_empty() && state.unplanned_pods().is_empty()
        })
        .await;
    }

    /// The message of the Kubernetes Event with this reason, on an object whose name starts with `name`.
    pub async fn kube_event(&self, name: &str, reason: &str) -> String {
        self.eventually(&format!("{name} has the Event {reason}"), async || {
            let mut events = self.kube.events().await.into_iter();
            events.find(|event| event.object.starts_with(name) && event.reason == reason).map(|event| event.message)
        })
        .await
    }

    /// The `Ready` condition of a `CapacityPool`, once it has this reason.
    pub async fn pool_condition(&self, pool: &str, reason: &str) -> Value {
        self.eventually(&format!("pool {pool} shows {reason}"), async || {
            let condition = self.kube.get("CapacityPool", pool).await["status"]["conditions"][0].clone();
            (condition["type"] == "Ready" && condition["reason"] == reason).then_some(condition)
        })
        .await
    }

    /// Makes a pool in the cloud's console, and gives the names of its nodes once they are ready.
    pub async fn existing_pool(&self, spec: loadline_sandbox::PoolSpec) -> Vec<String> {
        let (name, count) = (spec.name.clone(), spec.count as usize);
        self.cloud.create_pool(spec).unwrap();
        self.eventually(&format!("the nodes of {name} are ready"), async || {
            let nodes: Vec<_> = self.cloud.pool(&name)?.machines.into_iter().map(|machine| machine.name).collect();
            let ready = self.kube.ready_nodes().await;
            (nodes.len() == count && nodes.iter().all(|node| ready.contains(node))).then_some(nodes)
        })
        .await
    }
}

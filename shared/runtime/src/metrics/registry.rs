//! Tracks each service loop of this process, and reports its health and metrics.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use loadline_journal::{Clock, LeaderStatus, LoginFault, Monitor, Nats};
use loadline_state::{Record, Role, State};
use loadline_telemetry::{Check, Source};
use prometheus::proto::MetricFamily;
use tokio::sync::watch;
use tracing::Span;

use super::{
    counters::Counters,
    gauges::{self, Readings, Scrape},
};
use crate::services::ServiceTask;

/// A loop may wait for NATS until its lease runs out. It is stuck once it has taken this much longer.
const STUCK_AFTER: Duration = Duration::from_secs(90);
const LEADER_STATUSES: [&str; 4] = ["Active", "Standby", "Cut", "Stuck"];

/// The source of `/metrics`, `/healthz` and `/readyz` for every loop of this process.
pub struct MetricsRegistry {
    traces: bool,
    counters: Arc<Counters>,
    monitors: Mutex<Vec<Arc<LoopMonitor>>>,
}

/// Monitors one service's loop for one cluster.
pub(crate) struct LoopMonitor {
    role: Role,
    cluster: String,
    traces: bool,
    stuck_after: Duration,
    nats: watch::Receiver<Option<Nats>>,
    /// Why the login fails, until NATS has first accepted it.
    first_login: watch::Receiver<Option<LoginFault>>,
    leader_status: watch::Receiver<LeaderStatus>,
    counters: Arc<Counters>,
    heartbeat: Mutex<Heartbeat>,
}

/// A loop's last sign of life.
struct Heartbeat {
    at: Instant,
    readings: Arc<Readings>,
}

/// Poisoning is ignored, because a panic cannot leave these values half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl MetricsRegistry {
    pub fn new(traces: bool) -> Result<Self> {
        Ok(Self { traces, counters: Arc::new(Counters::new()?), monitors: Mutex::default() })
    }

    pub(crate) fn register(
        &self,
        task: &ServiceTask,
        first_login: watch::Receiver<Option<LoginFault>>,
    ) -> Arc<LoopMonitor> {
        self.counters.start_at_zero(task.role, &task.cluster.name);
        let monitor = Arc::new(LoopMonitor {
            role: task.role,
            cluster: task.cluster.name.clone(),
            traces: self.traces,
            stuck_after: STUCK_AFTER.saturating_add(task.cluster.settings.periods.lease.into()),
            nats: task.nats.clone(),
            first_login,
            leader_status: task.leader_status.subscribe(),
            counters: self.counters.clone(),
            heartbeat: Mutex::new(Heartbeat { at: Instant::now(), readings: Arc::default() }),
        });
        lock(&self.monitors).push(monitor.clone());
        monitor
    }
}

impl Source for MetricsRegistry {
    fn checks(&self) -> Vec<Check> {
        lock(&self.monitors).iter().map(|monitor| monitor.check()).collect()
    }

    fn metrics(&self) -> prometheus::Result<Vec<MetricFamily>> {
        let mut scrape = Scrape::default();
        let monitors = lock(&self.monitors).clone();
        for monitor in monitors {
            let check = monitor.check();
            let leader_status = if check.is_stuck() { "Stuck" } else { check.leader_status.unwrap_or("Cut") };
            let mut own = Readings::default();
            for label in LEADER_STATUSES {
                own.flag(&gauges::LEADER_STATUS, &[monitor.role.name(), label], label == leader_status);
            }
            scrape.add(&monitor.cluster, &own)?;
            if leader_status == "Active" {
                let readings = lock(&monitor.heartbeat).readings.clone();
                scrape.add(&monitor.cluster, &readings)?;
            }
        }
        Ok([scrape.gather(), self.counters.gather()].concat())
    }
}

impl LoopMonitor {
    fn check(&self) -> Check {
        // A loop learns of a lost connection only when its calls or its lease run out.
        let connected = self.nats.borrow().as_ref().map(Nats::is_connected);
        let login = self.nats.borrow().as_ref().map_or_else(|| self.first_login.borrow().clone(), Nats::login_fault);
        let leader_status = match (&*self.leader_status.borrow(), connected) {
            _ if let Some(fault) = &login => Err(fault.to_string()),
            (_, Some(false)) => Err("the connection to NATS is down".to_owned()),
            (LeaderStatus::Cut(why), _) => Err(why.clone()),
            (_, None) => Err("NATS has not accepted a connection yet; the log says why".to_owned()),
            (LeaderStatus::Starting, _) => {
                Err("the journal has not been found yet; pod-observer creates it".to_owned())
            }
            (LeaderStatus::Standby, _) => Ok("Standby"),
            (LeaderStatus::Active, _) => Ok("Active"),
        };
        let idle_for = lock(&self.heartbeat).at.elapsed();
        let (service, cluster) = (self.role.name(), self.cluster.clone());
        Check { service, cluster, leader_status, login_fails: login.is_some(), idle_for, stuck_after: self.stuck_after }
    }

    /// Runs `work`, and keeps the heartbeat going while the loop is not the leader, since it may then wait
    /// indefinitely. A leader's heartbeat comes only from its samples.
    pub(crate) async fn with_heartbeat(self: Arc<Self>, work: impl Future<Output = ()>) {
        let beat = async {
            let mut leader_status = self.leader_status.clone();
            while leader_status.wait_for(|status| *status != LeaderStatus::Active).await.is_ok() {
                *lock(&self.heartbeat) = Heartbeat { at: Instant::now(), readings: Arc::default() };
                tokio::time::sleep(STUCK_AFTER / 9).await;
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = work => {}
            () = beat => {}
        }
    }
}

impl Monitor for LoopMonitor {
    fn sample(&self, state: &State, review_age: loadline_types::Period) {
        let readings = Arc::new(Readings::of(self.role, state, review_age, Clock::System.now()));
        *lock(&self.heartbeat) = Heartbeat { at: Instant::now(), readings };
    }

    fn wrote(&self, state: &State, record: &Record) {
        self.counters.count(&self.cluster, state, record);
    }

    fn traces(&self) -> bool {
        self.traces
    }

    fn start_span(&self, name: &str, parent: Option<&str>, links: &[&str]) -> (Span, Option<String>) {
        loadline_telemetry::step(name, self.role.name(), &self.cluster, parent, links)
    }
}

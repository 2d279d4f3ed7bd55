//! Watches each loop of this process, and answers for its health and metrics.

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
const PATIENCE: Duration = Duration::from_secs(90);
const STANDINGS: [&str; 4] = ["Active", "Standby", "Cut", "Stuck"];

/// Every loop of this process.
pub struct MetricsRegistry {
    traces: bool,
    counters: Arc<Counters>,
    posts: Mutex<Vec<Arc<Post>>>,
}

/// One service's loop for one cluster.
pub(crate) struct Post {
    role: Role,
    cluster: String,
    traces: bool,
    patience: Duration,
    nats: watch::Receiver<Option<Nats>>,
    /// Why the login fails, until NATS has first accepted it.
    first_login: watch::Receiver<Option<LoginFault>>,
    leader_status: watch::Receiver<LeaderStatus>,
    counters: Arc<Counters>,
    pulse: Mutex<Pulse>,
}

/// A loop's last sign of life.
struct Pulse {
    at: Instant,
    readings: Arc<Readings>,
}

/// Nothing can leave these values half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl MetricsRegistry {
    pub fn new(traces: bool) -> Result<Self> {
        Ok(Self { traces, counters: Arc::new(Counters::new()?), posts: Mutex::default() })
    }

    pub(crate) fn post(&self, duty: &ServiceTask, first_login: watch::Receiver<Option<LoginFault>>) -> Arc<Post> {
        self.counters.start_at_zero(duty.role, &duty.cluster.name);
        let post = Arc::new(Post {
            role: duty.role,
            cluster: duty.cluster.name.clone(),
            traces: self.traces,
            patience: PATIENCE.saturating_add(duty.cluster.settings.periods.lease.into()),
            nats: duty.nats.clone(),
            first_login,
            leader_status: duty.leader_status.subscribe(),
            counters: self.counters.clone(),
            pulse: Mutex::new(Pulse { at: Instant::now(), readings: Arc::default() }),
        });
        lock(&self.posts).push(post.clone());
        post
    }
}

impl Source for MetricsRegistry {
    fn checks(&self) -> Vec<Check> {
        lock(&self.posts).iter().map(|post| post.check()).collect()
    }

    fn metrics(&self) -> prometheus::Result<Vec<MetricFamily>> {
        let mut scrape = Scrape::default();
        let posts = lock(&self.posts).clone();
        for post in posts {
            let check = post.check();
            let leader_status = if check.is_stuck() { "Stuck" } else { check.leader_status.unwrap_or("Cut") };
            let mut own = Readings::default();
            for one in STANDINGS {
                own.flag(&gauges::STANDING, &[post.role.name(), one], one == leader_status);
            }
            scrape.add(&post.cluster, &own)?;
            if leader_status == "Active" {
                let readings = lock(&post.pulse).readings.clone();
                scrape.add(&post.cluster, &readings)?;
            }
        }
        Ok([scrape.gather(), self.counters.gather()].concat())
    }
}

impl Post {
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
        let quiet = lock(&self.pulse).at.elapsed();
        let (service, cluster) = (self.role.name(), self.cluster.clone());
        Check { service, cluster, leader_status, login_fails: login.is_some(), quiet, patience: self.patience }
    }

    /// An active loop shows life by its samples. Any other waits for as long as it must, and is alive while its task
    /// can run this beside it.
    pub(crate) async fn beside(self: Arc<Self>, work: impl Future<Output = ()>) {
        let beat = async {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                if *self.leader_status.borrow() != LeaderStatus::Active {
                    *lock(&self.pulse) = Pulse { at: Instant::now(), readings: Arc::default() };
                }
            }
        };
        tokio::select! {
            () = work => {}
            () = beat => {}
        }
    }
}

impl Monitor for Post {
    fn sample(&self, state: &State, review_age: loadline_types::Period) {
        let readings = Arc::new(Readings::of(self.role, state, review_age, Clock::System.now()));
        *lock(&self.pulse) = Pulse { at: Instant::now(), readings };
    }

    fn wrote(&self, state: &State, record: &Record) {
        self.counters.count(&self.cluster, state, record);
    }

    fn traces(&self) -> bool {
        self.traces
    }

    fn step(&self, name: &str, parent: Option<&str>, links: &[&str]) -> (Span, Option<String>) {
        loadline_telemetry::step(name, self.role.name(), &self.cluster, parent, links)
    }
}

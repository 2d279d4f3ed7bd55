//! Measures cost, pending time and evictions from a journal. The recorded journal and the simulated one are measured
//! alike.

use loadline_state::{Event, Record, State};
use loadline_types::{Kind, Money, Object, Period, Pod, PodRole, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub cost: Money,
    pub peak_hourly: Money,
    pub nodes_bought: usize,
    pub evictions: usize,
    /// From creation to binding, of the pods that were bound.
    pub mean_wait: Period,
    pub longest_wait: Period,
    /// The sum over all pods, those that never got a node included.
    pub total_wait: Period,
    /// The pods that were still pending at the end.
    pub left_waiting: usize,
}

pub(super) struct Meter {
    figures: Figures,
    began: Timestamp,
    billed_until: Timestamp,
    hourly: Money,
    /// Millionths an hour, times milliseconds.
    spent: i128,
    bound: i64,
    bound_wait: Period,
}

impl Meter {
    pub(super) fn new(state: &State, began: Timestamp) -> Self {
        let mut meter = Self {
            figures: Figures::default(),
            began,
            billed_until: began,
            hourly: Money::ZERO,
            spent: 0,
            bound: 0,
            bound_wait: Period::ZERO,
        };
        meter.bill(state, began);
        meter
    }

    pub(super) fn fold(&mut self, state: &mut State, record: &Record) {
        let mut repriced = false;
        for event in &record.events {
            match event {
                Event::Seen(Object::Pod(pod)) if pod.node().is_some() => {
                    let known = state.cluster.pod(&pod.key).filter(|known| known.uid == pod.uid);
                    let is_ordinary = state.cluster.shape(pod.shape).is_some_and(|it| it.role == PodRole::Workload);
                    if known.map_or(pod.created >= self.began, |known| known.node().is_none()) && is_ordinary {
                        let waited = self.waited(pod, record.now);
                        (self.bound, self.bound_wait) = (self.bound + 1, self.bound_wait + waited);
                    }
                }
                Event::ObjectDeleted(Kind::Pod, name) => {
                    if let Some(pod) = state.cluster.pod(&name.as_str().into()).filter(|pod| pod.node().is_none()) {
                        self.waited(pod, record.now);
                    }
                }
                Event::Evicted { pods, .. } => self.figures.evictions += pods.len(),
                Event::NodePoolSeen(pool) => {
                    let is_new =
                        |id: &&String| !state.cloud().machines().contains_key(*id) && state.cloud().has_been_listed();
                    self.figures.nodes_bought += pool.machines.iter().map(|machine| &machine.id).filter(is_new).count();
                    repriced = true;
                }
                Event::NodePoolGone(_)
                | Event::Sizes { .. }
                | Event::Seen(Object::Catalog(_))
                | Event::ObjectDeleted(Kind::Catalog, _) => repriced = true,
                _ => {}
            }
        }
        state.apply(record);
        if repriced {
            self.bill(state, record.now);
        }
    }

    fn waited(&mut self, pod: &Pod, until: Timestamp) -> Period {
        let waited = (until - pod.created.max(self.began)).max(Period::ZERO);
        self.figures.total_wait = self.figures.total_wait + waited;
        self.figures.longest_wait = self.figures.longest_wait.max(waited);
        waited
    }

    /// A machine costs money for as long as the cloud lists it.
    fn bill(&mut self, state: &State, now: Timestamp) {
        let now = now.max(self.billed_until);
        self.spent += i128::from(self.hourly.millionths()) * i128::from((now - self.billed_until).as_millis());
        self.billed_until = now;
        let pools = state.inventory.node_pools.values();
        let cost = |size: &str, count: usize| {
            state.inventory.price(&state.cluster, size).unwrap_or_default().times(count as u32)
        };
        self.hourly = pools.map(|pool| cost(&pool.size, pool.machines.len())).sum();
        self.figures.peak_hourly = self.figures.peak_hourly.max(self.hourly);
    }

    pub(super) fn finish(mut self, state: &State, end: Timestamp) -> Figures {
        self.bill(state, end);
        for pod in state.cluster.unbound_pods() {
            self.waited(pod, end);
            self.figures.left_waiting += 1;
        }
        Figures {
            cost: Money::from_millionths((self.spent / 3_600_000).try_into().unwrap_or(i64::MAX)),
            mean_wait: Period::millis(self.bound_wait.as_millis() / self.bound.max(1)),
            ..self.figures
        }
    }
}

//! Tracks and records the progress of each demand and headroom entry.

use std::collections::BTreeMap;

use loadline_state::{
    Event,
    demand::{DemandEvent, Progress, Status},
};
use loadline_types::{Cluster, Key, PendingCause, WaitReason, counted, demand::CapacityRequest};

use crate::pass::SizerPass;

/// The most placeholder pods in one plan: for one namespace, and in all.
const MOST_PODS: (u32, u32) = (20_000, 50_000);

/// How many placeholder pods each capacity request is planned for, and its progress so far.
pub(super) struct ProgressTracker<'a> {
    pub capacity_requests: &'a [CapacityRequest<'a>],
    pub pods: Vec<u32>,
    pub progress: Vec<Progress>,
}

impl<'a> ProgressTracker<'a> {
    /// The smallest requests are admitted first, so that a huge one cannot crowd out the rest.
    pub(super) fn new(capacity_requests: &'a [CapacityRequest<'a>], cluster: &Cluster) -> Self {
        let pods = CapacityRequest::missing(capacity_requests, cluster);
        let start = |pods: &u32| if *pods == 0 { Status::UsedUp } else { Status::Ready }.into();
        let mut tracker = Self { capacity_requests, progress: pods.iter().map(start).collect(), pods };
        let mut order: Vec<usize> = (0..capacity_requests.len()).collect();
        order.sort_by_key(|index| tracker.pods[*index]);
        let (mut by_namespace, mut all) = (BTreeMap::<&str, u32>::new(), 0);
        for index in order {
            let own = by_namespace.entry(capacity_requests[index].key.namespace()).or_default();
            let taken = tracker.pods[index].min(MOST_PODS.0 - *own).min(MOST_PODS.1 - all);
            (*own, all) = (*own + taken, all + taken);
            if std::mem::replace(&mut tracker.pods[index], taken) > taken {
                let (own, all) = MOST_PODS;
                let detail = format!("room is planned for {own} pods of a namespace at most, and {all} in all");
                tracker.block(index, &PendingCause::new(WaitReason::Policy, detail));
            }
        }
        tracker
    }

    /// A request has the status of its worst pod.
    fn note(&mut self, index: usize, progress: Progress) {
        let severity = |status| {
            let order = [Status::Ready, Status::Scheduled, Status::Preparing, Status::Blocked, Status::OverBudget];
            order.iter().position(|other| *other == status)
        };
        if severity(progress.status) > severity(self.progress[index].status) {
            self.progress[index] = progress;
        }
    }

    pub(super) fn note_pods<'k>(&mut self, pods: impl IntoIterator<Item = &'k Key>, status: Status) {
        pods.into_iter().filter_map(Key::placeholder_for).for_each(|index| self.note(index, status.into()));
    }

    fn block(&mut self, index: usize, wait: &PendingCause) {
        let status = if wait.reason == WaitReason::OverBudget { Status::OverBudget } else { Status::Blocked };
        self.note(index, Progress { status, reason: Some(wait.reason), detail: wait.detail.clone() });
    }

    pub(super) fn block_pods(&mut self, pods: impl IntoIterator<Item = (Key, PendingCause)>) {
        let mut left: BTreeMap<usize, (usize, PendingCause)> = BTreeMap::new();
        for (index, wait) in pods.into_iter().filter_map(|(pod, wait)| Some((pod.placeholder_for()?, wait))) {
            left.entry(index).or_insert((0, wait)).0 += 1;
        }
        for (index, (pods, wait)) in left {
            let detail = format!("no room for {}: {}", counted(pods, "pod"), wait.detail);
            self.block(index, &PendingCause::new(wait.reason, detail));
        }
    }
}

pub(super) fn record_progress<'a>(
    pass: &mut SizerPass<'_>,
    capacity_requests: impl Iterator<Item = (&'a CapacityRequest<'a>, Progress)>,
) {
    let demand_state = pass.state.demands();
    let mut headroom = BTreeMap::new();
    for (capacity_request, progress) in capacity_requests {
        match demand_state.open().get(&capacity_request.key) {
            Some(open) if open.progress.as_ref().is_some_and(|known| known.is_like(&progress)) => {}
            Some(open) => {
                let (demand, sequence) = (capacity_request.key.clone(), open.sequence);
                pass.decision.push(Event::Demand(DemandEvent::Progress { demand, sequence, progress }));
            }
            None => drop(headroom.insert(capacity_request.key.clone(), progress)),
        }
    }
    let unchanged =
        |(key, progress): (&Key, &Progress)| demand_state.headroom().get(key).is_some_and(|it| it.is_like(progress));
    if headroom.len() != demand_state.headroom().len() || !headroom.iter().all(unchanged) {
        pass.decision.push(Event::Demand(DemandEvent::Headroom(headroom)));
    }
}

//! Buys room for demands and headroom, by planning for imagined pods in what the real ones leave.

mod held;
mod packing;
mod timing;
mod way;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_planner::{NewNode, Provision, ProvisionLimits, Request, provision};
use loadline_state::{
    Event, MESSAGE_BUDGET, OpId, Purpose, Stage,
    demand::{DemandEvent, Progress, Status},
};
use loadline_types::{
    Cluster, Key, Kind, Object, Period, Phase, Placement, Pod, PodRole, Shape, Snapshot, Wait, WaitReason, counted,
    demand::CapacityRequest, encoded_len, tenant::Payers,
};

use crate::{Pass, buy, pace};

pub(crate) use self::held::Held;

/// Imagined pods in one plan: for one namespace, and in all.
const MOST_PODS: (u32, u32) = (20_000, 50_000);
/// A plan for more than these is left to the review, so that real pods never wait for it.
const FEW_PODS: u64 = 2_000;
/// The least time between two plans that new demands call for.
const PAUSE: Period = Period::secs(1);

/// Spares new demands the wait for a review.
pub(crate) fn answer_new(pass: &mut Pass<'_>) {
    let book = pass.state.demands();
    if !book.unplanned().is_empty() && pass.can_plan() && pass.is_due(book.planned() + PAUSE) {
        plan_if_small(pass);
    }
}

pub(crate) fn plan_if_small(pass: &mut Pass<'_>) {
    let (near, far) = timing::wants(pass);
    if CapacityRequest::missing(&near, &pass.state.cluster).into_iter().map(u64::from).sum::<u64>() <= FEW_PODS {
        plan(pass, &near, &far);
    }
}

/// Gives the room that is to be kept, or `None` if more is being bought.
pub(crate) fn review(pass: &mut Pass<'_>) -> Option<Held> {
    let (near, far) = timing::wants(pass);
    plan(pass, &near, &far)
}

fn plan(pass: &mut Pass<'_>, near: &[CapacityRequest<'_>], far: &[CapacityRequest<'_>]) -> Option<Held> {
    let mut sheet = Sheet::new(near, &pass.state.cluster);
    let mut rehearsed: BTreeSet<OpId> = (pass.state.purchases().values())
        .filter(|one| one.stage == Stage::WouldDo && one.buy.purpose == Purpose::Room && one.buy.pods.is_empty())
        .map(|one| one.buy.id)
        .collect();
    let needed = sheet.pods.iter().any(|pods| *pods > 0);
    let held = if needed { find_room(pass, &mut sheet, &mut rehearsed) } else { Some(Held::default()) };
    if !needed {
        record_payers(pass, BTreeMap::new());
    }
    if !rehearsed.is_empty() {
        pass.decision.push(Event::Demand(DemandEvent::Released { purchases: rehearsed.into_iter().collect() }));
    }
    let scheduled = far.iter().map(|want| (want, Status::Scheduled.into()));
    record_progress(pass, near.iter().zip(sheet.progress).chain(scheduled));
    held
}

/// How many pods each want is planned for, and how it stands so far.
struct Sheet<'a> {
    wants: &'a [CapacityRequest<'a>],
    pods: Vec<u32>,
    progress: Vec<Progress>,
}

impl<'a> Sheet<'a> {
    /// The smallest are taken in first, so that no giant crowds out the rest.
    fn new(wants: &'a [CapacityRequest<'a>], cluster: &Cluster) -> Self {
        let pods = CapacityRequest::missing(wants, cluster);
        let start = |pods: &u32| if *pods == 0 { Status::UsedUp } else { Status::Ready }.into();
        let mut sheet = Self { wants, progress: pods.iter().map(start).collect(), pods };
        let mut order: Vec<usize> = (0..wants.len()).collect();
        order.sort_by_key(|index| sheet.pods[*index]);
        let (mut by_namespace, mut all) = (BTreeMap::<&str, u32>::new(), 0);
        for index in order {
            let own = by_namespace.entry(wants[index].key.namespace()).or_default();
            let taken = sheet.pods[index].min(MOST_PODS.0 - *own).min(MOST_PODS.1 - all);
            (*own, all) = (*own + taken, all + taken);
            if std::mem::replace(&mut sheet.pods[index], taken) > taken {
                let (own, all) = MOST_PODS;
                let detail = format!("room is planned for {own} pods of a namespace at most, and {all} in all");
                sheet.stick(index, &Wait::new(WaitReason::Policy, detail));
            }
        }
        sheet
    }

    /// A want stands as its worst pod does.
    fn note(&mut self, want: usize, progress: Progress) {
        let gravity = |status| {
            let order = [Status::Ready, Status::Scheduled, Status::Preparing, Status::Blocked, Status::OverBudget];
            order.iter().position(|other| *other == status)
        };
        if gravity(progress.status) > gravity(self.progress[want].status) {
            self.progress[want] = progress;
        }
    }

    fn note_pods<'k>(&mut self, pods: impl IntoIterator<Item = &'k Key>, status: Status) {
        pods.into_iter().filter_map(Key::placeholder_for).for_each(|want| self.note(want, status.into()));
    }

    fn stick(&mut self, want: usize, wait: &Wait) {
        let status = if wait.reason == WaitReason::OverBudget { Status::OverBudget } else { Status::Blocked };
        self.note(want, Progress { status, reason: Some(wait.reason), detail: wait.detail.clone() });
    }

    fn stick_pods(&mut self, pods: impl IntoIterator<Item = (Key, Wait)>) {
        let mut left: BTreeMap<usize, (usize, Wait)> = BTreeMap::new();
        for (want, wait) in pods.into_iter().filter_map(|(pod, wait)| Some((pod.placeholder_for()?, wait))) {
            left.entry(want).or_insert((0, wait)).0 += 1;
        }
        for (want, (pods, wait)) in left {
            let detail = format!("no room for {}: {}", counted(pods, "pod"), wait.detail);
            self.stick(want, &Wait::new(wait.reason, detail));
        }
    }
}

/// Takes the purchases that hold room out of `rehearsed`.
fn find_room(pass: &mut Pass<'_>, sheet: &mut Sheet<'_>, rehearsed: &mut BTreeSet<OpId>) -> Option<Held> {
    let (state, now) = (pass.state, pass.now);
    buy::wake_when_backoffs_end(pass);
    let mut imagined = state.clone();
    let real = seat_real_pods(pass, &mut imagined.cluster);
    let mut request = Request { limits: buy::limits(state, now, true), ..Request::default() };
    for (index, want) in sheet.wants.iter().enumerate().filter(|(index, _)| sheet.pods[*index] > 0) {
        // Under a limit, what is wanted now is served before what is wanted soon.
        let shape = Shape { priority: -i32::from(want.from > now), ..want.shape(&state.inventory) };
        request.pods.extend(imagined.cluster.add_placeholder_pods(index, shape, sheet.pods[index]));
    }

    let (snapshot, purchases) = imagined.projected_snapshot(now);
    let used = hosts_in_use(&snapshot);
    let Provision { add, place: mut seats, unplaceable } =
        packing::plan(state, &snapshot, &request, sheet.wants, &used);
    sheet.stick_pods(unplaceable.into_iter().map(|(pod, wait)| (pod, buy::with_cause(state, wait))));

    let given_way = way::give_way(pass, &snapshot, sheet.wants, &used, &mut seats);
    let giving_way = given_way.first().map(|(_, wait)| wait.clone());
    sheet.stick_pods(given_way);
    for (pod, host) in &seats {
        purchases.get(host).map(|id| rehearsed.remove(id));
        if snapshot.hosts[*host].phase != Phase::Running {
            sheet.note_pods([pod], Status::Preparing);
        }
    }

    let in_vain = bought_in_vain(pass, &snapshot, &used, &seats);
    let mut bought = Vec::new();
    for node in add.iter().filter(|node| !node.pods.is_empty()) {
        let offer = &snapshot.offers[node.offer];
        let from =
            node.pods.iter().filter_map(|pod| Some(sheet.wants[pod.placeholder_for()?].from)).min().unwrap_or(now);
        if !timing::is_time_to_buy(pass, from, &offer.size) {
            sheet.note_pods(&node.pods, Status::Scheduled);
        } else if let Some(wait) = giving_way.clone().or_else(|| hindrance(pass, &snapshot, node, &in_vain)) {
            sheet.stick_pods(node.pods.iter().map(|pod| (pod.clone(), wait.clone())));
        } else {
            let buy = buy::proposal(pass, &snapshot, node, Purpose::Room);
            pass.decision.push(Event::Buy(buy));
            sheet.note_pods(&node.pods, Status::Preparing);
            bought.push(node);
        }
    }
    if !bought.is_empty() {
        pass.decision.push(packing::record(&snapshot, sheet.wants, &used, &seats, &bought));
        return None;
    }

    record_payers(pass, idle_payers(&snapshot, &used, &seats));
    let named = |(pod, host): (Key, usize)| (pod, snapshot.hosts[host].node.name.clone());
    let seats: BTreeMap<Key, String> = seats.into_iter().map(named).collect();
    for pod in request.pods.iter().filter(|pod| !seats.contains_key(pod)) {
        imagined.cluster.remove(Kind::Pod, pod.as_str());
    }
    real.into_iter().for_each(|pod| imagined.cluster.insert(Object::Pod(Arc::new(pod))));
    Some(Held::new(imagined, seats, sheet.wants))
}

/// A node that waits for a demand's pods is its tenant's, whatever it was bought for or has run before.
fn idle_payers(snapshot: &Snapshot<'_>, used: &BTreeSet<&str>, seats: &[(Key, usize)]) -> BTreeMap<String, Payers> {
    let mut by_node: BTreeMap<&str, Vec<&Key>> = BTreeMap::new();
    for (pod, host) in seats.iter().filter(|_| !snapshot.cluster.tenants.is_empty()) {
        by_node.entry(&snapshot.hosts[*host].node.name).or_default().push(pod);
    }
    by_node.retain(|node, _| !used.contains(node) && snapshot.cluster.nodes.contains_key(*node));
    let payers = by_node.into_iter().map(|(node, pods)| (node.to_owned(), snapshot.cluster.payers("", pods)));
    let mut bytes = 0;
    let fits = |entry: &(String, Payers)| {
        bytes += encoded_len(entry);
        bytes <= MESSAGE_BUDGET
    };
    payers.take_while(fits).collect()
}

fn record_payers(pass: &mut Pass<'_>, payers: BTreeMap<String, Payers>) {
    if *pass.state.tenancy().room_payers() != payers {
        pass.decision.push(Event::Demand(DemandEvent::Holding(payers)));
    }
}

/// Binds the real pods that have no node yet to the room that they will take. Gives them as they were.
fn seat_real_pods(pass: &Pass<'_>, cluster: &mut Cluster) -> Vec<Pod> {
    let state = pass.state;
    let pods: Vec<Key> = state.cluster.unbound_pods().map(|pod| pod.key.clone()).collect();
    if pods.is_empty() {
        return Vec::new();
    }
    let (snapshot, _) = state.projected_snapshot(pass.now);
    let request = Request {
        pods,
        limits: ProvisionLimits { nodes: Some(0), ..ProvisionLimits::default() },
        ..Request::default()
    };
    let seats = provision(&snapshot, &request).place;
    seats.iter().for_each(|(pod, host)| place(cluster, pod, Some(&snapshot.hosts[*host].node.name)));
    seats.iter().filter_map(|(pod, _)| state.cluster.pod(pod).cloned()).collect()
}

fn place(cluster: &mut Cluster, pod: &Key, node: Option<&str>) {
    let waiting = Placement::Waiting { since: Default::default() };
    let placement = node.map_or(waiting, |node| Placement::Bound { node: node.to_owned() });
    if let Some(pod) = cluster.pod(pod).map(|pod| Pod { placement, ..pod.clone() }) {
        cluster.insert(Object::Pod(Arc::new(pod)));
    }
}

/// The names of the nodes that run a real pod, other than a DaemonSet's.
fn hosts_in_use<'a>(snapshot: &Snapshot<'a>) -> BTreeSet<&'a str> {
    let cluster = snapshot.cluster;
    let ordinary = |pod: &&Pod| cluster.shape(pod.shape).is_some_and(|shape| shape.role == PodRole::Ordinary);
    cluster.pods().filter(ordinary).filter(|pod| pod.key.placeholder_for().is_none()).filter_map(Pod::node).collect()
}

/// New nodes that stand empty, by cloud pool. If the plan wants more of the same, they are not as they were modelled,
/// and without this it would buy until it met a limit.
fn bought_in_vain<'a>(
    pass: &mut Pass<'_>,
    snapshot: &'a Snapshot<'_>,
    used: &BTreeSet<&str>,
    seats: &[(Key, usize)],
) -> BTreeMap<&'a str, &'a str> {
    let seated: BTreeSet<usize> = seats.iter().map(|(_, host)| *host).collect();
    let young = pass.periods.set_aside.times(6);
    let empty = snapshot.hosts.iter().enumerate().filter(|(index, host)| {
        matches!(host.phase, Phase::Running | Phase::Starting)
            && !seated.contains(index)
            && !used.contains(host.node.name.as_str())
            && host.node.created.is_some_and(|created| !pass.is_due(created + young))
    });
    let named = empty.filter_map(|(_, host)| Some((host.member.as_ref()?.machine.as_ref()?, &host.node.name)));
    named.map(|(machine, node)| (machine.node_pool.as_str(), node.as_str())).collect()
}

fn hindrance(
    pass: &mut Pass<'_>,
    snapshot: &Snapshot<'_>,
    node: &NewNode,
    in_vain: &BTreeMap<&str, &str>,
) -> Option<Wait> {
    let offer = &snapshot.offers[node.offer];
    if let Some(node) = in_vain.get(offer.node_pool.as_str()) {
        let detail = format!("the new node {node} should fit them and does not, so no more like it are bought for now");
        return Some(Wait::new(WaitReason::NotLanding, detail));
    }
    pace::offer_not_due(pass, offer)
}

fn record_progress<'a>(pass: &mut Pass<'_>, wants: impl Iterator<Item = (&'a CapacityRequest<'a>, Progress)>) {
    let book = pass.state.demands();
    let mut headroom = BTreeMap::new();
    for (want, progress) in wants {
        match book.open().get(&want.key) {
            Some(open) if open.progress.as_ref().is_some_and(|known| known.is_like(&progress)) => {}
            Some(open) => {
                let (demand, sequence) = (want.key.clone(), open.sequence);
                pass.decision.push(Event::Demand(DemandEvent::Progress { demand, sequence, progress }));
            }
            None => drop(headroom.insert(want.key.clone(), progress)),
        }
    }
    let unchanged =
        |(key, progress): (&Key, &Progress)| book.headroom().get(key).is_some_and(|it| it.is_like(progress));
    if headroom.len() != book.headroom().len() || !headroom.iter().all(unchanged) {
        pass.decision.push(Event::Demand(DemandEvent::Headroom(headroom)));
    }
}

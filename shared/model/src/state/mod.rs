//! The one state of a cluster, and the fold that builds it from the journal.

mod buying;
mod census;
mod checkpoint;
mod cloud;
mod facts;
mod gained_labels;
mod health;
mod news;
mod notices;
mod other_autoscalers;
mod outlook;
mod removing;
mod spending;
mod trials;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::LazyLock,
};

pub use cloud::{Cloud, Quota};
pub use facts::Arrival;
pub use notices::{About, Notice};
use serde::{Deserialize, Serialize};
pub use spending::Headroom;
pub use trials::{Trial, Trials};

use crate::{
    Cluster, Event, Health, Identity, Keep, Key, Kind, Market, Move, OpId, OpenOrder, Periods, Purchase, Record, Role,
    SetAside, Settings, Timestamp, Wait, WorkloadKey, demand::Demands, replicas::Replicas, tenancy::Tenancy,
};

/// Its serialized form is a checkpoint's, less what [`Self::restate`] gives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The last message folded.
    pub seq: u64,
    /// The last message that was more than a sign of life.
    pub changed: u64,
    pub identity: Identity,
    pub writers: BTreeMap<Role, Writer>,
    /// The message in which quota-gate or scaler-executor last took over.
    last_start: u64,
    #[serde(skip)]
    pub cluster: Cluster,

    pub market: Market,
    pub cloud: Cloud,

    /// Waiting pods that have neither a purchase nor a reason yet.
    pub unanswered: BTreeMap<Key, Arrival>,
    pub waits: BTreeMap<Key, Explained>,
    /// The purchase that each waiting pod is to land on.
    pub reserved: BTreeMap<Key, OpId>,
    /// Waiting pods that did not land on a node bought for them.
    pub misses: BTreeMap<Key, SetAside>,
    pub trials: Trials,
    /// Owners that last asked for more pods, and when.
    pub growing: BTreeMap<WorkloadKey, Timestamp>,

    pub last_op: OpId,
    pub purchases: BTreeMap<OpId, Purchase>,
    /// By cloud pool.
    pub orders: BTreeMap<String, OpenOrder>,
    /// The gate has refused for lack of money, so plans keep within what is left.
    pub capped: bool,
    /// By pool.
    pub last_purchase: BTreeMap<String, Timestamp>,
    pub last_removal: BTreeMap<String, Timestamp>,

    pub moves: BTreeMap<OpId, Move>,
    /// By node.
    pub kept: BTreeMap<String, Keep>,
    pub unneeded: BTreeMap<String, Timestamp>,
    /// Nodes that a dry run would have removed, with the move that said so.
    pub would_remove: BTreeMap<String, OpId>,
    /// Machines whose removal was called off, by ID.
    pub spared: BTreeMap<String, SetAside>,
    /// Nodes whose marks are to be lifted, whether or not the facts show them.
    pub lifting: BTreeSet<String>,
    /// The pods that are out of their ReplicaSets, each with its node.
    pub released: BTreeMap<Key, String>,
    pub no_removal_until: Timestamp,
    /// Why machines that have no Node are not deleted now.
    pub sweep_stopped: Option<String>,

    /// By node.
    pub health: BTreeMap<String, Health>,
    /// The pools in which repair has stopped, and why.
    pub breakers: BTreeMap<String, String>,

    pub tenancy: Tenancy,
    pub demands: Demands,
    pub replicas: Replicas,

    /// Kubernetes Events still to be written, oldest first.
    pub notices: VecDeque<Notice>,
    last_notice: u64,
}

/// What is known of a service's active replica.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writer {
    pub settings: Settings,
    /// Its last message.
    pub seq: u64,
    pub now: Timestamp,
    /// The kinds that it has listed in full since it took over.
    pub listed: BTreeSet<Kind>,
    /// When the API server last confirmed its watches.
    pub alive: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explained {
    pub wait: Wait,
    /// Since when it has had this reason code.
    pub since: Timestamp,
}

/// Where in the journal an event stands.
#[derive(Clone, Copy)]
pub(crate) struct At {
    pub(crate) role: Role,
    pub(crate) seq: u64,
    pub(crate) now: Timestamp,
}

impl State {
    pub fn settings(&self, role: Role) -> &Settings {
        static DEFAULT: LazyLock<Settings> = LazyLock::new(Settings::default);
        self.writers.get(&role).map_or(&DEFAULT, |writer| &writer.settings)
    }

    fn periods(&self, role: Role) -> Periods {
        self.settings(role).periods
    }

    /// During a rollout the services may disagree, and then the cautious one wins.
    pub fn is_dry_run(&self) -> bool {
        self.settings(Role::Sizer).dry_run || self.settings(Role::ScalerExecutor).dry_run
    }

    /// Why a service with these settings may not write to this journal.
    pub fn refuses(&self, service: &Settings) -> Option<String> {
        // With copied values, the sizer of another cluster's dry run has this `clusterId`, and would stop all purchases.
        let is_live = [Role::PodObserver, Role::ScalerExecutor].iter().all(|role| !self.settings(*role).dry_run);
        let unproven = service.identity.kubernetes.is_none() && self.identity.cloud.is_some();
        self.identity.refuses(&service.identity).or_else(|| {
            (unproven && service.dry_run && is_live)
                .then(|| "the journal is a live install's, and this service is in a dry run".to_owned())
        })
    }

    /// Folds one message. An event about something that is no longer there changes nothing.
    pub fn apply(&mut self, record: &Record) {
        let at = At { role: record.role, seq: record.seq, now: record.now };
        let awaited = record.role == Role::PodObserver && !self.is_read_since_start();
        let writer = self.writers.entry(record.role).or_default();
        writer.seq = record.seq;
        writer.now = writer.now.max(record.now);
        self.seq = record.seq;
        self.tenancy_before_message(record);
        // A sign of life is a change when it is what makes stale facts fresh again.
        let revived = awaited || self.fresh_until(record.role).is_none_or(|until| until <= record.now);
        for event in &record.events {
            if revived || !matches!(event, Event::Alive | Event::Told { .. } | Event::Checkpoint { .. }) {
                self.changed = record.seq;
            }
            if may_write(record.role, event) {
                self.tenancy_before_event(event);
                self.apply_event(event, at);
            }
        }
        self.tenancy_after_message(record.role);
        self.cluster.forget_unused_shapes();
        self.forget_rehearsals_without_cause();
        if self.unanswered.is_empty() && self.waits.is_empty() && self.purchases.is_empty() && !self.lacks_min_nodes() {
            self.capped = false;
        }
    }

    fn apply_event(&mut self, event: &Event, at: At) {
        match event {
            Event::TookOver { settings, after_reset } => self.took_over(settings, *after_reset, at),

            Event::Shape(id, shape) => self.cluster.insert_shape(*id, shape.clone()),
            Event::Seen(object) => self.seen(object, at),
            Event::Gone(kind, name) => self.gone(*kind, name, at),
            Event::Listed(kind) => drop(self.writers.entry(at.role).or_default().listed.insert(*kind)),
            Event::Alive => self.writers.entry(at.role).or_default().alive = Some(at.now),
            Event::Outage => self.bar_removals(self.periods(at.role).after_outage, at),

            Event::Sick { node, why } => self.fell_sick(node, why, at),
            Event::Recovered { node } => self.recovered(node),
            Event::RepairWanted { node, step } => self.prescribe(node, Some(*step), None),
            Event::RepairWithheld { node, why } => self.prescribe(node, None, Some(why)),
            Event::Breaker { pool, why: Some(why) } => drop(self.breakers.insert(pool.clone(), why.clone())),
            Event::Breaker { pool, why: None } => drop(self.breakers.remove(pool)),
            Event::Rebooting(machine) => self.advance(machine, crate::Step::Rebooting, at),
            Event::Rebooted { machine, .. } => self.rebooted(machine, at),
            Event::RebootOver { machine, .. } => self.reboot_over(machine),

            Event::Buy(buy) => self.proposed(buy, at),
            Event::Reserved { purchase, pods } => self.reserve(*purchase, pods),
            Event::Waiting { pods, wait } => self.explain(pods, wait, at),
            Event::TrialOver { node, used } => self.end_trial(node, *used, at),
            Event::Approved { purchases } => self.approved(purchases, at),
            Event::Refused { purchases, headroom, why } => self.refused(purchases, headroom.is_some(), why, at),
            Event::Ordered(order) => self.ordered(order, at),
            Event::OrderPlaced { cloud_pool } => self.order_placed(cloud_pool, at),
            Event::OrderUnclear { cloud_pool, .. } => self.order_unclear(cloud_pool, at),
            Event::OrderDropped { cloud_pool } => self.order_dropped(cloud_pool, at),
            Event::OrderFailed { cloud_pool, failure } => self.order_failed(cloud_pool, failure, at),
            Event::Held { purchase } => self.held(*purchase, at),
            Event::HoldLapsed { purchase, node } => self.hold_lapsed(*purchase, node),
            Event::Arrived { purchase, node, steer } => self.arrived(*purchase, node, *steer, at),
            Event::Steered { purchase, .. } => self.steered(*purchase, at),
            Event::Delivered { purchase } => self.delivered(*purchase, at),
            Event::Failed { purchase, failure } => self.failed(*purchase, failure, at),
            Event::WouldDo { operations } => operations.iter().for_each(|id| self.rehearsed(*id, at)),

            Event::Sizes { conventions, sizes } => self.sizes(conventions, sizes),
            Event::CloudPoolSeen(pool) => self.cloud_pool_seen(pool, at),
            Event::CloudPoolGone(name) => self.cloud_pool_gone(name, at),
            Event::CloudAnswers { upgrading } => self.cloud_answers(*upgrading, at),
            Event::CloudTrouble { detail } => self.cloud.trouble = Some(detail.clone()),
            Event::Retiring { cloud_pool } => drop(self.cloud.retiring.insert(cloud_pool.clone())),
            Event::Retired { cloud_pool } => self.retired(cloud_pool, at),

            Event::Remove(removal) => self.chosen(removal, at),
            Event::Kept { node, keep } => self.keep(node, keep),
            Event::Unneeded { node } => self.found_unneeded(node, at),
            Event::Sweep { stopped } => self.sweep_stopped.clone_from(stopped),
            Event::CalledOff { id, why } => self.call_off(*id, why, at),
            Event::Vetted { id } => self.set_vetted(*id, true),
            Event::Released { machine, .. } => self.evicted(machine, &[], at),
            Event::Excluded(machine) => self.excluded(machine, at),
            Event::MoveStarted { id } => self.move_started(*id, at),
            Event::Tainted(machine) => self.advance(machine, crate::Step::Tainted, at),
            Event::Draining(machine) => self.advance(machine, crate::Step::Draining, at),
            Event::Evicted { machine, pods } => self.evicted(machine, pods, at),
            Event::Emptied(machine) => self.advance(machine, crate::Step::Emptied, at),
            Event::Drained(machine) => self.advance(machine, crate::Step::Drained, at),
            Event::Deleting(machine) => self.advance(machine, crate::Step::Deleting, at),
            Event::DeleteUnclear { machine, .. } => self.delete_unclear(machine, at),
            Event::Spared { machine, why } => self.spare(machine, why, at),
            Event::Deleted(machine) => self.advance(machine, crate::Step::Deleted, at),
            Event::Lingering(machine) => self.advance(machine, crate::Step::Lingering, at),
            Event::Lifted { node } => drop(self.lifting.remove(node)),

            Event::Told { notice } => self.notices.retain(|waiting| waiting.id > *notice),

            Event::Checkpoint { .. } => {}

            Event::Tenancy(event) => self.apply_tenancy(event, at),
            Event::Demand(event) => self.apply_demand(event, at),
            Event::Replicas(event) => self.apply_replicas(event, at),
        }
    }

    fn took_over(&mut self, settings: &Settings, after_reset: bool, at: At) {
        let was_dry = self.is_dry_run();
        self.identity.record(at.role, &settings.identity);
        // Nobody was watching, so an outage of the API server may have gone unseen.
        let last_word = self.writers.get(&at.role).and_then(|writer| writer.alive);
        if last_word.is_some_and(|alive| alive + settings.periods.stale <= at.now) {
            self.bar_removals(settings.periods.after_outage, at);
        }
        self.writers
            .insert(at.role, Writer { settings: settings.clone(), seq: at.seq, now: at.now, ..Writer::default() });
        if after_reset {
            self.distrust_the_past(at);
        }
        if matches!(at.role, Role::QuotaGate | Role::ScalerExecutor) {
            self.read_anew(at);
        }
        if at.role == Role::ScalerExecutor {
            self.doubt_calls_in_flight(at);
        }
        if at.role == Role::HpaFederator {
            self.replicas.taken_over();
        }
        if self.is_dry_run() {
            self.notices.clear();
        } else if was_dry {
            self.forget_rehearsals();
            self.reopen(|_| true);
        }
    }
}

/// A subject's permissions prove who wrote a message, so an event counts only on its own service's subject.
fn may_write(role: Role, event: &Event) -> bool {
    let observes =
        |kind: &Kind| role == if Kind::OF_NODES.contains(kind) { Role::NodeHealth } else { Role::PodObserver };
    match event {
        Event::TookOver { .. } | Event::Alive => true,
        Event::Outage => matches!(role, Role::PodObserver | Role::NodeHealth),
        Event::Shape(..) => role == Role::PodObserver,
        Event::Sick { .. }
        | Event::Recovered { .. }
        | Event::RepairWanted { .. }
        | Event::RepairWithheld { .. }
        | Event::Breaker { .. } => role == Role::NodeHealth,
        Event::Seen(object) => observes(&object.identity().0),
        Event::Gone(kind, _) | Event::Listed(kind) => observes(kind),
        Event::Buy(_)
        | Event::Reserved { .. }
        | Event::Waiting { .. }
        | Event::TrialOver { .. }
        | Event::Sweep { .. }
        | Event::Kept { .. }
        | Event::Unneeded { .. } => role == Role::Sizer,
        Event::Remove(_) | Event::CalledOff { .. } => matches!(role, Role::Sizer | Role::ScalerExecutor),
        Event::Approved { .. } | Event::Refused { .. } | Event::Checkpoint { .. } => role == Role::QuotaGate,
        _ => role == event.topic().map_or(Role::ScalerExecutor, |topic| topic.writer()),
    }
}

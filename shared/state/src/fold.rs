//! The fold: hands each event to the state machine that it belongs to.

use crate::{Event, LeaderRecord, Record, Role, Settings, State, TerminationStep, event::At};

/// Raise it whenever the same messages would fold to another state. It is added to each service's logic version, so a
/// replay does not compare decisions that were made on another fold.
pub const FOLD_VERSION: u32 = 0;

impl State {
    /// Folds one message. An event about something that is no longer there changes nothing.
    pub fn apply(&mut self, record: &Record) {
        let at = At { role: record.role, seq: record.seq, now: record.now };
        let awaited = record.role == Role::PodObserver && !self.is_read_since_start();
        let writer = self.leaders.entry(record.role).or_default();
        writer.seq = record.seq;
        writer.now = writer.now.max(record.now);
        self.seq = record.seq;
        self.tenancy_before_message(record);
        // A sign of life is a change when it is what makes stale facts fresh again.
        let revived = awaited || self.fresh_until(record.role).is_none_or(|until| until <= record.now);
        for event in &record.events {
            if revived || !matches!(event, Event::Alive | Event::EventsRecorded { .. } | Event::Checkpoint { .. }) {
                self.changed = record.seq;
            }
            if event.declaration().writers.contains(&record.role) {
                self.tenancy_before_event(event);
                self.apply_event(event, at);
            }
        }
        self.tenancy_after_message(record.role);
        self.cluster.forget_unused_shapes();
        self.forget_rehearsals_without_cause();
        self.end_cap_if_idle();
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn apply_event(&mut self, event: &Event, at: At) {
        match event {
            Event::BecameLeader { settings, after_reset } => self.took_over(settings, *after_reset, at),

            Event::Shape(id, shape) => self.cluster.insert_shape(*id, shape.clone()),
            Event::Seen(object) => self.seen(object, at),
            Event::Gone(kind, name) => self.gone(*kind, name, at),
            Event::Listed(kind) => drop(self.leaders.entry(at.role).or_default().listed.insert(*kind)),
            Event::Alive => self.leaders.entry(at.role).or_default().alive = Some(at.now),
            Event::Outage => self.block_scale_down(self.periods(at.role).after_outage, at),

            Event::Unhealthy { node, why } => self.fell_sick(node, why, at),
            Event::Recovered { node } => self.recovered(node),
            Event::RepairWanted { node, step } => self.prescribe(node, Some(*step), None),
            Event::RepairWithheld { node, why } => self.prescribe(node, None, Some(why)),
            Event::CircuitBreaker { pool, why } => self.repair.set_breaker(pool, why.as_ref()),
            Event::Rebooting(machine) => self.advance(machine, TerminationStep::Rebooting, at),
            Event::Rebooted { machine, .. } => self.rebooted(machine, at),
            Event::RebootOver { machine, .. } => self.reboot_over(machine),

            Event::Buy(buy) => self.proposed(buy, at),
            Event::Reserved { purchase, pods } => self.reserve(*purchase, pods),
            Event::Pending { pods, wait } => self.explain(pods, wait, at),
            Event::TrialOver { node, used } => self.end_trial(node, *used, at),
            Event::Approved { purchases } => self.approved(purchases, at),
            Event::Refused { purchases, money_left, why } => self.refused(purchases, money_left.is_some(), why, at),
            Event::Ordered(order) => self.ordered(order, at),
            Event::OrderPlaced { node_pool } => self.order_placed(node_pool, at),
            Event::OrderUnclear { node_pool, .. } => self.order_unclear(node_pool, at),
            Event::OrderDropped { node_pool } => self.order_dropped(node_pool, at),
            Event::OrderFailed { node_pool, failure } => self.order_failed(node_pool, failure, at),
            Event::Cordoned { purchase } => self.held(*purchase, at),
            Event::CordonLapsed { purchase, node } => self.hold_lapsed(*purchase, node),
            Event::Arrived { purchase, node, steer } => self.arrived(*purchase, node, *steer, at),
            Event::Steered { purchase, .. } => self.steered(*purchase, at),
            Event::Delivered { purchase } => self.delivered(*purchase, at),
            Event::Failed { purchase, failure } => self.failed(*purchase, failure, at),
            Event::DryRunEnded { operations } => operations.iter().for_each(|id| self.rehearsed(*id, at)),

            Event::Sizes { conventions, sizes } => self.sizes(conventions, sizes),
            Event::NodePoolSeen(pool) => self.node_pool_seen(pool, at),
            Event::NodePoolGone(name) => self.node_pool_gone(name, at),
            Event::CloudAnswers { upgrading } => self.cloud_answers(*upgrading, at),
            Event::CloudTrouble { detail } => self.cloud.note_trouble(detail),
            Event::Retiring { node_pool } => self.cloud.begin_retiring(node_pool),
            Event::Retired { node_pool } => self.retired(node_pool, at),

            Event::Remove(removal) => self.chosen(removal, at),
            Event::Kept { node, keep } => self.keep(node, keep),
            Event::Unneeded { node } => self.found_unneeded(node, at),
            Event::Sweep { stopped } => self.disruption.set_sweep_stopped(stopped.clone()),
            Event::Aborted { id, why } => self.abort(*id, why, at),
            Event::Vetted { id } => self.set_vetted(*id, true),
            Event::Released { machine, .. } => self.evicted(machine, &[], at),
            Event::Excluded(machine) => self.excluded(machine, at),
            Event::DisruptionStarted { id } => self.move_started(*id, at),
            Event::Tainted(machine) => self.advance(machine, TerminationStep::Tainted, at),
            Event::Draining(machine) => self.advance(machine, TerminationStep::Draining, at),
            Event::Evicted { machine, pods } => self.evicted(machine, pods, at),
            Event::Emptied(machine) => self.advance(machine, TerminationStep::Emptied, at),
            Event::Drained(machine) => self.advance(machine, TerminationStep::Drained, at),
            Event::Deleting(machine) => self.advance(machine, TerminationStep::Deleting, at),
            Event::DeleteUnclear { machine, .. } => self.delete_unclear(machine, at),
            Event::TerminationAborted { machine, why } => self.spare(machine, why, at),
            Event::Deleted(machine) => self.advance(machine, TerminationStep::Deleted, at),
            Event::Lingering(machine) => self.advance(machine, TerminationStep::Lingering, at),
            Event::Untainted { node } => self.disruption.untainted(node),

            Event::EventsRecorded { notice } => self.kube_events.drop_through(*notice),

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
        let last_word = self.leaders.get(&at.role).and_then(|writer| writer.alive);
        if last_word.is_some_and(|alive| alive + settings.periods.stale <= at.now) {
            self.block_scale_down(settings.periods.after_outage, at);
        }
        self.leaders.insert(
            at.role,
            LeaderRecord { settings: settings.clone(), seq: at.seq, now: at.now, ..LeaderRecord::default() },
        );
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
            self.kube_events.drop_through(u64::MAX);
        } else if was_dry {
            self.forget_rehearsals();
            self.reopen(|_| true);
        }
    }
}

//! The fold: hands each event to the state machine that it belongs to.

use crate::{Event, LeaderRecord, Record, Role, Settings, State, TerminationStep, event::EventPosition};

/// Raise it whenever the same messages would fold to another state. It is added to each service's logic version, so a
/// replay does not compare decisions that were made on another fold.
pub const FOLD_VERSION: u32 = 2;

impl State {
    /// Folds one message. An event about something that is no longer there changes nothing.
    pub fn apply(&mut self, record: &Record) {
        let at = EventPosition { role: record.role, seq: record.seq, now: record.now };
        let is_first_read = record.role == Role::PodObserver && !self.has_synced_since_election();
        let leader = self.leaders.entry(record.role).or_default();
        leader.seq = record.seq;
        leader.now = leader.now.max(record.now);
        self.seq = record.seq;
        self.tenancy_before_message(record);
        if record.role == Role::PodObserver && self.end_slot_if_over(record.now) {
            self.changed = record.seq;
        }
        // A heartbeat counts as a change only if it makes a stale watch cache fresh again.
        let refreshes_cache = is_first_read || self.fresh_until(record.role).is_none_or(|until| until <= record.now);
        for event in &record.events {
            if refreshes_cache
                || !matches!(event, Event::Alive | Event::EventsRecorded { .. } | Event::Checkpoint { .. })
            {
                self.changed = record.seq;
            }
            if event.declaration().writers.contains(&record.role) {
                self.tenancy_before_event(event);
                self.apply_event(event, at);
            }
        }
        self.tenancy_after_message(record.role);
        self.cluster.forget_unused_shapes();
        self.forget_unneeded_dry_run_purchases();
        self.clear_cost_cap_if_idle();
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn apply_event(&mut self, event: &Event, at: EventPosition) {
        match event {
            Event::BecameLeader { settings, after_reset } => self.on_became_leader(settings, *after_reset, at),

            Event::Shape(id, shape) => self.cluster.insert_shape(*id, shape.clone()),
            Event::Seen(object) => self.on_seen(object, at),
            Event::ObjectDeleted(kind, name) => self.on_gone(*kind, name, at),
            Event::Listed(kind) => drop(self.leaders.entry(at.role).or_default().listed.insert(*kind)),
            Event::Alive => self.leaders.entry(at.role).or_default().alive = Some(at.now),
            Event::Outage => self.block_scale_down(self.periods(at.role).after_outage, at),

            Event::Unhealthy { node, why } => self.on_unhealthy(node, why, at),
            Event::Recovered { node } => self.on_recovered(node),
            Event::RepairWanted { node, step } => self.on_repair_wanted(node, *step),
            Event::RepairWithheld { node, why } => self.on_repair_withheld(node, why),
            Event::CircuitBreaker { pool, why } => self.repair.set_circuit_breaker(pool, why.as_ref()),
            Event::Rebooting(machine) => self.advance_termination(machine, TerminationStep::Rebooting, at),
            Event::Rebooted { machine, .. } => self.on_rebooted(machine, at),
            Event::RebootOver { machine, .. } => self.on_reboot_over(machine),

            Event::Buy(buy) => self.on_buy(buy, at),
            Event::Reserved { purchase, pods } => self.on_reserved(*purchase, pods),
            Event::Pending { pods, wait } => self.on_pending(pods, wait, at),
            Event::TrialOver { node, used } => self.on_trial_over(node, *used, at),
            Event::Approved { purchases } => self.on_approved(purchases, at),
            Event::Refused { purchases, money_left, why } => self.on_refused(purchases, money_left.is_some(), why, at),
            Event::Ordered(order) => self.on_ordered(order, at),
            Event::OrderPlaced { node_pool } => self.on_order_placed(node_pool, at),
            Event::OrderUnclear { node_pool, .. } => self.on_order_unclear(node_pool, at),
            Event::OrderDropped { node_pool } => self.on_order_dropped(node_pool, at),
            Event::OrderFailed { node_pool, failure } => self.on_order_failed(node_pool, failure, at),
            Event::Cordoned { purchase } => self.on_cordoned(*purchase, at),
            Event::CordonLapsed { purchase, node } => self.on_cordon_lapsed(*purchase, node),
            Event::Arrived { purchase, node, steer } => self.on_arrived(*purchase, node, *steer, at),
            Event::Steered { purchase, .. } => self.on_steered(*purchase, at),
            Event::Delivered { purchase } => self.on_delivered(*purchase, at),
            Event::Failed { purchase, failure } => self.on_failed(*purchase, failure, at),
            Event::DryRunEnded { operations } => operations.iter().for_each(|id| self.on_dry_run_ended(*id, at)),

            Event::Sizes { capabilities, sizes } => self.on_sizes(capabilities, sizes),
            Event::NodePoolSeen(pool) => self.on_node_pool_seen(pool, at),
            Event::NodePoolGone(name) => self.on_node_pool_gone(name, at),
            Event::CloudListed { upgrading } => self.on_cloud_listed(*upgrading, at),
            Event::CloudCallFailed { detail } => self.cloud.on_cloud_call_failed(detail),
            Event::Retiring { node_pool } => self.cloud.on_retiring(node_pool),
            Event::Retired { node_pool } => self.on_retired(node_pool, at),

            Event::Remove(proposal) => self.on_remove(proposal, at),
            Event::Kept { node, keep } => self.on_kept(node, keep),
            Event::Unneeded { node } => self.on_unneeded(node, at),
            Event::EmptyNext { nodes } => self.disruption.on_empty_next(nodes),
            Event::DeletionCosts { pods } => self.on_deletion_costs(pods),
            Event::DeletionCostsWritten { pods, .. } => self.on_deletion_costs_written(pods),
            Event::MachineGcPaused { stopped } => self.disruption.on_sweep(stopped.clone()),
            Event::Aborted { id, why } => self.on_aborted(*id, why, at),
            Event::EvictionDryRunPassed { id } => self.set_eviction_dry_run_passed(*id, true),
            Event::DetachedFromReplicaSet { machine, pods } => self.on_detached(machine, pods, at),
            Event::LeftLoadBalancers(machine) => self.on_left_load_balancers(machine, at),
            Event::DisruptionStarted { id } => self.on_disruption_started(*id, at),
            Event::Tainted(machine) => self.advance_termination(machine, TerminationStep::Tainted, at),
            Event::Draining(machine) => self.advance_termination(machine, TerminationStep::Draining, at),
            Event::Evicted { machine, pods } => self.on_evicted(machine, pods, at),
            Event::Emptied(machine) => self.advance_termination(machine, TerminationStep::DetachingVolumes, at),
            Event::Drained(machine) => self.advance_termination(machine, TerminationStep::Drained, at),
            Event::Deleting(machine) => self.advance_termination(machine, TerminationStep::Deleting, at),
            Event::DeleteUnclear { machine, .. } => self.on_delete_unclear(machine, at),
            Event::TerminationAborted { machine, why } => self.on_termination_aborted(machine, why, at),
            Event::Deleted(machine) => self.advance_termination(machine, TerminationStep::Deleted, at),
            Event::NodeOrphaned(machine) => {
                self.advance_termination(machine, TerminationStep::DeletingOrphanedNode, at)
            }
            Event::Untainted { node } => self.disruption.on_untainted(node),

            Event::EventsRecorded { notice } => self.kube_events.drop_through(*notice),

            Event::Checkpoint { .. } => {}

            Event::Tenancy(event) => self.on_tenancy(event, at),
            Event::Demand(event) => self.on_demand(event, at),
            Event::Replicas(event) => self.on_replicas(event, at),
        }
    }

    fn on_became_leader(&mut self, settings: &Settings, after_reset: bool, at: EventPosition) {
        let was_dry_run = self.is_dry_run();
        self.identity.record(at.role, &settings.identity);
        // The service had no leader for a while, so an outage of the API server may have gone unseen.
        let last_heartbeat = self.leaders.get(&at.role).and_then(|leader| leader.alive);
        if last_heartbeat.is_some_and(|alive| alive + settings.periods.stale <= at.now) {
            self.block_scale_down(settings.periods.after_outage, at);
        }
        self.leaders.insert(
            at.role,
            LeaderRecord { settings: settings.clone(), seq: at.seq, now: at.now, ..LeaderRecord::default() },
        );
        if after_reset {
            self.invalidate_after_reset(at);
        }
        if matches!(at.role, Role::QuotaGate | Role::ScalerExecutor) {
            self.require_fresh_reads(at);
        }
        if at.role == Role::ScalerExecutor {
            self.assume_calls_in_flight(at);
        }
        if at.role == Role::HpaFederator {
            self.replicas.on_became_leader();
        }
        if self.is_dry_run() {
            self.kube_events.drop_through(u64::MAX);
            self.disruption.stop_guiding();
        } else if was_dry_run {
            self.forget_dry_run_operations();
            self.replan_pods_if(|_| true);
        }
    }
}

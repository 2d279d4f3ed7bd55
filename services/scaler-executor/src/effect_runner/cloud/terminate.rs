//! Deletes or reboots the machine of a drained node, unless [`crate::abort`] finds a last reason not to.

use std::sync::Arc;

use anyhow::Result;
use loadline_cloud::CloudError;
use loadline_journal::Outcome;
use loadline_kube::KubeWriter;
use loadline_state::{Candidate, Event, NodeTermination};
use loadline_types::{MachineRef, NodePool, Period};

use super::CloudCall;
use crate::{
    abort,
    decide::sending::{DeleteAction, delete_action},
};

impl CloudCall {
    pub(crate) async fn delete(
        mut self,
        termination: Option<NodeTermination>,
        cluster: Arc<dyn KubeWriter>,
    ) -> Outcome {
        let Some(termination) = termination else { return self.done() };
        let (candidate, machine) = (&termination.candidate, termination.candidate.machine.clone());
        let snapshot = match self.list_node_pools().await {
            Ok(snapshot) => snapshot,
            Err(error) => return self.cloud_failed(&error),
        };
        self = self.record_snapshot(&snapshot);
        let pool = match delete_action(&termination, &snapshot, self.clock.now()) {
            DeleteAction::Done => return self.with(Event::Deleted(machine)).done(),
            DeleteAction::Wait => return self.done(),
            DeleteAction::Send(pool) => pool,
        };
        if let Some(why) = abort::before_delete(&termination, &snapshot, pool, self.scale_down_blocker, self.dry_run) {
            return self.abort_delete(&termination, pool, why.to_owned()).await;
        }
        let provider_id = pool.machine(&machine.id).and_then(|machine| machine.provider_id.as_deref());
        match self.check_live_node(cluster.as_ref(), candidate, provider_id).await {
            Ok(None) if self.may_write() => {}
            Ok(None) => return self.done(),
            Ok(Some(why)) => return self.abort_delete(&termination, pool, why).await,
            Err(error) => return self.api_server_failed(&error),
        }
        let deleting = if candidate.was_not_ready {
            self.provider.delete_dead_machine(pool, &machine.id)
        } else {
            self.provider.delete_machine(pool, &machine.id)
        };
        let began = termination.in_flight_until.unwrap_or(termination.last_progress_at);
        match deleting.await {
            Ok(()) => self.with(Event::Deleted(machine)).done(),
            Err(CloudError::Unclear(detail)) => self.with(Event::DeleteUnclear { machine, detail }).done(),
            Err(error) => {
                match abort::delete_refused(&error, began + self.periods.max_cloud_call_delay <= self.clock.now()) {
                    Some(why) => self.abort_delete(&termination, pool, why).await,
                    None => self.cloud_failed(&error),
                }
            }
        }
    }

    /// The node goes back into service, so no earlier call may delete it later.
    async fn abort_delete(self, termination: &NodeTermination, pool: &NodePool, why: String) -> Outcome {
        let machine = &termination.candidate.machine;
        match self.cancel_writes(pool, Some(&machine.id), termination.last_progress_at).await {
            Ok(()) => self.aborted(machine.clone(), why),
            Err(error) => self.cloud_failed(&error),
        }
    }

    /// Reads the Node and its pods from the API server, and gives any reason to abort the delete.
    async fn check_live_node(
        &self,
        cluster: &dyn KubeWriter,
        candidate: &Candidate,
        provider_id: Option<&str>,
    ) -> Result<Option<String>> {
        let Some(name) = &candidate.node else {
            let nodes = cluster.nodes().await?;
            return Ok(abort::machine_joined(candidate, &nodes, provider_id, self.machine_label.as_deref()));
        };
        if let Some(node) = cluster.node(name).await?
            && let Some(why) = abort::node_changed(candidate, &node, provider_id, self.clock.now())
        {
            return Ok(Some(why));
        }
        let pods = cluster.pods_on(name).await?;
        Ok(abort::pod_blocks_delete(candidate, &pods, self.clock.now()))
    }

    /// Reboots at most once. The time is noted on the Node first, which tells a new leader that the call may have
    /// been made.
    pub(crate) async fn reboot(
        mut self,
        termination: Option<NodeTermination>,
        cluster: Arc<dyn KubeWriter>,
    ) -> Outcome {
        let Some(termination) = termination else { return self.done() };
        let candidate = &termination.candidate;
        let (machine, name) = (candidate.machine.clone(), candidate.name());
        let snapshot = match self.list_node_pools().await {
            Ok(snapshot) => snapshot,
            Err(error) => return self.cloud_failed(&error),
        };
        self = self.record_snapshot(&snapshot);
        let node = match cluster.node(name).await {
            Ok(node) => node,
            Err(error) => return self.api_server_failed(&error),
        };
        // The Node keeps the time in whole seconds.
        let noted = node
            .as_ref()
            .and_then(|node| node.rebooted)
            .is_some_and(|at| termination.last_progress_at < at + Period::secs(1));
        if noted && termination.in_flight_until.is_some() {
            let last_error = Some("another replica may have sent it".to_owned());
            return self.with(Event::Rebooted { machine, last_error }).done();
        }
        let now = self.clock.now();
        let target =
            abort::before_reboot(candidate, &snapshot, node.as_ref(), self.scale_down_blocker, self.dry_run, now);
        let (pool, target) = match target {
            Ok(target) => target,
            Err(why) => return self.aborted(machine, why),
        };
        match cluster.pods_on(name).await.map(|pods| abort::pod_blocks_reboot(candidate, pods, now)) {
            Ok(None) => {}
            Ok(Some(why)) => return self.aborted(machine, why),
            Err(error) => return self.api_server_failed(&error),
        }
        if let Err(error) = cluster.note_reboot(name, self.clock.now()).await {
            return self.api_server_failed(&error);
        }
        if !self.may_write() {
            return self.done();
        }
        match self.provider.reboot(pool, target).await {
            Err(error)
                if error.is_transient() && self.clock.now() < termination.last_progress_at + self.periods.reboot =>
            {
                self.cloud_failed(&error)
            }
            reply => {
                self.with(Event::Rebooted { machine, last_error: reply.err().map(|error| error.to_string()) }).done()
            }
        }
    }

    fn aborted(self, machine: MachineRef, why: impl Into<String>) -> Outcome {
        self.with(Event::TerminationAborted { machine, why: why.into() }).done()
    }
}

//! Takes the scratch pool through its life, and removes it whatever happens.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use k8s_openapi::api::{core::v1 as core, storage::v1::CSINode};
use kube::Api;
use loadline_kube::convert;
use loadline_types::{Machine, MachineState, Node, Period, ScaleUp};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    checks::{self, REPORT_IT},
    prepare::Verification,
    scratch::{NODES, ScratchPool},
};
use crate::{
    api::call,
    finding::{Finding, Report},
};

/// However short `--timeout` is, the clean-up gets this long.
const LEAST_CLEAN_UP: Period = Period::secs(30);

/// The user's requests to stop.
pub struct Stop {
    /// Ends the steps, and starts the clean-up.
    pub steps: CancellationToken,
    pub clean_up: CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    AsAssumed,
    Differs(usize),
    Interrupted,
}

struct Steps<'a> {
    plan: &'a Verification,
    pool: ScratchPool<'a>,
    report: Report,
    /// What is being waited for, in case the time runs out.
    awaited: String,
    /// The Nodes that have been seen.
    seen: BTreeSet<String>,
}

impl Verification {
    pub async fn run(self, stop: &Stop) -> Verdict {
        let deadline = Instant::now() + Duration::from(self.options.timeout);
        let pool = ScratchPool::new(self.cloud.as_ref(), &self.order, self.periods, deadline);
        let report = Report { show: self.report.show, wrong: 0 };
        let mut steps = Steps { plan: &self, pool, report, awaited: String::new(), seen: BTreeSet::new() };
        let ended = tokio::select! {
            biased;
            () = stop.steps.cancelled() => None,
            () = sleep_until(deadline) => Some(None),
            result = steps.exercise() => Some(Some(result)),
        };
        let failure = match ended {
            None | Some(Some(Ok(()))) => None,
            Some(None) => Some(format!("--timeout passed while waiting until {}", steps.awaited)),
            Some(Some(Err(ref error))) => Some(format!("while waiting until {}: {error:#}", steps.awaited)),
        };
        steps.report.add(failure.map(|why| Finding::wrong("stopped", why, REPORT_IT)));
        steps.clean_up(stop).await;
        let advice = "loadline makes up for it. Report this output as a bug all the same.";
        steps.report.add(self.cloud.workarounds().into_iter().map(|what| Finding::wrong("cloud", what, advice)));
        match steps.report.wrong {
            0 if ended.is_none() => Verdict::Interrupted,
            0 => Verdict::AsAssumed,
            wrong => Verdict::Differs(wrong),
        }
    }
}

impl Steps<'_> {
    async fn exercise(&mut self) -> Result<()> {
        let Verification { order, capabilities, size, .. } = self.plan;
        let scale_up_timeout = ("each pool's scaleUp.timeout", ScaleUp::default().timeout);

        let began = self.wait_until("the pool is made");
        let made = self.pool.create().await?;
        self.report.add([checks::node_pool(order, &made, 1)]);
        let (first, node) = self.new_node(None).await?;
        self.report.add([checks::timing("the first node", began.elapsed().into(), scale_up_timeout)]);
        self.report
            .add([checks::labels(order, size, capabilities, &first.id, &node), checks::allocatable(size, &node)]);

        let began = self.wait_until("the pool is grown");
        self.pool.grow().await?;
        let (second, other) = self.new_node(Some(&first)).await?;
        self.report.add([checks::timing("the second node", began.elapsed().into(), scale_up_timeout)]);
        let grown = self.pool.read().await?;
        self.report.add([checks::node_pool(order, &grown, NODES)]);
        self.report.add([checks::labels(order, size, capabilities, &second.id, &other)]);
        // By now the first node's storage driver has had time to register.
        let drivers = Api::<CSINode>::all(self.plan.client.clone());
        self.report.add(match call("read the node's CSINode", drivers.get_opt(&node.name)).await {
            Ok(drivers) => {
                let limits = drivers.map(|drivers| convert::node_drivers(&drivers).limits).unwrap_or_default();
                checks::volumes(capabilities, &limits)
            }
            Err(error) => Some(Finding::unchecked("volumes", &error)),
        });

        self.delete(&first, &node, &second).await?;
        if self.plan.options.reboot {
            self.reboot(&second, &other).await?;
        }
        Ok(())
    }

    fn wait_until(&mut self, what: impl Into<String>) -> Instant {
        self.awaited = what.into();
        Instant::now()
    }

    /// The machine's Node, found by its provider ID as loadline finds it.
    async fn node_of(&mut self, machine: &Machine) -> Option<Node> {
        let nodes = loop {
            match call("list the nodes", Api::<core::Node>::all(self.plan.client.clone()).list(&Default::default()))
                .await
            {
                Ok(nodes) => break nodes,
                Err(error) => self.wait_until(format!("the API server answers ({error:#})")),
            };
            self.pool.pause().await;
        };
        nodes
            .iter()
            .map(convert::node)
            .find(|node| node.provider_id.is_some() && node.provider_id == machine.provider_id)
    }

    /// Waits until a machine other than `known` has a Node that could take pods.
    async fn new_node(&mut self, known: Option<&Machine>) -> Result<(Machine, Node)> {
        let Verification { order, size, .. } = self.plan;
        loop {
            let pool = self.pool.read().await?;
            let new = pool.machines.into_iter().find(|machine| known.is_none_or(|known| known.id != machine.id));
            let Some(machine) = new else {
                self.wait_until("the cloud lists the new machine");
                self.pool.pause().await;
                continue;
            };
            if let MachineState::Failed(why) = &machine.state {
                bail!("the machine has failed: {why}");
            }
            let awaited = match self.node_of(&machine).await {
                None if machine.state == MachineState::Provisioning => "the cloud has built the machine".to_owned(),
                None => "the machine has a Node with its provider ID".to_owned(),
                Some(node) => {
                    if self.seen.insert(node.name.clone()) {
                        self.report.add([checks::first_sight(order, &node)]);
                    }
                    match (node.still_lacks(&[], &size.allocatable), checks::further_taints(order, size, &node).pop()) {
                        (None, None) => return Ok((machine, node)),
                        (Some(lack), _) => format!("the node has started; it {lack}"),
                        (None, Some(taint)) => format!("the node has lost the taint {taint}"),
                    }
                }
            };
            self.wait_until(awaited);
            self.pool.pause().await;
        }
    }

    async fn delete(&mut self, doomed: &Machine, node: &Node, spared: &Machine) -> Result<()> {
        let began = self.wait_until("the first machine is deleted");
        self.pool.delete_machine(&doomed.id).await?;
        let falls_at_once = self.pool.read().await?.target < NODES;
        while self.pool.read().await?.machine(&doomed.id).is_some() {
            self.pool.pause().await;
        }
        // The limit is the one after which scaler-executor takes a delete for lost.
        let limit = ("periods.drain", self.plan.periods.drain.times(3));
        self.report.add([checks::timing("the delete", began.elapsed().into(), limit)]);

        self.wait_until(format!("the cloud has removed the Node {}", node.name));
        while self.node_of(doomed).await.is_some() {
            self.pool.pause().await;
        }
        // A replacement would show by the next reading.
        self.pool.pause().await;
        let pool = self.pool.read().await?;
        let stays = pool.machine(&spared.id).is_some_and(|machine| machine.state == MachineState::Running);
        ensure!(stays, "the cloud took the other machine too");
        ensure!(pool.machines.len() == 1, "the cloud has replaced the deleted machine");
        let when = if falls_at_once { "at once" } else { "once it had gone" };
        let found = format!("only the machine that was named has gone, with its Node, and the count fell {when}");
        let counted = checks::node_pool(&self.plan.order, &pool, 1);
        self.report.add((pool.target == 1).then(|| Finding::ok("delete", found)).into_iter().chain([counted]));
        Ok(())
    }

    async fn reboot(&mut self, machine: &Machine, before: &Node) -> Result<()> {
        let began = self.wait_until("the node is back from its reboot");
        self.pool.reboot_its_machine().await?;
        let expected = &self.plan.size.allocatable;
        let is_back = |node: Node| node.boot_id != before.boot_id && node.still_lacks(&[], expected).is_none();
        while !self.node_of(machine).await.is_some_and(is_back) {
            ensure!(self.pool.read().await?.machine(&machine.id).is_some(), "the cloud has deleted the machine");
            self.pool.pause().await;
        }
        let limit = ("periods.reboot", self.plan.periods.reboot);
        self.report.add([checks::timing("the reboot", began.elapsed().into(), limit)]);
        Ok(())
    }

    async fn clean_up(&mut self, stop: &Stop) {
        let allowed = self.plan.options.timeout.max(LEAST_CLEAN_UP);
        let deadline = Instant::now() + Duration::from(allowed);
        self.pool.deadline = deadline;
        let removed = tokio::select! {
            removed = self.pool.remove() => removed,
            () = sleep_until(deadline) => Err(anyhow!("it has not gone within {allowed}")),
            () = stop.clean_up.cancelled() => Err(anyhow!("the clean-up was interrupted")),
        };
        let name = self.pool.name();
        self.report.add([match removed {
            Ok(true) => Finding::ok("clean-up", format!("the pool {name} is gone")),
            Ok(false) => Finding::ok("clean-up", format!("the cloud has no pool {name}")),
            Err(error) => {
                let refusal = self.pool.refusal.as_ref().map(|why| format!("; {why}")).unwrap_or_default();
                let found = format!("the pool {name} may be left: {error:#}{refusal}");
                Finding::wrong("clean-up", found, "Look for it at the cloud, and delete it: its nodes are billed.")
            }
        }]);
    }
}

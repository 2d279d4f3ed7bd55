//! Whatever dies or is lost during a purchase, exactly the planned nodes are bought.

use std::time::Duration;

use loadline_sandbox::{Effect, PoolSpec, When};
use loadline_state::{
    Event,
    Role::{self, NodeHealth, PodObserver, QuotaGate, ScalerExecutor, Sizer},
    Stage, State,
};
use loadline_tests::{
    Setup, World,
    cloud::Call,
    objects::{filling, pool},
};
use serde_json::json;

/// No node can be uncordoned without this annotation, which stops steering between the bindings and the release.
const MAY_RELEASE: &str = "example.com/may-release";

#[tokio::test]
async fn the_executor_is_killed_at_every_step_of_a_purchase() {
    killed_at_every_step(&[(ScalerExecutor, When::Before, When::After), (ScalerExecutor, When::After, When::Before)])
        .await;
}

#[tokio::test]
async fn the_sizer_and_the_gate_are_killed_at_every_step_of_a_purchase() {
    killed_at_every_step(&[(Sizer, When::Before, When::After), (QuotaGate, When::After, When::Before)]).await;
}

#[tokio::test]
async fn the_observers_are_killed_at_every_step_of_a_purchase() {
    killed_at_every_step(&[(PodObserver, When::Before, When::After), (NodeHealth, When::After, When::Before)]).await;
}

/// Each round names the service to kill, and where the calls that create and grow a node pool are held.
async fn killed_at_every_step(rounds: &[(Role, When, When)]) {
    let setup =
        Setup { boot: Duration::from_secs(5), periods: &[("lease", "1s"), ("doubt", "10s")], ..Setup::default() };
    let world = World::start(setup).await;
    forbid_releases(&world).await;
    for (number, &(victim, create, grow)) in rounds.iter().enumerate() {
        Round { world: &world, victim }.purchase(number, create, grow).await;
        assert_eq!(world.cloud.ever_made().len(), 4 * (number + 1), "{}", world.diagnostics());
        let arrivals = world.journal.events_since(0).into_iter().filter(|event| matches!(event, Event::Arrived { .. }));
        assert_eq!(arrivals.count(), 4 * (number + 1), "{}", world.diagnostics());
    }
    assert!(world.cloud.deleted_machines().is_empty());
    world.finish().await;
}

struct Round<'a> {
    world: &'a World,
    victim: Role,
}

impl Round<'_> {
    /// Two nodes in a new node pool, and two in one that exists. Each step is held until the victim has died in it.
    async fn purchase(&self, number: usize, create: When, grow: When) {
        let world = self.world;
        let (new, old) = (format!("new-{number}"), format!("old-{number}"));
        world.cloud.create_pool(PoolSpec::new(&old, world.cloud.small, 0)).unwrap();
        world.kube.create(pool(&new, json!({ "sizes": [world.cloud.small], "labels": { "for": new } }))).await;
        world.kube.create(pool(&old, json!({ "adopt": [old] }))).await;
        world.pool_condition(&old, "Ready").await;
        let began = world.journal.last_seq();

        world.services.pause(Sizer);
        world.kube.create(filling(&new, 2).selecting("for", &new)).await;
        world.kube.create(filling(&old, 2).selecting(world.cloud.pool_label, &old)).await;
        self.reach("the pods wait", |state| state.unplanned_pods().len() == 4).await;
        self.crash_before(Sizer, || world.services.pause(QuotaGate)).await;

        self.reach("the nodes are proposed", |state| at_stage(state, &Stage::Proposed) == 4).await;
        let mut held = vec![
            world.cloud.inject_once(Call::CreatePool, Effect::Hold(create)),
            world.cloud.inject_once(Call::GrowPool, Effect::Hold(grow)),
        ];
        if self.victim == QuotaGate {
            // A new gate approves nothing until the executor has read the cloud, so the executor cannot be held.
            self.crash().await;
        } else {
            self.crash_before(QuotaGate, || world.services.pause(ScalerExecutor)).await;
            self.reach("the nodes are approved", |state| at_stage(state, &Stage::Approved) == 4).await;
            self.crash_before(ScalerExecutor, || ()).await;
        }

        while !held.is_empty() {
            let hit = world.eventually("a call is held", async || held.iter().position(|fault| fault.hits() > 0)).await;
            self.crash().await;
            // Even if its caller has died, the call now goes on.
            held.remove(hit).clear();
        }

        world.eventually("the machines boot", async || world.cloud.workers().len() >= 4 * (number + 1)).await;
        self.crash().await;

        world.recorded(began, "a node is being steered", |event| matches!(event, Event::Arrived { .. })).await;
        self.crash().await;
        world.runs(&new, 2).await;
        world.runs(&old, 2).await;
        let nodes = &world.kube.nodes_of(&new).await | &world.kube.nodes_of(&old).await;
        for node in &nodes {
            world.kube.annotate(node, MAY_RELEASE, Some("yes")).await;
        }
        world.settles().await;
        for node in &nodes {
            world.eventually("the node is released", async || !world.kube.is_cordoned(node).await).await;
        }
    }

    async fn reach(&self, what: &str, reached: impl Fn(&State) -> bool) {
        self.world.eventually(what, async || reached(&self.world.journal.state())).await;
    }

    async fn crash(&self) {
        let (world, before) = (self.world, self.world.journal.last_seq());
        world.services.kill(self.victim);
        world.services.start(self.victim);
        world.eventually("the victim is back", async || world.journal.became_leader_since(self.victim, before)).await;
    }

    /// Crashes the victim while `paused` has yet to take its step, then lets it take that step and no more.
    async fn crash_before(&self, paused: Role, hold_the_next_step: impl FnOnce()) {
        if self.victim == paused {
            hold_the_next_step();
            self.crash().await;
        } else {
            self.crash().await;
            // The gate approves nothing until a new executor has read the cloud.
            self.reach("the cloud is read", |state| self.victim != ScalerExecutor || !state.cloud().unread()).await;
            hold_the_next_step();
            self.world.services.resume(paused);
        }
    }
}

fn at_stage(state: &State, stage: &Stage) -> usize {
    state.purchases().values().filter(|purchase| purchase.stage == *stage).count()
}

async fn forbid_releases(world: &World) {
    let rule = json!({ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"] });
    let expression = format!(
        "!has(oldObject.spec.unschedulable) || has(object.spec.unschedulable) \
         || object.metadata.?annotations['{MAY_RELEASE}'].hasValue()"
    );
    let policy =
        json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [{ "expression": expression }] });
    let binding = json!({ "policyName": "releases", "validationActions": ["Deny"] });
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        world.kube.create(json!({ "kind": kind, "metadata": { "name": "releases" }, "spec": spec })).await;
    }
}

#[tokio::test]
async fn a_reply_that_is_lost_on_creating_or_growing_a_pool_buys_nothing_twice() {
    let world = World::start(Setup { periods: &[("doubt", "3s")], ..Setup::default() }).await;
    // So that a second create would show as a second pool.
    world.cloud.set(|cloud| cloud.refuse_duplicate_names = false);
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small] }))).await;
    world.kube.create(filling("web", 0)).await;
    for (call, effect, replicas) in [
        (Call::CreatePool, Effect::LoseReply, 2),
        (Call::GrowPool, Effect::LoseReply, 4),
        (Call::GrowPool, Effect::error(500, When::After), 5),
    ] {
        let (struck, before) = (world.cloud.next_call(call), world.journal.last_seq());
        world.cloud.inject_once(call, effect);
        world.kube.scale("web", replicas).await;
        world.runs("web", replicas).await;
        world.recorded(before, "the order is in doubt", |event| matches!(event, Event::OrderUnclear { .. })).await;
        world.settles().await;
        assert!(struck.await.applied);
        assert_eq!(world.cloud.ever_made().len(), replicas, "{}", world.diagnostics());
    }
    assert_eq!(world.cloud.calls(Call::CreatePool).len(), 1);
    world.finish().await;
}

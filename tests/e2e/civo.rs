//! What is Civo's alone. The tests of buying and removing that run on both clouds are beside their kind.

use std::time::Duration;

use loadline_sandbox::{Provider, Removal, SECRET_MARK};
use loadline_state::Role;
use loadline_tests::{
    Setup, World,
    objects::{filling, pool, workload},
};
use serde_json::json;

const HOUR: Duration = Duration::from_secs(16);

#[tokio::test]
async fn a_busy_cluster_is_waited_for_a_paid_hour_is_used_up_and_no_secret_is_logged() {
    let setup = Setup { periods: &[("billingHour", "16s")], log: Some("debug"), ..Setup::on(Provider::Civo) };
    let world = World::without_services(setup).await;
    world.services.configure(|config| world.cloud.config(&mut config["clusters"][0])["tokenFile"] = json!(null));
    world.services.set_env(Role::ScalerExecutor, "CIVO_API_KEY", world.cloud.token());
    world.start_services().await;

    two_pools_grow_in_turn(&world).await;
    nodes_go_late_in_their_hour(&world).await;
    a_pool_that_civos_own_autoscaler_manages_is_left_alone(&world).await;
    assert!(world.cloud.exchanges().iter().any(|call| call.reply.to_string().contains(SECRET_MARK)));
    world.finish().await;
}

async fn two_pools_grow_in_turn(world: &World) {
    world.cloud.set(|cloud| (cloud.refuse_while_scaling, cloud.boot) = (true, Duration::from_secs(3)));
    for name in ["front", "back"] {
        world.kube.create(filling(name, 1).in_pool(name)).await;
    }
    for name in ["front", "back"] {
        world.kube.create(pool(name, json!({ "sizes": [world.cloud.small], "scaleDown": { "after": "1s" } }))).await;
    }
    world.runs("front", 1).await;
    world.runs("back", 1).await;
    world.settles().await;
    assert!(world.cloud.writes().iter().any(|call| call.status == 409), "{}", world.diagnostics());
    assert_eq!(world.cloud.ever_made(), [world.cloud.small; 2], "{}", world.diagnostics());
}

async fn nodes_go_late_in_their_hour(world: &World) {
    world.kube.scale("front", 0).await;
    world.kube.scale("back", 0).await;
    world.eventually("only the system pool is left", async || world.cloud.pools().len() == 1).await;
    for machine in world.cloud.deleted_machines() {
        let age = machine.deleted_at.unwrap().duration_since(machine.created_at).unsigned_abs();
        assert!(age >= HOUR * 3 / 4, "{} went after {age:?}\n{}", machine.name, world.diagnostics());
        assert_eq!(machine.removal, Some(Removal::ById));
    }
}

async fn a_pool_that_civos_own_autoscaler_manages_is_left_alone(world: &World) {
    world.kube.scale("front", 1).await;
    world.runs("front", 1).await;
    let mut autoscaler =
        workload("cluster-autoscaler", 1, "100m", "64Mi").tolerating("CriticalAddonsOnly").owned_by("Deployment");
    autoscaler["metadata"]["namespace"] = "kube-system".into();
    world.kube.create(autoscaler).await;
    world.pool_condition("front", "OtherAutoscaler").await;

    let writes = world.cloud.writes().len();
    world.kube.scale("front", 2).await;
    world.kube.scale("back", 1).await;
    world.kube_event("front", "OtherAutoscaler").await;
    world.kube_event("back", "OtherAutoscaler").await;
    assert_eq!(world.cloud.writes().len(), writes, "{}", world.diagnostics());
}

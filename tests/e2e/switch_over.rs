//! The steps of `docs/guide/switching.md`, in order, with a kubeconfig alone.

mod install;

use std::time::Duration;

use loadline_sandbox::{AutoScale, PoolSpec};
use loadline_state::{Event, Role};
use loadline_tests::{
    Setup, World,
    objects::{budget, filling, workload},
    services::{Ended, loadline, run_to_end},
};
use loadline_types::keys;
use serde_json::{Value, json};

use self::install::{Install, PASSWORD, apply};

const BOUNDS: AutoScale = AutoScale { min: 1, max: 4 };

#[tokio::test]
async fn an_operator_switches_over_from_the_clouds_autoscaler_brakes_and_goes_back() {
    // A node that is tainted stays so, for as long as the test needs.
    let periods = &[("taintSettle", "10m"), ("drain", "10m"), ("lease", "30s")];
    let world = World::without_services(Setup { periods, ..Setup::default() }).await;
    world.existing_pool(PoolSpec { auto_scale: Some(BOUNDS), ..PoolSpec::new("web", world.cloud.small, 1) }).await;
    // The emulated cloud's autoscaler never acts, so the second pod stays pending.
    world.kube.create(filling("web", 2)).await;

    let install = dry_run(&world).await;
    let pools = init(&world).await;
    go_live(&world, &install).await;
    cut_over(&world, &pools).await;
    pause_in_a_drain(&world, &pools).await;
    go_back(&world, &pools).await;

    let replay = succeeds(&world, &["replay"]).await;
    assert!(replay.contains("no difference"), "{replay}");
    assert!(install.sent_to_nats().contains(&format!(r#""user":"reader","pass":"{PASSWORD}""#)));
    world.finish().await;
}

async fn dry_run(world: &World) -> Install {
    finds(world, &["loadline is not installed"]).await;
    let guessed = succeeds(world, &["init"]).await;
    assert!(guessed.contains("nodes' labels") && guessed.contains("adopt: [\"web\"]\n  minNodes: 1"), "{guessed}");

    let install = Install::new(world).await;
    install.set_token(world, "mistyped").await;
    install.set_dry_run(world, true).await;
    world.services.stop(Role::Sizer).await;
    let faults = [
        "WRONG token",
        "scaler-executor may not get namespaces, get nodes",
        "create pods/eviction",
        "sizer is not running",
    ];
    finds(world, &faults).await;

    install.set_token(world, &world.cloud.token()).await;
    install.grant_rbac(world).await;
    let before = world.journal.last_seq();
    world.services.start(Role::Sizer);
    world.eventually("the sizer is back", async || world.journal.became_leader_since(Role::Sizer, before)).await;
    let report = succeeds(world, &["doctor"]).await;
    for found in ["dry run", "through pod nats-0", "renewed its lease", "own autoscaler manages web", "no CapacityPool"]
    {
        assert!(report.contains(found), "{found}\n{report}");
    }
    install
}

async fn init(world: &World) -> String {
    let pools = succeeds(world, &["init"]).await;
    sync(world, &pools).await;
    let spec = &world.kube.get("CapacityPool", "web").await["spec"];
    let mirrored = json!([spec["adopt"], spec["minNodes"], spec["maxNodes"], spec["scaleDown"]["policy"]]);
    assert_eq!(mirrored, json!([["web"], BOUNDS.min, BOUNDS.max, "WhenEmpty"]));
    world.recorded(0, "a purchase is rehearsed", |event| matches!(event, Event::DryRunEnded { .. })).await;
    pools
}

async fn go_live(world: &World, install: &Install) {
    install.set_dry_run(world, false).await;
    world.kube_event("web", "OtherAutoscaler").await;
    finds(world, &["so CapacityPool web cannot", "--auto-scale=false"]).await;
    assert!(world.cloud.writes().is_empty());
}

async fn cut_over(world: &World, pools: &str) {
    doctl(world, pools, "--auto-scale=false", None);
    world.runs("web", 2).await;
    assert_eq!(world.cloud.pool("web").unwrap().spec.count, 2);
    succeeds(world, &["doctor"]).await;
    let with_file = world.services.command(&["doctor"]).await;
    assert!(with_file.code == Some(0) && with_file.output.contains("this kubeconfig has"), "{}", with_file.output);
}

/// Of the two pods to evict, the first one's successor never runs, so the PDB blocks the drain at the second.
async fn pause_in_a_drain(world: &World, pools: &str) {
    world.kube.scale("web", 1).await;
    world.eventually("one pod is left", async || world.kube.pods("web").await.len() == 1).await;
    let stays = world.kube.nodes_of("web").await.pop_first().unwrap();
    world.kube.annotate(&stays, keys::DO_NOT_DISRUPT, Some("true")).await;
    let node = world.cloud.workers().into_iter().find(|machine| machine.name != stays).unwrap().name;
    world.kube.create(workload("db", 2, "100m", "64Mi").with("nodeName", json!(node)).owned_by("ReplicaSet")).await;
    world.runs("db", 2).await;
    let gated = json!({ "nodeName": null, "schedulingGates": [{ "name": "example.com/never" }] });
    world.kube.patch("ReplicaSet", "db", json!({ "spec": { "template": { "spec": gated } } })).await;
    world.kube.create(budget("db", 1)).await;

    let (before, pools) = (world.journal.last_seq(), pools.replace("WhenEmpty", "Consolidate, after: 0s"));
    sync(world, &pools).await;
    world.recorded(before, "a pod is evicted", |event| matches!(event, Event::Evicted { .. })).await;
    assert!(is_terminating(world, &node).await);
    let said = succeeds(world, &["pause", "--removals", "--for", "2h"]).await;
    assert!(said.contains("paused until 20") && said.contains("still scales up"), "{said}");
    assert!(world.kube_event(&node, "RemovalCalledOff").await.contains("paused"));
    world.eventually("the taint is lifted", async || !is_terminating(world, &node).await).await;
    assert_eq!(world.kube.running("db").await, 1);

    assert!(succeeds(world, &["pause"]).await.contains("until `loadline resume`"));
    sync(world, &pools).await;
    apply(world, json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "kube-system" } })).await;
    assert!(succeeds(world, &["doctor"]).await.contains("it provisions, drains and deletes nothing"));
    world.kube.create(filling("late", 2)).await;
    world.kube_event("late", "Paused").await;
    assert_eq!(world.cloud.ever_made().len(), 2);

    assert!(succeeds(world, &["resume"]).await.contains("not paused"));
    world.runs("late", 2).await;
}

async fn go_back(world: &World, pools: &str) {
    let node = world.cloud.workers().pop().unwrap().name;
    world.kube.delete("Deployment", "late").await;
    world.eventually("the empty node is tainted", async || is_terminating(world, &node).await).await;
    let gates = ["loadline.dev/budget", "example.com/theirs", "loadline.dev/other"].map(|name| json!({ "name": name }));
    world.kube.create(workload("gated", 1, "10m", "1Mi").with("schedulingGates", json!(gates)).pod()).await;
    let theirs = world.cloud.workers().remove(0).name;
    world.kube.patch("Node", &theirs, json!({ "spec": { "unschedulable": true } })).await;

    world.sandbox.nats().kill(0);
    finds(world, &["WRONG NATS"]).await;
    let said = succeeds(world, &["handback"]).await;
    assert!(said.contains(&format!("node {node}: taints and cordons removed")), "{said}");
    assert!(said.contains("pod default/gated"), "{said}");
    assert_eq!(world.kube.get("Pod", "gated").await["spec"]["schedulingGates"], json!([gates[1]]));
    assert!(world.kube.is_cordoned(&theirs).await, "someone else's cordon was lifted");
    assert!(world.kube.get("Node", &node).await["metadata"]["labels"][keys::EXCLUDE_FROM_BALANCERS].is_null());
    assert_eq!(world.kube.taints(&node).await, [""; 0]);
    doctl(world, pools, "--auto-scale=true --min-nodes=1 --max-nodes=4", Some(BOUNDS));

    let before = world.journal.last_seq();
    world.sandbox.nats().restart(0).await.unwrap();
    world.recorded(before, "the removal is called off", |event| matches!(event, Event::Aborted { .. })).await;
    let untainted = async || world.kube.taints(&node).await.is_empty();
    world.throughout(Duration::from_secs(2), "the marks stay off", untainted).await;
    assert!(world.cloud.deleted_machines().is_empty());
}

async fn is_terminating(world: &World, node: &str) -> bool {
    world.kube.taints(node).await.iter().any(|taint| taint == keys::REMOVING)
}

async fn sync(world: &World, yaml: &str) {
    for object in serde_saphyr::from_multiple::<Value>(yaml).unwrap() {
        apply(world, object).await;
    }
}

/// Does what a command in `init`'s comments would.
fn doctl(world: &World, printed: &str, flags: &str, effect: Option<AutoScale>) {
    let (cluster, pool) = (world.cloud.cluster_id(), world.cloud.pool("web").unwrap().id);
    let command = format!("doctl kubernetes cluster node-pool update {flags} -- {cluster} {pool}\n");
    assert!(printed.contains(&command), "{command}{printed}");
    world.cloud.set_auto_scale("web", effect).unwrap();
}

async fn operate(world: &World, args: &[&str]) -> Ended {
    let kubeconfig = world.sandbox.cluster().kubeconfig();
    let ended = run_to_end(loadline(args).env_remove("LOADLINE_CONFIG").env("KUBECONFIG", kubeconfig)).await;
    for secret in [PASSWORD, "mistyped", &world.cloud.token()] {
        assert!(!ended.output.contains(secret), "{}", ended.output);
    }
    ended
}

async fn succeeds(world: &World, args: &[&str]) -> String {
    let Ended { code, output } = operate(world, args).await;
    assert_eq!(code, Some(0), "{args:?}: {output}");
    output
}

async fn finds(world: &World, faults: &[&str]) {
    let Ended { code, output } = operate(world, &["doctor"]).await;
    assert!(code == Some(1) && faults.iter().all(|fault| output.contains(fault)), "{faults:?}, {code:?}: {output}");
}

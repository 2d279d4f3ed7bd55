//! `loadline verify`, against each way in which the emulated clouds can differ.

use std::time::Duration;

use loadline_sandbox::{Allocatable, Effect, Process, Provider, SECRET_MARK, Settings, Signal, SoldOut, Taint, When};
use loadline_tests::{
    Setup, World,
    cloud::Call,
    on_each_cloud,
    services::{end_of, loadline},
};

const AS_ASSUMED: &str = "The cloud is as loadline assumes.";
/// For a run that is to time out. The others get the default.
const SOON: [&str; 2] = ["--timeout", "3s"];
const LONG: Duration = Duration::from_secs(3_600);

async fn start(provider: Provider) -> World {
    let periods = &[("cloudBusy", "100ms"), ("doubt", "2s")];
    let world =
        World::without_services(Setup { boot: Duration::from_millis(300), periods, ..Setup::on(provider) }).await;
    world.cloud.set(|cloud| (cloud.deletion, cloud.quota_freed_after) = (Duration::from_millis(100), Duration::ZERO));
    world
}

fn smallest(provider: Provider) -> String {
    if provider == Provider::Civo { "g4s.kube.xsmall" } else { "s-1vcpu-2gb" }.to_owned()
}

/// Runs it with these settings, and checks what holds for every run.
async fn verify(world: &World, change: impl FnOnce(&mut Settings), args: &[&str], code: i32, says: &str) {
    let mut usual = None;
    world.cloud.set(|cloud| (usual = Some(cloud.clone()), change(cloud)));
    let ended = world.services.command(&[&["verify", "--yes"], args].concat()).await;
    world.cloud.set(|cloud| *cloud = usual.unwrap());
    assert!(ended.code == Some(code) && ended.output.contains(says), "{says}: {:?} {}", ended.code, ended.output);
    assert!(!ended.output.contains(&world.cloud.token()) && !ended.output.contains(SECRET_MARK));
    nothing_is_left(world).await;
}

async fn nothing_is_left(world: &World) {
    let pools = world.cloud.pools();
    assert!(pools.iter().all(|pool| pool.spec.name == "system" || pool.deleting), "{pools:?}");
    world.eventually("only the system pool is left", async || world.cloud.pools().len() == 1).await;
    assert!(
        world.cloud.all_machines().iter().all(|it| (it.pool == "system") == (it.removal.is_none() && it.reboots == 0))
    );
}

async fn it_needs_yes_and_passes_on_a_cloud_that_differs_only_harmlessly(provider: Provider) {
    let world = start(provider).await;
    let asked = world.services.command(&["verify"]).await;
    let says = [&smallest(provider), "costs at most $0.0", "add --yes"].map(|part| asked.output.contains(part));
    assert_eq!((asked.code, says, world.cloud.writes().len()), (Some(2), [true; 3], 0), "{}", asked.output);

    verify(&world, |_| {}, &[], 0, "the count fell at once").await;
    assert_eq!(world.cloud.writes().len(), 4);
    let awkward = |cloud: &mut Settings| {
        (cloud.count_falls_late, cloud.refuse_while_scaling, cloud.refuse_empty_new_pools) = (true, true, true);
        (cloud.unknown_fields, cloud.templates, cloud.refuse_duplicate_names, cloud.page_size) =
            (true, false, false, 4);
        (cloud.stagger, cloud.reboot, cloud.deletion) =
            (Duration::from_secs(1), Duration::from_secs(1), Duration::from_secs(1));
        (cloud.startup_taint, cloud.startup_taint_for) =
            (Some(Taint::no_schedule("cni", "")), Duration::from_millis(500));
        (cloud.gpus_never_show, cloud.gpus_by_claims, cloud.pod_start) = (true, true, LONG);
        cloud.sold_out.insert(smallest(provider), SoldOut::Unavailable);
    };
    verify(&world, awkward, &["--reboot"], 0, "the reboot took").await;

    for call in [Call::CreatePool, Call::GrowPool, Call::DeleteNode] {
        world.cloud.inject_once(call, Effect::LoseReply);
    }
    world.cloud.inject_once(Call::ListNodePools, Effect::error(500, When::Before));
    verify(&world, |_| {}, &[], 0, AS_ASSUMED).await;
    assert_eq!(world.cloud.deleted_machines().len(), 6);
}

on_each_cloud!(it_needs_yes_and_passes_on_a_cloud_that_differs_only_harmlessly);

async fn each_difference_exits_1_and_leaves_nothing(provider: Provider) {
    let world = start(provider).await;
    let sold_out = |how| move |cloud: &mut Settings| _ = cloud.sold_out.insert(smallest(provider), how);
    verify(&world, |cloud| cloud.token = "other".into(), &[], 1, "does not accept the token").await;
    verify(&world, |cloud| cloud.quota = 2, &[], 1, "room for 1 more").await;
    assert_eq!(world.cloud.writes().len(), 0);
    verify(&world, |cloud| cloud.cpu_quota = 1, &[], 1, "limit").await;
    world.cloud.inject_once(Call::DeletePool, Effect::error(422, When::Before));
    verify(&world, |cloud| cloud.most_nodes = 2, &[], 1, "while waiting until the pool is grown").await;
    verify(&world, sold_out(SoldOut::Refused), &[], 1, "while waiting until the pool is made").await;
    verify(&world, sold_out(SoldOut::Failed), &[], 1, "the machine has failed").await;
    verify(&world, sold_out(SoldOut::Stuck), &SOON, 1, "--timeout passed").await;
    verify(&world, |cloud| cloud.boot = LONG, &SOON, 1, "--timeout passed").await;
    verify(&world, |cloud| _ = cloud.never_join.insert("*".into()), &SOON, 1, "--timeout passed").await;
    let lasting = |cloud: &mut Settings| {
        (cloud.startup_taint, cloud.startup_taint_for) = (Some(Taint::no_schedule("cni", "")), LONG)
    };
    verify(&world, lasting, &SOON, 1, "--timeout passed").await;
    let less = Allocatable { cpu_millis: Some(500), memory_mib: None };
    verify(&world, |cloud| _ = cloud.allocatable.insert(smallest(provider), less), &[], 1, "has 0.5 CPUs").await;
}

on_each_cloud!(each_difference_exits_1_and_leaves_nothing);

#[tokio::test]
async fn what_only_digitalocean_can_get_wrong_is_told_too() {
    let world = start(Provider::DigitalOcean).await;
    let lacks = |scope: &'static str| move |cloud: &mut Settings| _ = cloud.missing_scopes.insert(scope.into());
    verify(&world, lacks("image:read"), &[], 1, "image:read").await;
    verify(&world, lacks("kubernetes:update"), &[], 1, "needs kubernetes:update").await;
    verify(&world, lacks("tag:create"), &[], 1, "made without tags").await;
    verify(&world, lacks("droplet:update"), &["--reboot"], 1, "needs droplet:update").await;
    verify(&world, |cloud| cloud.wipe_omitted = true, &[], 1, "cleared a pool's labels").await;
    verify(&world, |cloud| cloud.calls_per_hour = 1, &SOON, 1, "rate limit").await;
}

#[tokio::test]
async fn a_signal_cleans_up_even_a_pool_that_is_made_late_and_a_second_ctrl_c_names_what_is_left() {
    let world = start(Provider::DigitalOcean).await;
    let log = world.sandbox.dir().join("verify.log");
    let spawn =
        || Process::spawn(loadline(&["verify", "--yes", "--config"]).arg(world.sandbox.config()), &log).unwrap();
    let cleans_up = async |times| {
        let says = async || std::fs::read_to_string(&log).unwrap().matches("Cleaning up").count() == times;
        world.eventually("it cleans up", says).await;
    };

    world.services.configure(|config| config["periods"]["doubt"] = "60s".into());
    let held = world.cloud.inject_once(Call::CreatePool, Effect::Hold(When::Before));
    let mut verify = spawn();
    held.hit().await;
    verify.signal(Signal::SIGHUP).unwrap();
    cleans_up(1).await;
    verify.signal(Signal::SIGHUP).unwrap();
    held.clear();
    let ended = end_of(verify).await;
    assert!(ended.code == Some(2) && ended.output.contains("is gone"), "{}", ended.output);
    nothing_is_left(&world).await;

    world.cloud.set(|cloud| cloud.deletions_hang = true);
    let deleted = world.cloud.next_call(Call::DeleteNode);
    let mut verify = spawn();
    deleted.await;
    verify.signal(Signal::SIGINT).unwrap();
    cleans_up(2).await;
    world.eventually("the pool is deleted", async || world.cloud.pools().iter().any(|pool| pool.deleting)).await;
    verify.signal(Signal::SIGINT).unwrap();
    let ended = end_of(verify).await;
    assert!(ended.code == Some(1) && ended.output.contains("may be left"), "{}", ended.output);
    let next = world.services.command(&["verify"]).await.output;
    assert!(next.contains("is from another run of verify"), "{next}");
}

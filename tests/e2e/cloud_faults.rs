//! A cloud that says no.

use std::time::Duration;

use loadline_sandbox::{Effect, Provider, Removal, SoldOut, Window};
use loadline_state::Event;
use loadline_tests::{
    Setup, World,
    cloud::Call,
    kube::text,
    objects::{filling, pool},
    on_each_cloud,
};
use serde_json::json;

on_each_cloud!(a_size_that_is_sold_out_gives_way_to_the_next_cheapest);
async fn a_size_that_is_sold_out_gives_way_to_the_next_cheapest(provider: Provider) {
    let world = World::start(Setup::on(provider)).await;
    let (cheap, dearer) = (world.cloud.small, world.cloud.small_dearer);
    world.cloud.set(|cloud| cloud.sold_out.insert(cheap.into(), SoldOut::Refused));
    world.kube.create(pool("general", json!({ "sizes": [cheap, dearer] }))).await;
    world.kube.create(filling("web", 1)).await;
    world.runs("web", 1).await;
    let message = world.kube_event("web", "PurchaseFailed").await;
    assert!(message.contains(cheap) && message.contains(world.cloud.sold_out_says), "{message}");

    world.kube.create(filling("picky", 1).selecting(loadline_types::keys::SIZE, cheap)).await;
    let message = world.kube_event("picky", "SizeUnavailable").await;
    assert!(message.contains("backed off"), "{message}");
    assert_eq!(world.cloud.ever_made(), [dearer]);
    assert_eq!(world.cloud.writes().len(), 2, "the size that is backed off is not asked for again");
    world.finish().await;
}

#[tokio::test]
async fn a_machine_that_never_joins_is_deleted_by_id_and_the_next_size_is_tried() {
    let world = World::start(Setup::default()).await;
    let (cheap, dearer) = (world.cloud.small, world.cloud.small_dearer);
    world.cloud.set(|cloud| cloud.never_join.insert(cheap.into()));
    world.kube.create(pool("general", json!({ "sizes": [cheap, dearer], "scaleUp": { "timeout": "10s" } }))).await;
    world.kube.create(filling("web", 1)).await;
    world.runs("web", 1).await;
    let message = world.kube_event("web", "PurchaseFailed").await;
    assert!(message.contains(cheap) && message.contains("has not joined the cluster"), "{message}");
    world.settles().await;

    assert_eq!(world.cloud.ever_made(), [cheap, dearer]);
    let deleted: Vec<_> =
        world.cloud.deleted_machines().into_iter().map(|machine| (machine.size, machine.removal)).collect();
    assert_eq!(deleted, [(cheap.to_owned(), Some(Removal::ById))]);
    world.finish().await;
}

on_each_cloud!(a_rate_limit_a_bad_token_and_a_full_quota_are_each_named_and_outlasted);
async fn a_rate_limit_a_bad_token_and_a_full_quota_are_each_named_and_outlasted(provider: Provider) {
    let world = World::start(Setup { periods: &[("setAside", "3s")], ..Setup::on(provider) }).await;
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small] }))).await;
    rate_limit(&world).await;
    bad_token(&world).await;
    full_quota(&world).await;
    world.finish().await;
}

async fn rate_limit(world: &World) {
    let wait = Duration::from_secs(3);
    world.cloud.inject_once(Call::CreatePool, Effect::RateLimit { window: Window::Minute, wait });
    world.kube.create(filling("web", 1)).await;
    world.runs("web", 1).await;

    let calls = world.cloud.exchanges();
    let limited = calls.iter().position(|call| call.status == 429).unwrap();
    let silence = calls[limited + 1].received - calls[limited].received;
    assert!(silence >= wait, "the cloud was called again after {silence:?}");
    let trouble = |event: &Event| matches!(event, Event::CloudCallFailed { detail } if detail.contains("rate limit"));
    world.recorded(0, "the rate limit is recorded", trouble).await;
    assert_eq!(world.cloud.ever_made().len(), 1);
}

async fn bad_token(world: &World) {
    let (old, new) = (world.cloud.token(), "a-token-made-later");
    world.cloud.set(|cloud| cloud.token = new.into());
    let condition = world.pool_condition("general", "CloudUnavailable").await;
    world.kube.create(filling("cart", 1)).await;
    let file = world.sandbox.token_file();
    for message in [text(&condition["message"]), world.kube_event("cart", "CloudUnavailable").await] {
        assert!(message.contains("does not accept the token") && message.contains(file.to_str().unwrap()), "{message}");
    }

    // With no restart.
    std::fs::write(file, new).unwrap();
    world.runs("cart", 1).await;
    world.pool_condition("general", "Ready").await;
    assert_eq!(world.cloud.ever_made().len(), 2);
    world.assert_never_written(&old).await;
}

async fn full_quota(world: &World) {
    let machines = u32::try_from(world.cloud.machines().len()).unwrap();
    world.cloud.set(|cloud| cloud.quota = machines + 2);
    world.kube.create(filling("batch", 3)).await;
    world.runs("batch", 2).await;
    let message = world.kube_event("batch", "CloudQuota").await;
    assert!(message.contains("limit"), "{message}");

    world.cloud.set(|cloud| cloud.quota = 500);
    world.runs("batch", 3).await;
    world.settles().await;
    assert_eq!(world.cloud.ever_made().len(), 5);
}

//! Runs the provider contract against DigitalOcean's emulator, and tests what is specific to DigitalOcean.

use std::time::Duration;

use axum::{
    http::{StatusCode, Uri},
    response::IntoResponse,
};
use loadline_cloud::{CloudError, DigitalOcean, DigitalOceanConfig, Token};
use loadline_sandbox::{AutoScale, Effect, Fault, PoolSpec, Provider, SoldOut, When};
use loadline_state::ResizeOrder;
use serde_json::json;

use crate::fixture::{Cloud, Fixture};

static CLOUD: Cloud = Cloud {
    provider: Provider::DigitalOcean,
    size: "s-2vcpu-4gb",
    not_built_in: &["gpu-h100x1-80gb-spot"],
    failure: "capacity",
    connect: |url, cluster, token| {
        let config = DigitalOceanConfig { cluster_id: cluster.to_owned(), token, api_url: Some(url.to_owned()) };
        Box::new(DigitalOcean::new(config).unwrap())
    },
};

keeps_the_contract!(CLOUD, with_its_own_api);

#[tokio::test]
async fn listing_node_pools_is_one_call_and_shows_an_upgrade() {
    let fixture = Fixture::start(&CLOUD).await;
    assert!(!fixture.provider.list_node_pools().await.unwrap().upgrading);
    fixture.emulator.set(|cloud| cloud.boot = Duration::from_secs(3_600));
    fixture.emulator.upgrade(Duration::ZERO).unwrap();
    assert!(fixture.provider.list_node_pools().await.unwrap().upgrading);
    assert_eq!(fixture.calls(), 2);
}

#[tokio::test]
async fn a_list_of_sizes_that_lacks_a_page_is_an_error() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| cloud.page_size = 4);
    fixture.emulator.inject(Fault::new("GET", "sizes", Effect::error(500, When::Before)).skip(2).times(1));
    assert!(matches!(fixture.provider.capabilities_and_sizes().await, Err(CloudError::Unclear(_))));
    assert!(fixture.provider.capabilities_and_sizes().await.is_ok());
}

#[tokio::test]
async fn labels_survive_a_cloud_that_clears_what_an_update_leaves_out() {
    let fixture = Fixture::start(&CLOUD).await;
    let pool = fixture.create(1).await;
    let before = fixture.emulator.pool("web").unwrap().spec;
    fixture.web_pool().await.unwrap();
    fixture.emulator.set(|cloud| cloud.wipe_omitted = true);
    assert_eq!(fixture.provider.set_target(&pool, 2).await.unwrap().labels, pool.labels);
    assert_eq!(fixture.emulator.pool("web").unwrap().spec, PoolSpec { count: 2, ..before });
    assert!(fixture.provider.workarounds().concat().contains("cleared a pool's labels"));
}

#[tokio::test]
async fn a_new_pool_is_tagged_and_scaling_sends_only_name_and_count() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.provider.set_target(&fixture.create(1).await, 2).await.unwrap();
    assert_eq!(fixture.emulator.pool("web").unwrap().spec.tags, ["loadline"]);
    let later: Vec<_> = fixture.emulator.writes().into_iter().skip(1).map(|write| write.request).collect();
    assert_eq!(later, [json!({ "name": "web", "count": 2 })]);
}

#[tokio::test]
async fn a_pool_of_the_clouds_own_autoscaler_is_never_written_to() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.create(1).await;
    fixture.emulator.set_auto_scale("web", Some(AutoScale { min: 1, max: 3 })).unwrap();
    let pool = fixture.web_pool().await.unwrap();
    let answers = [
        fixture.provider.set_target(&pool, 2).await.map(drop),
        fixture.provider.delete_machine(&pool, &pool.machines[0].id).await,
        fixture.provider.delete_pool(&pool).await,
    ];
    assert!(answers.iter().all(|answer| matches!(answer, Err(CloudError::Refused(why)) if why.contains("autoscaler"))));
    assert_eq!(fixture.emulator.writes().len(), 1);
}

#[tokio::test]
async fn a_second_pool_of_one_name_is_told_apart_and_is_not_renamed() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| cloud.refuse_duplicate_names = false);
    let second = fixture.create(1).await.id.max(fixture.create(1).await.id);
    let pools = fixture.provider.list_node_pools().await.unwrap().pools;
    let duplicate = pools.iter().find(|pool| pool.id == second).unwrap();
    assert_eq!(duplicate.name, format!("web~{second}"));
    assert_eq!(fixture.provider.set_target(duplicate, 2).await.unwrap().name, duplicate.name);
    assert_eq!(fixture.emulator.pools().iter().filter(|pool| pool.spec.name == "web").count(), 2);
}

#[tokio::test]
async fn sizes_that_cannot_be_had_are_withdrawn_and_keep_their_price() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| cloud.sold_out.insert("c-2".to_owned(), SoldOut::Unavailable));
    let (capabilities, sizes) = fixture.provider.capabilities_and_sizes().await.unwrap();
    let withdrawn =
        sizes.iter().filter(|size| size.withdrawn).map(|size| format!("{} {}", size.name, size.price.unwrap()));
    assert_eq!(withdrawn.collect::<Vec<_>>(), ["c-2 0.0625", "s-1vcpu-1gb 0.00893"]);
    assert_eq!(capabilities.labels["region"], "fra1");
}

#[tokio::test]
async fn sizes_are_read_again_after_an_hour_and_the_last_list_outlives_an_error() {
    let fixture = Fixture::start(&CLOUD).await;
    let sizes_after = async |seconds| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(seconds)).await;
        tokio::time::resume();
        fixture.provider.capabilities_and_sizes().await.unwrap()
    };
    let first = sizes_after(0).await;
    fixture.emulator.set(|cloud| cloud.sold_out.insert("c-2".to_owned(), SoldOut::Unavailable));
    assert_eq!(sizes_after(3_000).await, first);

    let outage = fixture.emulator.inject(Fault::new("GET", "sizes", Effect::error(500, When::Before)).times(1));
    assert_eq!((sizes_after(601).await, outage.hits()), (first.clone(), 1));
    assert_eq!(sizes_after(0).await, first);
    assert_ne!(sizes_after(61).await, first);
}

#[tokio::test]
async fn a_missing_scope_is_named() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| _ = cloud.missing_scopes.insert("kubernetes:update".into()));
    let answer = fixture.provider.create_pool(&fixture.order(1)).await;
    assert!(matches!(answer, Err(CloudError::Denied(why)) if why.contains("kubernetes:update")));
}

#[tokio::test]
async fn polling_never_meets_a_429_and_leaves_calls_for_writes() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| cloud.calls_per_hour = 50);
    let pool = fixture.create(1).await;
    while fixture.provider.list_node_pools().await.is_ok() {}
    for target in 2..5 {
        fixture.provider.set_target(&pool, target).await.unwrap();
        assert_eq!(fixture.web_pool().await.unwrap().target, target);
    }
    assert!(fixture.emulator.exchanges().iter().all(|exchange| exchange.status != 429));
}

#[tokio::test]
async fn a_link_to_another_host_is_not_followed() {
    let fixture = Fixture::start(&CLOUD).await;
    let link = format!("{}/v2/sizes?page=2", fixture.emulator.url());
    let answer = move |uri: Uri| {
        let first = uri.query().is_some_and(|query| query.starts_with("page=1&"));
        let body = json!({
            "kubernetes_cluster": { "region": "fra1", "node_pools": [] },
            "options": { "sizes": [{ "slug": "a" }] },
            "sizes": [{ "slug": if first { "a" } else { "b" }, "regions": ["fra1"] }],
            "links": { "pages": { "next": first.then_some(&link) } },
        });
        body.to_string().into_response()
    };
    let (_, sizes) = fixture.with_stub_server(answer).await.capabilities_and_sizes().await.unwrap();
    assert_eq!((sizes.len(), fixture.calls()), (2, 0));
}

#[tokio::test]
async fn a_reply_without_pools_is_not_an_empty_cluster_and_is_not_quoted() {
    let fixture = Fixture::start(&CLOUD).await;
    let cluster = |pools| json!({ "kubernetes_cluster": { "region": "fra1", "node_pools": pools } }).to_string();
    for body in ["<p>private</p>".to_owned(), "{}".to_owned(), cluster(json!("private")), cluster(json!([]))] {
        let answer = fixture.with_stub_server(move |_| body.clone().into_response()).await.list_node_pools().await;
        assert!(matches!(&answer, Err(CloudError::Unclear(why)) if !why.contains("private")), "{answer:?}");
    }
}

#[tokio::test]
async fn a_reply_that_shows_another_count_is_unclear() {
    let fixture = Fixture::start(&CLOUD).await;
    let stale = json!({ "node_pool": { "id": "a", "name": "web", "size": "c-2", "count": 1 } }).to_string();
    let provider = fixture.with_stub_server(move |_| stale.clone().into_response()).await;
    assert!(matches!(provider.set_target(&fixture.create(1).await, 2).await, Err(CloudError::Unclear(_))));
}

#[tokio::test]
async fn a_request_id_is_left_out_of_the_message() {
    let fixture = Fixture::start(&CLOUD).await;
    let body = json!({ "id": "server_error", "message": "Request 4d9d failed.", "request_id": "4d9d" }).to_string();
    let provider = fixture.with_stub_server(move |_| (StatusCode::BAD_GATEWAY, body.clone()).into_response()).await;
    assert_eq!(
        provider.list_node_pools().await.unwrap_err().to_string(),
        "DigitalOcean failed (502): Request [hidden] failed."
    );
}

#[test]
fn a_cluster_id_that_is_no_id_is_refused_at_the_start() {
    let api_url = Some("http://127.0.0.1".to_owned());
    let config = DigitalOceanConfig { cluster_id: "my cluster".to_owned(), token: Token::Env("UNUSED"), api_url };
    assert!(DigitalOcean::new(config).is_err_and(|error| error.to_string().starts_with("clusterId")));
}

#[tokio::test]
async fn a_token_that_may_not_tag_still_buys() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| cloud.missing_scopes.insert("tag:create".to_owned()));
    fixture.create(1).await;
    assert_eq!(fixture.emulator.pool("web").unwrap().spec.tags, Vec::<String>::new());
    assert!(fixture.provider.workarounds().concat().contains("tag:create"));

    fixture.emulator.set(|cloud| cloud.missing_scopes.insert("actions:read".to_owned()));
    assert!(
        matches!(fixture.provider.list_node_pools().await, Err(CloudError::Denied(why)) if why.contains("actions:read"))
    );
}

#[tokio::test]
async fn droplets_with_gpus_count_against_the_quota() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.create_pool(PoolSpec::new("gpus", "gpu-h100x1-80gb", 2)).unwrap();
    assert_eq!(fixture.provider.machines_left("c-2").await, Ok(497));
}

#[tokio::test]
async fn the_last_fixed_node_goes_with_its_pool_only_if_loadline_made_that() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set_auto_scale("system", Some(AutoScale { min: 1, max: 3 })).unwrap();
    let adopted = fixture.create(1).await;
    let refused = fixture.provider.delete_machine(&adopted, &adopted.machines[0].id).await;
    assert!(matches!(refused, Err(CloudError::Refused(_))), "{refused:?}");
    fixture.emulator.delete_pool("web").unwrap();

    let own = fixture
        .provider
        .create_pool(&ResizeOrder { node_pool: "ll-web".to_owned(), ..fixture.order(1) })
        .await
        .unwrap();
    fixture.provider.delete_machine(&own, &own.machines[0].id).await.unwrap();
    assert!(fixture.emulator.pool("ll-web").is_none_or(|pool| pool.deleting));
}

#[tokio::test]
async fn a_gpu_size_has_a_device_class_under_a_dra_driver_and_is_withdrawn_when_it_has_no_region() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| {
        cloud.gpus_by_claims = true;
        cloud.sold_out.insert("gpu-l40sx1-48gb".to_owned(), SoldOut::Unavailable);
    });
    let (_, sizes) = fixture.provider.capabilities_and_sizes().await.unwrap();
    let gpus: Vec<_> = sizes.iter().filter(|size| size.has_gpu()).collect();
    let by_class = |size: &loadline_types::Size| {
        let of_gpus: Vec<_> = size.allocatable.iter().filter(|(name, _)| name.contains("gpu")).collect();
        matches!(of_gpus[..], [(name, 1 | 8)] if name.starts_with("deviceclass.resource.kubernetes.io/gpu."))
    };
    assert!(gpus.len() == 6 && gpus.iter().all(|size| by_class(size)), "{gpus:?}");
    let withdrawn: Vec<_> = gpus.iter().filter(|size| size.withdrawn).map(|size| &size.name).collect();
    assert_eq!(withdrawn, ["gpu-l40sx1-48gb"]);
}

#[tokio::test]
async fn spacing_out_its_own_reads_is_no_trouble_with_the_cloud() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| cloud.calls_per_hour = 50);
    let mut answers = Vec::new();
    for _ in 0..45 {
        answers.extend(fixture.provider.list_node_pools().await.err());
    }
    assert!(
        !answers.is_empty() && answers.iter().all(|error| matches!(error, CloudError::Paced { .. })),
        "{answers:?}"
    );
}

//! Runs the provider contract against Civo's emulator, and tests what is specific to Civo.

use std::time::Duration;

use axum::response::IntoResponse;
use loadline_cloud::{Civo, CivoConfig, CloudError, Provider, Token};
use loadline_sandbox::{self as sandbox, Effect, PoolSpec, SECRET_MARK, SoldOut, When};
use loadline_types::MachineState;
use serde_json::json;

use crate::fixture::{Cloud, Fixture, all_running};

static CLOUD: Cloud = Cloud {
    provider: sandbox::Provider::Civo,
    size: "g4s.kube.medium",
    not_built_in: &["an.g1.l40s.kube.x8"],
    failure: "error",
    connect: |url, cluster, token| Box::new(Civo::new(config(url, cluster, "LON1", token)).unwrap()),
};

keeps_the_contract!(CLOUD, with_its_own_api);

fn config(url: &str, cluster: &str, region: &str, token: Token) -> CivoConfig {
    CivoConfig { cluster_id: cluster.to_owned(), region: region.to_owned(), token, api_url: Some(url.to_owned()) }
}

fn error_with_code(status: u16, code: &str) -> Effect {
    Effect::Error { status, when: When::Before, message: Some(code.to_owned()) }
}

#[tokio::test]
async fn scaling_sends_only_count_and_region_and_a_stale_reply_still_gives_the_new_target() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.create(1).await;
    let pool = fixture.wait_for_pool(all_running).await;
    assert_eq!(fixture.provider.set_target(&pool, 4).await.unwrap().target, 4);
    let put = fixture.emulator.writes().pop().unwrap();
    assert_eq!((&put.request, &put.reply["count"]), (&json!({ "count": 4, "region": "LON1" }), &json!(1)));
    assert!(fixture.emulator.exchanges().iter().all(|call| call.query["region"] == "LON1"));
}

#[tokio::test]
async fn a_pool_with_no_instance_yet_is_seen_with_its_target_labels_and_taints() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| cloud.boot = Duration::from_secs(3_600));
    let made = fixture.create(2).await;
    assert_eq!((made.target, fixture.web_pool().await), (2, Some(made)));
    assert_eq!(fixture.emulator.exchanges().pop().unwrap().reply["pools"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_count_whose_instances_never_come_can_be_taken_back_and_no_other_node_goes() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.create(1).await;
    let pool = fixture.wait_for_pool(all_running).await;
    fixture.emulator.set(|cloud| cloud.sold_out.insert(CLOUD.size.to_owned(), SoldOut::Stuck));
    let grown = fixture.provider.set_target(&pool, 3).await.unwrap();
    fixture.provider.set_target(&grown, 1).await.unwrap();
    assert_eq!(fixture.web_pool().await, Some(pool));
}

#[tokio::test]
async fn a_machine_tells_when_its_first_hour_began() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.create(1).await;
    let created = fixture.wait_for_pool(all_running).await.machines[0].created.unwrap();
    assert_eq!(created.0, fixture.emulator.pool("web").unwrap().machines[0].created_at.as_second() * 1_000);
}

#[tokio::test]
async fn web_1_is_never_mistaken_for_web_10() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.create(10).await;
    let pool = fixture.wait_for_pool(all_running).await;
    let first = fixture.emulator.machines().into_iter().find(|machine| machine.name == "web-1").unwrap();
    fixture.emulator.remove_node("web-1").unwrap();
    fixture.wait_for_pool(|pool| pool.machines.len() == 9).await;

    let reboot = fixture.provider.reboot(&pool, pool.machine(&first.id).unwrap()).await;
    assert!(matches!(reboot, Err(CloudError::Refused(_))), "{reboot:?}");
    fixture.provider.delete_machine(&pool, &first.id).await.unwrap();
    let left = fixture.emulator.pool("web").unwrap().machines;
    assert!(left.iter().all(|machine| machine.reboots == 0 && machine.removal.is_none()));
    assert_eq!((left.len(), left[8].name.as_str()), (9, "web-10"));
}

#[tokio::test]
async fn a_rebooting_machine_is_neither_new_nor_failed() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| cloud.reboot = Duration::from_secs(3_600));
    fixture.create(1).await;
    let pool = fixture.wait_for_pool(all_running).await;
    fixture.provider.reboot(&pool, &pool.machines[0]).await.unwrap();
    assert!(fixture.emulator.writes()[1].path.ends_with("/hard_reboots"));
    assert_eq!(fixture.web_pool().await.unwrap().machines[0].state, MachineState::Running);
}

#[tokio::test]
async fn an_error_is_classified_by_its_code_whatever_its_status() {
    let fixture = Fixture::start(&CLOUD).await;
    let pool = fixture.create(1).await;
    for (code, kind) in [
        ("quota_limit_reached", "Quota"),
        ("authentication_invalid_key", "Denied"),
        ("account_not_enabled_inc_card", "Denied"),
        ("database_kubernetes_cluster_not_found", "Denied"),
        ("out_of_capacity", "Refused"),
        ("database_size_not_found", "Refused"),
        ("cannot_scale_already_rescaling_cluster", "Unavailable"),
        ("database_quota_lock_failed", "Unavailable"),
        ("database_cluster_pool_not_found", "Unavailable"),
        ("openstack_instance_reboot", "Unclear"),
    ] {
        for status in [200, 401, 403, 404, 500] {
            fixture.fail_next_call(error_with_code(status, code));
            let error = format!("{:?}", fixture.provider.set_target(&pool, 2).await.unwrap_err());
            assert!(error.starts_with(kind), "{status} {code}: {error}");
        }
    }
}

#[tokio::test]
async fn a_delete_counts_as_done_only_if_civo_says_what_is_gone() {
    let fixture = Fixture::start(&CLOUD).await;
    let pool = fixture.create(1).await;
    for effect in [Effect::error(404, When::Before), error_with_code(404, "database_kubernetes_cluster_not_found")] {
        fixture.fail_next_call(effect);
        assert!(matches!(fixture.provider.delete_machine(&pool, "a").await, Err(CloudError::Denied(_))));
    }
}

#[tokio::test]
async fn a_cluster_that_is_already_rescaling_is_unavailable_until_it_is_done() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| (cloud.refuse_while_scaling, cloud.boot) = (true, Duration::from_secs(3_600)));
    let pool = fixture.create(1).await;
    assert!(matches!(fixture.provider.set_target(&pool, 2).await, Err(CloudError::Unavailable(_))));
    fixture.emulator.set_count("web", 0).unwrap();
    assert_eq!(fixture.provider.set_target(&fixture.web_pool().await.unwrap(), 2).await.unwrap().target, 2);
}

#[tokio::test]
async fn the_quota_is_counted_in_the_size_that_is_wanted_and_is_freed_late() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.emulator.set(|cloud| (cloud.cpu_quota, cloud.quota_freed_after) = (13, Duration::from_secs(3_600)));
    fixture.emulator.create_pool(PoolSpec::new("old", CLOUD.size, 2)).unwrap();
    fixture.emulator.delete_pool("old").unwrap();
    assert_eq!(fixture.provider.machines_left(CLOUD.size).await, Ok(4));
    assert_eq!(fixture.provider.machines_left("g4s.kube.large").await, Ok(2));
    assert!(matches!(fixture.provider.create_pool(&fixture.order(5)).await, Err(CloudError::Quota(_))));
    fixture.emulator.set(|cloud| cloud.quota_freed_after = Duration::ZERO);
    assert_eq!(fixture.provider.machines_left(CLOUD.size).await, Ok(6));
}

#[tokio::test]
async fn a_wrong_region_is_denied_and_named() {
    let fixture = Fixture::start(&CLOUD).await;
    let config =
        config(fixture.emulator.url(), &fixture.emulator.cluster_id(), "FRA1", Token::File(fixture.token_file.clone()));
    let answer = Civo::new(config).unwrap().list_node_pools().await;
    assert!(matches!(answer, Err(CloudError::Denied(why)) if why.contains("FRA1") && why.contains("region")));
}

#[tokio::test]
async fn a_429_that_gives_no_time_still_stops_the_calls() {
    let fixture = Fixture::start(&CLOUD).await;
    fixture.fail_next_call(Effect::error(429, When::Before));
    assert!(matches!(fixture.provider.list_node_pools().await, Err(CloudError::RateLimited { .. })));
    assert!(matches!(fixture.provider.list_node_pools().await, Err(CloudError::Paced { .. })));
    assert_eq!(fixture.calls(), 1);
}

#[tokio::test]
async fn no_secret_of_a_reply_is_in_a_snapshot_or_an_error() {
    let fixture = Fixture::start(&CLOUD).await;
    let snapshot = format!("{:?}", fixture.provider.list_node_pools().await.unwrap());
    assert!(fixture.emulator.exchanges()[0].reply.to_string().contains(SECRET_MARK) && !snapshot.contains(SECRET_MARK));

    let bodies = [
        json!({ "required_pools": SECRET_MARK }),
        json!({ "code": SECRET_MARK, "reason": SECRET_MARK, "details": SECRET_MARK }),
        json!({ "result": SECRET_MARK, "error": SECRET_MARK }),
        json!(SECRET_MARK),
    ];
    for body in bodies {
        for status in [200, 400, 500] {
            let reply = (axum::http::StatusCode::from_u16(status).unwrap(), body.to_string());
            let error = fixture
                .with_stub_server(move |_| reply.clone().into_response())
                .await
                .list_node_pools()
                .await
                .unwrap_err();
            assert!(!format!("{error:?}").contains(SECRET_MARK), "{error:?}");
        }
    }
}

#[test]
fn a_cluster_id_or_region_that_cannot_be_one_is_refused_at_the_start() {
    for (cluster, region, field) in [("my cluster", "LON1", "clusterId"), ("a", "", "region")] {
        let made = Civo::new(config("http://127.0.0.1", cluster, region, Token::Env("UNUSED")));
        assert!(made.is_err_and(|error| error.to_string().starts_with(field)));
    }
}

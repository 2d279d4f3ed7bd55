//! What every provider must do. `keeps_the_contract!(CLOUD)` makes each of these a test of one provider.

use std::{fs, time::Duration};

use axum::response::{IntoResponse, Redirect};
use loadline_cloud::{CloudError, static_prices};
use loadline_sandbox::{Effect, Fault, Port, Removal, SoldOut, When, Window};
use loadline_types::{MachineState, NodePool};

use crate::fixture::{Fixture, all_running, eventually};

macro_rules! keeps_the_contract {
    ($cloud:ident) => {
        keeps_the_contract!($cloud:
            a_pool_is_made_as_ordered_and_keeps_its_labels_and_taints_when_it_grows
            deleting_a_machine_removes_that_one_and_lowers_the_target_once
            a_machine_that_is_being_deleted_is_not_deleted_again
            a_count_that_would_let_the_cloud_choose_machines_is_never_sent
            a_write_with_no_clear_answer_is_unclear_and_is_not_sent_again
        );
    };
    // For a cloud with a token, a price list and reboots, whose node pools loadline makes.
    ($cloud:ident, with_its_own_api) => {
        keeps_the_contract!($cloud);
        keeps_the_contract!($cloud:
            sizes_are_read_from_every_page_and_match_the_built_in_list
            deleting_a_pool_twice_is_fine
            a_reboot_is_hard_reaches_that_machine_alone_and_changes_no_count
            a_reboot_with_no_clear_answer_is_unclear_and_is_not_sent_again
            a_machine_that_is_gone_being_deleted_or_in_another_pool_is_not_rebooted
            a_redirect_is_not_followed
            a_blank_id_is_never_sent
            an_exhausted_quota_reads_the_same_whatever_was_ordered
            a_sold_out_size_is_refused_or_gives_failed_machines
            a_call_that_hangs_times_out
            a_cloud_that_cannot_be_reached_is_unavailable
            a_wrong_cluster_id_is_denied_and_is_not_an_empty_cluster
            after_a_429_no_user_of_the_token_calls
            calls_go_on_once_a_429s_wait_is_over
            a_replaced_token_is_used_at_once
            an_empty_or_missing_token_file_is_named_and_nothing_is_sent
            no_error_holds_the_token_or_a_long_message
            unknown_fields_change_nothing
        );
    };
    ($cloud:ident: $($name:ident)*) => {$(
        #[tokio::test]
        async fn $name() {
            crate::contract::$name(crate::fixture::Fixture::start(&$cloud).await).await;
        }
    )*};
}

pub(crate) async fn sizes_are_read_from_every_page_and_match_the_built_in_list(fixture: Fixture) {
    fixture.emulator.set(|cloud| cloud.page_size = 4);
    let (capabilities, mut sizes) = fixture.provider.capabilities_and_sizes().await.unwrap();
    sizes.retain(|size| !size.withdrawn && !fixture.cloud.not_built_in.contains(&size.name.as_str()));
    let static_prices = static_prices(fixture.cloud.provider.key()).unwrap();
    assert_eq!(sizes, static_prices.sizes);
    assert_eq!(capabilities.pool_label, static_prices.capabilities.pool_label);

    let calls = fixture.calls();
    fixture.provider.capabilities_and_sizes().await.unwrap();
    assert_eq!(fixture.calls(), calls);
}

pub(crate) async fn a_pool_is_made_as_ordered_and_keeps_its_labels_and_taints_when_it_grows(fixture: Fixture) {
    let (order, made) = (fixture.order(1), fixture.create(1).await);
    assert_eq!(fixture.provider.set_target(&made, 3).await.unwrap().target, 3);
    let pool = fixture.wait_for_pool(all_running).await;
    assert_eq!((pool.id, pool.size, pool.target), (made.id, made.size, 3));
    assert_eq!((pool.labels, pool.taints), (order.labels, order.taints));
    assert!(pool.machines.iter().all(|machine| machine.provider_id.is_some()));
}

pub(crate) async fn deleting_a_machine_removes_that_one_and_lowers_the_target_once(fixture: Fixture) {
    fixture.create(3).await;
    let pool = fixture.wait_for_pool(all_running).await;
    let chosen = &pool.machines[1].id;
    fixture.provider.delete_machine(&pool, chosen).await.unwrap();
    fixture.wait_for_pool(|pool| pool.machine(chosen).is_none()).await;
    fixture.provider.delete_machine(&pool, chosen).await.unwrap();

    assert_eq!(fixture.web_pool().await.unwrap().target, 2);
    // Cluster API knows a machine by its name.
    let [gone] = &fixture.emulator.deleted_machines()[..] else { panic!("{:?}", fixture.emulator.deleted_machines()) };
    assert!([&gone.id, &gone.name].contains(&chosen) && gone.removal == Some(Removal::ById), "{gone:?}");
}

pub(crate) async fn a_machine_that_is_being_deleted_is_not_deleted_again(fixture: Fixture) {
    fixture.emulator.set(|cloud| (cloud.deletions_hang, cloud.count_falls_late) = (true, true));
    fixture.create(2).await;
    let pool = fixture.wait_for_pool(all_running).await;
    let chosen = &pool.machines[0].id;
    fixture.provider.delete_machine(&pool, chosen).await.unwrap();
    let writes = fixture.emulator.writes().len();
    fixture.provider.delete_machine(&fixture.web_pool().await.unwrap(), chosen).await.unwrap();
    assert_eq!(fixture.emulator.writes().len(), writes);
}

pub(crate) async fn deleting_a_pool_twice_is_fine(fixture: Fixture) {
    let pool = fixture.create(1).await;
    fixture.provider.delete_pool(&pool).await.unwrap();
    eventually(async || fixture.web_pool().await.is_none().then_some(())).await;
    assert_eq!(fixture.provider.delete_pool(&pool).await, Ok(()));
}

pub(crate) async fn a_reboot_is_hard_reaches_that_machine_alone_and_changes_no_count(fixture: Fixture) {
    fixture.create(3).await;
    let pool = fixture.wait_for_pool(all_running).await;
    fixture.provider.reboot(&pool, &pool.machines[1]).await.unwrap();
    assert_eq!(fixture.reboots(), [(pool.machines[1].id.clone(), 1)]);
    let call = fixture.emulator.writes().pop().unwrap();
    assert!(call.path.ends_with("/hard_reboots") || call.request["type"] == "power_cycle", "{call:?}");
    assert_eq!(fixture.web_pool().await, Some(pool));
}

pub(crate) async fn a_reboot_with_no_clear_answer_is_unclear_and_is_not_sent_again(fixture: Fixture) {
    fixture.create(1).await;
    let pool = fixture.wait_for_pool(all_running).await;
    for (effect, reboots) in [(Effect::LoseReply, 1), (Effect::error(500, When::After), 2)] {
        fixture.fail_next_call(effect);
        assert!(matches!(fixture.provider.reboot(&pool, &pool.machines[0]).await, Err(CloudError::Unclear(_))));
        assert_eq!(fixture.reboots(), [(pool.machines[0].id.clone(), reboots)]);
    }
}

pub(crate) async fn a_machine_that_is_gone_being_deleted_or_in_another_pool_is_not_rebooted(fixture: Fixture) {
    fixture.create(2).await;
    let before = fixture.wait_for_pool(all_running).await;
    let [gone, deleting] = &before.machines[..] else { panic!("{before:?}") };
    fixture.provider.delete_machine(&before, &gone.id).await.unwrap();
    fixture.wait_for_pool(|pool| pool.machines.len() == 1).await;
    fixture.emulator.set(|cloud| cloud.deletions_hang = true);
    fixture.provider.delete_machine(&before, &deleting.id).await.unwrap();

    let system =
        fixture.provider.list_node_pools().await.unwrap().pools.into_iter().find(|pool| pool.name == "system").unwrap();
    for (pool, machine) in
        [(&before, gone), (&fixture.web_pool().await.unwrap(), deleting), (&before, &system.machines[0])]
    {
        let answer = fixture.provider.reboot(pool, machine).await;
        assert!(matches!(answer, Err(CloudError::Refused(_))), "{answer:?}");
    }
    assert_eq!(fixture.reboots(), []);
}

pub(crate) async fn a_redirect_is_not_followed(fixture: Fixture) {
    let elsewhere = fixture.emulator.url().to_owned();
    let provider =
        fixture.with_stub_server(move |uri| Redirect::temporary(&format!("{elsewhere}{uri}")).into_response()).await;
    assert!(matches!(provider.list_node_pools().await, Err(CloudError::Denied(why)) if why.contains("apiUrl")));
    assert_eq!(fixture.calls(), 0);
}

pub(crate) async fn a_count_that_would_let_the_cloud_choose_machines_is_never_sent(fixture: Fixture) {
    fixture.create(2).await;
    let pool = fixture.wait_for_pool(all_running).await;
    let writes = fixture.emulator.writes().len();
    assert!(matches!(fixture.provider.set_target(&pool, 1).await, Err(CloudError::Refused(_))));
    assert_eq!(fixture.emulator.writes().len(), writes);
}

pub(crate) async fn a_blank_id_is_never_sent(fixture: Fixture) {
    let pool = fixture.create(1).await;
    assert!(fixture.provider.delete_machine(&pool, "").await.is_err());
    assert!(fixture.provider.delete_pool(&NodePool::default()).await.is_err());
    assert_eq!(fixture.emulator.writes().len(), 1);
}

pub(crate) async fn an_exhausted_quota_reads_the_same_whatever_was_ordered(fixture: Fixture) {
    fixture.emulator.set(|cloud| cloud.quota = 4);
    fixture.create(1).await;
    let pool = fixture.wait_for_pool(all_running).await;
    assert_eq!(
        fixture.provider.machines_left(fixture.cloud.size).await,
        Ok(4 - fixture.emulator.machines().len() as u32)
    );
    let refusal = fixture.provider.set_target(&pool, 9).await;
    assert!(matches!(refusal, Err(CloudError::Quota(_))), "{refusal:?}");
    assert_eq!(fixture.provider.set_target(&pool, 20).await, refusal);
}

pub(crate) async fn a_sold_out_size_is_refused_or_gives_failed_machines(fixture: Fixture) {
    fixture.emulator.set(|cloud| cloud.sold_out.insert(fixture.cloud.size.to_owned(), SoldOut::Refused));
    assert!(matches!(fixture.provider.create_pool(&fixture.order(1)).await, Err(CloudError::Refused(_))));
    assert_eq!(fixture.web_pool().await, None);

    fixture.emulator.set(|cloud| cloud.sold_out.insert(fixture.cloud.size.to_owned(), SoldOut::Failed));
    fixture.create(1).await;
    let failed =
        |state: &MachineState| matches!(state, MachineState::Failed(why) if why.contains(fixture.cloud.failure));
    fixture.wait_for_pool(|pool| pool.machines.iter().any(|machine| failed(&machine.state))).await;
}

pub(crate) async fn a_write_with_no_clear_answer_is_unclear_and_is_not_sent_again(fixture: Fixture) {
    fixture.create(1).await;
    let faults = [
        (Effect::LoseReply, 2, 2),
        (Effect::error(500, When::Before), 3, 2),
        (Effect::error(500, When::After), 3, 3),
        (Effect::error(503, When::After), 4, 4),
    ];
    for (effect, target, result) in faults {
        let (pool, writes) = (fixture.wait_for_pool(all_running).await, fixture.emulator.writes().len());
        fixture.fail_next_call(effect);
        assert!(matches!(fixture.provider.set_target(&pool, target).await, Err(CloudError::Unclear(_))));
        assert_eq!((fixture.emulator.writes().len(), fixture.web_pool().await.unwrap().target), (writes + 1, result));
    }
}

pub(crate) async fn a_call_that_hangs_times_out(fixture: Fixture) {
    let hanging = fixture.emulator.inject(Fault::new("POST", "", Effect::Hold(When::After)));
    let skip_the_wait = async {
        hanging.hit().await;
        tokio::time::pause();
    };
    let order = fixture.order(1);
    let (answer, ()) = tokio::join!(fixture.provider.create_pool(&order), skip_the_wait);
    assert!(matches!(answer, Err(CloudError::Unclear(why)) if why.contains("did not answer")));
}

pub(crate) async fn a_cloud_that_cannot_be_reached_is_unavailable(fixture: Fixture) {
    let closed = Port::reserve().unwrap();
    let provider = fixture.connect(&format!("http://{}", closed.address()), &fixture.emulator.cluster_id());
    assert!(matches!(provider.create_pool(&fixture.order(1)).await, Err(CloudError::Unavailable(_))));
}

pub(crate) async fn a_wrong_cluster_id_is_denied_and_is_not_an_empty_cluster(fixture: Fixture) {
    let provider = fixture.connect(fixture.emulator.url(), "00000000-0000-4000-8000-000000000000");
    assert!(matches!(provider.list_node_pools().await, Err(CloudError::Denied(why)) if why.contains("clusterId")));
}

pub(crate) async fn after_a_429_no_user_of_the_token_calls(fixture: Fixture) {
    fixture.fail_next_call(Effect::RateLimit { window: Window::Hour, wait: Duration::from_secs(600) });
    let other = fixture.connect(fixture.emulator.url(), "00000000-0000-4000-8000-000000000000");
    let errors = [fixture.provider.list_node_pools().await.err(), other.create_pool(&fixture.order(1)).await.err()];
    for error in &errors {
        let Some(CloudError::RateLimited { retry_after, .. }) = error else { panic!("{error:?}") };
        assert!((500..=602).contains(&retry_after.as_secs()), "{retry_after:?}");
    }
    assert_eq!(fixture.calls(), 1);
}

pub(crate) async fn calls_go_on_once_a_429s_wait_is_over(fixture: Fixture) {
    for window in [Window::Minute, Window::Hour] {
        fixture.fail_next_call(Effect::RateLimit { window, wait: Duration::from_secs(1) });
        let Err(CloudError::RateLimited { retry_after, .. }) = fixture.provider.list_node_pools().await else {
            panic!("no 429")
        };
        tokio::time::sleep(retry_after).await;
        assert!(fixture.provider.list_node_pools().await.is_ok());
    }
}

pub(crate) async fn a_replaced_token_is_used_at_once(fixture: Fixture) {
    fixture.emulator.set(|cloud| cloud.token = "second".to_owned());
    let file = fixture.token_file.to_str().unwrap();
    assert!(matches!(fixture.provider.list_node_pools().await, Err(CloudError::Denied(why)) if why.contains(file)));
    fs::write(file, "\u{feff}second\r\n").unwrap();
    assert!(fixture.provider.list_node_pools().await.is_ok());
}

pub(crate) async fn an_empty_or_missing_token_file_is_named_and_nothing_is_sent(fixture: Fixture) {
    let file = fixture.token_file.to_str().unwrap();
    fs::write(file, "\n").unwrap();
    assert!(matches!(fixture.provider.list_node_pools().await, Err(CloudError::Denied(why)) if why.contains(file)));
    fs::remove_file(file).unwrap();
    assert!(matches!(fixture.provider.list_node_pools().await, Err(CloudError::Denied(why)) if why.contains(file)));
    assert_eq!(fixture.calls(), 0);
}

pub(crate) async fn no_error_holds_the_token_or_a_long_message(fixture: Fixture) {
    let token = fixture.emulator.token();
    for status in [400, 401, 402, 403, 404, 409, 422, 500, 503, 429] {
        let message = Some(format!("\u{1b}[2J {}", format!("bad {token}\n").repeat(500)));
        fixture.fail_next_call(Effect::Error { status, when: When::Before, message });
        let text = fixture.provider.list_node_pools().await.unwrap_err().to_string();
        assert!(!text.contains(&token[..12]) && !text.contains(char::is_control) && text.len() < 600, "{text}");
    }
}

pub(crate) async fn unknown_fields_change_nothing(fixture: Fixture) {
    fixture.create(1).await;
    let pool = fixture.wait_for_pool(all_running).await;
    fixture.emulator.set(|cloud| cloud.unknown_fields = true);
    assert_eq!(fixture.web_pool().await, Some(pool));
    assert!(
        fixture.provider.capabilities_and_sizes().await.is_ok()
            && fixture.provider.machines_left(fixture.cloud.size).await.is_ok()
    );
}

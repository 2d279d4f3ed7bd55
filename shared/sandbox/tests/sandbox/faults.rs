//! Faults in chosen calls, and the endpoint that injects them.

use std::time::{Duration, Instant, SystemTime};

use loadline_sandbox::{Effect, Fault, When, Window};
use serde_json::json;

use crate::support::{Caller, eventually};

#[tokio::test]
async fn an_error_strikes_the_chosen_calls_before_or_after_their_effect() {
    let api = Caller::standalone().await;
    api.cloud.inject(Fault::new("POST|PUT", "node_pools", Effect::error(500, When::Before)).skip(1).times(1));
    assert_eq!(api.resize("system", 2).await.status, 202);
    assert_eq!(api.get("node_pools").await.status, 200);
    assert_eq!((api.resize("system", 3).await.status, api.count("system")), (500, 2));

    let fault = api.cloud.inject(Fault::new("PUT", "", Effect::error(503, When::After)));
    for count in [3, 4] {
        assert_eq!((api.resize("system", count).await.status, api.count("system")), (503, count));
    }
    fault.clear();
    assert_eq!((api.resize("system", 5).await.status, fault.hits()), (202, 2));
    let writes: Vec<_> = api.cloud.writes().iter().map(|write| (write.status, write.applied)).collect();
    assert_eq!(writes, [(202, true), (500, false), (503, true), (503, true), (202, true)]);
}

#[tokio::test]
async fn a_lost_reply_is_no_reply_at_all_but_the_change_is_made_and_recorded() {
    let api = Caller::standalone().await;
    api.cloud.inject(Fault::new("PUT", "", Effect::LoseReply));
    let (next, sent) = (api.cloud.next_exchange("PUT", "node_pools"), Instant::now());
    api.try_call("PUT", &format!("{}?a=b", api.pool_path("system")), json!({ "count": 2 })).await.unwrap_err();
    let exchange = next.await;
    assert_eq!((&exchange.request["count"], &exchange.reply["node_pool"]["count"]), (&json!(2), &json!(2)));
    assert!(exchange.applied && exchange.received > sent && exchange.query["a"] == "b");
}

#[tokio::test]
async fn a_held_call_lands_on_release_even_if_its_caller_has_died_unless_it_is_discarded() {
    let api = Caller::standalone().await;
    for (count, lands) in [(5, false), (2, true)] {
        let hold = api.cloud.inject(Fault::new("PUT", "", Effect::Hold(When::Before)));
        tokio::select! {
            reply = api.resize("system", count) => panic!("{reply:?}"),
            () = hold.hit() => {}
        }
        assert_eq!(api.get("node_pools").await.body["node_pools"][0]["count"], 1);
        if lands { hold.clear() } else { hold.discard() }
    }
    api.settled("system", 2).await;
    assert_eq!(api.cloud.writes().len(), 1);
}

#[tokio::test]
async fn a_reply_can_be_held_or_slowed_after_the_change_is_made() {
    let api = Caller::standalone().await;
    let hold = api.cloud.inject(Fault::new("PUT", "", Effect::Hold(When::After)));
    let mut call = std::pin::pin!(api.resize("system", 2));
    tokio::select! {
        reply = &mut call => panic!("{reply:?}"),
        () = hold.hit() => assert_eq!(api.count("system"), 2),
    }
    api.cloud.clear_faults();
    assert_eq!(call.await.status, 202);

    let (delay, started) = (Duration::from_millis(200), Instant::now());
    api.cloud.inject(Fault::new("*", "", Effect::Slow(delay)));
    assert_eq!(api.get("node_pools").await.status, 200);
    assert!(started.elapsed() >= delay);
}

#[tokio::test]
async fn only_the_limit_by_the_minute_sends_retry_after() {
    let api = Caller::standalone().await;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for window in [Window::Minute, Window::Hour] {
        api.cloud.inject(Fault::new("", "", Effect::RateLimit { window, wait: Duration::from_secs(7) }).times(1));
    }
    let (minute, hour) = (api.resize("system", 2).await, api.resize("system", 2).await);
    assert_eq!(
        (minute.status, minute.header("retry-after"), minute.header("ratelimit-remaining")),
        (429, Some(7), Some(0))
    );
    assert_eq!((hour.status, hour.header("retry-after"), api.count("system")), (429, None, 1));
    assert!((now + 7..now + 600).contains(&hour.header("ratelimit-reset").unwrap()));

    api.cloud.set(|cloud| cloud.calls_per_hour = 1);
    assert_eq!(api.get("").await.header("ratelimit-limit"), Some(1));
    assert_eq!(api.get("").await.body["id"], "too_many_requests");
}

#[tokio::test]
async fn the_endpoint_takes_the_faults_of_the_manual() {
    let api = Caller::standalone().await;
    let manual = include_str!("../../../../docs/reference/sandbox.md");
    let examples: Vec<_> =
        manual.lines().filter_map(|line| line.strip_prefix("curl -X ")?.split_once(" -d ")).collect();
    assert!(examples.len() >= 8);
    for (target, body) in examples {
        let (method, path) = target.split_once(" $CLOUD").unwrap();
        let body = body.trim_matches('\'').replace("NODE", &api.cloud.machines()[0].name);
        let reply = api.call(method, path, serde_json::from_str(&body).unwrap()).await;
        assert_eq!(reply.status, 200, "{body}: {reply:?}");
    }
    for setting in api.get("/emulator/settings").await.body.as_object().unwrap().keys() {
        assert!(manual.contains(&format!("`{setting}`")), "the manual lacks {setting}");
    }
}

#[tokio::test]
async fn the_endpoint_injects_lists_and_clears() {
    let api = Caller::standalone().await;
    let fault = json!({ "path": "account", "effect": { "error": { "status": 403, "message": "no scope" } } });
    let id = api.call("POST", "/emulator/faults", fault).await.body["id"].take();
    assert_eq!(api.get("/v2/account").await.body, json!({ "id": "forbidden", "message": "no scope" }));
    assert_eq!(api.get("/emulator/faults").await.body[0]["hits"], 1);
    api.delete(&format!("/emulator/faults/{id}")).await;
    api.call("PATCH", "/emulator/settings", json!({ "unknownFields": true })).await;
    assert!(api.get("/v2/account").await.body["account"]["added_later"].is_object());

    let changed = api.call("PATCH", "/emulator/settings", json!({ "token": "rotated" })).await;
    assert!(!changed.body.to_string().contains("rotated"));
    assert_eq!(api.get("/v2/account").await.status, 401);
    assert_eq!(api.get("/emulator/exchanges").await.body.as_array().unwrap().len(), 3);
    api.call("POST", "/emulator/actions", json!({ "setCount": { "pool": "system", "count": 2 } })).await;
    let running = async || api.get("/emulator/state").await.body["pools"][0]["machines"][1]["state"] == "running";
    eventually("the new machine runs", running).await;
}

#[tokio::test]
async fn the_endpoint_names_what_is_wrong_with_its_input() {
    let api = Caller::standalone().await;
    let cases = [
        ("PATCH", "settings", json!({ "qouta": 3 }), "unknown field `qouta`"),
        ("PATCH", "settings", json!({ "quota": 3, "boot": "-1s" }), "boot: \"-1s\" is not a duration"),
        ("POST", "faults", json!({ "effect": { "error": { "status": 7 } } }), "7 is not from 400 to 599"),
        ("POST", "faults", json!({ "effect": "explode" }), "effect: unknown variant"),
        ("POST", "actions", json!({ "cure": { "node": "n1" } }), "there is no node \"n1\""),
    ];
    for (method, path, body, expected) in cases {
        let reply = api.call(method, &format!("/emulator/{path}"), body).await;
        assert!(reply.status == 400 && reply.body["error"].as_str().unwrap().contains(expected), "{reply:?}");
    }
    assert_eq!(api.get("/emulator/settings").await.body["quota"], 500);
}

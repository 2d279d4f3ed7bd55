//! Tests of decoding and validating demand messages.

use base64::Engine;
use loadline_state::demand::Token;
use loadline_types::{Period, Requirement, Resources, Selector, TaintEffect, Toleration, demand::Room};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

/// 2027-01-08, at midnight UTC.
const SENT: Timestamp = Timestamp(1_799_366_400_000);
const HOUR: Period = Period::mins(60);

fn example() -> Value {
    json!({ "id": "nightly-render", "count": 40,
        "requests": { "cpu": "2", "memory": "4Gi" }, "selector": { "app": "render" },
        "from": "2027-01-08T02:00:00Z", "until": "2027-01-08T04:00:00Z" })
}

fn expected() -> Demand {
    let room = Room {
        count: 40,
        requests: Resources::from_iter([("cpu", 2_000), ("memory", 4 << 30)]),
        selector: Some(Selector(vec![Requirement::equals("app", "render")])),
        ..Room::default()
    };
    let (from, until) = (SENT + HOUR.times(2), SENT + HOUR.times(4));
    Demand { key: "shop/nightly-render".into(), room, from, until, revision: None }
}

fn with_headers(headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reading {
    let headers: Vec<_> = headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    read("shop", &headers, body.as_ref(), SENT, DemandLimits::default())
}

fn bytes(body: impl AsRef<[u8]>) -> Result<Demand, Refusal> {
    with_headers(&[], body).demand
}

fn edited(changes: &Value) -> Result<Demand, Refusal> {
    let mut message = example();
    message.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    bytes(message.to_string())
}

fn packed(value: &Value) -> Vec<u8> {
    rmp_serde::to_vec(value).unwrap()
}

fn event(field: &str, data: Value) -> String {
    json!({ "specversion": "1.0", "type": EVENT_TYPE, "source": "ci é", "id": "7", "team": "x", field: data })
        .to_string()
}

const BINARY: [(&str, &str); 4] =
    [("CE-SpecVersion", "1.0"), ("ce-type", EVENT_TYPE), ("Ce-Source", "ci%20%C3%A9"), ("ce-id", "\"7\"")];

#[test]
fn every_format_gives_the_same_demand_and_the_same_identity() {
    let text = example().to_string();
    for body in [text.clone().into_bytes(), format!("\u{feff}\r\n {text}\n").into_bytes(), packed(&example())] {
        assert_eq!(bytes(body), Ok(expected()));
    }
    let base64 = base64::engine::general_purpose::STANDARD.encode(packed(&example()));
    for reading in [
        with_headers(&[], event("data", example())),
        with_headers(&[("Content-Type", "Application/CloudEvents+JSON; charset=utf-8")], event("data", example())),
        with_headers(&[], event("data", text.clone().into())),
        with_headers(&[], event("data_base64", base64.into())),
        with_headers(&BINARY, &text),
        with_headers(&BINARY, packed(&example())),
    ] {
        assert_eq!(reading.demand, Ok(expected()));
        assert_eq!(reading.event, Some(CloudEvent { id: "7".into(), token: Token::of_event("ci é", "7") }));
    }
}

#[test]
fn other_spellings_mean_the_same() {
    for changes in [
        json!({ "from": "2027-01-08T07:30:00+05:30", "until": "2027-01-07T20:00:00.000-08:00" }),
        json!({ "requests": { "cpu": 2, "memory": 4_294_967_296_u64 }, "count": 40.0 }),
        json!({ "requests": { "cpu": 2.0, "memory": "4096Mi" } }),
        json!({ "until": null, "ttl": "2h", "revision": null, "tolerations": [] }),
        json!({ "until": null, "ttl": 7200 }),
        json!({ "selector": { "matchLabels": { "app": "render" } } }),
        json!({ "selector": { "matchExpressions": [{ "key": "app", "operator": "In", "values": ["render"] }] } }),
    ] {
        assert_eq!(edited(&changes), Ok(expected()), "{changes}");
    }
    assert_eq!(edited(&json!({ "requests": { "cpu": 0.1 } })).unwrap().room.requests.get("cpu"), 100);
}

#[test]
fn from_may_be_missing_or_past_and_a_withdrawal_needs_only_its_id() {
    assert_eq!(edited(&json!({ "from": null })).unwrap().from, SENT);
    assert_eq!(edited(&json!({ "from": "2027-01-07T23:00:00Z" })).unwrap().from + HOUR, SENT);
    let withdrawal = bytes(Message::withdrawal("a/b").with("revision", 3).to_json()).unwrap();
    assert_eq!((withdrawal.key.name(), withdrawal.room.count, withdrawal.revision), ("a/b", 0, Some(3)));
}

#[test]
fn a_written_message_reads_back() {
    let mut demand = expected();
    demand.room.node_selector.insert("disk".into(), "ssd".into());
    demand.room.requests.set("nvidia.com/gpu", 1);
    demand.room.tolerations = vec![
        Toleration::default(),
        Toleration { key: Some("a".into()), value: Some(String::new()), effect: Some(TaintEffect::NoExecute) },
    ];
    let message = Message::new("nightly-render", &demand.room, demand.from, demand.until);
    assert_eq!(bytes(message.to_json()), Ok(demand));
}

#[test]
fn each_refusal_names_its_field_and_its_cause() {
    for (changes, refusal) in [
        (json!({ "form": "2027-01-08T02:00:00Z" }), "form: there is no such field, only id, count"),
        (json!({ "id": null }), "id: it is missing"),
        (json!({ "id": "a\nb" }), "id: \"a\\nb\" is not text"),
        (json!({ "count": -1 }), "count: -1 is not a whole number"),
        (json!({ "count": 1.5 }), "count: 1.5 is not"),
        (json!({ "count": "40" }), "count: \"40\" is not"),
        (json!({ "count": u64::MAX }), "count: it is 18446744073709551615, and the limit is 10000"),
        (json!({ "requests": null }), "requests: it is missing"),
        (json!({ "requests": { "cpus": 1 } }), "requests.cpus: there is no such resource"),
        (json!({ "requests": { "cpu": -1 } }), "requests.cpu: -1 is not a quantity"),
        (json!({ "requests": { "memory": "4GB" } }), "requests.memory: \"4GB\" is not a quantity"),
        (json!({ "requests": { "memory": "Gi" } }), "requests.memory: \"Gi\" is not a quantity"),
        (json!({ "selector": "app=render" }), "selector: \"app=render\" is not an object"),
        (json!({ "selector": { "app": 1 } }), "selector.app: 1 is not a label's value"),
        (json!({ "selector": { "matchLabels": {}, "app": "x" } }), "selector.app: there is no such field"),
        (
            json!({ "selector": { "matchExpressions": [{ "key": "a", "operator": "In" }] } }),
            "selector.matchExpressions[0].values: ",
        ),
        (json!({ "nodeSelector": { "a b": "c" } }), "nodeSelector.a b: this is not a label's key"),
        (json!({ "tolerations": [{ "key": "a", "effect": "Never" }] }), "tolerations[0].effect: \"Never\" is not"),
        (json!({ "tolerations": [{}] }), "tolerations[0].key: it is missing"),
        (json!({ "tolerations": [null] }), "tolerations[0]: null is not an object"),
        (json!({ "from": "2027-01-08T02:00:00" }), "from: \"2027-01-08T02:00:00\" is not a time with an offset"),
        (json!({ "until": null }), "until: it is missing; give until or ttl"),
        (json!({ "ttl": "1h" }), "ttl: give until or ttl, not both"),
        (json!({ "until": "2027-01-08T01:00:00Z" }), "until: the demand must end after from"),
        (json!({ "from": "2020-01-01T00:00:00Z", "until": null, "ttl": "1h" }), "ttl: the demand had ended"),
        (json!({ "until": null, "ttl": 1e300 }), "ttl: the demand ends at the end of time, and the limit is 31d"),
    ] {
        let message = edited(&changes).unwrap_err().to_string();
        assert!(message.starts_with(refusal), "{changes}: {message}");
    }
    let wrong_type = with_headers(&[], event("data", example()).replace(".v1", ".v2"));
    assert_eq!(
        (wrong_type.demand.unwrap_err().field.unwrap(), wrong_type.event.unwrap().id),
        ("type".into(), "7".into())
    );
    assert_eq!(with_headers(&BINARY[..3], "{}").demand.unwrap_err().field.unwrap(), "ce-id");
    assert_eq!(with_headers(&[], r#"{"id":"a"}"#).id.unwrap(), "a");
    assert!(read("Shop", &[], example().to_string().as_bytes(), SENT, DemandLimits::default()).demand.is_err());
}

#[test]
fn truncated_nested_and_oversized_bodies_are_refused() {
    let reason = |body: &[u8]| bytes(body).unwrap_err().reason;
    for whole in [example().to_string().into_bytes(), packed(&example())] {
        (0..whole.len()).for_each(|cut| assert_eq!(reason(&whole[..cut]), RefusalReason::Unreadable, "{cut}"));
        assert_eq!(reason(&[whole.clone(), whole].concat()), RefusalReason::Unreadable);
    }
    let huge_claims = [b"\xdf\xff\xff\xff\xff".to_vec(), b"\x81\xdb\xff\xff\xff\xff".to_vec()];
    let nested = [b"[".repeat(16_000), b"{\"a\":".repeat(3_000), b"\x91".repeat(16_000), b"\x81\xa1a".repeat(5_000)];
    for body in nested.into_iter().chain(huge_claims).chain([b"[]".to_vec(), b"\xff\xfe{\0".to_vec()]) {
        assert_eq!(reason(&body), RefusalReason::Unreadable);
    }
    assert_eq!(reason(&[b' '; DemandLimits::MESSAGE_BYTES + 1]), RefusalReason::OverLimit);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_message_is_refused_briefly_or_is_within_the_limits(
        format in 0..3_usize,
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut body = [example().to_string().into(), packed(&example()), event("data", example()).into()][format].clone();
        for (at, byte) in damage {
            *at.get_mut(&mut body) = byte;
        }
        match bytes(body) {
            Ok(demand) => prop_assert!(demand.room.count == 0 || demand.room.count <= 10_000 && demand.from < demand.until),
            Err(refusal) => prop_assert!(refusal.to_string().len() < 600),
        }
    }
}

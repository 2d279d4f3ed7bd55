//! The journal and the logs hold no secret, and a journal that was altered does not replay.

use std::collections::{BTreeMap, btree_map::Entry};

use loadline_formats::{Draft, Stored};
use loadline_journal::Log;
use loadline_sandbox::{Effect, When};
use loadline_state::{Event, Record, Role};
use loadline_tests::{
    Setup, TIMEOUT, World,
    cloud::Call,
    objects::{filling, pool},
    services::{Ended, loadline, run_to_end},
};
use serde_json::json;

#[tokio::test]
async fn no_secret_reaches_the_journal_or_the_logs_however_detailed() {
    let world = World::start(Setup { log: Some("trace"), ..Setup::default() }).await;
    let (token, secret) = (world.cloud.token(), "correct-horse-battery");
    let message = Some(format!("could not look up the token {token}"));
    world.cloud.inject_once(Call::ListNodePools, Effect::Error { status: 500, when: When::Before, message });
    world.recorded(0, "the cloud has quoted the token", |event| matches!(event, Event::CloudCallFailed { .. })).await;

    world.kube.create(pool("general", json!({}))).await;
    let web = filling("web", 1)
        .with_container("env", json!([{ "name": "PASSWORD", "value": secret }]))
        .with_container("args", json!(["--password", secret]));
    let mut pod = web.clone().pod();
    pod["metadata"]["annotations"] = json!({ "kubectl.kubernetes.io/last-applied-configuration": pod.to_string() });
    world.kube.create(pod).await;
    world.kube.create(web).await;
    world.runs("web", 2).await;
    world.settles().await;

    // The search would find them: what may be recorded of the pods is there as plain bytes.
    let stored = world.journal.stored().await;
    assert!(stored.iter().any(|message| String::from_utf8_lossy(&message.bytes).contains("default/web")));
    assert!(world.services.logs().contains(r#""target":"async_nats"#), "RUST_LOG had no effect");
    world.assert_never_written(secret).await;
    world.finish().await;
}

#[tokio::test]
async fn an_altered_decision_fails_the_replay_even_with_the_chain_made_good() {
    let world = World::start(Setup::default()).await;
    let (small, medium) = (world.cloud.small, world.cloud.medium);
    world.kube.create(pool("general", json!({ "sizes": [small] }))).await;
    world.kube.create(filling("web", 1)).await;
    world.runs("web", 1).await;
    // So that a later message on the sizer's subject carries the purchase's hash.
    world.reconfigure(|_| ()).await;

    let mut stored = world.journal.stored().await;
    let mut records: Vec<Record> = stored.iter().map(|message| message.decode().unwrap()).collect();
    for faithful in [copy_bytes(&world, "same-bytes", &stored).await, rewrite(&world, "same-events", &records).await] {
        assert_eq!(faithful.code, Some(0), "{}", faithful.output);
    }

    let at = records.iter().position(|record| matches!(record.events[..], [Event::Buy(_), ..])).unwrap();
    let seq = records[at].seq;
    let mut bytes = stored[at].bytes.to_vec();
    let size = bytes.windows(small.len()).position(|window| window == small.as_bytes()).unwrap();
    bytes[size] ^= 1;
    stored[at].bytes = bytes.into();
    let crude = copy_bytes(&world, "crude", &stored).await;
    assert_eq!(crude.code, Some(1), "{}", crude.output);
    assert!(crude.output.contains(&format!("message {seq} is damaged: it was changed")), "{}", crude.output);

    let Event::Buy(buy) = &mut records[at].events[0] else { unreachable!() };
    buy.size = medium.to_owned();
    let careful = rewrite(&world, "careful", &records).await;
    assert_eq!(careful.code, Some(1), "{}", careful.output);
    let named = [&format!("message {seq} of sizer"), "decided otherwise", medium, small];
    assert!(named.iter().all(|part| careful.output.contains(part)), "{}", careful.output);
    assert!(!careful.output.contains("damaged"), "{}", careful.output);
    world.finish().await;
}

/// Stores the messages as they are, as the journal of another cluster, and replays that.
async fn copy_bytes(world: &World, cluster: &str, messages: &[Stored]) -> Ended {
    drop(world.nats.journal(cluster, TIMEOUT, true).follow().await.unwrap());
    let client = async_nats::connect(world.sandbox.nats().url()).await.unwrap();
    let jetstream = async_nats::jetstream::ContextBuilder::new().timeout(TIMEOUT).build(client);
    for message in messages {
        let subject = format!("loadline.v1.{cluster}.{}", message.role.subject());
        let ack = jetstream.publish(subject, message.bytes.clone()).await.unwrap().await.unwrap();
        assert_eq!(ack.sequence, message.seq);
    }
    replay(world, cluster).await
}

/// The same through the journal's own writer, which gives every message its right hash.
async fn rewrite(world: &World, cluster: &str, records: &[Record]) -> Ended {
    let log = world.nats.journal(cluster, TIMEOUT, true);
    let mut pens = BTreeMap::<Role, _>::new();
    for record in records {
        let draft = || Draft { now: record.now, basis: record.basis, events: record.events.clone(), trace: None };
        match pens.entry(record.role) {
            Entry::Vacant(slot) => drop(slot.insert(log.become_leader(record.role, &draft).await.unwrap())),
            Entry::Occupied(mut journal_writer) => journal_writer.get_mut().append(draft()).await.unwrap(),
        }
    }
    replay(world, cluster).await
}

async fn replay(world: &World, cluster: &str) -> Ended {
    let config = world.services.variant(cluster, |config| config["clusters"][0]["name"] = cluster.into());
    run_to_end(loadline(&["replay", "--config"]).arg(config)).await
}

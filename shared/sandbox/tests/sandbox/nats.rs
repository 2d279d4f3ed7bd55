//! The sandbox's NATS servers start, stop and keep their data.

use async_nats::jetstream::{self, stream};
use loadline_sandbox::Nats;

async fn connect(url: &str) -> jetstream::Context {
    let mut context = jetstream::new(async_nats::connect(url).await.unwrap());
    context.set_timeout(std::time::Duration::from_secs(60));
    context
}

async fn store_one_message(url: &str, num_replicas: usize) {
    let context = connect(url).await;
    context.create_stream(stream::Config { name: "notes".into(), num_replicas, ..Default::default() }).await.unwrap();
    context.publish("notes", "hello".into()).await.unwrap().await.unwrap();
}

#[tokio::test]
async fn a_restarted_server_keeps_its_port_and_its_messages() {
    let dir = tempfile::tempdir().unwrap();
    let nats = Nats::start(dir.path(), 1).await.unwrap();
    let url = nats.url();
    store_one_message(&url, 1).await;

    nats.kill(0);
    assert!(async_nats::connect(&url).await.is_err());
    nats.check().expect("it was told to stop");
    nats.restart(0).await.unwrap();
    assert_eq!(connect(&url).await.get_stream("notes").await.unwrap().cached_info().state.messages, 1);
}

#[tokio::test]
async fn three_servers_take_a_replicated_stream_at_once_and_come_back_from_a_full_stop() {
    let dir = tempfile::tempdir().unwrap();
    let nats = Nats::start(dir.path(), 3).await.unwrap();
    assert_eq!(nats.url().split(',').count(), 3);
    store_one_message(&nats.urls()[2], 3).await;

    (0..3).for_each(|index| nats.kill(index));
    for index in 0..3 {
        nats.restart(index).await.unwrap();
    }
    assert_eq!(connect(&nats.urls()[0]).await.query_account().await.unwrap().streams, 1);
}

#[tokio::test]
async fn two_servers_are_refused() {
    let dir = tempfile::tempdir().unwrap();
    let error = Nats::start(dir.path(), 2).await.unwrap_err();
    assert_eq!(error.to_string(), "NATS runs on 1 or 3 servers, not 2");
}

//! The inbox of demand events, and the permissions of its publishers.

use std::{fs, process::Command, time::Duration};

use futures::StreamExt;
use loadline_journal::{Inbox, InboxMessage, JetStreamInbox, Nats, NatsConfig};
use loadline_sandbox::{Port, Process, Tool};
use loadline_state::Role::PodObserver;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, sync::mpsc::Receiver};
use tokio_util::sync::CancellationToken;

use crate::{connecting::user, support::*};

async fn next(messages: &mut Receiver<InboxMessage>) -> InboxMessage {
    tokio::time::timeout(Duration::from_secs(60), messages.recv()).await.unwrap().unwrap()
}

async fn send(nats: &Nats, namespace: &str, body: &str) -> u64 {
    eventually(async || nats.send_demand("prod", namespace, body.into()).await.ok()).await
}

#[tokio::test]
async fn nothing_is_lost_to_a_malformed_header_a_full_inbox_or_one_that_is_made_anew() {
    let dir = tempfile::tempdir().unwrap();
    let server = loadline_sandbox::Nats::start(dir.path(), 1).await.unwrap();
    let config = NatsConfig { url: server.url(), max_bytes: 1 << 20, ..NatsConfig::default() };
    let nats = Nats::connect(&config, "test").await.unwrap();
    let inbox = JetStreamInbox::new(config, "prod", CancellationToken::new());
    let mut messages = inbox.open();
    send(&nats, "shop", "first").await;
    let first = next(&mut messages).await;
    assert_eq!((first.namespace.as_str(), first.position.sequence, &first.body[..]), ("shop", 1, &b"first"[..]));

    let mut raw = tokio::net::TcpStream::connect(server.url().trim_start_matches("nats://")).await.unwrap();
    let malformed = "HPUB loadline.inbox.prod.shop 8 11\r\njunk\r\n\r\nbad\r\n".repeat(50);
    raw.write_all(format!("CONNECT {{\"headers\":true,\"verbose\":false}}\r\n{malformed}").as_bytes()).await.unwrap();
    for _ in 0..50 {
        assert_eq!(next(&mut messages).await.body, "bad");
    }

    let mut stored = 0;
    while nats.send_demand("prod", "shop", vec![b' '; 60_000]).await.is_ok() {
        stored += 1;
    }
    assert_eq!(stored, 4);
    let mut last = first.position;
    for _ in 0..stored {
        last = next(&mut messages).await.position;
    }
    eventually(async || inbox.discard(last).await.ok()).await;
    nats.send_demand("prod", "shop", vec![b' '; 60_000]).await.unwrap();
    assert_eq!(next(&mut messages).await.position.sequence, last.sequence + 1);

    nats.client().request("$JS.API.STREAM.DELETE.loadline_inbox_prod", "".into()).await.unwrap();
    assert_eq!(send(&nats, "shop", "anew").await, 1);
    assert_eq!(next(&mut messages).await.body, "anew");
    inbox.discard(first.position).await.unwrap();
    assert_eq!(next(&mut inbox.open()).await.body, "anew");
}

#[tokio::test]
async fn the_manuals_publisher_is_tied_to_its_namespace_and_cannot_read_the_journal() {
    let manual = include_str!("../../../../docs/reference/demand-publishers.md");
    let publisher: Value =
        serde_json::from_str(manual.split("```json").nth(1).unwrap().split("```").next().unwrap()).unwrap();
    let (dir, port) = (tempfile::tempdir().unwrap(), Port::reserve().unwrap());
    let path = |name| dir.path().join(name);
    let settings = json!({
        "listen": port.address().to_string(),
        "jetstream": { "store_dir": path("store") },
        "authorization": { "users": [user(PodObserver), publisher] },
    });
    fs::write(path("nats.conf"), format!("{settings:#}")).unwrap();
    let mut command = Command::new(Tool::NatsServer.find().await.unwrap());
    let _server = Process::spawn(command.arg("--config").arg(path("nats.conf")), &path("log")).unwrap();
    let login = |login: &str| NatsConfig { url: format!("nats://{login}@{}", port.address()), ..NatsConfig::default() };
    let ci = eventually(async || Nats::connect(&login("ci:change%20me"), "any name").await.ok()).await;
    let inbox = JetStreamInbox::new(login("pod-observer:pass%2Cword"), "prod", CancellationToken::new());
    let mut messages = inbox.open();

    let mut answers = ci.demand_answers("prod", "build").await.unwrap();
    send(&ci, "build", "ours").await;
    let message = next(&mut messages).await;
    inbox.answer(vec![(message.namespace, b"heard".to_vec())]).await.unwrap();
    inbox.discard(message.position).await.unwrap();
    assert_eq!(answers.next().await.unwrap().payload, "heard");
    let violations = || fs::read_to_string(path("log")).unwrap().matches("Violation").count();
    assert_eq!(violations(), 0);

    let forbidden =
        ["loadline.inbox.prod.shop", "loadline.demands.prod.build", "$JS.API.STREAM.MSG.GET.loadline_journal_prod"];
    for subject in forbidden {
        ci.client().publish(subject, "theirs".into()).await.unwrap();
    }
    let _denied =
        [ci.demand_answers("prod", "shop").await.unwrap(), ci.client().subscribe("loadline.v1.>").await.unwrap()];
    eventually(async || (violations() == 5).then_some(())).await;
    assert_eq!(send(&ci, "build", "ours again").await, 2);
    assert_eq!(next(&mut messages).await.body, "ours again");
}

//! Connection errors, the minimum server version, and the permissions that the manual lists.

use std::{fs, process::Command};

use loadline_journal::{Log, Nats, NatsConfig};
use loadline_sandbox::{Port, Process, Tool};
use loadline_state::Role::{self, PodObserver, QuotaGate, Sizer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

async fn refusal(url: String) -> String {
    format!("{:#}", Nats::connect(&NatsConfig { url, ..NatsConfig::default() }, "test").await.unwrap_err())
}

#[tokio::test]
async fn a_failure_to_connect_names_the_server_and_never_the_password() {
    let port = Port::reserve().unwrap();
    let at = port.address();
    let message = refusal(format!("nats://me:hunter2@{at}")).await;
    assert!(message.starts_with(&format!("cannot connect to NATS at {at}: ")), "{message}");
    for login in ["me:hunter2", "hunter2", "me:hunter2/x", "me:hunter2%zz", "me:1,hunter2", "me:hunter2,x"] {
        let message = refusal(format!("nats://{login}@{at}")).await;
        assert!(!message.contains("hunter2"), "{message}");
    }
    assert!(refusal(String::new()).await.starts_with("URL 1 of nats.url is not like nats://HOST:PORT"));
}

#[tokio::test]
async fn an_old_server_is_refused() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let at = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
        writer.write_all(b"INFO {\"version\":\"2.10.26\",\"max_payload\":1048576}\r\n").await.unwrap();
        let mut lines = BufReader::new(reader).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            if line == "PING" {
                writer.write_all(b"PONG\r\n").await.unwrap();
            }
        }
    });
    let expected = format!("NATS at {at} is version \"2.10.26\", and loadline needs 2.10.27 or later");
    assert_eq!(refusal(at.to_string()).await, expected);
}

/// A user with the subjects in the manual's table of permissions, and no others.
pub(crate) fn user(role: Role) -> Value {
    let manual = include_str!("../../../../docs/reference/journal.md").split_once("## Permissions").unwrap().1;
    let rows = manual.lines().filter_map(|line| line.strip_prefix("| ")?.split_once(" | "));
    let own = rows.filter(|(who, _)| ["Every reader", "Every service", role.name()].contains(who));
    let subjects = own.flat_map(|(_, cell)| cell.split('`').skip(1).step_by(2));
    let filled = |subject: &str| {
        subject.replace("<cluster>", "prod").replace("<subject>", role.subject()).replace("<service>", role.name())
    };
    let publish: Vec<_> = subjects.map(filled).collect();
    let permissions = json!({ "publish": publish, "subscribe": format!("_INBOX_{role}.>") });
    json!({ "user": role.name(), "password": "pass,word", "permissions": permissions })
}

#[tokio::test]
async fn the_manuals_permissions_are_enough_and_keep_a_service_to_its_own_subject() {
    let (dir, port) = (tempfile::tempdir().unwrap(), Port::reserve().unwrap());
    let path = |name| dir.path().join(name);
    let settings = json!({
        "listen": port.address().to_string(),
        "jetstream": { "store_dir": path("store") },
        "authorization": { "users": [user(PodObserver), user(Sizer)] },
    });
    fs::write(path("nats.conf"), format!("{settings:#}")).unwrap();
    fs::write(path("password"), "pass,word\n").unwrap();
    let mut command = Command::new(Tool::NatsServer.find().await.unwrap());
    let _server = Process::spawn(command.arg("--config").arg(path("nats.conf")), &path("log")).unwrap();

    let mut config = NatsConfig {
        url: port.address().to_string(),
        user: Some("pod-observer".into()),
        password_file: Some(path("password")),
        ..NatsConfig::default()
    };
    for max_bytes in [1 << 20, 2 << 20] {
        config.max_bytes = max_bytes;
        let observer = eventually(async || Nats::connect(&config, "observer").await.ok()).await;
        become_leader(&observer.journal("prod", LONG_LEASE, true), PodObserver, "pods").await.release().await;
    }
    let config = NatsConfig { url: format!("nats://sizer:pass%2Cword@{}", port.address()), ..NatsConfig::default() };
    let sizer = Nats::connect(&config, "any name").await.unwrap();
    let log = sizer.journal("prod", LONG_LEASE, false);
    become_leader(&log, Sizer, "plans").await.release().await;
    assert_eq!(texts(&mut log.follow().await.unwrap(), 3).await, ["pods", "pods", "plans"]);
    let consumers = async || {
        let info = sizer.client().request(format!("$JS.API.STREAM.INFO.{JOURNAL}"), "".into()).await.unwrap();
        (serde_json::from_slice::<Value>(&info.payload).unwrap()["state"]["consumer_count"] == 0).then_some(())
    };
    eventually(consumers).await;
    let violations = || fs::read_to_string(path("log")).unwrap().matches("Violation").count();
    assert_eq!(violations(), 0);

    for subject in
        [format!("loadline.v1.prod.{}", QuotaGate.subject()), format!("$KV.loadline_leases.prod.{QuotaGate}")]
    {
        sizer.client().publish(subject, "approved".into()).await.unwrap();
    }
    eventually(async || (violations() == 2).then_some(())).await;
    assert_eq!(verified_texts(&log).await.len(), 3);
}

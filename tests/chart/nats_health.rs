//! The probes of a NATS server that has no quorum. The sandbox calls every pod ready, so only this shows them.

use std::{process::Command, time::Duration};

use loadline_sandbox::{Port, Process, Tool};

use crate::{
    install::{TIMEOUT, http},
    kubelet::loadline,
};

/// With no port it has no address, as a pending pod has none, and no DNS server is asked.
const PENDING: &str = "pending";

#[tokio::test]
async fn a_lone_server_holds_up_a_rollout_unless_the_others_are_pending_or_lack_tls() {
    let dir = tempfile::tempdir().unwrap();
    let [client, monitor, own, second, third] = [(); 5].map(|()| Port::reserve().unwrap());
    let [own, second, third] = [&own, &second, &third].map(|port| port.address().to_string());
    let mut nats = Command::new(Tool::NatsServer.find().await.unwrap());
    nats.args(["--addr", "127.0.0.1", "--jetstream", "--name", "lone", "--cluster_name", "three"]);
    nats.args(["--port", &client.number().to_string(), "--http_port", &monitor.number().to_string()]);
    nats.args(["--cluster", &format!("nats://{own}"), "--routes", &format!("nats://{second},nats://{third}")]);
    let _nats = Process::spawn(nats.arg("--store_dir").arg(dir.path()), &dir.path().join("nats.log")).unwrap();

    for (servers, started) in [
        ([&own[..], &second, &third], 503),
        ([&own, &second, PENDING], 503),
        ([&own, PENDING, PENDING], 200),
        // The server that this test runs has no TLS.
        ([&second, &own, &own], 200),
        ([&second, &third, &own], 503),
        // DNS does not work, so nothing is known of the others.
        ([PENDING; 3], 503),
    ] {
        let port = Port::reserve().unwrap();
        let mut command = loadline();
        command.args(["nats-health", "--listen", &port.address().to_string()]);
        command.args(["--monitor", &monitor.address().to_string(), "--own", servers[0]]).args(servers);
        let relay = Process::spawn(&command, &dir.path().join("health.log")).unwrap();
        let status = async |path: &str| {
            let reply = http().get(format!("http://{}{path}", port.address())).send().await;
            reply.ok().map(|reply| reply.status().as_u16())
        };
        let alive = async {
            while status("/alive").await != Some(200) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        assert!(tokio::time::timeout(TIMEOUT, alive).await.is_ok(), "{}", relay.log_tail());
        assert_eq!(status("/started").await, Some(started), "{servers:?}");
        assert!(started != 200 || status("/ready").await == Some(200));
    }
}

//! Real NATS servers with JetStream.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::process::Server;
use crate::{Port, Tool};

/// Servers that start at the same moment sometimes form a cluster that can never place three replicas of a stream.
const CLUSTER_ATTEMPTS: usize = 4;
const CLUSTER_TIMEOUT: Duration = Duration::from_secs(10);

/// One NATS server, or a cluster of three, on loopback and with no login. Dropping it kills them.
#[derive(Debug)]
pub struct Nats {
    members: Vec<Member>,
}

#[derive(Debug)]
struct Member {
    server: Server,
    ports: Ports,
    store: PathBuf,
}

#[derive(Debug)]
struct Ports {
    client: Port,
    route: Port,
    monitor: Port,
}

impl Nats {
    /// Keeps data and logs in `dir`, and returns once JetStream works.
    pub async fn start(dir: &Path, servers: usize) -> Result<Self> {
        ensure!(matches!(servers, 1 | 3), "NATS runs on 1 or 3 servers, not {servers}");
        let program = Tool::NatsServer.find().await?;
        std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        let ports = (0..servers)
            .map(|_| Ok(Ports { client: Port::reserve()?, route: Port::reserve()?, monitor: Port::reserve()? }))
            .collect::<Result<Vec<_>>>()?;
        let routes: Vec<_> = ports.iter().map(|ports| format!("nats://{}", ports.route.address())).collect();

        let mut members = Vec::new();
        for (index, ports) in ports.into_iter().enumerate() {
            let name = format!("nats-{index}");
            let mut command = Command::new(&program);
            command.args(["--addr", "127.0.0.1", "--jetstream", "--name", &name]);
            command.args(["--port", &ports.client.number().to_string()]);
            command.args(["--http_port", &ports.monitor.number().to_string()]);
            let store = dir.join(&name);
            command.arg("--store_dir").arg(&store);
            if servers > 1 {
                command.args(["--cluster_name", "sandbox", "--cluster", &routes[index], "--routes", &routes.join(",")]);
            }
            members.push(Member { server: Server::start(command, dir.join(format!("{name}.log")))?, ports, store });
        }
        let nats = Self { members };
        for _ in 0..CLUSTER_ATTEMPTS {
            futures::future::try_join_all(nats.members.iter().map(Member::until_ready)).await?;
            if servers == 1 || nats.members[0].places_three_copies().await {
                return Ok(nats);
            }
            nats.members.iter().for_each(|member| member.server.stop());
            for member in &nats.members {
                std::fs::remove_dir_all(&member.store)?;
                member.server.restart()?;
            }
        }
        anyhow::bail!("the three NATS servers do not form one cluster; their logs are in {}", dir.display())
    }

    /// The URLs of all servers, separated by commas.
    pub fn url(&self) -> String {
        self.urls().join(",")
    }

    pub fn urls(&self) -> Vec<String> {
        self.members.iter().map(|member| format!("nats://{}", member.ports.client.address())).collect()
    }

    /// Ends a server, counted from 0, with SIGKILL. Its port and its data are kept.
    ///
    /// # Panics
    /// If there is no such server.
    pub fn kill(&self, index: usize) {
        self.members[index].server.stop();
    }

    /// Sends a server SIGSTOP, or SIGCONT.
    pub fn freeze(&self, index: usize, frozen: bool) -> Result<()> {
        self.members.get(index).with_context(|| format!("there is no NATS server {index}"))?.server.freeze(frozen)
    }

    /// Where a server keeps its streams.
    pub fn store(&self, index: usize) -> Option<&Path> {
        Some(&self.members.get(index)?.store)
    }

    /// Starts a server again, killing it first if it runs. If most servers are then up, waits until JetStream works.
    pub async fn restart(&self, index: usize) -> Result<()> {
        let member = self.members.get(index).with_context(|| format!("there is no NATS server {index}"))?;
        member.server.restart()?;
        let running: Vec<_> = self.members.iter().filter(|member| !member.server.is_stopped()).collect();
        if running.len() * 2 > self.members.len() {
            futures::future::try_join_all(running.into_iter().map(Member::until_ready)).await?;
            return Ok(());
        }
        member
            .server
            .until_ready(|| async { Ok(TcpStream::connect(member.ports.client.address()).await.map(drop)?) })
            .await
    }

    /// Fails, with the end of its log, if a server has died by itself.
    pub fn check(&self) -> Result<()> {
        self.members.iter().try_for_each(|member| member.server.check())
    }
}

impl Member {
    async fn until_ready(&self) -> Result<()> {
        let http = crate::loopback_client()?;
        let health = format!("http://{}/healthz?js-server-only=true", self.ports.monitor.address());
        let probe = || async {
            http.get(&health).send().await?.error_for_status()?;
            // A request that arrives during an election is never answered.
            tokio::time::timeout(Duration::from_secs(1), self.ask_jetstream("INFO", ""))
                .await
                .context("JetStream is silent")?
        };
        self.server.until_ready(probe).await
    }

    async fn places_three_copies(&self) -> bool {
        let ask = async |call, body| {
            let answer = tokio::time::timeout(Duration::from_secs(2), self.ask_jetstream(call, body)).await;
            answer.is_ok_and(|answer| answer.is_ok())
        };
        let placed = async {
            let stream = r#"{"name":"probe","storage":"memory","num_replicas":3}"#;
            while !(ask("STREAM.CREATE.probe", stream).await && ask("STREAM.DELETE.probe", "").await) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(CLUSTER_TIMEOUT, placed).await.is_ok()
    }

    /// Only JetStream's leader answers.
    async fn ask_jetstream(&self, call: &str, body: &str) -> Result<()> {
        let mut stream = TcpStream::connect(self.ports.client.address()).await?;
        let inbox = format!("_INBOX.{}", uuid::Uuid::new_v4().simple());
        let request = format!(
            "CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\nPUB $JS.API.{call} {inbox} {}\r\n{body}\r\n",
            body.len()
        );
        stream.write_all(request.as_bytes()).await?;
        let mut lines = BufReader::new(stream).lines();
        loop {
            let line = lines.next_line().await?.context("the server hung up")?;
            if line.starts_with('{') {
                ensure!(!line.contains("\"error\""), "JetStream answers {line}");
                return Ok(());
            }
        }
    }
}

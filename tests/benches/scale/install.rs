//! The six services, with their default periods, on real NATS; and what they use of the machine.

use std::{path::Path, process::Command, time::Duration};

use loadline_journal::{Nats, NatsConfig};
use loadline_sandbox::{Emulator, Process};
use loadline_state::Role;
use serde_json::{Value, json};

const TICKS_PER_SECOND: f64 = 100.0;

pub(crate) struct Install {
    pub(crate) nats: Nats,
    services: Vec<(Role, Process)>,
    _server: loadline_sandbox::Nats,
}

impl Install {
    /// Each cluster is a kubeconfig and a cloud, and is named by its place, from `c0`.
    pub(crate) async fn start(dir: &Path, clusters: &[(&Path, &Emulator)]) -> Self {
        let server = loadline_sandbox::Nats::start(&dir.join("nats"), 1).await.unwrap();
        let entry = |(number, (kubeconfig, cloud)): (usize, &(&Path, &Emulator))| {
            let token = dir.join(format!("token-{number}"));
            std::fs::write(&token, cloud.token()).unwrap();
            let provider = json!({ "clusterId": cloud.cluster_id(), "tokenFile": token, "apiUrl": cloud.url() });
            json!({ "name": format!("c{number}"), "kubeconfig": kubeconfig, "provider": { "digitalocean": provider } })
        };
        let nats = json!({ "url": server.url(), "maxBytes": format!("{}Mi", (1_024 / clusters.len()).max(32)) });
        let config =
            json!({ "nats": nats, "clusters": clusters.iter().enumerate().map(entry).collect::<Vec<Value>>() });
        std::fs::write(dir.join("loadline.yaml"), config.to_string()).unwrap();
        let start = |role: Role| {
            let mut command = Command::new(loadline_tests::binary());
            command.args(["run", role.name(), "--listen", "127.0.0.1:0", "--config"]).arg(dir.join("loadline.yaml"));
            (role, Process::spawn(&command, &dir.join(format!("{role}.log"))).unwrap())
        };
        let nats = Nats::connect(&NatsConfig { url: server.url(), ..NatsConfig::default() }, "scale").await.unwrap();
        Self { nats, services: Role::ALL.map(start).into(), _server: server }
    }

    pub(crate) fn check(&mut self) {
        self.services.iter_mut().for_each(|(_, process)| process.check().unwrap());
    }

    pub(crate) fn log_tails(&self) -> String {
        self.services.iter().map(|(_, process)| process.log_tail() + "\n").collect()
    }

    fn read(process: &Process, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", process.id())).unwrap()
    }

    /// Each service's highest resident memory, in MiB.
    pub(crate) fn peaks(&self) -> Vec<(Role, f64)> {
        let peak = |process| {
            let status = Self::read(process, "status");
            let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
            line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1_024.0
        };
        self.services.iter().map(|(role, process)| (*role, peak(process))).collect()
    }

    /// The percentage of one core that all of them use together over the next while.
    pub(crate) async fn load_over(&self, length: Duration) -> f64 {
        let ticks = || -> f64 {
            let own = |process| -> f64 {
                Self::read(process, "stat").split_whitespace().skip(13).take(2).map(|n| n.parse::<f64>().unwrap()).sum()
            };
            self.services.iter().map(|(_, process)| own(process)).sum()
        };
        let before = ticks();
        tokio::time::sleep(length).await;
        (ticks() - before) / TICKS_PER_SECOND / length.as_secs_f64() * 100.0
    }

    pub(crate) async fn journal_bytes(&self) -> u64 {
        let jetstream = async_nats::jetstream::new(self.nats.client().clone());
        jetstream.get_stream("loadline_journal_c0").await.unwrap().cached_info().state.bytes
    }
}

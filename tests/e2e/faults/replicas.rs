//! Two processes for each service, which can be killed, frozen and started again.

use std::{collections::BTreeMap, path::PathBuf};

use loadline_model::Role;
use loadline_sandbox::{Process, Signal};

use crate::harness::{
    World,
    services::{end_of, loadline},
};

pub(crate) type Replica = (Role, usize);

pub(crate) struct Replicas {
    config: PathBuf,
    running: BTreeMap<Replica, Process>,
}

impl Replicas {
    pub(crate) fn new(world: &World) -> Self {
        Self { config: world.sandbox.config(), running: BTreeMap::new() }
    }

    /// It logs where [`World::finish`] looks.
    pub(crate) fn start(&mut self, replica: Replica) {
        let mut command = loadline(&["run", replica.0.name(), "--config"]);
        let log = self.config.with_file_name(format!("{}.log", replica.0));
        self.running.insert(replica, Process::spawn(command.arg(&self.config), &log).unwrap());
    }

    /// None may have ended by itself.
    pub(crate) fn kill(&mut self, replica: Replica) {
        self.running.remove(&replica).unwrap().check().unwrap();
    }

    pub(crate) fn signal(&mut self, replica: Replica, signal: Signal) {
        self.running.get_mut(&replica).unwrap().signal(signal).unwrap();
    }

    pub(crate) async fn stop(&mut self, replica: Replica) {
        self.signal(replica, Signal::SIGTERM);
        let ended = end_of(self.running.remove(&replica).unwrap()).await;
        assert_eq!(ended.code, Some(0), "{replica:?} did not stop cleanly");
    }

    pub(crate) async fn stop_all(mut self) {
        while let Some(replica) = self.running.keys().next().copied() {
            self.stop(replica).await;
        }
    }
}

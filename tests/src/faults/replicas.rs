//! Two processes for each service, which can be killed, frozen and started again.

use std::{collections::BTreeMap, path::PathBuf};

use loadline_sandbox::{Process, Signal};
use loadline_state::Role;

use crate::{
    World,
    services::{end_of, loadline},
};

pub type Replica = (Role, usize);

pub struct Replicas {
    config: PathBuf,
    running: BTreeMap<Replica, Process>,
}

impl Replicas {
    pub fn new(world: &World) -> Self {
        Self { config: world.sandbox.config(), running: BTreeMap::new() }
    }

    /// The replica logs to the file that [`World::finish`] searches.
    pub fn start(&mut self, replica: Replica) {
        let mut command = loadline(&["run", replica.0.name(), "--config"]);
        let log = self.config.with_file_name(format!("{}.log", replica.0));
        self.running.insert(replica, Process::spawn(command.arg(&self.config), &log).unwrap());
    }

    /// Panics if the replica has already ended by itself.
    pub fn kill(&mut self, replica: Replica) {
        self.running.remove(&replica).unwrap().check().unwrap();
    }

    pub fn signal(&mut self, replica: Replica, signal: Signal) {
        self.running.get_mut(&replica).unwrap().signal(signal).unwrap();
    }

    pub async fn stop(&mut self, replica: Replica) {
        self.signal(replica, Signal::SIGTERM);
        let ended = end_of(self.running.remove(&replica).unwrap()).await;
        assert_eq!(ended.code, Some(0), "{replica:?} did not stop cleanly");
    }

    pub async fn stop_all(mut self) {
        while let Some(replica) = self.running.keys().next().copied() {
            self.stop(replica).await;
        }
    }
}

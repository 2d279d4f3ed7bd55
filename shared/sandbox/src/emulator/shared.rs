//! The state that the emulator's API, its control endpoint and its kubelets share.

use std::sync::{Mutex, MutexGuard, Weak};
use std::time::Instant;

use jiff::Timestamp;
use tokio::runtime::Handle;

use super::actions::Action;
use super::cloud::{Cloud, Machine};
use super::dialect::Dialect;
use super::faults::Faults;
use super::kubelet::downtime::Downtime;
use super::limits::Limiter;
use super::records::Records;
use crate::lock;
use crate::process::Server;

pub(super) struct Shared {
    pub(super) url: String,
    pub(super) dialect: &'static dyn Dialect,
    pub(super) kubernetes: Option<Kubernetes>,
    pub(super) runtime: Handle,
    /// Locked before any other mutex.
    pub(super) cloud: Mutex<Cloud>,
    pub(super) faults: Mutex<Faults>,
    pub(super) limiter: Mutex<Limiter>,
    pub(super) records: Mutex<Records>,
    pub(super) downtime: Mutex<Downtime>,
    /// Set where controllers run the machines. They carry out the console's actions, as edits of their objects.
    pub(super) queued_actions: Option<Mutex<Vec<Action>>>,
}

pub(super) struct Kubernetes {
    pub(super) client: kube::Client,
    pub(super) api_server: Weak<Server>,
}

impl Shared {
    /// The cloud as it is at this instant.
    pub(super) fn cloud(&self) -> MutexGuard<'_, Cloud> {
        let mut cloud = lock(&self.cloud);
        cloud.advance(Instant::now());
        cloud
    }

    pub(super) fn clear_faults(&self) {
        lock(&self.faults).active().iter().for_each(|(_, injected)| injected.clear());
    }

    pub(super) fn bill(&self) -> u64 {
        let cloud = self.cloud();
        let charge =
            |machine: &Machine| self.dialect.charge(machine, machine.deleted_at.unwrap_or_else(Timestamp::now));
        cloud.machines().chain(&cloud.deleted).map(charge).sum()
    }
}

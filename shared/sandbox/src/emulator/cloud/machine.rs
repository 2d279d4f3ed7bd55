//! The lifecycle of one emulated machine.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::size::Size;
use super::taint::Taint;
use crate::emulator::settings::{Settings, SoldOut};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum MachineState {
    Provisioning,
    /// Sold out, in the manner of [`SoldOut::Failed`].
    Failed,
    Running,
    Draining,
    Deleting,
    Deleted,
}

/// Why a machine was deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Removal {
    ById,
    Replaced,
    /// The cloud chose it, because its pool's count was lowered.
    LowerCount,
    PoolDeleted,
    Console,
    Upgrade,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Sickness {
    /// The kubelet is dead: the Node and its pods are not ready, and deleted pods stay terminating.
    pub not_ready: bool,
    pub lost_gpus: u32,
    pub cured_by_reboot: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    pub id: String,
    /// Counts up. It is DigitalOcean's droplet id.
    pub number: u64,
    /// Also the name of its Node. The cloud's API does not show it at first.
    pub name: String,
    /// The name of its pool when it was made.
    pub pool: String,
    pub size: String,
    pub state: MachineState,
    pub created_at: Timestamp,
    /// When its Node was first ready.
    pub ready_at: Option<Timestamp>,
    pub deleted_at: Option<Timestamp>,
    /// Set from the moment that its deletion is ordered.
    pub removal: Option<Removal>,
    /// Its unfinished pods, as `namespace/name`, without those of DaemonSets and mirror pods.
    pub pods: BTreeSet<String>,
    /// The pods that it had when its deletion was ordered, and any that came later.
    pub pods_at_deletion: BTreeSet<String>,
    /// How many reboots were ordered.
    pub reboots: u32,
    pub sickness: Sickness,
    #[serde(skip)]
    pub(crate) lifecycle: Lifecycle,
}

/// The settings that were fixed when the machine was created, and its progress since.
#[derive(Clone, Debug)]
pub(crate) struct Lifecycle {
    pub size: &'static Size,
    pub cpu_millis: u32,
    pub memory_mib: u32,
    pub has_device_plugin: bool,
    pub startup_taint: Option<Taint>,
    /// How many upgrades the cluster had begun when it was made.
    pub release: u32,
    /// The machine that it will replace in an upgrade. Until then it is not in its pool's count.
    pub surge_for: Option<u64>,
    pub lowers_count_when_gone: bool,
    pub stage: Stage,
    pub updated_at: Timestamp,
    created: Instant,
    boot: Duration,
    gpu_delay: Duration,
    startup_taint_for: Duration,
    sold_out: Option<SoldOut>,
    joins: bool,
    rebooted: Option<(Instant, Duration)>,
    /// When it began to drain or to be deleted.
    terminating_since: Instant,
}

/// What can be seen of a machine from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stage {
    pub named: bool,
    pub registered: bool,
    /// Whether the kubelet works, even if the Node is not ready yet.
    pub alive: bool,
    pub ready: bool,
    pub gpus: u32,
    pub startup_taint: bool,
    pub cordoned: bool,
    pub rebooting: bool,
    /// Changes with each finished reboot.
    pub boots: u32,
}

impl Machine {
    pub(super) fn new(
        (pool, size): (&str, &'static Size),
        number: u64,
        name: String,
        release: u32,
        boot: Duration,
        settings: &Settings,
        now: Instant,
    ) -> Self {
        let allocatable = settings.allocatable.get(size.name).copied().unwrap_or_default();
        let created_at = Timestamp::now();
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            number,
            name,
            pool: pool.to_owned(),
            size: size.name.to_owned(),
            state: MachineState::Provisioning,
            created_at,
            ready_at: None,
            deleted_at: None,
            removal: None,
            pods: BTreeSet::new(),
            pods_at_deletion: BTreeSet::new(),
            reboots: 0,
            sickness: Sickness {
                lost_gpus: if settings.gpus_never_show { u32::MAX } else { 0 },
                ..Sickness::default()
            },
            lifecycle: Lifecycle {
                size,
                cpu_millis: allocatable.cpu_millis.unwrap_or(size.allocatable_cpu_millis),
                memory_mib: allocatable.memory_mib.unwrap_or(size.allocatable_memory_mib),
                has_device_plugin: !settings.gpus_by_claims,
                startup_taint: settings.startup_taint.clone(),
                release,
                surge_for: None,
                lowers_count_when_gone: false,
                stage: Stage::default(),
                updated_at: created_at,
                created: now,
                boot,
                gpu_delay: settings.gpu_delay,
                startup_taint_for: settings.startup_taint_for,
                sold_out: settings.sold_out.get(size.name).copied(),
                joins: !settings.never_join.contains(size.name) && !settings.never_join.contains("*"),
                rebooted: None,
                terminating_since: now,
            },
        }
    }

    /// Whether it is included in its pool's count.
    pub(super) fn counts(&self) -> bool {
        self.removal.is_none() && self.lifecycle.surge_for.is_none()
    }

    pub(crate) fn remove(&mut self, why: Removal, drain: bool, now: Instant) {
        self.removal = Some(why);
        self.pods_at_deletion = self.pods.clone();
        self.state = if drain { MachineState::Draining } else { MachineState::Deleting };
        self.lifecycle.stage.cordoned = drain;
        self.lifecycle.terminating_since = now;
        self.lifecycle.updated_at = Timestamp::now();
    }

    pub(super) fn reboot(&mut self, takes: Duration, now: Instant) {
        self.reboots += 1;
        self.lifecycle.rebooted = Some((now, takes));
        self.lifecycle.stage.rebooting = true;
    }

    pub(crate) fn set_pods(&mut self, pods: BTreeSet<String>) {
        if self.removal.is_some() {
            self.pods_at_deletion.extend(pods.iter().cloned());
        }
        self.pods = pods;
    }

    /// Advances to `now`, and returns whether anything changed.
    pub(super) fn advance(&mut self, settings: &Settings, now: Instant) -> bool {
        let before = (self.state, self.lifecycle.stage);
        self.advance_stage(now);
        let terminating_for = now.duration_since(self.lifecycle.terminating_since);
        let booted = now.duration_since(self.lifecycle.created) >= self.lifecycle.boot;
        match (self.state, self.lifecycle.sold_out) {
            (MachineState::Provisioning, None) if booted => self.state = MachineState::Running,
            (MachineState::Provisioning, Some(SoldOut::Failed)) if booted => self.state = MachineState::Failed,
            (MachineState::Draining, _) if self.pods.is_empty() || terminating_for >= settings.drain_timeout => {
                self.state = MachineState::Deleting;
                self.lifecycle.terminating_since = now;
            }
            (MachineState::Deleting, _) if !settings.deletions_hang && terminating_for >= settings.deletion => {
                self.state = MachineState::Deleted;
                self.deleted_at = Some(Timestamp::now());
            }
            _ => {}
        }
        if self.state != before.0 {
            self.lifecycle.updated_at = Timestamp::now();
        }
        (self.state, self.lifecycle.stage) != before
    }

    fn advance_stage(&mut self, now: Instant) {
        let lifecycle = &mut self.lifecycle;
        let stage = &mut lifecycle.stage;
        // A machine that is deleted while it starts gets no further.
        if lifecycle.sold_out.is_some() || (self.removal.is_some() && self.ready_at.is_none()) {
            return;
        }
        let age = now.duration_since(lifecycle.created);
        let (started, takes) = lifecycle.rebooted.unwrap_or((lifecycle.created, lifecycle.boot));
        let up_for = now.duration_since(started).checked_sub(takes);
        if stage.rebooting && up_for.is_some() {
            stage.rebooting = false;
            stage.boots += 1;
            if self.sickness.cured_by_reboot {
                self.sickness = Sickness::default();
            }
        }
        stage.named = age >= lifecycle.boot / 2;
        stage.registered = stage.named && lifecycle.joins;
        stage.alive = stage.registered && !stage.rebooting && !self.sickness.not_ready;
        stage.ready = stage.alive && age >= lifecycle.boot;
        stage.startup_taint = age < lifecycle.boot.saturating_add(lifecycle.startup_taint_for);
        // A machine that is down reports nothing, so its Node keeps the last figure.
        if stage.ready {
            let shown = lifecycle.size.gpus.as_ref().filter(|_| up_for.is_some_and(|time| time >= lifecycle.gpu_delay));
            stage.gpus = shown.map_or(0, |gpus| gpus.count.saturating_sub(self.sickness.lost_gpus));
            self.ready_at.get_or_insert_with(Timestamp::now);
        }
    }
}

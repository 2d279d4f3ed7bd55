//! One replica of a service, and its leader election status.

use std::sync::Arc;

use loadline_state::{Service, Settings};
use tokio::sync::watch;

use super::Monitor;
use crate::{Clock, EffectRunner, Log};

/// The leader election status of one replica of one service, in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum LeaderStatus {
    #[default]
    Starting,
    /// Following the journal, and ready to become the leader.
    Standby,
    Active,
    /// The replica cannot use the journal, for this reason, and keeps trying.
    Cut(String),
}

/// One replica of a service, for one cluster.
pub struct Runner<S: Service> {
    pub log: Arc<dyn Log>,
    pub effect_runner: Arc<dyn EffectRunner<S::Effect>>,
    pub settings: Settings,
    pub clock: Clock,
    pub leader_status: watch::Sender<LeaderStatus>,
    pub monitor: Option<Arc<dyn Monitor>>,
}

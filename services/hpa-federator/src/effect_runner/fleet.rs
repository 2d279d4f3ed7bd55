//! The configuration that the effect runner is built from.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use loadline_journal::Nats;
use loadline_state::Periods;
use tokio::sync::watch::Receiver;

use super::prometheus::Prometheus;

/// The configured clusters, as the hub sees them.
pub struct Fleet {
    pub hub: String,
    pub clusters: BTreeMap<String, Access>,
    pub hpa_kinds: Vec<HpaKind>,
    pub prometheus: Arc<Prometheus>,
    pub periods: Periods,
    /// `None` until NATS has first answered.
    pub nats: Receiver<Option<Nats>>,
}

pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub dry_run: bool,
}

/// An extra kind of autoscaler, from `hpaKinds`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HpaKind {
    pub group: String,
    pub kind: String,
    /// Field names, joined by dots.
    pub scale_target_ref_path: String,
}

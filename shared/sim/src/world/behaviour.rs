//! The settings and faults of the simulated cloud and cluster.

use std::collections::{BTreeMap, BTreeSet};

use loadline_cloud::CloudError;
use loadline_types::{Kind, Period, Resources, Taint};

/// How the cloud and its nodes behave. It can be changed at any time.
#[derive(Clone, Debug)]
pub struct Behaviour {
    /// From the order of a machine until its Node is ready. It registers at two thirds of that.
    pub boot: Period,
    pub shutdown: Period,
    pub pod_start: Period,
    /// How soon a pod ends once it is told to, within its grace period; `None` for one that uses it all.
    pub pod_stop: Option<Period>,
    pub quota: u32,
    /// The account's limit on CPUs, which is how Civo counts.
    pub cpu_quota: Option<u32>,
    pub sold_out: BTreeSet<String>,
    /// Sizes whose count the cloud accepts and never fills.
    pub stuck: BTreeSet<String>,
    /// Sizes whose machines run, and get no Node.
    pub never_joins: BTreeSet<String>,
    /// How long after its order the cloud first lists a machine.
    pub listed_after: Period,
    /// A machine gets its provider ID only as its Node becomes ready.
    pub late_provider_ids: bool,
    /// A deleted machine stays in its pool's count until it is gone.
    pub count_falls_late: bool,
    /// A label that an agent puts on new nodes, this long after `Ready`.
    pub late_label: Option<(String, String, Period)>,
    /// What the nodes of a size really have, where the size list is wrong.
    pub real_allocatable: BTreeMap<String, Resources>,
    /// How long after `Ready` the GPUs are advertised; `None` for never.
    pub gpus_after: Option<Period>,
    /// A taint that new nodes keep for this long after `Ready`.
    pub startup_taint: Option<(Taint, Period)>,
    /// How long a volume stays attached after its pod has gone.
    pub detach: Period,
    pub upgrading: bool,
    /// How long Cluster API's controllers take to act on a change.
    pub controller_delay: Period,
    /// Nodes that a reboot does not bring back.
    pub incurable: BTreeSet<String>,
    /// Pods that the scheduler places nowhere, for a reason that loadline cannot see. By owner.
    pub unschedulable: BTreeSet<String>,
    /// Kinds whose watches silently deliver nothing.
    pub hung: BTreeSet<Kind>,
    /// What the credit service has for each project. For any other it gives no answer.
    pub credits: BTreeMap<String, i64>,
    /// After a call with no reply, `list_node_pools` shows the cloud as it was before, as if loadline retried without
    /// reading first.
    pub hides_lost_calls: bool,
    /// A drain finds no workload for any pod, so it waits for none.
    pub hides_workloads: bool,
    /// Pods whose eviction admission refuses. By owner.
    pub unevictable: BTreeSet<String>,
    /// Pods that start from now on and never become ready. By owner.
    pub never_ready: BTreeSet<String>,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            boot: Period::secs(90),
            shutdown: Period::secs(10),
            pod_start: Period::secs(5),
            pod_stop: None,
            quota: 500,
            cpu_quota: None,
            sold_out: BTreeSet::new(),
            stuck: BTreeSet::new(),
            listed_after: Period::ZERO,
            late_provider_ids: false,
            count_falls_late: false,
            late_label: None,
            never_joins: BTreeSet::new(),
            real_allocatable: BTreeMap::new(),
            gpus_after: Some(Period::secs(60)),
            startup_taint: None,
            detach: Period::ZERO,
            upgrading: false,
            controller_delay: Period::secs(2),
            incurable: BTreeSet::new(),
            unschedulable: BTreeSet::new(),
            hung: BTreeSet::new(),
            credits: BTreeMap::new(),
            hides_lost_calls: false,
            hides_workloads: false,
            unevictable: BTreeSet::new(),
            never_ready: BTreeSet::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiHealth {
    Up,
    Down,
    /// Writes take effect, but return an error.
    LosesReplies,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Read,
    /// A create, or a new count.
    Grow,
    Delete,
    Reboot,
    /// A write to Cluster API that changes no count.
    Mark,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Not carried out.
    Error(CloudError),
    /// Carried out after this long, with no reply.
    Unanswered(Period),
}

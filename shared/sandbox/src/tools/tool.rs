//! Lists the programs that the sandbox runs.

/// A program that the sandbox can provide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    Etcd,
    ApiServer,
    Scheduler,
    ControllerManager,
    Kubectl,
    NatsServer,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::Scheduler => "kube-scheduler",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::NatsServer => "nats-server",
        }
    }
}

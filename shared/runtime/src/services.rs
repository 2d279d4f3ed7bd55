//! Lists the services, and connects each to Kubernetes, the cloud and NATS.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use futures::future::OptionFuture;
use hpa_federator::{Access, Fleet, HpaFederator};
use loadline_journal::{
    Clock, EffectRunner, JetStreamInbox, LeaderStatus, Logic, Monitor, Nats, NatsConfig, NoEffects, Runner,
};
use loadline_kube::Kubernetes;
use loadline_state::{Role, Service, Settings};
use node_health::NodeHealth;
use pod_observer::PodObserver;
use quota_gate::{QuotaGate, webhook::Webhook};
use scaler_executor::ScalerExecutor;
use sizer::Sizer;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::config::{ClusterConfig, Config};

pub const ROLES: [Role; 6] = Role::ALL;

/// Whether the other services work without this one, so that its absence is not an error.
pub fn is_optional(role: Role) -> bool {
    role == Role::HpaFederator
}

pub fn logics() -> [Logic; 6] {
    [
        Logic::of::<PodObserver>(),
        Logic::of::<NodeHealth>(),
        Logic::of::<Sizer>(),
        Logic::of::<QuotaGate>(),
        Logic::of::<ScalerExecutor>(),
        Logic::of::<HpaFederator>(),
    ]
}

/// One service's work for one cluster.
pub(crate) struct ServiceTask {
    pub(crate) role: Role,
    pub(crate) cluster: ClusterConfig,
    pub(crate) config: Arc<Config>,
    pub(crate) nats_config: NatsConfig,
    /// `None` until NATS has first answered.
    pub(crate) nats: watch::Receiver<Option<Nats>>,
    pub(crate) leader_status: watch::Sender<LeaderStatus>,
    pub(crate) monitor: Option<Arc<dyn Monitor>>,
    pub(crate) stop: CancellationToken,
}

impl ServiceTask {
    /// Runs until stopped. It fails only if the cluster's kubeconfig or provider cannot be used, or its UID read.
    pub(crate) async fn serve(&self) -> Result<()> {
        let trusting = |cluster: Kubernetes| Arc::new(cluster.trusting(self.cluster.tenants.identity.clone()));
        let kubernetes = async || Kubernetes::connect(self.cluster.kubeconfig.as_deref()).await.map(trusting);
        let alive = self.cluster.settings.periods.alive;
        match self.role {
            Role::PodObserver => {
                let inbox = JetStreamInbox::new(self.nats_config.clone(), &self.cluster.name, self.stop.clone());
                let cluster = kubernetes().await?;
                self.run::<PodObserver>(
                    Some(&cluster),
                    pod_observer::effect_runner(cluster.clone(), Arc::new(inbox), alive),
                )
                .await
            }
            Role::NodeHealth => {
                let cluster = kubernetes().await?;
                self.run::<NodeHealth>(Some(&cluster), node_health::effect_runner(cluster.clone(), alive)).await
            }
            Role::Sizer => self.run::<Sizer>(None, Arc::new(NoEffects)).await,
            Role::QuotaGate => self.run_quota_gate(kubernetes().await?).await,
            Role::ScalerExecutor => {
                let cluster = kubernetes().await?;
                let effect_runner = scaler_executor::effect_runner(self.cluster.provider.client()?, cluster.clone());
                tokio::select! {
                    ended = self.run::<ScalerExecutor>(Some(&cluster), effect_runner) => ended,
                    () = self.remove_taints_while_disconnected(&cluster) => Ok(()),
                }
            }
            Role::HpaFederator => {
                let cluster = kubernetes().await?;
                self.run::<HpaFederator>(Some(&cluster), hpa_federator::effect_runner(self.fleet())).await
            }
        }
    }

    fn fleet(&self) -> Fleet {
        let access = |cluster: &ClusterConfig| {
            (cluster.name.clone(), Access { kubeconfig: cluster.kubeconfig.clone(), dry_run: cluster.settings.dry_run })
        };
        Fleet {
            hub: self.cluster.name.clone(),
            clusters: self.config.clusters.iter().map(access).collect(),
            hpa_kinds: self.config.hpa_kinds.clone(),
            prometheus: hpa_federator::Prometheus::new(self.config.prometheus.clone()).into(),
            periods: self.cluster.settings.periods,
            nats: self.nats.clone(),
        }
    }

    async fn run<S: Service>(
        &self,
        cluster: Option<&Kubernetes>,
        effect_runner: Arc<dyn EffectRunner<S::Effect>>,
    ) -> Result<()> {
        let mut nats = self.nats.clone();
        let ready = async {
            let uid = OptionFuture::from(cluster.map(Kubernetes::uid)).await.transpose()?;
            anyhow::Ok(nats.wait_for(Option::is_some).await.ok().and_then(|nats| Some((uid, nats.clone()?))))
        };
        let Some((uid, nats)) = self.stop.run_until_cancelled(ready).await.transpose()?.flatten() else {
            return Ok(());
        };
        let settings = Settings { identity: self.cluster.identity(uid), ..self.cluster.settings.clone() };
        let log =
            Arc::new(nats.journal(&self.cluster.name, settings.periods.lease.into(), S::ROLE == Role::PodObserver));
        Runner::<S> {
            log,
            effect_runner,
            settings,
            clock: Clock::System,
            leader_status: self.leader_status.clone(),
            monitor: self.monitor.clone(),
        }
        .run(self.stop.clone())
        .await;
        Ok(())
    }

    /// Runs quota-gate's loop and its webhook. Standby replicas serve the webhook too.
    async fn run_quota_gate(&self, cluster: Arc<Kubernetes>) -> Result<()> {
        let (tenants, settings) = (&self.cluster.tenants, &self.cluster.settings);
        let credits = tenants.credit_service()?;
        if credits.is_none() {
            tracing::info!("no credit service is set, so credits are not checked");
        }
        let (nats, leader_status) = (self.nats.clone(), self.leader_status.subscribe());
        let is_working = Box::new(move || {
            nats.borrow().as_ref().is_some_and(Nats::is_connected)
                && matches!(*leader_status.borrow(), LeaderStatus::Active | LeaderStatus::Standby)
        });
        let webhook = async {
            let Some(config) = tenants.webhook.clone().filter(|_| !settings.dry_run) else {
                return std::future::pending().await;
            };
            let (cluster, identity) = (Kubernetes::clone(&cluster), tenants.identity.clone());
            let (exempt, period) = (tenants.exempt.clone(), settings.periods.alive.into());
            Webhook { config, cluster, identity, exempt, period, is_working }.serve().await
        };
        tokio::select! {
            ended = self.run::<QuotaGate>(Some(&cluster), quota_gate::effect_runner(cluster.clone(), credits)) => ended,
            Err(error) = webhook => Err(error),
        }
    }

    async fn remove_taints_while_disconnected(&self, cluster: &Kubernetes) {
        loop {
            tokio::time::sleep(Duration::from(self.cluster.settings.periods.lease)).await;
            let connected = self.nats.borrow().as_ref().is_some_and(Nats::is_connected);
            let disconnected = !connected || matches!(*self.leader_status.borrow(), LeaderStatus::Cut(_));
            if disconnected
                && !self.cluster.settings.dry_run
                && let Err(error) = scaler_executor::remove_lapsed_taints(cluster, Clock::System.now()).await
            {
                tracing::warn!("{error:#}");
            }
        }
    }
}

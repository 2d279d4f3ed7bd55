//! A cluster's `tenants` section: whom to trust, the webhook, and the credit service.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use loadline_types::{
    Period, keys,
    names::is_dns_label,
    tenant::{CreditPolicy, ExemptNamespaces, PodIdentity, WebhookPolicy},
};
use quota_gate::{
    Credits, Grpc,
    webhook::{self, Certificate},
};
use serde::Deserialize;

use super::parsed::Parsed;

const ENDPOINT_VARIABLE: &str = "CREDITSERVICE_ENDPOINT";

#[derive(Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Section {
    exempt_namespaces: Vec<String>,
    trust_pods: Option<TrustPods>,
    webhook: Option<Webhook>,
    credits: CreditService,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct TrustPods {
    enabled: bool,
    org_key: Option<String>,
    project_key: Option<String>,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Webhook {
    listen: Parsed<SocketAddr>,
    configuration: Option<String>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    #[serde(default)]
    fail_closed: bool,
}

#[derive(Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct CreditService {
    endpoint: Option<String>,
    timeout: Option<Parsed<Period>>,
    retry: Option<Parsed<Period>>,
    fail_closed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TenantsConfig {
    pub(crate) identity: Option<PodIdentity>,
    pub(crate) exempt: ExemptNamespaces,
    pub(crate) webhook: Option<webhook::Config>,
    /// The credit service's endpoint, and the timeout of a call to it.
    credits: Option<(String, Duration)>,
}

impl TenantsConfig {
    pub(super) fn webhook_policy(&self) -> Option<WebhookPolicy> {
        self.webhook.as_ref().map(|webhook| WebhookPolicy { fail_closed: webhook.fail_closed })
    }

    pub(crate) fn credit_service(&self) -> Result<Option<Arc<dyn Credits>>> {
        let Some((endpoint, deadline)) = &self.credits else { return Ok(None) };
        let client = Grpc::new(endpoint, *deadline)
            .with_context(|| format!("tenants.credits.endpoint, or {ENDPOINT_VARIABLE}"))?;
        Ok(Some(Arc::new(client)))
    }
}

impl Section {
    /// Paths are relative to `folder`.
    pub(super) fn checked(self, folder: &Path) -> Result<(TenantsConfig, Option<CreditPolicy>)> {
        let identity = self.trust_pods.filter(|trust| trust.enabled).map(|trust| PodIdentity {
            org_key: trust.org_key.unwrap_or_else(|| keys::ORG.to_owned()),
            project_key: trust.project_key.unwrap_or_else(|| keys::PROJECT.to_owned()),
        });
        let CreditService { endpoint, timeout, retry, fail_closed } = self.credits;
        let given = |text: &String| !text.is_empty();
        let endpoint = endpoint.filter(given).or_else(|| std::env::var(ENDPOINT_VARIABLE).ok().filter(given));
        let (timeout, retry) = (timeout.map_or(Period::secs(2), |it| it.0), retry.map_or(Period::secs(30), |it| it.0));
        for (key, period) in [("timeout", timeout), ("retry", retry)] {
            let (least, most) = (Period::millis(100), Period::mins(60));
            ensure!((least..=most).contains(&period), "tenants.credits.{key} must be from {least} to {most}");
        }
        let policy = endpoint.is_some().then_some(CreditPolicy { fail_closed, retry });
        let webhook = self.webhook.map(|webhook| webhook.checked(folder)).transpose()?;
        if let Some(name) = self.exempt_namespaces.iter().find(|name| !is_dns_label(name)) {
            bail!("tenants.exemptNamespaces: {name:?} is not the name of a namespace");
        }
        let exempt = ExemptNamespaces(self.exempt_namespaces.into_iter().collect());
        let credits = endpoint.map(|endpoint| (endpoint, timeout.into()));
        let config = TenantsConfig { identity, exempt, webhook, credits };
        config.credit_service()?;
        Ok((config, policy))
    }
}

impl Webhook {
    fn checked(self, folder: &Path) -> Result<webhook::Config> {
        let certificate = match (self.configuration, self.cert_file, self.key_file) {
            (Some(configuration), None, None) => Certificate::Own { configuration },
            (None, Some(certificate), Some(key)) => {
                Certificate::Files { certificate: folder.join(certificate), key: folder.join(key) }
            }
            _ => bail!("tenants.webhook needs either configuration, or certFile and keyFile"),
        };
        Ok(webhook::Config { listen: self.listen.0, certificate, fail_closed: self.fail_closed })
    }
}

//! Finds an install's configuration, and connects to its NATS and its cloud.
//!
//! Anyone who may write a ConfigMap can pose as an install. So one that is found in the cluster is given only the
//! Secrets of its own namespace, and never a file or a variable of this machine.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kube::{
    Api, Client, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
};
use loadline_cloud::{Login, Provider, Token};
use loadline_journal::{Nats, NatsConfig, Tls};
use loadline_kube::client::{ApiClient, ClientOptions};
use loadline_runtime::config::{ClusterConfig, Config};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    api::{call, chart_component},
    forward::Forward,
};

const CONFIG_KEY: &str = "operator.yaml";
const TOKEN_SECRET: &str = "loadline.dev/token-secret";
const NATS_SECRET: &str = "loadline.dev/nats-secret";

pub struct Install {
    pub config: Config,
    /// `None` if the configuration is from a file.
    pub(crate) chart: Option<Chart>,
}

pub(crate) struct Chart {
    client: Client,
    pub(crate) namespace: String,
    /// The Secret with the cloud's token or the management cluster's kubeconfig, as `<name>/<key>`.
    token_secret: Option<String>,
    nats_secret: Option<String>,
}

pub struct Connection {
    pub nats: Nats,
    pub(crate) forward: Option<Forward>,
}

impl From<Nats> for Connection {
    fn from(nats: Nats) -> Self {
        Self { nats, forward: None }
    }
}

impl Install {
    /// Chooses another of the chart's NATS users. A configuration file names its own.
    pub fn logging_in_as(mut self, user: &str) -> Self {
        if self.chart.is_some() {
            self.config.nats.user = Some(user.to_owned());
        }
        self
    }

    pub(crate) fn from_file(config: Config) -> Self {
        Self { config, chart: None }
    }

    pub(crate) async fn find(client: &Client, namespace: Option<&str>) -> Result<Option<Self>> {
        let (maps, what): (Api<ConfigMap>, _) = match namespace {
            Some(name) => (Api::namespaced(client.clone(), name), "look for loadline's ConfigMap"),
            None => (Api::all(client.clone()), "look for loadline's ConfigMap in every namespace (-n names one)"),
        };
        let mut found = call(what, maps.list(&chart_component("config"))).await?.items;
        found.retain(|map| map.data.as_ref().is_some_and(|data| data.contains_key(CONFIG_KEY)));
        let full_name = |map: &ConfigMap| format!("{}/{}", map.namespace().unwrap_or_default(), map.name_any());
        let map = match found.as_slice() {
            [] => return Ok(None),
            [map] => map,
            all => {
                let names: Vec<String> = all.iter().map(full_name).collect();
                bail!("there are several installs; choose one with --namespace: {}", names.join(", "))
            }
        };
        let text = map.data.as_ref().and_then(|data| data.get(CONFIG_KEY)).map_or("", String::as_str);
        let config = Config::parse(text).with_context(|| format!("{CONFIG_KEY} of ConfigMap {}", full_name(map)))?;
        let annotation = |key: &str| map.annotations().get(key).filter(|value| !value.is_empty()).cloned();
        let chart = Chart {
            client: client.clone(),
            namespace: map.namespace().unwrap_or_default(),
            token_secret: annotation(TOKEN_SECRET),
            nats_secret: annotation(NATS_SECRET),
        };
        Ok(Some(Self { config, chart: Some(chart) }))
    }

    /// `name` is the client name that NATS's monitoring shows.
    pub async fn nats(&self, name: &str) -> Result<Connection> {
        let written = &self.config.nats;
        let Some(chart) = &self.chart else {
            return Ok(Connection { nats: Nats::connect(written, name).await?, forward: None });
        };
        // With a credentials file, the Secret holds a key, which must not be sent as a password.
        anyhow::ensure!(
            written.credentials_file.is_none(),
            "the install's NATS needs a credentials file: give --config"
        );
        let password = match (&chart.nats_secret, &written.user) {
            (Some(secret), Some(user)) => Some(chart.secret(secret, user).await?),
            _ => None,
        };
        let services = Api::<Service>::namespaced(chart.client.clone(), &chart.namespace);
        let bundled =
            !call("look for the NATS Service", services.list(&chart_component("nats"))).await?.items.is_empty();
        let forward = if bundled { Some(Forward::open(&chart.client, &chart.namespace).await?) } else { None };
        let url = forward.as_ref().map_or_else(|| written.url.clone(), |forward| forward.address.to_string());
        let nats = Nats::connect(&without_files(written, &url, password.as_ref()), name).await;
        let nats = nats.with_context(|| match &forward {
            Some(forward) => format!("through a port forwarded to pod {}", forward.pod),
            None => {
                "the install has a NATS of your own (give --config if it needs a file or another address here)".into()
            }
        })?;
        Ok(Connection { nats, forward })
    }

    pub(crate) async fn cloud(&self, cluster: &ClusterConfig) -> Result<Arc<dyn Provider>> {
        let Some(chart) = &self.chart else { return Ok(cluster.provider.client()?) };
        let named = chart.token_secret.as_deref().and_then(|both| both.split_once('/'));
        if !matches!(cluster.provider.login(), Login::Token(_)) {
            let client = match named {
                Some((name, key)) => (self_contained_client(chart.secret(name, key).await?).await)
                    .with_context(|| format!("cannot use the kubeconfig in the Secret {}/{name}", chart.namespace))?,
                None => chart.client.clone(),
            };
            return Ok(cluster
                .provider
                .client_with(Login::Client(ApiClient::new(client, ClientOptions::default())))?);
        }
        let (name, key) = named.with_context(|| format!("the ConfigMap has no annotation {TOKEN_SECRET}: NAME/KEY"))?;
        let source = format!("the Secret {}/{name}", chart.namespace);
        Ok(cluster.provider.client_with(Login::Token(Token::given(source, chart.secret(name, key).await?)))?)
    }
}

impl Chart {
    async fn secret(&self, name: &str, key: &str) -> Result<SecretString> {
        let shown = format!("the Secret {}/{name}", self.namespace);
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        anyhow::ensure!(plain && !name.trim_matches('.').is_empty(), "{name:?} is not the name of a Secret");
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        let mut data = call(format!("read {shown}"), secrets.get(name)).await?.data.unwrap_or_default();
        let value = data.remove(key).with_context(|| format!("{shown} has no key {key}"))?;
        let text = String::from_utf8(value.0).ok().with_context(|| format!("key {key} of {shown} is not text"))?;
        Ok(text.trim_end_matches(['\r', '\n']).into())
    }
}

/// Refuses a kubeconfig that would read a file of this machine, or run a program on it.
async fn self_contained_client(text: SecretString) -> Result<Client> {
    // The parser's message would quote the Secret.
    let file = Kubeconfig::from_yaml(text.expose_secret()).ok().context("it is not a kubeconfig")?;
    let reaches_out =
        file.clusters.iter().filter_map(|it| it.cluster.as_ref()).any(|it| it.certificate_authority.is_some())
            || file.auth_infos.iter().filter_map(|it| it.auth_info.as_ref()).any(|user| {
                let files = [&user.token_file, &user.client_certificate, &user.client_key];
                user.exec.is_some() || user.auth_provider.is_some() || files.iter().any(|file| file.is_some())
            });
    anyhow::ensure!(!reaches_out, "it names a file or a program; give --config");
    Ok(kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?.try_into()?)
}

/// The password goes in the URL, which is never shown.
fn without_files(written: &NatsConfig, url: &str, password: Option<&SecretString>) -> NatsConfig {
    let escaped = |text: &str| text.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>();
    let (scheme, rest) = url.split_once("://").unwrap_or(("nats", url));
    let url = match (&written.user, password) {
        (Some(user), Some(password)) => {
            format!("{scheme}://{}:{}@{rest}", escaped(user), escaped(password.expose_secret()))
        }
        _ => url.to_owned(),
    };
    let tls = written.tls.as_ref().map(|_| Tls::default());
    NatsConfig { url, credentials_file: None, password_file: None, tls, ..written.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_kubeconfig_from_a_secret_reads_no_file_and_runs_no_program() {
        for user in ["{ tokenFile: /home/me/secret }", "{ exec: { command: anything } }", "{ client-key: /key }"] {
            let refusal = self_contained_client(format!("users: [{{ name: u, user: {user} }}]").into()).await;
            assert_eq!(refusal.err().unwrap().to_string(), "it names a file or a program; give --config");
        }
    }

    #[test]
    fn an_install_that_is_found_gets_no_file_of_this_machine() {
        let file = || Some("/home/me/secret".into());
        let written = NatsConfig {
            user: Some("r".into()),
            password_file: file(),
            credentials_file: file(),
            tls: Some(Tls { ca_file: file(), cert_file: file(), key_file: file() }),
            ..NatsConfig::default()
        };
        let used = without_files(&written, "tls://a:1,tls://b:1", Some(&"p,@".into()));
        assert_eq!(used.url, "tls://%72:%70%2c%40@a:1,tls://b:1");
        assert_eq!((used.password_file, used.credentials_file, used.tls), (None, None, Some(Tls::default())));
    }
}

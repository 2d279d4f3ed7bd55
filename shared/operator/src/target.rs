//! Selects the cluster and the install that a command works on.

use std::{net::IpAddr, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::{
    Client,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use loadline_runtime::config::{ClusterConfig, Config};

use crate::install::Install;

pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Where the chart is installed. Without it, every namespace is searched.
    pub namespace: Option<String>,
    /// A configuration file, in place of the installed chart's.
    pub config: Option<PathBuf>,
    /// One of the configuration's clusters.
    pub cluster: Option<String>,
}

/// An API server.
pub(crate) struct Server {
    pub(crate) client: Client,
    /// Its context and address, for messages.
    pub(crate) name: String,
}

impl Target {
    /// The configuration file's install, else the one that the chart has put in the cluster.
    pub async fn install(&self) -> Result<Install> {
        if let Some(config) = self.file()? {
            return Ok(Install::from_file(config));
        }
        let server = self.connect(None).await?;
        let found = self.install_on(&server).await?;
        found.with_context(|| {
            let place = self.namespace.as_ref().map(|name| format!("namespace {name} of ")).unwrap_or_default();
            format!("loadline's chart is not installed in {place}{}; install it, or give --config", server.name)
        })
    }

    pub(crate) async fn install_on(&self, server: &Server) -> Result<Option<Install>> {
        match self.file()? {
            Some(config) => Ok(Some(Install::from_file(config))),
            None => Install::find(&server.client, self.namespace.as_deref()).await,
        }
    }

    /// Builds a client. It makes no call, and needs no install.
    pub(crate) async fn server(&self) -> Result<Server> {
        let Some(config) = self.file()? else { return self.connect(None).await };
        self.connect(self.one_of(&config)?.kubeconfig.as_ref()).await
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(self.server_without_install().await?.client)
    }

    /// For the commands that need no install. `--cluster` without `--config` is refused, since it would be ignored and
    /// the command would act on another cluster.
    pub(crate) async fn server_without_install(&self) -> Result<Server> {
        let chooses_nothing = self.cluster.is_some() && self.config.is_none();
        ensure!(!chooses_nothing, "--cluster needs --config; to choose from a kubeconfig, use --context");
        self.server().await
    }

    pub fn one_of<'a>(&self, config: &'a Config) -> Result<&'a ClusterConfig> {
        match config.select(self.cluster.as_deref())?.as_slice() {
            [only] => Ok(only),
            all => {
                let names: Vec<&str> = all.iter().map(|cluster| cluster.name.as_str()).collect();
                bail!("the configuration has several clusters; choose one with --cluster: {}", names.join(", "))
            }
        }
    }

    fn file(&self) -> Result<Option<Config>> {
        self.config.as_deref().map(Config::load).transpose()
    }

    async fn connect(&self, configured: Option<&PathBuf>) -> Result<Server> {
        let path = self.kubeconfig.as_ref().or(configured);
        let usual = || "the usual kubeconfig ($KUBECONFIG, else ~/.kube/config)".to_owned();
        let shown = path.map_or_else(usual, |path| format!("the kubeconfig {}", path.display()));
        let file = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let nothing_named = path.is_none() && self.context.is_none() && std::env::var_os("KUBECONFIG").is_none();
        let (context, mut config) = match kube::Config::incluster() {
            Ok(config) if nothing_named && file.is_err() => ("this pod's cluster".to_owned(), config),
            _ => self.choose(file).await.map_err(without_quotes).with_context(|| format!("cannot use {shown}"))?,
        };
        if config.cluster_url.host().is_some_and(is_loopback) {
            config.proxy_url = None;
        }
        let name = format!("{context} ({})", config.cluster_url.to_string().trim_end_matches('/'));
        let client = Client::try_from(config).map_err(|error| anyhow!("cannot set up a client for {name}: {error}"))?;
        Ok(Server { client, name })
    }

    async fn choose(
        &self,
        file: Result<Kubeconfig, KubeconfigError>,
    ) -> Result<(String, kube::Config), KubeconfigError> {
        let file = file?;
        let context = self.context.clone().or_else(|| file.current_context.clone());
        let options = KubeConfigOptions { context: context.clone(), ..KubeConfigOptions::default() };
        Ok((context.unwrap_or_default(), kube::Config::from_custom_kubeconfig(file, &options).await?))
    }
}

/// The parser's own message quotes the lines around the fault, which may hold a key.
fn without_quotes(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|place| format!(" at line {}", place.line()));
            anyhow!("it is not valid{}", line.unwrap_or_default())
        }
        KubeconfigError::ReadConfig(cause, _) => cause.into(),
        other => anyhow!("{other}"),
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

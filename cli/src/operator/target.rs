//! Which cluster a command is about.

use std::{net::IpAddr, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::{
    Client,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::install::Install;
use crate::config::{ClusterConfig, Config};

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The kubeconfig to use in place of the configuration's, or the usual one
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use in place of the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Where the chart is installed [default: every namespace is searched]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// A configuration file, to use in place of the installed chart's
    #[arg(long, env = "LOADLINE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// One of the configuration's clusters
    #[arg(long, value_name = "NAME")]
    pub(crate) cluster: Option<String>,
}

/// An API server.
pub(super) struct Server {
    pub(super) client: Client,
    /// For people: its context and address.
    pub(super) name: String,
}

impl Target {
    /// The configuration file's install, else the one that the chart has put in the cluster.
    pub(crate) async fn install(&self) -> Result<Install> {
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

    pub(super) async fn install_on(&self, server: &Server) -> Result<Option<Install>> {
        match self.file()? {
            Some(config) => Ok(Some(Install::from_file(config))),
            None => Install::find(&server.client, self.namespace.as_deref()).await,
        }
    }

    /// It makes no call, and needs no install.
    pub(super) async fn server(&self) -> Result<Server> {
        let Some(config) = self.file()? else { return self.connect(None).await };
        self.connect(self.one_of(&config)?.kubeconfig.as_ref()).await
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        Ok(self.server_alone().await?.client)
    }

    /// For the commands that need no install, where a `--cluster` that chose nothing would hit another cluster.
    pub(super) async fn server_alone(&self) -> Result<Server> {
        let chooses_nothing = self.cluster.is_some() && self.config.is_none();
        ensure!(!chooses_nothing, "--cluster needs --config; to choose from a kubeconfig, use --context");
        self.server().await
    }

    pub(crate) fn one_of<'a>(&self, config: &'a Config) -> Result<&'a ClusterConfig> {
        match config.select(self.cluster.as_deref())?.as_slice() {
            [one] => Ok(one),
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

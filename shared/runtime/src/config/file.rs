//! The form of `loadline.yaml`. Values are checked as they are read, so that each error names its line.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use loadline_cloud::ProviderSection;
use loadline_journal::{NatsConfig, Tls};
use loadline_kube::quantity::Quantity;
use loadline_state::{Periods, Settings};
use loadline_types::Period;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{
    checked::{ClusterConfig, Config},
    messages::PlainWords,
    parsed::{ClusterName, CostLimit, Parsed, PeriodKey},
};

const MAX_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct File {
    nats: Nats,
    clusters: Vec<Cluster>,
    #[serde(default)]
    demands: super::demands::Demands,
    #[serde(default)]
    hpa_kinds: Vec<super::workloads::Entry>,
    #[serde(default)]
    prometheus: Vec<super::workloads::Server>,
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    periods: Option<BTreeMap<Parsed<PeriodKey>, Spanned<Parsed<Period>>>>,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Nats {
    url: String,
    credentials_file: Option<PathBuf>,
    user: Option<String>,
    password_file: Option<PathBuf>,
    tls: Option<NatsTls>,
    replicas: Option<usize>,
    retention: Option<Parsed<Period>>,
    max_bytes: Option<Parsed<Quantity>>,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NatsTls {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Cluster {
    #[cfg_attr(feature = "schema", schemars(with = "Parsed<ClusterName>"))]
    name: Spanned<Parsed<ClusterName>>,
    kubeconfig: Option<PathBuf>,
    #[serde(default)]
    dry_run: bool,
    max_hourly_cost: Option<Parsed<CostLimit>>,
    provider: ProviderSection,
    #[serde(default)]
    tenants: super::tenants::Section,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let hint = || format!("cannot read {} (name the file with --config or LOADLINE_CONFIG)", path.display());
        let source = std::fs::File::open(path).with_context(hint)?;
        parse(source, path.parent().unwrap_or(Path::new(""))).with_context(|| path.display().to_string())
    }

    pub fn parse(text: &str) -> Result<Self> {
        parse(text.as_bytes(), Path::new(""))
    }
}

/// Paths in the file are relative to `folder`.
fn parse(source: impl Read, folder: &Path) -> Result<Config> {
    let text = loadline_manifests::read_text(source, MAX_BYTES)?;
    // The snippet is left out, because the lines around the error may hold a password.
    let file: File = serde_saphyr::from_str(&text)
        .map_err(|error| anyhow!(error.without_snippet().render_with_formatter(&PlainWords)))?;
    let path = |path: Option<PathBuf>| path.map(|path| folder.join(path));
    let periods = periods(file.periods.unwrap_or_default())?;
    let demands = file.demands.limits();

    ensure!(!file.clusters.is_empty(), "clusters: name at least one cluster");
    let mut names = BTreeSet::new();
    let mut clusters = Vec::new();
    for cluster in file.clusters {
        let (line, name) = (cluster.name.referenced.line(), cluster.name.value.0.0);
        ensure!(names.insert(name.clone()), "line {line}: there is a cluster named {name} already");
        let kubeconfig = path(cluster.kubeconfig);
        let provider = cluster
            .provider
            .checked(folder, kubeconfig.as_deref())
            .map_err(|error| anyhow!("line {line}: cluster {name} {error}"))?;
        let (tenants, credits) =
            cluster.tenants.checked(folder).map_err(|error| anyhow!("line {line}: cluster {name}: {error:#}"))?;
        clusters.push(ClusterConfig {
            name,
            kubeconfig,
            settings: Settings {
                dry_run: cluster.dry_run,
                max_hourly_cost: cluster.max_hourly_cost.and_then(|Parsed(CostLimit(limit))| limit),
                demands,
                periods,
                credits,
                webhook: tenants.webhook_policy(),
                exempt_namespaces: tenants.exempt.clone(),
                ..Settings::default()
            },
            tenants,
            provider,
        });
    }

    let (given, defaults) = (file.nats, NatsConfig::default());
    let nats = NatsConfig {
        url: given.url,
        credentials_file: path(given.credentials_file),
        user: given.user,
        password_file: path(given.password_file),
        tls: given.tls.map(|tls| Tls {
            ca_file: path(tls.ca_file),
            cert_file: path(tls.cert_file),
            key_file: path(tls.key_file),
        }),
        replicas: given.replicas.unwrap_or(defaults.replicas),
        retention: given.retention.map_or(defaults.retention, |period| period.0.into()),
        max_bytes: given.max_bytes.map_or(defaults.max_bytes, |bytes| bytes.0.units()),
    };
    let prometheus = super::workloads::servers(file.prometheus, folder)?;
    Ok(Config { hpa_kinds: super::workloads::checked(file.hpa_kinds)?, prometheus, nats, clusters })
}

fn periods(given: BTreeMap<Parsed<PeriodKey>, Spanned<Parsed<Period>>>) -> Result<Periods> {
    let mut periods = Periods::default();
    for (Parsed(PeriodKey(key)), period) in given {
        let (line, period) = (period.referenced.line(), period.value.0);
        // For the other periods, zero would cause a busy loop or time everything out at once.
        let may_be_zero = key.starts_with("batch") || key.starts_with("after") || key == "taintSettle";
        let least = Period::millis(if may_be_zero { 0 } else { 100 });
        let most = Period::mins(30 * 24 * 60);
        ensure!((least..=most).contains(&period), "line {line}: periods.{key} must be from {least} to {most}");
        if let Some(slot) = periods.by_key(key) {
            *slot = period;
        }
    }
    ensure!(
        periods.stale >= periods.alive.times(2),
        "periods.stale ({}) must be at least twice periods.alive ({}), or the watch cache would keep going stale",
        periods.stale,
        periods.alive
    );
    Ok(periods)
}

//! The form of `loadline.yaml`. Values are checked as they are read, so that each error names its line.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use loadline_cluster::quantity::Quantity;
use loadline_journal::{NatsConfig, Tls};
use loadline_model::{Period, Periods, Settings};
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{
    checked::{ClusterConfig, Config, ProviderConfig},
    parsed::{ClusterName, CostLimit, Parsed, PeriodKey},
};

const MOST_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct File {
    nats: Nats,
    clusters: Vec<Cluster>,
    #[serde(default)]
    demands: super::demands::Demands,
    #[serde(default)]
    hpa_kinds: Vec<super::workloads::Entry>,
    #[serde(default)]
    periods: Option<BTreeMap<Parsed<PeriodKey>, Spanned<Parsed<Period>>>>,
}

#[derive(Deserialize)]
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
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NatsTls {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Cluster {
    name: Spanned<Parsed<ClusterName>>,
    kubeconfig: Option<PathBuf>,
    #[serde(default)]
    dry_run: bool,
    max_hourly_cost: Option<Parsed<CostLimit>>,
    provider: Provider,
    #[serde(default)]
    tenants: super::tenants::Section,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Provider {
    digitalocean: Option<DigitalOcean>,
    civo: Option<Civo>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct DigitalOcean {
    cluster_id: String,
    token_file: Option<PathBuf>,
    api_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Civo {
    cluster_id: String,
    region: String,
    token_file: Option<PathBuf>,
    api_url: Option<String>,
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
    let text = loadline_cluster::manifests::read_text(source, MOST_BYTES)?;
    // The message alone: the lines around the fault may hold a password.
    let file: File = serde_saphyr::from_str(&text).map_err(|error| anyhow!("{}", error.without_snippet()))?;
    let path = |path: Option<PathBuf>| path.map(|path| folder.join(path));
    let periods = periods(file.periods.unwrap_or_default())?;
    let demands = file.demands.limits();

    ensure!(!file.clusters.is_empty(), "clusters: name at least one cluster");
    let mut names = BTreeSet::new();
    let mut clusters = Vec::new();
    for cluster in file.clusters {
        let (line, name) = (cluster.name.referenced.line(), cluster.name.value.0.0);
        ensure!(names.insert(name.clone()), "line {line}: there is a cluster named {name} already");
        let provider = match (cluster.provider.digitalocean, cluster.provider.civo) {
            (Some(DigitalOcean { cluster_id, token_file, api_url }), None) => {
                ProviderConfig::DigitalOcean { cluster_id, token_file: path(token_file), api_url }
            }
            (None, Some(Civo { cluster_id, region, token_file, api_url })) => {
                ProviderConfig::Civo { cluster_id, region, token_file: path(token_file), api_url }
            }
            (None, None) => bail!("line {line}: cluster {name} names no provider: give digitalocean or civo"),
            (Some(_), Some(_)) => bail!("line {line}: cluster {name} names two providers: give only one"),
        };
        let (tenants, credits) =
            cluster.tenants.checked(folder).map_err(|error| anyhow!("line {line}: cluster {name}: {error:#}"))?;
        clusters.push(ClusterConfig {
            name,
            kubeconfig: path(cluster.kubeconfig),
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

    let (given, usual) = (file.nats, NatsConfig::default());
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
        replicas: given.replicas.unwrap_or(usual.replicas),
        retention: given.retention.map_or(usual.retention, |period| period.0.into()),
        max_bytes: given.max_bytes.map_or(usual.max_bytes, |bytes| bytes.0.units()),
    };
    Ok(Config { hpa_kinds: super::workloads::checked(file.hpa_kinds)?, nats, clusters })
}

fn periods(given: BTreeMap<Parsed<PeriodKey>, Spanned<Parsed<Period>>>) -> Result<Periods> {
    let mut periods = Periods::default();
    for (Parsed(PeriodKey(key)), period) in given {
        let (line, period) = (period.referenced.line(), period.value.0);
        // Zero would make these loop without rest, or fail everything at once.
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
        "periods.stale ({}) must be at least twice periods.alive ({}), or facts would keep going stale",
        periods.stale,
        periods.alive
    );
    Ok(periods)
}

#[cfg(test)]
mod tests {
    use loadline_model::Money;

    use super::*;

    const LEAST: &str = "nats: { url: 'nats://user:hunter2@nats:4222' }
clusters:
  - name: prod
    provider:
      digitalocean: { clusterId: abc, tokenFile: token }
";

    fn error(text: &str) -> String {
        format!("{:#}", parse(text.as_bytes(), Path::new("/etc")).unwrap_err())
    }

    #[test]
    fn values_are_read_exactly_and_paths_are_relative_to_the_file() {
        let text = format!("\u{feff}{LEAST}    maxHourlyCost: 0.10\nperiods: {{ lease: 5s }}\n").replace('\n', "\r\n");
        let cluster = parse(text.as_bytes(), Path::new("/etc")).unwrap().clusters.remove(0);
        assert_eq!(cluster.settings.max_hourly_cost, Some(Money::from_millionths(100_000)));
        assert_eq!(cluster.settings.periods, Periods { lease: Period::secs(5), ..Periods::default() });
        let token_file = Some("/etc/token".into());
        assert_eq!(
            cluster.provider,
            ProviderConfig::DigitalOcean { cluster_id: "abc".into(), token_file, api_url: None }
        );
    }

    #[test]
    fn the_cost_limit_may_be_none() {
        for (given, limit) in [("none", None), ("\"none\"", None), ("0", Some(Money::from_millionths(0)))] {
            let config = Config::parse(&format!("{LEAST}    maxHourlyCost: {given}\n")).unwrap();
            assert_eq!(config.clusters[0].settings.max_hourly_cost, limit, "{given}");
        }
    }

    #[test]
    fn each_fault_names_its_cause_and_its_line_and_no_password() {
        for (added, cause) in [
            ("    dryrun: true", "dryrun"),
            ("    maxHourlyCost: $25", "not an amount of money"),
            ("    maxHourlyCost: unlimited", "for no limit, write none"),
            ("    tenants: { trust: true }", "trust"),
            (
                "  - { name: b, provider: { civo: { clusterId: a, region: b } }, tenants: { exemptNamespaces: ['team-*'] } }",
                "not the name of a namespace",
            ),
            (
                "  - { name: b, provider: { civo: { clusterId: a, region: b } }, tenants: { credits: { endpoint: 'a:hunter2@b' } } }",
                "not an address",
            ),
            (
                "  - { name: b, provider: { civo: { clusterId: a, region: b } }, tenants: { webhook: { listen: '127.0.0.1:1' } } }",
                "certFile",
            ),
            ("periods: { leese: 5s }", "unknown period `leese`"),
            ("periods: { lease: 5 }", "not a length of time"),
            ("hpaKinds: [{ group: keda.sh, kind: ScaledObject, scaleTargetRefPath: '' }]", "not a path"),
            (
                "hpaKinds: [{ group: autoscaling, kind: HorizontalPodAutoscaler, scaleTargetRefPath: a }]",
                "known already",
            ),
            ("periods: { review: 0s }", "must be from 100ms"),
            ("  - { name: a.b, provider: {} }", "not a cluster name"),
            ("  - { name: prod, provider: {} }", "named prod already"),
            ("  - { name: test, provider: {} }", "names no provider"),
            ("  - { name: test, provider: { civo: { clusterId: a } } }", "region"),
            ("  - { name: b, provider: { civo: { clusterId: a, region: b }, digitalocean: { clusterId: a } } }", "two"),
        ] {
            let error = error(&format!("{LEAST}{added}\n"));
            assert!(error.contains(cause) && error.contains("line 6") && !error.contains("hunter2"), "{error}");
        }
    }
}

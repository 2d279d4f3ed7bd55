//! `loadline.yaml`, as it is read.

use loadline_cloud::Token;
use loadline_runtime::config::Config;
use loadline_state::Periods;
use loadline_types::{Money, Period};

const LEAST: &str = "nats: { url: 'nats://user:hunter2@nats:4222' }
clusters:
  - name: prod
    provider:
      digitalocean: { clusterId: abc, tokenFile: token }
";

fn error(text: &str) -> String {
    format!("{:#}", Config::parse(text).unwrap_err())
}

#[test]
fn values_are_read_exactly_and_paths_are_relative_to_the_file() {
    let text = format!("\u{feff}{LEAST}    maxHourlyCost: 0.10\nperiods: {{ lease: 5s }}\n").replace('\n', "\r\n");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("loadline.yaml");
    std::fs::write(&path, text).unwrap();
    let cluster = Config::load(&path).unwrap().clusters.remove(0);
    assert_eq!(cluster.settings.max_hourly_cost, Some(Money::from_millionths(100_000)));
    assert_eq!(cluster.settings.periods, Periods { lease: Period::secs(5), ..Periods::default() });
    assert_eq!((cluster.provider.info().key, cluster.provider.cluster_id()), ("digitalocean", "abc".to_owned()));
    let file = Token::File(folder.path().join("token"));
    assert!(matches!(cluster.provider.login(), loadline_cloud::Login::Token(token) if *token == file));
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
        ("  - { name: , provider: {} }", "the value is empty"),
        ("    dryRun: maybe", "expected true or false"),
        ("    tenants: yes", "expected settings"),
        ("prometheus: [{ name: a, url: 'http://me:hunter2@a' }]", "with no login"),
        ("hpaKinds: none", "expected a list"),
        ("    kubeconfig: [a]", "expected a single value"),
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
        ("hpaKinds: [{ group: autoscaling, kind: HorizontalPodAutoscaler, scaleTargetRefPath: a }]", "known already"),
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

//! The real `helm`, on the chart in this checkout.

use std::{path::Path, process::Command};

use serde_json::Value;

pub(crate) const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
/// As `helm package` made it for that release.
pub(crate) const RELEASED_CHART: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/chart/releases/loadline-0.1.0.tgz");
/// Neither is `loadline`, so that a name written into a template shows.
pub(crate) const RELEASE: &str = "trial";
pub(crate) const NAMESPACE: &str = "autoscaling";

/// Standard output, or else standard error. With no kubeconfig, it knows of no cluster.
pub(crate) fn helm(args: &[&str], kubeconfig: Option<&Path>) -> Result<String, String> {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new("helm");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", home.path());
    command.envs(kubeconfig.map(|path| ("KUBECONFIG", path))).args(args).args(["--namespace", NAMESPACE]);
    let output = command.output().expect("this test needs `helm` on the PATH");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub(crate) fn template(values: &Value) -> Result<String, String> {
    with_values(&["template", RELEASE, CHART], values, None)
}

/// With the least values that work, and then these.
pub(crate) fn with_values(args: &[&str], values: &Value, kubeconfig: Option<&Path>) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    let least = format!("{CHART}/ci/default-values.yaml");
    // A provider is left out by not naming it; Helm would keep a null.
    let own_provider = values.get("provider").is_some();
    let least =
        if own_provider { ["--set", "image.repository=registry.invalid/loadline"] } else { ["--values", &least] };
    helm(&[args, &least, &["--values", file.path().to_str().unwrap()]].concat(), kubeconfig)
}

pub(crate) fn documents(yaml: &str) -> Vec<Value> {
    let parsed = yaml.split("\n---\n").map(|document| serde_saphyr::from_str::<Value>(document).unwrap());
    parsed.filter(Value::is_object).collect()
}

pub(crate) fn render(values: Value) -> Vec<Value> {
    documents(&template(&values).unwrap())
}

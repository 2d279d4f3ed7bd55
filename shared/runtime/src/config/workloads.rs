//! hpa-federator's settings: further kinds of autoscaler, and the Prometheus servers that it may ask.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use hpa_federator::{HpaKind, PrometheusServer};
use loadline_state::replicas::AutoscalerId;
use serde::Deserialize;
use serde_saphyr::Spanned;

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Entry {
    group: String,
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    kind: Spanned<String>,
    scale_target_ref_path: String,
}

pub(super) fn checked(entries: Vec<Entry>) -> Result<Vec<HpaKind>> {
    let mut known = BTreeSet::from([AutoscalerId::OURS, AutoscalerId::HPA].map(str::to_owned));
    let is_word =
        |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    let check = |Entry { group, kind, scale_target_ref_path: path }| {
        let (line, kind) = (kind.referenced.line(), kind.value);
        let is_kind = is_word(&kind) && group.split('.').all(is_word);
        ensure!(is_kind, "line {line}: hpaKinds: give a group such as keda.sh, and a kind such as ScaledObject");
        let is_path = path.trim_start_matches('.').split('.').all(is_word);
        ensure!(is_path, "line {line}: hpaKinds: {path:?} is not a path such as spec.scaleTargetRef");
        ensure!(known.insert(format!("{kind}.{group}")), "line {line}: hpaKinds: {kind}.{group} is known already");
        Ok(HpaKind { group, kind, scale_target_ref_path: path })
    };
    entries.into_iter().map(check).collect()
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Server {
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    name: Spanned<String>,
    url: String,
    token_file: Option<PathBuf>,
    namespaces: Option<Vec<String>>,
}

pub(super) fn servers(entries: Vec<Server>, folder: &Path) -> Result<Vec<PrometheusServer>> {
    let mut names = BTreeSet::new();
    let check = |Server { name, url, token_file, namespaces }| {
        let (line, name) = (name.referenced.line(), name.value);
        ensure!(names.insert(name.clone()), "line {line}: prometheus: there is a server named {name} already");
        let server = PrometheusServer::new(name, &url, token_file.map(|file| folder.join(file)), namespaces);
        server.map_err(|why| anyhow!("line {line}: prometheus: {why}"))
    };
    entries.into_iter().map(check).collect()
}

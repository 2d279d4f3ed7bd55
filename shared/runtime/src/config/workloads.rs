//! `hpaKinds`: further kinds of autoscaler that are copied to member clusters with their workload.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use hpa_federator::HpaKind;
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

//! Reads the do-not-disrupt annotations of loadline, Cluster Autoscaler and Karpenter.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use loadline_types::{Period, PodRole, Protection, Timestamp, keys};

use super::annotation;

const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const KARPENTER: &str = "karpenter.sh/do-not-disrupt";
const KARPENTER_OLD_POD: &str = "karpenter.sh/do-not-evict";
const KARPENTER_OLD_NODE: &str = "karpenter.sh/do-not-consolidate";

fn permanent(annotation: &str) -> Protection {
    Protection { annotation: annotation.to_owned(), until: None }
}

fn flag(meta: &ObjectMeta, key: &str) -> Option<Protection> {
    annotation(meta, key).filter(|value| value.eq_ignore_ascii_case("true")).map(|_| permanent(key))
}

/// A duration as the value protects for that long after `started`, and indefinitely while there is no start time.
fn timed(meta: &ObjectMeta, key: &str, started: Option<Timestamp>) -> Option<Protection> {
    let period = annotation(meta, key)?.parse::<Period>().ok().filter(|period| *period > Period::ZERO)?;
    Some(Protection { annotation: key.to_owned(), until: started.map(|started| started + period) })
}

/// Any value of loadline's own annotation but "false" protects, however it is spelled.
fn do_not_disrupt(meta: &ObjectMeta, started: Option<Timestamp>) -> Option<Protection> {
    annotation(meta, keys::DO_NOT_DISRUPT).filter(|value| !value.eq_ignore_ascii_case("false"))?;
    timed(meta, keys::DO_NOT_DISRUPT, started).or_else(|| Some(permanent(keys::DO_NOT_DISRUPT)))
}

fn longest(protections: impl IntoIterator<Item = Option<Protection>>) -> Option<Protection> {
    let end = |protection: &Protection| protection.until.unwrap_or(Timestamp(i64::MAX));
    protections.into_iter().flatten().min_by_key(|protection| std::cmp::Reverse(end(protection)))
}

pub(super) fn of_pod(meta: &ObjectMeta, role: PodRole, started: Option<Timestamp>) -> Option<Protection> {
    let unsafe_to_evict = annotation(meta, keys::SAFE_TO_EVICT)
        .filter(|value| role == PodRole::Workload && (value.eq_ignore_ascii_case("false") || *value == "on-completion"))
        .map(|_| permanent(keys::SAFE_TO_EVICT));
    let karpenter = longest([flag(meta, KARPENTER), timed(meta, KARPENTER, started), flag(meta, KARPENTER_OLD_POD)]);
    longest([do_not_disrupt(meta, started), unsafe_to_evict, karpenter.filter(|_| meta.deletion_timestamp.is_none())])
}

pub(super) fn of_node(meta: &ObjectMeta, created: Option<Timestamp>) -> Option<Protection> {
    longest([
        do_not_disrupt(meta, created),
        flag(meta, SCALE_DOWN_DISABLED),
        flag(meta, KARPENTER),
        flag(meta, KARPENTER_OLD_NODE),
    ])
}

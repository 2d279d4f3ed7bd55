//! The MachineDeployment controller: a rolling update with a surge of one, and none unavailable.

use anyhow::Result;
use serde_json::{Value, json};

use super::api::{Api, annotation, name, object, owned_by, replicas, suffix};
use super::controllers::Objects;
use super::machines::is_available;

const REVISION: &str = "machinedeployment.clusters.x-k8s.io/revision";

/// A MachineSet's numbers.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    wanted: usize,
    existing: usize,
    available: usize,
}

pub(super) fn is_current(deployment: &Value, set: &Value) -> bool {
    set["spec"]["template"]["spec"] == deployment["spec"]["template"]["spec"]
}

fn revision(set: &Value) -> u64 {
    annotation(set, REVISION).and_then(|revision| revision.parse().ok()).unwrap_or(0)
}

pub(super) async fn reconcile(api: &Api, deployment: &Value, objects: &Objects) -> Result<()> {
    let spec = &deployment["spec"];
    if spec["replicas"].is_null() {
        return api.patch("MachineDeployment", name(deployment), json!({ "spec": { "replicas": 1 } })).await;
    }
    let mut sets: Vec<&Value> = owned_by(deployment, &objects.sets).collect();
    let newest = sets.iter().map(|set| revision(set)).max().unwrap_or(0);
    let next_revision = json!({ REVISION: (newest + 1).to_string() });
    sets.sort_by_key(|set| (is_current(deployment, set), revision(set)));
    let Some(current) = sets.last().filter(|set| is_current(deployment, set)) else {
        let set = json!({
            "clusterName": spec["clusterName"],
            "replicas": if sets.is_empty() { replicas(deployment) } else { 0 },
            "selector": spec["selector"],
            "template": spec["template"],
        });
        let mut set = object("MachineSet", &format!("{:.50}-{}", name(deployment), suffix()), Some(deployment), set);
        set["metadata"]["annotations"] = next_revision;
        return api.create(&set).await;
    };
    if revision(current) < newest {
        api.patch("MachineSet", name(current), json!({ "metadata": { "annotations": next_revision } })).await?;
    }
    let count = |set: &&Value| Counts {
        wanted: replicas(set),
        existing: owned_by(set, &objects.machines).count(),
        available: owned_by(set, &objects.machines).filter(|machine| is_available(machine)).count(),
    };
    let counts: Vec<Counts> = sets.iter().map(count).collect();
    let on_delete = spec["rollout"]["strategy"]["type"] == "OnDelete";
    for (set, wanted) in sets.iter().zip(next_counts(replicas(deployment), &counts, on_delete)) {
        if wanted != replicas(set) {
            api.patch("MachineSet", name(set), json!({ "spec": { "replicas": wanted } })).await?;
        }
    }
    let status = json!({
        "observedGeneration": deployment["metadata"]["generation"],
        "replicas": counts.iter().map(|set| set.existing).sum::<usize>(),
        "availableReplicas": counts.iter().map(|set| set.available).sum::<usize>(),
    });
    api.set_status(deployment, status).await
}

/// What each set should want. The current one is last. A lower `desired` may well reach the wrong set.
fn next_counts(desired: usize, sets: &[Counts], on_delete: bool) -> Vec<usize> {
    let Some((current, old)) = sets.split_last() else { return Vec::new() };
    let of_old: usize = old.iter().map(|set| set.wanted.max(set.existing)).sum();
    let room = (desired + usize::from(!on_delete && desired > 0)).saturating_sub(of_old);
    let new = room.max(current.wanted).min(desired);
    let mut spare = if on_delete {
        sets.iter().map(|set| set.wanted).sum::<usize>().saturating_sub(desired)
    } else {
        sets.iter().map(|set| set.available.min(set.wanted)).sum::<usize>().saturating_sub(desired)
    };
    let shrink = |set: &Counts| {
        // An old set replaces no machine, and loses its unavailable ones at once.
        let kept = set.wanted.min(if on_delete { set.existing } else { set.available });
        let taken = kept.min(spare);
        spare -= taken;
        kept - taken
    };
    old.iter().map(shrink).chain([new]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(wanted: usize, existing: usize, available: usize) -> Counts {
        Counts { wanted, existing, available }
    }

    #[test]
    fn a_rollout_adds_one_machine_and_takes_an_old_one_once_that_is_available() {
        assert_eq!(next_counts(2, &[set(2, 2, 2), set(0, 0, 0)], false), [2, 1]);
        assert_eq!(next_counts(2, &[set(2, 2, 2), set(1, 1, 0)], false), [2, 1]);
        assert_eq!(next_counts(2, &[set(2, 2, 2), set(1, 1, 1)], false), [1, 1]);
        assert_eq!(next_counts(2, &[set(1, 2, 1), set(1, 1, 1)], false), [1, 1]);
        assert_eq!(next_counts(2, &[set(1, 1, 1), set(1, 1, 1)], false), [1, 2]);
        assert_eq!(next_counts(2, &[set(2, 2, 2), set(0, 0, 0)], true), [2, 0]);
    }

    #[test]
    fn in_a_rollout_a_lower_count_takes_from_the_old_set_whichever_machine_is_marked() {
        assert_eq!(next_counts(2, &[set(2, 2, 2), set(2, 2, 1)], false), [1, 2]);
    }
}

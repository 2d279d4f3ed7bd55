//! Distinguishes the hub's copies from a member's own autoscalers and workloads.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::replicas::{Autoscaler, AutoscalerId, Presence, WorkloadInCluster};
use serde_json::Value;

use super::cache::Store;
use crate::{convert, keys};

/// Whether an autoscaler is this hub's copy. The label is not enough: KEDA, for one, puts a `ScaledObject`'s labels on
/// the HPA that it makes.
pub(super) fn is_follower(object: &Value, hub: &str) -> bool {
    convert::label(object, keys::HUB) == Some(hub) && convert::controller(object).is_null()
}

/// Describes a member's workload as a conflict, unless this hub created it or it is labelled for this hub to adopt.
pub(super) fn workload_conflict(object: &Value, hub: &str) -> Option<String> {
    match convert::label(object, keys::HUB) {
        Some(maker) => (maker != hub).then(|| format!("copy of the workload from the hub {maker}")),
        None => (convert::label(object, keys::ADOPT) != Some(hub))
            .then(|| format!("workload of this name, which lacks the label {}={hub}", keys::ADOPT)),
    }
}

/// The autoscalers in one member.
pub(super) struct MemberAutoscalers<'a> {
    store: &'a Store,
    /// The UIDs of the hub's copies.
    copies: BTreeSet<&'a str>,
    /// The member's own autoscalers, by the identity of their workloads.
    own_by_target: BTreeMap<String, AutoscalerId>,
}

impl<'a> MemberAutoscalers<'a> {
    pub(super) fn classify(store: &'a Store, hub: &str) -> Self {
        let all = || store.autoscalers();
        let copies = all().filter(|(_, spec)| spec.hub.as_deref() == Some(hub) && spec.controller.is_none());
        let copies = copies.map(|(_, spec)| spec.uid.as_str()).collect();
        let mut member_autoscalers = Self { store, copies, own_by_target: BTreeMap::new() };
        let own = all().filter(|(_, spec)| member_autoscalers.is_members_own(spec));
        member_autoscalers.own_by_target = own.map(|(id, spec)| (spec.target.identity(), id)).collect();
        member_autoscalers
    }

    /// Whether an autoscaler is neither the hub's copy nor controlled by one.
    fn is_members_own(&self, spec: &Autoscaler) -> bool {
        !self.copies.contains(spec.controller.as_deref().unwrap_or(&spec.uid))
    }

    /// The copy of one of the hub's autoscalers in this member, and any conflict. The workload is not filled in.
    pub(super) fn observe(&self, id: &AutoscalerId, spec: Option<&Autoscaler>) -> WorkloadInCluster {
        let same_name = self.store.autoscaler(id).map(|(same_name, _)| same_name);
        let follower = same_name.filter(|autoscaler| self.copies.contains(autoscaler.uid.as_str()));
        // An autoscaler of the same name conflicts even with another workload, as its demand has the same name.
        let name_conflict = same_name.is_some_and(|autoscaler| self.is_members_own(autoscaler)).then_some(id);
        let conflict = spec.and_then(|spec| self.own_by_target.get(&spec.target.identity())).or(name_conflict);
        WorkloadInCluster {
            workload: Presence::Absent,
            follower: follower.map(|autoscaler| autoscaler.made_from.unwrap_or(0)),
            conflict: conflict.map(AutoscalerId::to_string),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::cache::WatchedKind, *};

    const KEDA: &str = "ScaledObject.keda.sh";
    const PATH: &str = "spec.scaleTargetRef";

    fn object(name: &str, labels: &Value, controller: Option<&str>) -> Value {
        let owners: Vec<_> = controller.iter().map(|uid| json!({ "uid": uid, "controller": true })).collect();
        json!({
            "metadata": { "namespace": "default", "name": name, "uid": name, "labels": labels, "ownerReferences": owners },
            "spec": { "scaleTargetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" } },
        })
    }

    #[test]
    fn a_workload_conflicts_unless_this_hub_made_it_or_may_adopt_it() {
        for (labels, conflicts) in [
            (json!({}), true),
            (json!({ keys::HUB: "hub" }), false),
            (json!({ keys::ADOPT: "hub" }), false),
            (json!({ keys::ADOPT: "north" }), true),
            (json!({ keys::HUB: "north", keys::ADOPT: "hub" }), true),
        ] {
            assert_eq!(workload_conflict(&object("shop", &labels, None), "hub").is_some(), conflicts, "{labels}");
        }
    }

    #[test]
    fn a_members_autoscaler_of_the_same_name_conflicts_whatever_it_scales() {
        let watched = WatchedKind::Autoscalers { kind: AutoscalerId::OURS.to_owned(), path: PATH.to_owned() };
        let (mut store, mut object) = (Store::default(), object("shop", &json!({}), None));
        store.put(&watched, &convert::key(&object), watched.to_cached(&object));
        object["spec"]["federation"] = "centralized".into();
        object["spec"]["scaleTargetRef"]["name"] = "another".into();
        let (id, spec) = (
            AutoscalerId::new(AutoscalerId::OURS, &convert::key(&object)),
            convert::autoscaler(AutoscalerId::OURS, PATH, &object),
        );
        assert!(MemberAutoscalers::classify(&store, "hub").observe(&id, Some(&spec)).conflict.is_some());
    }

    #[test]
    fn an_hpa_that_is_made_for_a_copy_is_neither_a_follower_nor_a_conflict() {
        let (labelled, bare) = (json!({ keys::HUB: "hub" }), json!({}));
        let copy = object("shop", &labelled, None);
        assert!(is_follower(&copy, "hub") && !is_follower(&copy, "another"));
        for (labels, controller, conflicts) in [
            (&labelled, Some("shop"), false),
            (&bare, Some("shop"), false),
            (&labelled, Some("a stranger"), true),
            (&bare, None, true),
        ] {
            let (mut store, hpa) = (Store::default(), object("keda-hpa-shop", labels, controller));
            let [copy_id, hpa_id] = [(KEDA, &copy), (AutoscalerId::HPA, &hpa)].map(|(kind, object)| {
                let watched = WatchedKind::Autoscalers { kind: kind.to_owned(), path: PATH.to_owned() };
                store.put(&watched, &convert::key(object), watched.to_cached(object));
                AutoscalerId::new(kind, &convert::key(object))
            });
            let member_autoscalers = MemberAutoscalers::classify(&store, "hub");
            let observed = member_autoscalers.observe(&copy_id, Some(&convert::autoscaler(KEDA, PATH, &copy)));
            assert_eq!((observed.follower.is_some(), observed.conflict.is_some()), (true, conflicts), "{hpa}");
            assert_eq!(member_autoscalers.observe(&hpa_id, None).follower, None, "{hpa}");
            assert!(!is_follower(&hpa, "hub"), "{hpa}");
        }
    }
}

//! Tells the hub's copies from a member's own autoscalers and workloads.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::replicas::{Autoscaler, AutoscalerId, Presence, WorkloadInCluster};
use serde_json::Value;

use super::mirror::Shelves;
use crate::{convert, keys};

/// The label is not enough: KEDA, for one, puts a `ScaledObject`'s labels on the HPA that it makes.
pub(super) fn is_follower(object: &Value, hub: &str) -> bool {
    convert::label(object, keys::HUB) == Some(hub) && convert::controller(object).is_null()
}

/// Describes a member's workload, unless this hub made it or the member has marked it for this hub to adopt.
pub(super) fn rival_workload(object: &Value, hub: &str) -> Option<String> {
    match convert::label(object, keys::HUB) {
        Some(maker) => (maker != hub).then(|| format!("copy of the workload from the hub {maker}")),
        None => (convert::label(object, keys::ADOPT) != Some(hub))
            .then(|| format!("workload of this name, which lacks the label {}={hub}", keys::ADOPT)),
    }
}

/// The autoscalers in one member.
pub(super) struct Locals<'a> {
    shelves: &'a Shelves,
    /// The UIDs of the hub's copies.
    copies: BTreeSet<&'a str>,
    /// By the identity of their workloads.
    rivals: BTreeMap<String, AutoscalerId>,
}

impl<'a> Locals<'a> {
    pub(super) fn sort(shelves: &'a Shelves, hub: &str) -> Self {
        let all = || shelves.autoscalers();
        let copies = all().filter(|(_, spec)| spec.hub.as_deref() == Some(hub) && spec.controller.is_none());
        let copies = copies.map(|(_, spec)| spec.uid.as_str()).collect();
        let mut locals = Self { shelves, copies, rivals: BTreeMap::new() };
        let rivals = all().filter(|(_, spec)| locals.is_members_own(spec));
        locals.rivals = rivals.map(|(id, spec)| (spec.target.identity(), id)).collect();
        locals
    }

    /// It is neither a copy, nor made for one.
    fn is_members_own(&self, spec: &Autoscaler) -> bool {
        !self.copies.contains(spec.controller.as_deref().unwrap_or(&spec.uid))
    }

    /// What one of the hub's autoscalers has in this member, apart from its workload.
    pub(super) fn site(&self, id: &AutoscalerId, spec: Option<&Autoscaler>) -> WorkloadInCluster {
        let namesake = self.shelves.autoscaler(id).map(|(namesake, _)| namesake);
        let follower = namesake.filter(|one| self.copies.contains(one.uid.as_str()));
        // Even with another workload it is in the way, as its demand has the same name.
        let in_the_way = namesake.is_some_and(|one| self.is_members_own(one)).then_some(id);
        let rival = spec.and_then(|spec| self.rivals.get(&spec.target.identity())).or(in_the_way);
        WorkloadInCluster {
            workload: Presence::Absent,
            follower: follower.map(|one| one.made_from.unwrap_or(0)),
            rival: rival.map(AutoscalerId::to_string),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::mirror::WatchedKind, *};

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
    fn a_workload_is_a_rival_unless_this_hub_made_it_or_may_adopt_it() {
        for (labels, is_rival) in [
            (json!({}), true),
            (json!({ keys::HUB: "hub" }), false),
            (json!({ keys::ADOPT: "hub" }), false),
            (json!({ keys::ADOPT: "north" }), true),
            (json!({ keys::HUB: "north", keys::ADOPT: "hub" }), true),
        ] {
            assert_eq!(rival_workload(&object("shop", &labels, None), "hub").is_some(), is_rival, "{labels}");
        }
    }

    #[test]
    fn a_members_autoscaler_of_the_same_name_is_a_rival_whatever_it_scales() {
        let shelf = WatchedKind::Autoscalers { kind: AutoscalerId::OURS.to_owned(), path: PATH.to_owned() };
        let (mut shelves, mut object) = (Shelves::default(), object("shop", &json!({}), None));
        shelves.put(&shelf, &convert::key(&object), shelf.hold(&object));
        object["spec"]["federation"] = "centralized".into();
        object["spec"]["scaleTargetRef"]["name"] = "another".into();
        let (id, spec) = (
            AutoscalerId::new(AutoscalerId::OURS, &convert::key(&object)),
            convert::autoscaler(AutoscalerId::OURS, PATH, &object),
        );
        assert!(Locals::sort(&shelves, "hub").site(&id, Some(&spec)).rival.is_some());
    }

    #[test]
    fn an_hpa_that_is_made_for_a_copy_is_neither_follower_nor_rival() {
        let (labelled, bare) = (json!({ keys::HUB: "hub" }), json!({}));
        let copy = object("shop", &labelled, None);
        assert!(is_follower(&copy, "hub") && !is_follower(&copy, "another"));
        for (labels, controller, is_rival) in [
            (&labelled, Some("shop"), false),
            (&bare, Some("shop"), false),
            (&labelled, Some("a stranger"), true),
            (&bare, None, true),
        ] {
            let (mut shelves, hpa) = (Shelves::default(), object("keda-hpa-shop", labels, controller));
            let [copy_id, hpa_id] = [(KEDA, &copy), (AutoscalerId::HPA, &hpa)].map(|(kind, object)| {
                let shelf = WatchedKind::Autoscalers { kind: kind.to_owned(), path: PATH.to_owned() };
                shelves.put(&shelf, &convert::key(object), shelf.hold(object));
                AutoscalerId::new(kind, &convert::key(object))
            });
            let locals = Locals::sort(&shelves, "hub");
            let site = locals.site(&copy_id, Some(&convert::autoscaler(KEDA, PATH, &copy)));
            assert_eq!((site.follower.is_some(), site.rival.is_some()), (true, is_rival), "{hpa}");
            assert_eq!(locals.site(&hpa_id, None).follower, None, "{hpa}");
            assert!(!is_follower(&hpa, "hub"), "{hpa}");
        }
    }
}

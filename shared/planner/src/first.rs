//! Requests, selectors and taints only: first fit.

use loadline_model::*;

use crate::*;

fn admits(shape: &Shape, node: &Node, used: &Resources) -> bool {
    !node.cordoned
        && !node.taints.iter().any(|taint| taint.repels(&shape.tolerations))
        && shape.node_selector.iter().all(|(key, value)| node.label(key) == Some(value))
        && shape.requests.iter().all(|(name, amount)| amount <= node.allocatable.get(name) - used.get(name))
}

fn used(snapshot: &Snapshot, node: &Node) -> Resources {
    let mut used = Resources::default();
    let here = snapshot.cluster.pods().filter(|pod| pod.node() == Some(&node.name));
    here.filter_map(|pod| snapshot.cluster.shape(pod.shape)).for_each(|shape| used.add(&shape.requests));
    used
}

pub fn provision(snapshot: &Snapshot, request: &Request) -> Provision {
    let mut out = Provision::default();
    let mut rooms: Vec<_> = snapshot.hosts.iter().map(|h| ((*h.node).clone(), used(snapshot, &h.node))).collect();
    for key in &request.pods {
        let Some(shape) = snapshot.cluster.pod(key).and_then(|pod| snapshot.cluster.shape(pod.shape)) else { continue };
        let open = |at: usize| snapshot.hosts.get(at).is_none_or(|h| !matches!(h.phase, Phase::Down | Phase::Leaving));
        if let Some(at) = (0..rooms.len()).find(|at| open(*at) && admits(shape, &rooms[*at].0, &rooms[*at].1)) {
            rooms[at].1.add(&shape.requests);
            match at.checked_sub(snapshot.hosts.len()) {
                Some(new) => out.add[new].pods.push(key.clone()),
                None => out.place.push((key.clone(), at)),
            }
            continue;
        }
        let usable = |o: &Offer| o.unavailable.is_none() && admits(shape, &o.node(""), &Resources::default());
        match snapshot.offers.iter().enumerate().filter(|(_, o)| usable(o)).min_by_key(|(_, o)| o.price) {
            Some((offer, o)) => {
                rooms.push((o.node(""), shape.requests.clone()));
                out.add.push(NewNode { offer, pods: vec![key.clone()] });
            }
            None => out.unplaceable.push((key.clone(), Wait::new(WaitReason::TooLarge, "no size fits"))),
        }
    }
    out
}

pub fn consolidate(snapshot: &Snapshot, _: &Scope) -> Consolidation {
    let members = (0..snapshot.hosts.len()).filter(|at| snapshot.hosts[*at].member.is_some());
    Consolidation { moves: Vec::new(), kept: members.map(|at| (at, Keep::new(KeepReason::Needed, "kept"))).collect() }
}

pub fn plan(snapshot: &Snapshot) -> Plan {
    let pods = snapshot.cluster.unbound_pods().map(|pod| pod.key.clone()).collect();
    let Provision { add, place, unplaceable } = provision(snapshot, &Request { pods, ..Request::default() });
    Plan { add, place, unplaceable, remove: Vec::new(), kept: consolidate(snapshot, &Scope::default()).kept }
}

pub fn fits(snapshot: &Snapshot, pod: &Key, host: usize) -> Result<(), Misfit> {
    let node = &snapshot.hosts[host].node;
    let shape = snapshot.cluster.pod(pod).and_then(|pod| snapshot.cluster.shape(pod.shape));
    let fits = shape.is_some_and(|shape| admits(shape, node, &used(snapshot, node)));
    fits.then_some(()).ok_or(Misfit { rule: Rule::Resources, detail: "no room".into() })
}

pub fn steerable(snapshot: &Snapshot, host: usize, pods: &[Key]) -> Vec<Key> {
    pods.iter().filter(|pod| fits(snapshot, pod, host).is_ok()).take(1).cloned().collect()
}

pub fn blocker(snapshot: &Snapshot, host: usize) -> Option<Keep> {
    lasting_blocker(snapshot, host)
}

pub fn lasting_blocker(snapshot: &Snapshot, host: usize) -> Option<Keep> {
    snapshot.hosts[host].node.protection.as_ref().map(|p| Keep::new(KeepReason::Protected, &p.annotation))
}

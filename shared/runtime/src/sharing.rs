//! The replicas of a service share out the clusters: one that has too many gives way, and another takes the lease.
//!
//! What they tell each other is only advice. The leases and the fence still decide who works.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use futures::StreamExt;
use loadline_journal::{LeaderStatus, Nats};
use loadline_state::Role;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, MissedTickBehavior},
};

/// Far more replicas than anyone runs, so that stray messages cannot fill the memory.
const MOST_PEERS: usize = 64;

/// One cluster, at this replica.
pub(crate) struct Seat {
    cluster: String,
    leader_status: watch::Receiver<LeaderStatus>,
    pub(crate) give_way: Arc<Notify>,
    /// How often it has been given up, and when it next may be. A peer that never takes over must not keep it idle.
    given_up: u32,
    rests_until: Instant,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Peer {
    id: u64,
    active: BTreeSet<String>,
    standby: BTreeSet<String>,
}

impl Seat {
    pub(crate) fn new(cluster: &str, leader_status: watch::Receiver<LeaderStatus>) -> Self {
        Self {
            cluster: cluster.to_owned(),
            leader_status,
            give_way: Arc::default(),
            given_up: 0,
            rests_until: Instant::now(),
        }
    }
}

pub(crate) async fn share(
    role: Role,
    mut seats: Vec<Seat>,
    mut nats: watch::Receiver<Option<Nats>>,
    lease: Duration,
) -> Result<()> {
    let Some(nats) = nats.wait_for(Option::is_some).await?.clone() else { return Ok(()) };
    let (subject, id) = (format!("loadline.peers.{role}"), rand::random());
    let mut heard = nats.client().subscribe(subject.clone()).await?;
    let mut peers: BTreeMap<u64, (Peer, Instant)> = BTreeMap::new();
    let mut beat = tokio::time::interval(lease / 3);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            _ = beat.tick() => {}
            Some(message) = heard.next() => {
                if let Ok(peer) = serde_json::from_slice::<Peer>(&message.payload)
                    && peer.id != id
                    && (peers.len() < MOST_PEERS || peers.contains_key(&peer.id))
                {
                    peers.insert(peer.id, (peer, Instant::now()));
                }
                continue;
            }
        }
        let leader_status = |wanted: LeaderStatus| {
            seats
                .iter()
                .filter(|seat| *seat.leader_status.borrow() == wanted)
                .map(|seat| seat.cluster.clone())
                .collect()
        };
        let me =
            Peer { id, active: leader_status(LeaderStatus::Active), standby: leader_status(LeaderStatus::Standby) };
        if !nats.is_connected()
            || nats.client().publish(subject.clone(), serde_json::to_vec(&me)?.into()).await.is_err()
        {
            continue;
        }
        peers.retain(|_, (_, heard)| heard.elapsed() < lease / 2);
        let surplus = surplus(id, peers.values().map(|(peer, _)| peer.clone()).chain([me]).collect());
        for seat in
            seats.iter_mut().filter(|seat| surplus.contains(&seat.cluster) && seat.rests_until <= Instant::now())
        {
            tracing::info!(cluster = seat.cluster, "giving way to a replica that has fewer clusters");
            if seat.rests_until.elapsed() > lease * 128 {
                seat.given_up = 0;
            }
            seat.rests_until = Instant::now() + lease * (1 << seat.given_up.min(6));
            seat.given_up += 1;
            seat.give_way.notify_waiters();
        }
    }
}

/// The clusters that one replica should give up, so that none has two more than another that could take one.
fn surplus(id: u64, mut all: Vec<Peer>) -> BTreeSet<String> {
    let mut surplus = BTreeSet::new();
    let served: BTreeSet<&String> = all.iter().flat_map(|peer| &peer.active).collect();
    let changing_hands = all.iter().flat_map(|peer| &peer.standby).any(|cluster| !served.contains(cluster));
    if changing_hands || served.len() != all.iter().map(|peer| peer.active.len()).sum::<usize>() {
        return surplus;
    }
    loop {
        all.sort_by_key(|peer| (Reverse(peer.active.len()), peer.id));
        let mut pairs = (0..all.len()).flat_map(|from| (0..all.len()).rev().map(move |to| (from, to)));
        let handover = pairs.find_map(|(from, to)| {
            let cluster = all[from].active.intersection(&all[to].standby).next();
            cluster.filter(|_| all[from].active.len() >= all[to].active.len() + 2).map(|one| (from, to, one.clone()))
        });
        let Some((from, to, cluster)) = handover else { return surplus };
        all[from].active.remove(&cluster);
        all[to].active.insert(cluster.clone());
        surplus.extend((all[from].id == id).then_some(cluster));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each replica is active for some of the clusters, named by letters, and stands by for others.
    fn given_up(replicas: &[(&str, &str)]) -> Vec<usize> {
        let set = |letters: &str| letters.chars().map(String::from).collect();
        let peer =
            |(id, (active, standby)): (u64, &(&str, &str))| Peer { id, active: set(active), standby: set(standby) };
        let all: Vec<Peer> = (0..).zip(replicas).map(peer).collect();
        all.iter().map(|peer| surplus(peer.id, all.clone()).len()).collect()
    }

    #[test]
    fn clusters_move_until_no_replica_has_two_more_than_another() {
        assert_eq!(given_up(&[("abcde", ""), ("", "abcde")]), [2, 0]);
        assert_eq!(given_up(&[("abc", "def"), ("def", "abc"), ("", "abcdef")]), [1, 1, 0]);
        assert_eq!(given_up(&[("abc", "de"), ("de", "abc")]), [0, 0]);
    }

    #[test]
    fn none_moves_to_a_replica_that_cannot_serve_it_or_while_one_is_changing_hands() {
        assert_eq!(given_up(&[("abcdef", ""), ("", "a")]), [1, 0]);
        assert_eq!(given_up(&[("abcd", "e"), ("", "abcde")]), [0, 0]);
        assert_eq!(given_up(&[("abcd", ""), ("a", "bcd")]), [0, 0]);
    }
}

//! Balances cluster leadership across a service's replicas: one that leads too many steps down from some.
//!
//! The replicas' announcements are only advisory. Leases and fencing still decide who is the leader.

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
const MAX_PEERS: usize = 64;

/// This replica's part in one cluster's leader election.
pub(crate) struct Election {
    cluster: String,
    leader_status: watch::Receiver<LeaderStatus>,
    pub(crate) step_down: Arc<Notify>,
    /// How often this replica has stepped down, and when it next may. The backoff keeps a peer that never takes the
    /// lease from leaving the cluster without a leader.
    step_downs: u32,
    next_step_down: Instant,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Peer {
    id: u64,
    active: BTreeSet<String>,
    standby: BTreeSet<String>,
}

impl Election {
    pub(crate) fn new(cluster: &str, leader_status: watch::Receiver<LeaderStatus>) -> Self {
        Self {
            cluster: cluster.to_owned(),
            leader_status,
            step_down: Arc::default(),
            step_downs: 0,
            next_step_down: Instant::now(),
        }
    }
}

pub(crate) async fn balance_leaders(
    role: Role,
    mut elections: Vec<Election>,
    mut nats: watch::Receiver<Option<Nats>>,
    lease: Duration,
) -> Result<()> {
    let Some(nats) = nats.wait_for(Option::is_some).await?.clone() else { return Ok(()) };
    let (subject, id) = (format!("loadline.peers.{role}"), rand::random());
    let mut received = nats.client().subscribe(subject.clone()).await?;
    let mut peers: BTreeMap<u64, (Peer, Instant)> = BTreeMap::new();
    let mut beat = tokio::time::interval(lease / 3);
    beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            _ = beat.tick() => {}
            Some(message) = received.next() => {
                if let Ok(peer) = serde_json::from_slice::<Peer>(&message.payload)
                    && peer.id != id
                    && (peers.len() < MAX_PEERS || peers.contains_key(&peer.id))
                {
                    peers.insert(peer.id, (peer, Instant::now()));
                }
                continue;
            }
        }
        let clusters_with = |wanted: LeaderStatus| {
            elections
                .iter()
                .filter(|election| *election.leader_status.borrow() == wanted)
                .map(|election| election.cluster.clone())
                .collect()
        };
        let me =
            Peer { id, active: clusters_with(LeaderStatus::Active), standby: clusters_with(LeaderStatus::Standby) };
        if !nats.is_connected()
            || nats.client().publish(subject.clone(), serde_json::to_vec(&me)?.into()).await.is_err()
        {
            continue;
        }
        peers.retain(|_, (_, last_seen)| last_seen.elapsed() < lease / 2);
        let surplus = surplus(id, peers.values().map(|(peer, _)| peer.clone()).chain([me]).collect());
        for election in elections
            .iter_mut()
            .filter(|election| surplus.contains(&election.cluster) && election.next_step_down <= Instant::now())
        {
            tracing::info!(cluster = election.cluster, "giving way to a replica that has fewer clusters");
            if election.next_step_down.elapsed() > lease * 128 {
                election.step_downs = 0;
            }
            election.next_step_down = Instant::now() + lease * (1 << election.step_downs.min(6));
            election.step_downs += 1;
            election.step_down.notify_waiters();
        }
    }
}

/// The clusters that replica `id` should step down from, so that no replica leads two more than a peer that could take
/// one.
fn surplus(id: u64, mut all: Vec<Peer>) -> BTreeSet<String> {
    let mut surplus = BTreeSet::new();
    let served: BTreeSet<&String> = all.iter().flat_map(|peer| &peer.active).collect();
    let is_electing = all.iter().flat_map(|peer| &peer.standby).any(|cluster| !served.contains(cluster));
    if is_electing || served.len() != all.iter().map(|peer| peer.active.len()).sum::<usize>() {
        return surplus;
    }
    loop {
        all.sort_by_key(|peer| (Reverse(peer.active.len()), peer.id));
        let mut pairs = (0..all.len()).flat_map(|from| (0..all.len()).rev().map(move |to| (from, to)));
        let handover = pairs.find_map(|(from, to)| {
            let cluster = all[from].active.intersection(&all[to].standby).next();
            cluster.filter(|_| all[from].active.len() >= all[to].active.len() + 2).map(|name| (from, to, name.clone()))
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

    /// Each replica is given as the clusters that it leads and those that it is a standby for, one letter each.
    fn step_downs(replicas: &[(&str, &str)]) -> Vec<usize> {
        let set = |letters: &str| letters.chars().map(String::from).collect();
        let peer =
            |(id, (active, standby)): (u64, &(&str, &str))| Peer { id, active: set(active), standby: set(standby) };
        let all: Vec<Peer> = (0..).zip(replicas).map(peer).collect();
        all.iter().map(|peer| surplus(peer.id, all.clone()).len()).collect()
    }

    #[test]
    fn clusters_move_until_no_replica_has_two_more_than_another() {
        assert_eq!(step_downs(&[("abcde", ""), ("", "abcde")]), [2, 0]);
        assert_eq!(step_downs(&[("abc", "def"), ("def", "abc"), ("", "abcdef")]), [1, 1, 0]);
        assert_eq!(step_downs(&[("abc", "de"), ("de", "abc")]), [0, 0]);
    }

    #[test]
    fn none_moves_to_a_replica_that_cannot_serve_it_or_during_an_election() {
        assert_eq!(step_downs(&[("abcdef", ""), ("", "a")]), [1, 0]);
        assert_eq!(step_downs(&[("abcd", "e"), ("", "abcde")]), [0, 0]);
        assert_eq!(step_downs(&[("abcd", ""), ("a", "bcd")]), [0, 0]);
    }
}

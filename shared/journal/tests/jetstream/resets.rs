//! Readers and writers notice a journal that was wiped or restored.

use std::{fs, path::Path};

use loadline_journal::{Log, LogError};
use loadline_state::Role::{PodObserver, QuotaGate, Sizer};

use crate::support::*;

fn copy(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

async fn wipe(world: &World) {
    world.servers.kill(0);
    fs::remove_dir_all(world.dir.path().join("nats-0")).unwrap();
    world.servers.restart(0).await.unwrap();
}

#[tokio::test]
async fn a_wiped_server_is_noticed_by_readers_and_by_a_writer_whose_fence_would_pass() {
    let world = World::start(1).await;
    let (reader, writer) = (world.replica(LONG_LEASE).await, world.replica(LONG_LEASE).await);
    let mut entries = reader.follow().await.unwrap();
    let mut old = become_leader(&writer, PodObserver, "old").await;
    assert_eq!(texts(&mut entries, 1).await, ["old"]);

    wipe(&world).await;
    let new = become_leader(&world.replica(LONG_LEASE).await, PodObserver, "new").await;
    assert_eq!(new.last(), old.last());

    assert!(matches!(old.append(draft("stray")).await, Err(LogError::Reset)));
    assert!(matches!(next(&mut entries).await, Err(LogError::Reset)));
    assert!(entries.recv().await.is_none());
    assert_eq!(texts(&mut reader.follow().await.unwrap(), 1).await, ["new"]);
    assert_eq!(verified_texts(&reader).await, ["new"]);
}

#[tokio::test]
async fn a_wipe_between_two_readings_is_reported_once() {
    let world = World::start(1).await;
    let log = world.replica(LONG_LEASE).await;
    drop(become_leader(&log, Sizer, "old").await);
    assert_eq!(texts(&mut log.follow().await.unwrap(), 1).await, ["old"]);

    wipe(&world).await;
    assert!(matches!(log.follow().await, Err(LogError::Reset)));
    let mut entries = log.follow().await.unwrap();
    become_leader(&log, Sizer, "new").await;
    assert_eq!(texts(&mut entries, 1).await, ["new"]);
}

#[tokio::test]
async fn a_stream_deleted_with_the_connection_up_is_noticed() {
    let world = World::start(1).await;
    let (reader, writer) = (world.replica(LONG_LEASE).await, world.replica(LONG_LEASE).await);
    let mut entries = reader.follow().await.unwrap();
    let mut journal_writer = become_leader(&writer, Sizer, "old").await;
    assert_eq!(texts(&mut entries, 1).await, ["old"]);

    world.api("DELETE", JOURNAL).await;
    assert!(matches!(journal_writer.append(draft("stray")).await, Err(LogError::Reset)));
    assert!(matches!(next(&mut entries).await, Err(LogError::Reset)));
    become_leader(&writer, Sizer, "new").await;
    assert_eq!(verified_texts(&reader).await, ["new"]);
}

#[tokio::test]
async fn a_restored_store_is_noticed_even_by_a_writer_that_lost_nothing_of_its_own() {
    let world = World::start(1).await;
    let (store, backup) = (world.dir.path().join("nats-0"), world.dir.path().join("backup"));
    let (sizer, gate) = (world.replica(LONG_LEASE).await, world.replica(LONG_LEASE).await);
    let mut entries = gate.follow().await.unwrap();
    let mut quiet = become_leader(&gate, QuotaGate, "gate").await;
    let mut busy = become_leader(&sizer, Sizer, "kept").await;
    world.servers.kill(0);
    copy(&store, &backup);
    world.servers.restart(0).await.unwrap();
    busy.append(draft("lost")).await.unwrap();
    assert_eq!(texts(&mut entries, 3).await, ["gate", "kept", "lost"]);

    world.servers.kill(0);
    fs::remove_dir_all(&store).unwrap();
    fs::rename(&backup, &store).unwrap();
    world.servers.restart(0).await.unwrap();

    assert!(matches!(quiet.append(draft("stray")).await, Err(LogError::Reset)));
    assert!(matches!(busy.append(draft("stray")).await, Err(LogError::Reset)));
    assert!(matches!(next(&mut entries).await, Err(LogError::Reset)));
    become_leader(&sizer, Sizer, "again").await;
    assert_eq!(verified_texts(&gate).await, ["gate", "kept", "again"]);
}

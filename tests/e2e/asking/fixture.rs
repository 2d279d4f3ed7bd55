//! Each release's exported journal must open in every later one, and this release's is what `explain` is tested on.
//!
//! `LOADLINE_WRITE=fixture` writes this release's anew, with the snapshots; `LOADLINE_WRITE=snapshots` only those.
//! Never write the fixture of a release that is out.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use flate2::{Compression, write::GzEncoder};
use loadline_sim::{Federator, Simulation, World, shape};
use loadline_state::{Event, Record, Settings};
use loadline_types::{Period, Repair, RepairStep};
use serde_json::json;

use super::{ask, export};

const HOUR: Period = Period::mins(60);

fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests").join(name)
}

/// A shop grows, is refused more, shrinks, loses a node, and is scaled for a sale. It also gives how many messages come
/// before its first pod.
async fn story() -> (Vec<Arc<Record>>, usize) {
    let mut settings = Settings { max_hourly_cost: Some("0.30".parse().unwrap()), ..Settings::default() };
    // Few heartbeats, for a small file.
    (settings.periods.alive, settings.periods.stale) = (Period::mins(5), Period::mins(15));
    let sim = Simulation::start(settings);
    sim.pool("general", |pool| {
        pool.sizes = ["s-2vcpu-4gb", "s-4vcpu-8gb", "s-8vcpu-16gb", "c-4", "c-8"].map(String::from).into();
        pool.repair = Some(Repair { steps: Some(vec![RepairStep::Reboot, RepairStep::Replace]), ..Repair::default() });
    });
    sim.world().tenant("shop", |tenant| tenant.budget.monthly = Some("500".parse().unwrap()));
    sim.world().daemon_set("logs", shape(100, 200));
    sim.run_for(Period::mins(2)).await;
    let quiet = sim.records().len();

    sim.world().deploy("web", 7, shape(1_000, 1_024));
    sim.run_until(HOUR, World::all_running).await.unwrap();
    sim.run_for(Period::mins(5)).await;
    sim.world().deploy("render", 1, shape(7_000, 8_192));
    sim.run_for(Period::mins(5)).await;
    sim.world().scale("render", 0);
    sim.world().scale("web", 3);
    sim.run_until_event(HOUR, |event| matches!(event, Event::Deleted(_))).await.unwrap();
    sim.run_for(Period::mins(5)).await;

    let node = sim.world().cluster.nodes.keys().next().unwrap().clone();
    sim.world().behaviour.incurable.insert(node.clone());
    sim.world().break_node(&node);
    sim.run_until(HOUR, |world| !world.cluster.nodes.contains_key(&node) && world.all_running()).await.unwrap();
    let crons = json!([{ "name": "night", "start": "0 1 * * *", "end": "0 5 * * *", "replicas": 6 }]);
    let providers =
        json!([{ "name": "base", "static": { "replicas": 3 } }, { "name": "sale", "cron": { "crons": crons } }]);
    let mut federator = Federator::start(&sim, "web", 3, providers).await.unwrap();
    federator.look().await.unwrap();
    let until_one = Period::millis(HOUR.as_millis() - sim.world().now().0 % HOUR.as_millis());
    sim.run_for(until_one).await;
    federator.look().await.unwrap();
    sim.run_until(HOUR, World::all_running).await.unwrap();

    sim.world().deploy("train", 1, shape(64_000, 1_024));
    sim.run_for(Period::mins(5)).await;
    (sim.records(), quiet)
}

pub(super) fn fresh_story() -> &'static (Vec<Arc<Record>>, usize) {
    static STORY: OnceLock<(Vec<Arc<Record>>, usize)> = OnceLock::new();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    STORY.get_or_init(|| runtime().block_on(story()))
}

fn of_this_release() -> &'static Path {
    static FILE: OnceLock<PathBuf> = OnceLock::new();
    FILE.get_or_init(|| {
        let file = folder("fixtures").join(format!("{}.jsonl.gz", env!("CARGO_PKG_VERSION")));
        if std::env::var("LOADLINE_WRITE").is_ok_and(|what| what == "fixture") {
            let ((records, quiet), mut zipped) = (fresh_story(), GzEncoder::new(Vec::new(), Compression::best()));
            zipped.write_all(&export(records, *quiet)).unwrap();
            fs::write(&file, zipped.finish().unwrap()).unwrap();
        }
        assert!(file.exists(), "this release has no fixture: run these tests with LOADLINE_WRITE=fixture");
        file
    })
}

#[track_caller]
fn assert_snapshot(name: &str, args: &[&str]) {
    let found = format!("$ loadline {}\n{}", args.join(" "), ask(of_this_release(), args).text());
    let file = folder("e2e/asking/snapshots").join(format!("{name}.txt"));
    if std::env::var_os("LOADLINE_WRITE").is_some() {
        fs::write(&file, &found).unwrap();
    }
    let kept = fs::read_to_string(&file).unwrap();
    assert!(found == kept, "{name} was:\n{kept}\nand is now (LOADLINE_WRITE=snapshots accepts it):\n{found}");
}

/// A field of the first event for which `pointer` leads to one.
fn first(pointer: &str, among: impl Fn(&str) -> bool) -> String {
    let events = ask(of_this_release(), &["events", "-o", "json"]).text();
    let found = events
        .lines()
        .filter(|line| among(line))
        .find_map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["event"].pointer(pointer).cloned());
    found.unwrap().to_string().trim_matches('"').to_owned()
}

#[test]
fn the_journal_of_every_release_opens() {
    of_this_release();
    for file in fs::read_dir(folder("fixtures")).unwrap().map(|entry| entry.unwrap().path()) {
        let replay = ask(&file, &["replay", "-o", "json"]);
        let report: serde_json::Value = serde_json::from_str(&replay.out).expect(&replay.err);
        assert_eq!(report["damage"], json!([]), "{}", file.display());
        assert!(report["decisions"].as_u64().unwrap() + report["otherLogic"].as_u64().unwrap() > 20, "{report}");
        let status = ask(&file, &["status", "-o", "json"]).json();
        assert!(
            status["pods"].as_u64() > Some(6)
                && status["tenants"][0]["monthCost"] != "0.00"
                && status["waiting"][0]["reason"] == "TooLarge",
            "{status}"
        );
        assert!(ask(&file, &["events"]).text().contains("approved purchase #1"));
    }
}

#[test]
fn a_purchase_is_explained_with_what_else_was_possible() {
    assert_snapshot(
        "purchase",
        &["explain", &format!("pod/{}", first("/Buy/pods/0", |_| true)), "--at", "2027-01-04T00:05:00Z"],
    );
}

#[test]
fn a_refusal_is_explained_with_what_would_unblock_it() {
    let pod = first("/Waiting/pods/0", |line| line.contains("OverBudget"));
    assert_snapshot("refusal", &["explain", &format!("pod/{pod}"), "--at", "2027-01-04 00:12"]);
}

#[test]
fn a_consolidation_is_explained_though_its_node_is_gone() {
    assert_snapshot("consolidation", &["explain", &format!("node/{}", first("/Remove/nodes/0/node", |_| true))]);
}

#[test]
fn a_repair_is_explained() {
    assert_snapshot("repair", &["explain", &format!("node/{}", first("/Sick/node", |_| true))]);
}

#[test]
fn a_replica_change_is_explained_down_to_the_node_that_it_needed() {
    assert_snapshot("replicas", &["explain", "workload/shop/web"]);
}

#[test]
fn status_and_events_tell_of_any_moment() {
    assert_snapshot("status", &["status"]);
    assert_snapshot("status-while-buying", &["status", "--at", "2027-01-04 00:02:30"]);
    assert_snapshot("events", &["events", "--since", "2027-01-04 00:02", "--until", "2027-01-04 00:12"]);
}

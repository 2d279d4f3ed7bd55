//! The commands that run a sandbox of their own.

use std::{
    fs,
    net::TcpStream,
    time::{Duration, Instant},
};

use loadline_sandbox::{Process, Provider, Signal};
use loadline_tests::{
    TIMEOUT, on_each_cloud,
    services::{end_of, loadline, run_to_end},
    turn,
};

on_each_cloud!(the_demo_tells_what_it_buys_and_exits_0_leaving_no_files, and_cluster_api);
async fn the_demo_tells_what_it_buys_and_exits_0_leaving_no_files(provider: Provider) {
    let (_turn, dir) = (turn().await, tempfile::tempdir().unwrap());
    let demo =
        run_to_end(loadline(&["demo", "--provider", provider.flag()]).current_dir(&dir).env("TMPDIR", dir.path()))
            .await;
    assert_eq!(demo.code, Some(0), "{}", demo.output);
    assert!(demo.output.contains("24 pods") && demo.output.contains("an hour"), "{}", demo.output);
    assert_eq!(demo.output.matches("has no node for").count(), 1, "the first plan holds:\n{}", demo.output);
    assert!(!demo.output.contains("bound 0 pods"), "{}", demo.output);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[tokio::test]
async fn the_sandbox_says_ready_serves_every_service_in_one_process_and_stops_clean() {
    let (_turn, logs) = (turn().await, tempfile::tempdir().unwrap());
    let dir = logs.path().join("box");
    let mut sandbox = Process::spawn(loadline(&["sandbox", "--dir"]).arg(&dir), &logs.path().join("sandbox")).unwrap();
    until_logged(&mut sandbox, |log| log.lines().any(|line| line == "ready")).await;

    let config = dir.join("loadline.yaml");
    let files = fs::read_to_string(&config).unwrap() + &fs::read_to_string(dir.join("kubeconfig")).unwrap();
    let port = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse::<u16>().unwrap();
    let ports: Vec<u16> = files.split("://127.0.0.1:").skip(1).map(port).collect();
    let listening = || ports.iter().filter(|port| TcpStream::connect(("127.0.0.1", **port)).is_ok()).count();
    assert_eq!(listening(), 3, "NATS, the cloud and the API server");

    let mut all = Process::spawn(loadline(&["run", "all", "--config"]).arg(&config), &logs.path().join("all")).unwrap();
    until_logged(&mut all, |log| log.matches("became the leader").count() >= 5 && log.contains("the cloud answers"))
        .await;
    stop(all).await;
    let replay = run_to_end(loadline(&["replay", "--config"]).arg(&config)).await;
    assert_eq!(replay.code, Some(0), "{}", replay.output);

    stop(sandbox).await;
    assert_eq!(listening(), 0);
}

async fn until_logged(process: &mut Process, wanted: impl Fn(&str) -> bool) {
    let started = Instant::now();
    while !wanted(&fs::read_to_string(process.log()).unwrap()) {
        process.check().unwrap();
        assert!(started.elapsed() < TIMEOUT, "timed out. {}", process.log_tail());
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn stop(mut process: Process) {
    process.signal(Signal::SIGTERM).unwrap();
    let ended = end_of(process).await;
    assert_eq!(ended.code, Some(0), "{}", ended.output);
}

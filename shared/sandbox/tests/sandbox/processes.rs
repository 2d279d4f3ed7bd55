//! Processes end with their parent, and a whole sandbox starts and stops.

use std::path::Path;
use std::process::Command;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use loadline_sandbox::{Options, Process, Sandbox, Signal};
use serde_json::{Value, json};

use crate::support::{TIMEOUT, eventually};

struct Listed {
    id: u32,
    parent: u32,
    group: u32,
    stopped: bool,
}

/// Every process but the dead that nobody has collected.
fn living() -> Vec<Listed> {
    let columns = ["pid=", "ppid=", "pgid=", "stat="].into_iter().flat_map(|column| ["-o", column]);
    let output = Command::new("ps").arg("-A").args(columns).output().expect("this test needs ps");
    let parse = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [id, parent, group] = [0, 1, 2].map(|index| words[index].parse().unwrap());
        (!words[3].starts_with('Z')).then(|| Listed { id, parent, group, stopped: words[3].starts_with('T') })
    };
    String::from_utf8(output.stdout).unwrap().lines().filter_map(parse).collect()
}

async fn all_gone(groups: &[u32]) {
    eventually("no process is left", async || !living().iter().any(|process| groups.contains(&process.group))).await;
}

fn shell(script: &str, dir: &Path) -> Process {
    let mut command = Command::new("sh");
    Process::spawn(command.args(["-c", script]).env("WORD", "a b").current_dir(dir), &dir.join("log")).unwrap()
}

#[tokio::test]
async fn a_program_that_dies_is_reported_with_the_end_of_its_log() {
    let dir = tempfile::tempdir().unwrap();
    let mut process = shell(r#"seq 5000; printf 'no \033room for %s\n' "$WORD" >&2; exit 3"#, dir.path());
    assert_eq!(process.wait().await.code(), Some(3));
    let message = process.check().unwrap_err().to_string();
    assert!(
        message.starts_with("sh ended (exit status: 3)") && message.ends_with("5000\nno  room for a b"),
        "{message}"
    );
    assert!(message.lines().count() < 25);
    assert!(process.signal(Signal::SIGTERM).is_err());
}

#[tokio::test]
async fn a_process_outlives_the_thread_that_started_it_and_takes_its_children_along_when_dropped() {
    let dir = tempfile::tempdir().unwrap();
    let mut process = std::thread::scope(|s| s.spawn(|| shell("sleep 600 & wait", dir.path())).join().unwrap());
    let id = process.id();
    eventually("it has a child", async || living().iter().filter(|other| other.group == id).count() == 3).await;
    process.pause().unwrap();
    eventually("it is paused", async || living().iter().any(|other| other.id == id && other.stopped)).await;
    drop(process);
    all_gone(&[id]).await;
}

fn crd() -> CustomResourceDefinition {
    let version =
        json!({ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": { "type": "object" } } });
    let names = json!({ "kind": "Note", "plural": "notes" });
    let spec = json!({ "group": "example.com", "scope": "Cluster", "names": names, "versions": [version] });
    serde_json::from_value(json!({ "metadata": { "name": "notes.example.com" }, "spec": spec })).unwrap()
}

#[tokio::test]
async fn a_killed_sandbox_leaves_no_process_and_its_folder_can_be_used_again() {
    // This test runs itself as the process to be killed.
    if let Some(dir) = std::env::var_os("LOADLINE_VICTIM_DIR") {
        let _sandbox = Sandbox::start(Options { dir: dir.into(), ..Options::default() }).await.unwrap();
        tokio::time::sleep(TIMEOUT).await;
        panic!("nobody killed this process");
    }
    let home = tempfile::tempdir().unwrap();
    let dir = home.path().join("a \"new\" folder: #1");
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["a_killed_sandbox_leaves_no_process", "--nocapture"]).env("LOADLINE_VICTIM_DIR", &dir);
    let mut victim = Process::spawn(&command, &home.path().join("log")).unwrap();
    while !dir.join("loadline.yaml").exists() {
        victim.check().unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    let options = Options { dir: dir.clone(), clusters: 2, crds: vec![crd()], ..Options::default() };
    let refusal = Sandbox::start(options.clone()).await.err().unwrap();
    assert!(refusal.to_string().contains("another sandbox is running"));

    let is_server = |process: &Listed| process.parent == victim.id() && process.group == process.id;
    let servers: Vec<_> = living().into_iter().filter(is_server).map(|process| process.group).collect();
    assert_eq!(servers.len(), 5);
    victim.signal(Signal::SIGKILL).unwrap();
    victim.wait().await;
    all_gone(&servers).await;

    let sandbox = tokio::spawn(Sandbox::start(options)).await.unwrap().unwrap();
    let config: Value = serde_saphyr::from_str(&std::fs::read_to_string(sandbox.config()).unwrap()).unwrap();
    assert_eq!(config["nats"], json!({ "url": sandbox.nats().url(), "replicas": 1, "maxBytes": "256Mi" }));
    assert_eq!(config["periods"]["stale"], "15s");
    for (index, (name, kubeconfig)) in
        [("sandbox", "kubeconfig"), ("sandbox-2", "kubeconfig-2")].into_iter().enumerate()
    {
        let (cluster, cloud) = (&sandbox.clusters()[index], sandbox.clusters()[index].emulator());
        let provider =
            json!({ "clusterId": cloud.cluster_id(), "tokenFile": dir.join("token"), "apiUrl": cloud.url() });
        let entry =
            json!({ "name": name, "kubeconfig": dir.join(kubeconfig), "provider": { "digitalocean": provider } });
        assert_eq!(config["clusters"][index], entry);
        assert_eq!(std::fs::read_to_string(sandbox.token_file()).unwrap(), cloud.token());
        let nodes = Api::<Node>::all(cluster.client()).list(&Default::default()).await.unwrap().items;
        assert_eq!(nodes.len(), 1, "the last sandbox's node is forgotten");
        assert_eq!(json!(nodes[0].spec)["taints"][0]["key"], "CriticalAddonsOnly");
        let notes = axum::http::Request::get("/apis/example.com/v1/notes").body(Vec::new()).unwrap();
        cluster.client().request_text(notes).await.unwrap();
    }
    sandbox.check().unwrap();
}

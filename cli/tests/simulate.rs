//! `loadline simulate`, run as a user would.

use std::{fs, process::Command};

use loadline_types::Money;
use serde_json::Value;
use tempfile::TempDir;

const MANIFESTS: &str = "
apiVersion: loadline.dev/v1alpha1
kind: SizeCatalog
metadata: { name: prices }
spec:
  sizes:
    - { name: two, hourlyPrice: '0.05', allocatable: { cpu: 2, memory: 4Gi } }
    - { name: six, hourlyPrice: '0.12', allocatable: { cpu: 6, memory: 12Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 0
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec: { containers: [{ name: main, image: none, resources: { requests: { cpu: 1 } } }] }
";

/// Six pods for three hours, and two more in the second.
const LOAD: &str = "time,namespace,name,replicas
2027-02-01T00:00:00Z,default,web,6
2027-02-01T01:00:00Z,default,web,8
2027-02-01T02:00:00Z,default,web,6
2027-02-01T03:00:00Z,default,web,6
";

struct Folder(TempDir);

impl Folder {
    fn with(manifests: &str, load: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("app.yaml"), manifests).unwrap();
        fs::write(folder.path().join("load.csv"), load).unwrap();
        Self(folder)
    }

    /// The exit code, standard output and standard error.
    fn run(&self, args: &[&str]) -> (i32, String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loadline"));
        let output = command.args(args).current_dir(&self.0).env("KUBECONFIG", "/nonexistent").output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    fn simulate(&self, args: &[&str]) -> (i32, String, String) {
        self.run(&[&["simulate", "-f", "app.yaml", "--load", "load.csv"], args].concat())
    }

    fn figures(&self, args: &[&str]) -> Value {
        let (code, out, err) = self.simulate(&[&["-o", "json"], args].concat());
        assert_eq!((code, err.as_str()), (0, ""));
        serde_json::from_str(&out).unwrap()
    }
}

fn cents(figures: &Value) -> String {
    figures["cost"].as_str().unwrap().parse::<Money>().unwrap().to_cents_string()
}

#[test]
fn the_figures_are_those_worked_out_by_hand() {
    let figures = Folder::with(MANIFESTS, LOAD).figures(&["--compare"]);
    // A `six` for 3 hours, and a `two` for 2. That keeps one pod, so that the replicas stay on two nodes.
    let counts = ["podsCreated", "podsWaited", "nodesBought", "outages"].map(|name| figures[name].as_u64().unwrap());
    assert_eq!((cents(&figures).as_str(), counts), ("0.46", [8, 8, 2, 0]), "{figures}");
    assert_eq!(figures["baseline"]["size"], "two", "{figures}");
}

#[test]
fn pods_do_not_wait_for_a_node_that_starts_at_once() {
    assert_eq!(Folder::with(MANIFESTS, LOAD).figures(&["--boot", "1s", "--pod-start", "1m"])["podsWaited"], 0);
}

#[test]
fn the_export_replays_and_explains() {
    let folder = Folder::with(MANIFESTS, LOAD);
    let (code, table, _) = folder.simulate(&["--export", "run.jsonl"]);
    assert!(code == 0 && table.contains("nodes provisioned"), "{table}");
    assert_eq!(folder.run(&["replay", "--from-file", "run.jsonl"]).0, 0);
    let (code, story, _) = folder.run(&["explain", "purchase/2", "--from-file", "run.jsonl"]);
    assert!(code == 0 && story.contains("one two in pool default"), "{story}");
}

#[test]
fn pods_that_get_no_node_are_not_passed_off_as_a_saving() {
    let (code, _, err) = Folder::with(&MANIFESTS.replace("cpu: 1 }", "cpu: 7 }"), LOAD).simulate(&[]);
    assert!(code == 0 && err.contains("the cost leaves out 8 pods that never got a node"), "{err}");
}

#[test]
fn bad_input_exits_2_and_overwrites_nothing() {
    let (code, _, err) = Folder::with(MANIFESTS, &LOAD.replace("web,8", "web,many")).simulate(&[]);
    assert!(code == 2 && err.starts_with("error: load.csv:3: replicas: \"many\""), "{err}");
    let folder = Folder::with(MANIFESTS, LOAD);
    assert_eq!(folder.simulate(&["--export", "load.csv"]).0, 2);
    assert_eq!(fs::read_to_string(folder.0.path().join("load.csv")).unwrap(), LOAD);
}

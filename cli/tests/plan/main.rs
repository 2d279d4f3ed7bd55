//! `loadline plan` and `loadline crds`, run as a user would.

mod devices;
mod pods;
mod savings;

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use kube::{Api, api::PostParams};
use loadline_sandbox::ControlPlane;
use serde_json::{Value, json};
use tempfile::TempDir;

const CATALOG: &str = "---
apiVersion: loadline.dev/v1alpha1
kind: SizeCatalog
metadata: { name: prices }
spec:
  sizes:
    - { name: two, hourlyPrice: 0.05, allocatable: { cpu: 2, memory: 4Gi } }
    - { name: six, hourlyPrice: 0.12, allocatable: { cpu: 6, memory: 12Gi } }
";
const POOL: &str = "---\n{ apiVersion: loadline.dev/v1alpha1, kind: CapacityPool, metadata: { name: main } }\n";

struct Run {
    code: Option<i32>,
    out: String,
    err: String,
}

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loadline"));
    // No test may reach the cluster of whoever runs it.
    command.args(args).env("KUBECONFIG", "/nonexistent").env("NO_PROXY", "*");
    command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(args: &[&str], input: &str) -> Run {
    let mut child = command(args).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

fn plan(args: &[&str], input: &str) -> Value {
    let Run { code, out, err } = run(&[&["plan", "-o", "json"], args].concat(), input);
    assert_eq!(code, Some(0), "{err}");
    serde_json::from_str(&out).unwrap()
}

fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

fn pod_spec(cpu: &str) -> Value {
    json!({ "containers": [{ "name": "main", "image": "none", "resources": { "requests": { "cpu": cpu } } }] })
}

fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let spec = json!({ "replicas": replicas, "template": { "spec": pod_spec(cpu) } });
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": name, "namespace": "shop" }, "spec": spec })
}

fn running(name: &str, node: &str, cpu: &str) -> Value {
    let owner = json!({ "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true });
    let mut pod =
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name, "ownerReferences": [owner] } });
    pod["spec"] = pod_spec(cpu);
    pod["spec"]["nodeName"] = node.into();
    pod
}

fn node(name: &str, size: &str, cpu: &str, mut labels: Value) -> Value {
    labels["node.kubernetes.io/instance-type"] = size.into();
    labels["kubernetes.io/hostname"] = name.into();
    let status = json!({
        "allocatable": { "cpu": cpu, "memory": "12Gi", "pods": "110" },
        "conditions": [{ "type": "Ready", "status": "True" }],
    });
    json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name, "labels": labels }, "status": status })
}

fn pool_node(name: &str, size: &str, cpu: &str) -> Value {
    node(name, size, cpu, json!({ "loadline.dev/pool": "main" }))
}

fn cloud_node(name: &str, size: &str, cpu: &str) -> Value {
    node(name, size, cpu, json!({ "doks.digitalocean.com/node-pool": "workers", "region": "ams3", "tier": "web" }))
}

#[test]
fn the_json_has_all_five_lists_and_exact_costs() {
    let input = CATALOG.to_owned() + &stream(&[deployment("web", 3, "2")]);
    let expected = json!({
        "add": [{ "pool": "default", "size": "six", "pods": ["shop/web-0", "shop/web-1", "shop/web-2"] }],
        "place": [], "remove": [], "kept": [], "unplaceable": [],
        "addedHourlyCost": "0.12", "removedHourlyCost": "0.00",
    });
    assert_eq!(plan(&["-f", "-"], &input), expected);
}

#[test]
fn the_table_shows_the_month_and_what_cannot_be_placed() {
    let input = CATALOG.to_owned() + &stream(&[deployment("web", 3, "2"), deployment("huge", 5, "64")]);
    let Run { code, out, err } = run(&["plan", "-f", "-"], &input);
    assert_eq!((code, err.as_str()), (Some(0), ""));
    let words = out.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("default six 1 3 100% 0% $0.12 $80.64"), "{out}");
    assert!(words.contains("5 shop/huge-0, shop/huge-1, shop/huge-2 and 2 more TooLarge"), "{out}");
    assert!(out.contains("Monthly cost: $80.64 ($0.12 an hour)"), "{out}");
}

#[test]
fn built_in_prices_come_with_their_date_and_pods_that_request_nothing_with_a_warning() {
    let Run { out, err, .. } = run(&["plan", "-f", "-"], &stream(&[deployment("idle", 1, "0")]));
    let date = loadline_cloud::static_prices("digitalocean").unwrap().priced_on;
    assert!(out.contains(&format!("DigitalOcean's prices of {date}")), "{out}");
    assert!(err.starts_with("warning: 1 pod requests nothing") && err.contains("shop/idle-0"), "{err}");
}

#[test]
fn a_catalogue_replaces_the_built_in_sizes_unless_a_provider_is_named() {
    let input = CATALOG.to_owned() + &stream(&[deployment("big", 1, "7")]);
    assert_eq!(plan(&["-f", "-"], &input)["unplaceable"][0]["reason"], "TooLarge");
    assert_eq!(plan(&["-f", "-", "--provider", "digitalocean"], &input)["add"][0]["pods"], json!(["shop/big-0"]));
}

#[test]
fn civos_sizes_are_built_in_and_one_with_no_price_is_bought_only_once_a_catalogue_gives_it_one() {
    let args = ["-f", "-", "--provider", "civo"];
    let planned = plan(&args, &stream(&[deployment("web", 1, "1500m")]));
    assert_eq!(
        (&planned["add"][0]["size"], &planned["addedHourlyCost"]),
        (&json!("g4s.kube.medium"), &json!("0.02976"))
    );
    let input =
        POOL.replace("} }\n", "}, spec: { sizes: [g4g.kube.small] } }\n") + &stream(&[deployment("big", 1, "8")]);
    assert_eq!(plan(&args, &input)["unplaceable"][0]["reason"], "NoPrice");

    let catalog = json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": "SizeCatalog", "metadata": { "name": "prices" },
        "spec": { "sizes": [{ "name": "g4g.kube.small", "hourlyPrice": "1.50" }] } });
    assert_eq!(plan(&args, &(input + &stream(&[catalog])))["addedHourlyCost"], "1.50");
}

#[test]
fn a_real_node_corrects_a_built_in_size_but_not_what_a_catalogue_states() {
    let policy = "spec: { sizes: [SIZE], scaleDown: { policy: Never } } }\n";
    let added = |catalog: &str, size: &str| {
        let objects = [pool_node("n1", size, "1"), running("old", "n1", "1"), deployment("web", 2, "900m")];
        let pool = POOL.replace("} }\n", &format!("}}, {}", policy.replace("SIZE", size)));
        plan(&["-f", "-"], &format!("{catalog}{pool}{}", stream(&objects)))["add"].as_array().unwrap().len()
    };
    assert_eq!([added("", "s-2vcpu-4gb"), added(CATALOG, "two")], [2, 1]);
}

#[test]
fn a_blocker_is_shown_with_what_its_node_costs_a_month() {
    let mut guarded = running("db", "n1", "1");
    guarded["metadata"]["annotations"] = json!({ "karpenter.sh/do-not-disrupt": "true" });
    let objects = stream(&[pool_node("n1", "six", "6"), pool_node("n2", "two", "2"), guarded]);
    let out = run(&["plan", "-f", "-"], &format!("{CATALOG}{POOL}{objects}")).out;
    let words = out.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("n2 main two $33.60 Empty") && words.contains("$80.64 1 Protected"), "{out}");
    assert!(out.contains("$33.60 less than the $114.24 of today"), "{out}");
}

#[test]
fn all_nodes_shows_the_saving_within_each_pools_family() {
    let mut pod = running("web", "n1", "1");
    pod["spec"]["nodeSelector"] = json!({ "tier": "web", "region": "ams3" });
    let input = stream(&[cloud_node("n1", "c-16", "15800m"), pod]);
    assert_eq!(plan(&["-f", "-"], &input)["remove"], json!([]));
    let adopted = plan(&["-f", "-", "--all-nodes"], &input);
    assert_eq!(adopted["remove"], json!([{ "node": "n1", "reason": "Replaced" }]));
    assert_eq!(adopted["add"], json!([{ "pool": "workers", "size": "c-2", "pods": ["default/web"] }]));
}

#[test]
fn an_adopted_pool_grows_with_its_own_labels() {
    let mut web = deployment("web", 1, "3");
    web["spec"]["template"]["spec"]["nodeSelector"] =
        json!({ "doks.digitalocean.com/node-pool": "workers", "tier": "web" });
    let objects = stream(&[cloud_node("n1", "s-4vcpu-8gb", "3900m"), running("old", "n1", "3"), web]);
    let plan = plan(&["-f", "-"], &(POOL.replace("} }\n", "}, spec: { adopt: [workers] } }\n") + &objects));
    assert_eq!(plan["add"], json!([{ "pool": "main", "size": "s-4vcpu-8gb", "pods": ["shop/web-0"] }]));
    assert_eq!(plan["kept"][0]["node"], "n1");
}

#[test]
fn a_node_that_was_starting_in_an_old_dump_still_counts_as_room() {
    let mut starting = pool_node("n1", "two", "2");
    starting["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z".into();
    starting["status"]["conditions"][0]["status"] = "False".into();
    let plan = plan(&["-f", "-"], &format!("{CATALOG}{POOL}{}", stream(&[starting, deployment("web", 1, "2")])));
    assert_eq!((&plan["add"], &plan["place"][0]["node"]), (&json!([]), &json!("n1")));
}

#[test]
fn a_stateful_set_plans_without_the_clusters_storage_classes() {
    let mut set = deployment("db", 2, "1");
    set["kind"] = "StatefulSet".into();
    set["spec"]["volumeClaimTemplates"] = json!([{ "metadata": { "name": "data" }, "spec": {} }]);
    let plan = plan(&["-f", "-"], &(CATALOG.to_owned() + &stream(&[set])));
    assert_eq!(plan["add"], json!([{ "pool": "default", "size": "two", "pods": ["shop/db-0", "shop/db-1"] }]));
}

#[test]
fn files_and_folders_are_read_together() {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    fs::create_dir_all(path("app/below")).unwrap();
    fs::write(path("prices"), CATALOG).unwrap();
    fs::write(path("app/web.YML"), stream(&[deployment("web", 1, "1")])).unwrap();
    fs::write(path("app/below/api.json"), deployment("api", 1, "1").to_string()).unwrap();
    fs::write(path("app/values.yaml"), "replicas: 3").unwrap();
    fs::write(path("app/README.md"), "{ not a manifest").unwrap();
    let plan = plan(&["-f", &path("app"), &path("prices")], "");
    assert_eq!(plan["add"], json!([{ "pool": "default", "size": "two", "pods": ["shop/api-0", "shop/web-0"] }]));
}

#[test]
fn bad_input_exits_with_2_and_prints_no_plan() {
    let wrong = CATALOG.replace("0.12", "cheap");
    let cases = [
        (
            &["-f", "-"][..],
            wrong.as_str(),
            "<stdin>:8: SizeCatalog prices: spec.sizes[1].hourlyPrice: \"cheap\" is not",
        ),
        (&["-f", "/nonexistent.yaml"], "", "/nonexistent.yaml: No such file"),
        (&["-f", "-", "--provider", "acme"], "", "--provider: there are no built-in sizes for \"acme\""),
        (&[], "", "cannot tell which cluster to read"),
    ];
    for (args, input, message) in cases {
        let Run { code, out, err } = run(&[&["plan"], args].concat(), input);
        assert_eq!((code, out.as_str()), (Some(2), ""));
        assert!(err.starts_with(&format!("error: {message}")), "{err}");
    }
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "users:\n- name: a\n  user:\n    token: secret\n   bad: [\n").unwrap();
    let Run { code, err, .. } = run(&["plan", "--kubeconfig", file.path().to_str().unwrap()], "");
    assert!(code == Some(2) && err.contains("not valid at line 5") && !err.contains("secret"), "{err}");
}

#[test]
fn names_cannot_control_the_terminal() {
    let name = "a\u{1b}[2J\u{9b}\u{202e}\nb";
    let objects = json!([deployment(name, 1, "999"), deployment(&name[1..], 1, "0")]).to_string();
    let runs = [
        run(&["plan", "-f", "-"], &objects),
        run(&["plan", "-f", "-", "-o", "json"], &objects),
        run(&["plan", "-f", "-"], &objects.replace("999", "many")),
    ];
    for Run { out, err, .. } in &runs {
        let shown = format!("{out}{err}");
        assert!(
            shown.contains("[2J") && !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !shown.contains("\nb"),
            "{shown}"
        );
    }
    let parsed: Value = serde_json::from_str(&runs[1].out).unwrap();
    assert_eq!(parsed["unplaceable"][0]["pod"], format!("shop/{name}-0"));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let mut child = command(&["plan", "-f", "-"]).spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    child.stdin.take().unwrap().write_all(stream(&[deployment("idle", 1, "0")]).as_bytes()).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_live_cluster_is_planned_without_the_crds_and_an_unreachable_one_is_named() {
    let folder = TempDir::new().unwrap();
    let plane = ControlPlane::start(&folder.path().join("plane")).await.unwrap();
    let pod = json!({ "metadata": { "name": "web" }, "spec": pod_spec("1") });
    let pods = Api::<k8s_openapi::api::core::v1::Pod>::default_namespaced(plane.client());
    pods.create(&PostParams::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
    let kubeconfig = plane.kubeconfig().to_str().unwrap();
    assert_eq!(plan(&["--kubeconfig", kubeconfig], "")["add"][0]["pods"], json!(["default/web"]));

    let wrong = run(&["plan", "--kubeconfig", kubeconfig, "--context", "elsewhere"], "");
    assert!(wrong.code == Some(2) && wrong.err.contains("elsewhere"), "{}", wrong.err);
    plane.stop_api_server();
    let down = run(&["plan", "--kubeconfig", kubeconfig], "");
    assert!(down.code == Some(2) && down.err.contains("cannot read the cluster at https://127.0.0.1"), "{}", down.err);
}

#[test]
fn the_crds_in_schemas_are_current() {
    let current = run(&["crds"], "").out == include_str!("../../../schemas/crds.yaml");
    assert!(current, "run `cargo run -p loadline -- crds > schemas/crds.yaml`");
}

#[test]
fn headroom_is_bought_in_its_own_pool_after_the_real_pods_and_reported_apart() {
    let pool = |name: &str, spec: Value| json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": "CapacityPool", "metadata": { "name": name }, "spec": spec });
    let metadata = json!({ "name": "web", "labels": { "app": "web" } });
    let pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec("2") });
    let used = json!({ "count": 4, "requests": { "cpu": 2 }, "selector": { "app": "web" } });
    let closed = json!({ "count": 9, "requests": { "cpu": 2 }, "start": "0 0 29 2 *", "end": "* * * * *" });
    let tainted = json!({ "taints": [{ "key": "ci", "effect": "NoSchedule" }], "headroom": [{ "count": 1, "requests": { "cpu": "1" } }] });
    let objects = [pool("main", json!({ "maxNodes": 1, "headroom": [closed, used] })), pool("ci", tainted), pod];
    let input = stream(&objects) + CATALOG;

    let planned = plan(&["-f", "-"], &input);
    let mut added = planned["add"].as_array().unwrap().clone();
    added.sort_by_key(|node| node["pool"].to_string());
    assert_eq!(
        json!(added),
        json!([{ "pool": "ci", "size": "two", "pods": [] }, { "pool": "main", "size": "six", "pods": ["default/web"] }])
    );
    let entry = &planned["headroom"][1];
    assert_eq!(
        ["pool", "index", "count", "onAddedNodes", "reason"].map(|key| entry[key].to_string()).join(" "),
        r#""main" 1 3 2 "MaxNodes""#
    );
    assert_eq!(planned["unplaceable"], json!([]));
    assert!(
        run(&["plan", "-f", "-"], &input)
            .out
            .contains("0 on existing nodes, 2 on added ones; none for the rest: MaxNodes")
    );

    let half = pool("main", json!({ "headroom": [{ "count": 1, "requests": {}, "start": "0 8 * * *" }] }));
    let refused = run(&["plan", "-f", "-"], &stream(&[half]));
    assert!(refused.code == Some(2) && refused.err.contains("spec.headroom[0]"), "{}", refused.err);
}

#[test]
fn a_tenants_pods_may_use_its_own_pool_within_its_budget_and_limits() {
    let own = |kind: &str, spec: Value| json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": kind, "metadata": { "name": "shop" }, "spec": spec });
    let planned = |mut spec: Value| {
        spec["namespaces"] = json!(["shop"]);
        let (mut web, mut other) = (deployment("web", 4, "2"), deployment("other", 1, "1"));
        web["spec"]["template"]["spec"]["nodeSelector"] =
            json!({ "loadline.dev/org": "default-org", "loadline.dev/project": "shop" });
        other["metadata"]["namespace"] = "lab".into();
        let objects = [own("Tenant", spec), own("CapacityPool", json!({ "tenant": "shop" })), web, other];
        let plan = plan(&["-f", "-"], &(CATALOG.to_owned() + &stream(&objects)));
        let reasons: Vec<&Value> = plan["unplaceable"].as_array().unwrap().iter().map(|pod| &pod["reason"]).collect();
        json!([plan["addedHourlyCost"], reasons])
    };
    assert_eq!(planned(json!({})), json!(["0.17", ["NoMatchingPool"]]));
    assert_eq!(planned(json!({ "budget": { "hourly": "0.15" } })), json!(["0.12", ["NoMatchingPool", "OverBudget"]]));
    assert_eq!(
        planned(json!({ "limits": { "cpu": "5" } })),
        json!(["0.10", ["NoMatchingPool", "OverLimit", "OverLimit"]])
    );
}

//! The Cluster API client, on a real API server with a stand-in for the controllers.

use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
};
use loadline_cloud::{
    CloudError, Login, Provider, Token,
    cluster_api::{ClusterApi, DELETE_MARK, ManagementCluster},
};
use loadline_sandbox::{CLUSTER_NAME, CLUSTER_NAMESPACE, ControlPlane, Effect, Fault, PoolSpec, Removal, Taint, When};
use loadline_state::ResizeOrder;
use loadline_types::{CloudInventory, MachineState, NodePool};
use serde_json::{Value, json};

use crate::fixture::{Cloud, Fixture, all_running, eventually};

static CLUSTER_API: Cloud = Cloud {
    provider: loadline_sandbox::Provider::ClusterApi,
    size: "small",
    not_built_in: &[],
    failure: "",
    connect: |_, _, kubeconfig| client(CLUSTER_NAME, kubeconfig),
};

keeps_the_contract!(CLUSTER_API);

fn client(cluster: &str, kubeconfig: Token) -> Box<dyn Provider> {
    let Token::File(path) = kubeconfig else { panic!("{kubeconfig:?}") };
    let management = ManagementCluster::new(Login::Kubeconfig(Some(path)), CLUSTER_NAMESPACE, cluster).unwrap();
    Box::new(ClusterApi::new(management, false))
}

pub(crate) fn machine_deployment(order: ResizeOrder) -> PoolSpec {
    let taints = order.taints.iter().map(|taint| serde_json::from_value::<Taint>(json!(taint)).unwrap()).collect();
    PoolSpec { labels: order.labels, taints, ..PoolSpec::new(&order.node_pool, &order.size, order.target_count) }
}

fn api(plane: &ControlPlane, kind: &str) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.x-k8s.io", "v1beta2", kind));
    Api::namespaced_with(plane.client(), CLUSTER_NAMESPACE, &resource)
}

/// Until then, the controllers' writes to a status make a write of the client's a conflict.
pub(crate) async fn is_at_rest(plane: &ControlPlane) -> bool {
    let Ok(web) = api(plane, "MachineDeployment").get("web").await else { return false };
    let (wanted, status) = (&web.data["spec"]["replicas"], &web.data["status"]);
    status["observedGeneration"] == json!(web.metadata.generation)
        && status["replicas"] == *wanted
        && status["availableReplicas"] == *wanted
}

async fn start(machines: u32) -> (Fixture, NodePool) {
    let fixture = Fixture::start(&CLUSTER_API).await;
    let pool = fixture.create(machines).await;
    (fixture, pool)
}

async fn patch(fixture: &Fixture, kind: &str, name: &str, patch: Value) {
    api(fixture.plane.as_ref().unwrap(), kind).patch(name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
}

async fn mark(fixture: &Fixture, machine: &str, value: Option<&str>) {
    patch(fixture, "Machine", machine, json!({ "metadata": { "annotations": { DELETE_MARK: value } } })).await;
}

async fn marks(fixture: &Fixture) -> usize {
    let machines = api(fixture.plane.as_ref().unwrap(), "Machine").list(&Default::default()).await.unwrap();
    machines.iter().filter(|machine| json!(machine.metadata.annotations)[DELETE_MARK].is_string()).count()
}

/// Lists, and tries to delete the pool's first machine.
async fn delete_first(fixture: &Fixture) -> Result<(), CloudError> {
    let pool = fixture.web_pool().await.unwrap();
    fixture.provider.delete_machine(&pool, &pool.machines[0].id).await
}

#[tokio::test]
async fn the_late_call_of_a_frozen_process_changes_nothing() {
    let (fixture, pool) = start(2).await;
    let leader = fixture.connect("", "");
    // It froze before an order, before a mark, or between the mark and the count.
    for (frozen_at, deletes) in [("/scale", false), ("/machines/", true), ("/scale", true)] {
        fixture.wait_for_pool(all_running).await;
        let held = fixture.emulator.inject(Fault::new("PATCH", frozen_at, Effect::Hold(When::Before)).times(1));
        let machine = &pool.machines[0].id;
        let frozen = async {
            if deletes {
                fixture.provider.delete_machine(&pool, machine).await
            } else {
                fixture.provider.set_target(&pool, 9).await.map(drop)
            }
        };
        let give_up = async {
            held.hit().await;
            eventually(async || {
                leader.list_node_pools().await.unwrap();
                leader.cancel_writes(&pool, deletes.then_some(machine)).await.ok()
            })
            .await;
            held.clear();
        };
        let (late, ()) = tokio::join!(frozen, give_up);
        assert!(matches!(late, Err(CloudError::Conflict(_))), "{frozen_at}: {late:?}");
        assert_eq!((fixture.web_pool().await.as_ref(), marks(&fixture).await), (Some(&pool), 0));
    }
    let writes = fixture.emulator.writes();
    assert!(writes.iter().all(|call| call.request["metadata"]["resourceVersion"].is_string()), "{writes:?}");
}

#[tokio::test]
async fn no_count_is_lowered_while_the_controllers_could_choose_the_machine() {
    let (fixture, pool) = start(3).await;
    let last = &pool.machines[2].id;

    mark(&fixture, last, Some("someone else's")).await;
    assert!(matches!(delete_first(&fixture).await, Err(CloudError::Refused(why)) if why.contains(last)));
    mark(&fixture, last, Some("loadline:2:1")).await;
    assert!(matches!(delete_first(&fixture).await, Err(CloudError::Conflict(_))));
    assert_eq!(marks(&fixture).await, 0, "a mark of its own is taken off");

    for (kind, name) in [("MachineDeployment", "web"), ("Cluster", CLUSTER_NAME)] {
        patch(&fixture, kind, name, json!({ "spec": { "paused": true } })).await;
        assert!(matches!(delete_first(&fixture).await, Err(CloudError::Refused(why)) if why.contains("paused")));
        patch(&fixture, kind, name, json!({ "spec": { "paused": false } })).await;
    }

    // A machine that is being deleted, and has no replacement yet, would absorb the lower count.
    fixture.emulator.set(|cloud| cloud.deletions_hang = true);
    fixture.emulator.remove_node(last).unwrap();
    eventually(async || (fixture.web_pool().await?.machine(last)?.state == MachineState::Deleting).then_some(())).await;
    assert!(matches!(delete_first(&fixture).await, Err(CloudError::Conflict(_))));
    let inventory = CloudInventory {
        capabilities: fixture.provider.capabilities_and_sizes().await.unwrap().0,
        ..Default::default()
    };
    assert!(inventory.delete_blocker(&fixture.web_pool().await.unwrap()).is_some(), "no node is drained in vain");

    patch(
        &fixture,
        "MachineDeployment",
        "web",
        json!({ "spec": { "template": { "spec": { "version": "v1.34.4" } } } }),
    )
    .await;
    eventually(async || fixture.provider.list_node_pools().await.unwrap().upgrading.then_some(())).await;
    assert!(matches!(delete_first(&fixture).await, Err(CloudError::Refused(why)) if why.contains("older MachineSet")));

    assert_eq!(fixture.web_pool().await.unwrap().target, 3);
    assert!(fixture.emulator.all_machines().iter().all(|machine| machine.removal != Some(Removal::LowerCount)));
}

#[tokio::test]
async fn sizes_come_from_the_templates_a_zero_is_written_out_and_a_wrong_name_is_denied() {
    let (fixture, _) = start(1).await;
    let (_, sizes) = fixture.provider.capabilities_and_sizes().await.unwrap();
    assert_eq!(Vec::from_iter(sizes.iter().map(|size| &size.name)), ["large", "medium", "small", "system", "web"]);
    assert_eq!((sizes[0].capacity.to_string().as_str(), sizes[0].price), ("8 CPUs, 16Gi of memory", None));

    delete_first(&fixture).await.unwrap();
    assert_eq!(fixture.wait_for_pool(|pool| pool.machines.is_empty()).await.target, 0);

    let other = client("other", Token::File(fixture.token_file.clone()));
    assert!(matches!(other.list_node_pools().await, Err(CloudError::Denied(why)) if why.contains("clusterName")));
    for status in [400, 401, 403, 404, 409, 429, 500] {
        let message = Some(format!("\u{1b}[2J {}", "bad\n".repeat(2_000)));
        fixture.fail_next_call(Effect::Error { status, when: When::Before, message });
        let text = fixture.provider.list_node_pools().await.unwrap_err().to_string();
        assert!(!text.contains(char::is_control) && text.len() < 1_200, "{text}");
    }
}

//! The admission policies, judged by the real API server. No service runs, so each request is made in its name.

use kube::{
    Api, Client, Config,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use loadline_sandbox::{Options, Process};
use loadline_tests::objects::workload;
use loadline_types::keys;
use serde_json::{Value, json};

use crate::{
    helm::NAMESPACE,
    install::{Install, TIMEOUT},
    items,
    kubelet::loadline,
};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const WEBHOOK: &str = "trial-loadline-webhook";

/// Its requests are dry runs on the server, so each starts from the same objects. An error is the server's message.
struct User(Client);

impl User {
    async fn new(install: &Install, name: &str, groups: &[&str]) -> Self {
        let file = Kubeconfig::read_from(install.sandbox.cluster().kubeconfig()).unwrap();
        let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
        config.proxy_url = None;
        config.auth_info.impersonate = Some(name.to_owned());
        config.auth_info.impersonate_groups = Some(groups.iter().map(|group| (*group).to_owned()).collect());
        Self(Client::try_from(config).unwrap())
    }

    async fn service(install: &Install, name: &str) -> Self {
        Self::new(install, &format!("system:serviceaccount:{NAMESPACE}:trial-loadline-{name}"), &[]).await
    }

    fn api(&self, kind: &str, namespace: &str) -> Api<DynamicObject> {
        let group = if kind.contains("Webhook") { "admissionregistration.k8s.io" } else { "" };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        match kind {
            "Pod" => Api::namespaced_with(self.0.clone(), namespace, &resource),
            _ => Api::all_with(self.0.clone(), &resource),
        }
    }

    async fn create(&self, namespace: &str, spec: Value) -> Result<(), String> {
        let pod = serde_json::from_value(pod(namespace, "new", spec)).unwrap();
        let params = PostParams { dry_run: true, ..PostParams::default() };
        self.api("Pod", namespace).create(&params, &pod).await.map(drop).map_err(|error| error.to_string())
    }

    /// `name` may end in a subresource.
    async fn patch(&self, kind: &str, name: &str, patch: Value) -> Result<(), String> {
        let (api, params, patch) = (self.api(kind, "shop"), PatchParams::default().dry_run(), Patch::Strategic(patch));
        let patched = match name.split_once('/') {
            Some((name, subresource)) => api.patch_subresource(subresource, name, &params, &patch).await,
            None => api.patch(name, &params, &patch).await,
        };
        patched.map(drop).map_err(|error| error.to_string())
    }
}

fn pod(namespace: &str, name: &str, spec: Value) -> Value {
    let fields = spec.as_object().unwrap().iter();
    let mut pod = fields.fold(workload(name, 1, "1m", "1Mi"), |pod, (key, value)| pod.with(key, value.clone())).pod();
    (pod["apiVersion"], pod["metadata"]["namespace"]) = ("v1".into(), namespace.into());
    pod
}

fn live(compact: bool) -> Value {
    json!({ "replicas": 0, "dryRun": false, "maxHourlyCost": "none", "compact": compact })
}

fn without_gate(name: &str) -> Value {
    json!({ "spec": { "schedulingGates": [{ "name": name, "$patch": "delete" }] } })
}

/// The server takes a moment to load a policy.
async fn refused(install: &Install, policy: &str, request: impl AsyncFn() -> Result<(), String>) {
    let by_policy = async || request().await.err().filter(|why| why.contains(&format!("'trial-loadline-{policy}'")));
    let why = install.eventually(&format!("the policy {policy} refuses"), by_policy).await;
    assert!(!why.contains("resulted in error"), "{why}");
}

/// The gated namespace `shop` with the pods `held` and `bound`, and a tenant who may do anything in it.
async fn with_a_tenant() -> (Install, User, String) {
    let install = Install::prepare(Options::default()).await;
    let metadata = json!({ "name": "shop", "labels": { keys::ADMISSION: "gate" } });
    install.create(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })).await.unwrap();
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": { "name": "tenant", "namespace": "shop" },
        "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "tenant" }],
    });
    install.create(binding).await.unwrap();
    let node = install.cloud().machines().remove(0).name;
    let gates = json!({ "schedulingGates": [{ "name": keys::BUDGET_GATE }, { "name": "theirs" }] });
    install.create(pod("shop", "held", gates)).await.unwrap();
    install.create(pod("shop", "bound", json!({ "nodeName": node }))).await.unwrap();
    let tenant = User::new(&install, "tenant", &[]).await;
    (install, tenant, node)
}

#[tokio::test]
async fn a_tenant_cannot_get_past_its_gate_and_others_work_as_before() {
    let (install, tenant, node) = with_a_tenant().await;
    let kubeconfig = install.sandbox.cluster().kubeconfig();
    let (pinned, urgent) = (json!({ "nodeName": node }), json!({ "priorityClassName": "trial-loadline" }));
    let opt_out = json!({ "metadata": { "labels": { keys::ADMISSION: "tolerate" } } });

    install.helm_upgrade(json!({ "replicas": 0, "dryRun": true }));
    let (gate, label) =
        (User::service(&install, "quota-gate").await, json!({ "metadata": { "labels": { "a": "b" } } }));
    refused(&install, "pod-edits", async || gate.patch("Pod", "held", label.clone()).await).await;
    let policies = install.api(ADMISSION, "ValidatingAdmissionPolicy", None).list(&Default::default()).await.unwrap();
    assert_eq!(policies.items.len(), 4, "a dry run limits only loadline, its NATS and its PriorityClass");
    tenant.create("shop", pinned.clone()).await.unwrap();
    tenant.patch("Pod", "held", without_gate(keys::BUDGET_GATE)).await.unwrap();
    tenant.patch("Namespace", "shop", opt_out.clone()).await.unwrap();

    install.helm_upgrade(live(false));
    refused(&install, "gate-removal", async || tenant.patch("Pod", "held", without_gate(keys::BUDGET_GATE)).await)
        .await;
    refused(&install, "node-name", async || tenant.create("shop", pinned.clone()).await).await;
    refused(&install, "priority-class", async || tenant.create("shop", urgent.clone()).await).await;
    refused(&install, "gate-label", async || tenant.patch("Namespace", "shop", opt_out.clone()).await).await;
    let resized = |memory: &str| {
        let container = json!({ "name": "c", "resources": { "requests": { "memory": memory } } });
        json!({ "spec": { "containers": [container] } })
    };
    refused(&install, "resize", async || tenant.patch("Pod", "held/resize", resized("1Gi")).await).await;
    tenant.patch("Pod", "held/resize", resized("512Ki")).await.unwrap();
    tenant.patch("Pod", "held", without_gate("theirs")).await.unwrap();
    tenant.patch("Pod", "held", label.clone()).await.unwrap();
    tenant.patch("Namespace", "shop", label).await.unwrap();

    // A controller has RBAC permissions that the tenant lacks, and must not lend them.
    let operator = User::new(&install, "operator", &["system:masters"]).await;
    refused(&install, "node-name", async || operator.create("shop", pinned.clone()).await).await;
    operator.patch("Pod", "held/resize", resized("1Gi")).await.unwrap();
    operator.create("default", pinned.clone()).await.unwrap();
    operator.patch("Namespace", "shop", opt_out).await.unwrap();
    User::new(&install, "kubelet", &["system:nodes", "system:masters"]).await.create("shop", pinned).await.unwrap();

    let mut agent = workload("agent", 1, "1m", "1Mi").tolerating("CriticalAddonsOnly").owned_by("DaemonSet");
    agent["metadata"]["namespace"] = "shop".into();
    agent["spec"].as_object_mut().unwrap().remove("replicas");
    install.create(agent).await.unwrap();
    let sets = install.api("apps/v1", "DaemonSet", Some("shop"));
    let runs = async || (sets.get("agent").await.unwrap().data["status"]["numberReady"] == 1).then_some(());
    install.eventually("the DaemonSet's pod is scheduled", runs).await;

    let log = tempfile::NamedTempFile::new().unwrap();
    let mut handback = Process::spawn(loadline().arg("handback").env("KUBECONFIG", kubeconfig), log.path()).unwrap();
    assert!(tokio::time::timeout(TIMEOUT, handback.wait()).await.unwrap().success(), "{}", handback.log_tail());
    let held = install.api("v1", "Pod", Some("shop")).get("held").await.unwrap();
    assert_eq!(held.data["spec"]["schedulingGates"], json!([{ "name": "theirs" }]));
}

#[tokio::test]
async fn quota_gate_may_change_only_what_its_work_needs() {
    let (install, ..) = with_a_tenant().await;
    for (compact, service) in [(false, "quota-gate"), (true, "all")] {
        install.helm_upgrade(live(compact));
        let gate = User::service(&install, service).await;
        let held = install.api("v1", "Pod", Some("shop")).get("held").await.unwrap();
        let tolerating = |key: &str| {
            let added = [json!({ "key": key, "operator": "Equal", "value": "shop", "effect": "NoSchedule" })];
            json!({ "spec": { "tolerations": ([items(&held.data["spec"]["tolerations"]), &added].concat()) } })
        };
        let image = json!({ "spec": { "containers": [{ "name": "c", "image": "other" }] } });
        let unschedulable = json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable" });
        for (name, patch) in [
            ("held", image),
            ("held", without_gate("theirs")),
            ("held", tolerating("dedicated")),
            ("held", json!({ "spec": { "nodeSelector": { "a": "b" } } })),
            ("held/status", json!({ "metadata": { "labels": { "app": "other" } } })),
            ("held/status", json!({ "status": { "phase": "Failed" } })),
            ("bound/status", json!({ "status": { "conditions": [{ "type": "Ready", "status": "False" }] } })),
        ] {
            refused(&install, "pod-edits", async || gate.patch("Pod", name, patch.clone()).await).await;
        }
        gate.patch("Pod", "held", tolerating(keys::TENANT)).await.unwrap();
        gate.patch("Pod", "held/status", json!({ "status": { "conditions": [unschedulable] } })).await.unwrap();
        gate.patch("Pod", "held", without_gate(keys::BUDGET_GATE)).await.unwrap();

        let edit = async |mut fields: Value| {
            fields["name"] = "gate.loadline.dev".into();
            gate.patch("MutatingWebhookConfiguration", WEBHOOK, json!({ "webhooks": [fields] })).await
        };
        for fields in [
            json!({ "namespaceSelector": null }),
            json!({ "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["*"] }] }),
            json!({ "clientConfig": { "service": { "name": "other" } } }),
            json!({ "$patch": "delete" }),
        ] {
            refused(&install, "webhook-edits", async || edit(fields.clone()).await).await;
        }
        edit(json!({ "clientConfig": { "caBundle": "bmV3" } })).await.unwrap();
    }
}

#[tokio::test]
async fn scaler_executor_may_only_release_a_pod_give_it_back_and_set_its_deletion_cost() {
    let (install, ..) = with_a_tenant().await;
    for (compact, service) in [(false, "scaler-executor"), (true, "all")] {
        install.helm_upgrade(live(compact));
        let executor = User::service(&install, service).await;
        let owned_by = |kind: &str| json!([{ "apiVersion": "apps/v1", "kind": kind, "name": "web", "uid": "1" }]);
        for patch in [
            json!({ "spec": { "containers": [{ "name": "c", "image": "other" }] } }),
            json!({ "metadata": { "labels": { "app": "other" } } }),
            json!({ "metadata": { "labels": { "app": null } } }),
            json!({ "metadata": { "annotations": { "a": "b" } } }),
            json!({ "metadata": { "ownerReferences": owned_by("DaemonSet") } }),
        ] {
            refused(&install, "pod-releases", async || executor.patch("Pod", "bound", patch.clone()).await).await;
        }
        let labels = json!({ keys::TEMPLATE_HASH: null, keys::RELEASED: "abc" });
        let release = json!({ "metadata": { "labels": labels, "ownerReferences": owned_by("Deployment") } });
        executor.patch("Pod", "bound", release).await.unwrap();
        for cost in [json!("-7"), json!(null)] {
            let annotations = json!({ keys::DELETION_COST: cost, keys::OWN_DELETION_COST: cost });
            executor.patch("Pod", "bound", json!({ "metadata": { "annotations": annotations } })).await.unwrap();
        }
    }
}

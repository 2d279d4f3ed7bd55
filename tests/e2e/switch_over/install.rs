//! What the operator's commands see of an installed chart.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use loadline_sandbox::Port;
use loadline_tests::{
    World,
    kube::is_ready,
    port_forward::{NATS_PORT, PortForwarder},
    services::ALL,
};
use serde_json::{Value, json};

pub(super) const PASSWORD: &str = "pass,w@rd:%";
const NAMESPACE: &str = "scaling";

pub(super) struct Install {
    kubelet: PortForwarder,
    /// The configured address of NATS, where nothing listens.
    nowhere: Port,
}

/// By server-side apply, as a GitOps sync would.
pub(super) async fn apply(world: &World, object: Value) {
    let object: DynamicObject = serde_json::from_value(object).unwrap();
    let kind = ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap());
    let api: kube::Api<DynamicObject> = match &object.metadata.namespace {
        Some(namespace) => kube::Api::namespaced_with(world.kube.client.clone(), namespace, &kind),
        None => kube::Api::all_with(world.kube.client.clone(), &kind),
    };
    let params = PatchParams::apply("sync").force();
    api.patch(object.metadata.name.as_ref().unwrap(), &params, &Patch::Apply(&object)).await.unwrap();
}

fn object(kind: &str, name: &str, component: &str, mut rest: Value) -> Value {
    let labels = json!({ "app.kubernetes.io/part-of": "loadline", "app.kubernetes.io/component": component });
    (rest["apiVersion"], rest["kind"]) = ("v1".into(), kind.into());
    rest["metadata"] = json!({ "namespace": NAMESPACE, "name": name, "labels": labels });
    rest
}

impl Install {
    /// Its ServiceAccounts have no RBAC permissions yet.
    pub(super) async fn new(world: &World) -> Self {
        apply(world, json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAMESPACE } })).await;
        let node = world.cloud.machines().into_iter().find(|machine| machine.pool == "system").unwrap().name;
        let pod = json!({ "spec": { "nodeName": node, "containers": [{ "name": "nats", "image": "nats" }] } });
        apply(world, object("Pod", "nats-0", "nats", pod)).await;
        apply(world, object("Service", "nats", "nats", json!({ "spec": { "ports": [{ "port": NATS_PORT }] } }))).await;
        apply(world, object("Secret", "users", "nats", json!({ "stringData": { "reader": PASSWORD } }))).await;
        for role in ALL {
            apply(world, object("ServiceAccount", role.name(), role.name(), json!({}))).await;
        }

        let nats = world.sandbox.nats().url().replace("nats://", "");
        let kubelet = PortForwarder::start(world.kube.client.clone(), nats).await;
        let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(world.kube.client.clone(), NAMESPACE);
        world.eventually("the NATS pod is ready", async || is_ready(&json!(pods.get("nats-0").await.unwrap()))).await;
        Self { kubelet, nowhere: Port::reserve().unwrap() }
    }

    pub(super) async fn grant_rbac(&self, world: &World) {
        let (group, accounts) = ("rbac.authorization.k8s.io", format!("system:serviceaccounts:{NAMESPACE}"));
        let binding = json!({
            "apiVersion": format!("{group}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": { "name": "loadline" },
            "roleRef": { "apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin" },
            "subjects": [{ "apiGroup": group, "kind": "Group", "name": accounts }],
        });
        apply(world, binding).await;
    }

    pub(super) async fn set_token(&self, world: &World, token: &str) {
        apply(world, object("Secret", "cloud", "token", json!({ "stringData": { "token": token } }))).await;
    }

    /// Restarts the services, and gives the commands the same configuration, with a pod's paths.
    pub(super) async fn set_dry_run(&self, world: &World, dry_run: bool) {
        world.reconfigure(|config| config["clusters"][0]["dryRun"] = dry_run.into()).await;
        let file = world.services.variant("operator", |config| {
            let url = format!("nats://{}", self.nowhere.address());
            config["nats"] = json!({ "url": url, "user": "reader", "passwordFile": "/no/such/password" });
            config["clusters"][0]["kubeconfig"] = Value::Null;
            world.cloud.config(&mut config["clusters"][0])["tokenFile"] = "/no/such/token".into();
        });
        let data = json!({ "data": { "operator.yaml": std::fs::read_to_string(file).unwrap() } });
        let mut map = object("ConfigMap", "config", "config", data);
        map["metadata"]["annotations"] =
            json!({ "loadline.dev/token-secret": "cloud/token", "loadline.dev/nats-secret": "users" });
        apply(world, map).await;
    }

    pub(super) fn sent_to_nats(&self) -> String {
        self.kubelet.sent()
    }
}

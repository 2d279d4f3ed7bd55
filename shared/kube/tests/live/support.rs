//! One control plane for all of these tests, and their log.

use std::{
    io,
    path::Path,
    sync::{LazyLock, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use loadline_kube::{Kubernetes, crds};
use loadline_sandbox::ControlPlane;
use loadline_types::{Key, Observation};
use serde_json::{Value, json};
use tokio::{runtime::Runtime, sync::RwLock};

const NODES: &str = "/api/v1/nodes";
const TEST_TIMEOUT: Duration = Duration::from_secs(180);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());
/// It is never dropped: its programs end with this process, and the next run clears its folder.
static WORLD: LazyLock<RwLock<World>> = LazyLock::new(|| {
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(|| Log).init();
    RwLock::new(RUNTIME.block_on(async {
        let plane = ControlPlane::start(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("live")).await.unwrap();
        plane.install_crds(&crds()).await.unwrap();
        World { cluster: Kubernetes::connect(Some(plane.kubeconfig())).await.unwrap(), plane }
    }))
});

pub(crate) struct World {
    pub(crate) plane: ControlPlane,
    pub(crate) cluster: Kubernetes,
}

/// Runs a test beside others.
pub(crate) fn shared(test: impl AsyncFnOnce(&World)) {
    run(&WORLD.blocking_read(), test);
}

/// Runs a test that would disturb others.
pub(crate) fn alone(test: impl AsyncFnOnce(&World)) {
    run(&WORLD.blocking_write(), test);
}

fn run(world: &World, test: impl AsyncFnOnce(&World)) {
    RUNTIME.block_on(async { tokio::time::timeout(TEST_TIMEOUT, test(world)).await.expect("the test waited in vain") });
}

impl World {
    /// As an administrator. A `PATCH` is a merge patch.
    pub(crate) async fn call(&self, method: &str, path: &str, body: Value) -> kube::Result<Value> {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", format).body(body);
        Ok(serde_json::from_str(&self.plane.client().request_text(request.unwrap()).await?).unwrap())
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.call("GET", path, Value::Null).await.unwrap()
    }

    pub(crate) async fn create(&self, path: &str, object: Value) -> Value {
        self.call("POST", path, object).await.unwrap()
    }

    pub(crate) async fn patch(&self, path: &str, patch: Value) {
        self.call("PATCH", path, patch).await.unwrap();
    }

    pub(crate) async fn delete(&self, path: &str) {
        self.call("DELETE", path, json!({ "gracePeriodSeconds": 0 })).await.unwrap();
    }

    /// Creates a Node, and returns its path.
    pub(crate) async fn node(&self, name: &str) -> String {
        // The server tracks who sets each field only on an object that was made with one, as every real node is.
        self.create(NODES, json!({ "metadata": { "name": name, "labels": { "kubernetes.io/hostname": name } } })).await;
        format!("{NODES}/{name}")
    }

    /// A pod in `default`, labelled with its name, which no scheduler touches.
    pub(crate) async fn pod(&self, name: &str, mut spec: Value) -> TestPod {
        spec["schedulerName"] = json!("loadline");
        spec["containers"] = json!([{ "name": "c", "image": "app", "env": [{ "name": "KEY", "value": "hunter2" }] }]);
        let pods = "/api/v1/namespaces/default/pods";
        let labels = json!({ "app": name[..name.len().min(20)] });
        let made = self.create(pods, json!({ "metadata": { "name": name, "labels": labels }, "spec": spec })).await;
        let uid = made["metadata"]["uid"].as_str().unwrap().to_owned();
        TestPod { key: Key::new("default", name), uid, path: format!("{pods}/{name}") }
    }

    pub(crate) async fn set_status(&self, pod: &TestPod, status: Value) {
        self.patch(&format!("{}/status", pod.path), json!({ "status": status })).await;
    }

    pub(crate) async fn custom(&self, kind: &str, name: &str, spec: Value) -> String {
        let path = format!("/apis/loadline.dev/v1alpha1/{}s", kind.to_lowercase());
        let object =
            json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec });
        self.create(&path, object).await;
        format!("{path}/{name}")
    }

    /// A client from the administrator's kubeconfig, with one piece of its text replaced.
    pub(crate) async fn connect_with(&self, old: &str, new: &str) -> Kubernetes {
        let (text, file) =
            (std::fs::read_to_string(self.plane.kubeconfig()).unwrap(), tempfile::NamedTempFile::new().unwrap());
        assert!(text.contains(old));
        std::fs::write(&file, text.replace(old, new)).unwrap();
        Kubernetes::connect(Some(file.path())).await.unwrap()
    }

    /// A client for a user with no RBAC permissions.
    pub(crate) async fn unauthorized(&self) -> Kubernetes {
        self.connect_with("token:", "as: stranger, token:").await
    }
}

pub(crate) struct TestPod {
    pub(crate) key: Key,
    pub(crate) uid: String,
    pub(crate) path: String,
}

/// Everything up to the first observation that is wanted, and that one.
pub(crate) async fn until(
    stream: &mut BoxStream<'_, Observation>,
    wanted: impl Fn(&Observation) -> bool,
) -> Vec<Observation> {
    let mut seen = Vec::new();
    while !seen.last().is_some_and(&wanted) {
        seen.push(stream.next().await.expect("the stream ended"));
    }
    seen
}

pub(crate) async fn eventually(condition: impl AsyncFn() -> bool) {
    while !condition().await {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// The log so far, of every level and every crate.
pub(crate) fn log() -> String {
    String::from_utf8_lossy(&LOG.lock().unwrap()).into_owned()
}

struct Log;

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

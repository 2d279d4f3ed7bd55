//! One control plane for all the tests that run at the same time.

use std::{
    sync::{Arc, Mutex, PoisonError, Weak},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use kube::{
    Api,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams},
};
use loadline_sandbox::ControlPlane;
use rand::{rngs::StdRng, seq::IndexedRandom};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

const TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Plane {
    pub control: ControlPlane,
    runtime: Runtime,
    _folder: TempDir,
}

/// The last test to finish stops the plane.
pub(crate) fn with_plane(test: impl AsyncFnOnce(&Plane)) {
    static SHARED: Mutex<Weak<Plane>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    let plane = shared.upgrade().unwrap_or_else(|| {
        let (runtime, folder) = (Runtime::new().unwrap(), TempDir::new().unwrap());
        let control = runtime.block_on(ControlPlane::start(&folder.path().join("plane"))).unwrap();
        runtime.block_on(control.install_crds(&loadline_kube::crds())).unwrap();
        Arc::new(Plane { control, runtime, _folder: folder })
    });
    *shared = Arc::downgrade(&plane);
    drop(shared);
    plane.runtime.block_on(test(&plane));
}

pub(crate) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub(crate) fn pick<T: Clone>(random: &mut StdRng, choices: &[T]) -> T {
    choices.choose(random).unwrap().clone()
}

pub(crate) async fn for_all<T, U>(items: impl IntoIterator<Item = T>, call: impl AsyncFn(T) -> U) -> Vec<U> {
    stream::iter(items).map(|item| call(item)).buffered(16).collect().await
}

pub(crate) async fn until<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(started.elapsed() < TIMEOUT, "gave up waiting until {what}");
        // Polling costs more than what is waited for, so it slows down on a busy machine.
        tokio::time::sleep((started.elapsed() / 2).clamp(Duration::from_millis(20), Duration::from_secs(1))).await;
    }
}

impl Plane {
    /// For objects of this one's kind, in its namespace if it has one.
    pub(crate) fn api(&self, like: &Value) -> Api<DynamicObject> {
        let version = like["apiVersion"].as_str().unwrap();
        let (group, version) = version.split_once('/').unwrap_or(("", version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, like["kind"].as_str().unwrap()));
        match like["metadata"]["namespace"].as_str() {
            Some(namespace) => Api::namespaced_with(self.control.client(), namespace, &resource),
            None => Api::all_with(self.control.client(), &resource),
        }
    }

    async fn post(&self, object: &Value, dry_run: bool) -> kube::Result<Value> {
        let options = PostParams { dry_run, ..PostParams::default() };
        let created = self.api(object).create(&options, &serde_json::from_value(object.clone()).unwrap()).await?;
        Ok(serde_json::to_value(created).unwrap())
    }

    /// The object as the API server returns it.
    pub(crate) async fn create(&self, object: &Value) -> Value {
        self.post(object, false).await.unwrap_or_else(|refusal| panic!("{refusal}\n{object}"))
    }

    /// What the API server would store, or its status code and message.
    pub(crate) async fn try_out(&self, object: &Value) -> Result<Value, (u16, String)> {
        self.post(object, true).await.map_err(|refusal| match refusal {
            kube::Error::Api(status) => (status.code, status.message.clone()),
            other => panic!("{other}"),
        })
    }

    pub(crate) async fn get(&self, object: &Value) -> Value {
        serde_json::to_value(self.api(object).get(name(object)).await.unwrap()).unwrap()
    }

    pub(crate) async fn list(&self, version: &str, kind: &str, labels: &str) -> Vec<Value> {
        let api = self.api(&serde_json::json!({ "apiVersion": version, "kind": kind }));
        let found = api.list(&ListParams::default().labels(labels).match_any()).await.unwrap();
        found.into_iter().map(|object| serde_json::to_value(object).unwrap()).collect()
    }

    pub(crate) async fn patch(&self, object: &Value, change: &Value) {
        let (api, options, patch) = (self.api(object), PatchParams::default(), Patch::Merge(change));
        match change.get("status") {
            Some(_) => api.patch_status(name(object), &options, &patch).await.unwrap(),
            None => api.patch(name(object), &options, &patch).await.unwrap(),
        };
    }

    /// With no kubelet, a bound pod that is given time to stop is terminating for good.
    pub(crate) async fn delete(&self, object: &Value, grace_seconds: u32) {
        self.api(object).delete(name(object), &DeleteParams::default().grace_period(grace_seconds)).await.unwrap();
    }
}

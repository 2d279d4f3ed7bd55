//! The chart, installed by Helm on a sandbox, in a namespace that enforces the `restricted` Pod Security level.

use std::{
    cell::RefCell,
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use k8s_openapi::{ByteString, api::core::v1::Pod};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams},
};
use loadline_sandbox::{Emulator, Options, Process, Sandbox};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::{
    component,
    helm::{CHART, NAMESPACE, RELEASE, with_values},
    items,
    kubelet::{Kubelet, loadline},
    name, text,
};

/// Far more than anything needs, because test machines are often overloaded.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(180);
pub(crate) const CREDENTIALS: &str = "trial-loadline-nats-credentials";
pub(crate) const METRICS_TOKEN: &str = "trial-loadline-metrics-token";

pub(crate) struct Install {
    processes: RefCell<Vec<Process>>,
    pub(crate) sandbox: Sandbox,
    namespace: &'static str,
    dir: TempDir,
    _turn: MutexGuard<'static, ()>,
}

pub(crate) struct ApiServer {
    pub(crate) url: String,
    /// In PEM.
    pub(crate) authority: String,
}

pub(crate) fn is_ready(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_null()
        && items(&object["status"]["conditions"])
            .iter()
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

pub(crate) fn is_job(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "Job"
}

pub(crate) fn http() -> reqwest::Client {
    #[allow(deprecated, reason = "it is the provider that the binary uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build().unwrap()
}

impl Install {
    /// A cluster with no CRDs, the namespace, and a volume for each NATS server.
    pub(crate) async fn prepare(options: Options) -> Self {
        let install = Self::without_namespace(options, NAMESPACE).await;
        let metadata = json!({ "name": NAMESPACE, "labels": { "pod-security.kubernetes.io/enforce": "restricted" } });
        install.create(json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })).await.unwrap();
        install
    }

    pub(crate) async fn without_namespace(options: Options, namespace: &'static str) -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let turn = TURN.lock().await;
        let dir = tempfile::Builder::new().prefix("loadline-chart-").tempdir().unwrap();
        let sandbox = Sandbox::start(Options { dir: dir.path().join("sandbox"), ..options }).await.unwrap();
        let install = Self { processes: RefCell::default(), sandbox, namespace, dir, _turn: turn };
        for name in ["a", "b", "c"] {
            let csi = json!({ "driver": "volumes.invalid", "volumeHandle": name });
            let spec = json!({ "capacity": { "storage": "5Gi" }, "accessModes": ["ReadWriteOnce"], "csi": csi });
            let volume =
                json!({ "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": name }, "spec": spec });
            install.create(volume).await.unwrap();
        }
        install
    }

    pub(crate) fn cloud(&self) -> &Emulator {
        self.sandbox.cluster().emulator()
    }

    /// Writes a file that the image's user can read.
    pub(crate) fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.dir.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn admin_kubeconfig(&self) -> Value {
        serde_saphyr::from_str(&fs::read_to_string(self.sandbox.cluster().kubeconfig()).unwrap()).unwrap()
    }

    pub(crate) fn api_server(&self) -> ApiServer {
        let cluster = self.admin_kubeconfig()["clusters"][0]["cluster"].take();
        let authority = fs::read_to_string(text(&cluster["certificate-authority"])).unwrap();
        ApiServer { url: text(&cluster["server"]).to_owned(), authority }
    }

    pub(crate) fn kubeconfig_for_the_image(&self) -> PathBuf {
        let (mut kubeconfig, ApiServer { url, authority }) = (self.admin_kubeconfig(), self.api_server());
        kubeconfig["clusters"][0]["cluster"] =
            json!({ "server": url, "certificate-authority-data": ByteString(authority.into()) });
        self.write("kubeconfig", &kubeconfig.to_string())
    }

    /// Runs `uninstall`, and meanwhile the Job that Helm waits for.
    pub(crate) async fn uninstall<T>(&self, uninstall: impl Future<Output = T>) -> T {
        let run_hook = async {
            let is_made = async || {
                self.unfinished_pods(self.namespace)
                    .await
                    .into_iter()
                    .find(|pod| component(pod) == "handback" && is_ready(pod))
            };
            self.stop_pods();
            let hook = [self.eventually("the last Job has its pod", is_made).await];
            self.run_jobs(&self.kubelet(&hook).await, &hook).await;
        };
        tokio::join!(uninstall, run_hook).0
    }

    pub(crate) fn stop_pods(&self) {
        self.processes.borrow_mut().clear();
    }

    pub(crate) fn helm_upgrade(&self, values: Value) {
        self.helm_upgrade_to(CHART, values);
    }

    /// Installs or upgrades, with the sandbox's provider and short periods.
    pub(crate) fn helm_upgrade_to(&self, chart: &str, mut values: Value) {
        let sandbox: Value = serde_saphyr::from_str(&fs::read_to_string(self.sandbox.config()).unwrap()).unwrap();
        values["provider"] = sandbox["clusters"][0]["provider"].clone();
        for provider in values["provider"].as_object_mut().unwrap().values_mut() {
            provider.as_object_mut().unwrap().retain(|key, _| key != "tokenFile" && key != "kubeconfig");
        }
        if values["provider"]["clusterApi"].is_null() {
            values["token"] = json!({ "value": self.cloud().token() });
        }
        values["periods"] = json!({
            "alive": "3s", "cloudIdle": "1s", "cloudBusy": "500ms", "review": "1s", "taintSettle": "2s", "landing": "15s",
        });
        with_values(&["upgrade", "--install", RELEASE, chart], &values, Some(self.sandbox.cluster().kubeconfig()))
            .unwrap();
    }

    pub(crate) fn api(&self, version: &str, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
        let (group, version) = version.rsplit_once('/').unwrap_or(("", version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let client = self.sandbox.cluster().client();
        match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        }
    }

    pub(crate) async fn create(&self, object: Value) -> kube::Result<Value> {
        let object: DynamicObject = serde_json::from_value(object).unwrap();
        let types = object.types.clone().unwrap();
        let api = self.api(&types.api_version, &types.kind, object.metadata.namespace.as_deref());
        api.create(&PostParams::default(), &object).await.map(|created| json!(created))
    }

    /// Whether RBAC lets the service's account do this.
    pub(crate) async fn may(&self, service: &str, verb: &str, group: &str, resource: &str, subresource: &str) -> bool {
        let spec = json!({
            "user": format!("system:serviceaccount:{NAMESPACE}:trial-loadline-{service}"),
            "resourceAttributes": { "verb": verb, "group": group, "resource": resource, "subresource": subresource },
        });
        let review = json!({ "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec });
        self.create(review).await.unwrap()["status"]["allowed"] == true
    }

    pub(crate) async fn cordon(&self, node: &str, cordoned: bool) {
        let patch = Patch::Merge(json!({ "spec": { "unschedulable": cordoned } }));
        self.api("v1", "Node", None).patch(node, &PatchParams::default(), &patch).await.unwrap();
    }

    pub(crate) async fn unfinished_pods(&self, namespace: &str) -> Vec<Value> {
        let pods = Api::<Pod>::namespaced(self.sandbox.cluster().client(), namespace);
        pods.list(&ListParams::default().fields("status.phase!=Succeeded"))
            .await
            .unwrap()
            .iter()
            .map(|pod| json!(pod))
            .collect()
    }

    /// The pods, once exactly so many have been admitted and scheduled. The sandbox calls those ready.
    pub(crate) async fn ready_pods(&self, namespace: &str, count: usize) -> Vec<Value> {
        self.eventually(&format!("{count} pods run in {namespace}"), async || {
            let pods = self.unfinished_pods(namespace).await;
            (pods.len() == count && pods.iter().all(is_ready)).then_some(pods)
        })
        .await
    }

    pub(crate) async fn kubelet(&self, pods: &[Value]) -> Kubelet {
        Kubelet::new(self.sandbox.cluster(), self.api_server(), self.namespace, self.dir.path(), pods).await
    }

    pub(crate) async fn run_jobs(&self, kubelet: &Kubelet, pods: &[Value]) {
        for pod in pods.iter().filter(|pod| is_job(pod)) {
            succeeds(kubelet.run(pod).await.remove(0)).await;
            // No pod finishes by itself in the sandbox, and a Job that runs keeps its node.
            let finished = Patch::Merge(json!({ "status": { "phase": "Succeeded" } }));
            self.api("v1", "Pod", Some(self.namespace))
                .patch_status(name(pod), &Default::default(), &finished)
                .await
                .unwrap();
        }
    }

    /// Runs the Jobs, then every other pod, and waits until each passes all its probes.
    pub(crate) async fn run(&self, pods: &[Value]) -> Kubelet {
        let kubelet = self.kubelet(pods).await;
        self.run_jobs(&kubelet, pods).await;
        let lasting = || pods.iter().filter(|pod| !is_job(pod));
        for pod in lasting() {
            let processes = kubelet.run(pod).await;
            self.processes.borrow_mut().extend(processes);
        }
        let http = http();
        for pod in lasting() {
            let urls = kubelet.probe_urls(pod);
            assert!(urls.len() >= 2, "{} lacks a probe", name(pod));
            for url in urls {
                let passes = async || http.get(&url).send().await.and_then(|reply| reply.error_for_status()).ok();
                self.eventually(&format!("{} passes {url}", name(pod)), passes).await;
            }
        }
        kubelet
    }

    /// Replays the journal with the configuration and the NATS user of the operator's commands.
    pub(crate) async fn replay_as_operator(&self, kubelet: &Kubelet) {
        let (config, password) = (self.dir.path().join("operator.yaml"), self.dir.path().join("reader"));
        fs::write(&password, &kubelet.secret(CREDENTIALS).await["reader"]).unwrap();
        let rendered = kubelet.on_loopback(&kubelet.config_map("trial-loadline-config").await["operator.yaml"]);
        fs::write(&config, rendered.replace("/run/secrets/nats/login", password.to_str().unwrap())).unwrap();
        let log = self.dir.path().join("replay.log");
        succeeds(Process::spawn(loadline().args(["replay", "--config"]).arg(config), &log).unwrap()).await;
    }

    /// A refusal need not stop a service, so it is looked for in the logs.
    pub(crate) async fn assert_nothing_was_refused_or_leaked(&self, kubelet: &Kubelet) {
        let mut unwanted = vec!["forbidden".to_owned(), "violation".to_owned(), self.cloud().token()];
        unwanted.extend(kubelet.secret(CREDENTIALS).await.into_values());
        unwanted.extend(kubelet.secret(METRICS_TOKEN).await.into_values());
        for process in self.processes.borrow().iter() {
            let log = fs::read_to_string(process.log()).unwrap().to_lowercase();
            let bad = log.lines().find(|line| unwanted.iter().any(|word| line.contains(&word.to_lowercase())));
            assert_eq!(bad, None, "in {}", process.log().display());
        }
    }

    pub(crate) async fn eventually<T>(&self, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
        let started = Instant::now();
        loop {
            if let Some(found) = probe().await {
                return found;
            }
            self.sandbox.check().unwrap();
            self.processes.borrow_mut().iter_mut().try_for_each(Process::check).unwrap();
            if started.elapsed() > TIMEOUT {
                panic!("{}\ntimed out waiting until {what}", self.diagnostics().await);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn diagnostics(&self) -> String {
        let events = self.api("v1", "Event", None).list(&Default::default()).await.unwrap();
        let told =
            |event: &DynamicObject| format!("{} {}", event.data["involvedObject"]["name"], event.data["message"]);
        let processes = self.processes.borrow();
        events.iter().map(told).chain(processes.iter().map(Process::log_tail)).collect::<Vec<_>>().join("\n")
    }
}

async fn succeeds(mut process: Process) {
    let status = tokio::time::timeout(TIMEOUT, process.wait()).await;
    assert!(status.is_ok_and(|status| status.success()), "{}", process.log_tail());
}

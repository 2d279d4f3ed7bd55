//! Runs a pod from the image, with what a kubelet would give it: arguments, variables, volumes and a token.
//!
//! Each address becomes one on loopback. NATS has no image here, so its mount paths move into the pod's own folder.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use k8s_openapi::api::{
    authentication::v1::TokenRequest,
    core::v1::{ConfigMap, Secret, Service, ServiceAccount},
};
use kube::{Api, Client, api::PostParams};
use loadline_sandbox::{Cluster, Port, Process, Tool};
use serde_json::{Value, json};

use crate::{image, install::ApiServer, items, name, text};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub(crate) struct Kubelet {
    client: Client,
    api_server: ApiServer,
    namespace: &'static str,
    dir: PathBuf,
    /// By pod and container port.
    ports: BTreeMap<(String, u64), Port>,
    /// From each name and port that the cluster's DNS would serve, to its stand-in.
    addresses: BTreeMap<String, String>,
}

/// A field that is a list, over all of a pod's containers.
fn of_containers<'a>(pod: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&pod["spec"]["containers"]).iter().flat_map(move |container| items(&container[field]))
}

/// `port` is a number, or the name of one.
fn port_number(pod: &Value, port: &Value) -> u64 {
    let found = of_containers(pod, "ports").find(|entry| entry["name"] == *port || entry["containerPort"] == *port);
    found
        .and_then(|entry| entry["containerPort"].as_u64())
        .unwrap_or_else(|| panic!("{} has no port {port}", name(pod)))
}

impl Kubelet {
    pub(crate) async fn new(
        cluster: &Cluster,
        api_server: ApiServer,
        namespace: &'static str,
        dir: &Path,
        pods: &[Value],
    ) -> Self {
        let mut kubelet = Self {
            client: cluster.client(),
            api_server,
            namespace,
            dir: dir.to_owned(),
            ports: BTreeMap::new(),
            addresses: BTreeMap::new(),
        };
        for pod in pods {
            for port in of_containers(pod, "ports") {
                let key = (name(pod).to_owned(), port["containerPort"].as_u64().unwrap());
                kubelet.ports.insert(key, Port::reserve().unwrap());
            }
        }
        let services = Api::<Service>::namespaced(cluster.client(), namespace);
        for service in services.list(&Default::default()).await.unwrap() {
            kubelet.resolve(&json!(service), pods);
        }
        kubelet
    }

    fn resolve(&mut self, service: &Value, pods: &[Value]) {
        let selector = service["spec"]["selector"].as_object().unwrap();
        let selected = |pod: &&Value| selector.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value);
        for pod in pods.iter().filter(selected) {
            for port in items(&service["spec"]["ports"]) {
                let mut host = format!("{}.{}.svc:{}", name(service), self.namespace, port["port"]);
                if pod["spec"]["subdomain"] == name(service) {
                    host = format!("{}.{host}", text(&pod["spec"]["hostname"]));
                }
                self.addresses.insert(host, self.address(pod, &port["targetPort"]));
            }
        }
    }

    pub(crate) fn address(&self, pod: &Value, port: &Value) -> String {
        self.ports[&(name(pod).to_owned(), port_number(pod, port))].address().to_string()
    }

    pub(crate) fn probe_urls(&self, pod: &Value) -> Vec<String> {
        let container = &pod["spec"]["containers"][0];
        let probes = ["startupProbe", "readinessProbe", "livenessProbe"].map(|probe| &container[probe]["httpGet"]);
        let url = |get: &Value| format!("http://{}{}", self.address(pod, &get["port"]), text(&get["path"]));
        probes.into_iter().filter(|get| get.is_object()).map(url).collect()
    }

    /// With the Services' names replaced. Nothing may be left that leads off loopback.
    pub(crate) fn on_loopback(&self, given: &str) -> String {
        let local = self.addresses.iter().fold(given.to_owned(), |text, (from, to)| text.replace(from, to));
        assert!(!local.contains(".svc") && !local.contains("0.0.0.0"), "no Service or container port serves: {local}");
        local
    }

    fn localise(&self, pod: &Value, given: &str) -> String {
        let mut local = given.to_owned();
        let nats = items(&pod["spec"]["containers"]).iter().filter(|container| container["name"] == "nats");
        for path in nats.flat_map(|container| items(&container["volumeMounts"])).map(|mount| text(&mount["mountPath"]))
        {
            local = local.replace(path, &format!("{}{path}", self.root(pod).display()));
        }
        for port in of_containers(pod, "ports").map(|port| &port["containerPort"]) {
            for host in ["127.0.0.1", "0.0.0.0"] {
                local = local.replace(&format!("{host}:{port}"), &self.address(pod, port));
            }
        }
        self.on_loopback(&local)
    }

    fn root(&self, pod: &Value) -> PathBuf {
        self.dir.join(name(pod))
    }

    pub(crate) async fn secret(&self, name: &str) -> BTreeMap<String, String> {
        let secret = Api::<Secret>::namespaced(self.client.clone(), self.namespace).get(name).await.unwrap();
        secret.data.unwrap().into_iter().map(|(key, value)| (key, String::from_utf8(value.0).unwrap())).collect()
    }

    pub(crate) async fn config_map(&self, name: &str) -> BTreeMap<String, String> {
        Api::<ConfigMap>::namespaced(self.client.clone(), self.namespace).get(name).await.unwrap().data.unwrap()
    }

    fn folder(&self, pod: &Value, mount_path: &str) -> PathBuf {
        let folder = self.root(pod).join(mount_path.trim_start_matches('/'));
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    async fn mount(&self, pod: &Value, mount: &Value) {
        let folder = self.folder(pod, text(&mount["mountPath"]));
        let volume = items(&pod["spec"]["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        let (source, data) = match (volume.get("configMap"), volume.get("secret")) {
            (Some(source), _) => (source, self.config_map(text(&source["name"])).await),
            (_, Some(source)) => (source, self.secret(text(&source["secretName"])).await),
            _ => return,
        };
        let files: Vec<(&str, &str)> = match items(&source["items"]) {
            [] => data.keys().map(|key| (key.as_str(), key.as_str())).collect(),
            chosen => chosen.iter().map(|item| (text(&item["key"]), text(&item["path"]))).collect(),
        };
        for (key, path) in files {
            fs::write(folder.join(path), self.localise(pod, &data[key])).unwrap();
        }
    }

    async fn variables(&self, pod: &Value, container: &Value) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        for variable in items(&container["env"]) {
            let from = &variable["valueFrom"];
            let value = if let Some(secret) = from.get("secretKeyRef") {
                self.secret(text(&secret["name"])).await[text(&secret["key"])].clone()
            } else if let Some(field) = from.get("fieldRef") {
                text(text(&field["fieldPath"]).split('.').fold(pod, |value, key| &value[key])).to_owned()
            } else {
                self.localise(pod, &expand(text(&variable["value"]), &variables))
            };
            variables.insert(text(&variable["name"]).to_owned(), value);
        }
        variables
    }

    /// The token's volume, if the pod gets one.
    async fn service_account(&self, pod: &Value) -> Option<(PathBuf, &'static str)> {
        (pod["spec"]["automountServiceAccountToken"] == true).then_some(())?;
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), self.namespace);
        let account = text(&pod["spec"]["serviceAccountName"]);
        let issued = accounts.create_token_request(account, &PostParams::default(), &TokenRequest::default()).await;
        let (folder, issued) = (self.folder(pod, SERVICE_ACCOUNT), json!(issued.unwrap()));
        let authority = self.api_server.authority.as_str();
        for (file, content) in
            [("token", text(&issued["status"]["token"])), ("ca.crt", authority), ("namespace", self.namespace)]
        {
            fs::write(folder.join(file), content).unwrap();
        }
        Some((folder, SERVICE_ACCOUNT))
    }

    /// A process for each container.
    pub(crate) async fn run(&self, pod: &Value) -> Vec<Process> {
        fs::create_dir_all(self.root(pod)).unwrap();
        for mount in of_containers(pod, "volumeMounts") {
            self.mount(pod, mount).await;
        }
        let (account, mut processes) = (self.service_account(pod).await, Vec::new());
        let (host, port) = self.api_server.url.trim_start_matches("https://").split_once(':').unwrap();
        for container in items(&pod["spec"]["containers"]) {
            let mut variables = self.variables(pod, container).await;
            variables.extend(
                [("KUBERNETES_SERVICE_HOST", host), ("KUBERNETES_SERVICE_PORT", port)]
                    .map(|(key, value)| (key.into(), value.into())),
            );
            let mut command = if container["name"] == "nats" {
                let mut command = Command::new(Tool::NatsServer.find().await.unwrap());
                command.envs(&variables);
                command
            } else {
                // The API server's own mount of the token is among these, where it has added one.
                let paths = items(&container["volumeMounts"]).iter().map(|mount| text(&mount["mountPath"]));
                let mounts = paths.filter(|path| *path != SERVICE_ACCOUNT).map(|path| (self.folder(pod, path), path));
                image::run(&mounts.chain(account.clone()).collect::<Vec<_>>(), variables.clone())
            };
            command
                .args(items(&container["args"]).iter().map(|arg| self.localise(pod, &expand(text(arg), &variables))));
            let log = self.root(pod).join(format!("{}.log", text(&container["name"])));
            processes.push(Process::spawn(&command, &log).unwrap());
        }
        processes
    }
}

/// It inherits nothing that could lead it to another cluster, account or collector.
pub(crate) fn loadline() -> Command {
    let mut command = Command::new(loadline_tests::binary());
    for (key, _) in std::env::vars_os().filter(|(key, _)| key != "PATH") {
        command.env_remove(key);
    }
    command
}

fn expand(given: &str, variables: &BTreeMap<String, String>) -> String {
    variables.iter().fold(given.to_owned(), |text, (name, value)| text.replace(&format!("$({name})"), value))
}

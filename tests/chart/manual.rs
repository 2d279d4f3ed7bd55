//! The manual's own steps, word for word, with the image's binary and the default settings.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use kube::api::Patch;
use loadline_sandbox::{Options, Tool};
use loadline_tests::{binary, manual::blocks, objects::workload, port_forward::PortForwarder, services::run_to_end};
use loadline_types::keys;
use serde_json::{Value, json};

use crate::{
    component, helm, image,
    install::{Install, is_job, is_ready},
};

const MANUAL: &str = include_str!("../../docs/guide/install.md");
const NAMESPACE: &str = "loadline";
/// Two of each of six services, three NATS servers, and three Jobs.
const PODS: usize = 18;

/// The first code block of this language under a heading.
fn block(heading: &str, language: &str) -> &'static str {
    let section = MANUAL.split_once(&format!("## {heading}\n")).unwrap().1;
    section.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

/// A folder with what the reader has at hand: the token, the values, the chart, and the commands.
async fn set_up_shell(install: &Install) -> Command {
    let mut values: Value = serde_saphyr::from_str(block("Install the chart", "yaml values")).unwrap();
    let cloud = install.cloud();
    values["provider"]["digitalocean"] = json!({ "clusterId": cloud.cluster_id(), "apiUrl": cloud.url() });
    install.write("values.yaml", &values.to_string());
    install.write("token", &cloud.token());

    let kubeconfig = install.kubeconfig_for_the_image();
    let run = image::run(&[(kubeconfig.clone(), "/kubeconfig")], [("KUBECONFIG".to_owned(), "/kubeconfig".to_owned())]);
    let words: Vec<String> = run.get_args().map(|word| format!("'{}'", word.display())).collect();
    let loadline = install.write("loadline", &format!("#!/bin/sh\nexec buildah {} \"$@\"\n", words.join(" ")));
    fs::set_permissions(&loadline, fs::Permissions::from_mode(0o755)).unwrap();
    let folder = loadline.parent().unwrap();
    std::os::unix::fs::symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy"), folder.join("deploy")).unwrap();
    std::os::unix::fs::symlink(Tool::Kubectl.find().await.unwrap(), folder.join("kubectl")).unwrap();

    let mut shell = Command::new("sh");
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    shell.current_dir(folder).env("PATH", path).env("HOME", folder).env("KUBECONFIG", kubeconfig).env("NO_PROXY", "*");
    shell
}

#[tokio::test]
async fn the_manual_leads_through_verify_going_live_a_scale_up_and_uninstalling() {
    let install = Install::without_namespace(Options::default(), NAMESPACE).await;
    let shell = set_up_shell(&install).await;
    let run = async |script: &str| {
        let mut command = Command::new(shell.get_program());
        command
            .current_dir(shell.get_current_dir().unwrap())
            .envs(shell.get_envs().map(|(key, value)| (key, value.unwrap())));
        run_to_end(command.args(["-exc", script])).await
    };
    let follow = async |heading: &str| {
        let ended = run(block(heading, "sh")).await;
        assert_eq!(ended.code, Some(0), "{heading}: {}", ended.output);
        ended.output
    };

    follow("Install the chart").await;
    let pods = install.ready_pods(NAMESPACE, PODS).await;
    let kubelet = install.run(&pods).await;
    let nats = kubelet.address(pods.iter().find(|pod| component(pod) == "nats").unwrap(), &json!("client"));
    let _forwarder = PortForwarder::start(install.sandbox.cluster().client(), nats).await;
    // A pod is ready a moment before its first write to the journal.
    install
        .eventually("every service has written", async || {
            (!run("loadline doctor").await.output.contains("has never written")).then_some(())
        })
        .await;
    let checked = follow("Check it").await;
    assert!(
        checked.contains("Nothing wrong was found") && checked.contains("The cloud is as loadline assumes"),
        "{checked}"
    );
    assert_eq!((install.cloud().pools().len(), install.cloud().deleted_machines().len()), (1, 2));

    follow("Go live").await;
    install.stop_pods();
    let is_live = |pod: &Value| is_ready(pod) && pod["spec"]["priorityClassName"] == "loadline";
    let all_live = async || {
        let pods = install.unfinished_pods(NAMESPACE).await;
        (pods.len() == PODS && pods.iter().all(is_live) && pods.iter().filter(|pod| is_job(pod)).count() == 3)
            .then_some(pods)
    };
    install.run(&install.eventually("the live pods run", all_live).await).await;
    follow("Try a scale-up").await;
    let bought =
        install.cloud().machines().into_iter().find(|machine| machine.pool.starts_with("ll-general-")).unwrap();

    // An uninstall may come in the middle of a drain, and while a pod waits for its budget.
    install.stop_pods();
    let nodes = install.api("v1", "Node", None);
    let taint = Patch::Merge(json!({ "spec": { "taints": [{ "key": keys::REMOVING, "effect": "NoSchedule" }] } }));
    nodes.patch(&bought.name, &Default::default(), &taint).await.unwrap();
    let mut gated = workload("gated", 1, "1m", "1Mi").pod();
    (gated["apiVersion"], gated["metadata"]["namespace"]) = ("v1".into(), "default".into());
    gated["spec"]["schedulingGates"] = json!([{ "name": keys::BUDGET_GATE }]);
    install.create(gated).await.unwrap();

    install.uninstall(follow("Uninstall")).await;
    install.ready_pods("default", 1).await;
    assert!(nodes.get(&bought.name).await.unwrap().data["spec"]["taints"].is_null());
    let system = install.api("v1", "Namespace", None).get(keys::PAUSE_NAMESPACE).await.unwrap();
    assert_eq!(system.metadata.annotations, None, "a later install would start paused");
    let roles =
        install.api("rbac.authorization.k8s.io/v1", "ClusterRole", None).list(&Default::default()).await.unwrap();
    assert!(roles.iter().all(|role| !role.metadata.name.as_ref().unwrap().starts_with("loadline")));
}

#[test]
fn every_block_of_values_renders() {
    for (page, block) in blocks("yaml values") {
        let rendered = helm::template(&serde_saphyr::from_str(&block).unwrap());
        assert!(rendered.is_ok(), "{page}: {rendered:?}");
    }
}

/// Each command is given `--help` after its arguments, so it parses them and does nothing. The quick start, which
/// waits for its sandbox, is run by the end-to-end tests.
#[tokio::test]
async fn loadline_kubectl_and_helm_understand_every_command() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, body: &str| {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    };
    let (path, kubectl) = (std::env::var("PATH").unwrap(), Tool::Kubectl.find().await.unwrap());
    for (name, program) in [("loadline", binary()), ("kubectl", kubectl), ("helm", "helm".into())] {
        write(
            name,
            &format!("PATH='{path}' '{}' \"$@\" --help >/dev/null || echo \"$*\" >>refused", program.display()),
        );
    }
    // These reach outside, or only handle text.
    let others = "cargo curl docker doctl deploy/image deploy/release base64 date grep gzip sha256sum";
    others.split(' ').for_each(|name| write(name, ""));
    for (page, block) in blocks("sh").into_iter().filter(|(page, _)| !page.ends_with("quick-start.md")) {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", &block]).current_dir(&dir).env("PATH", dir.path()).env("HOME", dir.path());
        let ended = run_to_end(shell.env("KUBECONFIG", dir.path().join("none"))).await;
        assert!(ended.code == Some(0) && !dir.path().join("refused").exists(), "{page}: {block}{}", ended.output);
    }
}

//! Changes to an install that could stop it, on the real API server.

use std::process::Command;

use kube::api::{DynamicObject, Patch, PatchParams};
use loadline_sandbox::{Options, Tool};
use loadline_tests::services::run_to_end;
use serde_json::{Value, json};

use crate::{
    helm::{CHART, NAMESPACE, RELEASE, helm, render},
    install::Install,
    items,
    kubelet::loadline,
    name, text,
};

const NATS: &str = "trial-loadline-nats";

fn upgrade(install: &Install, values: &str) -> Result<String, String> {
    helm(&["upgrade", RELEASE, CHART, "--reuse-values", "--set", values], Some(install.sandbox.cluster().kubeconfig()))
}

async fn with_claims(install: &Install) -> Vec<DynamicObject> {
    let claims = install.api("v1", "PersistentVolumeClaim", Some(NAMESPACE));
    let is_bound = |claim: &DynamicObject| claim.data["status"]["phase"] == "Bound";
    let bound = async || {
        Some(claims.list(&Default::default()).await.unwrap().items)
            .filter(|all| all.len() == 3 && all.iter().all(is_bound))
    };
    install.eventually("NATS has its volumes", bound).await
}

#[tokio::test]
async fn crds_that_were_applied_first_are_kept_and_an_outdated_one_stops_an_upgrade() {
    let install = Install::prepare(Options::default()).await;
    let crds = install.write("crds.yaml", &run_to_end(loadline().arg("crds")).await.output);
    let mut kubectl = Command::new(Tool::Kubectl.find().await.unwrap());
    kubectl.arg("--kubeconfig").arg(install.sandbox.cluster().kubeconfig()).args(["apply", "-f"]).arg(crds);
    assert_eq!(run_to_end(&kubectl).await.code, Some(0));
    install.helm_upgrade(json!({ "replicas": 1 }));
    upgrade(&install, "replicas=2").unwrap();

    let api = install.api("apiextensions.k8s.io/v1", "CustomResourceDefinition", None);
    let mut crd = api.get("capacitypools.loadline.dev").await.unwrap();
    let fields = crd.data.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties").unwrap();
    fields.as_object_mut().unwrap().remove("repair").unwrap();
    api.replace("capacitypools.loadline.dev", &Default::default(), &crd).await.unwrap();
    let refusal = upgrade(&install, "replicas=1").unwrap_err();
    assert!(refusal.contains("capacitypools.loadline.dev was applied apart from this release"), "{refusal}");
}

#[tokio::test]
async fn nats_keeps_its_servers_and_its_limit_follows_its_volumes_and_namespace_admins_get_their_rights() {
    let install = Install::prepare(Options::default()).await;
    install.helm_upgrade(json!({ "replicas": 1 }));
    let claims = with_claims(&install).await;

    for replicas in [1, 5] {
        let refusal = upgrade(&install, &format!("nats.replicas={replicas}")).unwrap_err();
        assert!(refusal.contains("the journal is on the volumes of 3"), "{refusal}");
    }
    // As a GitOps tool would apply them.
    let rendered = render(json!({ "nats": { "replicas": 1 } }));
    for object in rendered.iter().filter(|it| ["ConfigMap", "StatefulSet"].contains(&text(&it["kind"]))) {
        let api = install.api(text(&object["apiVersion"]), text(&object["kind"]), Some(NAMESPACE));
        let (params, patch) = (PatchParams::apply("sync").force().dry_run(), Patch::Apply(object));
        let is_refused = |error: &kube::Error| error.to_string().contains("nats.replicas cannot change");
        install
            .eventually("the change is refused", async || {
                api.patch(name(object), &params, &patch).await.err().filter(is_refused)
            })
            .await;
    }

    let larger = "nats.storage.size=20Gi,nats.maxBytes=8Gi";
    let refusal = upgrade(&install, larger).unwrap_err();
    assert!(refusal.contains("grow each first: kubectl -n autoscaling patch pvc"), "{refusal}");
    // Only a claim whose class allows it can grow.
    let api = install.api("v1", "PersistentVolumeClaim", Some(NAMESPACE));
    let class = json!({ "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": { "name": "grows" }, "provisioner": "volumes.invalid", "allowVolumeExpansion": true });
    install.create(class).await.unwrap();
    for claim in &claims {
        let name = claim.metadata.name.as_ref().unwrap();
        for spec in
            [json!({ "storageClassName": "grows" }), json!({ "resources": { "requests": { "storage": "20Gi" } } })]
        {
            let patch = Patch::Merge(json!({ "spec": spec }));
            install
                .eventually("the claim is changed", async || api.patch(name, &Default::default(), &patch).await.ok())
                .await;
        }
    }
    upgrade(&install, larger).unwrap();
    let config = install.api("v1", "ConfigMap", Some(NAMESPACE)).get(NATS).await.unwrap();
    assert!(text(&config.data["data"]["nats.conf"]).contains("max_file_store: 20Gi"));

    let roles = install.api("rbac.authorization.k8s.io/v1", "ClusterRole", None);
    let may = async |role: &str, verb: &str, resource: &str| {
        let has = |list: &Value, wanted: &str| items(list).iter().any(|it| it == wanted);
        items(&roles.get(role).await.unwrap().data["rules"])
            .iter()
            .any(|rule| has(&rule["verbs"], verb) && has(&rule["resources"], resource))
    };
    for (role, verb) in [("admin", "create"), ("admin", "list"), ("edit", "create"), ("view", "list")] {
        install
            .eventually("the roles have grown", async || may(role, verb, "workloadautoscalers").await.then_some(()))
            .await;
    }
    assert!(
        !may("view", "create", "workloadautoscalers").await && !may("admin", "create", "propagationpolicies").await
    );
}

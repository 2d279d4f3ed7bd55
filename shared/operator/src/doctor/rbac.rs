//! Checks each service's RBAC permissions with access reviews, which store nothing.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::{
    authorization::v1::{
        ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
        SubjectAccessReviewSpec,
    },
    core::v1::ServiceAccount,
};
use kube::{Api, Client, ResourceExt, api::PostParams};
use serde::Deserialize;

use crate::api::{call, chart_objects, of_service};
use crate::finding::Finding;

/// The chart makes its ClusterRoles from the same file.
const SERVICES: &str = include_str!("../../../../deploy/chart/files/services.yaml");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Service {
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    rules: Vec<Rule>,
    #[serde(default)]
    live_rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    verbs: Vec<String>,
    #[serde(default)]
    resource_names: Vec<String>,
}

/// The chart's services have accounts in `namespace`. Others are taken to use the kubeconfig that this command does.
pub(super) async fn check(client: &Client, namespace: Option<&str>, dry_run: bool) -> Vec<Finding> {
    match review(client, namespace, dry_run).await {
        Ok(findings) if findings.is_empty() => {
            let whose = if namespace.is_some() { "each ServiceAccount" } else { "this kubeconfig" };
            vec![Finding::ok("RBAC", format!("{whose} has the permissions that the services need"))]
        }
        Ok(findings) => findings,
        Err(error) => vec![Finding::unchecked("RBAC", &error)],
    }
}

async fn review(client: &Client, namespace: Option<&str>, dry_run: bool) -> Result<Vec<Finding>> {
    let (mut accounts, mut findings) = (Vec::new(), Vec::new());
    if let Some(namespace) = namespace {
        let api = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
        accounts = call("list the ServiceAccounts", api.list(&chart_objects())).await?.items;
    }
    let services: BTreeMap<String, Service> = serde_saphyr::from_str(SERVICES)?;
    for (role, Service { rules, live_rules, optional }) in
        services.iter().filter(|(_, service)| !service.rules.is_empty())
    {
        let account = of_service(&accounts, role);
        if *optional && namespace.is_some() && !account.is_some_and(|account| account.name_any().ends_with(role)) {
            continue;
        }
        if namespace.is_some() && account.is_none() {
            findings.push(Finding::wrong("RBAC", format!("{role} has no ServiceAccount"), "Apply the chart again."));
            continue;
        }
        // The chart grants these when the dry run ends. A kubeconfig must have them by then.
        let live_rules = live_rules.iter().filter(|_| !dry_run || namespace.is_none());
        let answers = rules.iter().chain(live_rules).flat_map(Rule::needs).map(|(shown, attributes)| async move {
            anyhow::Ok((!may(client, account, attributes).await?).then_some(shown))
        });
        let lacking: Vec<String> = try_join_all(answers).await?.into_iter().flatten().collect();
        if !lacking.is_empty() {
            let fix = match account {
                Some(account) => {
                    format!("Apply the chart again, or grant these to ServiceAccount {}.", account.name_any())
                }
                None => "Grant these to the kubeconfig's user, in a ClusterRole.".to_owned(),
            };
            findings.push(Finding::wrong("RBAC", format!("{role} may not {}", lacking.join(", ")), fix));
        }
    }
    Ok(findings)
}

impl Rule {
    /// Each permission that the rule grants, with its text for the report.
    fn needs(&self) -> Vec<(String, ResourceAttributes)> {
        let mut needs = Vec::new();
        for group in &self.api_groups {
            for resource in &self.resources {
                for verb in &self.verbs {
                    let mut parts = resource.split('/').map(str::to_owned);
                    let attributes = ResourceAttributes {
                        verb: Some(verb.clone()),
                        group: Some(group.clone()),
                        resource: parts.next(),
                        subresource: parts.next(),
                        name: self.resource_names.first().cloned(),
                        ..ResourceAttributes::default()
                    };
                    needs.push((format!("{verb} {resource}"), attributes));
                }
            }
        }
        needs
    }
}

async fn may(client: &Client, account: Option<&ServiceAccount>, attributes: ResourceAttributes) -> Result<bool> {
    let (resource_attributes, params) = (Some(attributes), PostParams::default());
    let status = match account {
        Some(account) => {
            let namespace = account.namespace().unwrap_or_default();
            let user = Some(format!("system:serviceaccount:{namespace}:{}", account.name_any()));
            let all = "system:serviceaccounts";
            let groups = Some(vec![all.to_owned(), format!("{all}:{namespace}"), "system:authenticated".to_owned()]);
            let spec = SubjectAccessReviewSpec { resource_attributes, user, groups, ..Default::default() };
            let review = SubjectAccessReview { spec, ..Default::default() };
            call("review access", Api::all(client.clone()).create(&params, &review)).await?.status
        }
        None => {
            let spec = SelfSubjectAccessReviewSpec { resource_attributes, ..Default::default() };
            let review = SelfSubjectAccessReview { spec, ..Default::default() };
            call("review access", Api::all(client.clone()).create(&params, &review)).await?.status
        }
    };
    Ok(status.is_some_and(|status| status.allowed))
}

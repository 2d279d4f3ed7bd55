//! What can be told from the manifests alone.

use std::{collections::BTreeSet, fs};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec;
use loadline_runtime::config::Config;
use loadline_state::Periods;
use serde_json::{Value, json};

use crate::{
    component,
    helm::{CHART, documents, helm, render, template},
    install::METRICS_TOKEN,
    items, name, text,
};

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn config_map(objects: &[Value]) -> &Value {
    of_kind(objects, "ConfigMap").find(|map| component(map) == "config").unwrap()
}

fn config(objects: &[Value], key: &str) -> Value {
    serde_saphyr::from_str(text(&config_map(objects)["data"][key])).unwrap()
}

#[test]
fn the_least_values_pass_the_linter_and_render_the_same_bytes_twice() {
    helm(&["lint", "--strict", CHART, "--values", &format!("{CHART}/ci/default-values.yaml")], None).unwrap();
    for values in [json!({}), json!({ "compact": true })] {
        let once = || template(&values).unwrap();
        assert_eq!(once(), once());
    }
}

#[test]
fn the_chart_has_the_version_and_the_crds_of_this_build() {
    let read = |path: &str| fs::read_to_string(format!("{CHART}/{path}")).unwrap();
    let chart: Value = serde_saphyr::from_str(&read("Chart.yaml")).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);

    let generated = read("../../schemas/crds.yaml");
    let specs = |objects: &[Value]| -> Vec<CustomResourceDefinitionSpec> {
        let crds = of_kind(objects, "CustomResourceDefinition");
        crds.map(|crd| serde_json::from_value(crd["spec"].clone()).unwrap()).collect()
    };
    assert_eq!(specs(&render(json!({}))), specs(&documents(&generated)));
}

#[test]
fn it_starts_in_a_dry_run_and_the_operators_commands_can_find_it() {
    let objects = render(json!({ "podMonitor": { "enabled": true } }));
    for object in &objects {
        assert_eq!(object["metadata"]["labels"]["app.kubernetes.io/part-of"], "loadline", "{}", name(object));
    }
    for key in config_map(&objects)["data"].as_object().unwrap().keys() {
        assert_eq!(config(&objects, key)["clusters"][0]["dryRun"], true, "{key}");
    }
    assert_eq!(config(&objects, "operator.yaml")["nats"]["user"], "reader");
    let secrets = json!({
        "loadline.dev/token-secret": "trial-loadline-token/token",
        "loadline.dev/nats-secret": "trial-loadline-nats-credentials",
        "loadline.dev/nats-replicas": "3",
    });
    assert_eq!(config_map(&objects)["metadata"]["annotations"], secrets);
}

#[test]
fn each_service_gets_its_own_password_and_only_the_executor_gets_the_token() {
    let values = json!({
        "token": { "value": "", "existingSecret": "cloud", "key": "api" },
        "nats": { "existingSecret": "logins", "certificateSecret": "servers" },
        "metrics": { "existingSecret": "scraping" },
    });
    let objects = render(values);
    assert_eq!(of_kind(&objects, "Secret").chain(of_kind(&objects, "Job")).count(), 0);
    assert!(of_kind(&objects, "Deployment").any(|it| component(it) == "scaler-executor"));
    for deployment in of_kind(&objects, "Deployment") {
        let mut mounted = BTreeSet::new();
        for secret in items(&deployment["spec"]["template"]["spec"]["volumes"]).iter().filter_map(|v| v.get("secret")) {
            assert_eq!(items(&secret["items"]).len(), 1, "{secret}");
            mounted.insert((text(&secret["secretName"]), text(&secret["items"][0]["key"])));
        }
        let token = (component(deployment) == "scaler-executor").then_some(("cloud", "api"));
        assert_eq!(
            mounted,
            [("logins", component(deployment)), ("scraping", "token"), ("servers", "ca.crt")]
                .into_iter()
                .chain(token)
                .collect()
        );
    }
}

#[test]
fn a_live_install_has_the_webhook_with_its_own_certificate_or_cert_managers() {
    let webhooks = |objects: &[Value]| of_kind(objects, "MutatingWebhookConfiguration").next().cloned();
    let setting = |objects: &[Value], key: &str| config(objects, key)["clusters"][0]["tenants"]["webhook"].take();
    assert_eq!(webhooks(&render(json!({}))), None);

    let own = render(json!({ "dryRun": false, "maxHourlyCost": "25" }));
    let configuration = webhooks(&own).unwrap();
    assert_eq!(setting(&own, "quota-gate.yaml")["configuration"], name(&configuration));
    assert!(setting(&own, "sizer.yaml").is_null());
    for webhook in items(&configuration["webhooks"]) {
        assert_eq!(webhook["failurePolicy"], "Ignore");
        assert_eq!(
            webhook["namespaceSelector"]["matchExpressions"][1]["values"],
            json!(["kube-system", crate::helm::NAMESPACE])
        );
    }

    let webhook = json!({ "failurePolicy": "Fail", "certManager": { "enabled": true } });
    let issued =
        render(json!({ "dryRun": false, "maxHourlyCost": "25", "compact": true, "tenants": { "webhook": webhook } }));
    let setting = setting(&issued, "all.yaml");
    assert!(setting["failClosed"] == true && setting["certFile"].is_string());
    assert_eq!(of_kind(&issued, "Certificate").chain(of_kind(&issued, "Issuer")).count(), 2);
    assert!(of_kind(&issued, "ClusterRole").all(|role| component(role) != "webhook"));
}

#[test]
fn a_cost_limit_of_zero_is_not_taken_for_no_limit() {
    for (given, written) in [(json!(0), json!(0)), (json!("0.10"), json!("0.10")), (json!(""), json!(null))] {
        let objects = render(json!({ "maxHourlyCost": given }));
        assert_eq!(config(&objects, "quota-gate.yaml")["clusters"][0]["maxHourlyCost"], written);
    }
}

#[test]
fn a_live_install_needs_a_cost_limit_which_may_be_none() {
    for values in [json!({ "dryRun": false }), json!({ "dryRun": false, "maxHourlyCost": null })] {
        let error = template(&values).map(drop).expect_err("it is live with no limit");
        assert!(error.contains("dryRun=false needs maxHourlyCost") && error.contains("maxHourlyCost=none"), "{error}");
    }
    for limit in [json!("none"), json!(0), json!("25")] {
        let objects = render(json!({ "dryRun": false, "maxHourlyCost": limit }));
        assert_eq!(config(&objects, "quota-gate.yaml")["clusters"][0]["maxHourlyCost"], limit);
    }
}

#[test]
fn only_a_live_install_takes_the_priority_class_and_only_its_executor_a_cordoned_node() {
    for (dry_run, class) in [(true, "trial-loadline-dry-run"), (false, "urgent")] {
        let objects = render(
            json!({ "dryRun": dry_run, "maxHourlyCost": "25", "priorityClassName": "urgent", "handbackOnUninstall": false }),
        );
        let pods: Vec<&Value> = objects.iter().filter_map(|object| object.pointer("/spec/template/spec")).collect();
        assert_eq!(pods.len(), 10);
        assert!(pods.iter().all(|pod| pod["priorityClassName"] == class));
        let on_cordoned =
            pods.iter().filter(|pod| pod["tolerations"].to_string().contains("kubernetes.io/unschedulable"));
        let accounts: Vec<_> = on_cordoned.map(|pod| pod["serviceAccountName"].as_str().unwrap()).collect();
        assert_eq!(accounts, Vec::from_iter((!dry_run).then_some("trial-loadline-scaler-executor")));
        assert_eq!(
            of_kind(&objects, "PriorityClass").map(name).collect::<Vec<_>>(),
            Vec::from_iter(dry_run.then_some(class))
        );
    }
}

#[test]
fn without_network_policies_metrics_need_the_token_and_nats_is_monitored_only_on_loopback() {
    let objects = render(json!({ "networkPolicy": { "enabled": false }, "podMonitor": { "enabled": true } }));
    for deployment in of_kind(&objects, "Deployment") {
        let args = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]);
        assert!(args.contains(&json!("--metrics-token-file=/run/secrets/metrics/token")), "{args:?}");
    }
    let endpoint = &of_kind(&objects, "PodMonitor").next().unwrap()["spec"]["podMetricsEndpoints"][0];
    assert_eq!(endpoint["authorization"]["credentials"], json!({ "name": METRICS_TOKEN, "key": "token" }));
    let nats = of_kind(&objects, "ConfigMap").find(|map| component(map) == "nats").unwrap();
    let monitors: Vec<&str> =
        text(&nats["data"]["nats.conf"]).lines().filter(|line| line.starts_with("http")).collect();
    assert_eq!(monitors, [r#"http: "127.0.0.1:8222""#]);
}

#[test]
fn with_the_operators_nats_none_is_installed_and_its_ports_are_let_out() {
    let tls = json!({ "existingSecret": "authority", "clientCertificate": true });
    let external = json!({ "url": "tls://a.invalid:7422, b.invalid", "login": "credentials", "tls": tls });
    let objects = render(json!({ "nats": { "external": external, "existingSecret": "logins" } }));
    assert!(!objects.iter().any(|object| component(object).starts_with("nats")));

    let nats = &config(&objects, "sizer.yaml")["nats"];
    assert_eq!((&nats["credentialsFile"], &nats["passwordFile"]), (&json!("/run/secrets/nats/login"), &Value::Null));
    assert_eq!(nats["tls"]["keyFile"], "/run/secrets/tls/tls.key");
    let policy = of_kind(&objects, "NetworkPolicy").find(|policy| component(policy) == "sizer").unwrap();
    let ports = items(&policy["spec"]["egress"]).iter().flat_map(|rule| items(&rule["ports"]));
    assert_eq!(ports.map(|port| port["port"].as_u64().unwrap()).collect::<Vec<_>>(), [53, 53, 7422, 4222, 4318]);
}

#[test]
fn each_bad_value_is_refused_by_name() {
    let token = json!({ "value": "t" });
    for (values, cause) in [
        (json!({ "provider": {}, "token": token }), "name one provider"),
        (json!({ "provider": { "civo": { "clusterId": "c" } }, "token": token }), "region"),
        (json!({ "token": { "value": "" } }), "token.existingSecret or token.value"),
        (json!({ "token": { "existingSecret": "too" } }), "token.existingSecret or token.value"),
        (json!({ "image": { "repository": "" } }), "image.repository names no registry"),
        (json!({ "image": { "repository": "reg.example.com:5000/loadline:0.1.0" } }), "put a tag in image.tag"),
        (json!({ "image": { "repository": "REGISTRY/loadline" } }), "write it in lower case"),
        (json!({ "image": { "repository": "loadline" } }), "image.repository names no registry"),
        (json!({ "periods": { "leese": "15s" } }), "leese"),
        (json!({ "dryrun": false }), "dryrun"),
        (json!({ "dryRun": "no" }), "dryRun"),
        (json!({ "dryRun": null }), "dryRun"),
        (json!({ "clusterName": "a.>" }), "clusterName"),
        (json!({ "maxHourlyCost": "$25" }), "maxHourlyCost"),
        (json!({ "services": { "sizr": { "replicas": 1 } } }), "services.sizr is not one of"),
        (json!({ "nats": { "replicas": 2 } }), "replicas"),
        (json!({ "nats": { "maxBytes": "4Gi" } }), "nats.storage.size must be"),
        (json!({ "nats": { "external": { "url": "nats://nats.invalid" } } }), "needs nats.existingSecret"),
    ] {
        let error = template(&values).map(drop).expect_err(&values.to_string());
        assert!(error.contains(cause), "{values}: {error}");
    }
}

#[test]
fn turning_workloads_off_takes_away_the_service_and_its_permission_to_scale() {
    for (compact, enabled) in [(false, true), (false, false), (true, true), (true, false)] {
        let objects = render(json!({ "compact": compact, "workloads": { "enabled": enabled } }));
        let mut roles = of_kind(&objects, "ClusterRole");
        assert_eq!(roles.any(|role| role["rules"].to_string().contains("*/scale")), enabled);
        let runs_it = |deployment: &Value| {
            let args = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]);
            args[1] == "hpa-federator" || (args[1] == "all" && !args.contains(&json!("--nodes-only")))
        };
        assert_eq!(of_kind(&objects, "Deployment").any(runs_it), enabled);
    }
}

#[test]
fn the_chart_knows_every_period() {
    let schema: Value =
        serde_json::from_str(&fs::read_to_string(format!("{CHART}/values.schema.json")).unwrap()).unwrap();
    let keys: Vec<&str> = Periods::KEYS.iter().map(|(key, _)| *key).collect();
    assert_eq!(schema["properties"]["periods"]["propertyNames"]["enum"], json!(keys));
}

#[test]
fn the_chart_renders_a_setting_exactly_if_the_services_would_start_with_it() {
    let period = |key: &str, value: &str| json!({ "periods": { key: value } });
    let credits = |value: &str| json!({ "tenants": { "credits": { "retry": value } } });
    let kinds = |group: &str, kind: &str, path: &str| json!({ "workloads": { "hpaKinds": [{ "group": group, "kind": kind, "scaleTargetRefPath": path }] } });
    let cloud = |id: &str, url: &str| json!({ "token": { "value": "t" }, "provider": { "digitalocean": { "clusterId": id, "apiUrl": url } } });
    let accepted = [
        period("lease", "0.1s"),
        period("lease", "29d24h"),
        period("batchQuiet", "0s"),
        period("alive", "45s"),
        credits("1h"),
        kinds("keda.sh", "ScaledObject", ".spec.scaleTargetRef"),
        cloud("c-1", "http://127.0.0.1:80/do"),
    ];
    for values in accepted {
        let config = Config::parse(text(&config_map(&render(values.clone()))["data"]["sizer.yaml"]));
        assert!(config.is_ok_and(|config| config.clusters[0].provider.client().is_ok()), "{values}");
    }
    for (values, cause) in [
        (period("lease", "99ms"), "periods.lease is 99ms"),
        (period("lease", "30d1s"), "periods.lease is 30d1s"),
        (period("alive", "46s"), "must be at least twice periods.alive"),
        (period("stale", "59s"), "must be at least twice periods.alive"),
        (credits("61m"), "tenants.credits.retry is 61m"),
        (json!({ "nats": { "retention": "0s" } }), "nats.retention is 0s"),
        (kinds("keda.sh", "Scaled Object", "spec"), "kind"),
        (kinds("autoscaling", "HorizontalPodAutoscaler", "spec"), "known already"),
        (cloud("my cluster", "https://example.com"), "clusterId"),
        (cloud("c", "http://example.com"), "apiUrl"),
    ] {
        let error = template(&values).map(drop).expect_err(&values.to_string());
        assert!(error.contains(cause), "{values}: {error}");
    }
}

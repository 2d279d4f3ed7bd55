//! Checks the emulator's replies against DigitalOcean's OpenAPI description, whose gzipped path is the argument.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use loadline_sandbox::{Effect, Emulator, Exchange, Fault, Settings, When};
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> Result<()> {
    let path = std::env::args().nth(1).context("usage: check_emulator OPENAPI.json.gz")?;
    let file = std::fs::File::open(&path).with_context(|| format!("cannot open {path}"))?;
    let mut description: Value = serde_json::from_reader(flate2::read::GzDecoder::new(file))?;
    translate_nullable(&mut description);

    let exchanges = exercise().await?;
    let mut covered = BTreeSet::new();
    for exchange in &exchanges {
        let call = format!("{} {} ({})", exchange.method, exchange.path, exchange.status);
        covered.insert(check(&description, exchange).context(call)?);
    }
    let mut wrong = exchanges.iter().find(|exchange| exchange.path == "/v2/account").context("no account")?.clone();
    wrong.reply = json!({ "account": { "droplet_limit": "25" } }).into();
    ensure!(check(&description, &wrong).is_err(), "the check accepts a wrong reply");
    println!("{} replies of {} operations are valid", exchanges.len(), covered.len());
    Ok(())
}

/// Makes every call that the description has and the emulator serves, and provokes each error.
async fn exercise() -> Result<Vec<Exchange>> {
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let http = reqwest::Client::builder().no_proxy().build()?;
    let settings =
        Settings { boot: Duration::ZERO, reboot: Duration::ZERO, deletions_hang: true, ..Settings::default() };
    let cloud = Emulator::start(settings).await?;
    let token = cloud.token();
    let call = async |method: &str, path: &str, body: Value, status: u16| {
        let request = http.request(method.parse()?, format!("{}{path}", cloud.url())).bearer_auth(&token);
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await?;
        ensure!(reply.status() == status, "{method} {path} gave {}, not {status}", reply.status());
        Ok(reply.json::<Value>().await.unwrap_or_default())
    };
    let get = async |path: &str, status| call("GET", path, Value::Null, status).await;

    let cluster = format!("/v2/kubernetes/clusters/{}", cloud.cluster_id());
    let pools = format!("{cluster}/node_pools");
    let new = json!({ "name": "gpu", "size": "gpu-h100x8-640gb", "count": 2, "tags": ["mine"], "labels": { "a": "b" },
                      "taints": [{ "key": "a", "effect": "NoExecute" }] });
    call("POST", &pools, new.clone(), 201).await?;
    call("POST", &pools, new, 422).await?;
    let made = cloud.pool("gpu").context("no pool was made")?;
    let (pool, droplet) = (format!("{pools}/{}", made.id), format!("/v2/droplets/{}", made.machines[0].number));
    call("PUT", &pool, json!({ "name": "gpu", "count": 3 }), 202).await?;
    let action = call("POST", &format!("{droplet}/actions"), json!({ "type": "power_cycle" }), 201).await?;
    let action = &action["action"]["id"];
    call("DELETE", &format!("{pool}/nodes/{}", made.machines[1].id), Value::Null, 202).await?;
    cloud.upgrade(Duration::MAX)?;

    let fixed = ["kubernetes/options", "account", "droplets?per_page=1", "sizes", "sizes?page=2", "sizes?per_page=200"];
    let others =
        [format!("{cluster}/status_messages"), format!("{droplet}/actions/{action}"), format!("/v2/actions/{action}")];
    for path in fixed.map(|path| format!("/v2/{path}")).iter().chain(&others).chain([&cluster, &pools, &pool, &droplet])
    {
        get(path, 200).await?;
    }
    call("DELETE", &pool, Value::Null, 204).await?;
    get(&format!("{pools}/{}", cloud.cluster_id()), 404).await?;
    for status in [403, 429, 500] {
        cloud.inject(Fault::new("", "", Effect::error(status, When::Before)).times(1));
        get(&pools, status).await?;
    }
    cloud.set(|cloud| cloud.token = "another".to_owned());
    get(&pools, 401).await?;
    Ok(cloud.exchanges())
}

/// Returns the name of the operation.
fn check(description: &Value, exchange: &Exchange) -> Result<String> {
    let fits = |template: &str| {
        template.matches('/').count() == exchange.path.matches('/').count()
            && template.split('/').zip(exchange.path.split('/')).all(|(want, got)| want == got || want.starts_with('{'))
    };
    let paths = description["paths"].as_object().context("the description has no paths")?;
    let (template, item) = paths.iter().find(|(template, _)| fits(template)).context("the path is not described")?;
    let responses = &item[exchange.method.to_lowercase()]["responses"];
    let fallback = responses.get("default").filter(|_| exchange.status >= 400);
    let mut response =
        responses.get(exchange.status.to_string()).or(fallback).context("the status is not described")?;
    if let Some(reference) = response["$ref"].as_str() {
        response = description.pointer(reference.trim_start_matches('#')).context("a reference leads nowhere")?;
    }
    match &response["content"]["application/json"]["schema"] {
        Value::Null => ensure!(exchange.reply.is_null(), "there must be no body"),
        schema => {
            let schema = json!({ "allOf": [schema], "components": description["components"] });
            let validator = jsonschema::draft7::options().should_validate_formats(true).build(&schema)?;
            if let Err(error) = validator.validate(&exchange.reply) {
                bail!("at {}: {error}", error.instance_path());
            }
        }
    }
    Ok(format!("{} {template}", exchange.method))
}

/// OpenAPI 3.0's `nullable` is not JSON Schema.
fn translate_nullable(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(translate_nullable),
        Value::Object(fields) => {
            fields.values_mut().for_each(translate_nullable);
            if fields.remove("nullable") == Some(true.into()) {
                *value = json!({ "anyOf": [value.take(), { "type": "null" }] });
            }
        }
        _ => {}
    }
}

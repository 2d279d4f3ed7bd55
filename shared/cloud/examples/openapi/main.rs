//! Checks the client's requests and the emulator's replies against DigitalOcean's OpenAPI description.
//!
//! `cargo run -p loadline-cloud --example openapi -- FILE.json.gz`

mod description;
mod drive;

use std::{collections::BTreeMap, env, fs::File, io::BufReader, sync::Arc};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use loadline_sandbox::Exchange;
use serde_json::json;

use crate::description::Description;

type Corruption = fn(&mut Exchange);

/// Ways to corrupt a valid `PUT` of a pool, each with what the check must then say.
const CORRUPTIONS: [(&str, Corruption); 11] = [
    ("no such route", |call| call.path = call.path.replace("node_pools", "pools")),
    ("no such method", |call| call.method = "PATCH".to_owned()),
    ("parameter node_pool_id", |call| call.path.push('x')),
    ("unknown parameters", |call| call.query.extend([("force".to_owned(), "1".to_owned())])),
    ("\"name\" is a required", |call| call.request = json!({ "count": 3 })),
    ("request: /count", |call| call.request["count"] = json!("3")),
    ("'size' was unexpected", |call| call.request["size"] = json!("c-2")),
    ("request: /nodes", |call| call.request["nodes"] = json!([])),
    ("undocumented status", |call| call.status = 200),
    ("/nodes/0/droplet_id", |call| Arc::make_mut(&mut call.reply)["node_pool"]["nodes"][0]["droplet_id"] = json!(7)),
    ("\"message\" is a required", |call| call.status = 422),
];

#[tokio::main]
async fn main() -> Result<()> {
    let path = env::args().nth(1).context("usage: openapi FILE.json.gz")?;
    let file = File::open(&path).with_context(|| format!("cannot open {path}"))?;
    let description = serde_json::from_reader(BufReader::new(GzDecoder::new(file)));
    let description = Description(description.with_context(|| format!("{path} is not gzipped JSON"))?);

    let exchanges = drive::exchanges().await?;
    let mut valid: BTreeMap<&str, Vec<u16>> = BTreeMap::new();
    let mut mismatches = 0;
    for exchange in &exchanges {
        match description.check(exchange) {
            Ok(operation) => valid.entry(operation).or_default().push(exchange.status),
            Err(mismatch) => {
                mismatches += 1;
                eprintln!("{} {} {}: {mismatch:#}", exchange.method, exchange.path, exchange.status);
            }
        }
    }
    for (operation, mut statuses) in valid {
        statuses.sort_unstable();
        statuses.dedup();
        println!("{operation:28} {statuses:?}");
    }
    ensure!(mismatches == 0, "{mismatches} of {} calls do not match the description", exchanges.len());

    let put = exchanges.iter().find(|call| call.method == "PUT" && call.status == 202).context("no pool was scaled")?;
    for (expected, corrupt) in CORRUPTIONS {
        let mut corrupted = put.clone();
        corrupt(&mut corrupted);
        let message = description.check(&corrupted).err().map(|mismatch| format!("{mismatch:#}")).unwrap_or_default();
        ensure!(message.contains(expected), "the check is blind: expected {expected:?}, but it said {message:?}");
    }
    println!("All {} calls match, and all {} spoilt ones were caught.", exchanges.len(), CORRUPTIONS.len());
    Ok(())
}

//! `loadline demand add`: builds a message from the flags.

use std::process::ExitCode;

use anyhow::Result;
use loadline_audit::when::coming_time;
use loadline_demand::Message;
use loadline_types::{Period, Timestamp};
use serde_json::{Map, Value, json};

use super::{common::Common, send};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Its name within the namespace
    id: String,
    /// How many pods
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// What each pod requests, such as cpu=2,memory=4Gi
    #[arg(long, required = true, value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = pair)]
    requests: Vec<(String, String)>,
    /// The labels of the pods that use it up; without it, the room stays free to the end
    #[arg(short = 'l', long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    selector: Vec<(String, String)>,
    /// The labels that the nodes must have
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    node_selector: Vec<(String, String)>,
    /// Taints that the pods tolerate
    #[arg(long, value_name = "KEY[=VALUE][:EFFECT]", value_delimiter = ',')]
    tolerations: Vec<String>,
    /// When the room must be ready, such as 2h (from now), "tomorrow 2:00" or 2027-01-08T02:00:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = coming_time)]
    from: Option<Timestamp>,
    /// When it is given up
    #[arg(long, value_name = "TIME", required_unless_present = "ttl", conflicts_with = "ttl", value_parser = coming_time)]
    until: Option<Timestamp>,
    /// How long after --from it is given up, such as 90m
    #[arg(long, value_name = "LENGTH")]
    ttl: Option<String>,
    /// Only a higher one replaces or withdraws it
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
    /// Wait until the room is ready, and exit 1 if it cannot be had
    #[arg(long)]
    wait: bool,
    /// Exit 1 after this long; the demand stays [default: 30s, or with --wait, until it ends]
    #[arg(long, value_name = "LENGTH")]
    timeout: Option<Period>,
    /// The namespace that the pods will be in
    #[arg(short = 'n', long = "namespace", value_name = "NAME", default_value = "default")]
    within: String,
    #[command(flatten)]
    common: Common,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("it has no `=`")
}

fn object(pairs: Vec<(String, String)>) -> Option<Map<String, Value>> {
    (!pairs.is_empty()).then(|| pairs.into_iter().map(|(key, value)| (key, value.into())).collect())
}

/// Parses a toleration in the syntax of `kubectl taint`.
fn toleration(text: &str) -> Value {
    let (taint, effect) = text.split_once(':').unwrap_or((text, ""));
    match taint.split_once('=') {
        Some((key, value)) => json!({ "key": key, "value": value, "effect": effect }),
        None => json!({ "key": taint, "operator": "Exists", "effect": effect }),
    }
}

pub(super) async fn run(args: Args) -> Result<ExitCode> {
    let message = Message::withdrawal(&args.id)
        .with("count", args.count)
        .with("requests", object(args.requests))
        .with("selector", object(args.selector))
        .with("nodeSelector", object(args.node_selector))
        .with("tolerations", args.tolerations.iter().map(|text| toleration(text)).collect::<Value>())
        .with("from", args.from.map(|time| time.to_string()))
        .with("until", args.until.map(|time| time.to_string()))
        .with("ttl", args.ttl)
        .with("revision", args.revision);
    send::run(&args.common, &args.within, &message, args.wait, args.timeout).await
}

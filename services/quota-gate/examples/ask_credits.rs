//! Asks a credit service as quota-gate would: `ask_credits ENDPOINT ORG PROJECT CREDITS`.

use std::time::Duration;

use anyhow::{Result, bail};
use loadline_types::tenant::TenantId;
use quota_gate::{Credits, Grpc};

#[tokio::main]
#[allow(deprecated, reason = "as in the loadline binary")]
async fn main() -> Result<()> {
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [endpoint, org, project, credits] = &arguments[..] else {
        bail!("give an endpoint, an org, a project and credits")
    };
    match Grpc::new(endpoint, Duration::from_secs(2))?.check(&TenantId::new(org, project), credits.parse()?).await {
        Ok(None) => println!("allowed"),
        Ok(Some(reason)) => println!("refused: {reason}"),
        Err(error) => println!("failed: {error:#}"),
    }
    Ok(())
}

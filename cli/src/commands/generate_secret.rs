//! `loadline generate-secret`: the chart's Jobs, which make the passwords and the certificate that a template cannot.

use std::process::ExitCode;

use anyhow::Result;
use loadline_operator::credentials::{Request, generate};

use crate::output::say;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long)]
    namespace: String,
    /// The Secret, which is created if it is absent
    #[arg(long)]
    secret: String,
    /// The component that a new Secret is labelled with
    #[arg(long)]
    component: String,
    /// Add a certificate for the NATS servers behind this Service, unless there is one
    #[arg(long, value_name = "SERVICE")]
    certificate_for: Option<String>,
    /// Each gets a key with a random password, unless it has one
    #[arg(required_unless_present = "certificate_for")]
    users: Vec<String>,
}

pub(crate) async fn run(Args { namespace, secret, component, users, certificate_for }: Args) -> Result<ExitCode> {
    let name = format!("{namespace}/{secret}");
    match generate(&Request { namespace, secret, component, users, certificate_for }).await?.as_slice() {
        [] => say(format_args!("{name} has every key")),
        added => say(format_args!("{name} has new values for {}", added.join(", "))),
    }
    Ok(ExitCode::SUCCESS)
}

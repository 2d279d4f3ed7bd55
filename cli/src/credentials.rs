//! `loadline generate-secret`: the chart's Jobs, which make the passwords that a template cannot.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::PostParams};
use loadline_cluster::Kubernetes;
use rand::distr::{Alphabetic, SampleString};

use crate::say;

/// Over 240 bits. Letters alone, since NATS would read a variable that starts with a digit as a number.
const PASSWORD_LETTERS: usize = 43;
const PATIENCE: Duration = Duration::from_secs(60);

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
    /// Each gets a key with a random password, unless it has one
    #[arg(required = true)]
    users: Vec<String>,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let secrets = Api::namespaced(Kubernetes::connect(None).await?.client(), &args.namespace);
    let name = format!("{}/{}", args.namespace, args.secret);
    let filled = async { tokio::time::timeout(PATIENCE, fill(&secrets, &args)).await.context("no answer")? };
    match filled.await.with_context(|| format!("cannot fill the Secret {name}"))?.as_slice() {
        [] => say(format_args!("{name} has every password")),
        added => say(format_args!("{name} has new passwords for {}", added.join(", "))),
    }
    Ok(ExitCode::SUCCESS)
}

/// If another run writes first, this write is refused, so no password is ever replaced. The Job then runs again.
async fn fill<'a>(secrets: &Api<Secret>, args: &'a Args) -> Result<Vec<&'a str>> {
    let found = secrets.get_opt(&args.secret).await?;
    let exists = found.is_some();
    let mut secret = found.unwrap_or_default();
    let added = add_missing(secret.data.get_or_insert_default(), &args.users);
    if !exists {
        secret.metadata.name = Some(args.secret.clone());
        let labels = [("app.kubernetes.io/part-of", "loadline"), ("app.kubernetes.io/component", &args.component)];
        secret.metadata.labels = Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
        secrets.create(&PostParams::default(), &secret).await?;
    } else if !added.is_empty() {
        secrets.replace(&args.secret, &PostParams::default(), &secret).await?;
    }
    Ok(added)
}

fn add_missing<'a>(passwords: &mut BTreeMap<String, ByteString>, users: &'a [String]) -> Vec<&'a str> {
    let mut added = Vec::new();
    for user in users {
        let ByteString(password) = passwords.entry(user.clone()).or_default();
        if password.is_empty() {
            *password = Alphabetic.sample_string(&mut rand::rng(), PASSWORD_LETTERS).into_bytes();
            added.push(user.as_str());
        }
    }
    added
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_absent_and_empty_passwords_are_made_and_each_is_different() {
        let given = [("kept", "old"), ("empty", ""), ("other", "theirs")];
        let mut passwords = given.map(|(user, password)| (user.to_owned(), ByteString(password.into()))).into();
        let users = ["kept", "empty", "new"].map(str::to_owned);
        assert_eq!(add_missing(&mut passwords, &users), ["empty", "new"]);
        assert_eq!((&passwords["kept"].0[..], &passwords["other"].0[..]), (&b"old"[..], &b"theirs"[..]));
        assert_ne!(passwords["empty"], passwords["new"]);
        assert_eq!(passwords["new"].0.iter().filter(|byte| byte.is_ascii_alphabetic()).count(), PASSWORD_LETTERS);
    }
}

//! Makes the passwords that a template cannot, for the chart's Jobs.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::PostParams};
use loadline_kube::Kubernetes;
use rand::distr::{Alphabetic, SampleString};

/// Over 240 bits. Letters alone, since NATS would read a variable that starts with a digit as a number.
const PASSWORD_LETTERS: usize = 43;
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Request {
    pub namespace: String,
    pub secret: String,
    /// The component that a new Secret is labelled with.
    pub component: String,
    pub users: Vec<String>,
}

/// Adds the missing passwords to the Secret, and returns the users that got one.
pub async fn generate(request: &Request) -> Result<Vec<&str>> {
    let secrets = Api::namespaced(Kubernetes::connect(None).await?.client(), &request.namespace);
    let filled = async { tokio::time::timeout(TIMEOUT, fill(&secrets, request)).await.context("no answer")? };
    filled.await.with_context(|| format!("cannot fill the Secret {}/{}", request.namespace, request.secret))
}

/// If another run writes first, this write is refused, so no password is ever replaced. The Job then runs again.
async fn fill<'a>(secrets: &Api<Secret>, request: &'a Request) -> Result<Vec<&'a str>> {
    let found = secrets.get_opt(&request.secret).await?;
    let exists = found.is_some();
    let mut secret = found.unwrap_or_default();
    let added = add_missing(secret.data.get_or_insert_default(), &request.users);
    if !exists {
        secret.metadata.name = Some(request.secret.clone());
        let labels = [("app.kubernetes.io/part-of", "loadline"), ("app.kubernetes.io/component", &request.component)];
        secret.metadata.labels = Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
        secrets.create(&PostParams::default(), &secret).await?;
    } else if !added.is_empty() {
        secrets.replace(&request.secret, &PostParams::default(), &secret).await?;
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

//! Calls to the API server that always end, with errors that say what was being done.

use std::{error::Error, fmt::Display, time::Duration};

use anyhow::{Result, anyhow};
use kube::{Resource, ResourceExt, api::ListParams};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const COMPONENT: &str = "app.kubernetes.io/component";
const OURS: &str = "app.kubernetes.io/part-of=loadline";

/// `what` follows the word "cannot".
pub(crate) async fn call<T>(what: impl Display, work: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let cause = match tokio::time::timeout(CALL_TIMEOUT, work).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(kube::Error::Api(status))) => format!("the API server answered {}: {}", status.code, status.message),
        // The decoder quotes what it found, which may be a Secret.
        Ok(Err(kube::Error::SerdeError(_))) => "the API server's reply cannot be read".to_owned(),
        Ok(Err(error)) => format!("the API server cannot be reached: {}", root(&error)),
        Err(_) => format!("the API server was silent for {} s", CALL_TIMEOUT.as_secs()),
    };
    Err(anyhow!("cannot {what}: {cause}"))
}

/// Each of kube's errors repeats its cause.
fn root(error: &dyn Error) -> &dyn Error {
    error.source().map_or(error, |cause| root(cause))
}

/// Selects the chart's objects.
pub(crate) fn ours() -> ListParams {
    ListParams::default().labels(OURS)
}

pub(crate) fn our(component: &str) -> ListParams {
    ListParams::default().labels(&format!("{OURS},{COMPONENT}={component}"))
}

/// The object of one service, or else that of a compact install, which has one for all.
pub(crate) fn of_service<'a, K: Resource>(objects: &'a [K], service: &str) -> Option<&'a K> {
    let with = |name: &str| objects.iter().find(|one| one.labels().get(COMPONENT).is_some_and(|own| own == name));
    with(service).or_else(|| with("all"))
}

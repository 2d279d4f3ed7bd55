//! Calls the API server with a timeout, and gives errors that say what was being done.

use std::{error::Error, fmt::Display, time::Duration};

use anyhow::{Result, anyhow};
use kube::{Resource, ResourceExt, api::ListParams};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const COMPONENT: &str = "app.kubernetes.io/component";
const PART_OF_LOADLINE: &str = "app.kubernetes.io/part-of=loadline";

/// Runs one call. `what` describes it, and follows the word "cannot" in an error.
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

/// The innermost cause. Each of kube's errors repeats its cause, so the whole chain would be noise.
fn root(error: &dyn Error) -> &dyn Error {
    error.source().map_or(error, |cause| root(cause))
}

/// Selects the chart's objects.
pub(crate) fn chart_objects() -> ListParams {
    ListParams::default().labels(PART_OF_LOADLINE)
}

pub(crate) fn chart_component(component: &str) -> ListParams {
    ListParams::default().labels(&format!("{PART_OF_LOADLINE},{COMPONENT}={component}"))
}

/// The object of one service, or else that of a compact install, which has one for all.
pub(crate) fn of_service<'a, K: Resource>(objects: &'a [K], service: &str) -> Option<&'a K> {
    let with = |name: &str| objects.iter().find(|object| object.labels().get(COMPONENT).is_some_and(|own| own == name));
    with(service).or_else(|| with("all"))
}

//! How a call to the API server fails.

use std::{error::Error, time::Duration};

use kube::core::Status;
use loadline_types::printable;
use serde::Deserialize;

const MESSAGE_BYTES: usize = 400;

/// No variant quotes an object, which could hold a secret.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// `message` is fit for a log, and `status` is as the server sent it.
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String, status: Box<Status> },
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server was silent for {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("the API server's reply cannot be read")]
    Unreadable,
    #[error("{0:?} is not a valid name")]
    BadName(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(super) fn status(status: Box<Status>) -> Self {
        // A refused eviction names its PodDisruptionBudget only among the causes.
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let new = causes.map(|cause| cause.message.as_str()).filter(|cause| !status.message.contains(cause));
        let message = [status.message.as_str()].into_iter().chain(new).collect::<Vec<_>>().join(" ");
        Self::Status { code: status.code, message: printable(cut(&message, MESSAGE_BYTES)), status }
    }

    pub(super) fn unreachable(mut error: &dyn Error) -> Self {
        while let Some(cause) = error.source() {
            error = cause;
        }
        Self::Unreachable(printable(cut(&error.to_string(), MESSAGE_BYTES)))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::status(status),
            kube::Error::FromUtf8(_) | kube::Error::SerdeError(_) => Self::Unreadable,
            other => Self::unreachable(&other),
        }
    }
}

pub(crate) fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// serde's message quotes values, so it is dropped.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, ApiError> {
    serde_json::from_str(text).map_err(|_| ApiError::Unreadable)
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, ApiError> {
    tokio::time::timeout(limit, work).await.map_err(|_| ApiError::Timeout(limit))
}

pub(crate) fn unless_gone<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

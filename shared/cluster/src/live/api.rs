//! Calls to the API server. Replies are decoded here, because kube logs a whole reply that it cannot decode.

use std::{error::Error, time::Duration};

use http::{Method, Request, header::CONTENT_TYPE};
use kube::Client;
use loadline_model::printable;
use serde::Deserialize;
use serde_json::Value;

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const MESSAGE_BYTES: usize = 400;
/// Our name in `managedFields`, and as the source of Events.
pub(super) const MANAGER: &str = "loadline";

/// None of these quotes an object.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server was silent for {} s", .0.as_secs())]
    Silent(Duration),
    #[error("the API server's reply cannot be read")]
    Unreadable,
    #[error("{0:?} is not a valid name")]
    BadName(String),
}

impl Fault {
    pub(super) fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(super) fn status(code: u16, message: &str) -> Self {
        Self::Status { code, message: printable(cut(message, MESSAGE_BYTES)) }
    }

    pub(super) fn unreachable(mut error: &dyn Error) -> Self {
        while let Some(cause) = error.source() {
            error = cause;
        }
        Self::Unreachable(printable(cut(&error.to_string(), MESSAGE_BYTES)))
    }
}

impl From<kube::Error> for Fault {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                // A refused eviction names its budget only among the causes.
                let causes = status.details.iter().flat_map(|details| &details.causes);
                let new = causes.map(|cause| cause.message.as_str()).filter(|cause| !status.message.contains(cause));
                Self::status(
                    status.code,
                    &[status.message.as_str()].into_iter().chain(new).collect::<Vec<_>>().join(" "),
                )
            }
            kube::Error::FromUtf8(_) => Self::Unreadable,
            other => Self::unreachable(&other),
        }
    }
}

pub(super) fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A name that can stand in a path or a selector. An empty one would mean the whole collection.
pub(super) fn segment(name: &str) -> Result<&str, Fault> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte));
    if plain && !name.trim_matches('.').is_empty() { Ok(name) } else { Err(Fault::BadName(name.to_owned())) }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Fault> {
    serde_json::from_str(text).map_err(|_| Fault::Unreadable)
}

pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Fault> {
    tokio::time::timeout(limit, work).await.map_err(|_| Fault::Silent(limit))
}

/// `None` if there is no such object.
pub(super) async fn get(client: &Client, path: &str) -> Result<Option<String>, Fault> {
    unless_gone(call(client, Method::GET, path, Vec::new()).await)
}

/// A `PATCH` is a JSON merge patch.
pub(super) async fn write(client: &Client, method: Method, path: &str, body: &Value) -> Result<(), Fault> {
    let joint = if path.contains('?') { '&' } else { '?' };
    let path = if method == Method::DELETE { path.to_owned() } else { format!("{path}{joint}fieldManager={MANAGER}") };
    call(client, method, &path, body.to_string().into_bytes()).await.map(drop)
}

pub(super) fn unless_gone<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(fault) if fault.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

async fn call(client: &Client, method: Method, path: &str, body: Vec<u8>) -> Result<String, Fault> {
    let format = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, format).body(body);
    let request = request.map_err(|_| Fault::BadName(path.to_owned()))?;
    Ok(within(CALL_TIMEOUT, client.request_text(request)).await??)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_reach_beyond_its_object() {
        for name in ["", ".", "..", "a/b", "a?b", "a,b", "a%2Fb", "a b"] {
            assert!(segment(name).is_err(), "{name}");
        }
        assert!(segment("web-1.example.com").is_ok());
    }
}

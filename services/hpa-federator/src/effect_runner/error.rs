//! The error of an API call, worded for the journal and for an autoscaler's status.

use loadline_kube::client::ApiError;

use crate::convert::truncated;

/// No message quotes an object, which may hold secrets.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum CallError {
    /// The kind is served, and there is no such object.
    #[error("{0}")]
    Missing(String),
    #[error("the API server answered {0}: {1}")]
    Status(u16, String),
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("{0}")]
    Unusable(String),
}

impl CallError {
    pub(super) fn has_status(&self, code: u16) -> bool {
        matches!(self, Self::Status(own, _) if *own == code) || (code == 404 && matches!(self, Self::Missing(_)))
    }
}

impl From<ApiError> for CallError {
    fn from(error: ApiError) -> Self {
        let status = match error {
            ApiError::Status { status, .. } => status,
            ApiError::Unreachable(why) => return Self::Unreachable(why),
            ApiError::Timeout(limit) => return Self::Unreachable(format!("it was silent for {limit:?}")),
            ApiError::Unreadable => return Self::Unusable("the API server's reply is not JSON".to_owned()),
            ApiError::BadName(_) => return Self::Unusable("a name cannot stand in a request".to_owned()),
        };
        match (status.code, &status.details) {
            (404, Some(details)) if !details.name.is_empty() => Self::Missing(truncated(&status.message)),
            // Such a message quotes the values that were refused, and a workload's may be secrets.
            (400 | 422, details) => {
                let fields: Vec<&str> =
                    details.iter().flat_map(|d| &d.causes).map(|cause| cause.field.as_str()).collect();
                let place = if fields.is_empty() { String::new() } else { format!(", at {}", fields.join(", ")) };
                Self::Status(status.code, truncated(&format!("it is not valid there{place}")))
            }
            _ => Self::Status(status.code, truncated(status.message.trim())),
        }
    }
}

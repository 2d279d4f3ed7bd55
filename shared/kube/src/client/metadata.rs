//! The metadata that identifies an object. Unlike `ObjectMeta`, it skips every field that could fail to decode.

use loadline_types::Key;
use serde::Deserialize;

use super::error::{ApiError, parse};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    name: String,
    namespace: Option<String>,
    pub(crate) uid: String,
    pub(super) resource_version: String,
}

impl Metadata {
    pub(crate) fn of(object: &str) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Any {
            metadata: Metadata,
        }
        parse(object).map(|any: Any| any.metadata)
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace.as_deref().unwrap_or_default(), &self.name)
    }

    /// As [`loadline_types::Object::identity`] gives it.
    pub(crate) fn identity(&self) -> String {
        if self.namespace.is_some() { self.key().to_string() } else { self.name.clone() }
    }
}

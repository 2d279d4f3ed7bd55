//! What a request is about: a collection, or one object.

use kube::{
    Resource,
    core::{ApiResource, DynamicObject, Request},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::ApiError;

/// The objects of one resource, and which of them a list or a watch returns.
#[derive(Clone, Debug)]
pub struct Collection {
    pub(super) request: Request,
    pub(super) field_selector: Option<String>,
    pub(super) label_selector: Option<String>,
    pub(super) metadata_only: bool,
}

/// One object, or one of its subresources.
#[derive(Clone, Debug)]
pub struct ObjectPath {
    pub(super) collection: Request,
    pub(super) name: String,
    pub(super) subresource: Option<&'static str>,
}

impl Collection {
    /// `None` is every namespace, or a cluster-scoped resource.
    pub fn new(resource: &ApiResource, namespace: Option<&str>) -> Self {
        Self::at(DynamicObject::url_path(resource, namespace))
    }

    /// The same, for a resource that has a Rust type.
    pub fn of<K: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Self {
        Self::at(K::url_path(&(), namespace))
    }

    fn at(url_path: String) -> Self {
        Self { request: Request::new(url_path), field_selector: None, label_selector: None, metadata_only: false }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { field_selector: Some(selector.to_owned()), ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { label_selector: Some(selector.to_owned()), ..self }
    }

    /// Asks for `PartialObjectMetadata`.
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub fn object(self, name: &str) -> ObjectPath {
        ObjectPath { collection: self.request, name: name.to_owned(), subresource: None }
    }
}

impl ObjectPath {
    pub fn collection(&self) -> Collection {
        Collection::at(self.collection.url_path.clone())
    }

    pub fn subresource(&self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self.clone() }
    }
}

/// A name that can stand in a path or a selector. An empty one would mean the whole collection.
pub(crate) fn segment(name: &str) -> Result<&str, ApiError> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte));
    if plain && !name.trim_matches('.').is_empty() { Ok(name) } else { Err(ApiError::BadName(name.to_owned())) }
}

/// Text as one segment of a path, or one value of a query, from which it cannot break out.
pub fn encoded(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    // Escaped twice, since the server resolves `..` after it has decoded the path.
    if text.bytes().all(|byte| byte == b'.') {
        return "%252E".repeat(text.len());
    }
    utf8_percent_encode(text, ESCAPED).to_string()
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

    #[test]
    fn encoded_text_stays_in_its_segment() {
        assert_eq!(encoded("web-1.example"), "web-1.example");
        assert_eq!(encoded("../a?b=c,d"), "..%2Fa%3Fb%3Dc%2Cd");
        assert_eq!(encoded(".."), "%252E%252E");
    }
}

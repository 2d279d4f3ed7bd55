//! Deserializes one object, and locates its errors in the input.

use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use loadline_types::Key;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{Diagnostic, fields, tree::Node};

/// One object, and its location in the input.
pub(crate) struct Source<'t, 'a> {
    pub(crate) node: &'t Node<'a>,
    pub(crate) name: String,
    /// A diagnostic that has only a location, and no cause yet.
    pub(crate) location: Diagnostic,
    pub(crate) warnings: Vec<Diagnostic>,
}

/// One of loadline's custom resources. Its status is ignored.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LoadlineResource<S: Default> {
    #[serde(rename = "apiVersion")]
    _api_version: Option<IgnoredAny>,
    #[serde(rename = "kind")]
    _kind: Option<IgnoredAny>,
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
    metadata: ObjectMeta,
    #[serde(default)]
    spec: S,
}

impl Source<'_, '_> {
    pub(crate) fn read<T: DeserializeOwned + k8s_openapi::Metadata<Ty = ObjectMeta>>(
        &mut self,
    ) -> Result<T, Diagnostic> {
        let mut object: T = fields::read(self.node, false, &mut self.warnings)?;
        object.metadata_mut().name = Some(self.name.clone());
        Ok(object)
    }

    pub(crate) fn read_loadline_resource<S: DeserializeOwned + Default>(
        &mut self,
    ) -> Result<(ObjectMeta, S), Diagnostic> {
        let resource: LoadlineResource<S> = fields::read(self.node, true, &mut self.warnings)?;
        Ok((ObjectMeta { name: Some(self.name.clone()), ..resource.metadata }, resource.spec))
    }

    /// The value at a path such as `spec.template`, for a kind that has no type here.
    pub(crate) fn field<T: DeserializeOwned>(&mut self, path: &str) -> Result<Option<T>, Diagnostic> {
        let Some(node) = self.node.at(path) else { return Ok(None) };
        let read = fields::read(node, false, &mut self.warnings);
        read.map(Some).map_err(|diagnostic| diagnostic.at_line(node.line).under_field(path))
    }

    pub(crate) fn key(&self) -> Key {
        Key::new(self.node.text_at("metadata.namespace").unwrap_or("default"), &self.name)
    }

    /// A diagnostic with no cause yet, for a fault that is found at the end of the input.
    pub(crate) fn location_of(&self, field: &str) -> Diagnostic {
        self.error_at(field, "").in_object(&self.location.0.object).in_file(&self.location.0.file)
    }

    pub(crate) fn error_at(&self, field: &str, cause: &str) -> Diagnostic {
        Diagnostic::new(cause).under_field(field).at_line(self.node.line_of(field))
    }

    /// Turns a `field: cause` of the conversion into an error.
    pub(crate) fn check_valid(&self, invalid: Option<&str>) -> Result<(), Diagnostic> {
        let Some(invalid) = invalid else { return Ok(()) };
        let (field, cause) = invalid.split_once(": ").unwrap_or(("spec", invalid));
        Err(self.error_at(field, cause))
    }

    pub(crate) fn require_containers(&self, field: &str, spec: Option<&core::PodSpec>) -> Result<(), Diagnostic> {
        let has = spec.is_some_and(|spec| !spec.containers.is_empty());
        if has { Ok(()) } else { Err(self.error_at(field, "a pod needs at least one container")) }
    }
}

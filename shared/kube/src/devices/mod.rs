//! Dynamic Resource Allocation, reduced to counts.
//!
//! The devices of a DeviceClass become one resource: a node's ResourceSlices add to its allocatable, and a pod's claims
//! add to its requests. Packing, budgets and start-up then treat them as they treat a device plugin's. The journal gets
//! the sums, and never these objects.

mod claims;
mod classes;
mod join;
mod selector;
mod slices;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;

pub use self::join::DeviceJoin;
use self::{claims::Claim, selector::DeviceSelector, slices::Slice};

pub const GROUP: &str = "resource.k8s.io";
/// Why a pod is unsupported until a [`DeviceJoin`] has seen it.
pub(crate) const UNRESOLVED: &str = "spec.resourceClaims asks for devices, and its claims have not been read";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceKind {
    Class,
    Slice,
    Claim,
    Template,
}

impl DeviceKind {
    pub const ALL: [Self; 4] = [Self::Class, Self::Slice, Self::Claim, Self::Template];
    pub(crate) const OF_NODES: [Self; 2] = [Self::Class, Self::Slice];

    pub fn name(self) -> &'static str {
        match self {
            Self::Class => "DeviceClass",
            Self::Slice => "ResourceSlice",
            Self::Claim => "ResourceClaim",
            Self::Template => "ResourceClaimTemplate",
        }
    }

    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::Claim | Self::Template)
    }

    pub(crate) fn api_resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", self.name()))
    }
}

/// The objects, by name or `namespace/name`.
#[derive(Clone, Default)]
struct Objects {
    /// The error names the part that cannot be modelled.
    classes: BTreeMap<String, Result<DeviceSelector, String>>,
    slices: BTreeMap<String, Slice>,
    claims: BTreeMap<String, Claim>,
    templates: BTreeMap<String, Claim>,
}

impl Objects {
    /// `None` removes the object. Returns whether anything changed.
    fn set(&mut self, kind: DeviceKind, name: &str, object: Option<&Value>) -> bool {
        fn set<T: Clone + PartialEq>(all: &mut BTreeMap<String, T>, name: &str, new: Option<T>) -> bool {
            match new {
                Some(new) => all.insert(name.to_owned(), new.clone()) != Some(new),
                None => all.remove(name).is_some(),
            }
        }
        match kind {
            DeviceKind::Class => set(&mut self.classes, name, object.map(|it| DeviceSelector::of(&it["spec"]))),
            DeviceKind::Slice => set(&mut self.slices, name, object.map(|it| Slice::of(&it["spec"]))),
            DeviceKind::Claim => set(&mut self.claims, name, object.map(Claim::of)),
            DeviceKind::Template => set(&mut self.templates, name, object.map(|it| Claim::of(&it["spec"]))),
        }
    }

    fn names(&self, kind: DeviceKind) -> BTreeSet<String> {
        match kind {
            DeviceKind::Class => self.classes.keys().cloned().collect(),
            DeviceKind::Slice => self.slices.keys().cloned().collect(),
            DeviceKind::Claim => self.claims.keys().cloned().collect(),
            DeviceKind::Template => self.templates.keys().cloned().collect(),
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The API server allows no longer name.
fn name(value: &Value) -> String {
    crate::client::cut(value.as_str().unwrap_or_default(), 253).to_owned()
}

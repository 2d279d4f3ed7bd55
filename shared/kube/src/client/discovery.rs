//! Finds the resource that serves a kind.

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value;

use super::{ApiClient, ApiError, encoded, parse, unless_gone, within};

#[derive(Clone, Debug)]
pub struct DiscoveredResource {
    pub resource: ApiResource,
    pub has_scale: bool,
}

impl ApiClient {
    /// With no version, the one that the server prefers. `None` if the kind is not served.
    pub async fn discover(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Option<DiscoveredResource>, ApiError> {
        let version = match version {
            Some(version) => Some(version.to_owned()),
            None => self.preferred_version(group).await?,
        };
        let Some(version) = version else { return Ok(None) };
        // kube puts both in the path as they are, and they may come from anyone's `scaleTargetRef`.
        let gvk = GroupVersionKind::gvk(&encoded(group), &encoded(&version), kind);
        let found = match within(self.options.call_timeout, kube::discovery::pinned_kind(&self.client, &gvk)).await? {
            Err(kube::Error::Discovery(_)) => None,
            // An empty version names the group's own document, which lists no resources.
            Err(kube::Error::SerdeError(error)) if error.is_data() => None,
            found => unless_gone(found.map_err(ApiError::from))?,
        };
        Ok(found.map(|(resource, capabilities)| DiscoveredResource {
            resource,
            has_scale: capabilities.subresources.iter().any(|(subresource, _)| subresource.plural == "scale"),
        }))
    }

    /// `kube::discovery::group` would read every version of the group, and fail if any one is down.
    async fn preferred_version(&self, group: &str) -> Result<Option<String>, ApiError> {
        let Some(group) = unless_gone(self.read_url(&format!("/apis/{}", encoded(group))).await)? else {
            return Ok(None);
        };
        Ok(parse::<Value>(&group)?["preferredVersion"]["version"].as_str().map(str::to_owned))
    }
}

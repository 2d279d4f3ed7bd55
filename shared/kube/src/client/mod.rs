//! The Kubernetes API client that every service uses.
//!
//! kube builds and sends the requests, but replies stay raw JSON for the caller to decode. kube's typed `Api` fails a
//! whole list for one object that it cannot decode, and logs the reply, which may hold secrets.

mod connect;
mod discovery;
mod error;
mod kubeconfig;
mod list;
mod metadata;
mod paths;
mod reload;
mod transport;
mod watch;

use std::{fmt, path::Path, time::Duration};

use http::header::ACCEPT;
use kube::{
    Client,
    api::{DeleteParams, GetParams, Patch, PatchParams, PostParams},
    core::request,
};
use serde_json::Value;

pub use self::{
    discovery::DiscoveredResource,
    error::{ApiError, parse, within},
    list::Pages,
    metadata::Metadata,
    paths::{Collection, ObjectPath, encoded},
    watch::{WatchEvent, Watcher},
};
pub(crate) use self::{
    error::{cut, unless_gone},
    paths::segment,
};

/// Our name in `managedFields`, and as the source of Events.
pub const MANAGER: &str = "loadline";

type BuiltRequest = Result<http::Request<Vec<u8>>, request::Error>;

#[derive(Clone, Copy, Debug)]
pub struct ClientOptions {
    pub call_timeout: Duration,
    pub page_timeout: Duration,
    pub page_size: u32,
}

impl Default for ClientOptions {
    fn default() -> Self {
        // A page has as long as the API server itself allows.
        Self { call_timeout: Duration::from_secs(15), page_timeout: Duration::from_secs(60), page_size: 500 }
    }
}

#[derive(Clone)]
pub struct ApiClient {
    client: Client,
    options: ClientOptions,
    dry_run: bool,
}

impl fmt::Debug for ApiClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiClient").finish_non_exhaustive()
    }
}

impl ApiClient {
    /// With no file: the pod's service account, else the usual kubeconfig. It makes no call, so the cluster may be down.
    pub async fn connect(kubeconfig: Option<&Path>, options: ClientOptions) -> anyhow::Result<Self> {
        Ok(Self::new(connect::client(kubeconfig).await?, options))
    }

    pub fn new(client: Client, options: ClientOptions) -> Self {
        Self { client, options, dry_run: false }
    }

    pub(crate) fn kube_client(&self) -> Client {
        self.client.clone()
    }

    /// In a dry run, writes pass validation and admission but are not stored.
    pub(crate) fn with_dry_run(&self, dry_run: bool) -> Self {
        Self { dry_run, ..self.clone() }
    }

    pub async fn read(&self, path: &ObjectPath) -> Result<String, ApiError> {
        let request = match path.subresource {
            Some(subresource) => path.collection.get_subresource(subresource, &path.name),
            None => path.collection.get(&path.name, &GetParams::default()),
        };
        self.call(&path.name, request).await
    }

    /// `None` if there is no such object.
    pub(crate) async fn get(&self, path: &ObjectPath) -> Result<Option<String>, ApiError> {
        unless_gone(self.read(path).await)
    }

    /// For what is not a resource, such as `/version` or a query of a metrics API.
    pub async fn read_url(&self, url: &str) -> Result<String, ApiError> {
        let request = http::Request::get(url).header(ACCEPT, "application/json").body(Vec::new());
        self.call(url, request.map_err(request::Error::BuildRequest)).await
    }

    pub async fn create(&self, collection: &Collection, object: &Value) -> Result<(), ApiError> {
        let request = collection.request.create(&self.post_params(), object.to_string().into_bytes());
        self.call(&collection.request.url_path, request).await.map(drop)
    }

    /// As for a pod's `eviction` or `binding`.
    pub(crate) async fn create_subresource(
        &self,
        path: &ObjectPath,
        subresource: &str,
        object: &Value,
    ) -> Result<(), ApiError> {
        let (params, body) = (self.post_params(), object.to_string().into_bytes());
        self.call(&path.name, path.collection.create_subresource(subresource, &path.name, &params, body))
            .await
            .map(drop)
    }

    pub async fn replace(&self, path: &ObjectPath, object: &Value) -> Result<(), ApiError> {
        let (params, body) = (self.post_params(), object.to_string().into_bytes());
        let request = match path.subresource {
            Some(subresource) => path.collection.replace_subresource(subresource, &path.name, &params, body),
            None => path.collection.replace(&path.name, &params, body),
        };
        self.call(&path.name, request).await.map(drop)
    }

    pub async fn patch(&self, path: &ObjectPath, patch: &Patch<Value>) -> Result<(), ApiError> {
        self.patch_as(MANAGER, path, patch).await.map(drop)
    }

    /// Patches in the name of a field manager, and returns the object.
    pub async fn patch_as(&self, manager: &str, path: &ObjectPath, patch: &Patch<Value>) -> Result<String, ApiError> {
        let params = PatchParams { dry_run: self.dry_run, field_manager: Some(manager.into()), ..Default::default() };
        let request = match path.subresource {
            Some(subresource) => path.collection.patch_subresource(subresource, &path.name, &params, patch),
            None => path.collection.patch(&path.name, &params, patch),
        };
        self.call(&path.name, request).await
    }

    pub async fn delete(&self, path: &ObjectPath, mut params: DeleteParams) -> Result<(), ApiError> {
        params.dry_run |= self.dry_run;
        self.call(&path.name, path.collection.delete(&path.name, &params)).await.map(drop)
    }

    fn post_params(&self) -> PostParams {
        PostParams { dry_run: self.dry_run, field_manager: Some(MANAGER.into()) }
    }

    async fn call(&self, name: &str, request: BuiltRequest) -> Result<String, ApiError> {
        self.call_within(self.options.call_timeout, name, request).await
    }

    /// A request fails to build only for a bad `name`.
    async fn call_within(&self, timeout: Duration, name: &str, request: BuiltRequest) -> Result<String, ApiError> {
        let request = request.map_err(|_| ApiError::BadName(name.to_owned()))?;
        Ok(within(timeout, self.client.request_text(request)).await??)
    }
}

//! Lists objects a page at a time and as raw JSON, which bounds memory and lets a caller skip one bad object.

use kube::api::ListParams;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{ApiClient, ApiError, BuiltRequest, Collection, parse};

/// One consistent list.
pub struct Pages<'a> {
    client: &'a ApiClient,
    collection: &'a Collection,
    /// `None` after the last page.
    next: Option<ListParams>,
    resource_version: String,
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Option<Vec<Box<RawValue>>>,
}

/// The version is required, so that no other reply passes for an empty list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMeta {
    resource_version: String,
    r#continue: Option<String>,
}

impl Collection {
    fn list_params(&self) -> ListParams {
        let (field_selector, label_selector) = (self.field_selector.clone(), self.label_selector.clone());
        ListParams { field_selector, label_selector, ..ListParams::default() }
    }

    fn list_request(&self, params: &ListParams) -> BuiltRequest {
        if self.metadata_only { self.request.list_metadata(params) } else { self.request.list(params) }
    }
}

impl ApiClient {
    pub fn pages<'a>(&'a self, collection: &'a Collection) -> Pages<'a> {
        let first = collection.list_params().limit(self.options.page_size);
        Pages { client: self, collection, next: Some(first), resource_version: String::new() }
    }

    /// Returns every object or an error, never a partial list.
    pub async fn list<T: DeserializeOwned>(&self, collection: &Collection) -> Result<Vec<T>, ApiError> {
        let (mut pages, mut all) = (self.pages(collection), Vec::new());
        while let Some(page) = pages.next().await? {
            for object in page {
                all.push(parse(object.get())?);
            }
        }
        Ok(all)
    }

    /// The whole list in one reply. At the `resource_version` "0", the API server answers from its watch cache.
    pub async fn list_unpaged(
        &self,
        collection: &Collection,
        resource_version: Option<&str>,
    ) -> Result<String, ApiError> {
        let params = ListParams { resource_version: resource_version.map(str::to_owned), ..collection.list_params() };
        self.call(&collection.request.url_path, collection.list_request(&params)).await
    }
}

impl Pages<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<Box<RawValue>>>, ApiError> {
        let Some(params) = self.next.take() else { return Ok(None) };
        let (path, request) = (&self.collection.request.url_path, self.collection.list_request(&params));
        let page: Page = parse(&self.client.call_within(self.client.options.page_timeout, path, request).await?)?;
        let token = page.metadata.r#continue.filter(|token| !token.is_empty());
        self.next = token.map(|token| params.continue_token(&token));
        self.resource_version = page.metadata.resource_version;
        Ok(Some(page.items.unwrap_or_default()))
    }

    /// The resource version that a watch continues from.
    pub fn into_resource_version(self) -> String {
        self.resource_version
    }
}

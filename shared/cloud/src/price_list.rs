//! Caches a cloud's sizes and prices between calls.

use std::{sync::Mutex, time::Duration};

use loadline_types::{ProviderCapabilities, Size};
use tokio::time::Instant;

use crate::{CloudError, lock::lock};

const TTL: Duration = Duration::from_secs(3_600);
const RETRY: Duration = Duration::from_secs(60);

type Sizes = (ProviderCapabilities, Vec<Size>);

/// The last list, and when it is due to be read again.
#[derive(Default)]
pub(crate) struct PriceList(Mutex<Option<(Sizes, Instant)>>);

impl PriceList {
    /// `fetch` is run only when the list has expired. If it fails, the last list is kept.
    pub(crate) async fn get(
        &self,
        fetch: impl Future<Output = Result<Sizes, CloudError>>,
    ) -> Result<Sizes, CloudError> {
        if let Some((sizes, _)) = lock(&self.0).as_ref().filter(|(_, due)| Instant::now() < *due) {
            return Ok(sizes.clone());
        }
        let fetched = fetch.await;
        let mut cached = lock(&self.0);
        let list = match (fetched, cached.take()) {
            (Ok(sizes), _) => (sizes, Instant::now() + TTL),
            (Err(error), Some((old, _))) => {
                tracing::warn!("keeping the last list of sizes: {error}");
                (old, Instant::now() + RETRY)
            }
            (Err(error), None) => return Err(error),
        };
        Ok(cached.insert(list).0.clone())
    }
}

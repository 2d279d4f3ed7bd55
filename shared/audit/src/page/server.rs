//! Starts the page's server, and follows each journal for it.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use loadline_types::Timestamp;
use tokio::{net::TcpListener, task::JoinSet};

use super::{access::Access, history::FollowedJournal, routes};
use crate::Journal;

/// The running server. Dropping it stops it.
pub struct Page {
    pub url: String,
    _tasks: JoinSet<()>,
}

impl Page {
    /// Serves one journal on a free loopback port.
    pub async fn local(journal: Journal) -> Result<Self> {
        Self::start(vec![journal], ([127, 0, 0, 1], 0).into(), Access::Loopback, None).await
    }

    pub async fn start(
        journals: Vec<Journal>,
        address: SocketAddr,
        access: Access,
        since: Option<Timestamp>,
    ) -> Result<Self> {
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {address} (--listen names another address)"))?;
        let url = format!("http://{}/", listener.local_addr()?);
        let clusters: Vec<Arc<FollowedJournal>> =
            journals.into_iter().map(FollowedJournal::new).map(Arc::new).collect();
        let mut tasks = JoinSet::new();
        for cluster in &clusters {
            tasks.spawn(cluster.clone().follow_with_retries(since));
        }
        let serving = axum::serve(listener, routes::router(clusters, access));
        // axum retries every error of the listener, so this never ends.
        tasks.spawn(async move { drop(serving.await) });
        Ok(Self { url, _tasks: tasks })
    }
}

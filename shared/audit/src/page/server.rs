//! Starts the page's server, and follows each journal for it.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use loadline_types::Timestamp;
use tokio::{net::TcpListener, task::JoinSet};

use super::{access::Access, history::Watched, routes};
use crate::Journal;

/// Served until it is dropped.
pub struct Page {
    pub url: String,
    _tasks: JoinSet<()>,
}

impl Page {
    /// On a free port of loopback.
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
        let clusters: Vec<Arc<Watched>> = journals.into_iter().map(Watched::new).map(Arc::new).collect();
        let mut tasks = JoinSet::new();
        for cluster in &clusters {
            tasks.spawn(cluster.clone().keep_up(since));
        }
        let serving = axum::serve(listener, routes::router(clusters, access));
        // It waits out every fault of the listener, and so never ends.
        tasks.spawn(async move { drop(serving.await) });
        Ok(Self { url, _tasks: tasks })
    }
}

//! Where a command finds its journals.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use loadline_operator::Target;

use crate::journal::Journal;

pub struct Source {
    /// An export, in place of the live journal. `-` is standard input.
    pub from_file: Option<PathBuf>,
    pub target: Target,
}

impl Source {
    /// The journal of each selected cluster. `command` is the client name that NATS's monitoring shows.
    pub async fn journals(&self, command: &str) -> Result<Vec<Journal>> {
        let wanted = self.target.cluster.as_deref();
        if let Some(path) = &self.from_file {
            let journal = Journal::of_file(path).with_context(|| path.display().to_string())?;
            let cluster = &journal.cluster;
            ensure!(wanted.is_none_or(|name| name == cluster), "{} is an export of cluster {cluster}", path.display());
            return Ok(vec![journal]);
        }
        let install = self.target.install().await?;
        let clusters = install.config.select(wanted)?;
        let connection = Arc::new(install.nats(command).await?);
        let journals = clusters.into_iter().map(|cluster| {
            let log = connection.nats.journal(&cluster.name, cluster.settings.periods.lease.into(), false);
            Journal::of_connection(&cluster.name, log, connection.clone())
        });
        Ok(journals.collect())
    }

    /// For a command that is about one cluster.
    pub async fn journal(&self, command: &str) -> Result<Journal> {
        only(self.journals(command).await?)
    }

    pub fn is_file(&self) -> bool {
        self.from_file.is_some()
    }
}

pub(crate) fn only(mut journals: Vec<Journal>) -> Result<Journal> {
    let names: Vec<&str> = journals.iter().map(|journal| journal.cluster.as_str()).collect();
    ensure!(
        names.len() == 1,
        "the configuration has several clusters; choose one with --cluster: {}",
        names.join(", ")
    );
    Ok(journals.remove(0))
}

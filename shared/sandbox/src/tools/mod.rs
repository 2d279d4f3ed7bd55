//! Finds the programs that the sandbox runs, and fetches those that are missing.

mod packages;
mod releases;
#[cfg(test)]
mod tests;
mod tool;
mod version;

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use self::packages::Manager;
use self::releases::Sites;
pub use self::tool::Tool;

impl Tool {
    /// The path of a version that is new enough: from `LOADLINE_TOOLS`, `PATH` or the cache, or else fetched now.
    pub async fn find(self) -> Result<PathBuf> {
        static FOUND: Mutex<BTreeMap<Tool, PathBuf>> = Mutex::new(BTreeMap::new());
        if let Some(path) = crate::lock(&FOUND).get(&self) {
            return Ok(path.clone());
        }
        let found = Finder::from_environment()?.find(self).await?;
        tracing::info!(program = self.name(), source = found.source, path = %found.path.display(), "found a program");
        crate::lock(&FOUND).insert(self, found.path.clone());
        Ok(found.path)
    }
}

#[derive(Debug)]
struct Found {
    path: PathBuf,
    source: String,
}

/// Where a missing program comes from.
enum Supply {
    /// The package managers that are present. If there are some and all fail, that is an error: whoever has set
    /// one up may have pointed it at a mirror, and does not expect downloads from elsewhere.
    Any(Vec<Manager>, Sites),
    Nothing,
}

struct Finder {
    chosen: Option<PathBuf>,
    path: Vec<PathBuf>,
    cache: PathBuf,
    supply: Supply,
}

impl Finder {
    fn from_environment() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let path: Vec<_> = std::env::split_paths(&variable("PATH").unwrap_or_default()).collect();
        let cache = variable("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| std::env::home_dir().map(|home| home.join(".cache")))
            .context("there is no home folder to keep programs in: set XDG_CACHE_HOME")?;
        let supply = match variable("LOADLINE_FETCH") {
            None => Supply::Any(Manager::present(&path), Sites::official()),
            Some(value) if value == "releases" => Supply::Any(Vec::new(), Sites::official()),
            Some(value) if value == "never" => Supply::Nothing,
            Some(value) => bail!("LOADLINE_FETCH is {value:?}, but must be \"releases\", \"never\" or unset"),
        };
        let chosen = variable("LOADLINE_TOOLS").map(PathBuf::from);
        Ok(Self { chosen, path, cache: std::path::absolute(cache.join("loadline/tools"))?, supply })
    }

    async fn find(&self, tool: Tool) -> Result<Found> {
        if let Some(found) = self.installed(tool).await? {
            return Ok(found);
        }
        let Supply::Any(managers, sites) = &self.supply else {
            bail!("found no {} {} or later, and LOADLINE_FETCH is \"never\"", tool.name(), version::oldest(tool));
        };
        let _lock = self.lock().await?;
        let path = self.cache.join(tool.name());
        if version::check(tool, &path).await.is_ok() {
            return Ok(Found { path, source: "the cache".to_owned() });
        }
        let source = self.fetch(tool, managers, sites).await.with_context(|| {
            format!("cannot get {}; put it on PATH, or in a folder named by LOADLINE_TOOLS", tool.name())
        })?;
        eprintln!("Got {} from {source}, and kept it in {}", tool.name(), self.cache.display());
        Ok(Found { path, source })
    }

    async fn installed(&self, tool: Tool) -> Result<Option<Found>> {
        if let Some(dir) = &self.chosen {
            anyhow::ensure!(dir.is_dir(), "LOADLINE_TOOLS names {}, which is not a folder", dir.display());
            let path = std::path::absolute(dir.join(tool.name()))?;
            if path.exists() {
                version::check(tool, &path).await.context("a program in LOADLINE_TOOLS cannot be used")?;
                return Ok(Some(Found { path, source: "LOADLINE_TOOLS".to_owned() }));
            }
        }
        for (dir, source) in self.path.iter().map(|dir| (dir, "PATH")).chain([(&self.cache, "the cache")]) {
            let path = std::path::absolute(dir.join(tool.name()))?;
            if path.is_file() {
                match version::check(tool, &path).await {
                    Ok(()) => return Ok(Some(Found { path, source: source.to_owned() })),
                    Err(error) => tracing::info!("passing over a program: {error:#}"),
                }
            }
        }
        Ok(None)
    }

    async fn lock(&self) -> Result<File> {
        let failed = || format!("cannot write to the cache {}", self.cache.display());
        std::fs::create_dir_all(&self.cache).with_context(failed)?;
        let file = File::create(self.cache.join(".lock")).with_context(failed)?;
        let mut announced = false;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(error).with_context(failed),
                Err(TryLockError::WouldBlock) if !std::mem::replace(&mut announced, true) => {
                    eprintln!("Waiting for another sandbox to finish fetching programs");
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// Puts the tool in the cache, and names its source.
    async fn fetch(&self, tool: Tool, managers: &[Manager], sites: &Sites) -> Result<String> {
        let mut failures = Vec::new();
        for manager in managers.iter().filter(|manager| manager.offers(tool)) {
            let staging = self.staging()?;
            let attempt = async { self.keep(manager.install(tool, staging.path()).await?).await };
            match attempt.await {
                Ok(()) => return Ok(manager.to_string()),
                Err(error) => failures.push(format!("{manager}: {error:#}")),
            }
        }
        if !failures.is_empty() {
            bail!("{}\nSet LOADLINE_FETCH=releases to download its makers' release instead", failures.join("\n"));
        }
        let staging = self.staging()?;
        let release = sites.release(tool, releases::Platform::this()?)?;
        self.keep(vec![(tool, release.download(staging.path()).await?)]).await?;
        Ok(release.url)
    }

    /// An empty folder. Its name is fixed, so what a killed run left there is cleared by the next.
    fn staging(&self) -> Result<tempfile::TempDir> {
        remove_dir(&self.cache.join("staging"))?;
        Ok(tempfile::Builder::new().prefix("staging").rand_bytes(0).tempdir_in(&self.cache)?)
    }

    /// Programs enter the cache whole and checked, so readers need no lock.
    async fn keep(&self, programs: Vec<(Tool, PathBuf)>) -> Result<()> {
        for (tool, path) in programs {
            version::check(tool, &path).await?;
            std::fs::rename(path.canonicalize()?, self.cache.join(tool.name()))?;
        }
        Ok(())
    }
}

pub(crate) fn remove_dir(dir: &Path) -> Result<()> {
    match std::fs::remove_dir_all(dir) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot clear {}", dir.display()))
        }
        _ => Ok(()),
    }
}

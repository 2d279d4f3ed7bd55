//! The folder that a sandbox writes to.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

const MARKER: &str = ".loadline-sandbox";
const STATE: &str = "state";

/// A folder that is locked against other sandboxes, and cleared of what the last one left.
#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    lock: File,
}

impl Folder {
    pub(crate) fn claim(dir: &Path) -> Result<Self> {
        let failed = || format!("cannot use the folder {}", dir.display());
        std::fs::create_dir_all(dir).with_context(failed)?;
        let path = std::path::absolute(dir).with_context(failed)?;
        // The path goes into YAML files.
        path.to_str().with_context(|| format!("the name of the folder {} is not UTF-8", path.display()))?;

        let ours = || -> Result<Vec<PathBuf>> {
            let entries = std::fs::read_dir(&path)?.collect::<Result<Vec<_>, _>>()?.into_iter();
            Ok(entries.filter(|entry| entry.file_name().to_str().is_some_and(is_ours)).map(|e| e.path()).collect())
        };
        if let Some(foreign) = ours().with_context(failed)?.first()
            && !path.join(MARKER).exists()
        {
            bail!("{} was not made by a sandbox, and would be overwritten: choose another folder", foreign.display());
        }
        let lock = File::create(path.join(MARKER)).with_context(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!("another sandbox is running in {}", path.display()),
            Err(TryLockError::Error(error)) => return Err(error).with_context(failed),
        }
        for old in ours().with_context(failed)? {
            let removed = if old.ends_with(STATE) { std::fs::remove_dir_all(&old) } else { std::fs::remove_file(&old) };
            removed.with_context(|| format!("cannot remove {}", old.display()))?;
        }
        std::fs::DirBuilder::new().mode(0o700).create(path.join(STATE)).with_context(failed)?;
        Ok(Self { path, lock })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Where the servers keep their data and logs.
    pub(crate) fn state(&self) -> PathBuf {
        self.path.join(STATE)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing is not enough while a forking thread holds a copy of the file.
        let _ = self.lock.unlock();
    }
}

fn is_ours(name: &str) -> bool {
    let kubeconfig = name.strip_suffix(".management").unwrap_or(name);
    [STATE, "loadline.yaml", "token"].contains(&name)
        || kubeconfig == "kubeconfig"
        || kubeconfig.strip_prefix("kubeconfig-").is_some_and(|number| number.parse::<u8>().is_ok())
}

/// Writes a file that only its owner can read.
pub(crate) fn write_private(path: &Path, content: &str) -> Result<()> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(content.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// A path as a YAML string, whatever characters it has.
pub(crate) fn quoted(path: &Path) -> String {
    serde_json::Value::from(path.to_string_lossy()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_used_folder_is_cleared_of_the_sandboxs_files_alone() {
        let dir = tempfile::tempdir().unwrap();
        let first = Folder::claim(dir.path()).unwrap();
        let files = ["state/etcd", "kubeconfig-2", "notes.txt"].map(|name| dir.path().join(name));
        files.iter().for_each(|file| write_private(file, "old").unwrap());
        assert!(Folder::claim(dir.path()).unwrap_err().to_string().contains("another sandbox is running"));
        assert!(files.iter().all(|file| file.exists()));

        drop(first);
        Folder::claim(dir.path()).unwrap();
        assert_eq!(files.map(|file| file.exists()), [false, false, true]);
    }

    #[test]
    fn someone_elses_kubeconfig_is_never_overwritten() {
        let dir = tempfile::tempdir().unwrap();
        write_private(&dir.path().join("kubeconfig"), "production").unwrap();
        for _ in 0..2 {
            assert!(Folder::claim(dir.path()).unwrap_err().to_string().contains("was not made by a sandbox"));
        }
        assert_eq!(std::fs::read_to_string(dir.path().join("kubeconfig")).unwrap(), "production");
    }
}

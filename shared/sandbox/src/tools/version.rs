//! Asks a program for its version.

use std::fmt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::tool::Tool;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// The first version number in a text.
    pub(super) fn find(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut numbers = word.split('.').map(|number| number.parse().ok());
            Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

pub(super) fn oldest(tool: Tool) -> Version {
    match tool {
        Tool::Etcd => Version(3, 4, 16),
        Tool::NatsServer => Version(2, 10, 27),
        Tool::ApiServer | Tool::Scheduler | Tool::ControllerManager | Tool::Kubectl => Version(1, 34, 0),
    }
}

/// Fails unless the program runs and is new enough.
pub(super) async fn check(tool: Tool, path: &Path) -> Result<()> {
    let text = ask(tool, path).await.with_context(|| format!("cannot run {}", path.display()))?;
    let version = Version::find(&text).with_context(|| format!("{} does not tell its version", path.display()))?;
    ensure!(
        version >= oldest(tool),
        "{} is version {version}, but {} or later is needed",
        path.display(),
        oldest(tool)
    );
    Ok(())
}

async fn ask(tool: Tool, path: &Path) -> Result<String> {
    let mut command = tokio::process::Command::new(path);
    command.args(if tool == Tool::Kubectl { &["version", "--client"][..] } else { &["--version"] });
    command.stdin(Stdio::null()).kill_on_drop(true);
    let answer = async {
        loop {
            match command.output().await {
                // A thread that forked while the file was being written holds it open until its own exec.
                Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                output => return output,
            }
        }
    };
    let output = tokio::time::timeout(Duration::from_secs(60), answer).await.context("it gives no answer")??;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

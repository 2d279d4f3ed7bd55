//! Downloads a program from its makers, and checks it against the SHA-256 that they publish.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};

use super::tool::Tool;

const KUBERNETES: &str = "v1.34.3";
const ETCD: &str = "v3.5.21";
const NATS: &str = "v2.15.1";

pub(super) struct Sites {
    pub kubernetes: String,
    pub github: String,
}

/// In Go's words, as the makers name their files.
#[derive(Clone, Copy)]
pub(super) struct Platform {
    pub os: &'static str,
    pub arch: &'static str,
}

#[derive(Debug)]
pub(super) struct Release {
    pub url: String,
    pub sums_url: String,
    /// The program's path in the archive, unless the download is the program itself.
    pub member: Option<String>,
}

impl Platform {
    pub(super) fn this() -> Result<Self> {
        let arch = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => bail!("no release is known for the processor {other}"),
        };
        Ok(Self { os: if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS }, arch })
    }
}

impl Sites {
    pub(super) fn official() -> Self {
        Self { kubernetes: "https://dl.k8s.io".to_owned(), github: "https://github.com".to_owned() }
    }

    pub(super) fn release(&self, tool: Tool, Platform { os, arch }: Platform) -> Result<Release> {
        let name = tool.name();
        ensure!(
            os == "linux" || matches!(tool, Tool::NatsServer | Tool::Kubectl),
            "{name} can be downloaded for Linux only; with micromamba installed, it is looked for in conda-forge"
        );
        let archive = |repository: &str, version: &str| {
            let folder = format!("{}/{repository}/releases/download/{version}", self.github);
            let stem = format!("{name}-{version}-{os}-{arch}");
            Release {
                url: format!("{folder}/{stem}.tar.gz"),
                sums_url: format!("{folder}/SHA256SUMS"),
                member: Some(format!("{stem}/{name}")),
            }
        };
        Ok(match tool {
            Tool::Etcd => archive("etcd-io/etcd", ETCD),
            Tool::NatsServer => archive("nats-io/nats-server", NATS),
            Tool::ApiServer | Tool::Scheduler | Tool::ControllerManager | Tool::Kubectl => {
                let url = format!("{}/release/{KUBERNETES}/bin/{os}/{arch}/{name}", self.kubernetes);
                Release { sums_url: format!("{url}.sha256"), url, member: None }
            }
        })
    }
}

impl Release {
    /// Leaves the checked program in `dir`.
    pub(super) async fn download(&self, dir: &Path) -> Result<PathBuf> {
        eprintln!("Downloading {}", self.url);
        crate::install_tls_provider();
        let timeout = Duration::from_secs(60);
        let mut client = reqwest::Client::builder().connect_timeout(timeout).read_timeout(timeout);
        if self.url.starts_with("https:") {
            client = client.https_only(true);
        } else {
            client = client.no_proxy();
        }
        let client = client.build()?;
        let expected = self.published_sum(&client).await?;

        let mut reply = client.get(&self.url).send().await?.error_for_status()?;
        let progress = ProgressBar::new(reply.content_length().unwrap_or(0))
            .with_style(ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}")?)
            .with_finish(ProgressFinish::AndClear);
        let mut path = dir.join("download");
        let mut file = File::create(&path)?;
        let mut hash = Sha256::new();
        while let Some(chunk) =
            reply.chunk().await.with_context(|| format!("the download of {} broke off", self.url))?
        {
            hash.update(&chunk);
            file.write_all(&chunk)?;
            progress.inc(chunk.len() as u64);
        }
        drop(file);
        let actual = hex::encode(hash.finalize());
        ensure!(actual == expected, "{} has the SHA-256 {actual}, but its makers publish {expected}", self.url);

        if let Some(member) = &self.member {
            let program = dir.join("program");
            extract(&path, member, &program).with_context(|| format!("cannot unpack {}", self.url))?;
            path = program;
        }
        std::fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        Ok(path)
    }

    /// Reads either a bare sum, or the output of `sha256sum` for several files.
    async fn published_sum(&self, client: &reqwest::Client) -> Result<String> {
        let sums = client.get(&self.sums_url).send().await?.error_for_status()?.text().await?;
        let file = self.url.rsplit('/').next().unwrap_or_default();
        sums.lines()
            .find_map(|line| {
                let mut words = line.split_whitespace();
                let sum = words.next().filter(|sum| sum.len() == 64 && hex::decode(sum).is_ok())?;
                words.next().is_none_or(|name| name.trim_start_matches('*') == file).then(|| sum.to_ascii_lowercase())
            })
            .with_context(|| format!("{} has no SHA-256 for {file}", self.sums_url))
    }
}

/// Copies out one member, so that no path in the archive decides where anything is written.
fn extract(archive: &Path, member: &str, to: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.path()?.ends_with(member) {
            std::io::copy(&mut entry, &mut File::create(to)?)?;
            return Ok(());
        }
    }
    bail!("it does not hold {member}")
}

//! Gets programs through a package manager, with no root and no change to what is installed.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::tool::Tool;
use crate::Process;

pub(super) enum Manager {
    Conda(PathBuf),
    /// On the Debian release of this name.
    Apt(&'static str),
}

impl Manager {
    pub(super) fn present(path: &[PathBuf]) -> Vec<Self> {
        let locate = |name: &str| path.iter().map(|dir| dir.join(name)).find(|program| program.is_file());
        let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(locate).map(Self::Conda);
        let system = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
        // Debian 13's nats-server also runs on Debian 12, whose own is too old.
        let apt = ["bookworm", "trixie"]
            .into_iter()
            .find(|release| system.lines().any(|line| line.strip_prefix("VERSION_CODENAME=") == Some(release)))
            .filter(|_| locate("apt-get").is_some());
        conda.into_iter().chain(apt.map(Self::Apt)).collect()
    }

    pub(super) fn offers(&self, tool: Tool) -> bool {
        matches!(self, Self::Conda(_)) || tool == Tool::NatsServer
    }

    /// Unpacks the tool, and those that come with it, in `dir`.
    pub(super) async fn install(&self, tool: Tool, dir: &Path) -> Result<Vec<(Tool, PathBuf)>> {
        eprintln!("Looking for {} in {self}", tool.name());
        let spinner = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {elapsed}")?);
        spinner.enable_steady_tick(Duration::from_millis(120));
        let programs = match self {
            Self::Conda(program) => from_conda(program, tool, dir).await,
            Self::Apt(release) => from_debian(release, dir).await,
        };
        spinner.finish_and_clear();
        programs
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conda(program) => write!(f, "conda-forge (by {})", program.file_name().unwrap_or_default().display()),
            Self::Apt(_) => f.write_str("Debian 13 (by apt-get)"),
        }
    }
}

async fn from_conda(program: &Path, tool: Tool, dir: &Path) -> Result<Vec<(Tool, PathBuf)>> {
    let (packages, tools): (&[&str], &[Tool]) = match tool {
        Tool::NatsServer => (&["nats-server>=2.10.27"], &[Tool::NatsServer]),
        _ => (
            &["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"],
            &[Tool::Etcd, Tool::ApiServer, Tool::Scheduler, Tool::ControllerManager, Tool::Kubectl],
        ),
    };
    let prefix = dir.join("env");
    let mut create = Command::new(program);
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    run(create.arg(&prefix).args(packages), &dir.join("conda.log")).await?;
    Ok(tools.iter().map(|&tool| (tool, prefix.join("bin").join(tool.name()))).collect())
}

async fn from_debian(release: &str, dir: &Path) -> Result<Vec<(Tool, PathBuf)>> {
    let mut targets = tokio::process::Command::new("apt-get");
    targets.args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)", &format!("Release: {release}")]);
    let mirrors = String::from_utf8(targets.output().await.context("cannot run apt-get")?.stdout)?;
    let mirror = mirrors.lines().next().with_context(|| format!("apt has no source for {release}"))?;

    std::fs::create_dir_all(dir.join("lists/partial"))?;
    std::fs::create_dir_all(dir.join("cache/archives/partial"))?;
    std::fs::write(dir.join("trixie.list"), format!("deb {mirror} trixie main\n"))?;
    // Hooks are cleared because they clean the system's own cache.
    std::fs::write(
        dir.join("apt.conf"),
        "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n",
    )?;
    let log = dir.join("apt.log");
    for action in [&["update"][..], &["download", "nats-server"]] {
        let mut apt = Command::new("apt-get");
        apt.current_dir(dir).args(["-c", "apt.conf", "-o", "Dir::Etc::SourceParts=-"]);
        for (option, name) in [("Etc::SourceList", "trixie.list"), ("State::Lists", "lists"), ("Cache", "cache")] {
            apt.arg("-o").arg(format!("Dir::{option}={}", dir.join(name).display()));
        }
        run(apt.args(action), &log).await?;
    }
    let package = std::fs::read_dir(dir)?
        .filter_map(|entry| Some(entry.ok()?.path()))
        .find(|path| path.extension().is_some_and(|extension| extension == "deb"))
        .context("apt-get downloaded no package")?;
    run(Command::new("dpkg").arg("-x").arg(package).arg(dir.join("package")), &log).await?;
    Ok(vec![(Tool::NatsServer, dir.join("package/usr/sbin/nats-server"))])
}

async fn run(command: &Command, log: &Path) -> Result<()> {
    let mut process = Process::spawn(command, log)?;
    let status = process.wait().await;
    ensure!(status.success(), "{} failed ({status}). {}", command.get_program().display(), process.log_tail());
    Ok(())
}

//! The services, each a process of its own, and their configuration.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard},
};

use loadline_sandbox::{Process, Signal};
use loadline_state::Role;
use nix::{
    sys::wait::{WaitPidFlag, WaitStatus, waitpid},
    unistd::Pid,
};
use serde_json::Value;

use crate::{TIMEOUT, binary};

pub const ALL: [Role; 5] = [Role::PodObserver, Role::NodeHealth, Role::Sizer, Role::QuotaGate, Role::ScalerExecutor];

const TAIL_LINES: usize = 12;

pub fn loadline(args: &[&str]) -> Command {
    let mut command = Command::new(binary());
    command.args(args).env_remove("RUST_LOG").env_remove("LOADLINE_LOG_FORMAT");
    for name in [
        "LOADLINE_LISTEN",
        "LOADLINE_METRICS_TOKEN_FILE",
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    ] {
        command.env_remove(name);
    }
    command
}

pub struct Ended {
    pub code: Option<i32>,
    /// Standard output and standard error together.
    pub output: String,
}

pub async fn run_to_end(command: &Command) -> Ended {
    let log = tempfile::NamedTempFile::new().unwrap();
    end_of(Process::spawn(command, log.path()).unwrap()).await
}

pub async fn end_of(mut process: Process) -> Ended {
    let status = tokio::time::timeout(TIMEOUT * 2, process.wait()).await;
    let status = status.unwrap_or_else(|_| panic!("it does not end. {}", process.log_tail()));
    Ended { code: status.code(), output: read(process.log()) }
}

fn read(log: &Path) -> String {
    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned()
}

pub struct Services {
    config: PathBuf,
    log_filter: Option<&'static str>,
    env: Mutex<BTreeMap<(Role, &'static str), String>>,
    running: Mutex<BTreeMap<Role, Process>>,
}

impl Services {
    pub(crate) fn new(config: PathBuf, log_filter: Option<&'static str>) -> Self {
        Self { config, log_filter, env: Mutex::default(), running: Mutex::default() }
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<Role, Process>> {
        self.running.lock().unwrap()
    }

    fn log(&self, role: Role) -> PathBuf {
        self.config.with_file_name(format!("{role}.log"))
    }

    /// Edits `loadline.yaml`, for the services that start from now on.
    pub fn configure(&self, edit: impl FnOnce(&mut Value)) {
        fs::rename(self.variant("edited", edit), &self.config).unwrap();
    }

    /// Writes an edited copy of `loadline.yaml` beside it.
    pub fn variant(&self, name: &str, edit: impl FnOnce(&mut Value)) -> PathBuf {
        let mut config: Value = serde_saphyr::from_str(&read(&self.config)).unwrap();
        edit(&mut config);
        let path = self.config.with_file_name(format!("{name}.yaml"));
        fs::write(&path, format!("{config:#}")).unwrap();
        path
    }

    /// For each start of this service from now on.
    pub fn set_env(&self, role: Role, name: &'static str, value: impl ToString) {
        self.env.lock().unwrap().insert((role, name), value.to_string());
    }

    pub fn start(&self, role: Role) {
        self.start_with(role, &self.config);
    }

    pub fn start_with(&self, role: Role, config: &Path) {
        let mut command = loadline(&["run", role.name(), "--config"]);
        command.arg(config).envs(self.log_filter.map(|filter| ("RUST_LOG", filter)));
        let env = self.env.lock().unwrap().clone();
        command.envs(env.into_iter().filter(|((of, _), _)| *of == role).map(|((_, name), value)| (name, value)));
        let earlier = self.running().insert(role, Process::spawn(&command, &self.log(role)).unwrap());
        assert!(earlier.is_none(), "{role} was running already");
    }

    /// With SIGKILL.
    pub fn kill(&self, role: Role) {
        self.running().remove(&role).unwrap().kill();
    }

    /// Returns once every thread has stopped, which on a busy machine is well after the signal.
    pub fn pause(&self, role: Role) {
        let mut running = self.running();
        let process = running.get_mut(&role).unwrap();
        process.pause().unwrap();
        let status = waitpid(Pid::from_raw(process.id().cast_signed()), Some(WaitPidFlag::WUNTRACED)).unwrap();
        assert!(matches!(status, WaitStatus::Stopped(..)), "{role} has ended: {status:?}");
    }

    pub fn resume(&self, role: Role) {
        self.running().get_mut(&role).unwrap().resume().unwrap();
    }

    /// With SIGTERM, after which it must exit 0.
    pub async fn stop(&self, role: Role) {
        let mut process = self.running().remove(&role).unwrap();
        process.signal(Signal::SIGTERM).unwrap();
        let code = end_of(process).await.code;
        assert_eq!(code, Some(0), "{role} did not stop cleanly\n{}", self.log_tails());
    }

    pub async fn stop_all(&self) {
        let roles: Vec<Role> = self.running().keys().copied().collect();
        futures::future::join_all(roles.into_iter().map(|role| self.stop(role))).await;
    }

    /// Runs another command of `loadline` with the same configuration.
    pub async fn command(&self, args: &[&str]) -> Ended {
        run_to_end(loadline(args).env("LOADLINE_CONFIG", &self.config)).await
    }

    /// Fails if a service has ended by itself.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        self.running().values_mut().try_for_each(Process::check)
    }

    /// All that the services have logged, over all their lives.
    pub fn logs(&self) -> String {
        Role::ALL.into_iter().map(|role| read(&self.log(role))).collect()
    }

    pub(crate) fn log_tails(&self) -> String {
        let tail = |role: Role| {
            let log = read(&self.log(role));
            let lines: Vec<_> = log.lines().collect();
            format!("--- the end of {role}'s log\n{}\n", lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
        };
        Role::ALL.into_iter().map(tail).collect()
    }
}

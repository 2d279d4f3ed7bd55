//! Child processes that cannot outlive their parent.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Forks a guardian, then becomes the program. The guardian waits for the end of a pipe that only the parent can
/// write to, and then kills its own process group, so it can never hit a reused process id. Linux's parent-death
/// signal would not do: it fires when the spawning thread ends.
const GUARDED: &str = r#"exec 3<&0 </dev/null
(trap '' HUP INT TERM; read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-"#;

const POLL: Duration = Duration::from_millis(20);
const TAIL_BYTES: u64 = 4096;
const TAIL_LINES: usize = 20;

/// A running program. It is killed, with its children, when this is dropped or this process ends in any way.
#[derive(Debug)]
pub struct Process {
    name: String,
    log: PathBuf,
    child: Child,
    lifeline: Option<ChildStdin>,
}

impl Process {
    /// Runs the program, arguments, environment changes and folder of `command`, and appends its output to `log`.
    pub fn spawn(command: &Command, log: &Path) -> Result<Self> {
        let program = Path::new(command.get_program());
        let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let output = OpenOptions::new()
            .create(true)
            .append(true)
            .open(log)
            .with_context(|| format!("cannot open the log {}", log.display()))?;

        let mut guarded = Command::new("/bin/sh");
        guarded.args(["-c", GUARDED, "loadline-guardian"]).arg(program).args(command.get_args());
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => guarded.env(key, value),
                None => guarded.env_remove(key),
            };
        }
        if let Some(dir) = command.get_current_dir() {
            guarded.current_dir(dir);
        }
        guarded.process_group(0).stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
        let mut child = guarded.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, log: log.to_owned(), lifeline: child.stdin.take(), child })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    /// Sends a signal to the program alone. Fails if it has ended.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.check()?;
        let id = Pid::from_raw(i32::try_from(self.id())?);
        kill(id, signal).with_context(|| format!("cannot send {signal} to {}", self.name))
    }

    pub fn pause(&mut self) -> Result<()> {
        self.signal(Signal::SIGSTOP)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.signal(Signal::SIGCONT)
    }

    /// Sends SIGKILL, and returns once the program is gone.
    pub fn kill(&mut self) {
        // Both fail only if it is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.lifeline = None;
    }

    /// How the program ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    pub async fn wait(&mut self) -> ExitStatus {
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Fails, with the end of the log, if the program has ended.
    pub fn check(&mut self) -> Result<()> {
        match self.exit_status() {
            Some(status) => bail!("{} ended ({status}). {}", self.name, self.log_tail()),
            None => Ok(()),
        }
    }

    /// The last lines of the log, under a line that names it.
    pub fn log_tail(&self) -> String {
        match read_tail(&self.log) {
            Ok(tail) => format!("The end of {}:\n{tail}", self.log.display()),
            Err(error) => format!("Its log {} cannot be read: {error}", self.log.display()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read_tail(log: &Path) -> std::io::Result<String> {
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes).replace(|c: char| c.is_control() && c != '\n', " ");
    let lines: Vec<_> = text.lines().collect();
    Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
}

/// A server that can be stopped and started again with the same arguments.
#[derive(Debug)]
pub(crate) struct Server {
    command: Command,
    log: PathBuf,
    running: std::sync::Mutex<Option<Process>>,
}

impl Server {
    /// Far more than any server needs, because test machines are often overloaded.
    const READY_TIMEOUT: Duration = Duration::from_secs(180);

    pub(crate) fn start(command: Command, log: PathBuf) -> Result<Self> {
        let running = Some(Process::spawn(&command, &log)?).into();
        Ok(Self { command, log, running })
    }

    pub(crate) fn stop(&self) {
        *crate::lock(&self.running) = None;
    }

    pub(crate) fn restart(&self) -> Result<()> {
        self.stop();
        *crate::lock(&self.running) = Some(Process::spawn(&self.command, &self.log)?);
        Ok(())
    }

    pub(crate) fn freeze(&self, frozen: bool) -> Result<()> {
        let signal = if frozen { Signal::SIGSTOP } else { Signal::SIGCONT };
        crate::lock(&self.running).as_mut().context("the server is not running")?.signal(signal)
    }

    pub(crate) fn is_stopped(&self) -> bool {
        crate::lock(&self.running).is_none()
    }

    /// Fails if the server has ended without being told to.
    pub(crate) fn check(&self) -> Result<()> {
        crate::lock(&self.running).as_mut().map_or(Ok(()), Process::check)
    }

    /// Repeats `probe` until it succeeds, the server dies or the timeout passes.
    pub(crate) async fn until_ready<F: Future<Output = Result<()>>>(&self, probe: impl Fn() -> F) -> Result<()> {
        let started = Instant::now();
        loop {
            self.check()?;
            let why = match tokio::time::timeout(Duration::from_secs(5), probe()).await {
                Ok(Ok(())) => return Ok(()),
                Ok(Err(error)) => format!("{error:#}"),
                Err(_) => "it does not answer".to_owned(),
            };
            match &*crate::lock(&self.running) {
                None => bail!("the server of {} was stopped before it was ready", self.log.display()),
                Some(process) if started.elapsed() > Self::READY_TIMEOUT => {
                    bail!(
                        "{} is not ready after {:?}: {why}. {}",
                        process.name,
                        Self::READY_TIMEOUT,
                        process.log_tail()
                    )
                }
                Some(_) => {}
            }
            tokio::time::sleep(POLL * 3).await;
        }
    }
}

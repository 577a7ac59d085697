//! Each agent's computer: a sandbox with a persistent home, in which a model's commands run.

mod bubblewrap;
mod container;
mod describe;
mod door;
mod folders;
mod host;
mod limits;
mod listing;
mod namespace;
mod neighbours;
mod podman;
mod remote_kind;
mod remote_supervisor;
mod run_status;
mod running;
mod shell;
mod ssh;
mod sync;
mod work_dir;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, watch};

use crate::config::computer::{ComputerConfig, Kind, PodmanConfig};
use crate::format::text;
use crate::http::hosts::Hosts;
use crate::process::{End, Output};
pub(crate) use door::ModelDoor;
pub(crate) use folders::{empty, left_behind};
use host::Host;
pub(crate) use neighbours::Neighbour;
use podman::Podman;
pub(crate) use running::Guard;
pub(crate) use work_dir::WorkDir;

/// The timeout for gitcrew's own operations on a computer, such as starting it or getting an answer.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long a stopping worker waits for working directories to be emptied. The next worker sweeps the rest.
const TIDYING: Duration = Duration::from_secs(20);

/// Why a computer can't be used, and what to do about it. Never the task's fault.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Broken(pub(crate) String);

/// Why a remote working directory wasn't downloaded.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Uncopied {
    /// The files exceed the sync limits, as they would on any other worker.
    #[error("{0}")]
    Overfull(String),
    #[error(transparent)]
    Broken(#[from] Broken),
}

impl From<Uncopied> for Broken {
    fn from(uncopied: Uncopied) -> Self {
        Self(uncopied.to_string())
    }
}

/// The computers of one queue's agents on this machine. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Computers(Arc<Shared>);

struct Shared {
    config: ComputerConfig,
    host: Host,
    swept: Once,
    /// Set once podman was asked for a container.
    has_containers: OnceLock<()>,
    /// Each background cleanup holds a receiver, so that shutdown can wait for them all.
    tidying: watch::Sender<()>,
}

/// A program to run in a working directory.
#[derive(Default)]
pub(crate) struct Run {
    /// The program and its arguments. No shell reads them.
    pub(crate) argv: Vec<String>,
    pub(crate) stdin: Option<Vec<u8>>,
    /// Set on top of a minimal environment. The values never appear on a command line.
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) deadline: Duration,
    pub(crate) max_stdout_bytes: usize,
    /// Gives the program the whole network, even if the computer has none.
    pub(crate) network: bool,
    /// Hosts that the program reaches besides the computer's own `allow_hosts`.
    pub(crate) allow_hosts: Hosts,
    /// Lets the program call a model through the gateway.
    pub(crate) model: Option<ModelDoor>,
    /// More for stdin while the program runs, after `stdin`.
    pub(crate) input: Option<mpsc::UnboundedReceiver<Vec<u8>>>,
    /// Keeps the agent's home out of a bubblewrap sandbox. Other computers can't hide it.
    pub(crate) hides_home: bool,
    /// Extra files and folders of this machine that the program sees, at the same paths.
    pub(crate) mounts: Vec<Mount>,
    /// Gets each line of stdout as it comes. The lines are in the output too.
    pub(crate) lines: Option<mpsc::UnboundedSender<String>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Mount {
    pub(crate) path: PathBuf,
    pub(crate) writable: bool,
}

/// A program that keeps running in a working directory until this is dropped.
pub(crate) struct Piped {
    pub(crate) stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub(crate) stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub(crate) guard: Guard,
}

impl Computers {
    /// Touches nothing until a working directory is opened. `folder` is this queue's folder in the
    /// state folder, and `env` is the worker's environment, for finding programs.
    pub(crate) fn new(
        config: &ComputerConfig,
        folder: &Path,
        env: &BTreeMap<String, String>,
    ) -> Self {
        Self(Arc::new(Shared {
            config: config.clone(),
            host: Host::new(folder, env),
            swept: Once::new(),
            has_containers: OnceLock::new(),
            tidying: watch::Sender::new(()),
        }))
    }

    /// A stricter copy, for running unreviewed code. Bubblewrap then has no network, none of the operator's
    /// variables but `PATH`, and at most these limits. Other kinds of computer are unchanged.
    pub(crate) fn confined(&self, memory_bytes: u64, processes: u32) -> Self {
        let mut config = self.0.config.clone();
        if config.kind != Kind::Bubblewrap {
            return self.clone();
        }
        (config.network, config.allow_hosts) = (false, Hosts::default());
        config.env.retain(|name, _| name == "PATH");
        config.memory_bytes = config.memory_bytes.into_iter().chain([memory_bytes]).min();
        config.processes = config.processes.into_iter().chain([processes]).min();
        Self(Arc::new(Shared {
            config,
            host: self.0.host.clone(),
            swept: Once::new(),
            has_containers: OnceLock::new(),
            tidying: self.0.tidying.clone(),
        }))
    }

    /// Checks that this machine can run programs, without starting any. Working directories and
    /// their files are usable either way.
    pub(crate) fn can_run(&self) -> Result<(), Broken> {
        let Shared { config, host, .. } = &*self.0;
        match &config.kind {
            Kind::Folder => Ok(()),
            Kind::Podman(settings) => self.podman(settings).check().map(drop),
            Kind::Ssh(_) => ssh::check(host).map(drop),
            Kind::Bubblewrap => bubblewrap::check(config, host).map(drop),
        }
    }

    /// Where `program` is on this machine, with whatever it links to or names as its interpreter, as far as
    /// those lie outside the folders that a sandbox has.
    pub(crate) fn hidden_files_of(&self, program: &str) -> Vec<PathBuf> {
        let Shared { config, host, .. } = &*self.0;
        let mut files = if config.kind == Kind::Bubblewrap {
            host.files_of(program)
        } else {
            Vec::new()
        };
        let shown = host.shown(&config.read_only).unwrap_or_default();
        files.retain(|file| {
            !bubblewrap::system_paths().any(|path| file.starts_with(path))
                && !shown.iter().any(|path| file.starts_with(path))
        });
        files
    }

    /// Runs a program on the agent's computer, and describes the computer in one line.
    pub(crate) async fn probe(&self, agent: &str) -> Result<String, Broken> {
        self.can_run()?;
        let work_dir = self.work_dir(agent).await?;
        let run = Run {
            argv: vec!["uname".to_owned(), "-sm".to_owned()],
            deadline: PATIENCE,
            max_stdout_bytes: 4096,
            ..Run::default()
        };
        let output = work_dir.run(run, std::future::pending()).await?;
        if output.end != End::Exited(0) {
            return Err(Broken(format!(
                "the computer can't run `uname`: {}; check PATH under [computer.env]",
                complaint(&output)
            )));
        }
        let system = text::one_line(String::from_utf8_lossy(&output.stdout).trim());
        Ok(format!("{}; {system}", describe::summary(&self.0.config)))
    }

    /// Opens a fresh working directory. The agent's computer is started when it is first needed.
    pub(crate) async fn work_dir(&self, agent: &str) -> Result<WorkDir, Broken> {
        self.0.swept.call_once(|| {
            folders::sweep(self.0.host.root.clone(), self.0.tidying.subscribe());
        });
        WorkDir::open(self.clone(), agent).await
    }

    /// Starts or stops the agent's container, and returns how soon to call this again. A container
    /// stops by itself when idle, and never while a working directory uses it. No other kind of
    /// computer runs between tasks.
    pub(crate) async fn switch(&self, agent: &str, is_on: bool) -> Result<Duration, Broken> {
        let Kind::Podman(settings) = &self.0.config.kind else {
            return Ok(Duration::MAX);
        };
        let root = &self.0.host.root;
        let place = folders::Place::make(root, agent).map_err(|error| {
            Broken(format!(
                "can't make a home under {}: {error}",
                root.display()
            ))
        })?;
        let container = container::Container::new(self.podman(settings), agent, place);
        if is_on {
            return container.launch().await.map(|_| settings.idle / 2);
        }
        Ok(if container.remove().await? {
            Duration::MAX
        } else {
            Duration::ZERO
        })
    }

    /// Waits for cleanup and removes unused containers, as the worker exits.
    pub(crate) async fn shut_down(&self) {
        let _ = tokio::time::timeout(TIDYING, self.0.tidying.closed()).await;
        if let (Kind::Podman(settings), Some(())) =
            (&self.0.config.kind, self.0.has_containers.get())
            && let Ok(Err(broken)) =
                tokio::time::timeout(TIDYING, self.podman(settings).shut_down()).await
        {
            tracing::warn!("containers are left to stop when they are idle: {broken}");
        }
    }

    fn podman(&self, settings: &PodmanConfig) -> Podman {
        Podman {
            computers: self.clone(),
            settings: settings.clone(),
        }
    }
}

/// One line on why a program that gitcrew ran failed: its stderr, or else how it ended.
fn complaint(output: &Output) -> String {
    let said = text::one_line(output.stderr.trim());
    match output.end {
        _ if !said.is_empty() => text::abridge(&said, 600),
        End::Exited(code) => format!("it exited with {code}"),
        End::Signalled(signal) => format!("it got signal {signal}"),
        End::TimedOut => "it didn't answer in time".to_owned(),
        End::Cancelled => "it was stopped".to_owned(),
        End::Overflowed => "it wrote too much".to_owned(),
    }
}

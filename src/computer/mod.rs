//! Each agent's computer: a sandbox with a home that lasts, in which a model's commands run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;

use crate::config::computer::ComputerConfig;
use crate::process::Output;

/// Why a computer can't be used, and what to do about it. Never the task's fault.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Broken(pub(crate) String);

/// The computers of one queue's agents on this machine. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Computers {}

/// A fresh folder for one attempt, on its agent's computer. Dropping it removes the folder.
pub(crate) struct Desk {
    folder: PathBuf,
}

/// A program to run at a desk, in the desk's folder.
#[derive(Default)]
pub(crate) struct Run {
    /// The program and its arguments. No shell reads them.
    pub(crate) argv: Vec<String>,
    pub(crate) stdin: Option<Vec<u8>>,
    /// Set on top of a minimal environment. The values never appear on a command line.
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) deadline: Duration,
    pub(crate) max_stdout_bytes: usize,
    /// Gives it the network even where the computer has none, as a coding agent needs.
    pub(crate) network: bool,
    /// Files and folders of this machine that it also sees, at the same paths.
    pub(crate) mounts: Vec<Mount>,
    /// Gets each line of stdout as it comes. The lines are in the output too.
    pub(crate) lines: Option<mpsc::UnboundedSender<String>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Mount {
    pub(crate) path: PathBuf,
    pub(crate) writable: bool,
}

/// A program that goes on running at a desk until this is dropped.
pub(crate) struct Piped {
    pub(crate) stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub(crate) stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub(crate) guard: Guard,
}

/// Ends its program when dropped.
pub(crate) struct Guard {}

impl Guard {
    /// The end of what the program has written to stderr.
    pub(crate) fn stderr(&self) -> String {
        String::new()
    }
}

impl Computers {
    /// Touches nothing until a desk is opened. `folder` is this queue's own in the state folder, and
    /// `env` is the worker's environment, for finding programs.
    pub(crate) fn new(
        _config: &ComputerConfig,
        _folder: &Path,
        _env: &BTreeMap<String, String>,
    ) -> Self {
        Self {}
    }

    /// Starts the agent's computer if need be.
    pub(crate) async fn desk(&self, _agent: &str) -> Result<Desk, Broken> {
        Err(Broken("no computer is set up".to_owned()))
    }

    /// Stops what is still running, as the worker leaves.
    pub(crate) async fn shut_down(&self) {}
}

impl Desk {
    /// The folder on this machine. Whatever is in it may have been put there by a model, links
    /// included, so go through [`Self::files`] unless the code that reads it follows no link.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folder on this machine, from which no path or link leads out.
    pub(crate) fn files(&self) -> std::io::Result<cap_std::fs::Dir> {
        cap_std::fs::Dir::open_ambient_dir(&self.folder, cap_std::ambient_authority())
    }

    /// The folder's path as programs at the desk see it.
    pub(crate) fn path(&self) -> &str {
        ""
    }

    /// The agent's home as programs at the desk see it.
    pub(crate) fn home(&self) -> &str {
        ""
    }

    /// Makes the computer's copy of the folder the same as this machine's. Only a remote computer has a copy.
    pub(crate) async fn upload(&self) -> Result<(), Broken> {
        Ok(())
    }

    /// Makes this machine's folder the same as the computer's copy.
    pub(crate) async fn download(&self) -> Result<(), Broken> {
        Ok(())
    }

    /// Runs a program to its end, or until `cancel` resolves. Nothing that it started outlives the desk.
    pub(crate) async fn run(
        &self,
        _run: Run,
        _cancel: impl Future<Output = ()> + Send,
    ) -> Result<Output, Broken> {
        Err(Broken("no computer is set up".to_owned()))
    }

    /// Starts a program to talk to. Its `stdin`, `lines` and `max_stdout_bytes` are not used.
    pub(crate) async fn spawn(&self, _run: Run) -> Result<Piped, Broken> {
        Err(Broken("no computer is set up".to_owned()))
    }

    /// For a model to read: the kind of computer, its folders, network and limits.
    pub(crate) async fn status(&self) -> Result<String, Broken> {
        Ok(String::new())
    }

    /// Ends every program that this desk left running, and restarts the computer if no other desk is
    /// using it. The home and the desk's folder stay.
    pub(crate) async fn reboot(&self) -> Result<String, Broken> {
        Ok(String::new())
    }

    /// For a model to read: the other agents' computers, with an address for each that it can reach.
    pub(crate) async fn neighbours(&self) -> Result<String, Broken> {
        Ok(String::new())
    }
}

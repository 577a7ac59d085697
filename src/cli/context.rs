//! The options that every command takes, and what they lead to: the queue and the state folder.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context as _, Result, anyhow, bail};

use super::engine::targets;
use super::logging;
use crate::format::limits;
use crate::git::remote::Remote;
use crate::notifier::Notifier;
use crate::queue::{Error, ErrorKind, Location, Queue, open};
use crate::store::git::OnRewind;

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub(super) struct Context {
    /// The queue's repository [default: the current checkout's remote]
    #[arg(
        long,
        global = true,
        env = "GITCREW_REPO",
        hide_env_values = true,
        value_name = "URL|PATH"
    )]
    repo: Option<String>,
    /// The queue's branch [default: gitcrew if there is one, else the remote's default]
    #[arg(long, global = true, env = "GITCREW_BRANCH", hide_env_values = true)]
    branch: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub(super) json: bool,
    /// Print an error as a line of JSON on stderr, with its `kind`
    #[arg(long, global = true)]
    pub(super) json_errors: bool,
    #[arg(skip)]
    opened: OnceLock<Queue>,
    #[arg(skip)]
    notifier: OnceLock<Notifier>,
}

impl Context {
    pub(super) fn repo(&self) -> Option<&str> {
        self.repo
            .as_deref()
            .map(str::trim)
            .filter(|repo| !repo.is_empty())
    }

    pub(super) fn branch(&self) -> Option<&str> {
        self.branch
            .as_deref()
            .map(str::trim)
            .filter(|branch| !branch.is_empty())
    }

    /// Opens the queue for a command that starts no work.
    pub(super) async fn open(&self) -> Result<Queue> {
        self.open_at(self.location().await?).await
    }

    /// [`Self::open`], for a command that can do without a queue.
    pub(super) async fn open_if_any(&self) -> Result<Option<Queue>> {
        match open::find_remote(self.repo(), Path::new(".")).await? {
            Some(remote) => Ok(Some(self.open_at(self.locate(remote)?).await?)),
            None => Ok(None),
        }
    }

    pub(super) async fn open_at(&self, location: Location) -> Result<Queue> {
        let queue = Queue::open(location).await?;
        let _ = self.opened.set(queue.clone());
        self.notifier.get_or_init(usual_notifier).follow(&queue);
        Ok(queue)
    }

    /// The process's only notifier, on which a worker sets its own targets.
    pub(super) fn notifier(&self) -> &Notifier {
        self.notifier.get_or_init(Notifier::default)
    }

    /// Waits a bounded time for the notifications that are yet to be sent.
    pub(super) async fn flush(&self) {
        if let Some(notifier) = self.notifier.get() {
            notifier.flush().await;
        }
    }

    /// Fails if the archive couldn't be read, so that the command's output may have been incomplete.
    pub(super) fn check_answer(&self) -> Result<()> {
        let checked = self.opened.get().map_or(Ok(()), Queue::check_archive);
        checked.context(
            "archived tasks were left out; run the command again, which rebuilds the private clone",
        )
    }

    pub(super) async fn location(&self) -> Result<Location> {
        let remote = open::find_remote(self.repo(), Path::new(".")).await?;
        self.locate(remote.ok_or_else(|| Error::new(ErrorKind::NoQueue, "no queue is named, and this folder isn't a checkout with a remote; give --repo URL, or start one with `gitcrew init`"))?)
    }

    pub(super) fn locate(&self, remote: Remote) -> Result<Location> {
        logging::hide(&remote.secrets());
        Ok(Location {
            branch: self.branch().map(str::to_owned),
            on_rewind: OnRewind::Follow,
            ..Location::of(remote, state_dir()?)
        })
    }
}

/// A notifier with the targets from the environment. A mistake in the targets is only a warning, so
/// that the command still runs.
fn usual_notifier() -> Notifier {
    let notifier = Notifier::default();
    match targets::of_command(&Default::default()) {
        Ok(targets) => notifier.set_targets(targets),
        Err(error) => tracing::warn!("nobody is notified: {error:#}"),
    }
    notifier
}

pub(super) fn state_dir() -> Result<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let usual = || {
        variable("XDG_STATE_HOME")
            .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
            .map(|dir| dir.join("gitcrew"))
    };
    variable("GITCREW_HOME")
        .or_else(usual)
        .ok_or_else(|| anyhow!("there is no home folder to keep state in; set GITCREW_HOME"))
}

/// Reads a file, or stdin for `-`. Input over `max_bytes` is refused without being read to its end.
pub(super) fn read(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    let name = || {
        if path == "-" {
            "stdin".to_owned()
        } else {
            path.display().to_string()
        }
    };
    let mut bytes = Vec::new();
    let mut size = 0;
    let source: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        let file = std::fs::File::open(path).with_context(name)?;
        size = file.metadata().map_or(0, |metadata| metadata.len());
        Box::new(file)
    };
    if size > max_bytes
        || source
            .take(max_bytes + 1)
            .read_to_end(&mut bytes)
            .with_context(name)? as u64
            > max_bytes
    {
        bail!(limits::too_large(&name(), max_bytes));
    }
    Ok(bytes)
}

/// Returns `text`, or for `-` reads stdin and drops its final newline.
pub(super) fn text_or_stdin(text: &str, max_bytes: u64) -> Result<String> {
    if text != "-" {
        return Ok(text.to_owned());
    }
    let bytes = read(Path::new("-"), max_bytes)?;
    let text = crate::format::document::decode(&bytes).map_err(|flaw| anyhow!("stdin, {flaw}"))?;
    Ok(crate::format::text::without_final_newline(&text).to_owned())
}

//! The shell (`supervisor.sh`) that looks after one working directory in a container or on an ssh host.
//!
//! Killing the `podman` or `ssh` that started a program doesn't kill the program, so the supervisor does.

use std::fs::File;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::folders::Slot;
use super::remote_kind::RemoteKind;
use super::{Broken, PATIENCE, complaint, shell};
use crate::process::{self, End, Observers, Output, Tail};

/// How long a supervisor has to clean up once its stdin is closed.
const PARTING: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(super) struct RemoteSupervisor(Arc<Kept>);

struct Kept {
    site: RemoteKind,
    slot: Arc<Slot>,
    /// The working directory's random id, which prefixes the mark of each of its programs.
    work_dir: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    link: Option<Link>,
    /// What the first supervisor printed about its host.
    greeting: Option<String>,
    /// While this is set, only [`RemoteSupervisor::wake`] starts another supervisor.
    is_dismissed: bool,
}

/// How to start a supervisor.
pub(super) struct Launch {
    pub(super) command: Command,
    /// The script's arguments after the working directory's id.
    pub(super) args: Vec<String>,
    /// A lock to hold for as long as the supervisor runs.
    pub(super) hold: Option<File>,
}

struct Link {
    token: String,
    stdin: ChildStdin,
    stdout: ChildStdout,
    unread: Vec<u8>,
    stderr: Tail,
    life: JoinHandle<End>,
    closed: DropGuard,
}

impl RemoteSupervisor {
    pub(super) fn new(site: RemoteKind, slot: Arc<Slot>) -> Self {
        Self(Arc::new(Kept {
            site,
            slot,
            work_dir: uuid::Uuid::new_v4().simple().to_string(),
            state: Mutex::default(),
        }))
    }

    pub(super) fn site(&self) -> &RemoteKind {
        &self.0.site
    }

    pub(super) fn work_dir(&self) -> &str {
        &self.0.work_dir
    }

    /// The environment variable by which [`Self::end`] recognises a program and its descendants.
    pub(super) fn mark(&self, program: &str) -> String {
        format!("GITCREW_RUN={}.{program}", self.0.work_dir)
    }

    /// Starts the computer and the supervisor if needed, and returns what the supervisor printed
    /// about its host.
    pub(super) async fn wake(&self) -> Result<String, Broken> {
        let kept = self.0.clone();
        self.whole(async move {
            let mut state = kept.state.lock().await;
            state.is_dismissed = false;
            kept.link(&mut state).await?;
            Ok(state.greeting.clone().unwrap_or_default())
        })
        .await
    }

    /// Kills one program and its descendants. `""` means every program of the working directory.
    pub(super) async fn end(&self, program: &str) -> Result<(), Broken> {
        let request = format!("end {}.{program}\n", self.0.work_dir);
        self.ask(request, true).await.map(drop)
    }

    /// Lists the remote copy of the working directory, as `supervisor.sh` prints it.
    pub(super) async fn list(&self) -> Result<Vec<u8>, Broken> {
        self.ask("list\n".to_owned(), true).await
    }

    /// Whether the supervisor that was last started still answers.
    pub(super) async fn answers(&self) -> bool {
        self.ask("\n".to_owned(), false).await.is_ok()
    }

    /// Closes the supervisor's stdin, which makes it kill the working directory's programs, and waits for it.
    pub(super) async fn dismiss(&self) {
        let mut state = self.0.state.lock().await;
        state.is_dismissed = true;
        if let Some(link) = state.link.take() {
            link.close().await;
        }
    }

    async fn ask(&self, request: String, may_start: bool) -> Result<Vec<u8>, Broken> {
        let kept = self.0.clone();
        self.whole(async move {
            let mut state = kept.state.lock().await;
            if may_start && !state.is_dismissed {
                kept.link(&mut state).await?;
            }
            let mut link = state
                .link
                .take()
                .ok_or_else(|| kept.site.broken("it hung up"))?;
            match link.ask(request.as_bytes()).await {
                Ok(answer) => {
                    state.link = Some(link);
                    Ok(answer)
                }
                Err(why) => Err(kept.site.broken(&link.failure(why).await)),
            }
        })
        .await
    }

    /// Runs `exchange` in its own tokio task, since cancelling it halfway would lose the supervisor.
    async fn whole<T: Send + 'static>(
        &self,
        exchange: impl Future<Output = Result<T, Broken>> + Send + 'static,
    ) -> Result<T, Broken> {
        let done = tokio::spawn(exchange).await;
        done.unwrap_or_else(|error| Err(self.0.site.broken(&error.to_string())))
    }
}

impl Kept {
    async fn link(&self, state: &mut State) -> Result<(), Broken> {
        if state
            .link
            .as_ref()
            .is_none_or(|link| link.life.is_finished())
        {
            let (link, greeting) = self.start(state.greeting.is_none()).await?;
            state.greeting.get_or_insert(greeting);
            state.link = Some(link);
        }
        Ok(())
    }

    async fn start(&self, is_first: bool) -> Result<(Link, String), Broken> {
        let Launch {
            command,
            args,
            hold,
        } = self.site.launch(is_first).await?;
        let (closed, observers) = (CancellationToken::new(), Observers::default());
        let (stderr, closing) = (observers.stderr.clone(), closed.clone());
        let stop = async move {
            closing.cancelled().await;
            tokio::time::sleep(PARTING).await;
        };
        let (stdin, stdout, life) = process::piped(command, false, observers, stop)
            .map_err(|error| self.site.broken(&error.to_string()))?;
        let held = (hold, self.slot.clone());
        let mut link = Link {
            token: uuid::Uuid::new_v4().simple().to_string(),
            stdin,
            stdout,
            unread: Vec::new(),
            stderr,
            life: tokio::spawn(async move {
                let end = life.await;
                drop(held);
                end
            }),
            closed: closed.drop_guard(),
        };
        let args = [vec![link.token.clone(), self.work_dir.clone()], args].concat();
        let greeting = match link
            .ask(&shell::line(include_str!("supervisor.sh"), &args))
            .await
        {
            Ok(noise) if noise.is_empty() => link.ask(b"").await,
            Ok(_) => Err("its shell prints something as it starts, which would spoil every output"),
            Err(why) => Err(why),
        };
        match greeting {
            Ok(greeting) => Ok((link, String::from_utf8_lossy(&greeting).into_owned())),
            Err(why) => Err(self.site.broken(&link.failure(why).await)),
        }
    }
}

impl Link {
    async fn ask(&mut self, request: &[u8]) -> Result<Vec<u8>, &'static str> {
        let exchange = async {
            // If the write fails, the read fails too.
            let _ = self.stdin.write_all(request).await;
            self.answer().await
        };
        let answer = tokio::time::timeout(PATIENCE, exchange).await;
        answer.unwrap_or(Err("it didn't answer in time"))
    }

    async fn answer(&mut self) -> Result<Vec<u8>, &'static str> {
        let sign = format!("\0{} ", self.token);
        // The delimiter is followed by a status digit and a newline.
        let (length, mut from) = (sign.len() + 2, 0);
        loop {
            let found = memchr::memmem::find(&self.unread[from..], sign.as_bytes());
            if let Some(at) = found.map(|at| from + at)
                && let Some(ending) = self.unread.get(at..at + length)
            {
                let succeeded = ending.ends_with(b"0\n");
                let rest = self.unread.split_off(at + length);
                let mut answer = std::mem::replace(&mut self.unread, rest);
                answer.truncate(at);
                return succeeded.then_some(answer).ok_or("it can't list the desk");
            }
            from = self.unread.len().saturating_sub(length);
            if from > MAX_ANSWER_BYTES {
                return Err("the list of the desk's files is over 64 MiB");
            } else if !self
                .stdout
                .read_buf(&mut self.unread)
                .await
                .is_ok_and(|read| read > 0)
            {
                return Err("it hung up");
            }
        }
    }

    async fn close(self) -> End {
        drop((self.stdin, self.stdout, self.closed));
        self.life.await.unwrap_or(End::Cancelled)
    }

    async fn failure(self, why: &str) -> String {
        let stderr = self.stderr.clone();
        let output = Output {
            end: self.close().await,
            stdout: Vec::new(),
            stderr: stderr.text(),
        };
        if output.stderr.trim().is_empty() {
            why.to_owned()
        } else {
            format!("{why}: {}", complaint(&output))
        }
    }
}

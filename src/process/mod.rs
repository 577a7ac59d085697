//! The only code that spawns processes. Every child has a timeout and an output limit, and dies with gitcrew.

mod git_variables;
mod observers;
mod piped;
mod tree;

#[cfg(test)]
mod tests;

pub(crate) use git_variables::confine_git;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use observers::Lines;
pub(crate) use observers::{Observers, Tail};
pub(crate) use piped::piped;
use tree::ProcessTree;

/// How much of the end of stderr is kept.
pub(crate) const STDERR_BYTES: usize = 64 * 1024;
/// How long a child has to clean up after SIGTERM. Git removes its lock files in that time.
const TERM_GRACE: Duration = Duration::from_secs(1);
/// How long to wait for a pipe to close after the child exits. A process that it started may hold it open.
const PIPE_GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Job {
    pub(crate) command: Command,
    pub(crate) stdin: Option<Vec<u8>>,
    pub(crate) deadline: Duration,
    pub(crate) max_stdout_bytes: usize,
    /// Whether to kill the processes that the child leaves running. False for git, whose helpers,
    /// such as a shared ssh connection or the remote's garbage collection, are meant to stay.
    pub(crate) leave_nothing: bool,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) end: End,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Cancelled,
    /// The child wrote more than `max_stdout_bytes` to stdout.
    Overflowed,
}

impl End {
    fn of(status: ExitStatus) -> Self {
        let signalled = || Self::Signalled(status.signal().unwrap_or(0));
        status.code().map_or_else(signalled, Self::Exited)
    }
}

/// Runs `job` to its end, or until `cancel` resolves. Dropping the future ends the child too.
pub(crate) async fn run(job: Job, cancel: impl Future<Output = ()>) -> io::Result<Output> {
    run_observed(job, Observers::default(), cancel).await
}

/// Like [`run`], but reports the child's pid and output to `observers` while it runs.
pub(crate) async fn run_observed(
    mut job: Job,
    mut observers: Observers,
    cancel: impl Future<Output = ()>,
) -> io::Result<Output> {
    let stdin = if job.stdin.is_some() {
        Stdio::piped()
    } else {
        Stdio::null()
    };
    job.command
        .stdin(stdin)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let (mut child, mut tree) = ProcessTree::spawn(job.command, job.leave_nothing)?;
    let (input, out_pipe, err_pipe) = (
        child.stdin.take().zip(job.stdin),
        child.stdout.take(),
        child.stderr.take(),
    );
    observers.started(&child);
    let mut more = observers.input.take();
    let (mut stdout, mut lines) = (Vec::new(), Lines::new(observers.lines));

    let end = {
        let feed = async {
            if let Some((mut pipe, bytes)) = input {
                // A command needn't read its input.
                let _ = pipe.write_all(&bytes).await;
                while let Some(more) = &mut more
                    && let Some(bytes) = more.recv().await
                {
                    let _ = pipe.write_all(&bytes).await;
                }
            }
            std::future::pending::<()>().await;
        };
        let drain = async {
            tokio::try_join!(
                read_all(out_pipe, &mut stdout, job.max_stdout_bytes, &mut lines),
                async {
                    observers.stderr.fill(err_pipe).await;
                    Ok(())
                }
            )
            .is_ok()
        };
        tokio::pin!(feed, drain, cancel);
        let deadline = tokio::time::sleep(job.deadline);
        tokio::pin!(deadline);
        let mut drained = None;
        let end = loop {
            tokio::select! {
                biased;
                fits = &mut drain, if drained.is_none() => {
                    drained = Some(fits);
                    if !fits {
                        break End::Overflowed;
                    }
                }
                status = child.wait() => {
                    break End::of(status?);
                }
                () = &mut feed => {}
                () = &mut cancel => break End::Cancelled,
                () = &mut deadline => break End::TimedOut,
            }
        };
        if matches!(end, End::Exited(_) | End::Signalled(_)) {
            if drained.is_none() {
                drained = tokio::time::timeout(PIPE_GRACE, &mut drain).await.ok();
            }
            tree.ended(drained.is_none());
        } else {
            tree.terminate();
            let _ = tokio::time::timeout(TERM_GRACE, child.wait()).await;
            tree.kill();
            child.wait().await?;
        }
        if drained.is_none() {
            drained = tokio::time::timeout(PIPE_GRACE, &mut drain).await.ok();
        }
        if drained == Some(false) {
            End::Overflowed
        } else {
            end
        }
    };
    if end != End::Overflowed {
        lines.finish(&stdout);
    }
    Ok(Output {
        end,
        stdout,
        stderr: observers.stderr.text(),
    })
}

/// Starts `command` in a session of its own. With no terminal, the child can't prompt, and Ctrl-C
/// reaches only gitcrew, which decides what to stop.
fn detach(command: &mut Command) {
    // If gitcrew has no terminal, a process group is enough. That avoids `fork`, which gets slower
    // as this process uses more memory.
    static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::fs::File::open("/dev/tty").is_ok());
    if !*HAS_TERMINAL {
        command.process_group(0);
        return;
    }
    // SAFETY: `setsid` is async-signal-safe and touches no memory.
    unsafe {
        command.pre_exec(|| {
            if libc::setsid() == -1 {
                Err(io::Error::last_os_error())
            } else {
                Ok(())
            }
        });
    }
}

async fn read_all(
    pipe: Option<impl AsyncRead + Unpin>,
    into: &mut Vec<u8>,
    max_bytes: usize,
    lines: &mut Lines,
) -> Result<(), ()> {
    let Some(mut pipe) = pipe else { return Ok(()) };
    while pipe.read_buf(into).await.is_ok_and(|read| read > 0) {
        if into.len() > max_bytes {
            return Err(());
        }
        lines.advance(into);
    }
    Ok(())
}

//! A child to talk to through its stdin and stdout.

use std::io;
use std::process::{Command, Stdio};

use tokio::process::{ChildStdin, ChildStdout};

use super::tree::ProcessTree;
use super::{End, Observers, PIPE_GRACE, TERM_GRACE};

/// Starts `command`, and returns its pipes and a future that must be polled. The future resolves when the
/// child has ended, by itself or because `stop` resolved. Dropping the future ends the child too.
///
/// `leave_nothing` is as in a [`super::Job`].
pub(crate) fn piped<Stop: Future<Output = ()>>(
    mut command: Command,
    leave_nothing: bool,
    observers: Observers,
    stop: Stop,
) -> io::Result<(
    ChildStdin,
    ChildStdout,
    impl Future<Output = End> + use<Stop>,
)> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let (mut child, mut tree) = ProcessTree::spawn(command, leave_nothing)?;
    observers.started(&child);
    let pipes = child.stdin.take().zip(child.stdout.take());
    let (stdin, stdout) = pipes.ok_or_else(|| io::Error::other("the child has no pipes"))?;
    let life = async move {
        let drain = observers.stderr.fill(child.stderr.take());
        tokio::pin!(drain, stop);
        let mut drained = false;
        let end = loop {
            tokio::select! {
                () = &mut drain, if !drained => drained = true,
                status = child.wait() => break status.map_or(End::Cancelled, End::of),
                () = &mut stop => break End::Cancelled,
            }
        };
        if end == End::Cancelled {
            tree.terminate();
            let _ = tokio::time::timeout(TERM_GRACE, child.wait()).await;
            tree.kill();
            let _ = child.wait().await;
        } else {
            tree.ended(true);
        }
        if !drained {
            let _ = tokio::time::timeout(PIPE_GRACE, drain).await;
        }
        end
    };
    Ok((stdin, stdout, life))
}

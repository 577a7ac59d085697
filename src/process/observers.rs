//! Ways to follow a child while it runs.

use std::sync::{Arc, OnceLock};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{mpsc, watch};

use super::STDERR_BYTES;

#[derive(Default)]
pub(crate) struct Observers {
    /// Set once the child has started.
    pub(crate) pid: Arc<OnceLock<u32>>,
    /// Receives each line of stdout, without its line ending. The limit on stdout bounds this channel.
    pub(crate) lines: Option<mpsc::UnboundedSender<String>>,
    pub(crate) stderr: Tail,
    /// More for stdin, after the job's own. Stdin is closed once every sender is dropped.
    pub(crate) input: Option<mpsc::UnboundedReceiver<Vec<u8>>>,
}

/// The end of what a child has written to stderr so far.
#[derive(Clone, Default)]
pub(crate) struct Tail(watch::Sender<Vec<u8>>);

/// Cuts a growing buffer into lines.
pub(super) struct Lines {
    to: Option<mpsc::UnboundedSender<String>>,
    sent: usize,
    searched: usize,
}

impl Observers {
    pub(super) fn started(&self, child: &tokio::process::Child) {
        if let Some(pid) = child.id() {
            let _ = self.pid.set(pid);
        }
    }
}

impl Tail {
    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.borrow()).into_owned()
    }

    /// Resolves once the tail contains `text`. It may never resolve.
    pub(crate) async fn shows(&self, text: &str) {
        let holds = |tail: &Vec<u8>| memchr::memmem::find(tail, text.as_bytes()).is_some();
        let _ = self.0.subscribe().wait_for(holds).await;
    }

    pub(super) async fn fill(&self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut chunk = Vec::with_capacity(8192);
        while pipe.read_buf(&mut chunk).await.is_ok_and(|read| read > 0) {
            self.0.send_modify(|tail| {
                tail.append(&mut chunk);
                if tail.len() > 2 * STDERR_BYTES {
                    tail.drain(..tail.len() - STDERR_BYTES);
                }
            });
        }
    }
}

impl Lines {
    pub(super) fn new(to: Option<mpsc::UnboundedSender<String>>) -> Self {
        Self {
            to,
            sent: 0,
            searched: 0,
        }
    }

    pub(super) fn advance(&mut self, all: &[u8]) {
        if self.to.is_none() {
            return;
        }
        let from = std::mem::replace(&mut self.searched, all.len());
        for at in memchr::memchr_iter(b'\n', &all[from..]) {
            self.send(&all[self.sent..from + at]);
            self.sent = from + at + 1;
        }
    }

    /// Sends a last line that has no ending.
    pub(super) fn finish(self, all: &[u8]) {
        if self.sent < all.len() {
            self.send(&all[self.sent..]);
        }
    }

    fn send(&self, line: &[u8]) {
        if let Some(to) = &self.to {
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            let _ = to.send(String::from_utf8_lossy(line).into_owned());
        }
    }
}

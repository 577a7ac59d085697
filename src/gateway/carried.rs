//! Serves connections that a program carries as messages on its stdout and stdin. That works on any kind of
//! computer, however far away.

use std::collections::BTreeMap;

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, WriteHalf};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Gateway;

/// How many connections one program may open in all.
const MOST_CONNECTIONS: usize = 256;
/// A request waits here while an earlier one is answered, so that it doesn't hold up the other connections.
const WAITING_BYTES: usize = 256 * 1024;
const CHUNK_BYTES: usize = 16 * 1024;

/// A connection's number, and its next bytes. No bytes mean that it has ended.
pub(crate) type Chunk = (u32, Vec<u8>);

/// Dropping it closes every connection.
pub(crate) struct Carried {
    gateway: Gateway,
    connections: BTreeMap<u32, WriteHalf<DuplexStream>>,
    replies: mpsc::Sender<Chunk>,
    tasks: JoinSet<()>,
}

impl Carried {
    /// Also returns what is to be carried back to the program.
    pub(crate) fn new(gateway: Gateway) -> (Self, mpsc::Receiver<Chunk>) {
        let (replies, received) = mpsc::channel(1);
        let carried = Self {
            gateway,
            connections: BTreeMap::new(),
            replies,
            tasks: JoinSet::new(),
        };
        (carried, received)
    }

    pub(crate) async fn take(&mut self, number: u32, bytes: &[u8]) {
        if !self.connections.contains_key(&number) && self.connections.len() < MOST_CONNECTIONS {
            let (ours, theirs) = tokio::io::duplex(WAITING_BYTES);
            let (mut from, to) = tokio::io::split(ours);
            self.connections.insert(number, to);
            self.tasks.spawn(self.gateway.clone().serve(theirs));
            let replies = self.replies.clone();
            self.tasks.spawn(async move {
                loop {
                    let mut bytes = Vec::with_capacity(CHUNK_BYTES);
                    let read = from.read_buf(&mut bytes).await.unwrap_or(0);
                    if replies.send((number, bytes)).await.is_err() || read == 0 {
                        return;
                    }
                }
            });
        }
        // A failure means that the gateway has closed the connection, which the program is told.
        let _ = match self.connections.get_mut(&number) {
            Some(connection) if bytes.is_empty() => connection.shutdown().await,
            Some(connection) => connection.write_all(bytes).await,
            None => Ok(()),
        };
    }
}

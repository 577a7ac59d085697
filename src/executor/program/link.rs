//! The pair of pipes to the program: carries each line to its attempt, and notices when the program is gone.

use std::collections::HashMap;
use std::io::{BufRead, BufWriter, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};

use super::message::{self, Envelope, Outgoing};
use crate::format::sync::lock;
use crate::worker::StopHandle;

/// Once the program no longer reads, what it has already written gets this long to arrive.
const LAST_LINES: Duration = Duration::from_secs(1);
/// How long a worker that is about to exit waits for the program to take its last lines.
const FLUSH: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Link {
    outgoing: mpsc::UnboundedSender<Parcel>,
    shared: Arc<Shared>,
}

enum Parcel {
    Line(Vec<u8>),
    /// Answered once every earlier line is written.
    Flush(oneshot::Sender<()>),
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    stop: watch::Sender<Stop>,
}

#[derive(Default)]
struct State {
    attempts: HashMap<u64, mpsc::UnboundedSender<Vec<u8>>>,
    last_id: u64,
    is_closed: bool,
    /// Why the link closed, unless the program simply left with no task unanswered.
    fault: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stop {
    #[default]
    No,
    Finish,
    Release,
}

/// One attempt's share of the link.
pub(super) struct Channel<'a> {
    link: &'a Link,
    pub(super) id: u64,
    /// Ends, after the lines that had arrived, once the program is gone.
    pub(super) lines: mpsc::UnboundedReceiver<Vec<u8>>,
}

impl Link {
    /// Each direction has a thread, so that a program that is slow to read never delays a lease.
    pub(crate) fn new(
        from: impl BufRead + Send + 'static,
        to: impl Write + Send + 'static,
    ) -> Self {
        let (outgoing, parcels) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared::default());
        let (reading, writing) = (shared.clone(), shared.clone());
        std::thread::spawn(move || reading.close(reading.read_all(from).err()));
        std::thread::spawn(move || {
            if write_all(parcels, to).is_err() {
                std::thread::sleep(LAST_LINES);
                writing.close(None);
            }
        });
        Self { outgoing, shared }
    }

    /// Tells the program that the queue is open.
    pub(crate) fn greet(&self, kept: &Path) {
        self.send(&Outgoing::Ready {
            version: message::VERSION,
            kept: &kept.to_string_lossy(),
        });
    }

    /// Resolves once the program has asked the worker to stop, or is gone.
    pub(crate) async fn stopped(&self) {
        self.reached(Stop::Finish).await;
    }

    /// Stops `worker` when the program asks for that, or is gone. Never returns.
    pub(crate) async fn steer(&self, worker: StopHandle) {
        self.reached(Stop::Finish).await;
        worker.finish();
        self.reached(Stop::Release).await;
        worker.release();
        std::future::pending().await
    }

    /// Writes the last lines. The error says how the program broke off, if it did.
    pub(crate) async fn finish(&self) -> Result<(), String> {
        let (flushed, is_flushed) = oneshot::channel();
        let _ = self.outgoing.send(Parcel::Flush(flushed));
        let _ = tokio::time::timeout(FLUSH, is_flushed).await;
        self.fault().map_or(Ok(()), Err)
    }

    /// `None` if the program is gone.
    pub(super) fn channel(&self) -> Option<Channel<'_>> {
        let mut state = self.shared.state();
        if state.is_closed {
            return None;
        }
        state.last_id += 1;
        let id = state.last_id;
        let (sender, lines) = mpsc::unbounded_channel();
        state.attempts.insert(id, sender);
        Some(Channel {
            link: self,
            id,
            lines,
        })
    }

    pub(super) fn send(&self, message: &Outgoing<'_>) {
        let _ = self.outgoing.send(Parcel::Line(message.to_line()));
    }

    pub(super) fn fault(&self) -> Option<String> {
        self.shared.state().fault.clone()
    }

    /// Notes that the program left a task unanswered, and returns the reason for the task's record.
    pub(super) fn abandoned(&self) -> String {
        let usual = || "the program that ran the tasks ended in mid-task".to_owned();
        self.shared.state().fault.get_or_insert_with(usual).clone()
    }

    async fn reached(&self, stop: Stop) {
        let _ = self
            .shared
            .stop
            .subscribe()
            .wait_for(|it| *it >= stop)
            .await;
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Returns at the end of the input, or at a line that belongs to no attempt and makes no sense.
    fn read_all(&self, mut from: impl BufRead) -> Result<(), String> {
        for number in 1u64.. {
            let mut line = Vec::new();
            if from.read_until(b'\n', &mut line).unwrap_or(0) == 0 {
                break;
            } else if line.trim_ascii().is_empty() {
                continue;
            }
            let flaw = |why: &str| {
                format!("line {number} from the program isn't of the executor protocol: {why}")
            };
            match message::read::<Envelope>(&line) {
                Ok(Envelope { kind, now, .. }) if kind == "stop" => {
                    self.ask(if now { Stop::Release } else { Stop::Finish });
                }
                Ok(Envelope { id: Some(id), .. }) => {
                    let state = self.state();
                    match state.attempts.get(&id) {
                        Some(attempt) => drop(attempt.send(line)),
                        // The attempt has ended, as after a timeout.
                        None if (1..=state.last_id).contains(&id) => {}
                        None => return Err(flaw("no task was sent with that `id`")),
                    }
                }
                Ok(_) => return Err(flaw("it has no `id`")),
                // The program died while it wrote this.
                Err(_) if !line.ends_with(b"\n") => break,
                Err(why) => return Err(flaw(&why)),
            }
        }
        Ok(())
    }

    fn ask(&self, stop: Stop) {
        self.stop.send_modify(|it| *it = stop.max(*it));
    }

    fn close(&self, fault: Option<String>) {
        self.ask(Stop::Finish);
        let mut state = self.state();
        state.is_closed = true;
        state.fault = state.fault.take().or(fault);
        state.attempts.clear();
    }
}

impl Drop for Channel<'_> {
    fn drop(&mut self) {
        self.link.shared.state().attempts.remove(&self.id);
    }
}

fn write_all(mut parcels: mpsc::UnboundedReceiver<Parcel>, to: impl Write) -> std::io::Result<()> {
    let mut to = BufWriter::new(to);
    while let Some(parcel) = parcels.blocking_recv() {
        match parcel {
            Parcel::Line(line) => to.write_all(&line)?,
            Parcel::Flush(flushed) => {
                to.flush()?;
                let _ = flushed.send(());
            }
        }
        if parcels.is_empty() {
            to.flush()?;
        }
    }
    Ok(())
}

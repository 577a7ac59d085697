//! Reads the status lines that `run.sh` writes to stderr about one program, and adds why it was killed.

use std::sync::{Arc, OnceLock};

use crate::process::STDERR_BYTES;

#[derive(Clone)]
pub(super) struct RunStatus {
    pub(super) token: String,
    /// Why the program was killed, where we know.
    pub(super) killed: Arc<OnceLock<String>>,
}

impl RunStatus {
    pub(super) fn new() -> Self {
        Self {
            token: uuid::Uuid::new_v4().simple().to_string(),
            killed: Arc::default(),
        }
    }

    pub(super) fn start(&self) -> String {
        format!("{} started\n", self.token)
    }

    pub(super) fn ending(&self) -> String {
        format!("{} ended ", self.token)
    }

    /// Only the tail of stderr is kept. If that is full, the program started and pushed the
    /// `started` line out.
    pub(super) fn has_started(&self, stderr: &str) -> bool {
        stderr.len() >= STDERR_BYTES || stderr.contains(&self.start())
    }

    pub(super) fn exit_code(&self, stderr: &str) -> Option<i32> {
        stderr
            .rsplit_once(&self.ending())?
            .1
            .lines()
            .next()?
            .parse()
            .ok()
    }

    /// The program's own part of stderr, and why it was killed if it was.
    pub(super) fn tidy(&self, stderr: &str) -> String {
        let own = stderr
            .split_once(&self.start())
            .map_or(stderr, |(_, own)| own);
        let own = own.split_once(&self.ending()).map_or(own, |(own, _)| own);
        match self.killed.get() {
            Some(why) => format!("{own}\ngitcrew: the program was ended: {why}\n"),
            None => own.to_owned(),
        }
    }
}

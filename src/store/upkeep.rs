//! Keeps a repository small: packs loose objects and small packs, and drops commits that lost a push race.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::folder;
use crate::git::upkeep;

/// How long to wait before retrying after a failure, such as a full disk or a git older than 2.32.
const RETRY: Duration = Duration::from_secs(600);
/// A sweep reads the whole history, so it waits until the packs exceed twice their size after the
/// last sweep, plus this much.
const SWEEP_SLACK_BYTES: u64 = 32 << 20;
/// The file that records the size of the packs after the last sweep.
const SWEPT: &str = "gitcrew-swept-bytes";
const LOCK: &str = "gitcrew-upkeep";

pub(super) struct Upkeep {
    dir: PathBuf,
    /// The upkeep in progress, if any. The task returns whether it succeeded.
    running: JoinSet<bool>,
    failed: Option<Instant>,
}

impl Upkeep {
    pub(super) fn of(dir: PathBuf) -> Self {
        Self {
            dir,
            running: JoinSet::new(),
            failed: None,
        }
    }

    /// Starts upkeep if it is due and no other process is doing it, and calls `then` when it ends.
    /// It runs in the background, because the writer must keep renewing leases.
    pub(super) fn start(&mut self, then: impl FnOnce() + Send + 'static) {
        if self.is_running()
            || self.failed.is_some_and(|at| at.elapsed() < RETRY)
            || !is_cluttered(&self.dir)
        {
            return;
        }
        let Ok(Some(lock)) = folder::try_lock(&self.dir.join(LOCK), true) else {
            return;
        };
        let dir = self.dir.clone();
        self.running.spawn(async move {
            let helped = compact(&dir).await;
            then();
            drop(lock);
            helped
        });
    }

    pub(super) async fn finish(&mut self) {
        if let Some(Ok(false)) = self.running.join_next().await {
            self.failed = Some(Instant::now());
        }
    }

    pub(super) fn abandon(&mut self) {
        self.running = JoinSet::new();
    }

    pub(super) fn is_running(&mut self) -> bool {
        if let Some(Ok(false)) = self.running.try_join_next() {
            self.failed = Some(Instant::now());
        }
        !self.running.is_empty()
    }
}

async fn compact(dir: &Path) -> bool {
    let swept = fs::read_to_string(dir.join(SWEPT))
        .ok()
        .and_then(|bytes| bytes.parse::<u64>().ok());
    if packed_bytes(dir) <= swept.unwrap_or(0) * 2 + SWEEP_SLACK_BYTES {
        return upkeep::repack(dir).await.is_ok();
    }
    upkeep::sweep(dir).await.is_ok()
        && fs::write(dir.join(SWEPT), packed_bytes(dir).to_string()).is_ok()
}

/// Whether the repository has 50 packs or about 2,000 loose objects, estimated from one of their 256 folders.
fn is_cluttered(dir: &Path) -> bool {
    let entries = |folder| fs::read_dir(dir.join(folder)).map_or(0, Iterator::count);
    let packs = fs::read_dir(dir.join("objects/pack"))
        .into_iter()
        .flatten()
        .flatten();
    entries("objects/17") >= 8
        || packs
            .filter(|file| file.path().extension().is_some_and(|kind| kind == "idx"))
            .count()
            >= 50
}

/// The size of the packs, without the cruft pack, where git keeps garbage until it is old enough to drop.
fn packed_bytes(dir: &Path) -> u64 {
    let files = fs::read_dir(dir.join("objects/pack"))
        .into_iter()
        .flatten()
        .flatten();
    files
        .filter(|file| !file.path().with_extension("mtimes").exists())
        .filter_map(|file| Some(file.metadata().ok()?.len()))
        .sum()
}

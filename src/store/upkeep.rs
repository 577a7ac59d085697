//! Keeps a private clone small: it packs what has piled up, and drops the commits of lost races.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use crate::git::objects::Objects;
use crate::git::upkeep;

/// How long to leave it after a failure, as on a full disk or with a git older than 2.32.
const RETRY: Duration = Duration::from_secs(600);
/// A sweep reads the whole history, so it waits until the packs have doubled and grown by this.
const SWEEP_SLACK_BYTES: u64 = 32 << 20;
/// The size of the packs after the last sweep.
const SWEPT: &str = "swept-bytes";

#[derive(Default)]
pub(super) struct Upkeep {
    /// Says whether it helped.
    running: JoinSet<bool>,
    failed: Option<Instant>,
    has_looked: bool,
}

impl Upkeep {
    /// Starts upkeep if it is due. It runs beside the writer, whose leases can't wait. Only the
    /// first call waits for it, since a short command would else never see it end.
    pub(super) async fn tend(&mut self, clone: &Path, objects: &Objects) {
        let is_first = !std::mem::replace(&mut self.has_looked, true);
        if !self.is_running()
            && self.failed.is_none_or(|at| at.elapsed() > RETRY)
            && is_cluttered(clone)
        {
            let (clone, objects) = (clone.to_owned(), objects.clone());
            self.running.spawn(async move {
                let helped = compact(&clone).await && !is_cluttered(&clone);
                // libgit2 keeps deleted packs open, and so on disk.
                objects.reopen();
                helped
            });
        }
        if is_first && let Some(Ok(false)) = self.running.join_next().await {
            self.failed = Some(Instant::now());
        }
    }

    pub(super) fn is_running(&mut self) -> bool {
        if let Some(Ok(false)) = self.running.try_join_next() {
            self.failed = Some(Instant::now());
        }
        !self.running.is_empty()
    }
}

async fn compact(clone: &Path) -> bool {
    if upkeep::repack(clone).await.is_err() {
        return false;
    }
    let swept = fs::read_to_string(clone.join(SWEPT))
        .ok()
        .and_then(|bytes| bytes.parse::<u64>().ok());
    if packed_bytes(clone) <= swept.unwrap_or(0) * 2 + SWEEP_SLACK_BYTES {
        return true;
    }
    upkeep::sweep(clone).await.is_ok()
        && fs::write(clone.join(SWEPT), packed_bytes(clone).to_string()).is_ok()
}

/// Whether it has about 2,000 loose objects, judged by one of their 256 folders, or 50 packs or more.
fn is_cluttered(clone: &Path) -> bool {
    let entries = |folder| fs::read_dir(clone.join(folder)).map_or(0, Iterator::count);
    entries("objects/17") >= 8 || entries("objects/pack") >= 150
}

/// Leaves out the pack in which git keeps garbage until it is old enough to drop.
fn packed_bytes(clone: &Path) -> u64 {
    let files = fs::read_dir(clone.join("objects/pack"))
        .into_iter()
        .flatten()
        .flatten();
    files
        .filter(|file| !file.path().with_extension("mtimes").exists())
        .filter_map(|file| Some(file.metadata().ok()?.len()))
        .sum()
}

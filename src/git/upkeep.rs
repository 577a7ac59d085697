//! Packs a repository and drops its garbage, safely while other processes write to it.

use std::path::Path;

use super::GitError;
use super::command::Git;

/// For a repository that gets many small pushes, of which some lose a race and become garbage.
pub(super) const SETTINGS: [(&str, &str); 5] = [
    // A push takes minutes at most. Git's default of two weeks would keep every losing commit on disk.
    ("gc.pruneExpire", "1.hour.ago"),
    // Without this, garbage becomes so many loose files that git stops collecting for a day.
    ("gc.cruftPacks", "true"),
    // Only a ref that is a file of its own can be watched for changes.
    ("gc.packRefs", "false"),
    ("pack.windowMemory", "32m"),
    ("pack.threads", "1"),
];

/// For a remote that gitcrew created. Workers on the same machine pack it incrementally. Git's own
/// `gc`, which reads the whole history each time, runs only if there are no such workers.
pub(super) const REMOTE_SETTINGS: [(&str, &str); 3] = [
    (MARK, "true"),
    ("gc.autoPackLimit", "200"),
    // Keep larger pushes as packs: a pack takes one fsync, and loose objects take one each.
    ("receive.unpackLimit", "16"),
];
const MARK: &str = "gitcrew.upkeep";

/// Whether we made the bare repository at `dir`.
pub(crate) fn is_ours(dir: &Path) -> bool {
    git2::Config::open(&dir.join("config"))
        .and_then(|config| config.get_bool(MARK))
        .unwrap_or(false)
}

/// Rolls loose objects and small packs into larger packs. It drops no object.
pub(crate) async fn repack(dir: &Path) -> Result<(), GitError> {
    let args = [
        "repack",
        "-d",
        "-q",
        "-n",
        "--geometric=2",
        "--no-write-bitmap-index",
    ];
    git(dir).args(args).output().await.map(drop)
}

/// Repacks everything, and drops unreachable objects that are over an hour old.
pub(crate) async fn sweep(dir: &Path) -> Result<(), GitError> {
    let args = [
        "-c",
        "gc.writeCommitGraph=false",
        "-c",
        "repack.writeBitmaps=false",
        "gc",
        "--quiet",
    ];
    git(dir).args(args).output().await.map(drop)
}

/// Runs `git gc --auto` on a clone of a code repository. Garbage stays for two weeks, because no
/// ref points to the commits that running attempts started from.
pub(crate) async fn tidy(dir: &Path) -> Result<(), GitError> {
    let settings = [
        "gc.auto=6700",
        "gc.autoDetach=false",
        "gc.pruneExpire=2.weeks.ago",
    ];
    let git = Git::bare(dir).args(settings.into_iter().flat_map(|setting| ["-c", setting]));
    git.args(["gc", "--auto", "--quiet"])
        .output()
        .await
        .map(drop)
}

fn git(dir: &Path) -> Git {
    let settings = SETTINGS.into_iter().chain([
        ("core.bigFileThreshold", "4m"),
        // Task files are so alike that a longer search gains little, and long chains of deltas slow every read.
        ("pack.window", "4"),
        ("pack.depth", "16"),
    ]);
    Git::bare(dir)
        .args(settings.flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={value}")]))
}

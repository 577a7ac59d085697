//! Packing a repository and dropping its garbage, in ways that are safe beside its writers.

use std::path::Path;

use super::Fault;
use super::command::Git;

/// For a repository that gets many small pushes, of which some lose a race and become garbage.
pub(super) const SETTINGS: [(&str, &str); 5] = [
    // A push takes minutes at most. Git's two weeks would keep every lost race on disk.
    ("gc.pruneExpire", "1.hour.ago"),
    // Else the garbage becomes loose files, so many that git gives up collecting for a day.
    ("gc.cruftPacks", "true"),
    // A ref that stays a file can be watched.
    ("gc.packRefs", "false"),
    ("pack.windowMemory", "32m"),
    ("pack.threads", "1"),
];

/// Rolls loose objects and small packs into larger packs. It drops no object.
pub(crate) async fn repack(dir: &Path) -> Result<(), Fault> {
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

/// Packs everything anew, and drops what no ref has reached for an hour.
pub(crate) async fn sweep(dir: &Path) -> Result<(), Fault> {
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

fn git(dir: &Path) -> Git {
    let settings = SETTINGS
        .into_iter()
        .chain([("core.bigFileThreshold", "4m")]);
    Git::bare(dir)
        .args(settings.flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={value}")]))
}

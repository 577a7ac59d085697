//! Packing a repository and dropping its garbage, in ways that are safe beside its writers.

use std::path::Path;

use super::GitError;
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

/// For a remote that we made. Workers on its machine pack it bit by bit; git's own collection,
/// which reads the whole history each time, steps in only if there are none.
pub(super) const REMOTE_SETTINGS: [(&str, &str); 3] = [
    (MARK, "true"),
    ("gc.autoPackLimit", "200"),
    // A pack is synced to disk once, and loose objects one by one.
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

/// Packs everything anew, and drops what no ref has reached for an hour.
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

/// Lets git pack a mirror, if it finds that due. Garbage stays for two weeks: the commits that
/// running attempts started from have no ref.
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
    let settings = SETTINGS
        .into_iter()
        .chain([("core.bigFileThreshold", "4m")]);
    Git::bare(dir)
        .args(settings.flat_map(|(key, value)| ["-c".to_owned(), format!("{key}={value}")]))
}

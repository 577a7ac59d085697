//! Tests of the `Store` contract, run against both stores, and of upkeep.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tempfile::TempDir;

use super::folder::Folder;
use super::git::{GitStore, OnRewind};
use super::memory::Hub;
use super::{GitErrorKind, Push, Store};
use crate::format::ids::Revision;
use crate::format::tree::{BlobId, Entry, Writes};
use crate::git::remote::Remote;
use crate::git::user_repo;

async fn commit(
    store: &dyn Store,
    parent: Option<&Revision>,
    files: &[(&str, Option<&str>)],
) -> Revision {
    let writes: Writes = files
        .iter()
        .map(|(path, text)| ((*path).to_owned(), text.map(|text| text.as_bytes().into())))
        .collect();
    store
        .commit(
            parent,
            writes,
            format!("{files:?}\n"),
            Timestamp::UNIX_EPOCH,
        )
        .await
        .unwrap()
}

/// `rewind` moves the remote's branch without going through either store.
async fn contract(a: &dyn Store, b: &dyn Store, rewind: impl Fn(&Revision)) {
    assert_eq!(a.fetch(None).await.unwrap().tip, None);
    let first = commit(
        a,
        None,
        &[
            ("tasks/a.json", Some("1")),
            ("docs/deep/x.md", Some("prose")),
        ],
    )
    .await;
    assert_eq!(
        b.fetch(None).await.unwrap().tip,
        None,
        "a commit is private until it is pushed"
    );
    assert_eq!(a.push(None, &first).await, Push::Accepted);
    assert_eq!(
        a.push(None, &first).await,
        Push::Accepted,
        "pushing again does no harm"
    );

    let whole = b.fetch(None).await.unwrap();
    assert_eq!(
        (whole.tip.as_ref(), whole.commits.is_none()),
        (Some(&first), true)
    );
    let files: Vec<_> = whole
        .changed
        .iter()
        .map(|changed| {
            (
                changed.path.as_str(),
                changed.entry,
                changed.content.as_deref(),
            )
        })
        .collect();
    let entry = |text: &str| Some(Entry::File(BlobId::of(text.as_bytes())));
    assert_eq!(
        files,
        [
            ("docs/deep/x.md", entry("prose"), None),
            ("tasks/a.json", entry("1"), Some(&b"1"[..]))
        ]
    );
    assert_eq!(
        b.read(BlobId::of(b"prose"), 5).await.unwrap().as_deref(),
        Some(&b"prose"[..])
    );
    assert_eq!(b.read(BlobId::of(b"prose"), 4).await.unwrap(), None);

    let winner = commit(a, Some(&first), &[("docs/deep/x.md", None)]).await;
    let loser = commit(b, Some(&first), &[("tasks/a.json", Some("2"))]).await;
    assert_eq!(a.push(Some(&first), &winner).await, Push::Accepted);
    assert!(matches!(
        b.push(Some(&first), &loser).await,
        Push::Conflict(_)
    ));
    let update = b.fetch(Some(&first)).await.unwrap();
    assert_eq!(
        update
            .commits
            .unwrap()
            .iter()
            .map(|(revision, _)| revision)
            .collect::<Vec<_>>(),
        [&winner]
    );
    assert_eq!(
        update
            .changed
            .iter()
            .map(|changed| (changed.path.as_str(), changed.entry))
            .collect::<Vec<_>>(),
        [("docs/deep/x.md", None)]
    );
    assert!(b.fetch(Some(&winner)).await.unwrap().changed.is_empty());

    rewind(&first);
    for store in [a, b] {
        assert_eq!(
            store.fetch(Some(&winner)).await.unwrap_err().kind,
            GitErrorKind::Rewound
        );
    }
    let onward = commit(a, Some(&winner), &[("tasks/b.json", Some("3"))]).await;
    assert!(
        matches!(a.push(Some(&winner), &onward).await, Push::Conflict(_)),
        "a push never papers over a rewind"
    );
    rewind(&winner);
    assert_eq!(b.fetch(Some(&winner)).await.unwrap().tip, Some(winner));
}

#[tokio::test]
async fn the_memory_store_keeps_the_contract() {
    let hub = Hub::default();
    let store = || hub.store(Some(Default::default()));
    contract(&store(), &store(), |to| {
        hub.history().tip = Some(to.clone())
    })
    .await;
}

/// A scratch folder, and an empty remote in it.
async fn new_hub() -> (TempDir, PathBuf) {
    let dir = tempfile::tempdir().unwrap();
    let hub = dir.path().join("hub.git");
    user_repo::create_bare(&hub, "main").await.unwrap();
    (dir, hub)
}

/// A worker's store, with its state folder in `dir`.
fn open(dir: &Path, hub: &Path) -> GitStore {
    let remote = Remote::new(hub.to_str().unwrap(), Path::new("/"));
    let folder = Folder(dir.join("state"));
    GitStore::open(remote, "main".to_owned(), folder, OnRewind::Pause, None).unwrap()
}

#[tokio::test]
async fn the_git_store_keeps_the_contract() {
    let (dir, hub) = new_hub().await;
    let store = || open(dir.path(), &hub);
    contract(&store(), &store(), |to| {
        std::fs::write(hub.join("refs/heads/main"), format!("{to}\n")).unwrap()
    })
    .await;
}

#[tokio::test]
async fn a_cluttered_clone_is_compacted_and_loses_nothing() {
    let (dir, hub) = new_hub().await;
    let store = open(dir.path(), &hub);
    let texts = cluttering_texts();
    let unpushed = commit(
        &store,
        None,
        &texts
            .iter()
            .map(|text| (text.as_str(), Some(text.as_str())))
            .collect::<Vec<_>>(),
    )
    .await;
    let loose = dir.path().join("state/clones/worker-0.git/objects/17");
    assert!(loose.exists());

    store.fetch(None).await.unwrap();
    assert!(!loose.exists());
    assert_eq!(store.push(None, &unpushed).await, Push::Accepted);
    assert_eq!(
        store
            .read(BlobId::of(texts[0].as_bytes()), 99)
            .await
            .unwrap()
            .as_deref(),
        Some(texts[0].as_bytes())
    );
}

#[tokio::test]
async fn a_remote_that_we_made_is_packed_beside_the_writer_and_loses_nothing() {
    let (dir, hub) = new_hub().await;
    let open = || open(dir.path(), &hub);
    let (store, mut tip) = (open(), None);
    for round in 0..80 {
        // Enough objects to be sent, and kept, as a pack. `0` and `0.1` test the order in a tree.
        let names = (0..20)
            .map(|n| format!("0.{n}"))
            .chain([format!("0/{round}")]);
        let files: Vec<_> = names
            .map(|name| (format!("{name} {round}"), name))
            .collect();
        let files: Vec<_> = files
            .iter()
            .map(|(text, name)| (name.as_str(), Some(text.as_str())))
            .collect();
        let next = commit(&store, tip.as_ref(), &files).await;
        assert_eq!(store.push(tip.as_ref(), &next).await, Push::Accepted);
        tip = Some(next);
    }
    let fresh = open().fetch(None).await.unwrap();
    assert_eq!((fresh.tip, fresh.changed.len()), (tip, 100));
    for repository in [hub, dir.path().join("state/clones/worker-0.git")] {
        let is_pack =
            |file: &std::fs::DirEntry| file.path().extension().is_some_and(|kind| kind == "pack");
        // A first fetch waits for any upkeep that is under way.
        store.fetch(None).await.unwrap();
        assert!(
            repository
                .join("objects/pack")
                .read_dir()
                .unwrap()
                .flatten()
                .filter(is_pack)
                .count()
                < 50
        );
        let mut git = std::process::Command::new("git");
        let checked = git
            .arg("--git-dir")
            .arg(&repository)
            .args(["fsck", "--strict"])
            .output()
            .unwrap();
        assert!(checked.status.success(), "{checked:?}");
    }
}

#[tokio::test]
async fn the_old_garbage_of_a_lost_race_is_dropped_from_a_clone_that_has_grown() {
    let (dir, hub) = new_hub().await;
    let store = open(dir.path(), &hub);
    let kept = commit(&store, None, &[("kept", Some("kept"))]).await;
    assert_eq!(store.push(None, &kept).await, Push::Accepted);

    let mut random = fastrand::Rng::with_seed(1);
    let noise = |n: u32| {
        let mut bytes = vec![0; 200_000];
        random.fill(&mut bytes);
        (n.to_string(), Some(bytes.into()))
    };
    let lost = (0..180).map(noise).collect();
    store
        .commit(Some(&kept), lost, "lost".to_owned(), Default::default())
        .await
        .unwrap();
    let objects = dir.path().join("state/clones/worker-0.git/objects");
    let packs = || {
        objects
            .join("pack")
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().path())
    };
    let yesterday = std::time::SystemTime::now() - std::time::Duration::from_secs(86_400);
    for folder in objects.read_dir().unwrap().flatten() {
        for file in folder.path().read_dir().unwrap().flatten() {
            std::fs::File::open(file.path())
                .unwrap()
                .set_modified(yesterday)
                .unwrap();
        }
    }
    let clutter = cluttering_texts();
    let clutter: Vec<_> = clutter
        .iter()
        .map(|text| (text.as_str(), Some(text.as_str())))
        .collect();
    let unpushed = commit(&store, Some(&kept), &clutter).await;

    store.fetch(None).await.unwrap();
    assert!(
        packs()
            .map(|file| file.metadata().unwrap().len())
            .sum::<u64>()
            < 1 << 20
    );
    assert_eq!(store.push(Some(&kept), &unpushed).await, Push::Accepted);
}

/// Eight texts whose blobs are stored in `objects/17`, the folder that `is_cluttered` samples.
fn cluttering_texts() -> Vec<String> {
    (0..)
        .map(|n: u32| n.to_string())
        .filter(|text| BlobId::of(text.as_bytes()).0[0] == 0x17)
        .take(8)
        .collect()
}

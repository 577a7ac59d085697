//! Downloading, resuming and caching, against a scripted hub.

use std::sync::Mutex;

use super::*;
use crate::llm::Download;
use crate::llm::scripted::{Canned, Server, env};

/// The SHA-256 of `abc`.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn repo(home: &Path, endpoint: &str, more: &[(&str, &str)]) -> Repo {
    let base = [
        ("HF_HOME", home.to_str().unwrap()),
        ("HF_ENDPOINT", endpoint),
    ];
    Repo::new("own/name", &env(&[&base, more].concat())).unwrap()
}

fn tagged(status: u16, body: &str) -> Canned {
    Canned::raw(status, body)
        .header("x-repo-commit", "c1")
        .header("etag", &format!("\"{ABC}\""))
}

async fn fetch(repo: &Repo, file: &str) -> Result<Option<String>, SetupError> {
    Ok(repo
        .fetch(file, &|_| {})
        .await?
        .map(|path| fs::read_to_string(path).unwrap()))
}

#[test]
fn the_cache_is_where_the_python_tools_put_it() {
    let mut pairs = Vec::new();
    for (name, value, cache) in [
        ("HOME", "/h", "/h/.cache/huggingface/hub"),
        ("XDG_CACHE_HOME", "/x", "/x/huggingface/hub"),
        ("HF_HOME", "~/f", "/h/f/hub"),
        ("HF_HUB_CACHE", "/c", "/c"),
    ] {
        pairs.push((name, value));
        let folder = Repo::new("a/b", &env(&pairs)).unwrap().folder;
        assert_eq!(folder, Path::new(cache).join("models--a--b"));
    }
}

#[tokio::test]
async fn a_file_is_fetched_once_and_the_token_stays_with_the_hub() {
    let home = tempfile::tempdir().unwrap();
    let store = Server::script([Canned::raw(200, "abc").header("content-length", "3")]).await;
    let redirect = Canned::raw(302, "")
        .header("location", &store.url)
        .header("x-repo-commit", "c1");
    let hub = Server::script([redirect.header("x-linked-etag", ABC)]).await;
    let open = || {
        repo(
            home.path(),
            &format!("{}/mirror/", hub.url),
            &[("HF_TOKEN", "t1")],
        )
    };
    let last = Mutex::new(None);
    let progress = |step| *last.lock().unwrap() = Some(step);
    let (one, two) = (open(), open());
    let (first, second) = tokio::join!(one.fetch("w", &progress), two.fetch("w", &progress));

    let folder = home.path().join("hub/models--own--name");
    let link = folder.join("snapshots/c1/w");
    assert_eq!(
        [first.unwrap(), second.unwrap()],
        [Some(link.clone()), Some(link.clone())]
    );
    assert_eq!(
        fs::read_link(link).unwrap(),
        Path::new("../../blobs").join(ABC)
    );
    assert_eq!(fs::read_to_string(folder.join("refs/main")).unwrap(), "c1");
    assert_eq!(
        *last.lock().unwrap(),
        Some(Download {
            file: "w".into(),
            done: 3,
            total: Some(3)
        })
    );
    assert_eq!(fetch(&open(), "w").await.unwrap().unwrap(), "abc");
    let [asked] = &hub.seen()[..] else {
        panic!("{:?}", hub.seen())
    };
    assert_eq!(asked.path, "/mirror/own/name/resolve/main/w");
    assert_eq!(asked.headers["authorization"], "Bearer t1");
    assert_eq!(store.seen()[0].headers.get("authorization"), None);
}

#[tokio::test]
async fn an_interrupted_download_resumes() {
    let home = tempfile::tempdir().unwrap();
    let hub = Server::start(|seen| match seen.headers.get("range").map(String::as_str) {
        Some("bytes=2-") => tagged(206, "c"),
        _ => tagged(200, "ab").header("content-length", "3"),
    })
    .await;
    assert_eq!(
        fetch(&repo(home.path(), &hub.url, &[]), "w")
            .await
            .unwrap()
            .unwrap(),
        "abc"
    );
}

#[tokio::test]
async fn a_damaged_or_denied_file_is_not_cached() {
    for (reply, words) in [
        (tagged(200, "abd"), "damaged"),
        (Canned::raw(401, ""), "HF_TOKEN"),
    ] {
        let home = tempfile::tempdir().unwrap();
        let hub = Server::script([reply]).await;
        let repo = repo(home.path(), &hub.url, &[]);
        assert!(
            fetch(&repo, "w")
                .await
                .unwrap_err()
                .to_string()
                .contains(words)
        );
        assert_eq!(repo.cached("w"), None);
    }
}

#[tokio::test]
async fn a_snapshot_keeps_to_its_commit() {
    let home = tempfile::tempdir().unwrap();
    let at = |commit, body: &str| Canned::raw(200, body).header("x-repo-commit", commit);
    let hub = Server::script([at("c1", "first"), at("c2", "new"), at("c1", "old")]).await;
    let repo = repo(home.path(), &hub.url, &[]);
    fetch(&repo, "a").await.unwrap();
    assert_eq!(fetch(&repo, "b").await.unwrap().unwrap(), "old");
    assert_eq!(hub.seen()[2].path, "/own/name/resolve/c1/b");
}

#[tokio::test]
async fn a_plain_file_server_will_do_and_offline_asks_nothing() {
    let home = tempfile::tempdir().unwrap();
    let hub = Server::script([Canned::raw(200, "abc"), Canned::raw(404, "")]).await;
    let online = repo(home.path(), &hub.url, &[]);
    assert_eq!(fetch(&online, "a").await.unwrap().unwrap(), "abc");
    assert_eq!(fetch(&online, "b").await.unwrap(), None);
    let offline = repo(home.path(), &hub.url, &[("HF_HUB_OFFLINE", "1")]);
    assert_eq!(fetch(&offline, "a").await.unwrap().unwrap(), "abc");
    assert_eq!(fetch(&offline, "c").await.unwrap(), None);
    assert_eq!(hub.seen().len(), 2);
}

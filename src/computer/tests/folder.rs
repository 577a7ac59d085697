//! Working directories, homes and settings, which need no sandbox.

use std::collections::BTreeMap;
use std::future::pending;

use super::{Rig, contract, out, script, until, worker};
use crate::computer::{Computers, folders};
use crate::config::computer::ComputerConfig;

const FOLDER: &str = "kind = 'folder'";

#[tokio::test]
async fn a_folder_keeps_the_contract() {
    contract::all(&Rig::new(FOLDER)).await;
}

#[tokio::test]
async fn programs_trust_the_system_certificates_that_the_worker_does() {
    let scratch = tempfile::tempdir().unwrap();
    let private = scratch.path().join("ca.pem");
    std::fs::write(&private, "").unwrap();
    let env = [
        ("PATH", "/usr/bin:/bin"),
        ("NODE_EXTRA_CA_CERTS", "/usr/bin/../share"),
        ("PIP_CERT", private.to_str().unwrap()),
        ("ANOTHER", "/usr/share"),
    ];
    let env = env.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let config = toml::from_str(FOLDER).unwrap();
    let computers = Computers::new(&config, scratch.path(), &env.into());
    let work_dir = computers.work_dir("ann").await.unwrap();
    let seen = out(&work_dir, "echo $NODE_EXTRA_CA_CERTS,$PIP_CERT,$ANOTHER").await;
    assert_eq!(seen, "/usr/share,,\n");
}

#[tokio::test]
async fn with_no_sandbox_files_work_and_programs_get_advice() {
    let scratch = tempfile::tempdir().unwrap();
    let env = BTreeMap::from([("PATH".to_owned(), "/nowhere".to_owned())]);
    let computers = Computers::new(&ComputerConfig::default(), scratch.path(), &env);
    let work_dir = computers.work_dir("ann").await.unwrap();
    work_dir.files().unwrap().write("a", "b").unwrap();
    for broken in [
        computers.can_run().unwrap_err(),
        computers.probe("ann").await.unwrap_err(),
        work_dir
            .run(script("touch ran"), pending())
            .await
            .unwrap_err(),
        work_dir.spawn(script("touch ran")).await.err().unwrap(),
    ] {
        assert!(broken.0.contains("install bubblewrap"), "{broken}");
    }
    assert!(!work_dir.folder().join("ran").exists());
}

#[tokio::test]
async fn a_work_dir_is_removed_whatever_is_in_it_and_no_link_is_followed() {
    let rig = Rig::new(FOLDER);
    std::fs::write(rig.path("user/precious"), "").unwrap();
    let work_dir = rig.work_dir("ann").await;
    let user = rig.path("user").display().to_string();
    out(
        &work_dir,
        &format!("mkdir -p a/b; touch a/b/c; ln -s {user} a/out; chmod 0 a/b; chmod 500 a"),
    )
    .await;
    // Nested beyond the maximum length of a path.
    let mut deep = work_dir.files().unwrap();
    for _ in 0..2500 {
        deep.create_dir("d").unwrap();
        deep = deep.open_dir("d").unwrap();
    }
    let (folder, slot) = (work_dir.folder().to_owned(), work_dir.slot.folder.clone());
    drop((deep, work_dir));
    assert!(!folder.exists());
    until("the slot is empty", || {
        slot.read_dir().unwrap().count() == 0
    })
    .await;
    assert!(rig.path("user/precious").exists());
}

#[tokio::test]
async fn a_later_worker_sweeps_dead_work_dirs_and_spares_live_ones() {
    let rig = Rig::new(FOLDER);
    let live = rig.work_dir("ann").await;
    live.files().unwrap().write("work", "").unwrap();
    rig.computers.shut_down().await;
    let dead = live.place.work_dirs().join("7/desk");
    std::fs::create_dir_all(&dead).unwrap();

    let later = worker(rig.scratch.path(), "", FOLDER);
    let beside = later.work_dir("ann").await.unwrap();
    until("it is swept", || !dead.exists()).await;
    assert!(beside.folder() != live.folder() && live.folder().join("work").exists());
}

#[test]
fn ids_that_look_alike_get_different_folders() {
    let ids = ["ann", "Ann", "a/b", "a_b", "..", ".", ""];
    let names = ids.map(|id| folders::folder_name(id).to_lowercase());
    assert_eq!(
        std::collections::BTreeSet::from(names.clone()).len(),
        ids.len()
    );
    assert!(
        names
            .iter()
            .all(|name| !name.is_empty() && !name.contains(['/', '.']))
    );
}

#[test]
fn a_setting_that_cannot_hold_is_refused() {
    for (settings, expected) in [
        (
            "kind = 'folder'\nnetwork = false",
            "can't enforce `network = false`",
        ),
        ("kind = 'folder'\nmemory = '1G'", "can't enforce `memory`"),
        (
            "kind = 'folder'\nprocesses = 99",
            "can't enforce `processes`",
        ),
        (
            "kind = 'folder'\nread_only = ['/opt']",
            "can't enforce `read_only`",
        ),
        (
            "kind = 'ssh'\nhost = 'lab'\nnetwork = false",
            "can't enforce `network = false`",
        ),
        (
            "kind = 'ssh'\nhost = 'lab'\nbubblewrap = true\nmemory = '1G'",
            "can't enforce `memory`",
        ),
        ("kind = 'ssh'", "needs a `host`"),
        ("kind = 'podman'", "needs an `image`"),
        (
            "kind = 'podman'\nimage = 'a'\nport = 22",
            "`port` is for kind = \"ssh\"",
        ),
        ("idle = '1m'", "`idle` is for kind = \"podman\""),
        ("kind = 'docker'", "unknown variant"),
        ("memory = 512", "16M or more"),
        ("memory = '-1G'", "16M or more"),
        ("memory = 'lots'", "16M or more"),
        ("processes = 0", "16 or more"),
        ("read_only = ['tools']", "starts with / or ~/"),
        ("env = { 'A B' = 'c' }", "variable's name"),
        ("netwrok = true", "unknown field"),
    ] {
        let error = toml::from_str::<ComputerConfig>(settings).unwrap_err();
        assert!(error.message().contains(expected), "{settings}: {error}");
    }
    let read = |settings| toml::from_str::<ComputerConfig>(settings).unwrap();
    assert_eq!(read(""), ComputerConfig::default());
    assert_eq!(read("memory = '1.5 GB'").memory_bytes, Some(3 << 29));
    assert_eq!(read("processes = 'unlimited'").processes, None);
}

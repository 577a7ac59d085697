//! An account over ssh: syncing the working directory, and connection failures.

use std::future::pending;
use std::os::unix::fs::PermissionsExt;

use super::lab::Sshd;
use super::{Rig, contract, nap, out, script, sleepers, until};
use crate::computer::listing::Listing;

#[tokio::test]
#[ignore = "needs root and sshd"]
async fn an_ssh_account_keeps_the_contract() {
    let sshd = Sshd::start();
    contract::all(&Rig::new(&sshd.settings)).await;
    assert_eq!(
        sshd.folder_of("ann")
            .join("desks")
            .read_dir()
            .unwrap()
            .count(),
        0
    );
}

#[tokio::test]
#[ignore = "needs root, sshd and bubblewrap"]
async fn bubblewrap_on_the_host_keeps_agents_of_one_account_apart() {
    let sshd = Sshd::start();
    let rig = Rig::new(&format!("{}bubblewrap = true", sshd.settings));
    let (ann, bob) = (rig.work_dir("ann").await, rig.work_dir("bob").await);
    out(&bob, "touch ~/diary").await;
    let (diary, nap) = (sshd.folder_of("bob").join("home/diary"), nap());
    assert!(diary.exists());
    ann.files().unwrap().write("in", "").unwrap();
    ann.upload().await.unwrap();
    let look = format!(
        "mv in out; test ! -e '{}' && grep -c : /proc/net/dev",
        diary.display()
    );
    assert_eq!(out(&ann, &look).await, "1\n");
    ann.download().await.unwrap();
    assert!(ann.folder().join("out").exists() && !ann.folder().join("in").exists());
    let born = until("it sleeps", || sleepers(&nap) == 1);
    ann.run(script(&format!("sleep {nap}")), born)
        .await
        .unwrap();
    until("none sleeps", || sleepers(&nap) == 0).await;
}

#[tokio::test]
#[ignore = "needs root and sshd"]
async fn changes_are_mirrored_both_ways_and_no_link_leads_out() {
    let sshd = Sshd::start();
    let rig = Rig::new(&sshd.settings);
    let work_dir = rig.work_dir("ann").await;
    let (files, odd) = (
        work_dir.files().unwrap(),
        format!("-a \n'é\\n{}", "x".repeat(150)),
    );
    files.create_dir_all("tree/deep").unwrap();
    for name in ["tree/deep/leaf", "gone", "same", "grows", &odd] {
        files.write(name, "1").unwrap();
    }
    work_dir.upload().await.unwrap();
    let edits = "rm -r gone tree grows; echo 2 >tree; mkdir -p grows/empty; cp ./-a* copy; echo 3 | tee ./-a*; \
                 chmod 4755 copy; ln copy hard; ln -s ../same grows/near; mkfifo pipe; \
                 ln -s /etc far; ln -s ../.. grows/up; ln -s . self; ln -s self/.. sly";
    out(&work_dir, edits).await;
    work_dir.download().await.unwrap();
    let listed = Listing::of(&files).unwrap().0;
    let names: Vec<_> = listed.keys().map(|path| path.to_str().unwrap()).collect();
    assert_eq!(
        names,
        [
            &odd,
            "copy",
            "grows",
            "grows/empty",
            "grows/near",
            "hard",
            "same",
            "self",
            "tree"
        ]
    );
    let read = [&odd, "copy", "hard", "grows/near", "tree"]
        .map(|name| files.read_to_string(name).unwrap());
    assert_eq!(read.concat(), "3\n1112\n");
    let mode = work_dir
        .folder()
        .join("copy")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o7777, 0o755);

    let logins = sshd.logins();
    work_dir.upload().await.unwrap();
    work_dir.download().await.unwrap();
    assert_eq!(sshd.logins(), logins, "an unchanged desk takes no login");

    files.remove_dir_all("grows").unwrap();
    files.remove_file("tree").unwrap();
    files.create_dir("tree").unwrap();
    files.write("tree/new", "4").unwrap();
    files.write("same", "5").unwrap();
    work_dir.upload().await.unwrap();
    let look = "test ! -e grows && cat tree/new same && readlink far && truncate -s 600M huge";
    assert_eq!(out(&work_dir, look).await, "45/etc\n");
    assert!(
        work_dir
            .download()
            .await
            .unwrap_err()
            .to_string()
            .contains("over 512 MiB")
    );
}

#[tokio::test]
#[ignore = "needs root and sshd"]
async fn a_lost_connection_is_not_the_programs_failure_and_deletes_nothing() {
    let (sshd, nap) = (Sshd::start(), nap());
    let rig = Rig::new(&sshd.settings);
    let work_dir = rig.work_dir("ann").await;
    work_dir.files().unwrap().write("work", "").unwrap();
    work_dir.upload().await.unwrap();
    let cut = async {
        until("it sleeps", || sleepers(&nap) == 1).await;
        sshd.hang_up();
        pending().await
    };
    let broken = work_dir
        .run(script(&format!("sleep {nap}")), cut)
        .await
        .unwrap_err();
    assert!(broken.0.contains("connection was lost"), "{broken}");
    until("none sleeps", || sleepers(&nap) == 0).await;
    until("the copy is gone", || {
        !std::path::Path::new(work_dir.path())
            .parent()
            .unwrap()
            .exists()
    })
    .await;
    assert!(work_dir.download().await.is_err() && work_dir.folder().join("work").exists());

    let own = Rig::new(&sshd.settings.replace("root@", "{agent}@")).computers;
    assert!(own.probe("root").await.unwrap().contains("Linux"));
    for (agent, expected) in [("nobody", "Permission denied"), ("a@b", "can't be part of")] {
        let broken = own.probe(agent).await.unwrap_err();
        assert!(broken.0.contains(expected), "{broken}");
    }
}

#[test]
fn what_a_host_lists_or_sends_cannot_lead_out() {
    let listed = b"f 1 v ../up\0f 1 v /root\0l 1 v link\0f 1 v link/under\0d 0 v link\0d 0 v a\0f 1 v a/b c\0p 0 v pipe\0";
    let listing = Listing::parse(listed).unwrap();
    let paths: Vec<_> = listing
        .0
        .keys()
        .map(|path| path.to_str().unwrap())
        .collect();
    assert_eq!(paths, ["a", "a/b c", "link"]);

    let mut archive = tar::Builder::new(Vec::new());
    for (path, kind, target) in [
        ("near", tar::EntryType::Symlink, "a/b"),
        ("up", tar::EntryType::Symlink, "../x"),
        ("far", tar::EntryType::Symlink, "/x"),
        ("hard", tar::EntryType::Link, "../x"),
        ("unasked", tar::EntryType::Symlink, "a"),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(0);
        archive.append_link(&mut header, path, target).unwrap();
    }
    let scratch = tempfile::tempdir().unwrap();
    let top = crate::computer::folders::open(scratch.path()).unwrap();
    let wanted = ["near", "up", "far", "hard"].map(Into::into).into();
    crate::computer::listing::unpack(&top, &archive.into_inner().unwrap(), wanted).unwrap();
    let made: Vec<_> = Listing::of(&top).unwrap().0.into_keys().collect();
    assert_eq!(made, [std::path::Path::new("near")]);
}

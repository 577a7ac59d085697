//! A full disk, under the state folder or under the remote, costs no result and no attempt.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::rig::{GATED, QUICK, Rig, job, output};
use crate::support::{World, outcomes};

/// A small mounted file system that a test can fill.
struct Disk(PathBuf);

impl Disk {
    fn mount(world: &World, name: &str) -> Self {
        let dir = world.path(name);
        std::fs::create_dir_all(&dir).unwrap();
        let options = ["-t", "tmpfs", "-o", "size=2m", "tmpfs"];
        output(world.program("mount").args(options).arg(&dir));
        Self(dir)
    }

    fn fill(&self) {
        let mut ballast = std::fs::File::create(self.0.join("ballast")).unwrap();
        let error = ballast.write_all(&vec![0; 3 << 20]).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        std::fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

/// Fills `disk` while a task runs, and frees it once the worker has logged `words`.
fn fill_during_a_task(world: &World, disk: &Disk, words: &str) {
    world.add(json!([job("a"), job("b")]));
    let worker = world.worker("w", GATED, &["--drain"]);
    world.until_runs(1);
    disk.fill();
    world.raise("go");
    worker.until_logged(words);
    assert_eq!(world.lines("runs"), ["a"]);

    disk.free();
    worker.wait().ok();
    assert_eq!(world.lines("runs"), ["a", "b"]);
    for id in ["a", "b"] {
        assert_eq!(outcomes(&world.task(id)), ["completed"], "{id}");
    }
    world.audit();
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_full_state_folder_pauses_the_worker_and_loses_nothing() {
    let world = World::new();
    let disk = Disk::mount(&world, "state-w");
    fill_during_a_task(&world, &disk, "No space left");
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_full_remote_pauses_the_worker_and_loses_nothing() {
    let world = World::bare();
    let disk = Disk::mount(&world, "hub.git");
    world.git("", &["init", "--quiet", "--bare", "-b", "main", "hub.git"]);
    world.run(&["init"]).ok();
    fill_during_a_task(&world, &disk, "no task starts until that is over");
    world.on_hub(&["fsck"]);
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_worker_that_starts_on_a_full_disk_says_so_and_works_once_there_is_room() {
    let world = World::with(json!([job("a")]));
    let disk = Disk::mount(&world, "state-w");
    disk.fill();
    let ran = world.worker("w", QUICK, &["--drain"]).wait();
    ran.fails(1, "No space left");
    assert_eq!(world.task("a")["state"], "pending");

    disk.free();
    world.drain_as("w", QUICK);
    assert_eq!(world.lines("runs"), ["a"]);
}

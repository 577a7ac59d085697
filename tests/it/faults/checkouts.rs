//! The user's checkout is never changed, and the queue's history is never rewritten.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use super::rig::{QUICK, Rig, files_under, job, output};
use crate::race::{race, web};
use crate::support::{Process, World};

/// Runs a sample of every kind of command that reads or writes a queue.
fn use_every_command(world: &World, dir: &str) {
    let run = |args: &[&str]| {
        let mut command = world.gitcrew(args);
        if !dir.is_empty() {
            command.env_remove("GITCREW_REPO");
        }
        output(command.current_dir(world.path(dir)))
    };
    run(&["add", "new", "--type", "job", "--id", "new"]);
    run(&["edit", "new", "--set", "priority=high"]);
    let claim = ["claim", "new", "--agent", "me", "--can", "job"];
    run(&claim);
    run(&["release", "new"]);
    run(&["fail", "--token", run(&claim).trim(), "--error", "no"]);
    run(&["cancel", "new"]);
    run(&["retry", "new"]);
    run(&[
        "work", "--agent", "w", "--can", "*", "--drain", "--exec", QUICK,
    ]);
    run(&["wait", "new"]);
    run(&["reset", "new"]);
    run(&["complete", "--token", run(&claim).trim(), "--result", "yes"]);
    for look in [
        "list", "status", "graph", "agents", "log", "check", "verify",
    ] {
        run(&[look]);
    }
}

#[test]
fn a_dirty_staged_checkout_in_mid_rebase_stays_byte_identical() {
    let world = World::with(json!([job("a")]));
    world.git("", &["clone", "--quiet", &world.repo, "mine"]);
    // Git's automatic maintenance runs in the background, and would change the checkout during the test.
    world.git("mine", &["config", "maintenance.auto", "false"]);
    world.write("mine/notes.txt", "mine\n");
    world.git("mine", &["add", "notes.txt"]);
    world.git("mine", &["commit", "--quiet", "-m", "notes"]);
    world.push(&[("notes.txt", Some(b"theirs\n"))]);
    let pull = ["-C", "mine", "pull", "--rebase"];
    Process::start(world.program("git").args(pull)).wait();
    assert!(world.path("mine/.git/rebase-merge").exists());
    world.write("mine/tasks/staged.json", job("staged").to_string());
    world.git("mine", &["add", "tasks/staged.json"]);
    world.write("mine/tasks/a.json", "half an edit");
    world.write("mine/untracked.txt", "scratch");

    let contents = || -> BTreeMap<PathBuf, Vec<u8>> {
        let read = |file: PathBuf| (file.clone(), std::fs::read(file).unwrap());
        files_under(&world.path("mine"))
            .into_iter()
            .map(read)
            .collect()
    };
    let before = contents();
    use_every_command(&world, "mine");
    assert!(before == contents(), "the checkout changed");
    assert_eq!(world.lines("runs"), ["new", "a"]);
}

#[test]
fn everything_works_on_a_remote_that_denies_non_fast_forwards() {
    let world = World::bare();
    world.git("", &["init", "--quiet", "--bare", "-b", "main", "hub.git"]);
    world.on_hub(&["config", "receive.denyNonFastForwards", "true"]);
    world.on_hub(&["config", "receive.denyDeletes", "true"]);
    world.on_hub(&["config", "receive.fsckObjects", "true"]);
    world.run(&["init"]).ok();

    race(&world, &web(30), 3, &[]);
    use_every_command(&world, "");
    assert_eq!(world.on_hub(&["rev-list", "--merges", "main"]), "");
}

//! The index follows the history, and is only a cache.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::found;
use crate::support::script::{Script, call, say};
use crate::support::{World, column};

/// A path in the queue's part of the state folder.
fn state(world: &World, name: &str) -> PathBuf {
    let only = |folder: PathBuf| folder.read_dir().unwrap().next().unwrap().unwrap().path();
    only(only(world.path("state/queues"))).join(name)
}

fn add(world: &World, id: &str) {
    world.add(json!([{"id": id, "input": "kiwi"}]));
}

#[test]
fn only_new_commits_are_read() {
    let world = World::new();
    add(&world, "a");
    assert_eq!(found(&world, "kiwi"), ["task a"]);
    // Alters the task's row in the index. Reading its commit again would undo the change.
    let index = rusqlite::Connection::open(state(&world, "episodes/index-1.sqlite")).unwrap();
    let mark = "UPDATE episodes SET task = 'marked', key = 1 WHERE kind = 'task'";
    index.execute_batch(mark).unwrap();
    add(&world, "b");
    assert_eq!(found(&world, "kiwi"), ["task b", "task marked"]);
    // Two tasks, and the events of `init` and of adding them.
    assert_eq!(world.json(&["memory", "rebuild"]), json!({"episodes": 5}));
    assert_eq!(found(&world, "kiwi"), ["task b", "task a"]);
}

#[test]
fn what_a_rewrite_removed_is_no_longer_found() {
    let world = World::new();
    let back = || world.git("hub.git", &["update-ref", "HEAD", "HEAD~"]);
    add(&world, "a");
    add(&world, "b");
    assert_eq!(found(&world, "kiwi"), ["task b", "task a"]);
    back();
    add(&world, "c");
    assert_eq!(found(&world, "kiwi"), ["task c", "task a"]);
    back();
    assert_eq!(found(&world, "kiwi"), ["task a"]);
}

#[test]
fn a_deleted_or_damaged_index_or_clone_is_rebuilt() {
    let world = World::new();
    add(&world, "a");
    found(&world, "kiwi");
    let index = state(&world, "episodes/index-1.sqlite");
    let good = fs::read(&index).unwrap();
    let mut garbled = good.clone();
    garbled[8_192..].fill(0x5a);
    for bytes in [
        b"not a database".as_slice(),
        &[],
        &good[..good.len() / 2],
        &garbled,
    ] {
        fs::write(&index, bytes).unwrap();
        assert_eq!(found(&world, "kiwi"), ["task a"]);
    }
    fs::remove_dir_all(state(&world, "episodes")).unwrap();
    assert_eq!(found(&world, "kiwi"), ["task a"]);

    let mut expected = vec!["task a".to_owned()];
    for (id, part) in [("b", ""), ("c", "objects"), ("d", "refs")] {
        fs::remove_dir_all(state(&world, "clones/history.git").join(part)).unwrap();
        add(&world, id);
        expected.insert(0, format!("task {id}"));
        assert_eq!(found(&world, "kiwi"), expected);
    }
    // The clone looks intact, but has lost the objects that the index is rebuilt from.
    let objects = state(&world, "clones/history.git/objects");
    fs::remove_dir_all(&objects).unwrap();
    fs::create_dir_all(objects.join("pack")).unwrap();
    world.out("memory rebuild");
    assert_eq!(found(&world, "kiwi"), expected);
}

#[test]
fn several_processes_share_one_index() {
    let tasks = (0..200).map(|n| json!({"id": format!("t{n}"), "input": "kiwi"}));
    let world = World::with(tasks.collect());
    let search = || world.start(&["memory", "search", "kiwi", "-n", "999", "--json"]);
    let mut searches = vec![search(), search()];
    let rebuild = world.start(&["memory", "rebuild"]);
    searches.extend([search(), search()]);
    for search in searches {
        assert_eq!(column(&search.wait().ok().json(), "task").len(), 200);
    }
    rebuild.wait().ok();
}

#[test]
fn a_worker_goes_on_while_one_of_its_agents_waits_for_the_index() {
    let world = World::with(json!([{"id": "a", "input": "Look up kiwi"}]));
    found(&world, "kiwi");
    std::os::unix::fs::symlink(world.path("state"), world.path("state-w")).unwrap();
    let lock = fs::File::open(state(&world, "clones/history.lock")).unwrap();
    lock.lock().unwrap();
    let script = Script::new(|asked| match asked.turn() {
        1 if asked.text().contains("Look up") => call("search_memory", json!({"query": "kiwi"})),
        _ => say(&format!("Found: {}", asked.result())),
    });
    let worker = world.agent("w", &script, "tools = ['memory']", &["--slots", "2"]);
    worker.until_logged("waiting for another search");
    add(&world, "b");
    world.until_state("b", "completed");
    assert_eq!(world.task("a")["state"], "assigned");
    drop(lock);
    let result = world.until_state("a", "completed")["result"].to_string();
    assert!(result.contains("task of b: kiwi"), "{result}");
}

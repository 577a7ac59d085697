//! The file tools, and the folders that they stay in.

use serde_json::{Value, json};

use super::{assert_each_has, drain, results, world};
use crate::support::script::{Reply, Script, call, run, say, write};

fn read(path: &str) -> Reply {
    call("read_file", json!({"path": path}))
}

fn edit(path: &str, old: &str, new: &str) -> Reply {
    call("edit_file", json!({"path": path, "old": old, "new": new}))
}

#[test]
fn a_file_is_written_edited_read_and_collected() {
    let world = world(json!({"outputs": "docs/deep/a.md"}));
    let path = "docs/deep/a.md";
    let results = results(
        &world,
        "",
        [
            write(path, "a longer first draft that is replaced\n"),
            write(path, "one\ntwo\n长江\nfour\n"),
            edit(path, "two", "2"),
            read(path),
            call("read_file", json!({"path": path, "offset": 2, "limit": 2})),
            call("read_file", json!({"path": path, "offset": 9})),
        ],
    );
    assert_eq!(results[1], "wrote 20 bytes to docs/deep/a.md");
    assert_eq!(results[3], "one\n2\n长江\nfour\n");
    assert_eq!(results[4], "2\n长江\n\n[lines 2 to 3 of 4]");
    assert_each_has(&results[5..], &["only 4 lines"]);
    assert_eq!(world.file(path), "one\n2\n长江\nfour\n");
}

#[test]
fn an_edit_needs_exactly_one_match_and_keeps_line_endings() {
    let results = results(
        &world(json!({})),
        "",
        [
            write("f", "aaa\r\nb\r\nc\r\n"),
            edit("f", "aa", "x"),
            edit("f", "zz", "x"),
            edit("f", "", "x"),
            edit("missing", "a", "x"),
            edit("f", "b\nc", "B\nC"),
            read("f"),
        ],
    );
    assert_each_has(
        &results[1..6],
        &[
            "more than once",
            "isn't in it",
            "is empty",
            "doesn't exist",
            "edited f",
        ],
    );
    assert_eq!(results[6], "aaa\r\nB\r\nC\r\n");
}

#[test]
fn files_are_listed_and_searched_within_bounds() {
    let search = |arguments: Value| call("search_files", arguments);
    let results = results(
        &world(json!({})),
        "",
        [
            run(
                r"mkdir -p p/src p/.git many; printf 'a.c\nabc\nABC\n' > p/src/x.txt; echo abc > p/.git/HEAD
              printf 'abc\0' > p/blob; ln -s . p/loop; seq 300 > n; cd many; seq 600 | xargs touch",
            ),
            call("list_files", json!({"path": "p"})),
            call("list_files", json!({"path": "p", "depth": 1})),
            search(json!({"pattern": "a.c"})),
            search(json!({"pattern": "^a.c$", "regex": true, "ignore_case": true, "path": "p"})),
            search(json!({"pattern": "(", "regex": true})),
            search(json!({"pattern": "\\d", "regex": true, "path": "n"})),
            call("list_files", json!({"path": "many"})),
            read("p/blob"),
        ],
    );
    let listed = "p/.git/\np/blob (4 bytes)\np/loop (a link)\np/src/";
    assert_eq!(results[1], format!("{listed}\np/src/x.txt (12 bytes)"));
    assert_eq!(results[2], listed);
    assert_eq!(results[3], "p/src/x.txt:1: a.c");
    assert_eq!(
        results[4],
        "p/src/x.txt:1: a.c\np/src/x.txt:2: abc\np/src/x.txt:3: ABC"
    );
    assert_each_has(
        &results[5..],
        &[
            "bad pattern",
            "n:200: 200\n[stopped early",
            "[stopped at 500 entries",
            "[a binary file of 4 bytes]",
        ],
    );
}

#[test]
fn no_path_or_link_leads_out() {
    let world = world(json!({}));
    let private = world.write("private/note", "not for the model");
    let (file, folder) = (
        private.to_str().unwrap(),
        private.parent().unwrap().to_str().unwrap(),
    );
    let climb = format!("{}{file}", "../".repeat(30));
    let mut replies = vec![run(&format!(
        "ln -s {file} file; ln -s {folder} folder; ln -s {climb} up; ln -s {folder}/new dangling"
    ))];
    for path in [
        file,
        &climb,
        &format!("~/{climb}"),
        "file",
        "folder/note",
        "up",
    ] {
        replies.push(read(path).and("write_file", json!({"path": path, "content": "x"})));
    }
    replies.extend([
        write("dangling", "x"),
        write("../beside", "x"),
        call("list_files", json!({"path": "folder"})),
        call("list_files", json!({"path": ".."})),
        call("search_files", json!({"pattern": "model"})),
    ]);
    let mut results = results(&world, "", replies);
    assert_eq!(results.pop().unwrap(), "[no matches]");
    assert_each_has(&results[1..], &["leads outside"; 16]);
    assert_eq!(world.lines("private/note"), ["not for the model"]);
    assert!(!world.path("private/new").exists());
}

#[test]
fn what_is_no_plain_file_is_refused_without_waiting() {
    let results = results(
        &world(json!({})),
        "",
        [
            run("mkfifo pipe; mkdir folder; dd if=/dev/null of=huge bs=1048576 seek=51"),
            read("pipe"),
            write("pipe", "x"),
            read("folder"),
            read("huge"),
            read("nul\0"),
            call("search_files", json!({"pattern": "x"})),
            run("rm huge"),
        ],
    );
    assert_each_has(
        &results[1..7],
        &[
            "a pipe",
            "a pipe",
            "a folder",
            "50 MiB",
            "nul",
            "skipped 1 file",
        ],
    );
}

#[test]
fn the_home_lasts_between_tasks_and_the_working_folder_does_not() {
    let world = world(json!({}));
    results(
        &world,
        "",
        [write("~/notes/n.txt", "kept"), write("scratch", "x")],
    );
    world.add(json!([{"id": "b", "input": "x"}]));
    let script = Script::new(|asked| match asked.turn() {
        1 => read("scratch").and("search_files", json!({"pattern": "kept", "path": "~"})),
        2 => run("echo here > here; echo; echo $HOME/notes/n.txt; echo $PWD/here"),
        3 => {
            let printed = asked.result();
            let paths: Vec<_> = printed.lines().rev().collect();
            read(paths[1]).and("read_file", json!({"path": paths[0]}))
        }
        _ => say("done"),
    });
    drain(&world, &script, "");
    let results = script.last().results();
    assert_each_has(&results[..2], &["doesn't exist", "~/notes/n.txt:1: kept"]);
    assert_eq!(results[3..], ["kept", "here\n"]);
}

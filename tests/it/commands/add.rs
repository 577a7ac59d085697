//! `gitcrew add`

use serde_json::{Value, json};

use crate::support::{World, assert_has, column};

#[test]
fn flags_become_fields_and_the_id_is_printed() {
    let world = World::with(json!([{"id": "a", "input": "x"}]));
    let line = "add Draft --type doc --id b --input words --after a --output docs/b.md \
        --priority high --group g --set max_retries=0 --set colour=red --set tags=[1]";
    assert_eq!(world.out(line), "b\n");
    let mut task: Value = serde_json::from_str(&world.file("tasks/b.json")).unwrap();
    task.as_object_mut()
        .unwrap()
        .retain(|key, _| !key.ends_with("_at"));
    assert_eq!(
        task,
        json!({
            "id": "b", "title": "Draft", "type": "doc", "input": "words", "depends_on": ["a"],
            "outputs": ["docs/b.md"], "priority": "high", "group": "g", "max_retries": 0,
            "colour": "red", "tags": [1], "state": "pending",
        })
    );
}

#[test]
fn the_id_is_made_from_the_title_and_is_never_the_same_twice() {
    let world = World::new();
    let add = || world.json(&["add", "Name three rivers!", "--type=chat"]);
    let (first, second) = (add(), add());
    assert_ne!(first["id"], second["id"]);
    let id = first["id"].as_str().unwrap();
    assert!(id.starts_with("name-three-rivers-"), "{id}");
    assert_eq!(first["file"], format!("tasks/{id}.json"));
    assert_eq!(first["input"], "Name three rivers!");
}

#[test]
fn the_input_can_come_from_stdin() {
    let world = World::new();
    world
        .pipe(
            "two\nlines\n",
            &["add", "T", "--type=t", "--id=a", "--input=-"],
        )
        .ok();
    assert_eq!(world.task("a")["input"], "two\nlines");
}

#[test]
fn a_file_may_hold_an_object_an_array_or_lines_and_lands_in_one_commit() {
    let world = World::new();
    for (name, content, printed) in [
        ("solo.json", r#"{"input": "x", "type": "t"}"#, "solo\n"),
        (
            "two.json",
            r#"[{"id": "a", "input": "x", "type": "t"}, {"id": "b", "input": "x", "type": "t"}]"#,
            "a\nb\n",
        ),
        (
            "two.jsonl",
            "{\"id\": \"c\", \"input\": \"x\", \"type\": \"t\"}\n\n{\"id\": 4, \"input\": \"x\", \"type\": \"t\"}\n",
            "c\n4\n",
        ),
    ] {
        let before = world.commits();
        world.write(name, content);
        assert_eq!(world.out(&format!("add --file {name}")), printed);
        assert_eq!(world.commits(), before + 1);
    }
    let lines = "{\"input\": \"x\", \"type\": \"t\"}\n{\"input\": \"y\", \"type\": \"t\"}\n";
    let added = world
        .pipe(lines, &["add", "--file=-", "--group=night", "--json"])
        .ok()
        .json();
    assert_eq!(column(&added, "group"), ["night", "night"]);
}

#[test]
fn one_bad_task_refuses_the_whole_file() {
    let world = World::with(json!([{"id": "taken", "input": "x"}]));
    let before = world.commits();
    for (bad, words) in [
        (
            r#"{"id": "taken", "input": "x", "type": "t"}"#,
            "already has that id",
        ),
        (
            r#"{"id": "good", "input": "x", "type": "t"}"#,
            "already has that id",
        ),
        (
            r#"{"id": "b", "input": "x", "type": "t", "depends_on": "b"}"#,
            "cycle",
        ),
        (
            r#"{"input": "x", "type": "t", "dependsOn": "good"}"#,
            "depends_on",
        ),
        (
            r#"{"input": "x", "type": "t", "priority": "soonish"}"#,
            "priority",
        ),
        (
            r#"{"input": "x", "type": "t", "outputs": "agents.json"}"#,
            "agents.json",
        ),
        (r#"{"input": }"#, "line 2"),
    ] {
        let file = format!("{{\"id\": \"good\", \"input\": \"x\", \"type\": \"t\"}}\n{bad}\n");
        assert_eq!(
            world
                .pipe(&file, &["add", "--file=-"])
                .fails(1, words)
                .stdout,
            ""
        );
    }
    world.cli("add --file absent.json").fails(1, "absent.json");
    assert_eq!(world.commits(), before);
}

#[test]
fn a_task_needs_a_type_and_something_to_do() {
    let world = World::new();
    world.cli("add Hello").fails(2, "--type");
    world.cli("add --type chat").fails(2, "TITLE");
    world
        .run(&["add", " ", "--type=chat"])
        .fails(2, "asks for nothing");
    world
        .cli("add Hello --type chat --set colour")
        .fails(2, "KEY=VALUE");
}

#[test]
fn a_task_that_cannot_run_yet_is_added_with_a_warning() {
    let world = World::new();
    let ran = world.cli("add Hello --type weld --id a --after later").ok();
    assert_eq!(ran.stdout, "a\n");
    assert_has(ran.stderr, &["warning", "later"]);
}

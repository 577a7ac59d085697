//! A task's output files are those that it wrote, whatever is at their paths later.

use serde_json::{Value, json};

use crate::support::script::{Script, say};
use crate::support::{World, assert_has, assert_row};

const SIGNS: &str = "echo by $GITCREW_TASK_ID > docs/a.md";

/// Changes a task's file with plain git.
fn by_hand(world: &World, id: &str, change: impl FnOnce(&mut Value)) {
    let file = format!("tasks/{id}.json");
    let mut task = serde_json::from_str(&world.file(&file)).unwrap();
    change(&mut task);
    world.push(&[(&file, Some(task.to_string().as_bytes()))]);
}

#[test]
fn show_prints_the_tasks_own_file_and_no_other() {
    let world = World::with(json!([
        {"id": "first", "outputs": "docs/a.md"},
        {"id": "second", "outputs": "docs/a.md", "depends_on": "first"},
        {"id": "never", "outputs": "docs/a.md", "approval": "before"},
    ]));
    world.drain(SIGNS);
    let shown = world.cli("show first --output docs/a.md").ok();
    assert_eq!(shown.stdout, "by first\n");
    assert_has(shown.stderr, &["another file there now"]);
    assert_eq!(world.out("show second --output docs/a.md"), "by second\n");
    world
        .cli("show never --output docs/a.md")
        .fails(1, "has written no file");
    world
        .cli("show first --output gitcrew.json")
        .fails(1, "its outputs are: docs/a.md");

    // An earlier release recorded no files, and the history still has them.
    by_hand(&world, "first", |task| {
        drop(
            task["attempts"][0]
                .as_object_mut()
                .unwrap()
                .remove("outputs")
                .unwrap(),
        )
    });
    assert_eq!(world.out("show first --output docs/a.md"), "by first\n");
}

#[test]
fn after_a_reset_the_last_rounds_file_is_nobodys() {
    let world = World::with(json!([{"id": "a", "group": "g", "outputs": "docs/a.md"}]));
    world.drain(SIGNS);
    assert_row(&world.out("status"), &["a", "w", "docs/a.md"]);
    world.out("reset");
    world
        .cli("show a --output docs/a.md")
        .fails(1, "has written no file");
    by_hand(&world, "a", |task| task["state"] = json!("completed"));
    world
        .cli("show a --output docs/a.md")
        .fails(1, "has written no file");
    assert_row(&world.out("status"), &["a", "docs/a.md (not written)"]);

    world.push(&[("docs/a.md", Some(b"by hand\n"))]);
    assert_eq!(world.out("show a --output docs/a.md"), "by hand\n");
    assert_row(&world.out("status"), &["a", "docs/a.md"]);
}

#[test]
fn a_dependent_gets_its_own_dependencys_file_or_a_persons_correction() {
    let world = World::new();
    for id in ["first", "second"] {
        world.add(json!([{"id": id, "outputs": "docs/a.md"}]));
        world.drain(SIGNS);
    }
    let given = |id: &str, after: Value| {
        world.add(json!([{"id": id, "depends_on": after}]));
        world.drain("cat inputs/docs/a.md");
        world.task(id)["result"].clone()
    };
    assert_eq!(given("one", json!("first")), "by first");
    assert_eq!(given("both", json!(["second", "first"])), "by second");

    world.add(json!([{"id": "asked", "depends_on": "first"}]));
    let script = Script::of([say("Read.")]);
    world.out(&format!(
        "work --can job --drain {}",
        script.flags().join(" ")
    ));
    let prompt = script.last().text();
    assert!(
        prompt.contains("by first") && !prompt.contains("by second"),
        "{prompt}"
    );

    world.push(&[("docs/a.md", Some(b"corrected"))]);
    assert_eq!(given("later", json!("second")), "corrected");
}

//! `gitcrew edit`, `cancel`, `retry`, `release` and `reset`

use serde_json::{Value, json};

use crate::support::{GATED, World, assert_has, column, outcomes};

#[test]
fn edit_sets_and_removes_fields_and_keeps_the_rest() {
    let world = World::with(json!([{"id": "a", "input": "x", "colour": "red", "size": 2}]));
    assert_eq!(
        world.out("edit a --title T --priority high --unset colour"),
        "edited a\n"
    );
    let task = &world.json(&["edit", "a", "--set", "timeout_seconds=60"])[0];
    let fields = ["title", "priority", "colour", "size", "timeout_seconds"].map(|key| &task[key]);
    assert_eq!(json!(fields), json!(["T", "high", null, 2, 60]));
}

#[test]
fn an_edit_that_changes_nothing_or_breaks_something_pushes_nothing() {
    let world = World::with(json!([
        {"id": "a", "input": "x"},
        {"id": "b", "input": "x", "depends_on": "a"},
    ]));
    let before = world.commits();
    world
        .cli("edit a --input x")
        .fails(0, "No task needed changing");
    world.cli("edit a").fails(2, "say what to change");
    world.cli("edit --input y").fails(2, "say which tasks");
    world.cli("edit a --after b").fails(1, "cycle");
    world.cli("edit a --priority soonish").fails(1, "priority");
    world.cli("edit a absent --input y").fails(1, "absent");
    assert_eq!(world.commits(), before);
}

#[test]
fn editing_a_completed_task_makes_it_stale_until_it_is_retried() {
    let world = World::with(json!([{"id": "a", "input": "old"}]));
    world.drain("cat");
    world.out("edit a --input new");
    world.add(json!([{"id": "b", "input": "x", "depends_on": "a"}]));
    world.drain("cat");
    assert_eq!(world.task("a")["stale"], true);
    assert_has(&world.task("b")["why"], &["edited after it completed"]);
    world.out("retry a");
    world.drain("cat");
    assert_eq!(column(&world.json(&["list"]), "result"), ["new", "x"]);
}

#[test]
fn cancel_takes_a_selection_in_one_commit_and_spares_finished_tasks() {
    let world = World::with(json!([
        {"id": "a", "input": "x", "group": "g"},
        {"id": "b", "input": "x", "group": "g"},
        {"id": "c", "input": "x", "group": "g", "state": "completed"},
        {"id": "d", "input": "x"},
    ]));
    let before = world.commits();
    assert_eq!(world.out("cancel --group g"), "cancelled a\ncancelled b\n");
    assert_eq!(world.commits(), before + 1);
    assert_eq!(
        world.states(),
        ["a cancelled", "b cancelled", "c completed", "d pending"]
    );
    world.cli("cancel c").fails(1, "nothing to cancel");
    world.cli("cancel").fails(2, "say which tasks");
    assert_eq!(
        column(&world.json(&["cancel", "--state=pending"]), "id"),
        ["d"]
    );
}

#[test]
fn retry_buys_one_attempt_and_does_not_pay_again_for_a_groups_answers() {
    let task = |id| json!({"id": id, "input": "x", "group": "g", "max_retries": 0});
    let world = World::with(json!([task("bad"), task("good")]));
    let exec = "[ $GITCREW_TASK_ID = good ]";
    world.drain(exec);
    assert_eq!(world.out("retry --group g"), "retried bad\n");
    world.drain(exec);
    assert_eq!(outcomes(&world.task("bad")), ["failed", "failed"]);
    let again = &world.json(&["retry", "good", "--note=Shorter"])[0];
    assert_eq!(
        json!([again["state"], again["result"]]),
        json!(["pending", null])
    );
    assert_eq!(world.json(&["log", "good"])[0]["note"], "Shorter");
}

#[test]
fn release_takes_a_task_back_with_no_attempt_spent() {
    let world = World::with(json!([{"id": "a", "input": "x", "max_retries": 0}]));
    world.cli("release a").fails(1, "no claim to release");
    world.out("claim a --agent ann");
    world.cli("retry a").fails(1, "`release`");
    assert_eq!(world.json(&["release", "a"])[0]["assigned_to"], Value::Null);

    let worker = world.worker("w", GATED, &["--drain"]);
    world.until_started(1);
    assert_eq!(world.out("release --all"), "released a\n");
    world.until_started(2);
    world.write("go", "");
    worker.wait().ok();
    assert_eq!(outcomes(&world.task("a")), ["completed"]);
}

#[test]
fn reset_forgets_attempts_and_results_but_keeps_files() {
    let world = World::with(json!([{"id": "a", "input": "x", "outputs": "docs/a.md"}]));
    world.drain("tee docs/a.md");
    world.cli("reset").fails(2, "--all");
    assert_eq!(world.out("reset --all"), "reset a\n");
    let task = world.task("a");
    let fields = ["state", "result", "attempts", "assigned_to", "spec"].map(|key| &task[key]);
    assert_eq!(json!(fields), json!(["pending", null, [], null, null]));
    assert_eq!(world.file("docs/a.md"), "x");
}

#[test]
fn resetting_a_large_queue_must_be_meant() {
    let world = World::with(json!(vec![json!({"input": "x", "state": "completed"}); 21]));
    world.cli("reset").fails(2, "--all");
    assert_eq!(world.out("reset --all").lines().count(), 21);
}

#[test]
fn retrying_a_task_names_the_results_that_were_built_on_it() {
    let world = World::with(json!([{"id": "up"}, {"id": "down", "depends_on": "up"}]));
    world.drain("cat");
    assert!(
        world
            .cli("retry up")
            .ok()
            .stderr
            .contains("retry them too: down")
    );
}

//! An agent's own day: notes, reminders, rests and the end of its shift.

use serde_json::json;

use super::{company, drain, set_hours, team};
use crate::support::script::{Gate, Script, call, say};
use crate::support::{assert_has, column, outcomes};

#[test]
fn notes_and_reminders_are_set_edited_listed_and_deleted_and_last_across_machines() {
    let world = company(true);
    let first = Script::of([
        call(
            "write_note",
            json!({"name": "client brief", "text": "Wants green tea."}),
        )
        .and(
            "edit_note",
            json!({"name": "client-brief", "old": "green", "new": "白"}),
        )
        .and("write_note", json!({"name": "../../x", "text": "out"}))
        .and("set_reminder", json!({"text": "Call back.", "at": "30m"}))
        .and(
            "set_reminder",
            json!({"text": "Too late.", "at": "2020-01-01 09:00"}),
        )
        .and(
            "set_reminder",
            json!({"text": "Needless.", "at": "tomorrow 09:00"}),
        ),
        say("noted"),
    ]);
    world.out("send ceo first");
    drain(&world, &first);
    let results = first.last().results();
    assert_has(&results[2], &["letters, digits"]);
    assert_has(&results[4], &["that is past"]);
    assert_eq!(
        world.file("memory/ceo/notes/client-brief.md"),
        "Wants 白 tea."
    );

    let id = |result: &str| result.split(' ').next().unwrap().to_owned();
    let (kept, needless) = (id(&results[3]), id(&results[5]));
    let second = Script::of([
        call(
            "edit_reminder",
            json!({"id": kept, "text": "Write back.", "at": "40m"}),
        )
        .and("delete_reminder", json!({"id": needless}))
        .and("list_reminders", json!({}))
        .and("list_notes", json!({}))
        .and("read_note", json!({"name": "Client Brief"})),
        say("tidied"),
    ]);
    world.out("send ceo second");
    team(&world, "two", &second, &["--drain"]).wait().ok();
    let results = second.last().results();
    assert!(results[2].ends_with("Write back.") && results[2].lines().count() == 1);
    assert_eq!(
        results[3..],
        ["client-brief: Wants 白 tea.", "Wants 白 tea."]
    );
    assert_eq!(column(&world.json(&["schedule"]), "name"), [kept]);
}

#[test]
fn a_rest_holds_no_claim_and_the_agent_goes_on_from_where_it_was() {
    let world = company(true);
    let script = Script::of([call("take_rest", json!({"minutes": 30})), say("rested")]);
    world.add(json!([{"id": "a", "agent": "coo", "input": "Pace yourself."}]));
    let _worker = team(&world, "one", &script, &[]);
    let resting = world.until_pushed("it rests", || {
        Some(world.task("a")).filter(|task| task.get("not_before").is_some())
    });
    assert_eq!(resting["state"], "pending");
    world.out("edit a --unset not_before");
    let done = world.until_state("a", "completed");
    assert_eq!(script.turns(), [1, 2]);
    assert_eq!(outcomes(&done), ["completed"]);
}

#[test]
fn work_stops_between_turns_when_the_shift_ends_and_goes_on_with_the_next() {
    let (world, evening) = (company(true), Gate::default());
    let script = Script::of([call("list_notes", json!({})).after(&evening), say("done")]);
    world.add(json!([{"id": "a", "agent": "coo", "input": "Work late."}]));
    let _worker = team(&world, "one", &script, &[]);
    script.until_turn(1);
    set_hours(&world, false);
    // Once the worker has claimed `b`, which is pushed after the new hours, it must have seen them.
    world.add(json!([{"id": "b", "agent": "hr", "input": "Now.", "priority": "critical"}]));
    world.until_state("b", "assigned");
    evening.open();
    world.until_state("b", "completed");
    assert_has(
        &world.until_state("a", "pending")["why"],
        &["off duty until"],
    );
    set_hours(&world, true);
    assert_eq!(
        outcomes(&world.until_state("a", "completed")),
        ["completed"]
    );
    assert_eq!(script.turns(), [1, 1, 2, 2]);
}

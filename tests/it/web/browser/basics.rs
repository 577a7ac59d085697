//! Adding, watching and approving, on a desktop and on a phone.

use serde_json::json;

use super::{Board, act};
use crate::support::script::{Script, say};
use crate::support::{World, outcomes};

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_task_from_the_form_is_run_live_stops_at_its_gate_and_is_approved_by_a_click() {
    let world = World::new();
    let board = Board::start(&world, &[]);
    let exec =
        r#"until [ -e "$WORLD/go" ]; do sleep 0.05; done; echo "**Draft** $GITCREW_ATTEMPT""#;
    let _worker = world.worker("w", exec, &[]);
    act(&world, &board, "basics/gate");
    let task = &world.json(&["list"])[0];
    assert_eq!(
        (&task["state"], &task["result"]),
        (&json!("completed"), &json!("**Draft** 2"))
    );
    assert_eq!(outcomes(task), ["completed", "completed"]);
    world.out("verify");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_second_click_does_not_approve_the_task_that_moved_under_the_pointer() {
    let gated =
        |id, title| json!({"id": id, "title": title, "input": "2*3*4", "approval": "before"});
    let world = World::with(json!([gated("first", "First"), gated("second", "Second")]));
    act(&world, &Board::start(&world, &[]), "basics/twice");
    assert_eq!(world.states(), ["first pending", "second cancelled"]);
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn markup_and_script_are_shown_as_text_in_every_view() {
    let bad = "<img src=x onerror=window.ran=1><script>window.ran=1</script>";
    let input = format!(
        "{bad}\n\n[link](javascript:window.ran=1) ![picture](http://127.0.0.1:1/p.png)\n\n<svg onload=window.ran=1>"
    );
    let world = World::with(json!([
        {"id": "bad", "title": bad, "group": bad, "input": input, "approval": true, "outputs": "docs/p.svg"},
        {"id": bad, "title": bad, "input": "x", "depends_on": "bad"},
    ]));
    world.drain("mkdir -p docs; tee docs/p.svg");
    act(&world, &Board::start(&world, &[]), "basics/markup");
}

#[test]
#[ignore = "needs Chromium and playwright-core"]
fn a_phone_and_a_keyboard_reach_every_view_and_the_team_answers() {
    let world =
        World::with(json!([{"id": "stuck", "title": "A title".repeat(40), "type": "nobody"}]));
    world.out("init --team studio");
    let plan =
        r#"{"tasks": [{"id": "a", "agent": "ideas", "title": "Find ideas", "input": "On tea."}]}"#;
    let script = Script::new(|asked| {
        say(if asked.text().contains("Plan how your team") {
            plan
        } else {
            "Oolong at dawn."
        })
    });
    act(
        &world,
        &Board::start(
            &world,
            &["--team", "--model", "m", "--base-url", &script.url()],
        ),
        "basics/phone",
    );
    assert_eq!(world.task("stuck")["state"], "pending");
}
